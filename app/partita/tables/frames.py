"""Converts in-memory data, such as DataFrames and object arrays, to tables and model input."""

import os
import warnings
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

import numpy as np
lazy import pandas as pd

from partita.tables.column_names import get_frame_header, make_unique_names
from partita.tables.datasets.file import File
from partita.tables.encoder_settings import EncoderSettings
from partita.tables.labeled_output import stream_table
from partita.tables.reader.annotated_data import (
    build_matrix_table,
    create_variable_selector,
    get_variable_names,
    is_anndata,
    load_matrix,
)
from partita.tables.rows import RowStream
from partita.tables.weights import (
    assign_feature_weights,
    check_sample_weight,
    get_required_names,
    name_feature_weights,
)
from partita_core.dataset import Column, Table, decode_columns, get_feature_slices
from partita_core.errors import ColumnWarning, InputError
from partita_core.matrices import is_sparse, to_float_matrix
from partita_core.metric import EUCLIDEAN, Metric
from partita_core.model import FittedModel
from partita_numerics.arrays import Floats
lazy from partita.tables.reader.column_roles import describe_exclusions
lazy from partita.tables.reader.numeric_frames import encode_numeric_frame, read_numeric_frame
lazy from partita.tables.reader.prediction_input import encode_rows
lazy from partita.tables.reader.training_input import read_table
lazy from partita.tables.reader.typed_sources import read_frame

_SNIFFED_VALUES = 1_000


def to_frame(X: Any) -> Any | None:
    """Return X as a pandas DataFrame, or None if it is a numeric array or an AnnData object.

    X may be a data frame, a non-numeric array, a list of texts, or a Series of texts or lists.
    """
    if is_anndata(X):
        return None
    if isinstance(X := to_pandas(X), list | tuple):
        cell_types: Any = str
    elif hasattr(X, "columns") and hasattr(X, "iloc"):
        return X
    else:
        cell_types = (str, list, np.ndarray) if len(getattr(X, "shape", ())) == 1 else None
    if cell_types and any(isinstance(value, cell_types) for value in islice(X, _SNIFFED_VALUES)):
        return pd.DataFrame({getattr(X, "name", None) or 0: np.asarray(X, object)}).infer_objects()
    if (kind := getattr(X, "dtype", np.dtype(object)).kind) == "m" and X.ndim == 2:
        return pd.DataFrame(X)  # Durations, whose unit a cast to float would drop.
    if kind not in "OUS":
        return None
    try:
        np.asarray(X, np.float64)
    except TypeError, ValueError:
        if (values := np.asarray(X, object)).ndim == 2:
            return pd.DataFrame(values).infer_objects()
    return None


def to_pandas(X: Any) -> Any:
    """Return a Polars or Arrow object as a pandas one, and anything else unchanged.

    It runs the query of a LazyFrame, whose rows may come in another order each time.
    """
    if hasattr(type(X), "collect") and hasattr(type(X), "collect_schema"):
        X = X.collect()
    return X.to_pandas() if hasattr(type(X), "to_pandas") else X


def get_row_index(X: Any) -> Any | None:
    """Return the row labels of a pandas DataFrame or an AnnData object, and otherwise None."""
    return X.obs_names if is_anndata(X) else X.index if isinstance(X, pd.DataFrame) else None


def normalize_column_names(frame: Any) -> Any:
    """Return `frame` with unique string names, if scikit-learn would reject its own."""
    labels = list(frame.columns)
    if frame.columns.is_unique and len({isinstance(label, str) for label in labels}) < 2:
        return frame
    return frame.set_axis(make_unique_names(list(map(str, labels))), axis=1)


def to_table(
    X: Any,
    feature_weights: Any = None,
    sample_weight: Any = None,
    encoders: EncoderSettings | None = None,
) -> Table:
    """Return `X` as a table. Column roles are inferred for a DataFrame, but not for an array."""
    if (frame := to_frame(X)) is None:
        if is_anndata(X):
            table = build_matrix_table(load_matrix(X), get_variable_names(X), encoders)
        else:
            table = Table(to_float_matrix(X, compact=True), reader_config={"has_header": False})
        table.sample_weight = check_sample_weight(sample_weight, table.X.shape[0])
        weights = name_feature_weights(feature_weights, table.features)
        return assign_feature_weights(apply_encoders(table, encoders), weights)
    if len(frame) == 0:
        raise InputError("The DataFrame has no rows.")
    names = make_unique_names(get_frame_header(frame)[0])
    weights = name_feature_weights(feature_weights, names, frame.columns)
    sample_weight = check_sample_weight(sample_weight, len(frame))
    required = get_required_names(weights)
    numeric = None if encoders and encoders.has_encoders else read_numeric_frame(frame)
    if numeric and not (required and numeric.excluded_columns):
        return assign_feature_weights(replace(numeric, sample_weight=sample_weight), weights)
    # Constant columns stay, because a component may address columns by index, as in an array.
    options = {"keep_constants": True, "required": required, "sample_weight": sample_weight}
    table = read_table(read_frame(frame), File(path=""), encoders=encoders, **options)
    return assign_feature_weights(table, weights)


