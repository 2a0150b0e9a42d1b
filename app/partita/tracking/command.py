"""Formats the `partita fit` command that reproduces a run."""

import ast
import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from partita.fitting.previous_model import PreviousModel
from partita.fitting.single_run import get_method_settings
from partita.storage.outputs import STANDARD_STREAM
from partita_core.dataset import Dataset
from partita_core.method import MethodConfig

PATH_OPTIONS = ("path", "folder", "must_link", "cannot_link")
"""The dataset options that hold a file system path."""

_PATH_LITERAL = re.compile(
    r"""(?:(?<=path=)|(?<=folder=)|(?<=_link=))(['"])(?:\\.|(?!\1)[^\\])*\1"""
)


def resolve_dataset_paths(dataset: Dataset, base_directory: Path) -> Dataset:
    """Return `dataset` with its relative paths resolved against `base_directory`."""
    options = {name: getattr(dataset, name, None) for name in PATH_OPTIONS}
    paths = {
        name: str(base_directory / Path(path).expanduser())
        for name, path in options.items()
        if isinstance(path, str) and path != STANDARD_STREAM
    }
    return dataset.model_copy(update=paths) if paths else dataset


def format_fit_command(
    dataset: Dataset,
    method: MethodConfig,
    k: int | str,
    seed: int,
    plugins: Iterable[Path] = (),
    front_row: int | None = None,
    choose_by: str = "auto",
    directory: Path = Path(),
    feature_weights: Mapping[str, float] | None = None,
) -> str:
    """Return the command with POSIX shell quoting and absolute paths.

    The file of a model in `method.start` is relative to `directory`.
    """
    dataset_spec = resolve_dataset_paths(dataset, Path.cwd()).to_spec()
    arguments = ["partita", "fit", dataset_spec, "-k", str(k)]
    settings: dict[str, Any] = {"choose_by": choose_by, **get_method_settings(method), "seed": seed}
    if isinstance(method.start, PreviousModel):
        settings["start"] = method.start.locate(directory.absolute())
    for column, spec in settings.pop("encoders", {}).items():
        arguments += ["--encode", f"{column}={spec}"]
    for name, value in settings.items():
        if value != "auto" or name == "start":
            arguments += [f"--{name.replace('_', '-')}", "none" if value is None else str(value)]
    for name, weight in (feature_weights or {}).items():
        arguments += ["--feature-weights", f"{name}={weight}"]
    if front_row is not None:
        arguments += ["--select", str(front_row)]
    for plugin in plugins:
        arguments += ["--plugin", str(plugin.absolute())]
    return " ".join(map(_quote_argument, arguments))


def relocate_command(command: str, old_directory: Path, new_directory: Path) -> str:
    """Return `command` with the paths under `old_directory` moved to `new_directory`."""
    old_prefix, new_prefix = f"{old_directory}{os.sep}", f"{new_directory}{os.sep}"
    try:
        arguments = shlex.split(command)
    except ValueError:  # The command was truncated at MLflow's maximum tag length.
        return command

    def relocate_path(path: str) -> str:
        return new_prefix + path.removeprefix(old_prefix) if path.startswith(old_prefix) else path

    def relocate_literal(literal: re.Match[str]) -> str:
        return repr(relocate_path(ast.literal_eval(literal[0])))

    return " ".join(
        _quote_argument(_PATH_LITERAL.sub(relocate_literal, relocate_path(argument)))
        for argument in arguments
    )


def _quote_argument(argument: str) -> str:
    """Quote `argument` for a shell, with double quotes if that keeps a spec readable."""
    return (
        f'"{argument}"'
        if "'" in argument and not set(argument) & set('"$`\\!')
        else shlex.quote(argument)
    )
