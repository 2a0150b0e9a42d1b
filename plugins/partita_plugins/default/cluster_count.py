"""Estimation of the number of clusters without a fit for each k.

Each additional cluster needs a significant drop in density. `density_dips` tests for those between
convex, possibly overlapping clusters, and `density_gaps` for deep ones around any shape.
"""

from collections.abc import Sequence

import numpy as np

from partita_core.data_view import DataView
from partita_core.evidence import Evidence, StatusCallback
from partita_core.limits import MAX_CLUSTERS
from partita_numerics.arrays import Floats
from partita_plugins.default.clarity_scorer import MIN_RELATIVE_SIZE, compute_consensus_weight
from partita_plugins.default.density_dips import (
    MIN_CLUSTER_ROWS,
    SIGNIFICANT_DEPTH,
    compute_dip_depths,
)
from partita_plugins.default.density_gaps import compute_gap_depths
from partita_plugins.default.evidence import DipEvidence
from partita_plugins.default.hierarchy_levels import select_hierarchy_level
from partita_plugins.default.outlier_groups import find_outlier_groups
from partita_plugins.geometry.sample import MAX_NEIGHBORS, Sample, get_sample

_WEAK_DEPTH, _CERTAIN_DEPTH = 0.4, 20.0
_GROWTH_FACTOR = 1.25
_MAX_LEVELS = 4  # A column with more values is a count or a rating, not a grouping.
_MIN_CONSENSUS_WEIGHT = 0.3
_MIN_DOMINANT_STEP = 3.0  # In standard deviations of the widest continuous feature.
_MIN_DESIGN_EFFECT = 3.0  # Independent rows give up to about 2.
_OBSERVATIONS_PER_CLUSTER = 4  # With fewer, the sets of replicates are themselves the clusters.


def estimate_cluster_count(
    data: DataView, ks: Sequence[int], min_size: int, report_status: StatusCallback
) -> Evidence:
    """Return the best of `ks` and the support for each, counting clusters of `min_size` or more."""
    sample = get_sample(data)
    report_status("finding neighbors")
    min_sample_size = min_size * len(sample.inverse) / data.n_rows
    if sample.is_high_dimensional:
        level_evidence = select_hierarchy_level(sample, ks, report_status)
        if level_evidence.clear:
            return level_evidence
        # With few rows, noise features can dominate the neighbor graph and mask separated clusters.
        depths = _search_density_dips(sample, min_sample_size, 1, report_status)
        if _count_clusters(depths) == 1:
            return level_evidence
    else:
        depths = _compute_depths(sample, min_sample_size, report_status)
    depths = np.pad(depths, (1, max(ks[-1] - len(depths), 0)))  # Cluster k is at index k - 1.
    # Without a significant dip, weak dips still suggest a segmentation.
    threshold = SIGNIFICANT_DEPTH if _count_clusters(depths) > 1 or ks[0] == 1 else _WEAK_DEPTH
    scores = np.cumsum(np.minimum(depths - threshold, SIGNIFICANT_DEPTH))
    best = max(ks, key=lambda k: scores[k - 1])
    support = {k: float(scores[k - 1] - scores[best - 1]) for k in ks}
    # A level ends where the next dip is at most half as deep, or insignificant.
    is_level = (depths[:-1] > SIGNIFICANT_DEPTH) & (
        depths[1:] <= np.maximum(SIGNIFICANT_DEPTH, depths[:-1] / 2)
    )
    levels = [1 + int(index) for index in np.flatnonzero(is_level)]
    dips = {k: float(depths[k - 1]) for k in ks}
    return DipEvidence(best, support, levels, valleys=dips, found=_count_clusters(depths))


def _count_clusters(depths: Floats) -> int:
    return 1 + int(np.count_nonzero(depths > SIGNIFICANT_DEPTH))


def _compute_depths(sample: Sample, min_size: float, report_status: StatusCallback) -> Floats:
    """Return the depth for each cluster after the first, then insignificant ones, descending."""
    if len(sample) < 2:
        return np.empty(0)
    groups = sample.shared(find_outlier_groups)
    if groups.max() >= 0:
        outlier_group_count = np.count_nonzero(
            np.bincount(groups + 1, sample.counts)[1:] >= min_size
        )
        other_depths = _compute_depths(
            sample.take(np.flatnonzero(groups < 0)), min_size, report_status
        )
        return np.append(np.full(outlier_group_count, _CERTAIN_DEPTH), other_depths)
    if levels := _count_dominant_levels(sample, min_size):
        others = (
            _compute_depths(sample.continuous, min_size, report_status)
            if sample.continuous
            else np.empty(0)
        )
        return others if _count_clusters(others) > 1 else np.full(levels - 1, _CERTAIN_DEPTH)
    gaps = _compute_density_gaps(sample, min_size)
    dips = _search_density_dips(sample, min_size, _count_clusters(gaps), report_status)
    design_effect = _estimate_design_effect(sample)
    max_design_effect = len(sample) / (_OBSERVATIONS_PER_CLUSTER * _count_clusters(dips))
    if (
        _count_clusters(dips) > _count_clusters(gaps)
        and _MIN_DESIGN_EFFECT < design_effect < max_design_effect
    ):
        corrected = _search_density_dips(
            sample, min_size, _count_clusters(gaps), report_status, design_effect
        )
        # Dips between sets of replicates are no evidence, but may still suggest a division.
        weak_dips = np.where(dips > SIGNIFICANT_DEPTH, SIGNIFICANT_DEPTH / 2, 0)
        dips = corrected if _count_clusters(corrected) > 1 else weak_dips
    if _count_clusters(gaps) >= _count_clusters(dips):
        return gaps if _count_clusters(gaps) > _count_clusters(dips) else dips
    # A ring's micro-clusters have dips between them in linear projections, but no gaps.
    may_be_nonconvex = _count_clusters(gaps) > 1 and sample.is_smooth
    is_nonconvex = (
        may_be_nonconvex
        and compute_consensus_weight(sample, _count_clusters(dips)) < _MIN_CONSENSUS_WEIGHT
    )
    return gaps if is_nonconvex else dips


