"""Builds the `OutboxRecord` of a training run or a baseline."""

import hashlib
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any, Literal

import numpy as np

from partita.fitting.front_selection import serialize_front
from partita.fitting.single_run import RunResult, get_method_settings
from partita.fitting.weighted_fit import get_source_labels
from partita.storage.model_file import serialize_model
from partita.tables.encoder_settings import describe_encoders
from partita.tables.sampling.loading import SampledTable
from partita.tracking import schema
from partita.tracking.cluster_svg import render_cluster_svg
from partita.tracking.curves import build_score_curve, serialize_history
from partita.tracking.labels_file import serialize_labels
from partita.tracking.mlmodel import get_signature_columns, has_named_clusters
from partita.tracking.projection import (
    ProjectionDetail,
    resolve_projection_detail,
    serialize_projection,
)
from partita.tracking.record import OutboxRecord
from partita.version import __version__
from partita_core.component import Component
from partita_core.data_view import DataView
from partita_core.dataset import Table
from partita_core.errors import InputError
from partita_core.method import MethodConfig
from partita_core.objective import Objective
from partita_core.scaled_table import ScaledTable
from partita_core.training import TrainingResult
from partita_numerics.arrays import Ints
from partita_numerics.size_bounds import SizeBounds
lazy from partita.fitting.guided_fit import hide_rare_names
lazy from partita.tables.constraints import get_constraint_params

GUIDED_SUFFIX = " (guided)"
"""Follows the method's name, wherever a run that used known labels or pairs is listed."""
_LIBRARIES = ["cma", "deap", "numba", "numpy", "pymoo", "scikit-learn", "scipy"]


def build_run_record(
    run: RunResult,
    scaled: ScaledTable,
    *,
    dataset: str = "data",
    scores: Mapping[str, float] | None = None,
    command: str | None = None,
    projection: bool | Literal["rows"] = True,
    public: bool = False,
    alternative: int | None = None,
) -> OutboxRecord:
    """Return the record of a trained network. It contains a digest of the rows, not the rows.

    `scores` holds additional metrics, such as "ari", and `command` reproduces the run. The
    projection and the plot show local averages, unless `public` is true or `projection` is "rows".
    `alternative` is the run's index among the alternatives of a fit.
    """
    method, counts = run.method, run.fit.model.provenance.get("constraints", {})
    fit = hide_rare_names(run.fit) if counts else run.fit
    labels = get_stored_labels(fit, scaled)
    record = build_labels_record(labels, scaled, run.seconds)
    title = format_method_name(method) + GUIDED_SUFFIX * bool(counts)
    record.name = format_run_name(dataset, run.k, title, run.seed)
    record.params = {"dataset": dataset, "k": run.k, "seed": run.seed}
    record.params |= get_method_params(method) | get_weight_params(scaled.source)
    if counts:
        record.params |= get_constraint_params(scaled.source)
    if alternative:
        record.name += f", alternative {alternative}"
        record.params["alternative"] = alternative
    record.metrics |= {
        "score": fit.score,
        "start_score": fit.start_score,
        "evaluations": fit.n_evaluations,
        "start_evaluations": fit.n_start_evaluations,
        **get_size_metrics(fit.size_bounds),
        "training_rows": fit.n_training_rows,
        **{f"objective.{name}": value for name, value in fit.details.items()},
        **{f"{kind}.{name}": counts[kind][name] for kind in counts for name in counts[kind]},
        **(scores or {}),
    }
    record.curves = {schema.SCORE_CURVE: build_score_curve(fit.history, method.budget)}
    record.files[schema.HISTORY_FILE] = serialize_history(fit.history)
    record.columns = get_signature_columns(fit.model)
    record.has_named_clusters = has_named_clusters(fit.model)
    if front := fit.front:
        record.metrics |= {"hypervolume": front.hypervolume, "front_size": len(front.members)}
        record.metrics[schema.FRONT_SCORE] = min(member.score for member in front.members)
        record.curves[schema.HYPERVOLUME_CURVE] = build_score_curve(front.history, method.budget)
        record.files[schema.FRONT_FILE] = serialize_front(front)
    if transitions := run.transitions:
        record.metrics["kept_fraction"] = transitions.kept_fraction
        record.files[schema.TRANSITIONS_FILE] = (
            transitions.to_frame().to_csv(lineterminator="\n").encode()
        )
    optional_tags = {schema.COMMAND_TAG: command, schema.WARNING_TAG: " ".join(run.warnings)}
    record.tags |= {
        schema.KIND_TAG: schema.NETWORK_KIND,
        schema.DIRECTION_TAG: method.objective.direction,
        schema.GRADIENT_TAG: fit.gradient,
        schema.TERMINATION_TAG: fit.termination_reason,
        **{name: value for name, value in optional_tags.items() if value},
    }
    try:
        record.files[schema.MODEL_FILE] = serialize_model(fit.model)
    except InputError as error:  # Log the run without its model.
        record.tags[schema.WARNING_TAG] = " ".join([*run.warnings, f"No model is stored: {error}"])
    detail = resolve_projection_detail(projection, public=public)
    view = scaled.unweighted.view
    if detail and (points := serialize_projection(view, detail, clusters={"cluster": labels})):
        record.files[schema.PROJECTION_FILE] = points
    add_cluster_plot(record, view, detail, labels)
    return record


