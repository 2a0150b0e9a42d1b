"""The reader's options, and the reader configuration that a fitted model stores."""

import os
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError, field_validator

from partita_core.component import option
from partita_core.dataset import Dataset, get_source_names
from partita_core.errors import InputError
from partita_core.limits import MAX_CLUSTERS
from partita_core.model import FittedModel

ColumnReference = str | int

NO_SEPARATOR = "none"
"""The value of `separator` for a file with one text a line."""

_SEPARATOR_NAMES = {
    **dict.fromkeys(["tab", "\\t"], "\t"),
    **dict.fromkeys(["space", "whitespace"], " "),
    "comma": ",",
    "semicolon": ";",
}


class ReaderOptions(Dataset):
    """The options of the `file` dataset."""

    path: str = option(..., "The file, or - for standard input.")
    label: ColumnReference | None = option(
        None, "The column of reference labels: a name, or an index from 1 (-1: last)."
    )
    sample_weight: ColumnReference | None = option(None, "The column of row weights.")
    known_labels: ColumnReference | None = option(
        None, "The column of cluster names that guide the fit, empty where unknown."
    )
    must_link: str | None = option(None, "A file of pairs of row indices that share a cluster.")
    cannot_link: str | None = option(None, "A file of pairs of row indices that must be apart.")
    k: int | None = option(None, "The number of clusters.", low=1, high=MAX_CLUSTERS)
    columns: tuple[ColumnReference, ...] = option((), "Use only these columns as features.")
    drop: tuple[ColumnReference, ...] = option((), "Exclude these columns.")
    categorical: tuple[ColumnReference, ...] = option((), "Treat these columns as categorical.")
    na: tuple[str | int | float, ...] = option((), "Additional missing-value markers.")
    separator: str | None = option(None, "The field separator: , ; | tab, space or none.")
    decimal: Literal[".", ","] | None = option(None, "The decimal mark.")
    encoding: str | None = option(None, "The text encoding, such as cp1252.")
    header: bool | None = option(None, "Whether the first row is a header.")
    skip: int | None = option(None, "The number of lines above the table.", low=0)
    footer: int | None = option(None, "The number of rows below the table.", low=0, high=100)
    sheet: ColumnReference | None = option(None, "The workbook sheet, by name or index from 1.")

    @field_validator("columns", "drop", "categorical", "na", mode="before")
    @classmethod
    def _wrap_scalar(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | int | float) else value

    @field_validator("path", "must_link", "cannot_link", mode="before")
    @classmethod
    def _convert_path(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("separator")
    @classmethod
    def _validate_separator(cls, value: str | None) -> str | None:
        if value == NO_SEPARATOR:
            return value
        value = value and _SEPARATOR_NAMES.get(value.lower(), value)
        if value is not None and (len(value) != 1 or not value.isascii() or value in '"\r\n'):
            raise ValueError('expected one character such as ";", or tab, space or none')
        return value

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except LookupError:
            raise ValueError("expected an encoding such as utf-8, cp1252 or utf-16") from None
        return value


class ReaderConfig(BaseModel):
    """How the training table was read. Model files store it, so its fields must not change."""

    header: list[str] = []
    """All column names of the training table, for matching input that has no header."""
    has_header: bool = True
    na: list[str] = []
    decimals: dict[str, Literal[".", ","]] = {}
    durations: list[str] | None = None
    """Columns that were read in seconds. None up to release 0.2, which ignored units."""
    infrequent: list[str] = []
    """Columns that had categories with too few rows to be stored."""
    units: dict[str, str] = {}
    """The unit or currency that the cells of a numeric column had, such as "kg"."""
    text_columns: list[str] = Field([], exclude_if=lambda names: not names)
    """The columns from which the clusters got their keywords."""


def load_reader_config(model: FittedModel) -> ReaderConfig:
    """Return the validated reader configuration of `model`."""
    try:
        config = ReaderConfig.model_validate(model.reader_config)
    except ValidationError:
        raise InputError("The model is damaged: its reader configuration is invalid.") from None
    config.header = config.header or get_source_names(model.scaling.columns)
    return config
