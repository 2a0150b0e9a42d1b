"""`partita generate`: writes synthetic clustering problems to CSV files."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import pandas as pd

from partita.storage.outputs import STANDARD_STREAM, make_directory, write_atomically
from partita.terminal.console import print_message
from partita_core.errors import InputError
lazy from partita.study.study_file import MAX_STUDY_RUNS
lazy from partita_core.limits import require_within
lazy from partita_registry.registry import registry


def generate_datasets(
    k: Annotated[
        int | None, typer.Option("-k", help="Clusters. By default random, from 2 to 20.")
    ] = None,
    dimensions: Annotated[
        int | None, typer.Option(help="Columns. By default random, from 2 to 10.")
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(
            metavar="N[,N...]",
            help="Rows in every cluster, or in each one. By default random, from 20 to 40.",
        ),
    ] = None,
    separation: Annotated[
        float, typer.Option(help="0 lets clusters overlap, as in the paper. From 1, none do.")
    ] = 0.0,
    seed: Annotated[int, typer.Option(help="The first problem's seed.")] = 0,
    count: Annotated[
        int | None,
        typer.Option(min=1, help="Write this many problems to the directory --out."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The CSV file or, with --count, the directory. By default stdout."),
    ] = None,
) -> None:
    """Write random clustering problems as CSV.

    The true clusters are in the column `label`.
    """
    options = {
        "k": k,
        "dimensions": dimensions,
        "size": _parse_sizes(size),
        "separation": separation,
    }
    if out is None or str(out) == STANDARD_STREAM:
        if count is not None:
            raise InputError("--count writes several files. Pass their directory as --out.")
        _generate_frame(seed, options).to_csv(sys.stdout, index=False)
        return
    require_within(MAX_STUDY_RUNS, count or 1, "problems")
    for problem_seed in range(seed, seed + (count or 1)):
        frame = _generate_frame(problem_seed, options)
        path = out
        if count is not None:
            make_directory(out)
            path = out / f"generated-{problem_seed}.csv"
        with write_atomically(path) as temporary_path:
            frame.to_csv(temporary_path, index=False)
        cluster_count = frame["label"].nunique()
        print_message(
            f"{path}: {len(frame):,} rows, {frame.shape[1] - 1} columns, {cluster_count} clusters"
        )


def _parse_sizes(text: str | None) -> int | list[int] | None:
    if text is None:
        return None
    try:
        sizes = [int(token) for token in text.split(",")]
    except ValueError:
        raise InputError(
            f"--size takes whole numbers, such as 50 or 20,30, not {text!r}."
        ) from None
    return sizes if len(sizes) > 1 else sizes[0]


def _generate_frame(seed: int, options: dict[str, Any]) -> pd.DataFrame:
    dataset: Any = registry.build("dataset", "generated", {"seed": seed, **options})
    table = dataset.load()
    return pd.DataFrame(table.X, columns=table.features).assign(label=table.labels)
