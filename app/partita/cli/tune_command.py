"""`partita tune`: searches an optimizer's hyperparameters."""

from pathlib import Path
from typing import Annotated, Any

import typer

from partita.cli.options import Encode, MetricName, PluginFiles, load_plugins
from partita.storage.outputs import check_outputs, write_atomically
from partita.terminal.console import print_message
from partita_core.errors import InputError
lazy from partita import tuning
lazy from partita.cli.tune_summary import plot_best_settings, print_tuning
lazy from partita.tables.encoder_settings import parse_encoders
lazy from partita.tracking.store import translate_store_errors
lazy from partita_core.optimizer import Optimizer
lazy from partita_registry.registry import resolve

# The paper's 500 generations, at the eclectic GA's usual population size of 50.
_PAPER_SETTINGS = {"settings": 300, "problems": 32, "budget": 25_000}


def _make_option(metavar: str, help: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help)


def tune_optimizer(
    optimizer: Annotated[
        str, typer.Argument(help='Its spec. Options given there stay fixed: "de(population=50)".')
    ],
    objective: Annotated[
        list[str] | None, _make_option("SPEC", "May be repeated. By default sd, db and dunn.")
    ] = None,
    architecture: Annotated[str | None, _make_option("SPEC", "By default mlp.")] = None,
    metric: MetricName = "euclidean",
    encode: Encode = None,
    data: Annotated[
        list[str] | None,
        _make_option(
            "DATA", "A file or dataset to tune on. May be repeated. By default generated."
        ),
    ] = None,
    k: Annotated[
        int | None, _make_option("K", "Clusters, for data that declare none.", "-k")
    ] = None,
    settings: Annotated[int | None, _make_option("N", "Settings to try. By default 100.")] = None,
    problems: Annotated[int | None, _make_option("N", "Problems to solve. By default 16.")] = None,
    budget: Annotated[
        int | None, _make_option("N", "Evaluations for each. By default 5000.")
    ] = None,
    paper: Annotated[
        bool, typer.Option("--paper", help="The paper's scale: 300, 32 and 25000 for those three.")
    ] = False,
    halving: Annotated[
        bool, typer.Option("--halving", help="Use successive halving, at a fifth of the cost.")
    ] = False,
    fresh: Annotated[
        int | None, _make_option("N", "Problems to confirm on. By default 32.")
    ] = None,
    confirm_on: Annotated[
        list[str] | None, _make_option("DATA", "Also confirm on this table. May be repeated.")
    ] = None,
    seed: Annotated[int, _make_option("N", "The seed of the settings and the problems.")] = 0,
    name: Annotated[
        str | None, _make_option("NAME", "The MLflow experiment. By default tune-OPTIMIZER.")
    ] = None,
    plot: Annotated[
        Path | None,
        _make_option("FILE", "The top five: .png, .svg or .pdf. By default tune-NAME.png."),
    ] = None,
    jobs: Annotated[
        int | None, _make_option("N", "Parallel settings. By default one per core.")
    ] = None,
    scheduler: Annotated[str | None, _make_option("ADDRESS", "Run on this Dask cluster.")] = None,
    time_limit: Annotated[
        float | None, _make_option("SECONDS", "The timeout of one setting in one round.")
    ] = None,
    plugin: PluginFiles = None,
) -> None:
    """Search an optimizer's options for the best setting. Run it again to resume.

    Exits with 1 if any setting failed.
    """
    load_plugins(plugin)
    plot = plot or Path(f"tune-{resolve(Optimizer, optimizer).name}.png")
    if (image_format := plot.suffix[1:].lower()) not in ("png", "svg", "pdf"):
        raise InputError(f"--plot must end in .png, .svg or .pdf, but is {plot}.")
    check_outputs(plot)
    arguments: dict[str, Any] = {
        "objectives": objective,
        "architecture": architecture,
        "metric": metric,
        "encoders": parse_encoders(encode),
        "data": data,
    }
    arguments |= {
        "k": k,
        "settings": settings,
        "problems": problems,
        "budget": budget,
        "fresh": fresh,
    }
    arguments |= {"confirm_on": confirm_on, "halving": halving, "seed": seed, "name": name}
    arguments |= {"jobs": jobs, "scheduler": scheduler, "time_limit": time_limit}
    overrides = {option: value for option, value in arguments.items() if value is not None}
    try:
        result = tuning.tune(optimizer, **(_PAPER_SETTINGS | overrides if paper else overrides))
    except KeyboardInterrupt:
        print_message("Stopped. Finished rounds are kept. Rerun the command to resume.")
        raise
    print_tuning(result)
    image = plot_best_settings(result).render(image_format)
    with write_atomically(plot) as temporary_path:
        temporary_path.write_bytes(image)
    with translate_store_errors(result.experiment.uri):
        files = {f"top-five.{image_format}": image}
        result.experiment.get_artifacts(result.ranking[0].run).write(files)
    print_message(f"Top five: {plot}")
    if result.failed:
        print_message(f"{len(result.failed)} settings failed. Rerun the command to retry them.")
        raise typer.Exit(1)
