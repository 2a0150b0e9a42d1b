"""`partita score`: computes validity indices for existing labels."""

from typing import Annotated, Any

import typer
lazy import numpy as np

from partita.cli.options import (
    Encode,
    FeatureWeights,
    Json,
    MetricName,
    PluginFiles,
    Scale,
    load_plugins,
)
from partita.cli.table_options import CONSTRAINT_OPTIONS, DataSource, add_reader_options
from partita.fitting import defaults
from partita.terminal.console import print_json, print_message, print_table
from partita_core.errors import InputError, format_names
lazy from partita.scoring.scores import compute_index_value, require_multiple_clusters
lazy from partita.tables import load_table, resolve_dataset
lazy from partita.tables.class_labels import encode_classes
lazy from partita.tables.encoder_settings import (
    create_encoder_settings,
    parse_encoders,
    resolve_encoders,
)
lazy from partita.tables.sampling.loading import SampledTable, SamplingPolicy
lazy from partita.tables.scaling_summary import describe_scaling
lazy from partita.tables.weights import parse_feature_weights
lazy from partita_core.data_view import DataView
lazy from partita_core.metric import resolve_metric
lazy from partita_core.objective import Objective
lazy from partita_core.scaled_table import ScaledTable, select_scaler
lazy from partita_core.scaler import Scaler
lazy from partita_registry.registry import registry, resolve


@add_reader_options(exclude=CONSTRAINT_OPTIONS)
def score_table(
    reader_options: dict[str, Any],
    source: DataSource,
    index: Annotated[
        list[str] | None,
        typer.Option(
            "--index",
            "--objective",
            metavar="SPEC",
            help="Compute only this index. May be repeated.",
        ),
    ] = None,
    scale: Scale = defaults.SCALE,
    metric: MetricName = defaults.METRIC,
    encode: Encode = None,
    feature_weights: FeatureWeights = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Use all rows, even where an index is costly.")
    ] = False,
    plugin: PluginFiles = None,
    json: Json = False,
) -> None:
    """Print every index for the labels in a column.

    Columns are scaled as `fit` would for each index, or with --scale none not at all.
    """
    load_plugins(plugin)
    default_objectives = [
        entry.component_class
        for entry in registry.list_entries("objective")
        if not any(field.is_required() for field in entry.component_class.model_fields.values())
    ]
    objectives = [resolve(Objective, spec) for spec in index or default_objectives]
    objectives = [objective for objective in objectives if index or objective.needs != "layers"]
    scaler, distance = resolve(Scaler, scale), resolve_metric(metric)
    if not index and (omitted := [o.name for o in objectives if not distance.is_supported(o)]):
        print_message(f"Omitted, as defined only for Euclidean distance: {format_names(omitted)}.")
        objectives = list(filter(distance.is_supported, objectives))
    for objective in objectives:
        distance.require_support(objective)
    encoders = create_encoder_settings(resolve_encoders(parse_encoders(encode)))
    dataset = resolve_dataset(source, **reader_options)
    sampling = SamplingPolicy(exclusive_setting="--exact" if exact else None, is_for_scoring=True)
    rows = load_table(dataset, parse_feature_weights(feature_weights), encoders, sampling)
    rows = rows.repeat_rows(is_stored=False)
    print_message(*rows.notes)
    if rows.labels is None:
        raise InputError("The table has no label column. Pass --label COLUMN.")
    classes = encode_classes(rows.labels)
    is_unlabeled = classes < 0
    if is_unlabeled.any():
        print_message(
            f"Excluded {is_unlabeled.sum():,} rows ({is_unlabeled.mean():.1%}) with no label or -1."
        )
    labels = classes[~is_unlabeled]
    require_multiple_clusters(labels)
    if labels.max() == len(labels) - 1:
        raise InputError(
            f"All {len(labels):,} rows have distinct labels, so no index is defined. Check --label."
        )
    views: dict[str, tuple[DataView, DataView]] = {}  # Of all rows, and of the labeled ones.
    results = {}
    for objective in objectives:
        objective_scaler = select_scaler(rows, scaler, objective, distance)
        if objective_scaler.to_spec() not in views:
            scaled = ScaledTable(rows, objective_scaler, distance)
            for line in describe_scaling(scaled):
                print_message(f"For {objective.to_spec()}: {line}" if views else line)
            labeled_view = scaled.view.take(np.flatnonzero(~is_unlabeled))
            views[objective_scaler.to_spec()] = scaled.view, labeled_view
        full_view, labeled_view = views[objective_scaler.to_spec()]
        scored = (full_view, classes) if objective.counts_noise else (labeled_view, labels)
        result = compute_index_value(objective, *scored, exact=exact)
        result = result._replace(is_sampled=result.is_sampled or isinstance(rows, SampledTable))
        results[objective.to_spec()] = objective, result
    if sampled := [spec for spec, (_, result) in results.items() if result.is_sampled]:
        print_message(f"Computed on a sample (--exact uses all rows): {', '.join(sampled)}.")
    if json:
        print_json({spec: result.value for spec, (_, result) in results.items()})
        return
    lines = [
        (spec + " (sample)" * result.is_sampled, objective.direction, f"{result.value:.6g}")
        for spec, (objective, result) in results.items()
    ]
    print_table(["Index", "Best", "Value"], lines, text_columns=2)
