"""Deterministic samples of rows which, in a large table, do not depend on the order of the rows."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita_numerics.arrays import Floats, Ints
from partita_numerics.threads import map_in_threads, split_range

_MAX_POSITIONAL_ROWS = 10_000  # Up to here, training uses all rows and sorts them itself.
_BLOCK_VALUES, _MAX_TRANSPOSED_COLUMNS = 130_000, 64
_MISSING_VALUE = -0.37  # Outside the range of 0 to 1 to which columns are scaled.


def sample_row_indices(n_rows: int, limit: int) -> Ints:
    """Return the sorted indices of a deterministic sample of at most `limit` rows."""
    if n_rows <= limit:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, limit, replace=False))


class RowSampler:
    """Draws random positions from the rows of X, dense or CSR, after sorting them by content.

    Equal rows are adjacent in that order, so they are sampled in proportion to their number.
    """

    def __init__(self, X: Any) -> None:
        self._X, self.is_sorting = X, X.shape[0] > _MAX_POSITIONAL_ROWS

    def sample_indices(self, limit: int) -> Ints:
        """Return the indices of at most `limit` rows. They are not sorted if X is large."""
        n_rows = self._X.shape[0]
        if not self.is_sorting:
            return sample_row_indices(n_rows, limit)
        return self._order[np.random.default_rng(0).choice(n_rows, min(limit, n_rows), False)]

    def find_rows(self, mask: NDArray[np.bool_]) -> Ints:
        """Return the indices at which `mask` is true: in the order of content, if X is large."""
        return self._order[mask[self._order]] if self.is_sorting else np.flatnonzero(mask)

    @cached_property
    def _order(self) -> Ints:
        project = _project_dense if isinstance(self._X, np.ndarray) else _project_sparse
        return np.argsort(project(self._X))


def _compute_direction(*column_keys: Floats) -> Floats:
    """Return a weight per column that follows its keys. No two rows of codes project equally."""
    ranks = np.argsort(np.lexsort(np.round(column_keys, 9)))
    return np.random.default_rng(0).uniform(1, 2, len(ranks))[ranks]


def _project_dense(X: Floats) -> Floats:
    """Return a projection of the rows that ignores the columns' order, origin and unit."""
    blocks = split_range(len(X), X.size // _BLOCK_VALUES)
    lows, highs, sums, counts = np.stack(
        map_in_threads(lambda block: _summarize_columns(X[block]), blocks), axis=1
    )
    with np.errstate(all="ignore"):
        low = np.nan_to_num(np.fmin.reduce(lows))
        ranges = np.fmax.reduce(highs) - low
        ranges[~((ranges > 1e-300) & (ranges < np.inf))] = 1
        means = np.nan_to_num((sums.sum(axis=0) / counts.sum(axis=0) - low) / ranges)
    direction, has_missing = _compute_direction(means) / ranges, counts.sum() < X.size

    def project_block(block: slice) -> Floats:
        with np.errstate(all="ignore"):
            rows = X[block] - low
            rows = np.where(np.isnan(rows), _MISSING_VALUE * ranges, rows) if has_missing else rows
            return np.asarray(np.einsum("ij,j->i", rows, direction))

    return np.concatenate(map_in_threads(project_block, blocks))


def _summarize_columns(rows: Floats) -> Floats:
    """Return each column's minimum, maximum, sum and number of known values."""
    if rows.shape[1] <= _MAX_TRANSPOSED_COLUMNS:  # NumPy reduces long contiguous runs much faster.
        rows = np.asfortranarray(rows)
    with np.errstate(all="ignore"):
        sums, counts = rows.sum(axis=0, dtype=np.float64), np.full(rows.shape[1], len(rows))
        if np.isnan(sums).any():
            sums, counts = np.nansum(rows, axis=0, dtype=np.float64), (rows == rows).sum(axis=0)
    return np.array([np.fmin.reduce(rows), np.fmax.reduce(rows), sums, counts])


def _project_sparse(X: Any) -> Floats:
    """Return a projection of the rows. Columns of equal sums are ranked by their rows."""
    X = X.astype(np.float64, copy=False)
    sums = X.sum(axis=0).astype(np.float32)
    contexts = X.T @ np.sin(X @ np.sin(sums.astype(np.float64)))
    return np.asarray(X @ _compute_direction(contexts, sums))
