"""`partita fit`: a single run."""

from pathlib import Path
from typing import Annotated, Any

import typer

from partita.cli.options import (
    Encode,
    FeatureWeights,
    Json,
    MetricName,
    PluginFiles,
    Scale,
    load_plugins,
    parse_setting,
)
from partita.cli.table_options import DataSource, add_reader_options
from partita.fitting import defaults
from partita.terminal.console import print_message
from partita_core.errors import InputError
lazy from partita.cli.fit_outputs import FitOutputs
lazy from partita.cli.fit_progress import show_compilation_progress, show_training_progress
lazy from partita.fit_workflow import FitWorkflow
lazy from partita.fitting.k_selection import resolve_criterion
lazy from partita.fitting.precompilation import precompile_kernels
lazy from partita.fitting.single_run import get_encoder_settings, make_method
lazy from partita.model_sources import resolve_start
lazy from partita.scoring.external_scores import describe_unscored_rows
lazy from partita.tables import (
    load_table,
    resolve_dataset,
)
lazy from partita.tables.encoder_settings import parse_encoders
lazy from partita.tables.sampling.loading import SamplingPolicy
lazy from partita.tables.scaling_summary import describe_scaling
lazy from partita.tables.weights import parse_feature_weights
lazy from partita.tracking import format_fit_command
lazy from partita_core.dataset import Table
lazy from partita_core.external_score import ExternalScore
lazy from partita_core.method import MethodConfig
lazy from partita_core.multi_objective import MultiObjective
lazy from partita_registry.registry import resolve


def _make_spec_option(help: str) -> Any:
    return typer.Option(metavar="SPEC", help=help)


