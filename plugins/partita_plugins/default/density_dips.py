"""Detection of convex clusters, by merging micro-clusters with no density dip between them.

Two micro-clusters are tested along their linear discriminant. This relies on the projections of a
convex cluster being unimodal in any dimension.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from partita_numerics.arrays import Floats, Ints
from partita_numerics.kmeans import fit_fast_kmeans
from partita_numerics.merge_kernels import apply_merges, find_spanning_edges
from partita_plugins.geometry.mixtures import MAX_DENSITY_AXES, get_gaussian_space
from partita_plugins.geometry.sample import Sample

SIGNIFICANT_DEPTH = 2.5
"""The depth, in standard errors, above which a dip is significant."""
MIN_CLUSTER_ROWS = 5
"""The minimum number of rows on either side of a dip."""

_MAX_DENSITY_RATIO = 0.75  # Dip to mode. With many rows, even a ratio near 1 would be significant.
# In standard deviations of one side.
_MODE_TO_DIP_DISTANCE, _MIN_DIP_HALF_WIDTH, _MODE_HALF_WIDTH = 2.0, 0.5, 0.9
_MAX_RETESTED_GROUPS = 3
_NEIGHBOR_COUNT = 4  # The number of nearest micro-clusters that each is tested against.
# The standardized distance between the halves of a uniform distribution, which is the null bound.
_UNIFORM_SEPARATION = math.sqrt(12)
_LOG_SEPARATION_ERROR = 0.8  # The standard error of its logarithm, times √n_rows.


def compute_dip_depths(
    sample: Sample, micro_cluster_count: int, min_size: float, design_effect: float
) -> Floats:
    """Return the dip depths between k-means micro-clusters, in standard errors, descending.

    Micro-clusters with fewer than `min_size` rows are skipped. `design_effect` rows count as one
    independent observation.
    """
    space = get_gaussian_space(sample)
    labels = fit_fast_kmeans(space.rows, sample.counts, micro_cluster_count, restarts=2, steps=15)
    if space.n_axes <= MAX_DENSITY_AXES and micro_cluster_count <= 32:
        labels = space.fit(labels, micro_cluster_count, "full", steps=10).labels
    labels = labels[sample.inverse]
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    members = [indices for indices in members if len(indices) >= max(min_size, MIN_CLUSTER_ROWS)]
    if len(members) < 2:
        return np.empty(0)
    edges, depths = build_dip_tree(sample, members, micro_cluster_count, design_effect)
    groups = apply_merges(edges, len(members), 1 + int((depths > SIGNIFICANT_DEPTH).sum()))
    if 0 < groups.max() < min(_MAX_RETESTED_GROUPS, len(members) - 1):
        # Barely adjacent micro-clusters can split a unimodal cluster: retest the groups.
        joined = [
            np.concatenate([members[i] for i in np.flatnonzero(groups == label)])
            for label in range(groups.max() + 1)
        ]
        depths = np.append(
            depths[depths <= SIGNIFICANT_DEPTH],
            build_dip_tree(sample, joined, micro_cluster_count, design_effect)[1],
        )
    return -np.sort(-depths)


def build_dip_tree(
    sample: Sample, members: Sequence[Ints], micro_cluster_count: int, design_effect: float = 1.0
) -> tuple[Ints, Floats]:
    """Return the edges and ascending depths of the groups' minimum spanning tree by dip depth."""
    test, rows = sample.shared(_DipTest), get_gaussian_space(sample).rows
    centers = np.array([rows[sample.inverse[indices]].mean(axis=0) for indices in members])
    distances = cdist(centers, centers) + 1e-6
    is_tested = minimum_spanning_tree(distances).toarray() > 0
    np.put_along_axis(
        is_tested, distances.argsort(axis=1, kind="stable")[:, : _NEIGHBOR_COUNT + 1], True, 1
    )
    pairs = np.ascontiguousarray(np.argwhere(np.triu(is_tested | is_tested.T, 1)))
    depths = np.array(
        [test(np.concatenate([members[a], members[b]]), len(members[a])) for a, b in pairs]
    )
    # A Bonferroni-style correction for the number of tests.
    correction = 1.5 * math.log(micro_cluster_count / 2)
    depths = np.sqrt(np.maximum(depths**2 / design_effect - correction, 0))
    order = np.argsort(depths, kind="stable")
    order = order[find_spanning_edges(pairs[order], len(members))]
    return pairs[order], depths[order]


