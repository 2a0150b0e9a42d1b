"""The k-means partition that the summary of `partita fit` shows beside the network's."""

from dataclasses import replace

from partita.fitting.single_run import RunResult, run_baseline
from partita_core.baseline import Baseline
from partita_core.data_view import DataView
from partita_numerics.arrays import Ints
from partita_registry.registry import resolve
lazy from partita_numerics.cluster_means import compute_cluster_means
lazy from partita_numerics.kmeans import find_nearest_centers

_MAX_WORK = 100_000_000  # Rows × features × clusters: the multiplications of one iteration.
_MIN_ROWS = 10_000


def compute_kmeans_labels(run: RunResult, data: DataView) -> Ints:
    """Return the labels of k-means with the run's k. A costly fit uses a sample of the rows."""
    data, baseline = data.as_euclidean(), resolve(Baseline, "kmeans")
    sample = data.sample(max(_MAX_WORK // (data.n_features * run.k), _MIN_ROWS))[0]
    if sample is data:
        return run_baseline(baseline, run.method, data, run.k, run.seed)
    # Size bounds in rows refer to all rows, and k-means ignores them.
    method = replace(run.method, min_cluster_size="auto", max_cluster_size=None)
    labels = run_baseline(baseline, method, sample, run.k, run.seed)
    centers = compute_cluster_means(sample.X_normalized, labels)
    return find_nearest_centers(data.X_normalized, centers)
