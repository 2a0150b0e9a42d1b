"""Multinomial logistic regression on successively smaller subsets of the features.

A class may have several linear scores, whose probabilities add up. Its region is then a union of
convex regions.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax

from partita_numerics.arrays import Floats, Ints
from partita_numerics.cross_entropy import minimize_cross_entropy

_FIRST_STEPS, _REFIT_STEPS = 120, 50
_RIDGE = 1e-5  # Added to the correlation matrix, because features may be collinear.
_KEPT_FRACTION = 0.7
_MIN_CLASS_FRACTION = 0.03  # A score that is highest in less of its class is removed.


def iter_pruned_regressions(
    X: Floats, labels: Ints, scores_per_class: int
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Yield the scores' classes, coefficients (n_features, n_scores) and intercepts.

    `labels` are consecutive from 0. Each fit has fewer features: the others' coefficients are zero.
    """
    means, deviations = X.mean(axis=0), X.std(axis=0)
    kept = np.flatnonzero(deviations)
    classes = np.repeat(np.arange(labels.max() + 1), scores_per_class)
    weights: Floats = np.random.default_rng(0).normal(0, 0.03, (len(kept), len(classes)))
    intercepts: Floats = np.zeros(len(classes))
    step_count = _FIRST_STEPS
    while len(kept):
        rows = ((X[:, kept] - means[kept]) / deviations[kept]).astype(np.float32)
        weights, intercepts = _fit_scores(rows, labels, classes, weights, intercepts, step_count)
        logits, step_count = rows @ weights + intercepts, _REFIT_STEPS
        winners = np.where(classes == labels[:, None], logits, -np.inf).argmax(axis=1)
        win_counts = np.bincount(winners, minlength=len(classes))
        is_used = win_counts >= _MIN_CLASS_FRACTION * np.bincount(labels)[classes]
        classes, weights, intercepts = classes[is_used], weights[:, is_used], intercepts[is_used]
        coefficients = np.zeros((X.shape[1], len(classes)))
        coefficients[kept] = weights / deviations[kept, None]
        yield classes, coefficients, intercepts - means @ coefficients
        impurities = 1 - (softmax(logits, axis=1) ** 2).sum(axis=1)
        covariance = _compute_covariance(rows, impurities.clip(1e-6))
        selected, weights = _select_features(weights, covariance, int(len(kept) * _KEPT_FRACTION))
        kept = kept[selected]


def _compute_covariance(rows: Floats, row_weights: Floats | None = None) -> Floats:
    covariance: Floats = np.cov(rows.T, aweights=row_weights) + _RIDGE * np.eye(rows.shape[1])
    return covariance


def _fit_scores(
    rows: Floats, labels: Ints, classes: Ints, weights: Floats, intercepts: Floats, step_count: int
) -> tuple[Floats, Floats]:
    """Return improved weights and intercepts. L-BFGS runs on whitened rows, in far fewer steps."""
    variances, axes = np.linalg.eigh(_compute_covariance(rows))
    whitening = axes / np.sqrt(variances)
    inputs = np.vstack([whitening.T @ rows.T, np.ones(len(rows))], dtype=np.float32)
    initial = np.vstack([np.linalg.solve(whitening, weights), intercepts])
    indicators = np.eye(classes.max() + 1, dtype=np.float32)[classes]

    def forward(vector: Floats) -> tuple[Floats, Any]:
        logits = vector.reshape(initial.shape).T @ inputs
        probabilities = np.exp((logits - logits.max(axis=0)).clip(-50))
        probabilities /= probabilities.sum(axis=0)

        def backward(_: Any, gradient: Floats) -> Any:
            products = gradient.T[classes] * probabilities
            return (inputs @ (products - probabilities * products.sum(axis=0)).T).ravel()

        return (indicators.T @ probabilities).T, backward

    vector = minimize_cross_entropy(forward, True, initial.ravel(), labels, max_steps=step_count)
    fitted = vector.reshape(initial.shape)
    return whitening @ fitted[:-1], fitted[-1]


def _select_features(weights: Floats, covariance: Floats, count: int) -> tuple[Ints, Floats]:
    """Return the indices and weights of `count` features, by elimination on the Wald statistic.

    `covariance` approximates the Hessian. Each step moves the eliminated feature's weights to the
    features that best replace it.
    """
    inverse, weights = np.linalg.inv(covariance), weights - weights.mean(axis=1, keepdims=True)
    kept = np.arange(len(weights))
    while len(kept) > count:
        position = ((weights[kept] ** 2).sum(axis=1) / inverse[kept, kept]).argmin()
        index, kept = kept[position], np.delete(kept, position)
        replacement = inverse[:, [index]] / inverse[index, index]
        weights = weights - replacement * weights[index]
        inverse = inverse - replacement * inverse[index]
    return kept, weights[kept]
