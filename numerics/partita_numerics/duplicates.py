"""Finds identical rows by their 64-bit hashes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita_numerics.arrays import Ints
from partita_numerics.threads import split_range

_BLOCK_VALUES = 100_000


def hash_rows(X: Any) -> NDArray[np.uint64]:
    """Return a hash of each row of `X`, dense or CSR: a random linear form of its 32-bit words."""
    word_count = X.dtype.itemsize // 4
    factors = np.random.default_rng(0).integers(2**64, size=(X.shape[1], word_count), dtype="u8")
    if not isinstance(X, np.ndarray):
        terms = (_to_words(X.data[:, None]) * factors[X.indices]).sum(axis=1)
        totals: NDArray[np.uint64] = np.cumulative_sum(terms, include_initial=True)[X.indptr]
        return totals[1:] - totals[:-1]
    blocks = split_range(len(X), X.size // _BLOCK_VALUES)
    return np.concatenate([_to_words(X[block]) @ factors.ravel() for block in blocks])


def group_duplicates(X: Any) -> Ints:
    """Return consecutive integers that only identical rows of `X` share."""
    return np.unique(hash_rows(X), return_inverse=True)[1]


def _to_words(values: Any) -> NDArray[np.uint32]:
    normalized = np.add(values, 0.0, order="C")  # Adding zero turns -0.0 into 0.0.
    normalized[np.isnan(normalized)] = np.nan  # NaN has many bit patterns.
    return np.asarray(normalized.view(np.uint32))
