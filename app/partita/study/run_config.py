"""The jobs of a study: train a network or run a baseline, and score stored labels."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from partita.fitting.clock import clock
from partita.fitting.k_selection import choose_k
from partita.fitting.single_run import execute_run, run_baseline
from partita.fitting.weighted_fit import get_source_labels, inherit_feature_weights
from partita.scoring.external_scores import LabelComparison, compute_external_scores
from partita.scoring.scores import compute_index_value
from partita.study.reported_scores import ReportedScore, add_score_values
from partita.study.shared_table import SharedTable
from partita.study.worker_job import WorkerJob
from partita.tracking import record_builder, schema
from partita.tracking.projection import ProjectionDetail
from partita.tracking.record import OutboxRecord
from partita.tracking.record_builder import get_component_params
from partita_core.baseline import Baseline
from partita_core.method import MethodConfig
from partita_core.metric import EUCLIDEAN, Metric
from partita_core.objective import Objective
from partita_numerics.arrays import Ints
lazy from partita.tables.constraints import get_constraint_params


class ReportedIndex(NamedTuple):
    """An index on which all runs are scored, with its table column and its identity."""

    column: str
    objective: Objective
    digest: str
    metric: Metric = EUCLIDEAN

    @property
    def name(self) -> str:
        """The spec of the index, followed by the metric unless it is Euclidean."""
        return self.metric.qualify(self.objective.to_spec())


@dataclass(frozen=True, eq=False)
class RunConfig(WorkerJob):
    """One run of a study: a method or a baseline on one dataset, with one k and one seed."""

    data: SharedTable
    k: int | str
    """The number of clusters, or a string that selects it: "auto" or a range."""
    seed: int
    title: str
    method: MethodConfig
    baseline: Baseline | None
    """If set, it runs instead of `method`, with that method's scaler and size bounds."""
    criterion: Objective | None
    """The index that selects k, or None for "auto"."""
    indices: tuple[ReportedIndex, ...]
    dataset_params: dict[str, Any]
    command: str | None
    largest_k: int
    """The largest k among the runs whose scores must be comparable with this run's."""
    plot_detail: ProjectionDetail | None = None

    def get_params(self) -> dict[str, Any]:
        """Return the run's MLflow parameters."""
        params = {**self.dataset_params, "dataset": self.data.name, "k": self.k, "seed": self.seed}
        params |= {"method": self.title, **get_component_params("scale", self.method.scaler)}
        params["metric"] = self.method.metric.name
        params |= record_builder.get_encoder_params(self.method)
        params |= record_builder.get_weight_params(
            inherit_feature_weights(self.method, self.data.get_variant(self.method).table)
        )
        if isinstance(self.k, str):
            params |= {"choose_by": "auto", "choose_by.name": "auto"}
            params |= get_component_params("choose_by", self.criterion) if self.criterion else {}
        if self.baseline is None:
            if self.data.table.constraints:
                params |= get_constraint_params(self.data.table)
            return params | record_builder.get_method_params(self.method)
        params["min_cluster_size"] = self.method.min_cluster_size
        if self.method.max_cluster_size:
            params["max_cluster_size"] = self.method.max_cluster_size
        return params | get_component_params("baseline", self.baseline)

    def build_initial_record(self) -> OutboxRecord:
        tags = {schema.KIND_TAG: schema.BASELINE_KIND if self.baseline else schema.NETWORK_KIND}
        if self.command:
            tags[schema.COMMAND_TAG] = self.command
        name = record_builder.format_run_name(self.data.name, self.k, self.title, self.seed)
        return OutboxRecord(name, self.get_params(), tags=tags)

    def run(self) -> OutboxRecord:
        scaled = self.data.get_scaled(self.method, self.baseline)
        if baseline := self.baseline:

            def compute_labels(k: int) -> Ints:
                return run_baseline(baseline, self.method, scaled.view, k, self.seed)

            start_time = clock.now()
            k, evidence, labels = choose_k(
                self.method, scaled, self.k, self.criterion, compute_labels, lambda _: None
            )
            seconds, labels = clock.now() - start_time, get_source_labels(scaled, labels)
            record = record_builder.build_labels_record(labels, scaled, seconds)
            if self.method.has_explicit_bounds:
                bounds = self.method.compute_size_bounds(scaled.view.n_rows, k)
                record.metrics |= record_builder.get_size_metrics(bounds)
            if evidence and evidence.warning:
                record.tags[schema.WARNING_TAG] = evidence.warning
        else:
            method = make_comparable(self.method, self.k, self.largest_k)
            result = execute_run(method, scaled, self.k, self.seed, criterion=self.criterion)
            k, labels = result.k, record_builder.get_stored_labels(result.fit, scaled)
            record = record_builder.build_run_record(result, scaled, projection=False)
        initial = self.build_initial_record()
        record.name, record.params = initial.name, initial.params
        record_builder.add_cluster_plot(
            record, self.data.reporting_table.unweighted.view, self.plot_detail, labels
        )
        if isinstance(self.k, str):
            record.metrics["chosen_k"] = k
        record.metrics |= compute_external_scores(scaled.table, scaled.repeat_values(labels), k)
        for index in self.indices:
            _add_index_value(record, index, self.data, labels, self.largest_k)
        return replace(record, tags=record.tags | initial.tags)


