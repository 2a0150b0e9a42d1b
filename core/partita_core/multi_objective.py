"""Multi-objective runs: the interface, and the evaluator that tracks the Pareto front.

To the rest of the loop, a multi-objective is the weighted sum of its terms. Initialization,
gradients and single-objective optimizers therefore work unchanged.
"""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from partita_core.baseline import Baseline, ClusteringTask, compute_initial_labels
from partita_core.data_view import DataView
from partita_core.evaluation import Evaluator, ExactResult, HistoryPoint, replace_endpoints
from partita_core.limits import MAX_POPULATION_WEIGHTS
from partita_core.objective import Objective, Output
from partita_core.scorer import Scorer
from partita_core.topic_tree import TopicTree
from partita_numerics import pareto_fronts
from partita_numerics.arrays import Floats, Ints
lazy from partita_numerics.kernels import compute_losses
lazy from partita_numerics.label_batches import compact_labels
lazy from partita_numerics.label_matching import align_labels

_MAX_RECORDED_PARTITIONS, _MAX_INITIAL_PARTITIONS = 100, 12


class ObjectiveTerm(NamedTuple):
    """One term of a `MultiObjective`, prepared for a data set.

    Examples
    --------
    >>> import partita
    >>> class Balance(partita.Objective):
    ...     direction = "min"
    ...     def score(self, prepared, output):
    ...         return abs(output.labels.mean() - 0.5)
    >>> scorer = partita.Scorer(Balance(), partita.DataView([[0.0], [1.0]]), 2)
    >>> partita.ObjectiveTerm(scorer, scale=0.5, factor=2.0, reference_value=0.25).factor
    2.0
    """

    scorer: Scorer
    """Computes the term's value."""
    scale: float
    """The magnitude of the term's values."""
    factor: float
    """The term's weight divided by `scale`, negated if the term is maximized."""
    reference_value: float
    """A representative value, from which the hypervolume's reference point is derived."""


class MultiObjective(Objective):
    """An objective for which the loop tracks a Pareto front. Its score is Σ factor × term.

    Examples
    --------
    A list of objectives resolves to the built-in subclass:

    >>> import partita
    >>> X = [[0.0], [1.0], [2.0], [8.0], [9.0], [10.0]]
    >>> model = partita.NeuralClustering(2, objective=["db", "ch"], start="kmeans", budget=20)
    >>> len(model.fit(X).front_)
    1
    """

    @abstractmethod
    def get_terms(self, prepared: Any) -> Sequence[ObjectiveTerm]:
        """Return the terms, given the result of `prepare`."""

    @property
    @abstractmethod
    def front_size(self) -> int:
        """The maximum number of members in the front."""

    def select_member(self, data: DataView, k: int, members: Sequence[FrontMember]) -> int | None:
        """Select the member of the front that becomes the fitted model.

        Parameters
        ----------
        data : DataView
            All scaled rows, which each member's `labels` cover.
        k : int
            The number of clusters.
        members : sequence of FrontMember
            The front.

        Returns
        -------
        int or None
            An index into `members`, or None for the member with the lowest score.
        """
        return None


class FrontMember(NamedTuple):
    """A non-dominated network, with its labels on all rows."""

    weights: Floats
    units: Ints
    labels: Ints
    """In the smallest integer dtype that holds them, because every member stores its own."""
    score: float
    values: tuple[float, ...]
    """The exact value of each term, in that term's own direction."""


@dataclass(frozen=True)
class ParetoFront:
    """The result of a multi-objective run. `members` are sorted by the first term, best first."""

    objectives: tuple[Objective, ...]
    members: list[FrontMember]
    selected_index: int
    history: list[HistoryPoint]
    """The convergence curve, with the hypervolume as the score."""
    topics: tuple[TopicTree, ...] = ()
    """Each member's keywords, if the data have texts."""

    @property
    def hypervolume(self) -> float:
        """The final hypervolume."""
        return self.history[-1].score


