"""Closed-form estimation of the layers of an RBF network.

No stored statistic discloses a row. Each center is a jittered mean of at least three distinct rows,
axes and covariances exclude dominant rows, and clusters of under five rows are perturbed first.
"""

import hashlib

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from partita_core.architecture import Architecture, Network
from partita_core.baseline import ClusteringTask
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_numerics.arrays import Floats, Ints
from partita_numerics.brute_force import find_nearest_outside_group
from partita_numerics.cluster_means import compute_cluster_means
from partita_numerics.disclosure import (
    compute_nondisclosing_moments,
    fit_nondisclosing_axes,
)
from partita_numerics.jitter import make_jittered_weights
from partita_numerics.kmeans import find_nearest_centers, fit_kmeans
from partita_numerics.mixture_kernels import factorize_covariances
from partita_numerics.pca import compute_principal_axes
from partita_plugins.architectures.rbf_inputs import RbfInputs, apply_linear_layer
from partita_plugins.architectures.rbf_kernels import sum_by_center
from partita_plugins.geometry.embedding import compute_embedding
from partita_plugins.geometry.mixtures import MAX_AXES, get_gaussian_space
from partita_plugins.geometry.sample import Sample, get_sample, get_sample_indices

_MIN_CENTER_ROWS = 3
_RELATIVE_NOISE = 0.3  # Relative to the distance to the nearest row of another cluster.
_MAX_GAUSSIANS = 32  # The Gaussian units cost O(k²) per row in each pass.
_RIDGE_PENALTIES = (0.3, 0.02, 2e-3, 2e-4, 2e-5, 2e-6)
_TARGET_LOGIT = 6.0  # For a row's own cluster: confident, but the softmax is not saturated.


def fit_layers(
    rbf: Architecture, max_centers: int, task: ClusteringTask, start: Ints | None
) -> dict[str, Floats]:
    """Return the fixed state: centers, linear axes, Gaussians and, if needed, an embedding layer.

    The axes are standardized, so that a feature with a small scale can still determine a boundary.
    Each initial cluster gets two Gaussians: with its own and with the pooled covariance.
    """
    data = task.data.as_euclidean()
    sample = get_sample(data)
    space = get_gaussian_space(sample)
    labels: Ints = np.zeros(len(sample), np.int64)
    if start is not None and start[get_sample_indices(data)].max() >= 0:
        labels = start[get_sample_indices(data)]
    rows = _perturb_small_clusters(sample, labels)
    points = sample.shared(compute_embedding) if sample.is_high_dimensional else rows
    micro_clusters = _assign_micro_clusters(points, labels, max(max_centers, task.k), task.rng)
    jitter = make_jittered_weights(len(rows))
    centers = compute_cluster_means(
        rows[micro_clusters >= 0], micro_clusters[micro_clusters >= 0], jitter[micro_clusters >= 0]
    )
    axes = sample.shared(_fit_linear_axes)
    state = {"centres": sample.to_data_order(centers), "axes": sample.to_data_order(axes.T).T}
    coordinates: Floats = rows @ axes
    min_variance = space.min_variance[: axes.shape[1]]
    if sample.is_high_dimensional:
        inputs = rbf.encode(Network(len(axes), task.k, state), sample.to_data_order(rows))
        points = points / np.sqrt((points**2).sum(axis=1).mean())
        state["embedding"] = _solve_ridge_regression(
            inputs, len(centers), points, sample.counts, _RIDGE_PENALTIES[0]
        )
        coordinates = apply_linear_layer(
            inputs.units, inputs.activations, inputs.dense, state["embedding"]
        )
        min_variance = np.full(points.shape[1], 1e-3)
    if start is None or task.k > _MAX_GAUSSIANS:
        return state
    mass = space.make_responsibilities(labels, task.k).sum(axis=1) + 1e-9
    moments = [
        compute_nondisclosing_moments(coordinates[labels == c], sample.counts[labels == c])
        for c in range(task.k)
    ]
    means, scatters = map(np.stack, zip(*moments, strict=True))
    factorizations = [
        factorize_covariances(mass, scatters, min_variance, tied) for tied in (False, True)
    ]
    factors, peaks = map(np.stack, zip(*factorizations, strict=True))
    return state | {"means": means, "factors": factors, "peaks": peaks}


