"""An ensemble of partitions from models with different assumptions."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partita_core.data_view import DataView
from partita_numerics.arrays import Floats, Ints
from partita_numerics.kmeans import as_columns, compute_row_stride, fit_fast_kmeans
from partita_numerics.mutual_information import compute_pair_probabilities
from partita_numerics.threads import map_in_threads
from partita_plugins.default.linear_network import train_linear_classifier
from partita_plugins.default.outlier_groups import find_outlier_groups
from partita_plugins.geometry.mixtures import (
    compute_kmeans_labels,
    fit_default_mixture,
    get_gaussian_space,
)
from partita_plugins.geometry.neighbors import find_neighbors
from partita_plugins.geometry.sample import Sample

_MIN_NETWORK_AXES = 6  # From this dimension on, angles are more informative than distances.
_DEGREES_OF_FREEDOM = 5.0
_REGULARIZATION = 0.2  # Variance added along every axis, so that no narrow direction dominates.


class Ensemble(NamedTuple):
    members: list[Ints]
    others: list[Ints]
    """Further candidates, which do not count toward agreement."""


def fit_ensemble(sample: Sample, k: int) -> Ensemble:
    """Return the ensemble. Each outlier group gets its own cluster. Use `sample.shared`."""
    if k in (1, len(sample)):
        return Ensemble([np.arange(len(sample)) % k], [])
    groups = sample.shared(find_outlier_groups)
    groups = np.where(groups < k - 1, groups, -1)
    count, is_inlier = groups.max() + 1, groups < 0
    if count == 0 or is_inlier.sum() <= k - count:
        return _fit_models(sample, k)
    inliers = sample.take(np.flatnonzero(is_inlier))
    result = fit_ensemble(inliers, 1) if k - count == 1 else _fit_models(inliers, k - count)

    def add_outlier_groups(labels: Ints) -> Ints:
        all_labels: Ints = groups + k - count
        all_labels[is_inlier] = labels[inliers.inverse]
        return all_labels

    return Ensemble(
        *([add_outlier_groups(labels) for labels in partitions] for partitions in result)
    )


def _fit_models(sample: Sample, k: int) -> Ensemble:
    initial_labels = sample.shared(compute_kmeans_labels, k)

    def fit_mixture(covariance: str, tails: float | None = None) -> Ints:
        return sample.shared(fit_default_mixture, k, covariance, tails).labels

    jobs: list[Callable[[], list[Ints]]] = [lambda: [fit_mixture("full", _DEGREES_OF_FREEDOM)]]
    if get_gaussian_space(sample).n_axes < _MIN_NETWORK_AXES:
        jobs += [lambda: [fit_mixture("full")], lambda: [fit_mixture("tied")]]
    else:
        jobs = _build_network_jobs(sample, k, initial_labels) + jobs
    members = [labels for result in map_in_threads(lambda job: job(), jobs) for labels in result]
    complete = [labels for labels in members if np.bincount(labels, minlength=k).all()] or [
        initial_labels
    ]
    return Ensemble(complete, [initial_labels])


def _build_network_jobs(
    sample: Sample, k: int, initial_labels: Ints
) -> list[Callable[[], list[Ints]]]:
    """Return three jobs, each of which trains a classifier on a graph and then fits a mixture."""
    space, counts = get_gaussian_space(sample), sample.counts
    rows, stride = space.principal_scores, compute_row_stride(space.principal_scores, k)
    count = int(np.clip(len(sample) // (3 * k), 5, 15))
    # Jitter discrete features, or neighbors would agree on each and support any split along it.
    steps, shape = sample.resolutions * sample.is_discrete, sample.rows[::stride].shape
    points = rows[::stride]
    if steps.any():
        jitter = steps * np.random.default_rng(0).uniform(-0.5, 0.5, shape)
        points = points + jitter @ space.principal_axes
    leading_count = max(2 * k, _MIN_NETWORK_AXES)

    def train_classifier(points: Floats, labels: Ints) -> Ints:
        pairs = compute_pair_probabilities(
            find_neighbors(DataView(points), count)[0], counts[::stride]
        )
        weights = train_linear_classifier(
            rows[::stride], np.array(counts[::stride]), pairs, labels[::stride], k
        )
        result: Ints = (rows @ weights[:, :-1].T + weights[:, -1]).argmax(axis=1)
        return result

    def fit_angular(axes: int | None) -> Ints:
        labels = fit_fast_kmeans(_normalize_rows(rows[:, :axes]), counts, k)
        return train_classifier(_normalize_rows(points[:, :axes]), labels)

    def fit_euclidean() -> list[Ints]:
        labels = train_classifier(points, initial_labels)
        regularized = replace(space, min_variance=space.min_variance + _REGULARIZATION)
        return [labels, regularized.fit(labels, k, "full").labels]

    def fit_full_angular() -> list[Ints]:
        return [labels := fit_angular(None), space.fit(labels, k, "tied").labels]

    def fit_leading_angular() -> list[Ints]:
        leading_rows = np.array(rows[:, : min(leading_count, space.n_axes)])
        variances = np.full(leading_rows.shape[1], _REGULARIZATION / 2)
        subspace = replace(
            space, rows=leading_rows, columns=as_columns(leading_rows), min_variance=variances
        )
        return [labels := fit_angular(leading_count), subspace.fit(labels, k, "full").labels]

    return [fit_euclidean, fit_full_angular, fit_leading_angular]


def _normalize_rows(rows: Floats) -> Floats:
    directions: Floats = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return directions
