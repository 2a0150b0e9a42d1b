"""A bottom-k sample of distinct rows, with the exact number of occurrences of each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partita.tables.rows import Block
from partita_core.limits import require_within
from partita_numerics.arrays import Floats, Ints
from partita_numerics.hash_kernels import Hashes

_MAX_ENTRIES_PER_ROW = 20


class HashedRows(NamedTuple):
    """Rows with their hashes. Each array has one value per row of `block`."""

    block: Block
    hashes: Hashes
    keys: Floats
    """The sampling keys, from 0 to 1. They are a function of `hashes`."""
    label_hashes: Hashes
    """They keep equal rows with different reference labels apart, and affect no decision."""
    strata: Hashes
    counts: Ints
    indices: Ints
    """The index in the table of each row's first occurrence."""

    def take(self, rows: Ints) -> HashedRows:
        arrays: list[Any] = [array[rows] for array in self[1:]]
        return HashedRows(self.block.take(rows), *arrays)

    @staticmethod
    def concatenate(parts: Sequence[HashedRows]) -> HashedRows:
        blocks, *arrays = zip(*parts, strict=True)
        return HashedRows(Block.concatenate(blocks), *map(np.concatenate, arrays))


def mark_first(*sorted_arrays: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of the positions at which any of the arrays has a new value."""
    is_first = np.ones(len(sorted_arrays[0]), bool)
    is_first[1:] = np.any([array[1:] != array[:-1] for array in sorted_arrays], axis=0)
    return is_first


def compute_stratum_ranks(rows: HashedRows) -> Ints:
    """Return the rank of each row's hash in its stratum, for rows that are sorted by both."""
    ranks = mark_first(rows.strata, rows.hashes).cumsum()
    return np.asarray(ranks - np.maximum.accumulate(ranks * mark_first(rows.strata)))


class Reservoir:
    """Keeps the `size` distinct rows with the lowest keys in each stratum.

    A row that is kept at the end was never evicted, so its count is exact. If there are more than
    `max_strata` strata, nothing is kept.
    """

    def __init__(self, size: int, max_strata: int = 1) -> None:
        self._size, self._max_strata = size, max_strata
        self._parts: list[HashedRows] = []
        self._pending_count = 0
        self.max_key = 1.0
        """No row with a higher key is kept."""

    def add(self, rows: HashedRows, is_candidate: NDArray[np.bool_] | bool = True) -> None:
        selected = np.flatnonzero((rows.keys <= self.max_key) & is_candidate)
        if len(selected) or not self._parts:
            self._parts.append(rows.take(selected))
            self._pending_count += len(selected)
        if self._pending_count > self._size * self._max_strata:
            self.compact()

    def compact(self) -> HashedRows:
        """Merge equal rows, evict the surplus, and return the rest, sorted by stratum and key."""
        rows = HashedRows.concatenate(self._parts)
        order = np.lexsort((rows.label_hashes, rows.hashes, rows.keys, rows.strata))
        starts = np.flatnonzero(mark_first(rows.hashes[order], rows.label_hashes[order]))
        counts, first = np.add.reduceat(rows.counts[order], starts), order[starts]
        ranks = compute_stratum_ranks(
            rows._replace(strata=rows.strata[first], hashes=rows.hashes[first])
        )
        if len(np.unique(rows.strata)) > self._max_strata:
            self.max_key = -1.0
        elif self._max_strata == 1 and ranks.max(initial=0) >= self._size:
            self.max_key = float(rows.keys[first[ranks < self._size]].max())
        is_kept = (ranks < self._size) & (rows.keys[first] <= self.max_key)
        rows = rows.take(first[is_kept])._replace(counts=counts[is_kept])
        limit = _MAX_ENTRIES_PER_ROW * max(self._size * self._max_strata, 50_000)
        require_within(limit, len(rows.counts), "sampled combinations of a row and its --label")
        self._parts, self._pending_count = [rows], 0
        return rows
