"""`partita benchmark`: compares a validity index with its rivals, and audits it."""

from pathlib import Path
from typing import Annotated

import typer

from partita.cli.options import MetricName, PluginFiles, SchedulerAddress, load_plugins
from partita.cli.report_command import ExportDirectory, make_slug
from partita.cli.run_command import JobCount, explain_interruption
from partita.storage.outputs import STANDARD_STREAM, check_outputs, make_directory
from partita.terminal.console import print_message
from partita.terminal.streams import print_file
from partita.tracking.schema import BENCHMARK_EXPERIMENT
lazy from partita.benchmark.runner import benchmark_index


def run_benchmark(
    index: Annotated[
        str, typer.Argument(metavar="INDEX", help="A built-in index, or one of --plugin.")
    ],
    plugin: PluginFiles = None,
    rival: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SPEC", help="Compare with this instead of all built-ins. May be repeated."
        ),
    ] = None,
    suite: Annotated[
        Path | None,
        typer.Option(
            metavar="DIRECTORY", help="Use these sets, in Gagolewski's layout, as the data."
        ),
    ] = None,
    dataset: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="Use this labeled dataset. May be repeated."),
    ] = None,
    replicates: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Generate N × 36 datasets; 6 is the full factorial. By default 1, or none with "
            "--suite or --dataset.",
        ),
    ] = None,
    rows: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The rows of a generated dataset, and the sample size for others. By default 240 "
            "if generated, 300 if bundled, and otherwise 2,000.",
        ),
    ] = None,
    scale: Annotated[
        str | None,
        typer.Option(
            metavar="SPEC", help="By default none for generated sets and --suite, else standard."
        ),
    ] = None,
    metric: MetricName = "euclidean",
    algorithm: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SPEC",
            help="A baseline whose partitions are the candidates. May be repeated. By default "
            "kmeans, ward and average_linkage; with --metric, pam and mst replace the first two.",
        ),
    ] = None,
    budget: Annotated[
        int | None, typer.Option(metavar="N", help="Evaluations per search. By default 1,200.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Of the algorithms and searches.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="By default INDEX-benchmark.html. - prints it."),
    ] = None,
    export: ExportDirectory = None,
    experiment: Annotated[
        str, typer.Option(metavar="NAME", help="The MLflow experiment.")
    ] = BENCHMARK_EXPERIMENT,
    jobs: JobCount = None,
    scheduler: SchedulerAddress = None,
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="For the run of one index on one dataset."),
    ] = None,
) -> None:
    """Compare a validity index with the built-in ones, audit it, and write a report.

    It is tested at choosing among partitions, at choosing k, and as the objective. Stored results
    are reused, so running it again resumes. Exits with 1 if any run failed.
    """
    load_plugins(plugin)
    out = out or Path(f"{make_slug(index, 50).strip('-_')}-benchmark.html")
    check_outputs(out, inputs=[*(plugin or []), *(dataset or [])])
    if export:
        make_directory(export)
    with explain_interruption():
        result = benchmark_index(
            index,
            rivals=rival,
            suite=suite,
            datasets=dataset or (),
            replicates=replicates,
            rows=rows,
            scale=scale,
            metric=metric,
            algorithms=algorithm,
            budget=budget,
            seed=seed,
            experiment=experiment,
            jobs=jobs,
            scheduler=scheduler,
            time_limit=time_limit,
        )
    if str(out) == STANDARD_STREAM:
        print_file(result.html)
    else:
        print(result)
        result.write_report(out)
        print_message("", f"Report: {out}")
    if export:
        result.export(export)
    if (result.failures["status"] != "finished").any():
        raise typer.Exit(1)
