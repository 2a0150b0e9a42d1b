"""Selects a sheet of a workbook and reads its table. A formula yields its cached value."""

import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice, pairwise
from typing import IO, Any

from openpyxl.utils.cell import get_column_letter

from partita.tables.column_names import NameIndex, normalize_name
from partita.tables.reader.body import assemble_rows
from partita.tables.reader.configuration import ReaderOptions
from partita.tables.reader.layout import LayoutHints, Line, find_layout, is_blank
from partita.tables.reader.ods import CONTENT_PATH, OdsWorkbook
from partita.tables.reader.sheets import UNSAVED_FORMULA, CalamineWorkbook, CellRange, SheetRow
from partita.tables.reader.xlsx import WORKBOOK_PATH, XlsxWorkbook
from partita.tables.rows import RowStream, SheetCell
from partita_core.errors import InputError, format_names

_RESAVE_HINT = "Open the workbook in a spreadsheet and save it."
_UNSAVED = "formulas without a saved value; save the workbook from a spreadsheet"
_MIN_ISOLATION_DISTANCE = 100

type Workbook = XlsxWorkbook | OdsWorkbook | CalamineWorkbook


def read_workbook(file: IO[bytes], options: ReaderOptions, hints: LayoutHints) -> RowStream:
    workbook = _open_workbook(file)
    notes: list[str] = []
    name = _select_sheet(workbook, options.sheet, hints.expected_names, notes)
    merged_ranges: list[CellRange] = []
    sheet_rows = list(workbook.read_rows(name, merged_ranges))
    if options.footer != 0 and (references := _remove_isolated_cells(sheet_rows)):
        notes.append(
            f"Skipped as isolated cells far from the table: {format_names(references)}. "
            "If that is data, pass --footer 0."
        )
    empty_reasons: dict[int, str] = {}
    lines = _fill_merged_cells(_convert_to_lines(sheet_rows, empty_reasons, notes), merged_ranges)
    lines = (line for line in lines if line.number > (options.skip or 0))
    rows = assemble_rows(lines, find_layout(lines, options, hints, notes), options.footer)
    rows.encoding = "utf-8-sig"  # Excel needs the BOM to open a CSV file as UTF-8.
    rows.empty_reasons = empty_reasons
    return rows


def _open_workbook(file: IO[bytes]) -> Workbook:
    archive = zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None
    members = archive.namelist() if archive else []
    if archive and WORKBOOK_PATH in members:
        return XlsxWorkbook(archive)
    if archive and CONTENT_PATH in members:
        return OdsWorkbook(archive)
    return CalamineWorkbook(file)


def _select_sheet(
    workbook: Workbook, reference: Any, expected: Collection[str], notes: list[str]
) -> str:
    """Return the sheet for `reference` or, without one, the most likely data sheet.

    That is the first visible sheet with the `expected` names or, failing that, with numeric rows.
    """
    names, expected_keys = list(workbook.visibility), set(map(normalize_name, expected))
    if reference is not None:
        return names[NameIndex(names, "sheet").resolve_index(reference, "--sheet")]
    if not names:
        raise InputError("The workbook has no worksheet.")
    if len(names) == 1:
        return names[0]

    def rank_sheet(name: str) -> tuple[bool, bool, int]:
        rows = islice(workbook.read_rows(name, []), 30)
        lines = [[_create_cell(value, None) for value in row.values.values()] for row in rows]
        has_names = any(expected_keys <= set(map(normalize_name, line)) for line in lines)
        numeric_row_count = sum(
            any(re.match(r"-?[\d.,]+$", cell) for cell in line) for line in lines
        )
        return workbook.visibility[name], has_names, min(numeric_row_count, 5)

    names.remove(name := max(names, key=rank_sheet))
    notes.append(f"Read the sheet {name!r}. Other values for --sheet: {format_names(names)}.")
    return name


def _format_reference(number: int, column: int) -> str:
    return f"{get_column_letter(column + 1)}{number}"


def _remove_isolated_cells(rows: list[SheetRow]) -> list[str]:
    """Remove single cells far to the right of or below the table. Return their references."""
    cell_counts = Counter(column for row in rows for column in row.values)
    isolated_columns = set()
    for column, previous in pairwise(sorted(cell_counts, reverse=True)):
        if cell_counts[column] > 1 or column - previous <= _MIN_ISOLATION_DISTANCE:
            break
        isolated_columns.add(column)
    references = []
    for row in rows if isolated_columns else ():
        for column in isolated_columns & row.values.keys():
            del row.values[column]
            references.append(_format_reference(row.number, column))
    rows[:] = [row for row in rows if row.values]
    is_single_column = len(cell_counts) - len(isolated_columns) == 1
    while len(rows) > 1 and len(rows[-1].values) == 1 and not is_single_column:
        if rows[-1].number - rows[-2].number <= _MIN_ISOLATION_DISTANCE:
            break
        row = rows.pop()
        references.append(_format_reference(row.number, *row.values))
    return references


def _convert_to_lines(
    rows: list[SheetRow], empty_reasons: dict[int, str], notes: list[str]
) -> Iterator[Line]:
    width = max((max(row.values) + 1 for row in rows), default=0)
    unsaved: dict[int, str] = {}
    row_count = 0
    for number, values, number_formats in rows:
        cells = [""] * width
        for column, value in values.items():
            if value is UNSAVED_FORMULA:
                unsaved.setdefault(column, _format_reference(number, column))
            else:
                cells[column] = _create_cell(value, number_formats.get(column))
        if not is_blank(cells):
            row_count += 1
            yield Line(number, cells)
    if unsaved and row_count < 2:
        raise InputError(f"The rows contain only formulas without a saved value. {_RESAVE_HINT}")
    if unsaved:
        empty_reasons |= dict.fromkeys(unsaved, _UNSAVED)
        references = format_names(unsaved[j] for j in sorted(unsaved))
        notes.append(
            f"Formulas without a saved value count as missing, from {references} on. {_RESAVE_HINT}"
        )


def _create_cell(value: Any, number_format: str | None) -> SheetCell:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        value = int(value)
    text = str(value).upper() if isinstance(value, bool) else str(value)
    if type(value) is int and number_format and re.fullmatch("00+", number_format):
        text = text.zfill(len(number_format))
    cell = SheetCell(text)
    cell.value, cell.number_format = value, number_format
    return cell


def _fill_merged_cells(lines: Iterator[Line], ranges: list[CellRange]) -> Iterator[Line]:
    """Copy the value of each merged cell to all its rows and, if it is a number, all its columns.

    Text is not copied across columns, because a title or a footnote is detected as a single cell.
    """
    ranges_by_row: dict[int, list[tuple[range, int]]] = {}
    for (top, left), (bottom, right) in ranges:
        ranges_by_row.setdefault(top + 1, []).append((range(left, right + 1), bottom + 1))
    spans: list[tuple[range, int, str]] = []
    for number, cells in lines:
        spans = [span for span in spans if span[1] >= number]
        for columns, last_row in ranges_by_row.get(number, ()):
            if columns[0] < len(cells) and (cell := cells[columns[0]]):
                is_number = isinstance(getattr(cell, "value", None), int | float)
                spans.append((columns if is_number else columns[:1], last_row, cell))
        for columns, _, cell in spans:
            for j in columns[: len(cells) - columns[0]]:
                cells[j] = cells[j] or cell
        yield Line(number, cells)
