"""Predicts the classes of all rows from a few known rows and the structure of the others.

1. Candidate partitions vote, each weighted by the leave-one-out likelihood of the known rows.
2. A Gaussian process corrects the vote's residuals, in a metric that the vote's classes define.
3. A Student's t mixture is fitted to that result by EM, and multiplied with it.
4. With more known rows, a logistic regression takes over some of the mixture's weight.

Each class has the same weight in steps 1, 2 and 4, since the known rows are rarely a random
sample. The class frequencies are estimated from the predictions.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax, softmax

from partita_numerics.arrays import Floats, Ints
from partita_numerics.cluster_means import compute_cluster_means
from partita_numerics.constraints import Constraints
from partita_numerics.guided_partitions import fit_correction
from partita_numerics.kmeans import as_columns
from partita_numerics.label_matching import align_labels, count_overlaps
from partita_numerics.mixture_kernels import (
    compute_mahalanobis,
    compute_moments,
    factorize_covariances,
)

_MAX_LOSS_EXCESS, _LOSS_WEIGHT = 2.0, 4.0  # The prior of a candidate, by its loss above the best.
_BEST_LOGIT, _ACCURACY_EXPONENT = 2.0, 6  # For the best candidate, by its accuracy on known rows.
_WHITENING_RIDGE = 0.15  # Relative to the mean variance within classes.
_NOISE = 0.15  # The variance of a known label, relative to the mean squared residual.
_VOTE_SHRINKAGE = 0.3  # For a vote that is no better than chance.
_MAX_INDUCING_ROWS = 500
_LOGIT_SCALE = 8.0  # Turns the process's estimates of the class indicators into logits.
_MIXTURE_AXES, _MIXTURE_STEPS, _DEGREES_OF_FREEDOM = 12, 4, 5.0
_MIXTURE_RIDGE = 0.02  # Relative to the mean variance.
_KNOWN_WEIGHT = 0.3  # Of the known rows in the mixture, relative to all rows.
_MIXTURE_NOISE = 0.1  # The weight of the uniform distribution, which bounds the mixture's effect.
_REGRESSION_ROWS = 20  # For its full weight, as the harmonic mean of the classes' known rows.
_FREQUENCY_WEIGHT, _PSEUDOCOUNT = 0.7, 5
_EPSILON = 1e-12


class ClassPredictor:
    """The rows `X`, their `counts`, and their `classes` from 0 to `k`, which are -1 if unknown."""

    def __init__(self, X: Floats, counts: Floats, classes: Ints, k: int) -> None:
        self._fractions, self._counts = counts / counts.sum(), counts
        self._X, self._all_classes, self._k = X - self._fractions @ X, classes, k
        self._rows = np.flatnonzero(classes >= 0)
        self._classes = classes[self._rows]
        self._targets = np.eye(k)[self._classes]
        self._class_sizes = np.bincount(self._classes, minlength=k).clip(1)
        self._class_weights = self._class_sizes.mean() / self._class_sizes

    def predict_logits(self, candidates: Sequence[Ints], losses: Floats) -> Floats:
        """Return log-probabilities, shape (n_rows, k). Low `losses` favor a candidate."""
        logits = _LOGIT_SCALE * self._correct_vote(self._compute_vote(candidates, losses))
        mixture = np.log(self._fit_mixture(softmax(logits, axis=1)) + _MIXTURE_NOISE / self._k)
        weight = min(self._k / (1 / self._class_sizes).sum() / _REGRESSION_ROWS, 1)
        logits += (1 - weight / 2) * mixture + weight * self._fit_regression()
        sizes = np.bincount(logits.argmax(axis=1), self._counts, self._k) + _PSEUDOCOUNT
        logits += (_FREQUENCY_WEIGHT + weight / 2) * np.log(sizes)
        logits += self._score_best(candidates[int(losses.argmin())])
        return np.asarray(log_softmax(logits, axis=1))

    def _score_best(self, labels: Ints) -> Floats:
        """Return logits for the unguided result `labels`, which a few errors must not overturn."""
        k = max(self._k, labels.max() + 1)
        classes = align_labels(labels, self._all_classes, k)
        accuracy = (classes[self._rows] == self._classes).mean()
        is_member = classes[:, None] == np.arange(self._k)
        return np.asarray(_BEST_LOGIT * accuracy**_ACCURACY_EXPONENT * is_member)

    def _compute_vote(self, candidates: Sequence[Ints], losses: Floats) -> Floats:
        """Return the mean class frequencies of each row's clusters, without its own label."""
        rows, k, weights = self._rows, self._k, self._class_weights
        # A class's only known row is not left out, since no candidate could then predict it.
        own_counts = self._targets * weights * (self._class_sizes > 1)
        scores = -_LOSS_WEIGHT * (losses - losses.min()).clip(max=_MAX_LOSS_EXCESS)
        members = []
        for index, labels in enumerate(candidates):
            counts = count_overlaps(labels[rows], self._classes, (labels.max() + 2, k))
            counts = counts * weights + 1 / k  # The last row, for noise, is uniform.
            held_out = counts[labels[rows]] - own_counts * (labels[rows, None] >= 0)
            held_out /= held_out.sum(axis=1, keepdims=True)
            likelihood = np.log((held_out * self._targets).sum(axis=1)).sum()
            scores[index] += likelihood / np.sqrt(len(rows))
            members.append((counts / counts.sum(axis=1, keepdims=True), held_out))
        vote, known_vote = np.zeros((len(self._X), k)), np.zeros((len(rows), k))
        for weight, labels, member in zip(softmax(scores), candidates, members, strict=True):
            vote += (weight * member[0])[labels]
            known_vote += weight * member[1]
        vote[rows] = known_vote
        return vote

    def _correct_vote(self, vote: Floats) -> Floats:
        """Return `vote` plus a Gaussian process of its residuals, by subset of regressors."""
        rows, k = self._rows, self._k
        error = ((self._targets - vote[rows]) ** 2).sum(axis=1).mean() / (1 - 1 / k)
        vote = vote + _VOTE_SHRINKAGE * min(error, 1) * (1 / k - vote)
        Z = _whiten(self._X * self._compute_relevances(), self._fractions, vote.argmax(axis=1))
        by_class = rows[np.argsort(self._classes, kind="stable")]
        inducing = by_class[:: len(rows) // (_MAX_INDUCING_ROWS + 1) + 1]
        norms = (Z**2).sum(axis=1)
        distances = norms[:, None] + norms[inducing] - 2 * Z @ Z[inducing].T
        kernel = np.exp(-distances / (self._fractions @ distances.mean(axis=1) + _EPSILON))
        weighted = kernel[rows].T * self._class_weights[self._classes] * error / _NOISE
        system = weighted @ kernel[rows] + kernel[inducing] + 1e-6 * np.eye(len(inducing))
        coefficients = np.linalg.solve(system, weighted @ (self._targets - vote[rows]))
        return np.asarray(vote + kernel @ coefficients)

    def _compute_relevances(self) -> Floats:
        """Return the root of each feature's F statistic, shrunk toward its variance in all rows."""
        known, sizes = self._X[self._rows], self._class_sizes
        variances = self._fractions @ self._X**2
        means = self._targets.T @ known / sizes[:, None]
        between = sizes @ (means - known.mean(axis=0)) ** 2 / (self._k - 1) + variances / 10
        within = ((known - means[self._classes]) ** 2).sum(axis=0) + 2 * variances
        return np.asarray(np.sqrt(between / (within + _EPSILON * variances.max())))

    def _fit_regression(self) -> Floats:
        """Return the logits of a logistic regression, without the known rows' class frequencies."""
        k, sizes = self._k, self._class_sizes
        constraints = Constraints(self._all_classes, np.empty((0, 2), np.int64), k, k)
        priors = np.tile(np.log(sizes / sizes.sum()), (len(self._X), 1))
        return np.asarray(fit_correction(self._X, priors, constraints, np.arange(k), 0)[1] - priors)

    def _fit_mixture(self, memberships: Floats) -> Floats:
        """Return the memberships after a few steps of EM, in which the known rows are fixed."""
        rows, X = self._rows, self._X
        axes = np.linalg.eigh((X.T * self._fractions) @ X)[1][:, -_MIXTURE_AXES:]
        Z, weights = X @ axes, self._counts.copy()
        weights[rows] = weights[rows].clip(_KNOWN_WEIGHT * weights.sum() / len(rows))
        ridge = np.full(Z.shape[1], _MIXTURE_RIDGE * (self._fractions @ Z**2).mean() + _EPSILON)
        columns, power = as_columns(Z), (_DEGREES_OF_FREEDOM + Z.shape[1]) / 2
        for _ in range(_MIXTURE_STEPS):
            memberships[rows] = self._targets
            responsibilities = np.ascontiguousarray(memberships.T * weights)
            responsibilities[responsibilities < 1e-3] = 0  # The kernel skips zeros.
            masses = responsibilities.sum(axis=1) + _EPSILON
            means, scatters = compute_moments(Z, responsibilities)
            factors, log_peaks = factorize_covariances(masses, scatters, ridge, False)
            # The weight of the known rows must not change the mixing proportions.
            log_peaks += np.log((self._fractions @ memberships + _EPSILON) / masses)
            squares = compute_mahalanobis(columns, means, factors).T
            memberships = softmax(log_peaks - power * np.log1p(squares / _DEGREES_OF_FREEDOM), 1)
        return memberships


def _whiten(X: Floats, fractions: Floats, labels: Ints) -> Floats:
    """Return `X` in coordinates in which the pooled covariance of `labels` is nearly spherical."""
    residuals = X - compute_cluster_means(X, labels, fractions)[labels]
    variances, axes = np.linalg.eigh((residuals.T * fractions) @ residuals)
    return np.asarray(X @ (axes / np.sqrt(variances + _WHITENING_RIDGE * variances.mean() + 1e-9)))
