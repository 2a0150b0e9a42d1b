"""Non-dominated selection and hypervolume for arrays of objective values."""

from collections.abc import Sequence

import numpy as np
lazy import moocore

from partita_numerics.arrays import Floats, Ints

_MAX_COST = 1e30  # Replaces an infinite optimum, so that differences stay finite.


class CostScale:
    """Converts objective values, shape (n_candidates, n_terms), to costs: lower is better.

    `factors` has each term's sign over its magnitude. The hypervolume's reference point is one
    unit worse than `reference_values`. It is independent of the run, so runs are comparable.
    """

    def __init__(self, factors: Sequence[float], reference_values: Sequence[float]) -> None:
        self._factors = np.array(factors)
        self._reference_point = self._factors * reference_values + 1

    def compute_costs(self, values: Floats) -> Floats:
        """Return the costs. A candidate with one invalid value gets NaN for every term."""
        costs = values * self._factors
        is_valid = (costs < np.inf).all(axis=1, keepdims=True)
        return np.where(is_valid, costs.clip(-_MAX_COST, _MAX_COST), np.nan)

    def compute_hypervolume(self, costs: Floats, violation: int) -> float:
        """Return the volume that a front dominates, or zero if `violation` is positive."""
        costs = costs[(costs < self._reference_point).all(axis=1)]
        if violation or len(costs) == 0:
            return 0.0
        if costs.min() == -_MAX_COST:
            return np.inf
        return float(moocore.hypervolume(costs, ref=self._reference_point))


class ParetoArchive:
    """The weights of the non-dominated candidates so far, among those of least violation."""

    def __init__(self, term_count: int) -> None:
        self.weights: list[Floats] = []
        self.costs: Floats = np.empty((0, term_count))
        self.violation = 0

    def add_candidates(
        self, weights: Floats, costs: Floats, violations: Ints, max_count: int
    ) -> bool:
        """Merge a batch into the archive, and return whether any of its candidates was added."""
        old_count = len(self.weights)
        costs = np.vstack([self.costs, costs])
        violations = np.append(np.full(old_count, self.violation), violations)
        indices = select_non_dominated(costs, violations, max_count)
        if not len(indices) or indices[-1] < old_count:
            return False
        self.weights = [
            self.weights[i] if i < old_count else weights[i - old_count].copy() for i in indices
        ]
        self.costs, self.violation = costs[indices], int(violations[indices[0]])
        return True


def select_non_dominated(costs: Floats, violations: Ints, max_count: int) -> Ints:
    """Return the indices of the non-dominated candidates among those of least violation.

    Of equal candidates, the first is kept. Beyond `max_count`, those with the smallest crowding
    distance are removed.
    """
    indices = np.flatnonzero(~np.isnan(costs[:, 0]))
    if len(indices):
        indices = indices[violations[indices] == violations[indices].min()]
        indices = indices[np.sort(np.unique(costs[indices], axis=0, return_index=True)[1])]
        indices = indices[moocore.is_nondominated(costs[indices])]
    while len(indices) > max_count:
        indices = np.delete(indices, _compute_crowding_distances(costs[indices]).argmin())
    return indices


def select_final_front(
    costs: Floats, violations: Ints, losses: Sequence[float], max_count: int
) -> tuple[list[int], int]:
    """Return the indices of the front, sorted by cost, and the index of its lowest loss.

    The member with the lowest loss is never removed to meet `max_count`. If no candidate is
    valid, the front consists of the first one.
    """
    indices = select_non_dominated(costs, violations, len(costs)).tolist() or [0]
    best = min(indices, key=losses.__getitem__)
    if len(indices) > max_count:
        others = np.array([i for i in indices if i != best])
        retained = select_non_dominated(costs[others], violations[others], max_count - 1)
        indices = [best, *others[retained]]
    return sorted(indices, key=lambda i: costs[i].tolist()), best


def _compute_crowding_distances(costs: Floats) -> Floats:
    """Return the crowding distances (Deb et al., 2002), which are infinite at the extremes."""
    order = costs.argsort(axis=0)
    sorted_costs = np.take_along_axis(costs, order, axis=0)
    distances = np.full(costs.shape, np.inf)
    ranges = sorted_costs[-1] - sorted_costs[0] + 1e-300
    distances[1:-1] = (sorted_costs[2:] - sorted_costs[:-2]) / ranges
    return np.asarray(np.bincount(order.ravel(), distances.ravel()), float)
