"""Partita's exception and warning classes, and helpers that format their messages."""

from collections.abc import Callable, Iterable
from importlib.util import find_spec
lazy import difflib

lazy from pydantic import ValidationError


class InputError(ValueError):
    """Invalid data, settings or files.

    The command line prints the message and exits with status 2.

    Examples
    --------
    >>> import partita
    >>> try:
    ...     partita.score("db", [[0.0], [1.0], [2.0]], [0, 1])
    ... except partita.InputError:
    ...     print("X and labels differ in length")
    X and labels differ in length
    """


class ClusteringWarning(UserWarning):
    """A fit ended with fewer or smaller clusters than requested.

    Examples
    --------
    >>> import warnings
    >>> import partita
    >>> with warnings.catch_warnings(action="error", category=partita.ClusteringWarning):
    ...     pass  # In this block, such a fit raises.
    """


class ColumnWarning(UserWarning):
    """Columns of a DataFrame were excluded, or hold values that the model has not seen.

    Examples
    --------
    >>> import warnings
    >>> import partita
    >>> with warnings.catch_warnings(action="ignore", category=partita.ColumnWarning):
    ...     pass  # In this block, columns are excluded without a warning.
    """


class DriftWarning(UserWarning):
    """The distribution of new rows differs from that of the training rows.

    Examples
    --------
    >>> import warnings
    >>> import partita
    >>> with warnings.catch_warnings(action="error", category=partita.DriftWarning):
    ...     pass  # In this block, predicting on drifted rows raises.
    """


class PluginWarning(UserWarning):
    """A plugin, or one of its components, could not be loaded.

    Examples
    --------
    >>> import warnings
    >>> import partita
    >>> with warnings.catch_warnings(action="error", category=partita.PluginWarning):
    ...     pass  # In this block, loading a broken plugin raises.
    """


class MissingExtraError(ModuleNotFoundError):
    """An optional dependency is not installed."""


def require_extra(extra: str, library: str, subject: str, module: str = "") -> None:
    """Raise MissingExtraError unless `module`, by default named like `extra`, is installed."""
    if find_spec(module := module or extra) is None:
        raise MissingExtraError(
            f"{subject} needs {library}. Install it with: pip install {module.replace('_', '-')} "
            f"(or, in Partita's source directory: pip install '.[{extra}]').",
            name=module,
        )


def format_names(names: Iterable[object], max_count: int = 12) -> str:
    """Join the first `max_count` names with commas, and append the number of omitted ones."""
    texts = [str(name) for name in names]
    suffix = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def format_suggestion(
    name: str, valid_names: Iterable[str], formatter: Callable[[str], str] = str
) -> str:
    """Return " Did you mean ...?" for the valid name closest to `name`, or "" if none is close.

    The comparison ignores letter case. `formatter` renders the suggested name.
    """
    by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    matches = difflib.get_close_matches(name.lower(), by_lowercase, 1)
    return f" Did you mean {formatter(by_lowercase[matches[0]])}?" if matches else ""


def describe_validation_error(error: ValidationError) -> tuple[str, str]:
    """Return the field name and the reason of the first failure in a pydantic error.

    The field name is empty if a model validator failed. The reason has no final period.
    """
    failure = error.errors()[0]
    field_name = str(failure["loc"][0]) if failure["loc"] else ""
    return field_name, failure["msg"].removeprefix("Value error, ").rstrip(".")
