"""The summary that `partita fit` prints, as text or as JSON."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from partita.cli.front_summary import front_to_json, print_front
from partita.cli.kmeans_comparison import compute_kmeans_labels
from partita.fitting.defaults import SCALE, SUMMARY_INDICES, SUMMARY_SCORES
from partita.fitting.single_run import RunResult
from partita.fitting.weighted_fit import sum_fit_weights
from partita.interpretation.contrasts import FeatureContrasts
from partita.interpretation.evidence_table import build_evidence_rows, explain_evidence
from partita.interpretation.profiles import TRAIT_LEGEND, ClusterProfile, build_profiles
from partita.scoring.external_scores import (
    compute_external_scores,
    get_built_in_scores,
    get_score_key,
)
from partita.scoring.scores import compute_index_value
from partita.tables.sampling.loading import SampledTable, count_source_rows
from partita.tables.scaling_summary import describe_columns
from partita.terminal.console import print_json, print_table
from partita_core.evidence import Evidence
from partita_core.external_score import ExternalScore
from partita_core.metric import Metric
from partita_core.objective import Objective
from partita_core.scaled_table import ScaledTable, select_scaler
from partita_core.scaler import Scaler
from partita_numerics.arrays import Floats, Ints
from partita_registry.registry import resolve
lazy from partita.cli.fit_topics import print_topics, topics_to_json
lazy from partita.cli.fit_transitions import print_transitions, transitions_to_json
lazy from partita.fitting.guided_fit import describe_constraints
lazy from partita.interpretation.explanation import Explanation
lazy from partita.interpretation.topics import Topic, describe_topics, has_only_texts
lazy from partita.prediction.stream_labeler import LabelCounts
lazy from partita.tracking.record_builder import build_index_keys

_BAR_WIDTH = 24


@dataclass(frozen=True)
class FitSummary:
    """A run's scores beside those of k-means, and its cluster profiles."""

    run: RunResult
    scaled: ScaledTable
    indices: dict[str, tuple[float, float]]
    """By spec: the value for the network, and for k-means."""
    external: dict[str, tuple[float, float]]
    captions: dict[str, str]
    profiles: list[ClusterProfile]
    sizes: Floats | None
    """The clusters' sizes, if they are not their row counts in `scaled`."""
    whole_table_metrics: dict[str, float]
    """If `scaled` is a sample and all rows were labeled: external scores and extreme sizes."""

    @cached_property
    def topics(self) -> dict[int, list[Topic]]:
        """For a model with keywords, the topics at each level."""
        return describe_topics(
            self.run.fit.model, self.scaled.table, self.run.fit.labels, self.sizes
        )


def summarize_run(
    run: RunResult,
    scaled: ScaledTable,
    extra_scores: Sequence[ExternalScore] = (),
    counts: LabelCounts | None = None,
) -> FitSummary:
    """Fit k-means with the same k and seed, and score both partitions.

    `counts` are those of the table of which `scaled` is a sample.
    """
    data, table, metric = scaled.view, scaled.table, run.method.metric
    kmeans = compute_kmeans_labels(run, data)
    partitions: list[Ints] = [run.fit.labels, kmeans]
    indices, captions = {}, {}
    objectives = [run.method.objective, *_get_summary_indices(metric)]
    objectives = [candidate for candidate in objectives if candidate.needs != "layers"]
    for spec, objective in {objective.to_spec(): objective for objective in objectives}.items():
        index = objective.comparable_up_to(max(run.k, 2))  # The network may have fewer clusters.
        network_score, kmeans_score = (
            compute_index_value(index, data, labels) for labels in partitions
        )
        indices[spec] = network_score.value, kmeans_score.value
        direction = "lower" if objective.direction == "min" else "higher"
        row_count = metric.limit_rows(objective.max_rows)
        sample = f", on {row_count:,} rows" if network_score.is_sampled else ""
        captions[spec] = f"{metric.qualify(spec)} ({direction} is better{sample})"
    scores = [*(resolve(ExternalScore, name) for name in SUMMARY_SCORES), *extra_scores]
    network_scores, kmeans_scores = (
        compute_external_scores(table, labels, run.k, scores) for labels in partitions
    )
    external = {name: (network_scores[name], kmeans_scores[name]) for name in network_scores}
    for score in extra_scores:
        suffix = " (lower is better)" * (score.direction == "min")
        captions[get_score_key(score)] = score.to_spec() + suffix
    ids = run.fit.model.cluster_ids.tolist()
    sizes = counts.sizes.astype(float) if counts else sum_fit_weights(scaled, run.fit)
    profiles = build_profiles(
        FeatureContrasts(table, run.fit.labels, run.fit.model.cluster_ids.tolist()),
        ids=ids,
        weight_sums=sizes,
    )
    whole_table_metrics = {
        get_score_key(score): float(score.score(counts.contingency))
        for score in [*get_built_in_scores(), *extra_scores]
        if counts and counts.contingency
    } | (counts.size_metrics if counts else {})
    return FitSummary(
        run, scaled, indices, external, captions, profiles, sizes, whole_table_metrics
    )


