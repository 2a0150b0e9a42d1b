"""The search on one view: the optimizer alone, or followed by rounds that escape its optimum.

If the objective needs only labels, a round searches partitions directly, and refits the network to
the best. Otherwise it pretrains the network on a new partition, and restarts the optimizer there.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import count

import numpy as np

from partita_core.evaluation import HistoryPoint
from partita_core.method import MethodConfig
from partita_core.search_loop import Stepper, TerminationReason, WeightSampler, run_optimizer
from partita_core.size_limits import group_identical_rows
from partita_numerics.arrays import Floats, Ints
lazy from partita_numerics.bounded_partitions import fit_bounded_kmeans
lazy from partita_numerics.label_matching import align_labels
lazy from partita_numerics.label_search import LabelSearch, is_improvement, sample_partition

_MIN_ROUND_BUDGET = 500  # The optimizer gets a smaller remaining budget.
_REFIT_BUDGET = 100  # Reserved for the refitted network, and for the optimizer to correct it.
_MAX_LABEL_SEARCH_VALUES = 50_000_000  # It holds about k + 300 values per row.
# A round's steps in label space grow with its number, so that a large budget also searches deeper.
_ROUND_STEPS, _MAX_ROUND_STEPS = 30, 120
# Label moves gain more per evaluation, so the optimizer's turns between them are short.
_SHORT_STALLED_STEPS, _MAX_TURN_FRACTION = 5, 0.2
# The spanning tree serves indices that single rows decide, and those are not searched on samples.
_MAX_TREE_ROWS, _MAX_SAMPLE_TREE_ROWS = 4_000, 500
_STALLED_STEPS = 150  # Ends a full turn of the optimizer if `patience` is None.


def run_search(
    method: MethodConfig,
    stepper: Stepper,
    sampler: WeightSampler,
    progress: Callable[[HistoryPoint], None] | None,
    *,
    is_sample: bool = False,
) -> TerminationReason:
    """Search within the evaluator's budget. With `is_sample`, the result must generalize."""
    evaluator = stepper.evaluator
    evaluator.evaluate(sampler.initial_weights[:1])
    evaluator.evaluate(sampler.initial_weights[1:])
    if method.search == "hybrid" and evaluator.remaining_budget >= _MIN_ROUND_BUDGET:
        return _HybridSearch(method, stepper, sampler, progress, is_sample).run()
    return run_optimizer(method, stepper, sampler, progress, method.patience)


