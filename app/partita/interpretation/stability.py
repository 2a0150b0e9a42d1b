"""Cluster-wise stability: Jaccard similarity with fits on resampled rows (Hennig, 2007)."""

import gc
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partita.fitting.default_partitions import propose_default_partitions
from partita.fitting.given_partition import select_labels, train_from_labels
from partita.fitting.single_run import scale_table
from partita.interpretation.contrasts import sample_stratified
from partita.interpretation.separation import Separation, measure_separation
from partita_core.dataset import Table
from partita_core.errors import InputError
from partita_core.method import MethodConfig
from partita_core.model import FittedModel
from partita_core.scaled_table import ScaledTable
from partita_core.training import TrainingResult, train
from partita_numerics.arrays import Floats, Ints
from partita_numerics.rand_index import compute_ari

_MAX_ROWS = 20_000
_STABLE_THRESHOLD, _DOUBTFUL_THRESHOLD = 0.75, 0.6


class Stability(NamedTuple):
    """The resampling stability of each cluster, and the separation of the clusters.

    A method can split one mode identically on every resample, so both fields matter.
    """

    jaccard_means: Floats
    """Each cluster's mean Jaccard similarity with the best-matching cluster of each refit."""
    separation: Separation

    def summarize(self, labels: list[int]) -> str:
        """Return a sentence on how clear and how stable the clusters with `labels` are."""
        similarities, count = self.jaccard_means[labels], len(labels)
        if count == 1:
            return f"{self.separation.description}."
        stable_count = int((similarities >= _STABLE_THRESHOLD).sum())
        quantity = {0: "none is", count: "all are", 1: "only one is"}.get(
            stable_count, f"{stable_count:,} of them are"
        )
        bounds = dict.fromkeys(f"{value:.2f}" for value in (similarities.min(), similarities.max()))
        return (
            f"{self.separation.description}, and {quantity} stable under resampling "
            f"(Jaccard similarity {' to '.join(bounds)})."
        )


def measure_stability(
    method: MethodConfig,
    table: Table,
    model: FittedModel,
    labels: Ints,
    resamples: int,
    on_resample: Callable[[int], None] = lambda _: None,
) -> Stability:
    """Refit `method` on `resamples` resamples, and compare the clusters with `labels`.

    A resample is the distinct rows of a bootstrap sample, about 63% of the table. Duplicates are
    dropped because they would be each other's nearest neighbors and form spurious clusters.
    The copies that stand for a row's sample weight are drawn together.
    `on_resample` is called with the index of each resample before its fit.

    The method's start would not select the clusters of a refit or an alternative. For such a
    `model`, each fit starts from the resample's candidate that is most like `labels`.
    """
    k, is_steered = model.network.n_clusters, "next_cluster_id" in model.provenance
    n_rows, rng = len(labels), np.random.default_rng(0)
    originals = np.unique(table.get_source_indices(np.arange(n_rows)), return_inverse=True)[1]
    source_count = originals[-1] + 1
    evaluation_rows, weights = sample_stratified(labels, _MAX_ROWS)
    reference_labels, cluster_count = labels[evaluation_rows], labels.max() + 1
    similarities = np.zeros((resamples, cluster_count))
    for resample_index, similarity in enumerate(similarities):
        on_resample(resample_index)
        rows = np.flatnonzero(np.isin(originals, rng.integers(source_count, size=source_count)))
        scaled = scale_table(method, table.take(rows))
        resample_method = method
        if method.has_explicit_bounds:
            bounds = method.compute_size_bounds(n_rows, k).scale_to(len(rows), n_rows, k)
            max_size = method.max_cluster_size and bounds.max_size
            resample_method = replace(
                method, min_cluster_size=bounds.min_size, max_cluster_size=max_size
            )
        try:
            resample_k = scaled.view.count_distinct_rows(k)
            if is_steered:
                fit = _train_from_nearest(resample_method, scaled, resample_k, labels[rows])
            else:
                fit = train(resample_method, scaled, resample_k, rng)
        except InputError as error:
            raise InputError(f"A fit on a resample failed: {error}") from None
        predicted = fit.model.predict(table.X[evaluation_rows])
        intersections = np.bincount(
            reference_labels * k + predicted, weights, cluster_count * k
        ).reshape(cluster_count, k)
        unions = (
            intersections.sum(axis=1, keepdims=True) + intersections.sum(axis=0) - intersections
        )
        similarity[:] = (intersections / np.maximum(unions, 1e-300)).max(axis=1)
        if n_rows > _MAX_ROWS:  # The caches of a fit are cyclic, and would accumulate.
            del scaled, fit
            gc.collect()
    return Stability(
        similarities.mean(axis=0), measure_separation(method, scale_table(method, table), labels)
    )


def _train_from_nearest(
    method: MethodConfig, scaled: ScaledTable, k: int, labels: Ints
) -> TrainingResult:
    """Pretrain a network on the default start's candidate with the highest ARI with `labels`."""
    view = method.get_training_view(scaled.view)
    reference = select_labels(scaled.view, labels, view)
    candidates = propose_default_partitions(view, k) or [np.zeros_like(reference)]
    nearest = max(candidates, key=lambda candidate: compute_ari(candidate, reference))
    return train_from_labels(replace(method, budget=1), scaled, nearest, 0, view=view)


def rate_stability(stability: float) -> str:
    """Return "stable", "doubtful" or "unstable" for a mean Jaccard similarity."""
    if stability >= _STABLE_THRESHOLD:
        return "stable"
    return "doubtful" if stability >= _DOUBTFUL_THRESHOLD else "unstable"
