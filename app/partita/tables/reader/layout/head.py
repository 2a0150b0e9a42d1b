"""The first lines of a file, and the cell types from which the layout is inferred."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from partita.tables.cell_syntax import CellType, classify_cell, parse_number
from partita.tables.units import normalize_unit, split_quantity
from partita_core.errors import InputError
from partita_core.limits import MAX_COLUMNS, require_within

BLANK_CHARACTERS = " \t\r\n\xa0\0\x1a"
MAX_UNIT_ROWS = 3
UNIT = re.compile(
    r"\s*(?:[(\[].*|-+|.{0,4}[/%°µ²³$€].{0,4}|[kMhdcmn]?(?:[gmslLtVAWJN]|Pa|Hz)|pp[mb]|min|h|in"
    r"|ft|lbs?|years?|days?|count|units?|USD|EUR)\s*"
)

_HEAD_LINES = 200
_HEAD_CELLS = 50_000
_COMMENT = re.compile(r"\s*(?:#+$|#+ (?!of )|//|;;;|```)")


class Line(NamedTuple):
    """One row of a text file or a sheet, with its one-based line number."""

    number: int
    cells: list[str]


def is_blank(cells: Iterable[str]) -> bool:
    return not any(cell.strip(BLANK_CHARACTERS) for cell in cells)


def read_head(lines: Iterator[Line]) -> list[Line]:
    """Return enough of the first non-blank `lines` to infer the layout."""
    head: list[Line] = []
    cell_count = 0
    for line in lines:
        if is_blank(line.cells):
            continue
        require_within(MAX_COLUMNS, len(line.cells), "columns")
        head.append(line)
        cell_count += len(line.cells)
        if len(head) >= _HEAD_LINES or (cell_count > _HEAD_CELLS and len(head) >= 10):
            break
    if not head:
        raise InputError("The table is empty: it has no rows.")
    return head


def describe_line(line: Line) -> str:
    return f"{line.number} ({format_excerpt(line)})"


def format_excerpt(line: Line) -> str:
    return repr(" ".join(" ".join(line.cells).split())[:40])


def is_year(value: float) -> bool:
    return value.is_integer() and 1900 <= value <= 2100


class Head:
    """The first lines, with the type of each cell and of each column."""

    def __init__(
        self, lines: list[Line], merge_separators: bool, placeholders: Collection[str]
    ) -> None:
        self.lines, self.merge_separators, self.placeholders = lines, merge_separators, placeholders
        self.cell_types = [[classify_cell(cell) for cell in line.cells] for line in lines]
        self._classify_quantities()
        rows = [row for row in range(len(lines)) if not self.is_comment(row)] or [0]
        rows = [row for row in rows if CellType.NUMBER in self.cell_types[row]] or rows
        widths = Counter(len(lines[row].cells) for row in rows)
        self.width = max(widths, key=lambda width: (widths[width], width))
        rows = [row for row in rows if len(lines[row].cells) == self.width]
        # The first of these rows may be a header with numbers in it.
        body_types = [self.cell_types[row] for row in rows[1:] or rows]
        counts = [Counter(column) for column in zip(*body_types, strict=True)]
        self.numeric_columns = [
            j for j, n in enumerate(counts) if n[CellType.NUMBER] >= max(n[CellType.TEXT], 1)
        ]
        self.text_columns = [
            j for j, n in enumerate(counts) if n[CellType.TEXT] > n[CellType.NUMBER]
        ]
        self.dense_columns = [
            j for j, n in enumerate(counts) if 2 * n[CellType.EMPTY] < len(body_types)
        ]

    def _classify_quantities(self) -> None:
        """Classify cells such as "5 kg" as numbers if most cells of their column have that unit.

        Others stay text, because a header may consist of quantities such as "400 nm".
        """
        rows_by_unit: dict[tuple[int, str], list[int]] = defaultdict(list)
        filled_counts: Counter[int] = Counter()
        for row, (line, cell_types) in enumerate(zip(self.lines, self.cell_types, strict=True)):
            for j, cell_type in enumerate(cell_types):
                filled_counts[j] += cell_type in (CellType.TEXT, CellType.NUMBER)
                if cell_type is CellType.TEXT and (unit := split_quantity(line.cells[j])[1]):
                    rows_by_unit[j, normalize_unit(unit)].append(row)
        for (j, _), rows in rows_by_unit.items():
            for row in rows if 2 * len(rows) > filled_counts[j] else ():
                self.cell_types[row][j] = CellType.NUMBER

    def could_be_header(self, row: int) -> bool:
        type_counts = self.count_types(row)
        non_empty_count = sum(cell_type is not CellType.EMPTY for cell_type in self.cell_types[row])
        # The header is offset from the data if it omits the index column or starts with "#".
        has_names = (
            type_counts[CellType.TEXT]
            or len(self.cell_types[row]) != self.width
            or not self.numeric_columns
        )
        is_padded = (
            len(self.dense_columns) > 1
            and len(self.cell_types[row]) > 1
            and self.has_only_first_cell(row)
        )
        has_enough_names = 2 * non_empty_count >= len(self.dense_columns) and not is_padded
        return bool(has_names) and not type_counts[CellType.NUMBER] and has_enough_names

    def has_only_first_cell(self, row: int) -> bool:
        return is_blank(self.lines[row].cells[1:])

    def is_comment(self, row: int) -> bool:
        return bool(_COMMENT.match(self.lines[row].cells[0]))

    def is_full(self, row: int) -> bool:
        empty_count = self.count_types(row, self.dense_columns)[CellType.EMPTY]
        is_dense = 4 * empty_count < max(len(self.dense_columns), 1)
        return is_dense and len(self.cell_types[row]) <= self.width + 1

    def count_types(self, row: int, columns: list[int] | None = None) -> Counter[CellType]:
        """Count the cell types of `row` in `columns`, by default in the numeric columns."""
        types = self.cell_types[row]
        columns = self.numeric_columns if columns is None else columns
        return Counter(types[j] if j < len(types) else CellType.EMPTY for j in columns)

    def parse_values(self, row: int) -> list[float]:
        cells = self.lines[row].cells
        parsed = (parse_number(cells[j]) for j in self.numeric_columns if j < len(cells))
        return [next(iter(values.values())) for values in parsed if values]
