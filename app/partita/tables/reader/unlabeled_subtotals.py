"""Removes subtotal rows that have an empty cell instead of a label such as "Total"."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partita.tables.reader.decimal_marks import infer_decimal_mark
from partita.tables.reader.layout import Layout
from partita.tables.reader.subtotals import get_label_columns, match_sums, parse_summands
from partita.tables.rows import Block
from partita_numerics.arrays import Floats

_MAX_HEAD_ROWS = 10_000
_MAX_HEAD_CELLS = 500_000
_MAX_COMPARED_COLUMNS = 16
_MAX_INITIAL_MISMATCHES = 50


def drop_unlabeled_subtotals(blocks: Iterator[Block], layout: Layout) -> Iterator[Block]:
    """Yield `blocks` without such rows, if the first rows show that the table has them."""
    head: list[Block] = []
    row_count = 0
    for block in blocks:
        head.append(block)
        row_count += block.n_rows
        if row_count > min(_MAX_HEAD_ROWS, _MAX_HEAD_CELLS // layout.width):
            break
    detector = _SubtotalDetector(layout)
    has_candidates = layout.numeric_columns and any(
        detector.find_empty_labels(b).any() for b in head
    )
    masks = [detector.find_subtotals(block) for block in head] if has_candidates else []
    indices = np.flatnonzero(np.concatenate([[], *masks]))
    # One match may be a coincidence. A single sum in the last row is left to --footer.
    if len(indices) < 2 and not (detector.has_strong_match and indices[0] < row_count - 1):
        yield from chain(head, blocks)
        return
    following = ((block, detector.find_subtotals(block)) for block in blocks)
    for block, mask in chain(zip(head, masks, strict=True), following):
        yield block.drop_rows(mask) if mask.any() else block
    layout.notes.append(
        f"Rows skipped as subtotals without a label: {detector.match_count:,}, the first after "
        f"row {indices[0]:,}. If they are data, pass --footer 0."
    )


class _SubtotalDetector:
    """Compares the rows that lack a label with the running sums of the other rows."""

    def __init__(self, layout: Layout) -> None:
        self._label_columns = get_label_columns(layout)
        self._numeric_columns = layout.numeric_columns[-_MAX_COMPARED_COLUMNS:]
        cells = [c for line in layout.data for c in line.cells[-_MAX_COMPARED_COLUMNS:]]
        marked = [cell for cell in cells if "." in cell or "," in cell]
        self._marks = infer_decimal_mark(marked[:200]) or ".,"
        shape = len(self._marks), len(self._numeric_columns)
        self._sums, self._maxima = np.zeros(shape), np.zeros(shape)
        self._group_offsets = [self._sums]
        self._group_size = self._mismatch_count = self.match_count = 0
        self._empty_counts = np.zeros(len(self._label_columns), int)
        self.has_strong_match = False

    def find_empty_labels(self, block: Block) -> NDArray[np.bool_]:
        """Return a mask of shape (n_rows, n_label_columns)."""
        return np.column_stack(
            [
                pc.equal(pc.utf8_trim_whitespace(cells), "")
                if cells.type == pa.string()
                else cells.is_null()
                for cells in (block.columns[j] for j in self._label_columns)
            ]
        )

    def find_subtotals(self, block: Block) -> NDArray[np.bool_]:
        mask = np.zeros(block.n_rows, bool)
        if not self.match_count and self._mismatch_count > _MAX_INITIAL_MISMATCHES:
            return mask
        is_empty, values, start = (
            self.find_empty_labels(block),
            parse_summands(block, self._numeric_columns, self._marks),
            0,
        )
        for index in np.flatnonzero(is_empty.any(axis=1)).tolist():
            self._accumulate(values[start:index], is_empty[start:index])
            start = index
            # A column that is empty in most rows of the group is not a label column.
            if not (is_empty[index] & (2 * self._empty_counts <= self._group_size)).any():
                continue
            if self._is_subtotal(values[index]):
                mask[index], start = True, index + 1
                self.match_count += 1
                self._group_offsets.append(self._sums)
                self._group_size = 0
                self._empty_counts[:] = 0
            else:
                self._mismatch_count += 1
                if not self.match_count and self._mismatch_count > _MAX_INITIAL_MISMATCHES:
                    break
        self._accumulate(values[start:], is_empty[start:])
        return mask

    def _accumulate(self, values: Floats, is_empty: NDArray[np.bool_]) -> None:
        self._sums = self._sums + values.sum(axis=0)
        self._maxima = np.maximum(self._maxima, abs(values).max(axis=0, initial=0))
        self._group_size += len(values)
        self._empty_counts += is_empty.sum(axis=0)

    def _is_subtotal(self, row: Floats) -> bool:
        """Return whether `row` contains the sums of its group or of several groups."""
        # Directly below a subtotal, a row may be the total of several groups.
        offsets = self._group_offsets[-1:] if self._group_size else self._group_offsets
        if (is_equal := match_sums(row, self._sums - np.array(offsets))) is None:
            return False
        if self.match_count:
            return True
        # Ordinary rows rarely exceed all rows above them, whereas sums usually do.
        evidence_count = (is_equal & (abs(row) > self._maxima)).sum(axis=2).max()
        self.has_strong_match = bool(evidence_count > 1 and self._group_size > 2)
        return bool(evidence_count)
