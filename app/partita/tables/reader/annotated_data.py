"""Converts an AnnData object to a table or to model input. A sparse matrix stays sparse."""

from collections.abc import Callable
from typing import Any

import numpy as np

from partita.tables.column_names import make_unique_names
from partita.tables.encoder_settings import EncoderSettings
from partita.tables.reader.configuration import ReaderOptions, load_reader_config
from partita.tables.rows import RowStream
from partita_core.dataset import Column, Table
from partita_core.errors import InputError
from partita_core.matrices import is_sparse, to_float_matrix
from partita_core.model import FittedModel
from partita_numerics.arrays import Floats
lazy from partita.tables.reader.column_matching import match_columns


def is_anndata(X: Any) -> bool:
    """Return whether X is an AnnData object, without importing anndata."""
    return hasattr(type(X), "var_names") and hasattr(type(X), "obs_names")


def get_matrix(adata: Any) -> Any:
    """Return the matrix `X` of `adata`, which may be backed by a file."""
    if (X := adata.X) is None:
        raise InputError("The AnnData object has no matrix X. Assign one of its layers to X.")
    return X


def load_matrix(adata: Any) -> Any:
    """Return the matrix `X` of `adata` in memory."""
    X = get_matrix(adata)
    return X.to_memory() if hasattr(X, "to_memory") else X


def get_variable_names(adata: Any) -> list[str]:
    """Return the names of the variables, such as genes."""
    return list(map(str, adata.var_names))


def build_matrix_table(X: Any, names: list[str], encoders: EncoderSettings | None) -> Table:
    """Return the table in which every variable is a feature, as in an array."""
    if encoders and encoders.has_encoders:
        raise InputError("encoders apply to the columns of a table, not to an AnnData matrix.")
    columns = list(map(Column, make_unique_names(names)))
    config = {"has_header": True, "durations": []}
    return Table(to_float_matrix(X, compact=True), columns=columns, reader_config=config)


def create_variable_selector(
    names: list[str], model: FittedModel, options: ReaderOptions, notes: list[str]
) -> Callable[[Any], Floats]:
    """Return a function that converts a matrix of the variables `names` to the input of `model`.

    Variables are matched as columns are. One that the model does not use may be absent.
    """
    for column in model.scaling.columns:
        if column.categories is not None or column.is_encoded:
            raise InputError(
                f"The model's column {column.name!r} is categorical or encoded, but a matrix "
                "has only numbers. Pass a table."
            )
    expected_names = [column.name for column in model.scaling.columns]
    if names == expected_names:
        return lambda X: to_float_matrix(X, compact=True)
    rows, unused = RowStream(names, iter(()), notes), set(model.scaling.unused_columns)
    config = load_reader_config(model)
    if not config.has_header and len(names) != len(expected_names):
        raise InputError(
            f"The model was fitted on {len(expected_names):,} unnamed columns, but the AnnData "
            f"matrix has {len(names):,} variables."
        )
    matches = match_columns(rows, expected_names, unused, config, options)
    indices = np.array([matches.get(name, -1) for name in expected_names])

    def select_variables(X: Any) -> Floats:
        selected: Any = (X.tocsr() if is_sparse(X) else np.asarray(X))[:, indices]
        if (indices < 0).any():
            is_present = indices >= 0
            selected = (
                selected.multiply(is_present)
                if is_sparse(selected)
                else np.where(is_present, selected, np.nan)
            )
        return to_float_matrix(selected, compact=True)

    return select_variables
