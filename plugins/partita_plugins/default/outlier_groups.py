"""Small outlying groups, whose distance from the other rows is comparable to the data's radius."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from partita_numerics.arrays import Floats, Ints
from partita_numerics.cluster_means import compute_cluster_means
from partita_numerics.merge_kernels import apply_merges
from partita_plugins.geometry.sample import Sample

_MIN_GROUP_ROWS = 8  # Distinct rows. Fewer are individual outliers.
_MAX_GROUP_FRACTION = 0.06  # Relative to all rows.
_MIN_GAP_RATIO = 0.75  # Relative to the radius of the other rows.


def _merge_by_excess(rows: Floats, counts: Floats, components: Ints, min_gap: float) -> Ints:
    """Join small components that leave the range of the other rows by the same offset.

    Rows that are extreme in one column are one group, however they vary in the other columns.
    """
    is_small = np.bincount(components, counts) < _MAX_GROUP_FRACTION * counts.sum()
    if is_small.sum() < 2 or counts @ is_small[components] > 2 * _MAX_GROUP_FRACTION * counts.sum():
        return components
    bulk = rows[~is_small[components]]
    centers = compute_cluster_means(rows, components, counts, len(is_small))
    excess = centers - centers.clip(bulk.min(axis=0), bulk.max(axis=0))
    outside = np.flatnonzero(np.linalg.norm(excess, axis=1) > min_gap)
    adjacency = np.eye(len(centers), dtype=bool)
    adjacency[np.ix_(outside, outside)] = cdist(excess[outside], excess[outside]) < min_gap
    merged: Ints = connected_components(adjacency)[1][components]
    return merged


def find_outlier_groups(sample: Sample) -> Ints:
    """Return each row's group, numbered by descending size, or -1. Use `sample.shared`."""
    continuous = sample.continuous
    if continuous is None or len(continuous) <= _MIN_GROUP_ROWS:
        return np.full(len(sample), -1)
    rows, counts, (edges, lengths) = continuous.rows, continuous.counts, continuous.spanning_tree
    squares = ((rows - np.median(rows, axis=0)) ** 2).sum(axis=1)
    radius = np.sqrt(np.minimum(squares, np.quantile(squares, 1 - _MAX_GROUP_FRACTION)).mean())
    # In high dimensions, even nearest-neighbor distances are comparable to the radius.
    min_gap = _MIN_GAP_RATIO * radius + np.quantile(lengths, 0.9)
    components = apply_merges(edges, len(rows), 1 + int((lengths > min_gap).sum()))
    components = _merge_by_excess(rows, counts, components, min_gap)
    sizes = np.bincount(components, counts)
    is_group = (np.bincount(components) >= _MIN_GROUP_ROWS) & (
        sizes < _MAX_GROUP_FRACTION * counts.sum()
    )
    if sizes[is_group].sum() > 2 * _MAX_GROUP_FRACTION * counts.sum():  # Too many to be outliers.
        is_group[:] = False
    ranks = np.argsort(np.argsort(-sizes * is_group, kind="stable"))
    groups: Ints = np.where(is_group, ranks, -1)[components]
    return groups if continuous is sample else groups[continuous.inverse]
