"""Reads a whole table for training, and infers the role of each column."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from partita.tables.encoder_settings import EncoderSettings
from partita.tables.reader import column_roles
from partita.tables.reader.categories import (
    INFREQUENT,
    Categories,
    read_labels,
)
from partita.tables.reader.category_inference import describe_categories, infer_categories
from partita.tables.reader.column_encoding import EncodedFeatures, TableEncoder
from partita.tables.reader.column_roles import ExclusionReason, describe_exclusions
from partita.tables.reader.column_selection import (
    ColumnSelection,
    create_selection_error,
    resolve_selection,
)
from partita.tables.reader.column_values import (
    MAX_TABLE_CELLS,
    ColumnValues,
    read_columns,
)
from partita.tables.reader.configuration import ReaderConfig, ReaderOptions
from partita.tables.reader.decimal_marks import create_number_parsers
from partita.tables.reader.last_row import check_last_row
from partita.tables.reader.number_parser import MissingMarkers, NumberParser, get_first_texts
from partita.tables.reader.text_columns import join_texts
from partita.tables.reader.typed_sources import convert_durations, find_durations
from partita.tables.rows import RowStream
from partita.tables.weights import check_sample_weight
from partita_core.dataset import Column, Table
from partita_core.errors import InputError, format_names
from partita_core.limits import MAX_COLUMNS, require_within
from partita_numerics.arrays import Floats, Ints
from partita_numerics.threads import split_range
lazy from partita.tables.reader.h5ad import read_matrix_table

type _Feature = int | Categories | EncodedFeatures
"""A column's content. An int is a column index of the parsed numbers."""


def read_table(
    rows: RowStream,
    options: ReaderOptions,
    *,
    keep_constants: bool = False,
    required: Sequence[str] = (),
    sample_weight: Floats | None = None,
    encoders: EncoderSettings | None = None,
) -> Table:
    """Consume `rows`, and return their features, labels, weights and reader configuration.

    No guess excludes the columns in `required`, which are the keys of the feature weights.
    """
    if rows.matrix:
        return read_matrix_table(rows, rows.matrix.variable_names, options, encoders)
    if durations := find_durations(rows.first_block):
        rows = replace(rows, blocks=map(convert_durations, rows.blocks))
    names, markers = rows.names, MissingMarkers(options.na)
    selection = resolve_selection(rows, options, required)
    parsers = create_number_parsers(rows, options.decimal, markers, {})
    encoder = TableEncoder(rows, parsers, selection, encoders or EncoderSettings())
    for j in selection.required.intersection(rows.date_columns) - encoder.source_types.keys():
        if j in encoder.previews:
            raise create_selection_error(names[j], ExclusionReason.DATE, options)
    values = read_columns(rows, parsers, selection, encoder.previews, encoder.source_types)
    numbers, numeric_indices, cells = values
    if selection.weight is not None:
        weights, name = numbers[:, numeric_indices[selection.weight]], names[selection.weight]
        sample_weight = check_sample_weight(weights, len(numbers), f"The sample weight {name!r}")
    features, reasons, category_codes = _infer_roles(
        rows, options, parsers, selection, values, encoder.source_types, sample_weight
    )
    constants = [j for j in reasons if reasons[j] is ExclusionReason.CONSTANT]
    if not (features or encoder.source_types) and (settings := encoder.find_for_text(reasons)):
        return read_table(
            rows.reopen(),  # type: ignore[misc]
            options,
            required=required,
            sample_weight=sample_weight,
            encoders=settings,
        )
    for j in constants if keep_constants else ():
        if parsers[j].number_count:
            features[j] = numeric_indices[j]
            del reasons[j]
    features |= encoder.fit(values, sample_weight, has_other_features=bool(features))
    features = dict(sorted(features.items()))
    excluded = {names[j]: str(reasons[j]) for j in sorted(reasons)}
    columns = _build_columns(rows, parsers, features, excluded)
    numeric = {j: index for j, index in features.items() if isinstance(index, int)}
    if options.footer is None and not rows.is_locale_independent:
        check_last_row([numbers[:, index] for index in numeric.values()], rows.notes)
    X = _build_feature_matrix(numbers, columns, list(features.values()))
    labels = None
    if selection.label is not None:
        labels = read_labels(cells[selection.label], markers, "--label")
        if missing_count := labels.dtype == object and labels.tolist().count(None):
            rows.notes.append(f"Rows without a label: {missing_count:,}.")
    sources = sorted({*features, *encoder.source_types})
    config = ReaderConfig(
        header=names,
        has_header=rows.has_header,
        na=list(map(str, options.na)),
        decimals={names[j]: mark for j in sources if (mark := parsers[j].mark)},
        durations=[names[j] for j in durations],
        units={
            names[j]: unit
            for j in sources
            if not isinstance(features.get(j), Categories) and (unit := parsers[j].unit)
        },
        text_columns=[names[j] for j in selection.texts],
        infrequent=[
            column.name
            for column, feature in zip(columns, features.values(), strict=True)
            if isinstance(feature, Categories) and feature.count_unknown(column.categories or [])
        ],
    )
    table = Table(X, [], labels, options.k, excluded, rows.notes, columns, config.model_dump())
    if selection.known_labels is not None:
        table.known_labels = read_labels(cells[selection.known_labels], markers, "--known-labels")
    encoded = [feature for feature in features.values() if isinstance(feature, EncodedFeatures)]
    selected = columns if options.columns else [f.column for f in encoded if f.is_explicit]
    return replace(
        table,
        category_codes=category_codes,
        sample_weight=sample_weight,
        selected_columns=[column.name for column in selected],
        texts=join_texts([cells[j] for j in selection.texts], markers),
        source_values={feature.column.name: feature.values for feature in encoded},
    )


