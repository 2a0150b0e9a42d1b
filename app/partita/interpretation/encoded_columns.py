"""Replaces encoded columns by columns that an explanation can name."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from partita.interpretation.decoded_values import wrap_values
from partita.tables.column_names import NameIndex, get_frame_header
from partita_core.dataset import Column, Table, get_feature_slices
from partita_core.encoded_column import EncodedColumn, get_encoded_columns
from partita_core.encoder import DecodedFeature
from partita_core.matrices import is_sparse, to_dense
from partita_core.model import ClusterId
from partita_numerics.arrays import Floats, Ints
lazy from partita.tables.reader.encoder_input import convert_sources
lazy from partita.tables.reader.number_parser import MissingMarkers
lazy from partita.tables.reader.typed_sources import read_frame

_MAX_TAGS = 100


def summarize_encoded_columns(
    table: Table, labels: Ints, ids: Sequence[ClusterId] = ()
) -> tuple[Table, dict[str, DecodedFeature]]:
    """Return `table` with each encoded column in a readable form, and its decoded features.

    An encoder's decoded features, or else a few named ones, replace its column. Any other output
    becomes one categorical column: the cluster whose mean in that column is nearest. `ids` has
    each label's cluster ID, if they differ.
    """
    if not any(column.is_encoded for column in table.columns):
        return table, {}
    columns: list[Column] = []
    blocks, decoded = [], {}
    for column, features in zip(table.columns, get_feature_slices(table.columns), strict=True):
        block = table.X[:, features]
        if not isinstance(column, EncodedColumn):
            columns.append(column)
        elif is_decodable(column) and (not column.reduction or column.name in table.source_values):
            if column.reduction:
                block = column.encoder.transform(column.state, table.source_values[column.name])
            block, described = _decode_column(column, block, labels)
            for feature in described:
                tags = None if feature.tag is None else [feature.tag]
                columns.append(Column(column.sources[feature.source], tags))
                decoded[columns[-1].features[0]] = feature
        elif not column.is_wide and column.encoder.get_feature_names(column.state):
            columns += map(Column, column.features)
        else:
            cluster_ids = ids or range(labels.max() + 1)
            columns.append(Column(column.name, [f"like cluster {key}" for key in cluster_ids]))
            block = _find_nearest_means(block, labels)[:, None] == np.arange(len(cluster_ids))
        blocks.append(to_dense(block))
    return Table(np.hstack(blocks, dtype=np.float64), columns=columns), decoded


def is_decodable(column: Column) -> bool:
    """Return whether `column` has an encoder that can describe its values."""
    return isinstance(column, EncodedColumn) and bool(
        column.encoder.get_decoded_features(column.state)
    )


def read_reduced_sources(table: Table, frame: Any, na: Sequence[str]) -> dict[str, Any]:
    """Return the values in `frame` of the decodable columns whose features `table` has reduced."""
    names, values = NameIndex(get_frame_header(frame)[0]), {}
    for column in get_encoded_columns(table.columns):
        indices = list(map(names.find_index, column.sources))
        if column.reduction and is_decodable(column) and None not in indices:
            rows = table.get_source_indices(np.arange(table.X.shape[0]))
            cells = read_frame(frame.iloc[rows, indices]).first_block.columns
            value_type = column.encoding.value_type
            values[column.name] = convert_sources(cells, value_type, MissingMarkers(na))
    return values


def _decode_column(
    column: EncodedColumn, features: Any, labels: Ints
) -> tuple[Floats, list[DecodedFeature]]:
    """Return the decoded values. Of many tags, those most overrepresented in a cluster remain."""
    values = column.encoder.decode(column.state, features)
    described = column.encoder.get_decoded_features(column.state)
    if len(described) > _MAX_TAGS:
        excesses = _compute_means(values, labels) - values.mean(axis=0)
        selected = np.unique(np.argsort(-excesses)[:, : max(_MAX_TAGS // len(excesses), 5)])
        values, described = values[:, selected], [described[j] for j in selected]
    return np.column_stack(
        list(map(wrap_values, to_dense(values).T, described, strict=True))
    ), described


def _compute_means(X: Any, labels: Ints) -> Floats:
    """Return each cluster's mean of the dense or sparse `X`."""
    weights = 1 / np.bincount(labels)[labels]
    return to_dense(csr_array((weights, (labels, np.arange(len(labels))))) @ X)


def _find_nearest_means(X: Any, labels: Ints) -> Ints:
    """Return the cluster with the nearest mean for each row, or -1 for a row without values.

    A row is left out of its own cluster's mean, or noise in many dimensions would seem to fit.
    """
    is_known = np.diff(X.indptr) > 0 if is_sparse(X) else ~np.isnan(X).all(axis=1)
    nearest, X, labels = np.full(len(labels), -1), X[is_known], labels[is_known]
    if not len(labels):
        return nearest
    if not is_sparse(X):
        X = np.nan_to_num(X.astype(np.float64))
        X -= X.mean(axis=0)
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    means = _compute_means(X, labels)
    distances: Floats = (X * X).sum(axis=1)[:, None] - 2 * X @ means.T + (means**2).sum(axis=1)
    distances[rows, labels] *= (sizes / np.maximum(sizes - 1, 1))[labels] ** 2
    distances[:, sizes == 0] = np.inf
    nearest[is_known] = distances.argmin(axis=1)
    return nearest
