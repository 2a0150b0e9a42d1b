"""Differentiable surrogates of Davies-Bouldin and SD, with their gradients.

Rows are weighted by their memberships, and each maximum or minimum is replaced by a p-norm.
Notation: P is the memberships, (clusters, rows); m their row sums; C the centroids; M the distances
between centroids. A prefix d marks the gradient with respect to that variable.
"""

import numpy as np

from partita_core.objective import Gradient, Output
from partita_numerics.arrays import Floats

_NORM_ORDER = 30.0  # The order p of the p-norm that approximates a maximum.
_EPSILON = 1e-6  # Keeps distances differentiable at zero. Rows have a spread near one.


class SoftClusters:
    """The membership-weighted centroids of `X` and the distances between them."""

    def __init__(self, X: Floats, X_squared: Floats, output: Output) -> None:
        self.X, self.X_squared, self.P = X, X_squared, output.memberships.T
        self.m = self.P.sum(axis=1, keepdims=True, dtype=np.float64) + 1e-12
        self.C = (self.P @ X) / self.m
        self.offsets = self.C[:, None] - self.C
        self.M = np.sqrt(np.einsum("abj,abj->ab", self.offsets, self.offsets) + _EPSILON)
        self.off_diagonal = 1 - np.eye(len(self.C))

    def backpropagate_separations(self, dM: Floats) -> Floats:
        """Return the gradient with respect to C, given the gradient `dM` with respect to M."""
        dC: Floats = np.einsum("ab,abj->aj", (dM + dM.T) / self.M, self.offsets)
        return dC

    def backpropagate_mean(self, d_mean: Floats, mean: Floats, values: Floats) -> Floats:
        """Return the gradient with respect to P, given `d_mean` for weighted means of `values`."""
        scaled_gradient = d_mean / self.m
        dP: Floats = scaled_gradient.astype(values.dtype) @ values.T
        dP -= (scaled_gradient * mean).sum(axis=1, keepdims=True).astype(values.dtype)
        return dP


def _compute_soft_maximum(values: Floats, axis: int | None = None) -> tuple[Floats, Floats]:
    """Return the p-norm of the non-negative `values` along `axis`, and its gradient."""
    maximum = values.max(axis=axis, keepdims=True)
    total = ((values / maximum) ** _NORM_ORDER).sum(axis=axis, keepdims=True)
    norm = maximum * total ** (1 / _NORM_ORDER)
    return norm, (values / norm) ** (_NORM_ORDER - 1)


def differentiate_davies_bouldin(clusters: SoftClusters) -> Gradient:
    """Return the Davies-Bouldin surrogate and its gradient with respect to the memberships."""
    X, P, m, C, M = clusters.X, clusters.P, clusters.m, clusters.C, clusters.M
    D = (-2 * C).astype(X.dtype) @ X.T
    D += clusters.X_squared @ np.ones(X.shape[1], X.dtype)
    D += (C**2).sum(axis=1, keepdims=True).astype(X.dtype) + _EPSILON
    np.sqrt(np.maximum(D, _EPSILON, out=D), out=D)
    s = np.vecdot(P, D)[:, None] / m + _EPSILON
    ratios = (s + s.T) / M * clusters.off_diagonal
    max_ratios, d_ratios = _compute_soft_maximum(ratios, axis=1)
    d_ratios /= len(C)
    ds = ((d_ratios + d_ratios.T) / M).sum(axis=1, keepdims=True) / m
    distance_weights = P / D
    dC = clusters.backpropagate_separations(-d_ratios * ratios / M)
    dC += ds * (distance_weights.sum(axis=1, keepdims=True) * C - distance_weights @ X)
    D -= (s - _EPSILON).astype(X.dtype)
    D *= ds.astype(X.dtype)
    D += clusters.backpropagate_mean(dC, C, X)
    return Gradient(float(max_ratios.mean()), D.T)


def differentiate_sd(
    clusters: SoftClusters, scatter_weight: float, dispersion_weight: float
) -> Gradient:
    """Return the SD surrogate and its gradient with respect to the memberships."""
    C, M, off_diagonal = clusters.C, clusters.M, clusters.off_diagonal
    second_moments = (clusters.P @ clusters.X_squared) / clusters.m
    V = second_moments - C**2
    norms = np.sqrt((V**2).sum(axis=1, keepdims=True) + _EPSILON**2)
    dV = scatter_weight / len(C) * V / norms
    max_separation, d_max_separation = _compute_soft_maximum(M * off_diagonal)
    inverse_min, d_inverse_min = _compute_soft_maximum(off_diagonal / M)
    totals = (M * off_diagonal).sum(axis=1, keepdims=True)
    dis = dispersion_weight * (max_separation * inverse_min).item() * (1 / totals).sum()
    d_log_dis = (
        d_max_separation / max_separation
        - d_inverse_min / (inverse_min * M**2)
        - off_diagonal / (totals**2 * (1 / totals).sum())
    )
    dC = clusters.backpropagate_separations(dis * d_log_dis) - 2 * dV * C
    dP = clusters.backpropagate_mean(dC, C, clusters.X) + clusters.backpropagate_mean(
        dV, second_moments, clusters.X_squared
    )
    return Gradient(float(scatter_weight * norms.mean() + dis), dP.T)
