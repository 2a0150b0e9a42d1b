"""The tuner's job, which evaluates one setting on some problems and stores its losses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from partita.fitting.clock import clock
from partita.fitting.single_run import execute_run
from partita.study.worker_job import WorkerJob
from partita.tracking import schema
from partita.tracking.record import OutboxRecord
from partita.tracking.store import TrackedExperiment
from partita.tuning.problems import TuningProblem
from partita_core.evaluation import HistoryPoint
from partita_core.method import MethodConfig
from partita_core.objective import Direction
from partita_numerics.arrays import Floats, Ints

SNAPSHOT_COUNT = 10


class Losses(NamedTuple):
    """The losses of one setting, each averaged over the objectives."""

    snapshots: Floats
    """The mean over the problems, after each tenth of the budget."""
    problems: Floats
    """The final loss on each problem."""

    @property
    def mean(self) -> float:
        return float(self.snapshots[-1])

    @property
    def sort_key(self) -> tuple[float, float]:
        """Orders by final loss, and breaks ties by convergence speed."""
        return round(self.mean, 9), float(self.snapshots.mean())

    def concatenate(self, other: Losses) -> Losses:
        counts = [len(self.problems), len(other.problems)]
        snapshots = np.average([self.snapshots, other.snapshots], axis=0, weights=counts)
        return Losses(snapshots, np.concatenate([self.problems, other.problems]))


def compute_bounded_loss(
    step: HistoryPoint, direction: Direction, worst_loss: float = 1.0
) -> float:
    """Map a score v to v / (1 + |v|) if it is minimized, and to 1 minus that if maximized.

    For v >= 0 this is the paper's loss, in [0, 1]. A NaN score, or a violation of the minimum
    cluster size, gives `worst_loss`.
    """
    if step.shortfall or np.isnan(step.score):
        return worst_loss
    bounded = 1 / (1 + step.score) if step.score >= 0 else 2 - 1 / (1 - step.score)
    return 1 - bounded if direction == "min" else bounded


def compute_snapshot_points(budget: int) -> Ints:
    """Return the evaluation count at each tenth of `budget`."""
    return np.arange(1, SNAPSHOT_COUNT + 1) * budget // SNAPSHOT_COUNT


def compute_snapshots(history: Sequence[HistoryPoint], method: MethodConfig) -> Floats:
    """Return the loss at each snapshot point, independently of the population size."""
    evaluation_counts = [step.evaluations for step in history]
    step_indices = (
        np.searchsorted(evaluation_counts, compute_snapshot_points(method.budget), side="right") - 1
    )
    direction, lowest_score = method.objective.direction, np.fmin.reduce([s.score for s in history])
    # A maximized negative score has a loss of up to 2, and a failure must not rank above it.
    worst_loss = 1.0 if direction == "min" or lowest_score >= 0 else 2.0
    return np.array([compute_bounded_loss(history[i], direction, worst_loss) for i in step_indices])


@dataclass(frozen=True, eq=False)
class TrialJob(WorkerJob):
    """Runs one setting on `problems` with each objective."""

    params: dict[str, Any]
    methods: tuple[MethodConfig, ...]
    """One for each objective."""
    problems: tuple[TuningProblem, ...]
    stage: str
    """The key of the stored curves, whose presence marks the trial as finished."""
    metric: str
    """A second key for the mean loss, so that one MLflow column has it for all runs."""
    previous_losses: Losses | None
    """The losses on previous problems, which the result includes."""
    run_id: str | None
    """The setting's run, if it exists already."""

    def build_initial_record(self) -> OutboxRecord:
        name, tags = self.methods[0].optimizer.to_spec(), {schema.KIND_TAG: "setting"}
        return OutboxRecord(name, self.params, tags=tags, amends=self.run_id)

    def run(self) -> OutboxRecord:
        record, start_time = self.build_initial_record(), clock.now()
        snapshots = np.empty((len(self.problems), len(self.methods), SNAPSHOT_COUNT))
        for row, (data, k, seed) in zip(snapshots, self.problems, strict=True):
            for method_index, method in enumerate(self.methods):
                fit = execute_run(method, data.get_scaled(method), k, seed).fit
                row[method_index] = compute_snapshots(fit.history, method)
        losses = Losses(snapshots.mean(axis=(0, 1)), snapshots[:, :, -1].mean(axis=1))
        if self.previous_losses:
            losses = self.previous_losses.concatenate(losses)
        points = compute_snapshot_points(self.methods[0].budget).tolist()
        record.curves = {
            self.stage: list(zip(points, losses.snapshots.tolist(), strict=True)),
            _format_by_problem_key(self.stage): list(enumerate(losses.problems.tolist())),
        }
        record.metrics = {self.metric: losses.mean, f"{self.metric}_problems": len(losses.problems)}
        return replace(record, seconds=clock.now() - start_time)


def read_losses(experiment: TrackedExperiment, run_id: str, stage: str) -> Losses | None:
    """Return the run's stored losses for `stage`, or None if it has none."""
    # A repeated write stores each point twice, and a dict removes the duplicates.
    curves = [
        dict(experiment.get_metric_history(run_id, name))
        for name in (stage, _format_by_problem_key(stage))
    ]
    return Losses(*(np.array(list(curve.values())) for curve in curves)) if all(curves) else None


def _format_by_problem_key(stage: str) -> str:
    return f"{stage}_by_problem"
