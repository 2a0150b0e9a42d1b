"""Finds the first row of data, below titles and rows of units."""

import re
from functools import partial
from itertools import pairwise, takewhile

from partita.tables.cell_syntax import CellType
from partita.tables.reader.layout.head import MAX_UNIT_ROWS, UNIT, Head, is_year
from partita.tables.reader.layout.placeholders import has_known_placeholder, has_placeholders

_BRACKETED = re.compile(r"\s*[(\[].*[)\]]\s*")


def find_data_start(head: Head) -> int:
    rows = [row for row in range(len(head.lines)) if not head.is_comment(row)] or [0]
    if not head.numeric_columns:  # Without numbers, the first full row is taken as the header.
        return next((row for row in rows if head.is_full(row)), rows[0]) + 1
    numeric_rows = [row for row in rows if head.count_types(row)[CellType.NUMBER]]
    start = next((row for row in numeric_rows if head.is_full(row)), numeric_rows[0])
    for row in numeric_rows[:10]:
        if row > start and _is_header_below_metadata(head, row - 1):
            return row
    while start and (_is_sparse_data(head, start - 1) or has_placeholders(head, start - 1)):
        start -= 1
    return next((row for row in range(start) if has_known_placeholder(head, row)), start)


def may_be_title(head: Head, row: int, has_header: bool) -> bool:
    """Return whether the presumed first data row can also be a title.

    Examples are "Table 1" above a blank line, a single cell, and a year above small numbers.
    """
    if head.width > 1:
        gaps = [below.number - line.number > 1 for line, below in pairwise(head.lines[row:])]
        is_separated = len(gaps) > 2 and gaps[0] and not any(gaps[1:])
        is_caption = (
            is_separated
            and head.cell_types[row][0] is CellType.TEXT
            and len(head.parse_values(row)) < 2
        )
        return not has_header and (
            is_caption or (len(head.dense_columns) > 1 and head.has_only_first_cell(row))
        )
    below = [abs(x) for other in range(row + 1, len(head.lines)) for x in head.parse_values(other)]
    return any(map(is_year, head.parse_values(row))) and max(below, default=200) < 200


def count_unit_rows(head: Head, start: int) -> int:
    """Return the number of unit rows from `start` on. A longer run of such rows is data."""
    count = len(list(takewhile(partial(_is_unit_row, head), range(start, len(head.lines) - 1))))
    return count if count <= MAX_UNIT_ROWS else 0


def _is_unit_row(head: Head, row: int) -> bool:
    if (
        CellType.NUMBER in head.cell_types[row]
        or not head.numeric_columns
        or has_placeholders(head, row)
    ):
        return False
    cells = [cell.strip() for cell in head.lines[row].cells if cell.strip()]
    if all(_BRACKETED.fullmatch(cell) or re.fullmatch("[-=+ ]{3,}", cell) for cell in cells):
        return True
    text_count = head.count_types(row)[CellType.TEXT]
    if set(cells) == {"-"} or (
        text_count
        and head.text_columns
        and not head.count_types(row, head.text_columns)[CellType.TEXT]
    ):
        return head.width > 1
    names = {
        head.lines[row].cells[j] for j in head.numeric_columns if j < len(head.cell_types[row])
    }
    if len(names) == 1 and not UNIT.fullmatch(names.pop()):  # Such as "pending,pending".
        return False
    return text_count > 1 and 2 * text_count >= len(head.numeric_columns)


def _is_header_below_metadata(head: Head, row: int) -> bool:
    """Return whether `row` is a header below key-value lines such as "Year,2024"."""
    if head.count_types(row)[CellType.TEXT] < len(head.numeric_columns):
        return False
    if has_placeholders(head, row):
        return False
    if any(head.could_be_header(above) and head.is_full(above) for above in range(row)):
        return False
    is_separated = head.lines[row].number > head.lines[row - 1].number + 1
    return is_separated or all(head.count_types(above)[CellType.TEXT] for above in range(row))


def _is_sparse_data(head: Head, row: int) -> bool:
    type_counts = head.count_types(row)
    matches_width = len(head.cell_types[row]) == head.width and not head.is_comment(row)
    return (
        matches_width
        and not type_counts[CellType.TEXT]
        and bool(type_counts[CellType.NUMBER] or type_counts[CellType.MISSING])
    )
