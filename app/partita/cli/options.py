"""Options that several commands share."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

lazy from partita_registry.registry import registry

PluginFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin", metavar="FILE.py", help="A Python file of components. May be repeated."
    ),
]
ModelSource = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A model's file or package, runs:/RUN_ID, models:/NAME/VERSION or models:/NAME@ALIAS.",
    ),
]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Run the plugins that a packaged model contains.")
]
SchedulerAddress = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")
]
Scale = Annotated[
    str,
    typer.Option(metavar="SPEC", help="The scaler: auto, standard, none, robust, unit, pca."),
]
MetricName = Annotated[
    str, typer.Option(metavar="NAME", help="The distance: euclidean, manhattan, cosine or gower.")
]
Encode = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=SPEC",
        help="A column's encoder, such as review=tfidf, or none. May be repeated.",
    ),
]
FeatureWeights = Annotated[
    list[str] | None,
    typer.Option(
        "--feature-weights", metavar="A=3,B=0.5", help="Weights of columns; the others have 1."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def parse_setting(text: str) -> Any:
    """Return a number, None for "none", or the lowercase text. The consumer validates it."""
    normalized = text.strip().lower()
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(normalized)
    return None if normalized == "none" else normalized


def load_plugins(files: list[Path] | None) -> None:
    """Register the components that each of `files` defines."""
    for file in files or []:
        registry.load_file(file)