@add_reader_options()
def fit_table(
    reader_options: dict[str, Any],
    source: DataSource,
    k: Annotated[
        str | None,
        typer.Option(
            "-k",
            "--clusters",
            metavar="K|2..12|auto",
            help="The number of clusters. By default the dataset's own, or auto.",
        ),
    ] = None,
    choose_by: Annotated[
        str, _make_spec_option("An index, such as ch, that selects k from one fit per k.")
    ] = "auto",
    objective: Annotated[
        list[str],
        _make_spec_option("The objective, such as db. Repeat the option for a Pareto front."),
    ] = [defaults.OBJECTIVE],  # noqa: B006  Typer copies it.
    select: Annotated[
        int | None, typer.Option(metavar="ROW", min=0, help="Use this member of the Pareto front.")
    ] = None,
    optimizer: Annotated[
        str, _make_spec_option("Such as 'de(population=60)'.")
    ] = defaults.OPTIMIZER,
    architecture: Annotated[
        str, _make_spec_option("Such as 'mlp(hidden=[16, 8])'. auto depends on the objective.")
    ] = defaults.ARCHITECTURE,
    start: Annotated[
        str,
        typer.Option(
            metavar="SPEC|MODEL",
            help="The baseline to pretrain on, random, or a model's file or MLflow URI to refit.",
        ),
    ] = defaults.START,
    budget: Annotated[
        int, typer.Option(metavar="N", help="The maximum number of evaluations.")
    ] = defaults.BUDGET,
    patience: Annotated[
        str,
        typer.Option(metavar="N|auto|none", help="Stop after this many steps without improvement."),
    ] = defaults.PATIENCE,
    search: Annotated[
        str,
        typer.Option(metavar="auto|hybrid|pure", help="pure: no restarts and no label moves."),
    ] = "auto",
    scale: Scale = defaults.SCALE,
    encode: Encode = None,
    feature_weights: FeatureWeights = None,
    metric: MetricName = defaults.METRIC,
    min_cluster_size: Annotated[
        str, typer.Option(metavar="N|auto", help="A row count, or a fraction such as 0.1.")
    ] = "auto",
    max_cluster_size: Annotated[
        str, typer.Option(metavar="N|none", help="A row count, or a fraction such as 0.4.")
    ] = "none",
    max_rows: Annotated[
        str, typer.Option(metavar="N|auto|none", help="Train on a sample; all rows get a label.")
    ] = "auto",
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the rows with a cluster column.")
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the model.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plot the clusters: .png, .svg or .pdf.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add rules, representative rows and stability.")
    ] = False,
    report_path: Annotated[
        Path | None, typer.Option("--report", metavar="FILE", help="Write the explanation as HTML.")
    ] = None,
    alternatives: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="List N different segmentations, this one included."),
    ] = None,
    alternative_k: Annotated[
        str | None, typer.Option(metavar="K|2..12", help="Their k. By default that of this fit.")
    ] = None,
    use_alternative: Annotated[
        int, typer.Option(metavar="INDEX", min=0, help="Use this one for all the outputs.")
    ] = 0,
    resamples: Annotated[
        int, typer.Option(metavar="N", min=0, help="Refits that measure stability; 0 skips it.")
    ] = defaults.RESAMPLES,
    score: Annotated[
        list[str] | None,
        _make_spec_option("Also print this external score, such as ami. May be repeated."),
    ] = None,
    plugin: PluginFiles = None,
    track: Annotated[bool, typer.Option(help="Log the run to MLflow.")] = True,
    experiment: Annotated[
        str | None, typer.Option(metavar="NAME", help="The MLflow experiment.")
    ] = None,
    projection: Annotated[
        bool, typer.Option(help="Store a 2D projection of averaged rows with the run.")
    ] = True,
    project_rows: Annotated[
        bool,
        typer.Option("--project-rows", help="Project individual rows, which discloses them."),
    ] = False,
    json: Json = False,
) -> None:
    """Cluster a table, and compare the result with k-means."""

    load_plugins(plugin)
    limits = parse_setting(patience), parse_setting(min_cluster_size), parse_setting(max_rows)
    objectives = objective if len(objective) > 1 else objective[0]
    method = make_method(
        objectives,
        optimizer,
        architecture,
        resolve_start(start),
        budget,
        *limits,
        scale=scale,
        search=search,
        metric=metric,
        max_cluster_size=parse_setting(max_cluster_size),
        encoders=parse_encoders(encode),
    )
    if select is not None and not isinstance(method.objective, MultiObjective):
        raise InputError("--select requires a Pareto front. Pass --objective twice or more.")
    criterion = resolve_criterion(choose_by)
    outputs = FitOutputs(
        scores=[resolve(ExternalScore, spec) for spec in score or []],
        dataset=resolve_dataset(source, **reader_options),
        out=out,
        save=save,
        plot=plot,
        report_path=report_path,
        explain=explain,
        resamples=resamples,
        alternatives=alternatives,
        alternative_k=alternative_k,
        use_alternative=use_alternative,
        track=track,
        projection="rows" if projection and project_rows else projection,
        json=json,
    )
    outputs.check_options(start, plugin or [])
    table = _load_training_table(method, outputs, feature_weights)
    with show_compilation_progress():
        workflow = FitWorkflow(
            method, table, tracked=track, experiment=experiment, saved=bool(save)
        )
    print_message(*describe_scaling(workflow.scaled))
    n_clusters = _get_default_k(table, has_criterion=bool(criterion)) if k is None else k
    with show_training_progress(method.objective.name, budget) as (progress, report):
        result = workflow.train(
            n_clusters,
            seed,
            front_row=select,
            criterion=criterion,
            progress=progress,
            report=report,
        )
    workflow.emit_warnings()
    command = ""
    if track or outputs.uses_alternatives:
        arguments = outputs.dataset, method, result.k, seed, plugin or [], select
        command = format_fit_command(*arguments, feature_weights=table.feature_weights)
    outputs.write_all(workflow, command)


def _load_training_table(
    method: MethodConfig, outputs: FitOutputs, feature_weights: list[str] | None
) -> Table:
    precompile_kernels(method.objective)  # Overlaps with reading the table.
    table = load_table(
        outputs.dataset,
        parse_feature_weights(feature_weights),
        get_encoder_settings(method),
        SamplingPolicy.from_methods([method]),
    )
    outputs.check_table(table)
    print_message(*table.notes, *describe_unscored_rows(table))
    return table


def _get_default_k(table: Table, *, has_criterion: bool) -> int | str:
    if has_criterion or not table.k:
        return "auto"
    print_message(f"The dataset declares k = {table.k}. Pass -k auto to select it.")
    return table.k