def _fit_linear_axes(sample: Sample) -> Floats:
    """Return the linear layer, (features, axes): the features, or their leading principal axes."""
    space, feature_count = get_gaussian_space(sample), len(sample.features)
    if sample.is_high_dimensional and sample.view.feature_info.is_compressed:
        return np.eye(feature_count)
    deviations = sample.rows.std(axis=0)
    is_varying = deviations > 1e-150
    if not sample.is_high_dimensional and is_varying.sum() <= MAX_AXES:
        return space.axes
    factors = is_varying.astype(float)
    if not (sample.is_scaled or sample.is_high_dimensional):
        factors[is_varying] /= deviations[is_varying]
    max_count = space.principal_axes.shape[1] if sample.is_high_dimensional else space.n_axes

    def fit_axes(centered: Floats) -> Floats:
        return compute_principal_axes(centered, min(max_count, max(len(centered) // 2, 1)))

    centered = (sample.rows - sample.rows.mean(axis=0)) * factors
    axes: Floats = factors[:, None] * fit_nondisclosing_axes(centered, fit_axes)
    return axes


def _perturb_small_clusters(sample: Sample, labels: Ints) -> Floats:
    """Return the rows, with noise added to those in clusters of under `MIN_ANONYMOUS_ROWS`.

    The seed is a hash of all rows, so the noise cannot be reproduced without the data.
    """
    rows = np.array(sample.rows)
    indices = np.flatnonzero(np.bincount(labels + 1)[labels + 1] < MIN_ANONYMOUS_ROWS)
    if len(indices):
        seed = hashlib.sha256(rows.round(6).data).digest()
        noise = np.random.default_rng(list(seed)).standard_normal((len(indices), rows.shape[1]))
        groups = labels if np.ptp(labels) else np.arange(len(rows))
        radius = find_nearest_outside_group(rows, indices, groups, 1)[1] if len(rows) > 1 else 1.0
        lengths = np.maximum(np.linalg.norm(noise, axis=1, keepdims=True), 1)
        rows[indices] += _RELATIVE_NOISE * radius * noise / lengths
    return rows


def _assign_micro_clusters(
    points: Floats, labels: Ints, max_count: int, rng: np.random.Generator
) -> Ints:
    """Return micro-cluster labels from k-means within each cluster; noise rows keep -1.

    Clustering each cluster separately ensures that no center spans a cluster boundary.
    """
    cluster_ids, sizes = np.unique(labels[labels >= 0], return_counts=True)
    # Quotas are sublinear in size, because small clusters have more boundary per row.
    quotas = np.round(max_count * sizes**0.75 / (sizes**0.75).sum()).astype(int)
    micro_clusters = np.full(len(labels), -1)
    for cluster_id, count in zip(
        cluster_ids, np.minimum(quotas, sizes // _MIN_CENTER_ROWS).clip(1), strict=True
    ):
        cluster_points = points[labels == cluster_id]
        assignments, centers = fit_kmeans(
            cluster_points, np.ones(len(cluster_points)), int(count), rng, 1, steps=3, trials=1
        )
        for min_size in range(2, _MIN_CENTER_ROWS + 1):  # Stepwise: reassigned rows enlarge others.
            member_counts = np.bincount(assignments, minlength=len(centers))
            centers = centers[member_counts >= min(min_size, int(member_counts.max()))]
            assignments = find_nearest_centers(cluster_points, centers)
        micro_clusters[labels == cluster_id] = (
            micro_clusters.max() + 1 + np.unique(assignments, return_inverse=True)[1]
        )
    return micro_clusters


def fit_output_layer(
    rbf: Architecture, network: Network, task: ClusteringTask, labels: Ints, *, exact: bool = False
) -> Floats:
    """Fit the output weights to `labels` by ridge regression, which also smooths the boundaries.

    If a cluster falls below the minimum size or, with `exact`, any row is misclassified, refit with
    a smaller penalty and larger weights on the misclassified rows.
    """
    data = task.data.as_euclidean()
    sample_indices, k = get_sample_indices(data), network.n_clusters
    sample, is_labeled = get_sample(data), labels[sample_indices] >= 0
    expected, row_weights = labels[sample_indices][is_labeled], sample.counts[is_labeled]
    inputs = rbf.encode(network, sample.to_data_order(sample.rows[is_labeled]))
    center_count = len(network.state["centres"])
    targets = _TARGET_LOGIT * (expected[:, None] == np.arange(k))
    counts = row_weights
    min_size = task.min_size * sample.counts.sum() / task.data.n_rows
    required_sizes = np.minimum(np.bincount(expected, counts, k), max(min_size, 1))
    for ridge in _RIDGE_PENALTIES:
        weights = _solve_ridge_regression(inputs, center_count, targets, row_weights, ridge).ravel()
        predicted = rbf.forward_batch(network, weights[None], inputs, "labels").labels[0]
        has_required_sizes = (np.bincount(predicted, counts, k) >= required_sizes).all()
        if (predicted == expected).all() if exact else has_required_sizes:
            break
        row_weights = np.where(predicted == expected, row_weights, 4 * row_weights)
    return weights


def _solve_ridge_regression(
    inputs: RbfInputs, center_count: int, targets: Floats, row_weights: Floats, ridge: float
) -> Floats:
    """Return the weighted ridge solution, (units, targets), from the sparse normal equations."""
    units, activations, dense, _ = inputs
    weighted = activations * row_weights[:, None]
    pairs = units[:, :, None] * center_count + units[:, None]
    products = weighted[:, :, None] * activations[:, None]
    radial = np.bincount(pairs.ravel(), products.ravel(), center_count**2).reshape(
        center_count, center_count
    )
    columns = np.hstack([dense, targets])
    sums = np.vstack(
        [sum_by_center(units, weighted, columns, center_count), (dense.T * row_weights) @ columns]
    )
    cross_products, right_hand_side = np.hsplit(sums, [dense.shape[1]])
    gram = np.hstack([np.vstack([radial, cross_products[:center_count].T]), cross_products])
    gram[np.diag_indices_from(gram)] += ridge + 1e-12 * gram.diagonal().max()
    weights: Floats = cho_solve(
        cho_factor(gram, check_finite=False), right_hand_side, check_finite=False
    )
    return weights
