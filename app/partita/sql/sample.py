"""Samples the rows of a table, and describes the source columns that a model reads from it."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from partita.tables.datasets.file import File
from partita.tables.reader.categories import INFREQUENT, read_categories
from partita.tables.reader.column_matching import match_columns
from partita.tables.reader.configuration import ReaderOptions, load_reader_config
from partita.tables.reader.decimal_marks import create_number_parsers
from partita.tables.reader.number_parser import (
    MissingMarkers,
    factorize_cells,
    is_numeric,
    parse_plain_numbers,
)
from partita.tables.reader.prediction_input import encode_rows
from partita.tables.reader.typed_sources import find_durations
from partita.tables.rows import Block, RowStream
from partita.tables.sampling.row_hashes import hash_rows
from partita_core.dataset import Column, get_feature_names, get_source_names
from partita_core.encoded_column import EncodedColumn
from partita_core.errors import InputError
from partita_core.limits import MIN_ANONYMOUS_ROWS, require_within
from partita_core.model import FittedModel
from partita_numerics.arrays import Floats, Ints

MAX_FEATURES = 1_000
MAX_SAMPLE_ROWS = 20_000
_MIN_ROWS = 20


@dataclass
class SourceColumn:
    """One column of the sampled rows."""

    name: str
    """The name in the database."""
    column: Column
    """The model's name for it and, unless it is numeric, its categories."""
    cells: Any
    """The unparsed values, as an Arrow array."""
    values: Floats
    """Numbers, or indices in the categories. NaN is missing."""
    markers: MissingMarkers
    decimal_mark: str | None = None
    """For numbers that the database may store as text or as booleans: their decimal mark."""
    spellings: dict[int, list[str]] = field(default_factory=dict)
    """For each category that enough rows have to be named: its name and frequent spellings."""


def get_source_columns(model: FittedModel) -> list[Column]:
    """Return the plain columns that `model` reads, or raise InputError if SQL cannot read one."""
    columns = []
    for column in model.scaling.required_columns:
        if not isinstance(column, EncodedColumn):
            columns.append(column)
        elif column.encoding.value_type == "numbers":
            columns += map(Column, column.sources)
        else:
            raise InputError(
                f"SQL cannot encode the column {column.name!r}, which the model reads with the "
                f"encoder {column.encoder.name}. Fit a model without that column, or label the "
                "rows with `partita predict`."
            )
    require_within(MAX_FEATURES, len(get_feature_names(columns)), "features in SQL")
    return columns


def sample_columns(
    rows: RowStream, model: FittedModel, options: ReaderOptions
) -> tuple[list[SourceColumn], Ints]:
    """Return the source columns and the model's labels, on a shuffled sample of `rows`."""
    if rows.matrix:
        raise InputError("The SQL export needs a table of the model's columns, not an .h5ad file.")
    columns, config = get_source_columns(model), load_reader_config(model)
    all_names = get_source_names(model.scaling.columns)
    optional = set(all_names) - {column.name for column in columns}
    matches = match_columns(rows, all_names, optional, config, options)
    indices = [matches[column.name] for column in columns]
    for j in {*find_durations(rows.first_block), *rows.date_columns}.intersection(indices):
        raise InputError(
            f"SQL cannot encode the column {rows.names[j]!r}, which holds durations or dates. "
            "Convert it to numbers, such as seconds, in the data and in the database."
        )
    markers = MissingMarkers([*config.na, *options.na])
    marks = {j: config.decimals.get(name) for name, j in matches.items()}
    parsers = create_number_parsers(rows, options.decimal, markers, marks)
    blocks, order = _sample_rows(rows, {matches[name]: name for name, _ in columns})
    labels = _predict_rows(model, replace(rows, blocks=iter(blocks), notes=[]), options)
    sources = []
    for column, j in zip(columns, indices, strict=True):
        chunks = [chunk for block in blocks for chunk in pa.chunked_array(block.columns[j]).chunks]
        cells = pa.chunked_array(chunks).take(order)
        name = rows.header[j] if rows.has_header and rows.header[j].strip() else column.name
        if column.categories is not None:
            sources.append(_read_categorical(name, column, cells, markers))
            continue
        parsers[j].unit = config.units.get(column.name, "")
        values = np.concatenate(list(map(parsers[j].parse_block, blocks)))[order]
        mark = None if _has_numeric_type(cells, rows) else parsers[j].mark or "."
        sources.append(SourceColumn(name, column, cells, values, markers, mark))
    return sources, labels[order]


