"""Column medians and column masking for matrices with missing values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita_numerics.arrays import Floats, Ints


def compute_column_medians(X: Floats, nan_counts: Ints, sample_rows: Ints) -> Floats:
    """Return each column's median: over its known values if it has NaN, else over `sample_rows`.

    A column without any known value gets zero.
    """
    medians = _get_median(np.sort(X[sample_rows], axis=0).astype(np.float64))
    for j in np.flatnonzero(nan_counts):
        known_values = np.sort(X[:, j])[: len(X) - nan_counts[j]]
        medians[j] = _get_median(known_values) if len(known_values) else 0
    return medians


def zero_columns(X: Floats, mask: NDArray[np.bool_]) -> Floats:
    """Return a copy of X, dense or CSR, in which the columns in `mask` are zero."""
    zeroed: Any = X.copy()
    if isinstance(zeroed, np.ndarray):
        zeroed[:, mask] = 0
    else:
        zeroed.data[mask[zeroed.indices]] = 0
    return zeroed  # type: ignore[no-any-return]


def _get_median(sorted_values: Floats) -> Floats:
    count = len(sorted_values)
    lower, upper = sorted_values[(count - 1) // 2], sorted_values[count // 2]
    return np.asarray(np.where(lower == upper, lower, lower / 2 + upper / 2))  # A sum may overflow.
