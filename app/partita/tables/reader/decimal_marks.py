"""Infers the decimal mark of each column, and creates the columns' number parsers."""

import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from partita.tables.cell_syntax import (
    parse_number,
)
from partita.tables.reader.number_parser import (
    MissingMarkers,
    NumberParser,
    cast_to_strings,
    get_first_texts,
    is_ambiguous,
)
from partita.tables.rows import RowStream
from partita.tables.units import split_quantities, split_quantity

_HAS_MARK = re.compile("[.,]").search
_MARK_SAMPLE_SIZE = 50
_MAX_SAMPLE_CELLS = 100_000


def create_number_parsers(
    rows: RowStream,
    decimal: str | None,
    markers: MissingMarkers,
    training_marks: Mapping[int, str | None],
) -> list[NumberParser]:
    """Return a parser for each column, and set `rows.decimal`.

    The sources of a column's decimal mark are, by priority: `decimal`, its own cells, the other
    columns, the separator, and its entry in `training_marks`.
    """
    if decimal or rows.is_locale_independent:
        rows.decimal = decimal or "."
        parsers = [
            NumberParser(name, j, markers, rows.decimal) for j, name in enumerate(rows.names)
        ]
        # A typed source stores quantities as text, which can be localized: "R$ 1.234,56".
        for parser in [] if decimal else parsers:
            if sample := _sample_quantities(rows.first_block.columns[parser.index]):
                mark = infer_decimal_mark(sample) or training_marks.get(parser.index)
                parser.mark, parser.is_mark_inferred = mark or ".", mark is None
        return parsers
    sample_size = min(max(_MAX_SAMPLE_CELLS // len(rows.names), 20), 2_000)
    texts = (get_first_texts(rows.first_block, j, sample_size) for j in range(len(rows.names)))
    samples = [
        [split_quantity(cell)[0] for cell in islice(filter(_HAS_MARK, cells), _MARK_SAMPLE_SIZE)]
        for cells in texts
    ]
    marks = list(map(infer_decimal_mark, samples))
    is_delimited = rows.first_block.sheet_cells is None
    if is_delimited and rows.separator != "," and len(set(marks) - {None}) != 1 and not all(marks):
        _extend_samples(rows, {j: samples[j] for j, mark in enumerate(marks) if mark is None})
        marks = list(map(infer_decimal_mark, samples))
    distinct_marks = set(marks) - {None}
    if not distinct_marks and rows.separator == "," and is_delimited:
        distinct_marks = {"."}
    common_mark = distinct_marks.pop() if len(distinct_marks) == 1 else None
    rows.decimal = common_mark or "."
    parsers = []
    find_ambiguous = cache(partial(_find_ambiguous_cell, rows.reopen))
    for j, name in enumerate(rows.names):
        parser = NumberParser(
            name, j, markers, marks[j] or common_mark or training_marks.get(j), marks[j] is None
        )
        parser.is_point_ambiguous = rows.separator == ";"  # Usual in decimal-comma locales.
        parser.find_ambiguous = find_ambiguous
        if parser.mark is None:  # Arrow would parse an ambiguous "1.234" silently.
            for cell in samples[j]:
                parser.parse_cell(cell)
        parsers.append(parser)
    return parsers


def _select_marked_numbers(cells: Any) -> Any:
    """Return the cells that contain a point or a comma, without their units."""
    cells = pa.chunked_array(cells.filter(pc.match_substring_regex(cells, "[.,]")))
    return split_quantities(pc.utf8_trim_whitespace(cells.combine_chunks()))[0]


def _sample_quantities(cells: Any) -> list[str]:
    """Return the first numbers with a mark in a column of quantities, unambiguous ones first."""
    if cells.type not in (pa.string(), pa.large_string()):
        return []
    cells = cast_to_strings(cells[:_MAX_SAMPLE_CELLS]).drop_null()
    if not any(split_quantity(cell)[1] for cell in cells[:_MARK_SAMPLE_SIZE].to_pylist()):
        return []
    numbers = _select_marked_numbers(cells)
    return list(
        numbers.take(pc.sort_indices(is_ambiguous(numbers))[:_MARK_SAMPLE_SIZE]).to_pylist()
    )


def _find_ambiguous_cell(reopen: Callable[[], RowStream] | None, index: int) -> str | None:
    for block in reopen().blocks if reopen else ():
        cells = block.columns[index]
        if block.sheet_cells is not None:
            cells = pa.array(get_first_texts(block, index, block.n_rows), pa.string())
        cells = _select_marked_numbers(cells)
        if len(ambiguous := cells.filter(is_ambiguous(cells))):
            return str(ambiguous[0])
    return None


def _extend_samples(rows: RowStream, samples: dict[int, list[str]]) -> None:
    """Add cells with a point or a comma from the whole file to `samples`, keyed by column index."""
    for block in rows.reopen().blocks if rows.reopen else ():
        for index, sample in list(samples.items()):
            cells = pa.chunked_array(block.columns[index])
            # Searching the character buffers is much faster than matching each cell.
            data = b"".join(chunk.buffers()[2] or b"" for chunk in cells.chunks)
            if b"." not in data and b"," not in data:
                continue
            cells = _select_marked_numbers(cells)
            mask = is_ambiguous(cells)
            sample += cells.filter(mask)[:1].to_pylist()
            decisive = cells.filter(pc.invert(mask))[:_MARK_SAMPLE_SIZE].to_pylist()
            sample += decisive
            if len(decisive) == _MARK_SAMPLE_SIZE:
                del samples[index]
        if not samples:
            return


def infer_decimal_mark(sample: list[str]) -> str | None:
    """Return the majority mark of the unambiguous cells, or None if most cells are text."""
    parsed = list(map(parse_number, set(sample)))
    marks = [next(iter(values)) for values in parsed if len(values) == 1]
    return max(".,", key=marks.count) if marks and 2 * parsed.count({}) <= len(parsed) else None
