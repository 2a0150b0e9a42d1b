"""Selects the header among the first lines, and aligns its names with the columns."""

from collections.abc import Collection
from itertools import pairwise

from partita.tables.cell_syntax import CellType
from partita.tables.column_names import normalize_name
from partita.tables.reader.layout.head import (
    MAX_UNIT_ROWS,
    UNIT,
    Head,
    describe_line,
    is_blank,
    is_year,
)
from partita.tables.reader.layout.placeholders import has_placeholders
from partita_core.errors import InputError


def find_row_with_names(head: Head, expected: Collection[str]) -> int | None:
    expected_keys = set(map(normalize_name, expected))
    for row, line in enumerate(head.lines[:20] if expected_keys else []):
        if expected_keys <= set(map(normalize_name, line.cells)):
            return row
    return None


def select_header(head: Head, rows: list[int]) -> int | None:
    """Return the row with the most distinct names. Ties go to the one nearest to the data."""

    def matches_width(row: int) -> bool:
        missing_count = head.width - len(_get_names(head, row))
        return missing_count == 0 or (missing_count == 1 and _has_row_names(head, row + 1))

    def rank_row(row: int) -> tuple[int, ...]:
        distinct = {name for name in _get_names(head, row) if name.strip()}
        are_units = 2 * sum(bool(UNIT.fullmatch(name)) for name in distinct) >= len(distinct)
        return matches_width(row), not head.is_comment(row), len(distinct), not are_units, row

    def is_free_text(row: int) -> bool:
        return head.merge_separators or head.is_comment(row) or len(head.lines[row].cells) == 1

    return max(
        (r for r in rows if matches_width(r) or not is_free_text(r)), key=rank_row, default=None
    )


def recurs_as_data(head: Head, row: int) -> bool:
    """Return whether the table has no numbers, and most cells of `row` recur below it."""
    cells = head.lines[row].cells
    below = [line.cells for line in head.lines[row + 1 :]]
    if below.count(cells) <= max(1, len(below) / 8):  # Concatenated files repeat their header.
        below = [other for other in below if other != cells]
    columns = zip(cells, *(other for other in below if len(other) == len(cells)), strict=True)
    recurring_count = sum(bool(name.strip()) and name in values for name, *values in columns)
    return not head.numeric_columns and 2 * recurring_count > len(cells)


def is_numeric_header(head: Head, row: int) -> bool:
    """Return whether `row` is a header of numbers, such as years or pandas' 0, 1, 2."""
    if has_placeholders(head, row):
        return False
    values, text_count = head.parse_values(row), head.count_types(row)[CellType.TEXT]
    below = head.parse_values(row + 1) if row + 1 < len(head.lines) else values
    is_sequence = _is_arithmetic_sequence(values) and not _is_arithmetic_sequence(below)
    are_years = len(values) > 1 and all(map(is_year, values)) and not any(map(is_year, below))
    starts_at_zero = is_sequence and values[:2] == [0, 1]
    is_distinctive = len(values) > 3 or not all(value.is_integer() for value in below)
    has_empty_corner = head.cell_types[row][0] is CellType.EMPTY and 0 in head.dense_columns
    if text_count >= max(len(values), 1) or (starts_at_zero and is_distinctive):
        return True
    if is_sequence and (text_count or has_empty_corner):
        return True
    if are_years and values == sorted(set(values)):
        return True
    if text_count or (is_sequence and len(values) > 4):
        raise InputError(
            f"Line {describe_line(head.lines[row])} may be a header or "
            "the first row of data. Pass --header or --no-header."
        )
    return False


def follows_full_rows(head: Head, row: int) -> bool:
    """Return whether more full rows are directly above `row` than a header can span."""
    first = row - MAX_UNIT_ROWS - 1
    if (
        first < 0
        or head.width < 3
        or head.lines[row].number - head.lines[first].number > row - first
    ):
        return False
    return all(
        len(head.cell_types[above]) == head.width
        and CellType.EMPTY not in head.cell_types[above]
        and not head.is_comment(above)
        for above in range(first, row)
    )


def align_header(head: Head, row: int, start: int) -> list[str]:
    """Return one name, possibly empty, for each column."""
    names = _get_names(head, row)
    while len(names) > head.width and not names[-1].strip():
        names.pop()
    missing_count = head.width - len(names)
    if all(is_blank(line.cells[len(names) : head.width]) for line in head.lines[start:]):
        return names + [""] * missing_count
    if missing_count == 1 and _has_row_names(head, start):
        return ["", *names]
    raise InputError(
        f"The header on line {head.lines[row].number} has {len(names)} names, but the rows "
        f"have {head.width} cells. Check --separator, or add the missing names. If it is a "
        f"title, pass --skip {head.lines[row].number} --no-header."
    )


def _get_names(head: Head, row: int) -> list[str]:
    """Return the cells of `row`, without the "#" that NumPy writes before a header."""
    first, *other_cells = head.lines[row].cells
    if first == "#" and other_cells and (head.merge_separators or len(other_cells) == head.width):
        return other_cells
    return [first.removeprefix("# ") if head.is_comment(row) else first, *other_cells]


def _has_row_names(head: Head, start: int) -> bool:
    """Return whether the first column has R-style row names: text or row numbers."""
    first_cells = [line.cells[0].strip() for line in head.lines[start:]]
    if len(set(first_cells)) < len(first_cells):  # A single name is then more likely a title.
        return 0 in head.text_columns and head.width > 2
    return 0 in head.text_columns or first_cells[:3] == ["1", "2", "3"][: len(first_cells)]


def _is_arithmetic_sequence(values: list[float]) -> bool:
    steps = {after - before for before, after in pairwise(values)}
    return len(steps) == 1 and min(steps) > 0 and all(value.is_integer() for value in values)