def predict_values(model: FittedModel, sources: list[SourceColumn], values: Floats) -> Ints:
    """Return the model's label for each row of `values`, which has a column for each source."""
    columns = [pa.array(column, from_pandas=True) for column in values.T]
    for j, source in enumerate(sources):
        if (categories := source.column.categories) is not None:
            columns[j] = pa.DictionaryArray.from_arrays(columns[j].cast(pa.int32()), categories)
    names = [source.column.name for source in sources]
    rows = RowStream(names, iter([Block(columns)]), is_locale_independent=True)
    return _predict_rows(model, rows, File(path=""))


def _predict_rows(model: FittedModel, rows: RowStream, options: ReaderOptions) -> Ints:
    blocks = encode_rows(rows, model.scaling.columns, model, options).blocks
    return np.concatenate([model.predict(cast(Floats, block.X)) for block in blocks])


def _sample_rows(rows: RowStream, names: dict[int, str]) -> tuple[list[Block], Ints]:
    """Return the sampled rows, and a permutation of them. Neither depends on the order of `rows`.

    The first of two passes keeps only each row's hash of the columns `names`, by index.
    """
    hashes = np.concatenate([hash_rows(block, names) for block in rows.blocks])
    if len(hashes) < _MIN_ROWS:
        raise InputError(f"The SQL export needs at least {_MIN_ROWS} rows, not {len(hashes)}.")
    sample = np.argsort(hashes)[np.random.default_rng(0).permutation(len(hashes))[:MAX_SAMPLE_ROWS]]
    is_dropped, offset, blocks = np.ones(len(hashes), bool), 0, []
    is_dropped[sample] = False
    assert rows.reopen
    for block in rows.reopen().blocks:
        blocks.append(block.drop_rows(is_dropped[offset : (offset := offset + block.n_rows)]))
    return [block for block in blocks if block.n_rows], np.sort(sample).searchsorted(sample)


def _has_numeric_type(cells: Any, rows: RowStream) -> bool:
    """Return whether a database table of these rows would have a numeric type for `cells`."""
    if rows.is_locale_independent:
        return is_numeric(cells) and not pa.types.is_boolean(cells.type)
    return rows.decimal == "." and parse_plain_numbers(cells) is not None


def _read_categorical(
    name: str, column: Column, cells: Any, markers: MissingMarkers
) -> SourceColumn:
    """Return the source column, in which a category of few rows counts as an unknown one."""
    known = column.categories or []
    categories = read_categories(cells, markers, known)
    codes = np.array([*categories.get_indices(known), -1])[categories.codes]
    spellings = {
        code: [known[code]]
        for code, row_count in sorted(Counter(codes.tolist()).items())
        if code >= 0 and row_count >= MIN_ANONYMOUS_ROWS and known[code] != INFREQUENT
    }
    texts, inverse = factorize_cells(cells)
    spelling_counts = Counter(zip(codes.tolist(), inverse.tolist(), strict=True))
    for (code, index), row_count in spelling_counts.items():
        if code in spellings and row_count >= MIN_ANONYMOUS_ROWS:
            spellings[code].append(texts[index].as_py())
    unknown = known.index(INFREQUENT) if INFREQUENT in known else np.nan
    values = np.where(np.isin(codes, list(spellings)), codes, np.where(codes < 0, np.nan, unknown))
    return SourceColumn(name, column, cells, values, markers, spellings=spellings)
