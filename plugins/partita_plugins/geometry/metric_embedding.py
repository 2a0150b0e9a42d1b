"""Euclidean coordinates that follow another metric, for methods that need coordinates."""

import math

import numpy as np
from numpy.typing import NDArray

from partita_core.data_view import DataView, FeatureInfo
from partita_numerics.arrays import Floats, Ints
from partita_numerics.landmark_mds import compute_landmark_mds
from partita_numerics.row_sampling import sample_row_indices

_MAX_LANDMARKS, _MAX_DIMENSION = 400, 50


def embed_distances(data: DataView, rows: Ints, variance: float) -> Floats:
    """Return coordinates with the total `variance` for `rows`, by multidimensional scaling."""
    landmarks = sample_row_indices(len(rows), _MAX_LANDMARKS)
    has_features = data.metric.name != "precomputed"
    dimension = min(data.n_features, _MAX_DIMENSION) if has_features else _MAX_DIMENSION
    distances = data.compute_distances(rows, rows[landmarks])
    points = compute_landmark_mds(distances, landmarks, dimension)
    return points * math.sqrt((variance or 1) / (points.var(axis=0).sum() or 1))


def embed_manhattan(X: Floats, is_discrete: NDArray[np.bool_], groups: Ints) -> tuple[Floats, Ints]:
    """Return coordinates and their column groups, for Manhattan distance between the rows of `X`.

    Discrete features remain axes: rotated, their steps would look like gaps between clusters.
    """
    if is_discrete.all():
        return X, groups
    continuous = X[:, ~is_discrete]
    view = DataView(continuous, metric="manhattan")
    points = embed_distances(view, np.arange(len(X)), float(continuous.var(axis=0).sum()))
    new_groups = groups.max() + 1 + np.arange(points.shape[1])
    return np.hstack([points, X[:, is_discrete]]), np.append(new_groups, groups[is_discrete])


def expand_gower_columns(data: DataView) -> DataView:
    """Return a view in which each source column spans a distance of its weight, by default 1."""
    blocks, rows, emphasis = [], data.get_space().rows, data.feature_info.emphasis
    rows, weights = np.hsplit(rows, 2) if emphasis else (rows, np.ones_like(rows[:1]))
    for values, factor in zip(rows.T, weights[0], strict=True):
        if np.fmax.reduce(values) > 1:  # Category codes. Two categories are already 0 and 1.
            blocks.append((values[:, None] == np.unique(values[values >= 0])) / np.sqrt(2) * factor)
        elif np.fmax.reduce(values) > 0:
            blocks.append(values[:, None] * factor)
    X = np.hstack(blocks or [np.zeros((data.n_rows, 1))])
    groups = np.repeat(np.arange(len(blocks) or 1), [block.shape[1] for block in blocks] or 1)
    is_missing = np.isnan(X)
    X = np.where(is_missing, np.nanmean(X, axis=0), X)
    imputed_mask = is_missing if is_missing.any() else None
    return DataView(X, None, FeatureInfo(groups, imputed_mask, emphasis=emphasis))
