"""Checks that known labels and pairs can be met, and moves a network's weights toward them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from partita_core.architecture import Architecture, Network, make_differentiable_forward
from partita_core.data_view import DataView
from partita_core.errors import InputError, format_names
from partita_core.scaled_table import ScaledTable
from partita_numerics.arrays import Floats
from partita_numerics.row_sampling import sample_row_indices
lazy from partita_numerics.cross_entropy import minimize_cross_entropy

_MAX_OTHER_ROWS = 2_000
_MAX_ROUNDS, _MAX_STALLED_ROUNDS, _ROUND_STEPS = 8, 3, 15
_WEIGHT_GROWTH = 4.0
_EPSILON = 1e-12


def require_separable(scaled: ScaledTable, k: int) -> None:
    """Raise InputError if `k` clusters cannot keep apart the rows that must be apart."""
    constraints = scaled.source.constraints
    if constraints and len(rows := constraints.find_inseparable_rows(k)):
        cause = "known labels" if constraints.class_count > k else "cannot_link pairs"
        raise InputError(
            f"n_clusters={k} cannot separate rows {format_names(np.sort(rows))} (counting from 0): "
            f"their {cause} need at least {constraints.min_cluster_count} clusters."
        )


def select_separable_k(scaled: ScaledTable, k_values: Sequence[int]) -> list[int]:
    """Return those of the ascending `k_values` that the constraints allow. Raise if none is."""
    require_separable(scaled, k_values[-1])
    min_k = constraints.min_cluster_count if (constraints := scaled.source.constraints) else 1
    return [k for k in k_values if k >= min_k]


class Penalty(NamedTuple):
    """The violation of one weight vector, with a smooth penalty and its gradient."""

    violation: int
    value: float
    gradient: Floats


class ConstraintProjection:
    """The constraints of `data` as a function of the weights. It uses no objective."""

    def __init__(self, architecture: Architecture, network: Network, data: DataView) -> None:
        assert data.constraints
        self._architecture, self._network, self._data = architecture, network, data
        self._rows = data.constraints.rows
        self._constraints = data.constraints.take(self._rows)
        self._X = data.centering(data.X_native[self._rows])
        self._inputs = architecture.encode(network, self._X)

    def count_violation(self, weights: Floats) -> int:
        """Return the exact violation of one weight vector."""
        labels = self._compute_memberships(weights, self._inputs).argmax(axis=1)
        return int(self._constraints.count_violations(labels[None])[0])

    def differentiate_penalty(self, weights: Floats) -> Penalty | None:
        """Return the constraints' scaled negative log-likelihood, or None if they hold."""
        differentiate, constraints = self._architecture.differentiate, self._constraints
        output, backward = differentiate(self._network, weights, self._search_inputs, "memberships")
        if not (violation := int(constraints.count_violations(output.labels[None])[0])):
            return None
        memberships = output.memberships + _EPSILON
        likelihood, gradient = constraints.compute_likelihood(np.log(memberships))
        scale = -1 / np.sqrt(len(self._rows))  # So that one violated row still has an effect.
        upstream = (scale * gradient / memberships).astype(memberships.dtype)
        return Penalty(violation, scale * likelihood, np.array(backward((), upstream)))

    def project(self, weights: Floats) -> Floats:
        """Return weights with the lowest violation found, under which few other rows move.

        Each round minimizes the cross-entropy, with larger weights on the misassigned rows.
        """
        if not (violation := self.count_violation(weights)):
            return weights
        architecture, data, count = self._architecture, self._data, len(self._rows)
        others = np.setdiff1d(sample_row_indices(data.n_rows, _MAX_OTHER_ROWS), self._rows)
        X = np.vstack([self._X, data.centering(data.X_native[others])])
        forward = make_differentiable_forward(architecture, self._network, X)
        memberships = self._compute_memberships(weights, self._inputs)
        targets = self._constraints.assign_clusters(np.log(memberships + _EPSILON))
        current = self._compute_memberships(weights, architecture.encode(self._network, X))
        labels = np.r_[targets, current[count:].argmax(axis=1)]
        best, best_round, row_weights = weights, -1, np.ones(len(X))
        row_weights[:count] = np.sqrt(len(X) / count)
        for round_index in range(_MAX_ROUNDS):
            row_weights[:count][memberships.argmax(axis=1) != targets] *= _WEIGHT_GROWTH
            weights = minimize_cross_entropy(
                forward, architecture.has_backward, weights, labels, row_weights, _ROUND_STEPS
            )
            weights = weights.astype(np.float32).astype(np.float64)  # As the search stores them.
            memberships = self._compute_memberships(weights, self._inputs)
            if (remaining := self.count_violation(weights)) < violation:
                best, best_round, violation = weights, round_index, remaining
            if not violation or round_index - best_round >= _MAX_STALLED_ROUNDS:
                break
        return best

    @cached_property
    def _search_inputs(self) -> Any:
        return self._architecture.encode(self._network, self._X.astype(np.float32))

    def _compute_memberships(self, weights: Floats, inputs: Any) -> Floats:
        return self._architecture.forward(self._network, weights.astype(np.float64), inputs)[-1]