class _DipTest:
    """A test for a dip between two groups that ignores gaps within one column's resolution."""

    def __init__(self, sample: Sample) -> None:
        space = get_gaussian_space(sample)
        self._rows = space.rows[sample.inverse]
        self._resolutions = sample.resolutions[:, None] * space.axes
        self._groups = np.unique(sample.view.feature_info.columns, return_inverse=True)[1]
        self._rounding = self._resolutions.T @ self._resolutions / 12
        self._offsets = np.random.default_rng(0).uniform(-0.6, 0.6, len(self._rows))

    def __call__(self, pair_rows: Ints, count: int) -> float:
        """Return the depth of the dip between the first `count` of `pair_rows` and the others."""
        rows = self._rows[pair_rows]
        signs = (np.arange(len(pair_rows)) < count) - count / len(pair_rows)
        rows -= rows.mean(axis=0)
        (n, d), scatter, mean_difference = rows.shape, rows.T @ rows, signs @ rows
        between = mean_difference @ mean_difference / (signs @ signs)
        within = max(scatter.trace() - between, 1e-9 * scatter.trace()) / n
        inverse = np.linalg.inv(scatter + n * self._rounding + (within + 1e-20) * np.eye(d))
        direction = inverse @ mean_difference
        # Project leave-one-out, because in high dimensions any two groups are linearly separable.
        leverage = np.minimum(np.einsum("ij,ij->i", rows @ inverse, rows), 0.9)
        projections = (rows @ direction - leverage * signs) / (1 - leverage)
        projected_steps, max_steps = self._resolutions @ direction, np.zeros((2, len(self._groups)))
        np.maximum.at(max_steps[0], self._groups, projected_steps)
        np.maximum.at(max_steps[1], self._groups, -projected_steps)
        return _compute_dip_statistic(
            np.sort(projections + max_steps.sum(axis=0).max() * self._offsets[pair_rows]), n - count
        )


def _compute_dip_statistic(ordered: Floats, split_index: int) -> float:
    """Return the depth of the dip in the sorted values near `split_index`, in standard errors."""
    for _ in range(2):  # Move the boundary toward the dip.
        sides = ordered[:split_index], ordered[split_index:]
        if min(map(len, sides)) < MIN_CLUSTER_ROWS:
            return 0.0
        medians = [side[len(side) // 2] for side in sides]
        widths = [
            max((side[-1 - len(side) // 6] - side[len(side) // 6]) / 2, 1e-12) for side in sides
        ]
        separation = (medians[1] - medians[0]) / sum(widths)
        boundary = medians[0] + separation * widths[0]
        split_index = int(np.searchsorted(ordered, boundary))

    def count_rows_within(low: float, high: float) -> tuple[int, float]:
        count = np.searchsorted(ordered, high, "right") - np.searchsorted(ordered, low)
        return int(count), high - low

    half_width = max(separation - _MODE_TO_DIP_DISTANCE, _MIN_DIP_HALF_WIDTH)
    dip_count, width = count_rows_within(
        boundary - half_width * widths[0], boundary + half_width * widths[1]
    )
    modes = [
        count_rows_within(
            median - _MODE_HALF_WIDTH * side_width, median + _MODE_HALF_WIDTH * side_width
        )
        for median, side_width in zip(medians, widths, strict=True)
    ]
    count_statistic = min(
        _compute_poisson_deficit(dip_count, _MAX_DENSITY_RATIO * width, *mode) for mode in modes
    )
    if count_statistic == 0:
        return 0.0
    low, high = sides
    standardized_distance = 2 * (high.mean() - low.mean()) / (low.std() + high.std() + 1e-12)
    log_ratio = math.log(standardized_distance / _UNIFORM_SEPARATION)
    root_count = 2 * math.sqrt((len(low) - 2) * (len(high) - 2) / len(ordered))
    return max(count_statistic, log_ratio * root_count / _LOG_SEPARATION_ERROR)


def _compute_poisson_deficit(
    dip_count: float, width: float, count: float, mode_width: float
) -> float:
    """Return the root likelihood ratio of two Poisson rates, or 0 unless the dip's is lower."""
    if dip_count * mode_width >= count * width:
        return 0.0
    log_likelihood = xlogy(dip_count, dip_count / width) + xlogy(count, count / mode_width)
    total = dip_count + count
    null_log_likelihood = xlogy(total, total / (width + mode_width))
    return math.sqrt(max(2 * (log_likelihood - null_log_likelihood), 0))
