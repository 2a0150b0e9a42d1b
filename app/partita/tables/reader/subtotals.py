"""Removes labeled subtotal rows.

A label such as "North Total" is not sufficient, because "Total knee" can be a category. The row
must also contain the sums of preceding rows, and so must most rows with such a label.
"""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from partita.tables.reader.layout import Layout
from partita.tables.reader.number_parser import MissingMarkers, NumberParser, parse_plain_numbers
from partita.tables.rows import Block
from partita_numerics.arrays import Floats

_TOTAL_KEYWORD = (
    r"(?:sub[ -]?|grand |sous-)?total[es]?|(?:sub)?totaal|sum|(?:zwischen|gesamt)?summe|gesamt"
    r"|(?:teil|gesamt)?ergebnis|итого?|[小合][计計]"
)
_DELIMITER = r"[\s\xa0:,.()\"_-]"
_CANDIDATE_LABEL = (
    rf"^{_DELIMITER}*(?:{_TOTAL_KEYWORD})(?:{_DELIMITER}|$)"
    rf"|{_DELIMITER}(?:{_TOTAL_KEYWORD}){_DELIMITER}*$"
)
_SUBTOTAL_LABEL = r"^\s*(?:sub[ -]?total|sous-total|zwischensumme|小[计計])[\s:]*$"
_MAX_PENDING_BLOCKS = 4  # Summation starts at the first candidate, from this many blocks back.
_MAX_SPANNED_GROUPS = 1_000  # A total of subtotals may span this many groups, or all of them.
_RELATIVE_TOLERANCE = 1e-3


def drop_labeled_subtotals(blocks: Iterable[Block], layout: Layout) -> Iterator[Block]:
    """Yield `blocks` without their labeled subtotal rows, and log the number of those."""
    columns = get_label_columns(layout)
    sums, count, example = _RunningSums(layout.numeric_columns), 0, ""
    for block in blocks:
        is_candidate = _match_labels(block, columns, _CANDIDATE_LABEL)
        mask = sums.find_subtotals(block, is_candidate)
        if is_candidate.any():
            mask |= _match_labels(block, columns, _SUBTOTAL_LABEL)
        if mask.any():
            count += int(mask.sum())
            cells = (str(block.columns[j][int(mask.argmax())].as_py() or "") for j in columns)
            example = example or " ".join(" ".join(cells).split())[:40]
            block = block.drop_rows(mask)
        yield block
    if count:
        layout.notes.append(
            f"Rows skipped as subtotals: {count:,}, the first {example!r}. "
            "If they are data, pass --footer 0."
        )


def get_label_columns(layout: Layout) -> list[int]:
    """Return the indices of the first column and of all non-numeric columns."""
    return sorted({0} | (set(range(layout.width)) - set(layout.numeric_columns)))


def parse_summands(block: Block, columns: list[int], marks: str) -> Floats:
    """Return shape (n_rows, n_marks, n_columns), with 0 for cells that are not finite numbers."""
    markers = MissingMarkers()
    values = [
        [NumberParser("", j, markers, mark).parse_block(block) for j in columns] for mark in marks
    ]
    return np.asarray(np.nan_to_num(np.transpose(values, (2, 0, 1)), posinf=0, neginf=0))


def match_sums(row: Floats, sums: Floats) -> NDArray[np.bool_] | None:
    """Return where `row` equals `sums`, or None unless half of its nonzero values do.

    Half is sufficient, because columns such as years and ratios are not summed. `row` has shape
    (n_marks, n_columns), and `sums` may have an additional leading axis of alternatives.
    """
    is_equal = (row != 0) & (abs(sums - row) <= _RELATIVE_TOLERANCE * abs(row))
    is_match = 2 * is_equal.sum(axis=-1) >= np.maximum((row != 0).sum(axis=1), 1)
    return is_equal if is_match.any() else None


def _match_labels(block: Block, columns: list[int], pattern: str) -> NDArray[np.bool_]:
    """Return a mask of the rows in which one of `columns` matches `pattern`."""
    mask = np.zeros(block.n_rows, bool)
    for cells in (block.columns[j] for j in columns):
        if parse_plain_numbers(cells) is None:
            labels = pc.unique(cells)
            labels = labels.filter(pc.match_substring_regex(labels, pattern, ignore_case=True))
            mask |= np.asarray(pc.is_in(cells, labels)) if len(labels) else False
    return mask


class _RunningSums:
    """Column sums of the data rows under both decimal marks, because the mark is not known yet."""

    def __init__(self, columns: list[int]) -> None:
        self._columns = columns
        self._pending: deque[Block] = deque(maxlen=_MAX_PENDING_BLOCKS)
        self._row_count, self._sums = 0, np.zeros((2, len(columns)))
        self._group_offsets: deque[tuple[int, Floats]] = deque(maxlen=_MAX_SPANNED_GROUPS)
        """The row count and the sums before each group."""
        self._candidate_count = self._match_count = 0
        self._has_multi_row_sum = False

    def find_subtotals(self, block: Block, is_candidate: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return a mask of the candidate rows that are subtotals."""
        mask = np.zeros_like(is_candidate)
        if not self._columns or self._is_category_label():
            return mask
        if not (is_candidate.any() or self._candidate_count):
            self._pending.append(block)
            return mask
        while self._pending:
            self._accumulate(parse_summands(self._pending.popleft(), self._columns, ".,"))
        values, start = parse_summands(block, self._columns, ".,"), 0
        for index in np.flatnonzero(is_candidate).tolist():
            self._accumulate(values[start:index])
            mask[index], start = self._match_row(values[index]), index + 1
            if self._is_category_label():
                break
        self._accumulate(values[start:])
        is_consistent = 4 * self._match_count >= 3 * self._candidate_count
        return mask & (self._has_multi_row_sum and is_consistent)

    def _is_category_label(self) -> bool:
        """Return whether so many candidates were not sums that their label must be a category."""
        return self._candidate_count > 50 + 2 * self._match_count

    def _accumulate(self, values: Floats) -> None:
        self._row_count += len(values)
        self._sums = self._sums + values.sum(axis=0)

    def _match_row(self, row: Floats) -> bool:
        """Return whether `row` sums the most recent groups, and start a new group."""
        is_sum = False
        for row_offset, sum_offsets in [*reversed(self._group_offsets), (0, np.zeros_like(row))]:
            if is_sum := match_sums(row, self._sums - sum_offsets) is not None:
                # Equality with a single row can be a coincidence.
                self._has_multi_row_sum |= self._row_count - row_offset > 1
                break
        self._candidate_count += 1
        self._match_count += is_sum
        self._group_offsets.append((self._row_count, self._sums))
        return is_sum
