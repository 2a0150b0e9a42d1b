"""Baselines that need only the distances between rows, and so support every metric."""

import numpy as np
lazy from sklearn.cluster import AgglomerativeClustering

from partita_core.baseline import ClusteringTask
from partita_numerics.arrays import Ints
from partita_numerics.row_sampling import sample_row_indices
from partita_plugins.baselines.sampled import SampledBaseline
lazy from partita_numerics.medoid_kernels import apply_best_swap, build_medoids
lazy from partita_numerics.merge_kernels import apply_merges
lazy from partita_numerics.metric_space import iter_row_blocks
lazy from partita_plugins.geometry.sample import Sample

MAX_SAMPLE_ROWS = 3_000


class SingleLinkage(SampledBaseline):
    """Single linkage: removes the longest edges of the minimum spanning tree."""

    name = "single_linkage"
    euclidean_only = False

    def partition_sample(self, sample: Sample, task: ClusteringTask) -> Ints:
        return apply_merges(sample.spanning_tree[0], len(sample), task.k)


class AverageLinkage(SampledBaseline):
    """Average linkage on at most 3,000 rows; other rows get their nearest neighbor's label."""

    name = "average_linkage"
    euclidean_only = False

    def partition_sample(self, sample: Sample, task: ClusteringTask) -> Ints:
        rows = _select_matrix_rows(sample)
        model = AgglomerativeClustering(task.k, metric="precomputed", linkage="average")
        labels: Ints = model.fit_predict(sample.view.compute_distances(rows, rows))
        return labels[_find_nearest(sample, rows)]


class Pam(SampledBaseline):
    """Partitioning around medoids, which are chosen among at most 3,000 rows."""

    euclidean_only = False

    def partition_sample(self, sample: Sample, task: ClusteringTask) -> Ints:
        rows = _select_matrix_rows(sample)
        distances = sample.view.compute_distances(rows, rows)
        medoids = build_medoids(distances, task.k)
        while apply_best_swap(distances, medoids):
            pass
        return _find_nearest(sample, rows[medoids])


def _select_matrix_rows(sample: Sample) -> Ints:
    """Return at most `MAX_SAMPLE_ROWS` indices into `sample`, with duplicate rows repeated."""
    rows = np.repeat(np.arange(len(sample)), sample.counts.astype(np.int64))
    return rows[sample_row_indices(len(rows), MAX_SAMPLE_ROWS)]


def _find_nearest(sample: Sample, candidates: Ints) -> Ints:
    """Return, for each row of `sample`, the index into `candidates` of the nearest one."""
    rows = np.arange(len(sample))
    return np.concatenate(
        [
            sample.view.compute_distances(rows[block], candidates).argmin(axis=1)
            for block in iter_row_blocks(len(rows), len(candidates))
        ]
    )