class ParetoEvaluator(Evaluator):
    """An evaluator whose scores have a column per term, as do its losses if `per_term` is true."""

    def __init__(self, scorer: Scorer, *settings: Any, per_term: bool) -> None:
        super().__init__(scorer, *settings)
        assert isinstance(scorer.objective, MultiObjective)
        terms = scorer.objective.get_terms(scorer.prepared)
        self.term_scorers = [term.scorer for term in terms]
        self.n_objectives = len(terms) if per_term else 1
        self.archive = pareto_fronts.ParetoArchive(len(terms))
        self._scale, self._max_members = _make_cost_scale(terms), scorer.objective.front_size
        self._factors = np.array([term.factor for term in terms])
        self._hypervolumes: list[HistoryPoint] = []

    def score_outputs(self, outputs: Output) -> Floats:
        return np.column_stack([scorer.score_batch(outputs) for scorer in self.term_scorers])

    def evaluate_for_optimizer(self, weights: Floats, to_beat: Floats | None = None) -> Floats:
        """Return losses that penalize every column, so that infeasible candidates are dominated."""
        if self.n_objectives == 1 or not self.remaining_budget or len(weights) == 0:
            return self.evaluate(weights)
        weights, values, violations = self.score_weights(weights)
        self.record_scores(weights, values, violations)
        columns = self._scale.compute_costs(values).T.copy()
        return np.column_stack([compute_losses(column, 1, violations) for column in columns])

    def record_scores(self, weights: Floats, scores: Floats, violations: Ints) -> Floats:
        with np.errstate(invalid="ignore"):  # The sum of opposite infinities is NaN.
            sums = (scores * self._factors).sum(axis=1)
        losses = super().record_scores(weights, sums, violations)
        archive, costs = self.archive, self._scale.compute_costs(scores)
        max_count = min(self._max_members, MAX_POPULATION_WEIGHTS // weights.shape[1])
        if archive.add_candidates(weights, costs, violations, max_count):
            self.hypervolume = self._scale.compute_hypervolume(archive.costs, archive.violation)
        violation = archive.violation if archive.weights else violations[0]
        if not self._hypervolumes or self._hypervolumes[-1][1:] != (self.hypervolume, violation):
            self._hypervolumes.append(HistoryPoint(self.n_evaluations, self.hypervolume, violation))
        return losses

    def build_front(
        self, results: list[ExactResult], label_all_rows: Callable[[ExactResult], Ints]
    ) -> tuple[ExactResult, ParetoFront]:
        """Return the non-dominated result with the lowest loss, and the front of `results`."""
        costs = self._scale.compute_costs(np.array([result.term_values for result in results]))
        violations = np.array([result.candidate.violation for result in results])
        losses, k = [result.candidate.loss for result in results], self.network.n_clusters
        indices, best = pareto_fronts.select_final_front(
            costs, violations, losses, self._max_members
        )
        members = []
        for result in (results[i] for i in indices):
            units, labels = compact_labels(label_all_rows(result), k)
            labels, (_, score, _, weights) = labels.astype(np.min_scalar_type(k)), result.candidate
            members.append(FrontMember(weights, units, labels, score, result.term_values))
        violation = int(violations[best])
        hypervolume = self._scale.compute_hypervolume(costs[indices], violation)
        last = HistoryPoint(self.n_evaluations, hypervolume, violation)
        history = replace_endpoints(self._hypervolumes, self._hypervolumes[0], last)
        objectives = tuple(scorer.objective for scorer in self.term_scorers)
        return results[best], ParetoFront(objectives, members, indices.index(best), history)


def compute_initial_partitions(
    baseline: Baseline, task: ClusteringTask, scorer: Scorer
) -> list[Ints]:
    """Return the baseline's partition and, for a `MultiObjective`, the front of those it scored.

    A search finds trade-offs near its initial partitions, but rarely a different cluster structure.
    """
    if not isinstance(scorer.objective, MultiObjective):
        return [compute_initial_labels(baseline, task)]
    recorded = deque[Ints](maxlen=_MAX_RECORDED_PARTITIONS)

    def record_partition(labels: Ints) -> float:
        recorded.append(labels.astype(np.int16))
        return task.loss(labels)

    initial = compute_initial_labels(baseline, replace(task, loss=record_partition))
    if not (partitions := [labels for labels in recorded if labels.min() >= 0]):
        return [initial]
    terms = scorer.objective.get_terms(scorer.prepared)
    values = [[term.scorer.score_partition(labels) for term in terms] for labels in partitions]
    costs = _make_cost_scale(terms).compute_costs(np.array(values))
    violations = np.array([scorer.compute_loss(0, row, task.size_bounds)[1] for row in partitions])
    indices = pareto_fronts.select_non_dominated(costs, violations, _MAX_INITIAL_PARTITIONS)
    # Aligned labels give an output unit the same meaning in both parents of a crossover.
    aligned = [align_labels(partitions[i], initial, task.k) for i in indices]
    return [initial, *(labels for labels in aligned if (labels != initial).any())]


def _make_cost_scale(terms: Sequence[ObjectiveTerm]) -> pareto_fronts.CostScale:
    factors = [term.scorer.objective.sign / term.scale for term in terms]
    return pareto_fronts.CostScale(factors, [term.reference_value for term in terms])
