"""A linear softmax classifier, trained so that neighbors get the same cluster."""

from typing import Any

import numpy as np

from partita_numerics.adam import apply_adam_step
from partita_numerics.arrays import Floats, Ints
from partita_numerics.cluster_means import compute_cluster_means
from partita_numerics.mutual_information import compute_neighbor_information

STEPS = 50
_BALANCE = 0.8  # A value under 1 weakens the preference for equal cluster sizes.
_INITIAL_MARGIN = 3.0  # The mean logit margin: confident, but not saturated.
_LEARNING_RATE = 0.1  # Relative to the standard deviation of the initial weights.
_BETA1, _BETA2, _EPSILON = 0.9, 0.99, 1e-9


def train_linear_classifier(
    rows: Floats, counts: Floats, pairs: Any, labels: Ints, k: int
) -> Floats:
    """Return weights, shape (k, n_features + 1), that maximize the neighbor information.

    Adam starts from the nearest-mean classifier of `labels`. The last column is the bias.
    """
    radius = np.sqrt(counts @ (rows**2).sum(axis=1) / counts.sum()) or 1
    rows = rows / radius
    means = compute_cluster_means(rows, labels, counts, k)
    inputs = np.vstack([rows.T, np.ones(len(rows))]).astype(np.float32)
    weights = np.column_stack([means, -(means**2).sum(axis=1) / 2])
    second, first = np.sort(weights.astype(np.float32) @ inputs, axis=0)[-2:]
    weights *= _INITIAL_MARGIN / max((first - second).mean(), 1e-6)
    rate, moments = float(_LEARNING_RATE * weights.std()), np.zeros((2, weights.size))
    for step in range(1, STEPS + 1):
        gradient = _compute_loss_gradient(weights.astype(np.float32), inputs, pairs).ravel()
        epsilon = _EPSILON * (1 - _BETA2**step) ** 0.5  # The kernel adds it before bias correction.
        apply_adam_step(weights.ravel(), moments, gradient, step, rate, _BETA1, _BETA2, epsilon)
    weights[:, :-1] /= radius
    return weights


def _compute_loss_gradient(weights: Floats, inputs: Floats, pairs: Any) -> Floats:
    """Return the gradient of the negative neighbor information with respect to `weights`."""
    memberships = weights @ inputs
    memberships -= memberships.max(axis=0)
    np.maximum(memberships, -30, out=memberships)  # Subnormal numbers are slow.
    np.exp(memberships, out=memberships)
    memberships /= memberships.sum(axis=0)
    upstream = compute_neighbor_information(pairs, memberships.T, _BALANCE)[1]
    upstream = np.ascontiguousarray(upstream.T)
    upstream -= np.einsum("ij,ij->j", memberships, upstream)
    gradient: Floats = -((upstream * memberships) @ inputs.T)
    return gradient
