"""Reads the values of a table's columns: first a sample of each, and then all rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from partita.tables.reader.categories import (
    count_distinct_values,
)
from partita.tables.reader.category_inference import MAX_DISTINCT_VALUES
from partita.tables.reader.column_selection import ColumnSelection
from partita.tables.reader.encoder_input import mark_missing
from partita.tables.reader.number_parser import (
    NumberParser,
    is_numeric,
    read_numbers,
)
from partita.tables.rows import Block, RowStream, prefetch_blocks
from partita_core.encoder import ColumnSample, ValueType
from partita_core.limits import require_within
from partita_numerics.arrays import Floats

MAX_TABLE_CELLS = 250_000_000
SAMPLE_ROWS = 2 * MAX_DISTINCT_VALUES


class ColumnPreview(NamedTuple):
    """What the first rows of a column show."""

    sample: ColumnSample
    has_only_numbers: bool


class ColumnValues(NamedTuple):
    numbers: Floats
    """Shape (n_rows, n_parsed_columns)."""
    numeric_indices: dict[int, int]
    """Each parsed column's index in `numbers`."""
    cells: dict[int, Any]
    """The Arrow arrays of the retained columns."""


def preview_column(rows: RowStream, parser: NumberParser, *, is_requested: bool) -> ColumnPreview:
    """Return the preview of the column of `parser`, whose counts stay unchanged."""
    cells = rows.first_block.columns[parser.index][:SAMPLE_ROWS]
    sample = ColumnSample(parser.name, is_requested=is_requested)
    if not (pa.types.is_nested(cells.type) or parser.index in rows.date_columns):
        numbers = (probe := replace(parser, index=0)).parse_block(Block([cells]))
        if probe.number_count > probe.text_count or is_numeric(cells):
            return ColumnPreview(sample._replace(numbers=numbers), not probe.text_count)
    if cells.null_count == len(cells):  # The values may begin further down.
        cells = rows.first_block.columns[parser.index].drop_null()[:SAMPLE_ROWS] or cells
    return ColumnPreview(sample._replace(cells=mark_missing(cells, parser.markers)), False)


def read_columns(
    rows: RowStream,
    parsers: list[NumberParser],
    selection: ColumnSelection,
    previews: dict[int, ColumnPreview],
    source_types: dict[int, ValueType],
) -> ColumnValues:
    """Consume `rows`. `source_types` has the value type of each column that an encoder reads.

    Text takes more memory than floats, so only the label column, the input of encoders and the
    columns that can be categorical retain their cells.
    """
    declared = {*selection.categorical, *rows.nominal_columns}
    retained = [j for j in {selection.label, selection.known_labels} if j is not None]
    numeric, presumed_numeric = [], set()
    for j, parser in enumerate(parsers):
        if j in (selection.label, selection.known_labels) or j in selection.excluded:
            continue
        if source_types.get(j) != "numbers" and (j in declared or j in source_types):
            retained.append(j)
            continue
        numeric.append(parser)
        if j in source_types or is_numeric(sample := rows.first_block.columns[j][:SAMPLE_ROWS]):
            continue
        if previews[j].has_only_numbers:
            presumed_numeric.add(j)
        elif j in selection.required or count_distinct_values(sample) <= MAX_DISTINCT_VALUES:
            retained.append(j)
    rows.float_columns.update(j for j in presumed_numeric if parsers[j].mark != ",")
    numbers, cells = _read_blocks(rows, numeric, list({*retained, *selection.texts}))
    indices = {parser.index: index for index, parser in enumerate(numeric)}
    # A column whose text begins below the sample can be categorical too. It needs a second pass.
    late_candidates = [
        j
        for j in presumed_numeric
        if parsers[j].text_count
        and (
            j in selection.required or len(np.unique(numbers[:, indices[j]])) <= MAX_DISTINCT_VALUES
        )
    ]
    if late_candidates and rows.reopen:
        cells |= _read_blocks(rows.reopen(), [], late_candidates)[1]
    return ColumnValues(numbers, indices, cells)


def _read_blocks(
    rows: RowStream, parsers: list[NumberParser], retained: list[int]
) -> tuple[Floats, dict[int, Any]]:
    """Return the numbers, shape (n_rows, n_parsers), and the cells of the `retained` columns."""
    numbers, row_count = np.empty((0, len(parsers))), 0
    cells: dict[int, list[Any]] = {j: [] for j in retained}
    width = len({*retained, *(parser.index for parser in parsers)})
    for block in prefetch_blocks(rows.blocks):
        row_count += block.n_rows
        cell_count = max(row_count, rows.declared_row_count) * width
        require_within(MAX_TABLE_CELLS, cell_count, "cells in a table")
        numbers.resize((row_count, len(parsers)), refcheck=False)  # In place, to avoid a copy.
        numbers[row_count - block.n_rows :] = read_numbers(block, parsers)
        for j, chunks in cells.items():
            chunks.extend(pa.chunked_array(block.columns[j]).chunks)
    return numbers, {j: pa.chunked_array(chunks) for j, chunks in cells.items()}
