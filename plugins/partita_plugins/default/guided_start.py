"""The partition of the baseline `auto` for a fit with known labels or pairwise constraints."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from partita_core.baseline import ClusteringTask
from partita_numerics.arrays import Floats, Ints
from partita_numerics.class_prediction import ClassPredictor
from partita_numerics.cluster_means import compute_cluster_means
from partita_numerics.constraints import Constraints
from partita_numerics.guided_partitions import (
    apply_pairs,
    assign_labels,
    compute_likelihoods,
    refine_candidates,
)
from partita_numerics.kmeans import fit_fast_kmeans
from partita_plugins.default.diverse_candidates import generate_diverse_candidates
from partita_plugins.geometry.mixtures import get_gaussian_space
from partita_plugins.geometry.sample import Sample, get_source_rows

_NEIGHBOR_COUNT = 10
_CLASS_SMOOTHING = 0.5  # The weight of the neighbors in a row's class probabilities.
_MAX_FEATURES = 300  # Wider rows are replaced by their principal components.
_CERTAIN_LOGIT = 70.0
_LIKELIHOOD_TOLERANCE = 2.0  # About the cost of one known row in another cluster.


def compute_guided_labels(
    sample: Sample,
    task: ClusteringTask,
    constraints: Constraints,
    candidates: list[Ints],
    compute_loss: Callable[[Ints], float],
) -> Ints:
    """Return labels of `sample` that follow the `constraints` of the task's rows."""
    constraints, k = _get_sample_constraints(sample, task, constraints), task.k
    if constraints.class_count == k > 1:
        return _classify_rows(sample, constraints, candidates, compute_loss)
    if constraints.class_count:
        candidates = [*candidates, *_merge_finer_clusters(sample, k, constraints)]
    # Few constraints fit many candidates equally well, and the criterion decides among those.
    likelihoods = compute_likelihoods(candidates, k, constraints)
    plausible = np.flatnonzero(likelihoods >= likelihoods.max() - _LIKELIHOOD_TOLERANCE)
    best = min((candidates[index] for index in plausible), key=compute_loss)
    if _satisfies_constraints(best, constraints):
        return best
    if constraints.has_pairs or constraints.class_count < 2:
        logits = refine_candidates(sample.rows, candidates, k, constraints)
        return assign_labels(logits, constraints, sample.get_neighbors(_NEIGHBOR_COUNT)[0])
    # The clusters of `best` without a class remain, and the classes divide the other rows.
    counts = constraints.sum_by_group(np.eye(k)[best[constraints.rows]])
    new_clusters = np.setdiff1d(np.arange(k), constraints.match_classes(counts))
    is_member = (best[:, None] == new_clusters) & (constraints.groups[:, None] < 0)
    losses = np.array([float(labels is not best) for labels in candidates])
    weights = sample.counts * ~is_member.any(axis=1)
    logits = _make_predictor(sample, weights, constraints).predict_logits(candidates, losses)
    return assign_labels(np.c_[logits, np.where(is_member, 1, -1) * _CERTAIN_LOGIT], constraints)


def _classify_rows(
    sample: Sample,
    constraints: Constraints,
    candidates: list[Ints],
    compute_loss: Callable[[Ints], float],
) -> Ints:
    """Return labels where every cluster is a known class."""
    losses = np.array(list(map(compute_loss, candidates)))
    if _satisfies_constraints(best := candidates[losses.argmin()], constraints):
        return best
    if not sample.is_high_dimensional and len(sample) > constraints.class_count:
        diverse = generate_diverse_candidates(sample, constraints.class_count)
        candidates = [*candidates, *diverse]
        losses = np.r_[losses, list(map(compute_loss, diverse))]
    logits = _make_predictor(sample, sample.counts, constraints).predict_logits(candidates, losses)
    if constraints.has_pairs:
        logits = apply_pairs(sample.rows, logits, constraints)
    neighbors = sample.get_neighbors(_NEIGHBOR_COUNT)[0]
    return assign_labels(logits, constraints, neighbors, _CLASS_SMOOTHING)


def _satisfies_constraints(labels: Ints, constraints: Constraints) -> bool:
    return bool(labels.min() >= 0 and not constraints.count_violations(labels[None])[0])


def _make_predictor(sample: Sample, weights: Floats, constraints: Constraints) -> ClassPredictor:
    k, rows = constraints.class_count, sample.rows
    if rows.shape[1] > _MAX_FEATURES:
        rows = get_gaussian_space(sample).principal_scores
    classes = np.where(constraints.groups < k, constraints.groups, -1)
    return ClassPredictor(rows, weights, classes, k)


def _get_sample_constraints(
    sample: Sample, task: ClusteringTask, constraints: Constraints
) -> Constraints:
    source = constraints.take(get_source_rows(task.data)[1])
    groups = np.full(len(sample), -1)
    groups[sample.inverse[source.rows]] = source.row_groups
    return replace(constraints, groups=groups)


def _merge_finer_clusters(sample: Sample, k: int, constraints: Constraints) -> list[Ints]:
    """Return a candidate, if there is one, in which a class may consist of distant clusters.

    Finer clusters take the class of most of their known rows. Of those without any, the most
    distant ones become the new clusters, and the others join their nearest neighbor.
    """
    class_count, fine_count = constraints.class_count, k + constraints.class_count
    if fine_count >= len(sample):
        return []
    fine = fit_fast_kmeans(sample.rows, sample.counts, fine_count)
    counts = constraints.sum_by_group(np.eye(fine_count)[fine[constraints.rows]])[:class_count]
    targets = np.where(counts.any(axis=0), counts.argmax(axis=0), -1)
    if not k - class_count <= (targets < 0).sum() < fine_count:
        return []
    means = compute_cluster_means(sample.rows, fine, sample.counts, fine_count)
    distances = cdist(means, means)
    for cluster in range(class_count, k):
        targets[distances[:, targets >= 0].min(axis=1).argmax()] = cluster
    return [targets[targets >= 0][distances[:, targets >= 0].argmin(axis=1)][fine]]
