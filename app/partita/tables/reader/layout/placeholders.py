"""Recognizes data rows whose numeric columns hold text such as "<0.1" or "pending"."""

from partita.tables.cell_syntax import CellType, is_censored
from partita.tables.reader.layout.head import UNIT, Head


def find_placeholder_candidates(head: Head, start: int) -> set[str]:
    """Return the placeholder candidates of all rows above the row `start`."""
    return {text for row in range(start) for text in _get_candidate_texts(head, row)}


def has_known_placeholder(head: Head, row: int) -> bool:
    return any(text in _get_candidate_texts(head, row) for text in head.placeholders)


def has_placeholders(head: Head, row: int) -> bool:
    """Return whether the texts in the numeric columns replace numbers, as "<0.1" does."""
    if has_known_placeholder(head, row):
        return True
    cells = head.lines[row].cells
    if len(cells) != head.width or head.is_comment(row):
        return False
    columns = [j for j in head.numeric_columns if head.cell_types[row][j] is CellType.TEXT]
    has_names_above = any(map(head.could_be_header, range(row)))
    # A header may name ranges such as "<5", but it has no duplicates and no such row below it.
    below = head.lines[row + 1].cells if row + 1 < len(head.lines) else []
    allows_censored = (
        has_names_above or len(set(cells)) < len(cells) or any(map(is_censored, below))
    )
    # Concatenated files repeat their header, but never three times in a row or next to numbers.
    is_run = [line.cells for line in head.lines[max(row - 2, 0) : row + 3]].count(cells) > 2
    other_rows = [
        line.cells
        for index, line in enumerate(head.lines)
        if len(line.cells) == head.width
        and (has_names_above or abs(index - row) == 1 or CellType.NUMBER in head.cell_types[index])
        and (is_run or not _are_duplicates(line.cells, cells))
    ]

    def is_placeholder(j: int) -> bool:
        if allows_censored and is_censored(cells[j]):
            return True
        return not UNIT.fullmatch(cells[j]) and any(other[j] == cells[j] for other in other_rows)

    return bool(columns) and all(map(is_placeholder, columns))


def _get_candidate_texts(head: Head, row: int) -> set[str]:
    """Return the texts other than units in the numeric columns, if a header precedes `row`."""
    cells, cell_types = head.lines[row].cells, head.cell_types[row]
    if len(cells) != head.width or head.is_comment(row):
        return set()
    if not any(
        head.could_be_header(above) and CellType.EMPTY not in head.cell_types[above][1:]
        for above in range(row)
    ):
        return set()
    texts = (cells[j].strip() for j in head.numeric_columns if cell_types[j] is CellType.TEXT)
    return {text for text in texts if not UNIT.fullmatch(text)}


def _are_duplicates(first: list[str], second: list[str]) -> bool:
    """Return whether two rows are equal, ignoring a leading byte-order mark."""
    return first[1:] == second[1:] and first[0].lstrip("\ufeff") == second[0].lstrip("\ufeff")
