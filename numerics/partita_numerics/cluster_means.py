"""Weighted cluster means of dense or sparse rows."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from partita_numerics.arrays import Floats, Ints
from partita_numerics.threads import split_range

_BLOCK_VALUES = 500_000


def compute_cluster_means(
    X: Any, labels: Ints, weights: Floats | None = None, k: int = 0
) -> Floats:
    """Return the mean row of each of at least `k` clusters, shape (n_clusters, n_features).

    Missing values are skipped. A mean is NaN if all its values are missing, and 0 for an empty
    cluster.
    """
    totals, n_rows = np.bincount(labels, weights, k), len(labels)
    fractions = (1 if weights is None else weights) / totals[labels]  # So that no sum overflows.
    indicators = csr_array((fractions, labels, np.arange(n_rows + 1)), (n_rows, len(totals)))
    if issparse(X):
        return np.asarray((indicators.T @ X).toarray())
    means, missing = np.zeros((2, len(totals), X.shape[1]))
    for block in split_range(n_rows, X.size // _BLOCK_VALUES):  # Each is copied to float64.
        members = indicators[block].T
        sums = members @ X[block]
        if np.isnan(sums).any():
            sums = members @ np.nan_to_num(X[block])
            missing += members @ np.isnan(X[block])
        means += sums
    return np.asarray(means / np.where(missing < 1 - fractions.min() / 2, 1 - missing, np.nan))
