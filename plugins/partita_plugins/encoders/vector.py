"""The `vector` encoder, for a list of numbers in each cell, such as an embedding."""

import re
from typing import Any, ClassVar

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from partita_core.encoder import ColumnSample, Encoder, EncoderState, ValueType
from partita_core.errors import InputError
from partita_numerics.arrays import Floats
lazy from partita_plugins.encoders.arrow_cells import is_list_type, is_string_type

_NUMBER = r"(?:[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|null|none)"
# As JSON, Python, NumPy and PostgreSQL print a list.
_LIST_START = re.compile(rf"\s*[\[({{]\s*{_NUMBER}(?:\s*[,\s]\s*{_NUMBER})+", re.IGNORECASE)
_PROBED_CELLS = 20
_BLOCK_ROWS = 4_096


class Vector(Encoder):
    """Uses the list or array of numbers in each cell, such as an embedding."""

    takes: ClassVar[ValueType] = "arrow"
    content = "embedding"

    @classmethod
    def find_columns(cls, samples: list[ColumnSample]) -> list[tuple[str, ...]]:
        return [(sample.name,) for sample in samples if holds_vectors(sample.cells)]

    def fit(self, values: Any) -> EncoderState:
        lengths = np.concatenate([_get_lengths(_to_lists(block)) for block in _split(values, 1)])
        if not lengths.any():
            lengths = np.concatenate([_get_lengths(_to_lists(block)) for block in _split(values)])
        if not lengths.any():
            raise InputError("Every cell is missing or an empty list.")
        return {"width": np.array(np.bincount(lengths[lengths > 0]).argmax())}

    def transform(self, state: EncoderState, values: Any) -> Floats:
        width, offset, features = int(state["width"]), 0, None
        for lists in map(_to_lists, _split(values)):
            lengths, numbers = _get_lengths(lists), _cast_items(lists.flatten())
            if len(ragged := np.flatnonzero((lengths != width) & (lengths > 0))):
                raise InputError(
                    f"Row {offset + ragged[0] + 1:,} has {lengths[ragged[0]]:,} numbers, but the "
                    f"column's vectors have {width:,}."
                )
            if features is None:
                features = np.full((len(values), width), np.nan, numbers.dtype)
            features[offset + np.flatnonzero(lengths)] = numbers.reshape(-1, width)
            offset += len(lists)
        return np.empty((0, width)) if features is None else features


def holds_vectors(cells: Any) -> bool:
    """Return whether `cells` are lists of numbers, unless they are integers of varying count."""
    if cells is None or not len(cells := cells.drop_null()):
        return False
    if is_string_type(cells.type):
        is_recurring = 2 * len(cells.unique()) <= len(cells)
        cells = cells[:_PROBED_CELLS]
        if is_recurring and all(text.count(",") == 1 for text in cells.to_pylist()):
            return False  # Intervals such as "(0, 5]" are categories.
        matches = [_LIST_START.match(text[:100]) for text in cells.to_pylist()]
        if 2 * sum(map(bool, matches)) <= len(matches):
            return False
    elif not is_list_type(cells.type) or is_string_type(cells.type.value_type):
        return False
    try:
        lists = _to_lists(pa.chunked_array(cells).combine_chunks())
        numbers, lengths = _cast_items(lists.flatten()), _get_lengths(lists)
    except InputError:
        return False
    is_ragged = len(np.unique(lengths[lengths > 0])) > 1
    return bool(lengths.any()) and not (is_ragged and np.array_equal(numbers, numbers.round()))


def _split(values: Any, max_blocks: int | None = None) -> list[Any]:
    """Return consecutive blocks of rows, so that parsing needs little memory."""
    offsets = range(0, len(values), _BLOCK_ROWS)[:max_blocks]
    return [values[offset : offset + _BLOCK_ROWS].combine_chunks() for offset in offsets]


def _to_lists(cells: Any) -> Any:
    """Return `cells` as a list array. Text such as "[0.1, 0.2]" is split into its items."""
    if is_list_type(cells.type):
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), pa.list_(pa.float64()))
    if pa.types.is_nested(cells.type):
        raise InputError(f"The cells have the type {cells.type}, not lists of numbers.")
    items = pc.utf8_trim(pc.replace_substring(cells.cast(pa.string()), ",", " "), "[](){} \t\r\n")
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(items, ""), None, items))


def _get_lengths(lists: Any) -> Any:
    """Return the length of each list, which is 0 for a missing one."""
    return np.asarray(pc.fill_null(pc.list_value_length(lists), 0))


def _cast_items(items: Any) -> Floats:
    """Return list items as floats, with NaN where missing. Float32 stays float32."""
    if is_string_type(items.type):
        items = pc.if_else(pc.is_in(items, pa.array(["null", "None", "NULL"])), None, items)
    is_single = items.type in (pa.float16(), pa.float32())
    try:
        return np.asarray(pc.cast(items, pa.float32() if is_single else pa.float64(), safe=False))
    except pa.ArrowException as error:
        raise InputError(f"The cells must be lists of numbers. {str(error)[:200]}") from None
