"""Selects a cluster's representative rows, and formats them with their identifiers."""

from typing import Any

import numpy as np
import pandas as pd

from partita.interpretation.encoded_columns import is_decodable
from partita_core.dataset import Table, decode_columns, get_source_names, take_values
from partita_core.matrices import is_sparse, to_dense
from partita_core.model import FittedModel
from partita_numerics.arrays import Ints

_ROW_COUNT = 3
_MAX_CANDIDATE_ROWS = 2_000
_MIN_DISTINCT_FRACTION = 0.95
_POSITION_TITLE = "row, from 0"


def find_representative_rows(model: FittedModel, table: Table, members: Ints) -> Ints:
    """Return the few rows that are nearest to the cluster's median."""
    return rank_by_centrality(model, table, members)[:_ROW_COUNT]


def rank_by_centrality(model: FittedModel, table: Table, members: Ints) -> Ints:
    """Return a sample of `members` by scaled distance from their median, complete rows first."""
    members = members[:: len(members) // _MAX_CANDIDATE_ROWS + 1]
    raw = table.X[members]
    rows = model.scaling(raw)
    distances = np.linalg.norm(rows - np.median(rows, axis=0), axis=1)
    has_missing_values: Any = np.zeros(len(members))
    if not is_sparse(raw):
        has_missing_values = np.isnan(raw[:, ~model.scaling.unused_features]).any(axis=1)
    order = np.unique(distances, return_index=True)[1]  # Drops duplicate rows.
    selected: Ints = members[order[np.argsort(has_missing_values[order], kind="stable")]]
    return selected


def decode_rows(table: Table, rows: Ints, names: list[str]) -> pd.DataFrame:
    """Return the given rows and columns of `table`, with one-hot features decoded to text."""
    X: Any = table.X[rows]
    all_columns = decode_columns(to_dense(X), table.columns)
    for column in table.columns:
        if is_decodable(column) and column.name in table.source_values:
            cells = np.asarray(take_values(table.source_values[column.name], rows))
            all_columns |= dict(zip(column.sources, cells.reshape(len(rows), -1).T, strict=True))
    columns = {name: values for name, values in all_columns.items() if name in names}
    return pd.DataFrame(columns, pd.Index(table.get_source_indices(rows), name=_POSITION_TITLE))


def is_identifier(values: pd.Series) -> bool:
    """Return whether nearly all `values` are distinct, and are no measurements."""
    is_fractional = values.dtype.kind == "f" and bool((values % 1).any())
    return not is_fractional and values.astype(str).nunique() >= _MIN_DISTINCT_FRACTION * len(
        values
    )


def find_identifier(frame: pd.DataFrame, table: Table) -> Any:
    """Return the first column of `frame` with distinct values that `table` excludes, or None."""
    feature_names = {*table.features, *get_source_names(table.columns)}
    for name, values in frame.items():
        is_candidate = isinstance(name, str) and name.strip() not in feature_names
        if is_candidate and frame.columns.is_unique and is_identifier(values):
            return name
    return None


def format_rows(rows: pd.DataFrame, columns: list[Any], identifier: Any) -> pd.DataFrame:
    """Return `columns` of `rows`, after a column that identifies each row.

    That is `identifier` or else the index. An index without a name of its own gets a prefix if it
    holds integers, so that they cannot be mistaken for the IDs of other rows.
    """
    title, values = rows.index.name or "index", list(map(str, rows.index))
    if identifier is not None:
        title, values = identifier, list(map(str, rows[identifier]))
    elif rows.index.name == _POSITION_TITLE:
        title, values = "position, from 0", [f"row {value}" for value in values]
    elif rows.index.name is None and rows.index.dtype.kind in "iu":
        values = [f"row {value}" for value in values]
    formatted = rows[[name for name in columns if name != identifier]]
    formatted.insert(0, title, values, allow_duplicates=True)
    return formatted
