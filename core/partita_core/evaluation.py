"""Evaluates candidate weights: in float32 batches during the search, and in float64 after it."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partita_core.architecture import Architecture, Network
from partita_core.constraint_projection import ConstraintProjection
from partita_core.objective import Objective, Output
from partita_core.scorer import Scorer, is_all_singletons
from partita_core.size_constraint import SizeConstraint
from partita_numerics.arrays import Floats, Ints, as_read_only
from partita_numerics.size_bounds import SizeBounds
from partita_numerics.threads import get_thread_count, map_in_threads, split_range
lazy from partita_numerics import kernels

_MAX_BATCH_VALUES = 4_000_000  # Output values that one thread holds at a time.
_CACHE_BATCH_VALUES = 250_000  # The same limit for memberships, which should stay in the CPU cache.
_PROJECTION_ROUNDS = 3
_MIN_THREAD_WORK = 4_000_000  # Multiplications that outweigh the overhead of one more thread.
_INDEX_WORK = 4  # The multiplications of a forward pass that take as long as one value of an index.


class HistoryPoint(NamedTuple):
    """A point of the convergence curve: the best candidate after `evaluations` evaluations."""

    evaluations: int
    score: float
    shortfall: int
    """The violation: the rows by which clusters are outside the bounds, plus unmet constraints."""


class Candidate(NamedTuple):
    """A weight vector with its evaluation."""

    loss: float
    score: float
    violation: int
    weights: Floats

    def improves_on(self, other: Candidate, tolerance: float) -> bool:
        """Return whether the loss is lower, by the violation or by more than `tolerance`."""
        is_close = math.isclose(self.score, other.score, rel_tol=tolerance)
        return self.loss < other.loss and (self.violation != other.violation or not is_close)


_NO_CANDIDATE = Candidate(math.inf, math.nan, 0, np.empty(0))


class Evaluator:
    """Scores candidates in float32, counts them against the budget and tracks the best ones."""

    n_objectives = 1
    """The number of losses per candidate that `evaluate_for_optimizer` returns."""
    hypervolume = 0.0
    """The hypervolume of the current Pareto front, or zero with a single objective."""
    term_scorers: Sequence[Scorer] = ()
    """One scorer for each term of a multi-objective run."""

    def __init__(
        self,
        scorer: Scorer,
        architecture: Architecture,
        network: Network,
        size_bounds: SizeBounds,
        budget: int,
    ) -> None:
        self.scorer, self.architecture, self.network = scorer, architecture, network
        self.size_bounds, self.budget = size_bounds, budget
        self.X = as_read_only(scorer.data.X_normalized.astype(np.float32))
        self.inputs = architecture.encode(network, self.X)
        self.n_evaluations, self.has_finite_score = 0, False
        self.history: list[HistoryPoint] = []
        self.incumbents: deque[Candidate] = deque(maxlen=8)
        """The latest best-so-far candidates, best last. `ExactEvaluator` selects among them."""
        self.restart_best = _NO_CANDIDATE
        """The best candidate since `begin_restart`, by which the optimizer's progress is judged."""
        self._is_thread_safe = architecture.thread_safe and scorer.objective.thread_safe
        self._sign, self._needs = scorer.objective.sign, scorer.objective.needs
        self._values_per_row, self._max_threads = 1, get_thread_count()

    @property
    def remaining_budget(self) -> int:
        """The number of evaluations that are left."""
        return self.budget - self.n_evaluations

    def evaluate(self, weights: Floats, to_beat: Floats | None = None) -> Floats:
        """Return the losses of as many candidates as the remaining budget allows."""
        if not self.remaining_budget or len(weights) == 0:
            return np.empty(0)
        return self.record_scores(*self.score_weights(weights, to_beat))

    def evaluate_for_optimizer(self, weights: Floats, to_beat: Floats | None = None) -> Floats:
        """Return the losses in the form that a gradient-free optimizer receives."""
        return self.evaluate(weights, to_beat)

    def score_outputs(self, outputs: Output) -> Floats:
        """Return the scores of a batch of outputs, in the form that `record_scores` takes."""
        return self.scorer.score_batch(outputs)

    def score_weights(
        self, weights: Floats, to_beat: Floats | None = None
    ) -> tuple[Floats, Floats, Ints]:
        """Return the candidates within the budget, their scores and their size violations."""
        weights = as_read_only(np.ascontiguousarray(weights[: self.remaining_budget], np.float32))
        count, limits = len(weights), None
        if to_beat is not None and self._needs == "labels":
            limits = kernels.compute_max_violations(np.asarray(to_beat)[:count])
        value_count = len(self.X) * self._values_per_row + self.network.n_clusters**2
        max_values = _MAX_BATCH_VALUES
        if self._is_thread_safe and self._values_per_row > 1:
            # Each batch reads all of X, so it must not be much smaller than X.
            max_values = min(max(_CACHE_BATCH_VALUES, self.X.size), max_values)
        batch_count = -(-count * value_count // max_values)
        # The first call is serial, because it may run `Objective.prepare`.
        is_serial = not (self._is_thread_safe and self.n_evaluations)
        if not is_serial:
            batch_count = max(batch_count, self._count_threads(weights))
        if batch_count == 1:
            return weights, *self._score_batch(weights, limits)

        def score_slice(batch: slice) -> tuple[Floats, Ints]:
            return self._score_batch(weights[batch], None if limits is None else limits[batch])

        results = map_in_threads(score_slice, split_range(count, batch_count), serial=is_serial)
        scores, violations = map(np.concatenate, zip(*results, strict=True))
        return weights, scores, violations

    def record_scores(self, weights: Floats, scores: Floats, violations: Ints) -> Floats:
        """Count scored candidates against the budget, update the best, and return their losses."""
        losses = kernels.compute_losses(scores, self._sign, violations)
        self.n_evaluations += len(losses)
        self.has_finite_score = self.has_finite_score or bool(np.isfinite(scores).any())
        best = losses.argmin()
        if losses[best] < self.restart_best.loss:
            score, violation = float(scores[best]), int(violations[best])
            self.restart_best = Candidate(losses[best], score, violation, weights[best].copy())
            if not self.incumbents or losses[best] < self.incumbents[-1].loss:
                self.incumbents.append(self.restart_best)
                self.history.append(self.get_progress())
        return losses

    def get_progress(self) -> HistoryPoint:
        """Return the number of evaluations so far, with the best network's result."""
        best = self.incumbents[-1]
        return HistoryPoint(self.n_evaluations, best.score, best.violation)

    def begin_restart(self, weights: Floats) -> None:
        """Evaluate the vector `weights`, and make it `restart_best` whatever its loss."""
        self.restart_best = _NO_CANDIDATE
        self.evaluate(weights[None])

    def compute_labels(self, weights: Floats) -> Ints:
        """Return the labels that the vector `weights` gives the rows."""
        output = self.architecture.forward_batch(self.network, weights[None], self.inputs, "labels")
        return output[0].labels

    def evaluate_labels(self, labels: Ints) -> Floats:
        """Return the losses of partitions. They count against the budget, but have no network."""

        def score_slice(batch: slice) -> Floats:
            return self.scorer.score_batch(Output(labels[batch]))

        k, is_serial = self.network.n_clusters, not self._is_thread_safe
        work = 0 if is_serial else _INDEX_WORK * labels.size * (self.network.n_features + k)
        thread_count = min(self._max_threads, work // _MIN_THREAD_WORK)
        batch_count = -(-(labels.size + len(labels) * k**2) // _MAX_BATCH_VALUES)
        slices = split_range(len(labels), max(batch_count, thread_count))
        self.n_evaluations += len(labels)
        scores = np.concatenate(map_in_threads(score_slice, slices, serial=is_serial))
        return kernels.compute_losses(scores, self._sign, self.count_violations(labels))

    def count_violations(self, labels: Ints) -> Ints:
        """Return each partition's violation of the size bounds, the known labels and the pairs."""
        sizes = kernels.count_cluster_sizes(as_read_only(labels), self.network.n_clusters)
        violations = kernels.compute_violations(sizes, *self.size_bounds)
        constraints = self.scorer.data.constraints
        return violations + constraints.count_violations(labels) if constraints else violations

    def _score_batch(self, weights: Floats, limits: Floats | None) -> tuple[Floats, Ints]:
        """Return scores and violations. The score is NaN where the violation exceeds `limits`."""
        outputs, k = self._forward(weights), self.network.n_clusters
        if self._needs != "labels":
            self._values_per_row = k + sum(layer.shape[-1] for layer in outputs.hidden)
        violations = self.count_violations(outputs.labels)
        if limits is None or len(indices := (violations <= limits).nonzero()[0]) == len(weights):
            return self.score_outputs(outputs), violations
        scores = np.full(len(weights), np.nan)
        if len(indices):
            scores[indices] = self.score_outputs(Output(outputs.labels.take(indices, axis=0)))
        return scores, violations

    def _count_threads(self, weights: Floats) -> int:
        return min(self._max_threads, weights.size * len(self.X) // _MIN_THREAD_WORK)

    def _forward(self, weights: Floats) -> Output:
        """Run the network. It uses threads of its own if only the objective is not thread-safe."""
        architecture, needs = self.architecture, self._needs

        def forward_slice(batch: slice) -> Output:
            return architecture.forward_batch(self.network, weights[batch], self.inputs, needs)

        can_split = architecture.thread_safe and needs == "labels" and self.n_evaluations
        if self._is_thread_safe or not can_split or (count := self._count_threads(weights)) < 2:
            return forward_slice(slice(None))
        outputs = map_in_threads(forward_slice, split_range(len(weights), count))
        return Output(np.concatenate([output.labels for output in outputs]))


class ExactResult(NamedTuple):
    """A candidate evaluated in float64, with its labels on the training rows."""

    candidate: Candidate
    labels: Ints
    term_values: tuple[float, ...]


class ExactEvaluator:
    """Rescores candidates in float64, the arithmetic of `FittedModel.predict`.

    `constraint` holds explicit size bounds on all rows, of which `evaluator` may hold a sample.
    `projection` does the same for known labels and pairs.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        constraint: SizeConstraint | None = None,
        projection: ConstraintProjection | None = None,
    ) -> None:
        self._projection = projection
        self._evaluator, self._scorer, self._constraint = evaluator, evaluator.scorer, constraint
        X = evaluator.scorer.data.X_normalized
        self._inputs = evaluator.architecture.encode(evaluator.network, X)

    def evaluate(self, weights: Floats) -> ExactResult:
        """Return the exact result of one weight vector on the training rows."""
        evaluator, scorer, weights = self._evaluator, self._scorer, weights.astype(np.float64)
        forward, needs = evaluator.architecture.forward_batch, scorer.objective.needs
        output = forward(evaluator.network, weights[None], self._inputs, needs)[0]
        score = scorer.score_exact(output)
        values = tuple(term_scorer.score_exact(output) for term_scorer in evaluator.term_scorers)
        violation = int(evaluator.count_violations(output.labels.astype(np.int32)[None])[0])
        loss = self._scorer.penalize_score(score, violation)
        if is_all_singletons(scorer.objective, output.labels):
            # The loss is kept, because no other partition has as many clusters as rows.
            score, values = math.nan, (math.nan,) * len(values)
        return ExactResult(Candidate(loss, score, violation, weights), output.labels, values)

    def recount_violation(self, result: ExactResult) -> ExactResult:
        """Replace the violation on the training sample by the violation on all rows."""
        if not (self._constraint or self._projection):
            return result
        _, score, _, weights = result.candidate
        if self._constraint:
            violation = self._constraint.count_violation(weights, result.labels)
        else:
            violation = self._evaluator.size_bounds.count_violation(result.labels, self._scorer.k)
        violation += self._projection.count_violation(weights) if self._projection else 0
        loss = self._scorer.penalize_score(score, violation)
        return result._replace(candidate=Candidate(loss, score, violation, weights))

    def enforce_constraint(self, result: ExactResult) -> ExactResult:
        """Return `result`, with its weights projected if it violates a constraint on all rows."""
        result = self.recount_violation(result)
        # Each projection can undo some of the other. The size bounds are last, so they hold.
        round_count = _PROJECTION_ROUNDS if self._projection and self._constraint else 1
        for projection in (self._projection, self._constraint) * round_count:
            if projection and result.candidate.violation:
                weights = projection.project(result.candidate.weights)
                result = self.recount_violation(self.evaluate(weights))
        return result

    def select_best(self, initial: ExactResult) -> ExactResult:
        """Return the best of `initial` and the latest incumbents, by their exact losses.

        float32 rounding can move a row across a cluster boundary. If that made the last incumbent
        look better than it is, the earlier ones are rescored too.
        """
        best = initial
        for incumbent in reversed(self._evaluator.incumbents):
            if incumbent.loss >= best.candidate.loss:
                break
            result = self.evaluate(incumbent.weights)
            if result.candidate.loss < best.candidate.loss:
                best = result
            if not incumbent.improves_on(result.candidate, Objective.least_gain):
                break
        results = self.enforce_constraint(best), self.recount_violation(initial)
        return min(results, key=lambda result: result.candidate.loss)


def replace_endpoints(
    history: list[HistoryPoint], first: HistoryPoint, last: HistoryPoint
) -> list[HistoryPoint]:
    """Return `history` with the exact points `first` and `last` as its endpoints."""
    interior = [point for point in history[1:] if point.evaluations < last.evaluations]
    return [first, *interior, last] if last.evaluations > first.evaluations else [last]