class _HybridSearch:
    def __init__(
        self,
        method: MethodConfig,
        stepper: Stepper,
        sampler: WeightSampler,
        progress: Callable[[HistoryPoint], None] | None,
        is_sample: bool,
    ) -> None:
        self._method, self._stepper, self._sampler = method, stepper, sampler
        self._evaluator, self._task, self._progress = stepper.evaluator, sampler.task, progress
        self._step_count, architecture = 0, stepper.evaluator.architecture
        # An exact fit to the labels of a sample would mislabel other rows.
        self._fit_labels = architecture.imitate if is_sample else architecture.refit
        self._max_tree_rows = _MAX_SAMPLE_TREE_ROWS if is_sample else _MAX_TREE_ROWS
        is_small = self._task.data.n_rows * (self._task.k + 300) <= _MAX_LABEL_SEARCH_VALUES
        self._has_label_moves = method.objective.needs == "labels" and is_small

    def run(self) -> TerminationReason:
        """Run rounds until `patience` steps have passed since the last improving round began."""
        method, evaluator = self._method, self._evaluator
        self._run_turn(self._sampler, is_short=self._has_label_moves)
        reference_step = self._step_count
        for number in count(1):
            if evaluator.remaining_budget < _MIN_ROUND_BUDGET:
                break
            reference, first_step = evaluator.incumbents[-1], self._step_count
            if self._has_label_moves:
                self._search_labels(min(number * _ROUND_STEPS, _MAX_ROUND_STEPS))
            else:
                self._restart_optimizer()
            best = evaluator.incumbents[-1]
            if best.improves_on(reference, method.objective.least_gain):
                reference_step = first_step
            is_stalled = method.patience and self._step_count - reference_step >= method.patience
            if is_stalled and evaluator.remaining_budget and method.may_stop(best.violation):
                return "stalled"
        if not evaluator.remaining_budget:
            return "budget"
        return run_optimizer(method, self._stepper, self._resume(), self._report, method.patience)

    def _report(self, point: HistoryPoint) -> None:
        self._step_count += 1
        if self._progress:
            self._progress(point)

    def _resume(self) -> WeightSampler:
        """Return a sampler around the best network, against which progress is then measured."""
        best = self._evaluator.restart_best = self._evaluator.incumbents[-1]
        return self._sampler.restart_from(best.weights)

    def _run_turn(self, sampler: WeightSampler, *, is_short: bool) -> None:
        """Run the optimizer until it stalls. Its turn on a Pareto front is never short."""
        evaluator, max_evaluations = self._evaluator, None
        max_stalled_steps = self._method.patience or _STALLED_STEPS
        if is_short and not evaluator.term_scorers:
            max_stalled_steps = min(max_stalled_steps, _SHORT_STALLED_STEPS)
            max_evaluations = int(_MAX_TURN_FRACTION * evaluator.budget)
        if evaluator.remaining_budget:
            settings = self._report, max_stalled_steps, max_evaluations
            run_optimizer(self._method, self._stepper, sampler, *settings)

    def _sample_start(self, cluster_count: int) -> Ints:
        """Return a random k-means partition. With a maximum size, it has k feasible clusters."""
        task, X = self._task, self._task.data.X_normalized
        if not task.size_bounds.has_maximum:
            return sample_partition(X, cluster_count, task.rng)
        groups = task.data.shared(group_identical_rows)
        return fit_bounded_kmeans(X, task.k, task.size_bounds, groups, task.rng, restarts=1)

    def _restart_optimizer(self) -> None:
        task, evaluator = self._task, self._evaluator
        weights = evaluator.architecture.imitate(
            evaluator.network, task, self._sample_start(task.k)
        )
        if task.size_bounds.has_maximum:
            weights = self._sampler.project_to_bounds(weights)
        evaluator.begin_restart(weights)
        self._run_turn(self._sampler.restart_from(weights), is_short=False)

    def _search_labels(self, max_steps: int) -> None:
        evaluator, task, patience = self._evaluator, self._task, self._method.patience
        current = evaluator.compute_labels(evaluator.incumbents[-1].weights)
        max_steps = min(max_steps, patience or max_steps)
        budget = evaluator.remaining_budget - _REFIT_BUDGET
        may_stop = bool(patience) and not evaluator.incumbents[-1].violation
        last_step = self._step_count + max_steps  # A round that stops early counts in full.
        labels, loss = self._label_search.run(current, max_steps, budget, may_stop=may_stop)
        self._step_count = max(self._step_count, last_step)
        if is_improvement(loss, evaluator.incumbents[-1].loss):
            weights = self._fit_labels(
                evaluator.network, task, align_labels(labels, current, task.k)
            )
            evaluator.begin_restart(weights)
            if evaluator.restart_best.violation:
                evaluator.begin_restart(weights := self._sampler.project_to_bounds(weights))
            self._report(evaluator.get_progress())
            if is_improvement(loss, evaluator.restart_best.loss):
                # The network cannot represent the partition, so the optimizer takes over.
                self._run_turn(self._sampler.restart_from(weights), is_short=True)
                self._run_turn(self._resume(), is_short=False)
        elif not patience:
            self._run_turn(self._resume(), is_short=True)

    @cached_property
    def _label_search(self) -> LabelSearch:
        task, options = self._task, (self._sample_start, self._max_tree_rows)
        X = task.data.X_normalized
        return LabelSearch(X, task.k, task.min_size, self._evaluate_labels, task.rng, *options)

    def _evaluate_labels(self, labels: Ints, evaluation_count: int) -> Floats:
        evaluator = self._evaluator
        losses = evaluator.evaluate_labels(labels) if len(labels) else np.empty(0)
        evaluator.n_evaluations += evaluation_count - len(labels)
        self._report(evaluator.get_progress())
        return losses