def _get_summary_indices(metric: Metric) -> list[Objective]:
    indices = (resolve(Objective, spec) for spec in SUMMARY_INDICES)
    return [index for index in indices if metric.is_supported(index)]


def compute_metrics(summary: FitSummary) -> dict[str, float]:
    """Return the MLflow metrics: all external scores, and indices as printed and as in a study.

    Runs whose objectives use different scalers can be compared only on the latter.
    """
    run, scaled, labels = summary.run, summary.scaled, summary.run.fit.labels
    metric = run.method.metric
    indices = {index.to_spec(): index for index in _get_summary_indices(metric)}
    printed = indices | {run.method.objective.to_spec(): run.method.objective}
    scores = [(printed[spec], scaled, value) for spec, (value, _) in summary.indices.items()]
    scaler = select_scaler(scaled.table, resolve(Scaler, SCALE), None, metric)
    if scaler != scaled.scaling.scaler:
        common = ScaledTable(scaled.table, scaler, metric)
        for index in indices.values():
            scores.append((index, common, compute_index_value(index, common.view, labels).value))
    metrics = compute_external_scores(scaled.table, labels, run.k)
    metrics |= {name: value for name, (value, _) in summary.external.items()}
    for index, table, value in scores:
        metrics |= dict.fromkeys(build_index_keys(index, table, labels, max(run.k, 2)), value)
    return metrics | summary.whole_table_metrics


def format_headline(summary: FitSummary) -> str:
    table, clusters = summary.scaled.source, _format_count(len(summary.run.fit.sizes), "cluster")
    rows, columns = (
        _format_count(count_source_rows(table), "row"),
        _format_count(len(table.columns), "column"),
    )
    headline = f"{clusters} in {rows} of {columns}."
    if isinstance(table, SampledTable):
        headline += (
            " Their sizes refer to all rows, and all other statistics to a sample of "
            f"{table.X.shape[0]:,}."
        )
    counts = summary.run.fit.model.provenance.get("constraints")
    return f"{headline} {describe_constraints(counts)}" if counts else headline


def print_summary(summary: FitSummary, explanation: Explanation | None) -> None:
    fit, n_rows = summary.run.fit, summary.scaled.table.X.shape[0]
    if summary.run.evidence:
        _print_evidence(summary.run.evidence)
    print(format_headline(summary))
    if description := fit.model.provenance.get("description"):
        print(description)
    if fit.n_start_evaluations:
        print(f"Initialization scored {_format_count(fit.n_start_evaluations, 'partition')}.")
    if fit.n_evaluations:
        sample = f" on a sample of {fit.n_training_rows:,} rows" * (fit.n_training_rows < n_rows)
        name, start = summary.run.method.objective.to_spec(), f"{fit.start_score:.4g}"
        change = f"changed {name} from {start} to {fit.score:.4g}"
        if fit.front:  # The selected member's combined score may be worse than the initial one.
            change = f"found a front of {_format_count(len(fit.front.members), 'network')}"
        elif fit.score == fit.start_score:
            change = f"found no better {name} than the initial {start}"
        print(f"Training {change} in {_format_count(fit.n_evaluations, 'evaluation')}{sample}.")
    print()
    if summary.run.transitions:
        print_transitions(summary.run.transitions)
    if fit.front:
        print_front(fit.front)
    if explanation:
        print(explanation)
    elif fit.model.topics and has_only_texts(fit.model):
        print_topics(summary.topics)
        print("For more texts and the stability, add --explain or --report FILE.html.")
    else:
        if fit.model.topics:
            print_topics(summary.topics)
            print()
        _print_profiles(summary.profiles)
    print()
    scores = summary.indices | summary.external
    rows = [(summary.captions.get(name, name), *values) for name, values in scores.items()]
    print_table(["Score of the labels", "Network", "k-means"], rows)
    if summary.external and (whole := summary.whole_table_metrics):
        values = (f"{name} {whole[name]:.4g}" for name in summary.external)
        print(f"The network's external scores on all rows: {', '.join(values)}.")


