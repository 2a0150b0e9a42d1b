"""The table reader's options, shared by every command that reads a table."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Annotated, Any

import typer

type Command = Callable[..., None]

DataSource = Annotated[
    str,
    typer.Argument(metavar="DATA", help="A table's file, - for standard input, or a dataset."),
]

CONSTRAINT_OPTIONS = ("known_labels", "must_link", "cannot_link")

# The type, metavar and help of each option of the `file` dataset, which validates the value.
_READER_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "label": (str, "COLUMN", "The known classes or labels: a name, or a 1-based index (-1: last)."),
    "sample_weight": (str, "COLUMN", "The rows' weights. A whole weight repeats the row."),
    "known_labels": (str, "COLUMN", "Cluster names that guide the fit; empty where unknown."),
    "must_link": (str, "FILE", "Pairs of row indices, from 0, that share a cluster."),
    "cannot_link": (str, "FILE", "Pairs of row indices, from 0, in different clusters."),
    "columns": (list[str], "A,B", "Use only these columns as features."),
    "drop": (list[str], "A,B", "Exclude these columns."),
    "categorical": (list[str], "A,B", "Treat these columns as categorical."),
    "na": (list[str], "TEXT", "An additional missing-value marker. May be repeated."),
    "separator": (str, "CHAR", "The field delimiter: , ; | tab, space or none."),
    "decimal": (str, "CHAR", "The decimal separator: . or ,"),
    "encoding": (str, "NAME", "The text encoding, such as cp1252."),
    "header": (bool, None, "Whether the first row is a header."),
    "skip": (int, "N", "The number of lines above the table."),
    "footer": (int, "N", "The number of rows below the table, such as totals."),
    "sheet": (str, "NAME", "A workbook's sheet, by name or position."),
}


def add_reader_options(*, exclude: Collection[str] = ()) -> Callable[[Command], Command]:
    """Return a decorator that adds the reader's options to a command, except `exclude`.

    The command receives their values as the dictionary `reader_options`. None means auto-detect.
    """
    names = [name for name in _READER_OPTIONS if name not in exclude]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run_command(**arguments: Any) -> None:
            reader_options = {name: arguments.pop(name) for name in names}
            command(reader_options=reader_options, **arguments)

        parameters = dict(inspect.signature(command).parameters)
        del parameters["reader_options"]
        signature = inspect.Signature([*parameters.values(), *map(_make_parameter, names)])
        run_command.__signature__ = signature  # type: ignore[attr-defined]
        return run_command

    return decorate


def _make_parameter(name: str) -> inspect.Parameter:
    value_type, metavar, description = _READER_OPTIONS[name]
    flag = f"--{name}/--no-{name}" if value_type is bool else f"--{name.replace('_', '-')}"
    option = typer.Option(flag, metavar=metavar, help=description)
    annotation = Annotated[value_type | None, option]  # type: ignore[valid-type]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=None, annotation=annotation)
