"""Kernels of expectation–maximization for Gaussian mixtures."""

import numpy as np

from partita_numerics.arrays import Floats
from partita_numerics.jit import kernel
from partita_numerics.simd import TILE, full, load, store, where_less
from partita_numerics.simd_math import exp, load_partial, maximum, store_partial

_MAX_LOG_DENSITY_GAP = 14.0  # A component further below the best gets responsibility zero.


@kernel
def compute_moments(rows: Floats, responsibilities: Floats) -> tuple[Floats, Floats]:
    """Return the components' means and scatter matrices, for weights of shape (k, n_rows)."""
    (n, d), k = rows.shape, len(responsibilities)
    means, scatters, offset = np.zeros((k, d)), np.zeros((k, d, d)), np.empty(d)
    for c in range(k):
        mass = 1e-300
        for i in range(n):
            if responsibilities[c, i] > 0:
                mass += responsibilities[c, i]
                for a in range(d):
                    means[c, a] += responsibilities[c, i] * rows[i, a]
        for a in range(d):
            means[c, a] /= mass
        for i in range(n):
            if responsibilities[c, i] > 0:
                for a in range(d):
                    offset[a] = rows[i, a] - means[c, a]
                for a in range(d):
                    weighted, output_row = responsibilities[c, i] * offset[a], scatters[c, a]
                    for b in range(d):
                        output_row[b] += weighted * offset[b]
    return means, scatters


@kernel
def factorize_covariances(
    mass: Floats, scatters: Floats, min_variance: Floats, tied: bool
) -> tuple[Floats, Floats]:
    """Return the covariances' Cholesky factors, and each weighted log density at its mode.

    A prior with the weight of d rows shrinks each covariance toward the pooled one or, with too few
    rows to estimate correlations, toward the pooled variances.
    """
    k, d = len(mass), len(min_variance)
    pooled, total = np.zeros((d, d)), 0.0
    for c in range(k):
        total += mass[c]
        for a in range(d):
            for b in range(a + 1):
                pooled[a, b] += scatters[c, a, b]
    correlation_weight = max(1 - 4 * d * d / total, 0.0)
    factors, log_peaks = np.zeros((k, d, d)), np.empty(k)
    for c in range(k):
        factor = factors[c]
        log_peaks[c] = np.log(mass[c] / total + 1e-12) - d / 2 * np.log(2 * np.pi)
        for a in range(d):
            for b in range(a + 1):
                value = pooled[a, b] / total
                if not tied:
                    prior = value if a == b else correlation_weight * value
                    value = (scatters[c, a, b] + d * prior) / (mass[c] + d)
                for j in range(b):
                    value -= factor[a, j] * factor[b, j]
                if b < a:
                    factor[a, b] = value / factor[b, b]
                else:
                    factor[a, a] = np.sqrt(max(value, 0.0) + min_variance[a])
            log_peaks[c] -= np.log(factor[a, a])
    return factors, log_peaks


@kernel
def compute_mahalanobis(columns: Floats, means: Floats, factors: Floats) -> Floats:
    """Return squared distances, shape (k, n_rows), by forward substitution with `factors`."""
    d, n = columns.shape
    squares, whitened = np.empty((len(means), n)), np.empty((d, TILE))
    for first in range(0, n, TILE):
        for c in range(len(means)):
            total = full(columns, 0, TILE)
            for a in range(d):
                values = load_partial(columns, a * n + first, n - first) - means[c, a]
                for b in range(a):
                    values -= factors[c, a, b] * load(whitened, b * TILE, TILE)
                values *= 1 / factors[c, a, a]
                store(whitened, a * TILE, values)
                total += values * values
            store_partial(squares, c * n + first, total, n - first)
    return squares


@kernel
def apply_truncated_softmax(log_densities: Floats) -> None:
    """Replace `log_densities`, shape (k, n_rows), by about `compute_responsibilities` of them."""
    k, n = log_densities.shape
    terms = np.empty((k, TILE))
    for first in range(0, n, TILE):
        highest, total = full(terms, -np.inf, TILE), full(terms, 0, TILE)
        for c in range(k):
            highest = maximum(highest, load_partial(log_densities, c * n + first, n - first))
        for c in range(k):
            gaps = highest - load_partial(log_densities, c * n + first, n - first)
            values = where_less(gaps, _MAX_LOG_DENSITY_GAP, exp(0.0 - gaps), 0.0)
            store(terms, c * TILE, values)
            total += values
        factors = 1.0 / total
        for c in range(k):
            values = load(terms, c * TILE, TILE) * factors
            store_partial(log_densities, c * n + first, values, n - first)


@kernel
def compute_responsibilities(log_densities: Floats, counts: Floats) -> tuple[Floats, float]:
    """Return the responsibilities times `counts`, shape (k, n_rows), and the mean log density."""
    k, n = log_densities.shape
    responsibilities, maxima, sums = np.zeros((k, n)), np.empty(n), np.zeros(n)
    for i in range(n):
        maxima[i] = log_densities[0, i]
    for c in range(1, k):
        for i in range(n):
            maxima[i] = max(maxima[i], log_densities[c, i])
    for c in range(k):
        for i in range(n):
            if log_densities[c, i] - maxima[i] > -_MAX_LOG_DENSITY_GAP:
                responsibilities[c, i] = np.exp(log_densities[c, i] - maxima[i])
                sums[i] += responsibilities[c, i]
    total = mass = 0.0
    for i in range(n):
        total += counts[i] * (maxima[i] + np.log(sums[i]))
        mass += counts[i]
        sums[i] = counts[i] / sums[i]
    for c in range(k):
        for i in range(n):
            responsibilities[c, i] *= sums[i]
    return responsibilities, total / mass
