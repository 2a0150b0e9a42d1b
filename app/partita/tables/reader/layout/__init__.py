"""Detects the titles, header, unit rows and first data row in the first lines of a file."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from partita.tables.reader.configuration import ReaderOptions
from partita.tables.reader.layout.data_start import count_unit_rows, find_data_start, may_be_title
from partita.tables.reader.layout.head import (
    BLANK_CHARACTERS,
    Head,
    Line,
    describe_line,
    format_excerpt,
    is_blank,
    read_head,
)
from partita.tables.reader.layout.header import (
    align_header,
    find_row_with_names,
    follows_full_rows,
    is_numeric_header,
    recurs_as_data,
    select_header,
)
from partita.tables.reader.layout.placeholders import find_placeholder_candidates
from partita_core.errors import InputError, format_names

__all__ = ["BLANK_CHARACTERS", "Layout", "LayoutHints", "Line", "find_layout", "is_blank"]


@dataclass
class Layout:
    header: list[str] | None
    width: int
    data: list[Line]
    """The first rows of data."""
    numeric_columns: list[int]
    """The indices of the columns that contain mostly numbers in those rows."""
    notes: list[str]
    placeholder_candidates: set[str] = field(default_factory=set)
    """Texts of presumed header or unit rows that would show them to be data by recurring."""


class LayoutHints(NamedTuple):
    """Information from outside the first lines."""

    expected_names: Collection[str] = ()
    """The column names that a model requires."""
    placeholders: Collection[str] = ()
    """Texts that are known to occur in the numeric columns of data rows."""


def find_layout(
    lines: Iterator[Line],
    options: ReaderOptions,
    hints: LayoutHints,
    notes: list[str],
    *,
    merge_separators: bool = False,
) -> Layout:
    """Return the layout of the table at the start of `lines`, and append decisions to `notes`.

    With `merge_separators`, the table is whitespace-aligned, so it has no empty cells.
    """
    head = Head(read_head(lines), merge_separators, hints.placeholders)
    start = 0 if options.skip is not None else find_data_start(head)
    if options.skip is not None:
        candidates = [0] if head.could_be_header(0) or not head.numeric_columns else []
    else:
        candidates = [row for row in range(start) if head.could_be_header(row)]
    header_row = find_row_with_names(head, hints.expected_names)
    if header_row is None:
        header_row = select_header(head, candidates)
        if header_row is not None and not options.header and recurs_as_data(head, header_row):
            start, header_row = header_row, None
    if options.header is False:
        start, header_row = start if header_row is None else header_row, None
    elif header_row is None and (options.header or is_numeric_header(head, start)):
        header_row = start
        if not options.header:
            notes.append(
                f"Line {head.lines[start].number} is read as the header, although it contains "
                "numbers. If it is data, pass --no-header."
            )
    elif header_row is None:
        notes.append(
            f"No header was found, so line {head.lines[start].number} is read as data, and "
            "columns are named by position. If it is a header, pass --header."
        )
    if header_row is not None:
        start = header_row + 1
        start += count_unit_rows(head, start) if options.header is None else 0
        if options.header is None and follows_full_rows(head, header_row):
            raise InputError(
                f"The lines above line {describe_line(head.lines[header_row])} may be titles or "
                "rows of data. Pass --skip N --header, where N is the number of lines above the "
                "header."
            )
    if (
        options.skip is None
        and start < len(head.lines)
        and may_be_title(head, start, header_row is not None)
    ):
        raise InputError(
            f"Line {describe_line(head.lines[start])} may be a title or the first row of data. "
            f"Pass --skip {head.lines[start].number} if it is a title, or else --skip "
            f"{head.lines[start if header_row is None else header_row].number - 1}."
        )
    if skipped := [head.lines[row] for row in range(start) if row != header_row]:
        notes.append(
            f"Skipped as titles or units: line {format_names(line.number for line in skipped)} "
            f"({format_excerpt(skipped[0])}). To set the first line, pass --skip N --header."
        )
    header = None if header_row is None else align_header(head, header_row, start)
    width = head.width if header is None else len(header)
    candidate_texts = find_placeholder_candidates(head, start)
    return Layout(header, width, head.lines[start:], head.numeric_columns, notes, candidate_texts)
