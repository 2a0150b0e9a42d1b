"""The manifest entries and arrays that store a model's encoded columns."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel, Field

from partita_core.component import Component, ComponentKind
from partita_core.dataset import Column
from partita_core.encoded_column import EncodedColumn, Encoding, Reduction
from partita_core.encoder import ValueType
from partita_core.errors import InputError
from partita_core.limits import MAX_COLUMNS, MAX_SPARSE_COLUMNS
from partita_core.scaled_table import FittedScaler

ENCODER_PREFIX = "encoder/"

type Arrays = dict[str, NDArray[Any]]


class StoredReduction(BaseModel):
    scaler: str
    options: dict[str, Any]
    width: int = Field(ge=1, le=MAX_COLUMNS)


class StoredEncoding(BaseModel):
    column: int = Field(ge=0)
    """The column's index. Its arrays are in encoder/INDEX/state/ and encoder/INDEX/reduction/."""
    encoder: str
    options: dict[str, Any]
    sources: list[str] = Field(min_length=1)
    value_type: ValueType
    width: int = Field(ge=1, le=MAX_SPARSE_COLUMNS)
    reduction: StoredReduction | None = None
    is_redacted: bool = False


def export_encodings(
    scaling: FittedScaler, get_options: Callable[[Component], dict[str, Any]]
) -> tuple[list[StoredEncoding], Arrays]:
    """Return an entry for each encoded column, and the arrays of those that are used."""
    entries, arrays = [], dict[str, NDArray[Any]]()
    for index, column in enumerate(scaling.columns):
        if not isinstance(column, EncodedColumn):
            continue
        encoder, is_unused = column.encoder, column.name in scaling.unused_columns
        parts = {"state": {} if is_unused else encoder.export(column.state)}
        for name, array in parts["state"].items():
            if array.dtype.kind not in "biufU":
                raise InputError(
                    f"The encoder {encoder.to_spec()} cannot be saved: its state {name!r} has the "
                    f"dtype {array.dtype}. Its fit method must return arrays of numbers or of str."
                )
        entry = StoredEncoding(
            column=index,
            encoder=encoder.name,
            options=get_options(encoder),
            sources=list(column.sources),
            value_type=column.encoding.value_type,
            width=column.width if is_unused else column.encoding.output_width,
            is_redacted=is_unused,
        )
        if (reduction := column.reduction) and not is_unused:
            scaler = reduction.scaler
            parts["reduction"] = scaler.export(reduction.state)
            entry.reduction = StoredReduction(
                scaler=scaler.name, options=get_options(scaler), width=reduction.width
            )
        entries.append(entry)
        for part, state in parts.items():
            arrays |= {f"{ENCODER_PREFIX}{index}/{part}/{name}": state[name] for name in state}
    return entries, arrays


def restore_columns(
    columns: list[Column],
    entries: list[StoredEncoding],
    arrays: Arrays,
    build: Callable[[ComponentKind, str, dict[str, Any]], Any],
) -> list[Column]:
    """Return the manifest's `columns`, with the encoded ones rebuilt from `entries`."""
    columns = list(columns)
    for entry in entries:
        encoder, reduction = build("encoder", entry.encoder, entry.options), None
        if stored := entry.reduction:
            scaler = build("scaler", stored.scaler, stored.options)
            state = scaler.restore(_select_arrays(arrays, entry, "reduction"))
            reduction = Reduction(scaler, state, stored.width)
        state = {} if entry.is_redacted else encoder.restore(_select_arrays(arrays, entry, "state"))
        columns[entry.column] = EncodedColumn.from_encoding(
            Encoding(
                encoder,
                tuple(entry.sources),
                entry.value_type,
                state,
                entry.width,
                reduction,
                entry.is_redacted,
            )
        )
    return columns


def _select_arrays(arrays: Arrays, entry: StoredEncoding, part: str) -> Arrays:
    prefix = f"{ENCODER_PREFIX}{entry.column}/{part}/"
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
