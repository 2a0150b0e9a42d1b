"""The fast path for a DataFrame with numeric dtypes, which needs neither Arrow nor parsing.

Each function returns None where its result would need a note or an error from the general reader.
"""

from typing import Any

import numpy as np

from partita.tables.column_names import get_frame_header, make_unique_names
from partita.tables.reader import column_roles
from partita.tables.reader.column_roles import ExclusionReason
from partita.tables.reader.column_values import MAX_TABLE_CELLS, SAMPLE_ROWS
from partita.tables.reader.configuration import ReaderConfig, load_reader_config
from partita.tables.reader.encoder_selection import find_default_encoders
from partita_core.dataset import Column, Table
from partita_core.encoder import ColumnSample
from partita_core.limits import MAX_COLUMNS
from partita_core.model import FittedModel
from partita_numerics.arrays import Floats


def read_numeric_frame(frame: Any) -> Table | None:
    """Return the same table as `read_table` with `keep_constants=True`, or None."""
    if frame.shape[1] > MAX_COLUMNS or frame.size > MAX_TABLE_CELLS:
        return None
    if (X := _convert_to_matrix(frame)) is None:
        return None
    has_missing = not np.isfinite(X).all()
    if has_missing and np.isinf(X).any():
        return None
    header, has_header = get_frame_header(frame)
    names, index_count = make_unique_names(header), column_roles.count_index_columns(header)
    if find_default_encoders({j: ColumnSample(n, X[:SAMPLE_ROWS, j]) for j, n in enumerate(names)}):
        return None
    excluded = {}
    for j, name in enumerate(names):
        reason = column_roles.diagnose_numeric(
            name, X[:, j], (), has_missing=has_missing, is_index=j < index_count
        )
        if reason and reason is not ExclusionReason.CONSTANT:
            excluded[name] = str(reason)
    if not (features := [name for name in names if name not in excluded]):
        return None
    decimals = dict.fromkeys(features, ".")
    config = ReaderConfig(header=names, has_header=has_header, decimals=decimals, durations=[])
    return Table(
        X.compress([name not in excluded for name in names], axis=1) if excluded else X,
        excluded_columns=excluded,
        notes=[column_roles.describe_exclusions(excluded)] if excluded else [],
        columns=list(map(Column, features)),
        reader_config=config.model_dump(),
    )


def encode_numeric_frame(frame: Any, model: FittedModel, *, read_unused: bool) -> Floats | None:
    """Return the same features as `encode_rows`, or None."""
    config, columns = load_reader_config(model), model.scaling.columns
    if get_frame_header(frame) != (config.header, config.has_header):
        return None
    if config.units or any(column.is_encoded for column in columns):
        return None
    indices = {name: j for j, name in enumerate(config.header)}
    selected = [indices.get(column.name) for column in columns if column.categories is None]
    if config.na or config.durations or len(selected) < len(columns) or None in selected:
        return None
    if (X := _convert_to_matrix(frame.iloc[:, selected])) is None or not np.isfinite(X).all():
        return None
    if not read_unused:
        X[:, model.scaling.unused_features] = np.nan
    return X


def _convert_to_matrix(frame: Any) -> Floats | None:
    """Return a row-major float64 copy of `frame`, or None if a dtype is not numeric."""
    if any(dtype.kind not in "biuf" for dtype in frame.dtypes):
        return None
    return np.array(frame.to_numpy(np.float64), order="C")
