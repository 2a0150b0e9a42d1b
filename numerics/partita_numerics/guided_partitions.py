"""Turns candidate partitions into memberships that follow known labels and pairwise constraints.

The candidates carry the structure of all rows, and a logistic regression on the constrained rows
corrects their boundaries.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize

from partita_numerics.arrays import Floats, Ints
from partita_numerics.constraints import Constraints

_LABEL_NOISE = 0.4  # The probability that a candidate's label is replaced by a uniform one.
_PENALTY, _BIAS_PENALTY = 0.3, 0.1
_MAX_STEPS = 20
# A candidate resists its correction as this many known rows per cluster would.
_ANCHOR_WEIGHT, _MAX_ANCHOR_ROWS = 2.0, 200
_REFINED_COUNT = 3
_TEMPERATURE = 2.0  # The constraints select and fit a candidate, so its likelihood is optimistic.
_SMOOTHING_STEPS = 4
_MIN_PROBABILITY = 1e-30


def apply_pairs(X: Floats, logits: Floats, constraints: Constraints) -> Floats:
    """Return the classes' `logits` plus the linear correction that the pairs call for."""
    k = constraints.class_count
    return fit_correction(X, logits, constraints, np.arange(k), _ANCHOR_WEIGHT * k)[1]


def compute_likelihoods(candidates: Sequence[Ints], k: int, constraints: Constraints) -> Floats:
    """Return the log-probability of the constraints under a noisy copy of each candidate."""
    noisy = (_to_logits(labels[constraints.rows], k) for labels in candidates)
    return np.array([constraints.compute_likelihood(logits)[0] for logits in noisy])


def refine_candidates(
    X: Floats, candidates: Sequence[Ints], k: int, constraints: Constraints
) -> Floats:
    """Return logits: the weighted mean of the most likely candidates, after their correction."""
    order = np.argsort(-compute_likelihoods(candidates, k, constraints), kind="stable")
    results = []
    for index in order[:_REFINED_COUNT]:
        logits = _to_logits(candidates[index], k)
        clusters = constraints.match_classes(constraints.sum_by_group(logits[constraints.rows]))
        results.append(fit_correction(X, logits, constraints, clusters, _ANCHOR_WEIGHT * k))
    weights = _compute_softmax(np.array([value for value, _ in results]) / _TEMPERATURE)
    members = [_compute_softmax(logits) for _, logits in results]
    reference, mean = members[weights.argmax()], np.zeros((len(X), k))
    for weight, member in zip(weights, members, strict=True):
        mean += weight * member[:, linear_sum_assignment(reference.T @ member, maximize=True)[1]]
    return np.log(mean + _MIN_PROBABILITY)


def assign_labels(
    logits: Floats, constraints: Constraints, neighbors: Ints | None = None, smoothing: float = 0.7
) -> Ints:
    """Return labels that satisfy the constraints, smoothed over any `neighbors` of each row."""
    memberships, rows = _compute_softmax(logits), constraints.rows
    clusters = constraints.assign_clusters(_compute_log_softmax(logits[rows]))
    memberships[rows] = fixed = np.eye(logits.shape[1])[clusters]
    smoothed = memberships
    for _ in range(0 if neighbors is None else _SMOOTHING_STEPS):
        smoothed = (1 - smoothing) * memberships + smoothing * smoothed[neighbors].mean(axis=1)
        smoothed[rows] = fixed
    labels: Ints = smoothed.argmax(axis=1)
    k, others = logits.shape[1], np.flatnonzero(constraints.groups < 0)
    for cluster in np.setdiff1d(np.arange(k), labels):  # An empty cluster gets its likeliest rows.
        order = np.argsort(smoothed[others, cluster], kind="stable")[::-1]
        taken, others = np.split(others[order], [len(others) // (2 * k) + 1])
        labels[taken] = cluster
    return labels


def satisfy_constraints(X: Floats, labels: Ints, k: int, constraints: Constraints) -> Ints:
    """Return `labels` or, if they violate the constraints, a similar partition that does not."""
    is_noise = labels[constraints.rows] < 0
    if not (is_noise.any() or constraints.count_violations(labels[None])[0]):
        return labels
    repaired = assign_labels(refine_candidates(X, [labels], k, constraints), constraints)
    return np.where((labels < 0) & (constraints.groups < 0), -1, repaired)


def _to_logits(labels: Ints, k: int) -> Floats:
    """Return the log-memberships of a noisy copy of `labels`. Noise rows get uniform ones."""
    table = np.vstack([(1 - _LABEL_NOISE) * np.eye(k) + _LABEL_NOISE / k, np.full(k, 1 / k)])
    return np.asarray(np.log(table)[labels])


def fit_correction(
    X: Floats, logits: Floats, constraints: Constraints, class_clusters: Ints, anchor_weight: float
) -> tuple[float, Floats]:
    """Add the linear term that maximizes the constraints' penalized likelihood to `logits`.

    Return that maximum, and the sum. The penalty includes `anchor_weight` times the mean
    Kullback-Leibler divergence from `logits`, which are normalized.
    """
    count, k = len(constraints.rows), logits.shape[1]
    rows = np.r_[constraints.rows, np.arange(0, len(X), len(X) // _MAX_ANCHOR_ROWS + 1)]
    inputs = np.column_stack([X - X.mean(axis=0), np.ones(len(X))])
    inputs[:, :-1] /= np.sqrt(X.var(axis=0).max()) or 1
    row_inputs, offsets = inputs[rows], logits[rows]
    anchors = np.exp(offsets[count:]) * anchor_weight / (len(rows) - count)
    penalties = np.r_[np.full(X.shape[1], _PENALTY), _BIAS_PENALTY][:, None]

    def compute_loss(vector: Floats) -> tuple[float, Floats]:
        weights = vector.reshape(-1, k)
        log_memberships = _compute_log_softmax(offsets + row_inputs @ weights)
        value, gradient = constraints.compute_likelihood(log_memberships[:count], class_clusters)
        value += (anchors * (log_memberships - offsets)[count:]).sum()
        gradient = np.vstack([gradient, anchors])
        gradient -= np.exp(log_memberships) * gradient.sum(axis=1, keepdims=True)
        loss = (penalties * weights**2).sum() / 2 - value
        return loss, (penalties * weights - row_inputs.T @ gradient).ravel()

    initial, options = np.zeros(inputs.shape[1] * k), {"maxiter": _MAX_STEPS, "ftol": 1e-4}
    result = minimize(compute_loss, initial, jac=True, method="L-BFGS-B", options=options)
    return -result.fun, logits + inputs @ result.x.reshape(-1, k)


def _compute_log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def _compute_softmax(logits: Floats) -> Floats:
    return np.exp(_compute_log_softmax(logits))
