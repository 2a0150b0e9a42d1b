"""Converts the cells of source columns to the values that an encoder takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partita.tables.reader.number_parser import MissingMarkers, NumberParser, cast_to_strings
from partita_core.encoder import ValueType
from partita_core.errors import InputError


def convert_sources(sources: Sequence[Any], value_type: ValueType, markers: MissingMarkers) -> Any:
    """Return an encoder's values. Each source is parsed numbers for "numbers", and else cells."""
    if value_type == "arrow":
        return mark_missing(sources[0], markers)
    if value_type != "numbers":
        sources = [_to_objects(mark_missing(cells, markers), value_type) for cells in sources]
    return np.ascontiguousarray(sources[0]) if len(sources) == 1 else np.column_stack(sources)


def check_numeric_source(parser: NumberParser, subject: str) -> None:
    """Raise InputError if a column that `subject` needs as numbers has had mostly text."""
    if parser.text_count > max(parser.number_count, 2):
        raise InputError(
            f"{subject} requires numbers in the column {parser.name!r}, which has mostly "
            f"text, such as {parser.first_text_cell[1][:40]!r}. Correct it, or pass --na."
        )


def mark_missing(cells: Any, markers: MissingMarkers) -> Any:
    """Return `cells` as a chunked array without dictionary encoding, with null for each marker."""
    cells = pa.chunked_array(cells)
    if pa.types.is_dictionary(cells.type):
        cells = pa.chunked_array([chunk.dictionary_decode() for chunk in cells.chunks])
    if cells.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return cells
    cells = cells.cast(pa.large_string()) if cells.type == pa.string_view() else cells
    is_missing = pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(markers.categories, cells.type))
    return pc.if_else(is_missing, None, cells) if pc.any(is_missing).as_py() else cells


def _to_objects(cells: Any, value_type: ValueType) -> Any:
    if value_type == "text" and cells.type != pa.large_string():
        cells = cast_to_strings(cells)
    return np.fromiter(cells.to_pylist(), object, len(cells))