def _print_profiles(profiles: list[ClusterProfile]) -> None:
    lines = [
        (profile.cluster, f"{profile.size:,} ({profile.share:.1%})", _format_traits(profile))
        for profile in profiles
    ]
    print_table(
        ["Cluster", "Rows", "Distinguishing features (median vs other rows)"], lines, text_columns=3
    )
    if any(trait.level == "mixed" and not trait.is_share for p in profiles for trait in p.traits):
        print(TRAIT_LEGEND)
    print("For rules, representative rows and stability, add --explain or --report FILE.html.")


def _format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _format_traits(profile: ClusterProfile) -> str:
    return "\n".join(map(str, profile.traits)) or "none"


def _print_evidence(evidence: Evidence) -> None:
    lines = [
        (row.title, "#" * round(1 + (_BAR_WIDTH - 1) * row.bar_length), *row.values)
        for row in build_evidence_rows(evidence)
    ]
    print_table(["k", "Evidence", "Support", *evidence.measures], lines, text_columns=2)
    print(*(textwrap.fill(line, 100) for line in explain_evidence(evidence)), "", sep="\n")


def print_summary_json(
    summary: FitSummary,
    run_id: str | None,
    explanation: Explanation | None,
    alternatives: list[dict[str, Any]],
) -> None:
    run, fit, table = summary.run, summary.run.fit, summary.scaled.source
    scores = summary.indices | summary.external
    print_json(
        {
            "rows": count_source_rows(table),
            **({"sample_rows": table.X.shape[0]} if isinstance(table, SampledTable) else {}),
            "features": [
                name
                for column in table.columns
                for name in ([column.name] if column.is_encoded else column.features)
            ],
            "left_out": list(table.excluded_columns),
            "columns": describe_columns(summary.scaled),
            "n_clusters": len(fit.sizes),
            "cluster_ids": fit.model.cluster_ids.tolist(),
            "sizes": [profile.size for profile in summary.profiles],
            "profiles": [asdict(profile) for profile in summary.profiles],
            **({"topic_levels": topics_to_json(summary.topics)} if fit.model.topics else {}),
            **({"explanation": explanation.to_json()} if explanation else {}),
            **({"explanation_warning": explanation.warning} if explanation else {}),
            **({"explanation_summary": explanation.summary} if explanation else {}),
            **({"transitions": transitions_to_json(run.transitions)} if run.transitions else {}),
            **({"constraints": fit.model.provenance["constraints"]} if table.constraints else {}),
            **({"alternatives": alternatives} if alternatives else {}),
            "evidence": run.evidence and {**asdict(run.evidence), "clear": run.evidence.clear},
            "objective": run.method.objective.to_spec(),
            "metric": run.method.metric.name,
            **({"front": front_to_json(fit.front)} if fit.front else {}),
            "score": fit.score,
            "start_score": fit.start_score,
            "evaluations": fit.n_evaluations,
            "start_evaluations": fit.n_start_evaluations,
            "training_rows": fit.n_training_rows,
            "seconds": run.seconds,
            "run_id": run_id,
            "indices": {spec: values[0] for spec, values in summary.indices.items()},
            **{
                name: summary.whole_table_metrics.get(name, values[0])
                for name, values in summary.external.items()
            },
            "kmeans": {name: values[1] for name, values in scores.items()},
        }
    )