@dataclass(frozen=True, eq=False)
class ScoringJob(WorkerJob):
    """Adds indices and external scores to a finished run, so that they need no retraining."""

    name: str
    run_id: str
    data: SharedTable
    labels: Ints
    indices: tuple[ReportedIndex, ...]
    largest_k: int
    external_scores: tuple[ReportedScore, ...]
    k: int

    def build_initial_record(self) -> OutboxRecord:
        return OutboxRecord(f"scoring {self.name}", amends=self.run_id)

    def run(self) -> OutboxRecord:
        record = self.build_initial_record()
        for index in self.indices:
            _add_index_value(record, index, self.data, self.labels, self.largest_k)
        if self.external_scores:
            scaled = self.data.reporting_table
            comparison = LabelComparison(scaled.table, scaled.repeat_values(self.labels), self.k)
            add_score_values(record, self.external_scores, comparison)
        return record


def make_comparable(method: MethodConfig, k: int | str, largest_k: int) -> MethodConfig:
    """Return `method` with an objective whose scores are comparable for all k up to `largest_k`.

    If k is chosen, the method is unchanged, so that it matches the estimator's.
    """
    if isinstance(k, str) or k == largest_k:
        return method
    return replace(method, objective=method.objective.comparable_up_to(largest_k))


def _add_index_value(
    record: OutboxRecord, index: ReportedIndex, data: SharedTable, labels: Ints, largest_k: int
) -> None:
    """Add the index's value to `record`. If the index raises, store NaN and the error message."""
    keys = [index.column]
    try:
        scaled = data.get_reporting_table(index.metric)
        labels = scaled.repeat_values(labels)
        keys = record_builder.build_index_keys(index.objective, scaled, labels, max(largest_k, 2))
        # Also with a single k, since a baseline may find another number of clusters.
        objective = index.objective.comparable_up_to(max(largest_k, 2))
        value, is_sampled = compute_index_value(objective, scaled.view, labels)
        note = schema.SAMPLED_NOTE if is_sampled else None
    except Exception as error:
        value, note = math.nan, f"{type(error).__name__}: {error}"
    record.metrics |= dict.fromkeys(keys, value)
    if keys[0] != index.column or record.amends:
        record.tags[schema.INDEX_METRIC_PREFIX + index.column] = keys[0]
    record.tags[schema.INDEX_CODE_PREFIX + index.column] = index.digest
    if note or record.amends:  # An update must also clear the previous note.
        record.tags[schema.INDEX_NOTE_PREFIX + index.column] = note or ""