def get_stored_labels(fit: TrainingResult, scaled: ScaledTable) -> Ints:
    """Return each row's cluster ID or, if the IDs are names, its index in `cluster_ids`."""
    labels = get_source_labels(scaled, fit.labels, fit.model)
    return labels if fit.model.cluster_ids.dtype == object else fit.model.get_ids(labels)


def get_weight_params(table: Table) -> dict[str, Any]:
    """Return MLflow parameters for any weights. Those of the rows appear only as a digest."""
    params: dict[str, Any] = {}
    if feature_weights := table.feature_weights:
        params["feature_weights"] = repr(feature_weights)
    if (weights := table.sample_weight) is not None:
        params["sample_weight"] = f"sha256:{hashlib.sha256(weights.tobytes()).hexdigest()[:16]}"
    return params


def build_index_keys(
    index: Objective, scaled: ScaledTable, labels: Ints, largest_k: int
) -> list[str]:
    """Return the metric keys of `index.comparable_up_to(largest_k)` for `labels` on `scaled`.

    The first key is the most specific. If `labels` has `largest_k` clusters, the value is also
    that of `index` itself, whose key follows.
    """
    indices = [index.comparable_up_to(largest_k)]
    if len(np.unique(labels[labels >= 0])) == largest_k:
        indices.append(index)
    return [build_index_key(index, scaled) for index in indices]


def build_index_key(index: Objective, scaled: ScaledTable) -> str:
    """Return a key that names the index, its options, and a non-default distance or scaler."""
    scaler = scaled.scaling.scaler
    suffix = "" if scaler.to_spec() == "standard" else f".{scaler.name}"
    if scaler.to_spec() != scaler.name:  # A spec with options can exceed MLflow's key length.
        suffix += "_" + hashlib.sha256(scaler.to_spec().encode()).hexdigest()[:8]
    return schema.format_index_key(scaled.view.metric.qualify(index.to_spec())) + suffix


def add_cluster_plot(
    record: OutboxRecord, data: DataView, detail: ProjectionDetail | None, labels: Ints
) -> None:
    """Add a plot titled `record.name`, unless `detail` is None or `data` has no points."""
    if detail and (svg := render_cluster_svg(data, detail, labels, record.name)):
        record.files[schema.PLOT_FILE], record.tags[schema.PLOT_DETAIL_TAG] = svg, detail


def build_labels_record(labels: Ints, scaled: ScaledTable, seconds: float) -> OutboxRecord:
    """Return a record with the fields common to networks and baselines."""
    repeated = scaled.repeat_values(labels)
    sizes = np.unique_counts(repeated[repeated >= 0]).counts
    sample = scaled.source if isinstance(scaled.source, SampledTable) else None
    return OutboxRecord(
        name="",
        metrics={
            "seconds": seconds,
            "n_clusters": len(sizes),
            "smallest_cluster": int(sizes.min()) if len(sizes) else 0,
            "largest_cluster": int(sizes.max(initial=0)),
            "noise_share": float(np.mean(repeated < 0)),
            **(
                {"sample_rows": len(labels), "source_rows": sample.total_row_count}
                if sample
                else {}
            ),
        },
        tags={schema.DATA_DIGEST_TAG: scaled.digest, **_get_version_tags()},
        files={
            schema.LABELS_FILE: serialize_labels(labels, sample.file_indices if sample else None)
        },
        rows=len(labels),
        seconds=seconds,
    )


def get_size_metrics(bounds: SizeBounds) -> dict[str, int]:
    """Return the size bounds in rows as MLflow metrics."""
    return {"floor": bounds.min_size} | (
        {"max_size": bounds.max_size} if bounds.has_maximum else {}
    )


def format_method_name(method: MethodConfig) -> str:
    """Return a name such as "db + de + mlp", with "from kmeans" for a non-random `start`."""
    names = [
        component.to_spec()
        for component in (method.objective, method.optimizer, method.architecture)
    ]
    start = f" from {method.start.to_spec()}" if method.start else ""
    return method.metric.qualify(" + ".join(names) + start)


def format_run_name(dataset: str, k: int | str, method: str, seed: int) -> str:
    return f"{dataset} k={k}: {method}, seed {seed}"


def get_method_params(method: MethodConfig) -> dict[str, Any]:
    """Return the settings and component options of `method` as MLflow parameters."""
    params = get_method_settings(method) | {"metric": method.metric.name}
    params |= get_encoder_params(method)
    for role in ("objective", "optimizer", "architecture", "start"):
        if component := getattr(method, role):
            params |= get_component_params(role, component)
    return params | get_component_params("scale", method.scaler)


def get_encoder_params(method: MethodConfig) -> dict[str, str]:
    """Return the parameter `encoders`, if the method has any."""
    return {"encoders": describe_encoders(method.encoders)} if method.encoders else {}


def get_component_params(role: str, component: Component) -> dict[str, Any]:
    """Return the spec, name and options (with defaults) of `component`, keyed by `role`."""
    options = {f"{role}.{name}": value for name, value in component.get_options().items()}
    return {role: component.to_spec(), f"{role}.name": component.name, **options}


@cache
def _get_version_tags() -> dict[str, str]:
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    return {
        "version.partita": __version__,
        "version.python": platform.python_version(),
        "version.libraries": libraries,
    }
