"""The columns that a partition divides by: those whose variance it explains best."""

from typing import Any

import numpy as np

from partita_core.dataset import get_column_indices
from partita_core.matrices import is_sparse
from partita_core.scaled_table import ScaledTable
from partita_numerics.arrays import Floats, Ints
from partita_numerics.cluster_means import compute_cluster_means
from partita_numerics.row_sampling import sample_row_indices

_MAX_ROWS, _MIN_ROWS, _MAX_VALUES = 10_000, 500, 500_000
_MAX_COLUMNS = 3
_MIN_RELATIVE_FRACTION = 0.4  # Of the first column's explained variance.


def describe_division(scaled: ScaledTable, labels: Ints) -> str:
    """Return a sentence that names the columns whose variance `labels` explain best."""
    rows, ranks, totals = scaled.shared(_rank_features)
    fractions = np.bincount(labels[rows]) / len(rows)
    means = compute_cluster_means(ranks, labels[rows])
    between = fractions @ (means - fractions @ means) ** 2 * ~scaled.scaling.unused_features
    column_indices = get_column_indices(scaled.table.columns)
    explained = np.bincount(column_indices, between) / (
        np.bincount(column_indices, totals) + 1e-300
    )
    order = np.argsort(-explained.round(9), kind="stable")[:_MAX_COLUMNS]
    if explained[order[0]] < 0.005:
        return "Divides by no single column."
    first, *others = order[explained[order] >= _MIN_RELATIVE_FRACTION * explained[order[0]]]
    columns = scaled.table.columns
    texts = [f"{columns[first].name} ({explained[first]:.0%} of its variance)"]
    *leading, last = texts + [f"{columns[j].name} ({explained[j]:.0%})" for j in others]
    return f"Divides by {', '.join(leading)}{' and ' * bool(leading)}{last}."


def _rank_features(scaled: ScaledTable) -> tuple[Ints, Any, Floats]:
    """Return the indices of a sample, its ranks within each feature, and their variances.

    Ranks are robust to heavy tails. A missing value gets the mean rank. Sparse X is not ranked.
    """
    n_rows, feature_count = scaled.raw.shape
    rows = sample_row_indices(n_rows, np.clip(_MAX_VALUES // feature_count, _MIN_ROWS, _MAX_ROWS))
    X: Any = scaled.raw[rows]
    if is_sparse(X):
        return rows, X, (X * X).mean(axis=0) - X.mean(axis=0) ** 2
    ranks = np.zeros(X.shape)
    for values, column in zip(X.T, ranks.T, strict=True):
        is_known = ~np.isnan(values)
        _, inverse, counts = np.unique(values[is_known], return_inverse=True, return_counts=True)
        column[is_known] = (counts.cumsum() - counts / 2 - len(inverse) / 2)[inverse]
    return rows, ranks, ranks.var(axis=0)