def _infer_roles(
    rows: RowStream,
    options: ReaderOptions,
    parsers: list[NumberParser],
    selection: ColumnSelection,
    values: ColumnValues,
    encoded: Collection[int],
    sample_weight: Floats | None,
) -> tuple[dict[int, _Feature], dict[int, str], dict[str, Ints]]:
    """Return the plain features and exclusion reasons by column index, and the category codes."""
    (numbers, numeric_indices, cells), names = values, rows.names
    reasons = dict(selection.excluded)
    if selection.weight is not None:
        reasons[selection.weight] = ExclusionReason.SAMPLE_WEIGHT
    if selection.known_labels is not None:
        reasons[selection.known_labels] = ExclusionReason.KNOWN_LABELS
    index_count = column_roles.count_index_columns(rows.header)
    features: dict[int, _Feature] = {}
    category_codes: dict[str, Ints] = {}
    for j, name in enumerate(names):
        if j == selection.label or j in reasons or j in encoded:
            continue
        is_required = j in selection.required or j in selection.categorical or len(names) == 1
        parser = parsers[j] if j in numeric_indices else None
        result = infer_categories(name, cells.get(j), parser, parsers[j].markers, is_required)
        if isinstance(result, Categories):
            if sample_weight is not None:
                result = result._replace(counted_rows=sample_weight > 0)
            known = result.select_categories()
            if has_rare := INFREQUENT in known or result.count_unknown(known):
                category_codes[name] = result.encode_all()
            if len(known) < 2 and has_rare:
                reasons[j] = ExclusionReason.INFREQUENT
            else:
                features[j] = result
            continue
        reason = result or (parser and column_roles.diagnose_non_numeric(parser))
        if reason is ExclusionReason.EMPTY:
            reason = rows.empty_reasons.get(j, reason)
        if j in selection.required and not parsers[j].number_count:
            raise create_selection_error(name, reason, options)
        if parser and not (reason or is_required):
            reason = column_roles.diagnose_numeric(
                name,
                numbers[:, numeric_indices[j]],
                get_first_texts(rows.first_block, j, 200),
                has_missing=parser.number_count < parser.row_count,
                is_index=j < index_count,
            )
        if reason and j not in selection.required:
            reasons[j] = reason
        else:
            features[j] = numeric_indices[j]
    return features, reasons, category_codes


def _build_columns(
    rows: RowStream,
    parsers: list[NumberParser],
    features: dict[int, _Feature],
    excluded: dict[str, str],
) -> list[Column]:
    """Validate the feature columns, log their notes, and return their descriptions."""
    if not features:
        details = format_names(f"{name} ({reason})" for name, reason in excluded.items())
        raise InputError(
            f"No column can be a feature: {details or 'there is only the label'}. "
            "Select columns with --columns or --categorical, or check --separator and --skip."
        )
    columns, quantities = [], []
    for j, feature in features.items():
        if isinstance(feature, Categories):
            columns.append(Column(rows.names[j], known := feature.select_categories()))
            rows.notes.extend(describe_categories(rows.names[j], feature, known))
        elif isinstance(feature, EncodedFeatures):
            columns.append(feature.column)
        else:
            parsers[j].check_values()
            columns.append(Column(rows.names[j]))
            rows.notes.extend(parsers[j].format_notes())
            if parsers[j].unit:
                quantities.append(f"{rows.names[j]} ({parsers[j].unit})")
    if quantities:
        rows.notes.append(f"Read as numbers with a unit: {format_names(quantities)}.")
    if excluded:
        rows.notes.append(describe_exclusions(excluded))
    return columns


def _build_feature_matrix(
    numbers: Floats, columns: list[Column], features: list[_Feature]
) -> Floats:
    """Return shape (n_rows, n_features). The result may overwrite the buffer of `numbers`."""
    if len(features) == 1 and isinstance(features[0], EncodedFeatures):
        return features[0].X
    width = sum(column.width for column in columns)
    require_within(MAX_COLUMNS, width, "columns after one-hot encoding")
    require_within(MAX_TABLE_CELLS, len(numbers) * width, "cells after one-hot encoding")
    if all(isinstance(feature, int) for feature in features):
        X = numbers.reshape(-1)[: len(numbers) * width].reshape(-1, width)
        for batch in split_range(len(X), 256) if width < numbers.shape[1] else []:
            X[batch] = numbers[batch, np.array(features)]
        return X
    blocks = []
    for column, feature in zip(columns, features, strict=True):
        if isinstance(feature, Categories):
            blocks.append(feature.encode_one_hot(column.categories or []))
        else:
            blocks.append(numbers[:, [feature]] if isinstance(feature, int) else feature.X)
    return np.hstack(blocks, dtype=np.float64)
