"""Hierarchical clustering of the embedding, and the selection of its levels."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from partita_core.evidence import StatusCallback
from partita_numerics.arrays import Floats, Ints
from partita_numerics.center_hierarchy import merge_centers
from partita_numerics.kmeans import fit_kmeans
from partita_numerics.merge_kernels import apply_merges
from partita_numerics.mutual_information import compute_modularity
from partita_plugins.default.density_dips import SIGNIFICANT_DEPTH, build_dip_tree
from partita_plugins.default.evidence import DipEvidence
from partita_plugins.default.text_levels import TextLevelScorer
from partita_plugins.geometry.embedding import (
    compute_embedding,
    compute_neighbor_pairs,
    get_search_points,
)
from partita_plugins.geometry.sample import Sample

_MIN_MICRO_CLUSTERS, _ROWS_PER_MICRO_CLUSTER = 600, 7
_MIN_ROWS_PER_CLUSTER = 8  # On average. Any neighbor graph has smaller communities.
_GRID_RATIO = 1.12  # The ratio between consecutive values of k in the search grid.


class Hierarchy(NamedTuple):
    micro_clusters: Ints
    """The micro-cluster of each row."""
    centers: Floats
    merges: dict[str, Ints]
    """The merges of Ward linkage, which favors equal sizes, and of average linkage."""

    def cut(self, method: str, k: int) -> Ints:
        """Return the label of each micro-cluster when the hierarchy is cut into `k` clusters."""
        return apply_merges(self.merges[method], len(self.centers), k)


def build_hierarchy(sample: Sample) -> Hierarchy:
    """Return the hierarchy of the embedding's micro-clusters. Call it through `sample.shared`."""
    points = sample.shared(compute_embedding)
    micro_clusters: Ints = np.arange(len(sample))
    if len(points) > 2 * _MIN_MICRO_CLUSTERS:
        count = max(_MIN_MICRO_CLUSTERS, len(points) // _ROWS_PER_MICRO_CLUSTER)
        rng = np.random.default_rng(0)
        micro_clusters, points = fit_kmeans(points, sample.counts, count, rng, 1, steps=2, trials=1)
        used, micro_clusters = np.unique(micro_clusters, return_inverse=True)
        points = points[used]

    def compute_merges(method: str) -> Ints:
        pairs, members = linkage(points, method)[:, :2].astype(np.int64), list(range(len(points)))
        for first, _ in pairs.tolist():  # Replace SciPy's new cluster ids by a member.
            members.append(members[first])
        return np.asarray(np.take(members, pairs))

    return Hierarchy(
        micro_clusters, points, {method: compute_merges(method) for method in ("ward", "average")}
    )


def select_hierarchy_level(
    sample: Sample, ks: Sequence[int], report_status: StatusCallback
) -> DipEvidence:
    """Return the best of `ks` by silhouette times modularity, and the dips that support it."""
    report_status("computing the embedding")
    tree, is_text = sample.shared(build_hierarchy), sample.view.feature_info.is_text
    scorer = TextLevelScorer(sample, tree.micro_clusters) if is_text else _LevelScorer(sample)

    @cache
    def score_level(k: int) -> float:
        if not 1 < k < len(tree.centers):
            return 0.0
        return float(np.mean([scorer.score_labels(tree.cut(name, k), k) for name in tree.merges]))

    max_k = max(min(len(tree.centers) // 2, len(sample) // _MIN_ROWS_PER_CLUSTER), 12)
    grid_size = round(math.log(max_k / 2, _GRID_RATIO)) + 1
    grid = set(np.geomspace(2, max_k, grid_size).round().astype(int).tolist())
    report_status(f"comparing levels from 2 to {max_k:,} clusters")
    best_k = max(sorted(grid), key=score_level)
    for half_width in (_GRID_RATIO - 1, (_GRID_RATIO - 1) / 4):
        grid |= set(
            np.rint(best_k * np.linspace(1 - half_width, 1 + half_width, 9))
            .clip(2)
            .astype(int)
            .tolist()
        )
        best_k = max(sorted(grid), key=score_level)
    allowed = [k for k in ks if k in grid or k in (ks[0], ks[-1]) or len(ks) <= 100]
    labels = tree.cut("ward", best_k)[tree.micro_clusters][sample.inverse]
    members = [np.flatnonzero(labels == label) for label in range(best_k)]
    depths = -np.sort(-build_dip_tree(sample, members, best_k)[1])
    is_clear = depths[0] > SIGNIFICANT_DEPTH
    best = max(allowed, key=score_level) if is_clear else ks[0]
    support = {
        k: score_level(k) - score_level(best) if is_clear else (best - k) / 100 for k in allowed
    }
    depths_by_k = {k: float(depths[k - 2]) if 2 <= k <= best_k else 0.0 for k in allowed}
    levels = [*_find_coarser_levels(sample, members), best_k] if is_clear else []
    return DipEvidence(best, support, levels, valleys=depths_by_k, found=best_k if is_clear else 1)


def _find_coarser_levels(sample: Sample, members: Sequence[Ints]) -> list[int]:
    """Return the coarser levels, from the rows, as the embedding distorts large distances."""
    centers = [get_search_points(sample)[sample.inverse[rows]].mean(axis=0) for rows in members]
    return merge_centers(np.array(centers))[1]


class _LevelScorer:
    """The silhouette in the embedding times the modularity in the neighbor graph.

    Silhouette alone favors tiny clusters, and modularity alone about a dozen.
    """

    def __init__(self, sample: Sample) -> None:
        tree = sample.shared(build_hierarchy)
        edges, count = sample.shared(compute_neighbor_pairs).tocoo(), len(tree.centers)
        ends = tree.micro_clusters[edges.row], tree.micro_clusters[edges.col]
        self._adjacency = csr_array((edges.data.astype(np.float64), ends), (count, count))
        self._sizes = np.bincount(tree.micro_clusters).astype(np.float64)
        offsets = sample.shared(compute_embedding) - tree.centers[tree.micro_clusters]
        variances = np.bincount(tree.micro_clusters, (offsets**2).sum(axis=1)) / self._sizes
        squares = cdist(tree.centers, tree.centers, "sqeuclidean")
        squares += variances  # In place, as this is the largest array in the choice of k.
        squares += variances[:, None]
        self._distances = np.multiply(np.sqrt(squares, squares), self._sizes[:, None], squares)

    def score_labels(self, labels: Ints, k: int) -> float:
        indices, sizes = np.arange(len(labels)), self._sizes
        members = csr_array((np.ones(len(indices)), (labels, indices)), shape=(k, len(indices)))
        totals, rows = members @ self._distances, members @ sizes
        within = totals[labels, indices] / np.maximum(rows[labels] - 1, 1)
        totals[labels, indices] = np.inf
        nearest = np.divide(totals, rows[:, None], totals).min(axis=0)
        widths = (nearest - within) / np.maximum(np.maximum(nearest, within), 1e-12)
        silhouette = sizes @ (widths * (rows[labels] > 1)) / sizes.sum()
        return float(max(silhouette, 0) * compute_modularity(members @ self._adjacency @ members.T))