def apply_encoders(table: Table, encoders: EncoderSettings | None) -> Table:
    """Return a table that no reader has typed, such as an array's, with `encoders` applied."""
    if not (encoders and encoders.has_encoders):
        return table
    if is_sparse(table.X):
        raise InputError("encoders need columns, but X is a sparse matrix. Pass a DataFrame.")
    frame = decode_table(table)
    encoded = read_table(
        read_frame(frame),
        File(path=""),
        required=list(frame),
        sample_weight=table.sample_weight,
        encoders=encoders,
    )
    return replace(
        table,
        X=encoded.X,
        features=encoded.features,
        columns=encoded.columns,
        reader_config=encoded.reader_config | {"header": []} | table.reader_config,
        selected_columns=encoded.selected_columns,
        source_values=encoded.source_values,
        texts=table.texts if encoded.texts is None else encoded.texts,
    )


def decode_table(table: Table) -> Any:
    """Return the source columns of the features of `table` as a DataFrame."""
    columns: dict[str, Any] = {}
    for column, features in zip(table.columns, get_feature_slices(table.columns), strict=True):
        if not column.is_encoded:
            columns |= decode_columns(table.X[:, features], [column])
        elif not isinstance(values := table.source_values[column.name], np.ndarray):
            columns[column.name] = pd.arrays.ArrowExtensionArray(values)
        else:
            columns |= dict(zip(column.sources, values.reshape(len(values), -1).T, strict=True))
    return pd.DataFrame(columns)


def warn_about_excluded_columns(table: Table, metric: Metric = EUCLIDEAN) -> None:
    coded = table.category_codes if metric.name == "gower" else {}
    used = {*coded, *table.reader_config.get("text_columns", [])}
    if reasons := {name: text for name, text in table.excluded_columns.items() if name not in used}:
        warnings.warn(describe_exclusions(reasons), ColumnWarning, stacklevel=3)


def warn_about_column(note: str) -> None:
    """Emit `note` as a ColumnWarning, attributed to the first caller outside this package."""
    package = f"{Path(__file__).parents[1]}{os.sep}"
    warnings.warn(note, ColumnWarning, skip_file_prefixes=(package,))


def encode_frame(frame: Any, model: FittedModel, *, read_unused: bool = False) -> Floats:
    """Return the model input for `frame`, which has the training columns or their features."""
    if (
        len(frame)
        and (X := encode_numeric_frame(frame, model, read_unused=read_unused)) is not None
    ):
        return X
    rows, columns = read_frame(frame), model.scaling.columns
    required = model.scaling.required_columns
    one_hot = {name for column in required if column.categories for name in column.features}
    if one_hot and one_hot <= set(rows.names):
        parts = (map(Column, c.features) if c.categories else [c] for c in columns)
        columns = list(chain(*parts))
    (block,) = encode_rows(rows, columns, model, File(path=""), read_unused=read_unused).blocks
    for note in rows.notes:
        warn_about_column(note)
    return cast(Floats, block.X)


def encode_anndata(adata: Any, model: FittedModel) -> Floats:
    """Return the model input for an AnnData object, whose variables are matched by name."""
    notes: list[str] = []
    select = create_variable_selector(get_variable_names(adata), model, File(path=""), notes)
    for note in notes:
        warn_about_column(note)
    return select(load_matrix(adata))


def encode_table(table: Table, model: FittedModel) -> RowStream:
    """Return the rows of a loaded `table` as a stream, with model input as each block's `X`."""
    rows = stream_table(table)
    blocks = (
        block._replace(X=encode_frame(pd.DataFrame(block.X, columns=table.features), model))
        for block in rows.blocks
    )
    return replace(rows, blocks=blocks)
