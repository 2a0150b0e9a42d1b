"""Encodes new rows with the columns and the reader configuration of a fitted model.

Nothing is fitted to the new rows, so the features of a row do not depend on the other rows.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from partita.tables.reader.annotated_data import create_variable_selector
from partita.tables.reader.categories import INFREQUENT, read_categories
from partita.tables.reader.column_matching import match_columns
from partita.tables.reader.configuration import ReaderConfig, ReaderOptions, load_reader_config
from partita.tables.reader.decimal_marks import create_number_parsers
from partita.tables.reader.encoder_input import check_numeric_source, convert_sources
from partita.tables.reader.number_parser import MissingMarkers, read_numbers
from partita.tables.reader.typed_sources import convert_durations, find_durations
from partita.tables.rows import Block, RowStream
from partita.tables.scaling_summary import describe_imputation
from partita_core.dataset import Column, get_column_indices, get_source_names
from partita_core.encoded_column import EncodedColumn
from partita_core.errors import InputError
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_core.matrices import is_sparse
from partita_core.model import FittedModel
from partita_numerics.arrays import Floats


def encode_rows(
    rows: RowStream,
    columns: list[Column],
    model: FittedModel,
    options: ReaderOptions,
    *,
    read_unused: bool = False,
) -> RowStream:
    """Return `rows` with the features of `columns` as the `X` of each block.

    A column that the model does not use is optional. It is encoded as missing, unless the table
    has it and `read_unused` is true.
    """
    if rows.matrix:
        select = create_variable_selector(rows.matrix.variable_names, model, options, rows.notes)
        rows.blocks = (block._replace(X=select(block.X)) for block in rows.blocks)
        return rows
    config = load_reader_config(model)
    unused_indices = set(get_column_indices(columns)[model.scaling.unused_features].tolist())
    unused = {name for j in unused_indices for name in columns[j].sources}
    indices = match_columns(rows, get_source_names(columns), unused, config, options)
    if not read_unused:
        indices = {name: j for name, j in indices.items() if name not in unused}

    markers = MissingMarkers([*config.na, *options.na])
    training_marks = {j: config.decimals.get(name) for name, j in indices.items()}
    parsers = create_number_parsers(rows, options.decimal, markers, training_marks)
    for name, j in indices.items():
        parsers[j].unit = config.units.get(name, "")
    numeric_names = get_source_names(list(filter(_takes_numbers, columns)))
    matched = {name: indices[name] for name in numeric_names if name in indices}
    numeric = [parsers[j] for j in matched.values()]
    required = [parsers[j] for name, j in matched.items() if name not in unused]
    _check_temporal_types(rows, matched, config)

    def encode_blocks(blocks: Iterator[Block]) -> Iterator[Block]:
        uncategorized_counts: Counter[str] = Counter()
        pooled_counts: Counter[str] = Counter()
        pooled_examples: dict[str, str] = {}
        examples: dict[str, str] = {}
        unencoded_counts: Counter[str] = Counter()
        for block in blocks:
            converted = convert_durations(block) if config.durations else block
            values = {name: converted.columns[j] for name, j in indices.items()}
            values |= dict(zip(matched, read_numbers(converted, numeric).T, strict=True))
            for parser in numeric:
                parser.check_values()
            features = []
            for column in columns:
                name, known = column
                if not all(source in values for source in column.sources):
                    shape = block.n_rows, column.width
                    features.append(np.full(shape, np.nan if known is None else 0.0))
                    continue
                if isinstance(column, EncodedColumn):
                    sources, value_type = (
                        map(values.get, column.sources),
                        column.encoding.value_type,
                    )
                    features.append(column.encode(convert_sources([*sources], value_type, markers)))
                    if not is_sparse(features[-1]) and column.sources[0] not in unused:
                        unencoded_counts[name] += int(np.isnan(features[-1]).all(axis=1).sum())
                    continue
                if known is None:
                    features.append(values[name])
                    continue
                categories = read_categories(values[name], markers, known)
                features.append(categories.encode_one_hot(known))
                # Infrequent training values are not stored, so only a count can identify new ones.
                min_rows = MIN_ANONYMOUS_ROWS if name in config.infrequent else 1
                unknown_counts = categories.count_unknown(known)
                new_counts = {value: n for value, n in unknown_counts.items() if n >= min_rows}
                uncategorized_counts[name] += int(np.count_nonzero(categories.codes < 0))
                if new_counts and INFREQUENT in known:
                    pooled_counts[name] += sum(new_counts.values())
                    pooled_examples.setdefault(name, min(new_counts))
                elif new_counts:
                    uncategorized_counts[name] += sum(new_counts.values())
                    examples.setdefault(name, f", such as {min(new_counts)!r},")
            is_sole = len(columns) == 1 and columns[0].is_encoded  # It may be sparse.
            yield block._replace(X=features[0] if is_sole else _join_features(features))
        for parser in required:
            check_numeric_source(parser, "The model")
            rows.notes += parser.format_notes()
        plain = {column.name for column in columns if not column.is_encoded}
        missing_counts = unencoded_counts + Counter(
            {p.name: p.row_count - p.number_count for p in required if p.name in plain}
        )
        rows.notes += describe_imputation(missing_counts, model.scaling.scaler)
        rows.notes += [
            f"Rows in which {name!r} is missing or new{examples.get(name, '')} get no category: "
            f"{count:,}."
            for name, count in (+uncategorized_counts).items()
            if name not in unused
        ]
        rows.notes += [
            f"Rows in which {name!r} is new or was infrequent in training, such as "
            f"{pooled_examples[name]!r}, count as {INFREQUENT}: {count:,}."
            for name, count in (+pooled_counts).items()
            if name not in unused
        ]

    rows.blocks = encode_blocks(rows.blocks)
    return rows


def _join_features(features: list[Floats]) -> Floats:
    """Return the matrix in column-major order, which is much faster to fill from columns."""
    return np.vstack([feature.T for feature in features]).T


def _takes_numbers(column: Column) -> bool:
    if isinstance(column, EncodedColumn):
        return column.encoding.value_type == "numbers"
    return column.categories is None


def _check_temporal_types(rows: RowStream, numeric: dict[str, int], config: ReaderConfig) -> None:
    """Compare the type of each numeric column, given by name and index, with that in training."""
    durations = set(find_durations(rows.first_block))
    for name, j in numeric.items():
        is_temporal = j in durations or j in rows.date_columns
        if config.durations is None:
            if is_temporal:
                rows.notes.append(
                    f"The model does not store the unit of {name!r}, so the column must have the "
                    "same dtype as in training. Refit the model to convert units."
                )
        elif j in rows.date_columns or (is_temporal and name not in config.durations):
            expected = "durations" if name in config.durations else "plain numbers"
            raise InputError(
                f"The model was fitted on {expected} in the column {name!r}, which now has the "
                f"type {rows.first_block.columns[j].type}. Convert it to the unit of training."
            )
        elif name in config.durations and not is_temporal:
            rows.notes.append(
                f"The column {name!r} had durations in training, so it is read as seconds."
            )