def _count_dominant_levels(sample: Sample, min_size: float) -> int:
    """Return the level count of the only discrete column if its steps dominate the table, else 0.

    The levels of a rating that merely follows the continuous columns are no clusters.
    """
    discrete = sample.is_discrete & (np.ptp(sample.rows, axis=0) > 0)
    if len(np.unique(sample.view.feature_info.columns[discrete])) != 1:
        return 0
    deviation = sample.rows[:, ~discrete].std(axis=0).max(initial=0)
    if np.linalg.norm(sample.resolutions[discrete][:2]) < _MIN_DOMINANT_STEP * deviation:
        return 0
    sizes = np.bincount(
        np.unique(sample.rows[:, discrete], axis=0, return_inverse=True)[1], sample.counts
    )
    if 1 < discrete.sum() < len(sizes) - 1:  # Not one-hot, but combinations, as of tags.
        return 0
    is_grouping = len(sizes) <= _MAX_LEVELS or discrete.sum() > 1 or sample.continuous is None
    min_size = max(min_size, 2 if sample.continuous is None else MIN_CLUSTER_ROWS)
    return int(np.count_nonzero(sizes >= min_size) * is_grouping)


def _estimate_design_effect(sample: Sample) -> float:
    """Return about how many rows repeat one observation, as the years of a country do in a panel.

    Around an independent row, the neighbor count grows as a power of the radius. The exponent is
    fitted to the farthest neighbors, and any excess among the nearest ones counts as replicates.
    """
    if (continuous := sample.continuous) is None or len(continuous) <= 4 * MAX_NEIGHBORS:
        return 1.0
    log_radii = np.log(np.median(continuous.get_neighbors(MAX_NEIGHBORS)[1], axis=0))
    log_radii -= log_radii[-1]
    growth = max(-log_radii[MAX_NEIGHBORS // 2 - 1], 1e-9)
    dimension = min(np.log(2) / growth, continuous.view.n_features)
    expected = MAX_NEIGHBORS * np.exp(dimension * log_radii)
    return 1 + float((np.arange(1, MAX_NEIGHBORS + 1) - expected).max())


def _compute_density_gaps(sample: Sample, min_size: float) -> Floats:
    if (continuous := sample.continuous) is None:
        return np.empty(0)
    depths, sizes = compute_gap_depths(continuous)
    # Higher dimensions have more small, spuriously separated groups.
    is_distinct = depths > 1.5 * SIGNIFICANT_DEPTH * max(continuous.view.n_features, 2)
    is_counted, previous_count = sizes >= min_size, 0
    while (count := _count_clusters(depths[is_counted])) != previous_count and count > 1:
        previous_count = count  # Fewer clusters raise the mean size, and so the size threshold.
        is_counted &= is_distinct | (sizes >= MIN_RELATIVE_SIZE * len(continuous) / count)
    return depths[is_counted]


def _search_density_dips(
    sample: Sample,
    min_size: float,
    min_count: int,
    report_status: StatusCallback,
    design_effect: float = 1.0,
) -> Floats:
    """Return the best dip depths, trying until micro-clusters far outnumber the clusters."""
    row_count, results = sample.counts.sum(), dict[int, Floats]()
    max_count = min(len(sample), int(row_count) // 4, 2 * MAX_CLUSTERS)

    def get_best_depths() -> Floats:
        return max(
            results.values(),
            key=lambda depths: (_count_clusters(depths), depths[:1].sum()),
            default=np.empty(0),
        )

    def get_cluster_count() -> int:
        return max(_count_clusters(get_best_depths()), min_count)

    def evaluate_count(count: int) -> None:
        if 2 <= count <= max_count and count not in results:
            report_status(f"comparing {count:,} micro-clusters; k so far: {get_cluster_count():,}")
            min_rows = max(min_size, float(MIN_RELATIVE_SIZE * row_count / count))
            results[count] = compute_dip_depths(sample, count, min_rows, design_effect)

    # If gaps separate many clusters, they separate nearly all of them.
    count, oversegmentation = max(min_count, 2), 2 if min_count < 20 else 1.3
    while count <= min(max_count, 8 + get_cluster_count() * oversegmentation):
        evaluate_count(count)
        count = max(count + 1, round(count * _GROWTH_FACTOR))
    for increment in (1, 2, 4):
        if (best_count := _count_clusters(get_best_depths())) >= 8:
            evaluate_count(best_count + increment)
    return get_best_depths()
