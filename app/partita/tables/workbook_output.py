"""Writes rows as an xlsx workbook. Text is stored as text, so no cell ever becomes a formula."""

import datetime
import decimal
import math
import re
from typing import IO, Any

import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ERROR_CODES

from partita.tables.cell_syntax import MISSING_NUMBER_MARKERS, parse_number
from partita.tables.rows import Block, ErrorValue, RowStream, SheetCell
from partita_core.limits import require_within

MAX_SHEET_ROWS = 1_048_575  # Excel's limits. The header row is not counted.
MAX_SHEET_COLUMNS = 16_384
MAX_SHEET_TEXT = 32_767

_MAX_SHEET_DIGITS = 15
_MIN_SHEET_YEAR = 1900
# Characters that XML forbids or normalizes, and underscores that would start an escape sequence.
_NEEDS_ESCAPE = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def check_sheet_row_count(n_rows: int) -> None:
    require_within(MAX_SHEET_ROWS, n_rows, "rows in a sheet")


def write_workbook(rows: RowStream, file: IO[bytes]) -> None:
    require_within(MAX_SHEET_COLUMNS, len(rows.header), "columns in a sheet")
    blocks: list[Block] = []
    row_count = 0
    for block in rows.blocks:  # The type of a column depends on all of its cells.
        row_count += block.n_rows
        check_sheet_row_count(row_count)
        blocks.append(block)
    # An integer with an unsigned exponent, such as 12E3, is more often a code than a number.
    fraction = rf"[{rows.decimal}](\d+)(?:[eE][+-]?\d{{1,3}})?"
    number_pattern = re.compile(rf"-?(?:0|[1-9]\d*)(?:{fraction}|[eE][+-]\d{{1,3}})?", re.ASCII)
    first_index = len(blocks[0].sheet_cells or [])
    # Parquet, which declares its row count, has typed strings that are never converted.
    untyped_indices = {
        index
        for index in range(first_index, len(rows.header))
        if blocks[0].columns[index].type == pa.string()
        and not (rows.declared_row_count or index in rows.nominal_columns)
    }
    numeric_indices = {
        index for index in untyped_indices if _is_numeric_column(blocks, index, number_pattern)
    }
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("Clusters")

    def create_cell(index: int, value: Any) -> Any:
        if isinstance(value, SheetCell):
            return _create_typed_cell(sheet, value.value, value.number_format)
        if index in untyped_indices and (match := number_pattern.fullmatch(value or "")):
            number = _parse_exactly(value)
            if number is not None and index in numeric_indices:
                has_padding = match[1] and match[1].endswith("0") and "e" not in value.lower()
                number_format = "0." + "0" * len(match[1]) if has_padding else None
                return _create_typed_cell(sheet, number, number_format)
            is_unambiguous = len(set(parse_number(value).values())) == 1
            if is_unambiguous and str(number) == value.replace(",", "."):
                return _create_typed_cell(sheet, number)
        if isinstance(value, int) and abs(value) >= 10**_MAX_SHEET_DIGITS:
            value = str(value)
        return _create_typed_cell(sheet, value)

    try:
        sheet.append([_create_typed_cell(sheet, str(name)) for name in rows.header])
        for block in blocks:
            columns = list(block.sheet_cells or [])
            columns += [column.to_pylist() for column in block.columns[len(columns) :]]
            for row in zip(*columns, strict=True):
                sheet.append([create_cell(index, value) for index, value in enumerate(row)])
    except BaseException:
        sheet.close()
        raise
    workbook.save(file)


def _is_numeric_column(blocks: list[Block], index: int, number_pattern: re.Pattern[str]) -> bool:
    """Return whether all non-missing cells are numbers, and distinct texts have distinct values."""
    chunks = [chunk for b in blocks for chunk in pa.chunked_array(b.columns[index]).chunks]
    distinct_texts = pc.unique(pa.chunked_array(chunks)).drop_null().to_pylist()
    texts = [text for text in distinct_texts if text.strip().lower() not in MISSING_NUMBER_MARKERS]
    if not all(map(number_pattern.fullmatch, texts)):
        return False
    numbers = [_parse_exactly(text) for text in texts if not re.fullmatch("-0[.,]0+", text)]
    return None not in numbers and len(set(numbers)) == len(numbers)


def _parse_exactly(text: str) -> int | float | None:
    """Return the value of the decimal `text`, or None if a numeric cell would lose digits."""
    text = text.replace(",", ".")
    if (digits := text.removeprefix("-")).isdecimal():
        return int(text) if len(digits) <= _MAX_SHEET_DIGITS else None
    value, exact = float(text), decimal.Decimal(text)
    # Programs print a float either in its shortest form or rounded to a fixed number of digits.
    rounded = f"{value:.{len(exact.as_tuple().digits) - 1}e}"
    return value if exact in (decimal.Decimal(repr(value)), decimal.Decimal(rounded)) else None


def _is_representable_time(value: Any) -> bool:
    """Return whether a cell can store the date, time or duration `value` exactly.

    Cells have millisecond resolution, and no time zones, negative durations or years before 1900.
    """
    if isinstance(value, datetime.timedelta):
        has_remainder = value.microseconds % 1_000 or getattr(value, "nanoseconds", 0)
        return value.days >= 0 and not has_remainder
    return (
        isinstance(value, datetime.date | datetime.time)
        and getattr(value, "year", _MIN_SHEET_YEAR) >= _MIN_SHEET_YEAR
        and getattr(value, "tzinfo", None) is None
        and not (getattr(value, "microsecond", 0) % 1_000 or getattr(value, "nanosecond", 0))
    )


def _create_typed_cell(sheet: Any, value: Any, number_format: str | None = None) -> Any:
    """Return a cell that holds `value` exactly, as text if no other cell type can."""
    if value is None or value == "" or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, decimal.Decimal) and (number := _parse_exactly(str(value))) is not None:
        value = number
    is_error = isinstance(value, ErrorValue) and value in ERROR_CODES
    if is_error or isinstance(value, bool) or _is_representable_time(value):
        cell = WriteOnlyCell(sheet, value)
    elif isinstance(value, int | float) and math.isfinite(value):
        cell = WriteOnlyCell(sheet, repr(value))  # openpyxl would round a number to 16 digits.
        cell.data_type = "n"
    else:
        text = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))
        require_within(MAX_SHEET_TEXT, len(text), "characters in a sheet's cell")
        cell = WriteOnlyCell(sheet, text)
        if cell.data_type != "s":  # openpyxl infers formulas and errors from the text.
            cell.data_type, cell.quotePrefix = "s", True
    if number_format:
        cell.number_format = number_format
    return cell
