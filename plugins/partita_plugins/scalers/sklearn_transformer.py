"""Adapts a scikit-learn transformer to the `Scaler` interface."""

from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from sklearn.base import BaseEstimator
lazy from sklearn.compose import ColumnTransformer
lazy from sklearn.utils import get_tags

from partita_core.dataset import Column, Table, decode_columns
from partita_core.errors import InputError, format_names
from partita_core.limits import MAX_COLUMNS, require_within
from partita_core.matrices import is_sparse
from partita_core.scaler import Scaler, ScalerState
from partita_core.weighting import Weighting
from partita_numerics.arrays import Floats
from partita_numerics.global_rng import seed_global_rngs
from partita_numerics.resampling import count_duplicates
from partita_numerics.threads import limit_library_threads
from partita_plugins.scikit_learn.adapter import get_pipeline_step, wrap_object
from partita_plugins.scikit_learn.transformer_adapter import TransformerAdapter
lazy from partita_plugins.scikit_learn.serialization import from_arrays


class _FittedTransformer(NamedTuple):
    transformer: Any
    columns: list[Column]
    n_rows: int
    rows: Any = None
    """The training rows, if they are to be saved."""

    def to_state(self) -> ScalerState:
        return {"fitted": wrap_object(self)}


def _is_positional(selection: Any) -> bool:
    keys = (
        [selection.start, selection.stop]
        if isinstance(selection, slice)
        else np.ravel(selection).tolist()
    )
    return any(isinstance(key, int) for key in keys)


class Transformer(TransformerAdapter, Scaler):  # type: ignore[override]
    """A scikit-learn transformer or Pipeline."""

    name = "sklearn"
    setting_template: ClassVar[str] = "scale={}"

    @property
    def takes_missing(self) -> bool:  # type: ignore[override]
        return self.has_imputer

    @property
    def takes_compact(self) -> bool:  # type: ignore[override]
        return self._input_format == "sparse"

    @cached_property
    def _input_format(self) -> Literal["frame", "sparse", "array"]:
        first_step = get_pipeline_step(self.estimator, 0)
        if isinstance(first_step, ColumnTransformer):
            return "frame"
        has_tags = isinstance(first_step, BaseEstimator)
        with self.wrap_errors():  # A meta-estimator's tags come from its parameters.
            return "sparse" if has_tags and get_tags(first_step).input_tags.sparse else "array"

    def check_table(self, table: Table) -> None:
        names = [column.name for column in table.columns]
        header = table.reader_config.get("header") or names
        if self._input_format != "frame" or header[: len(names)] == names:
            return
        with self.wrap_errors():
            transformers = get_pipeline_step(self.estimator, 0).transformers
            selections = [selection for *_, selection in transformers]
        if any(map(_is_positional, selections)):
            raise InputError(
                "The ColumnTransformer selects columns by position, but excluded columns shift "
                f"the positions. It receives {format_names(names)}. Select them by name."
            )

    def fit(self, X: Floats, columns: list[Column]) -> ScalerState:
        # All seeds of a study share one fitted scaler, so its seed is fixed.
        rng = np.random.default_rng(0)
        transformer = self.clone_with_seed(rng)
        rows = X.copy() if self.store == "rows" else None
        with self.wrap_errors(), seed_global_rngs(rng):
            transformer.fit(self._convert_input(X, columns))
        # An encoded column's features become plain columns, which a model file can describe.
        columns = [
            part for c in columns for part in (map(Column, c.features) if c.is_encoded else [c])
        ]
        return _FittedTransformer(transformer, columns, X.shape[0], rows).to_state()

    def fit_weighted(self, X: Floats, columns: list[Column], weighting: Weighting) -> ScalerState:
        fitted: _FittedTransformer = self.fit(X, columns)["fitted"].item()
        if weighting.has_copies:  # `export` compares the stored arrays with the real row count.
            fitted = fitted._replace(n_rows=round((1 / count_duplicates(X)).sum()))
        return fitted.to_state()

    def transform(self, state: ScalerState, X: Floats) -> Floats:
        fitted = state["fitted"].item()
        with self.wrap_errors():
            rows = fitted.transformer.transform(self._convert_input(X, fitted.columns))
            if is_sparse(rows):
                require_within(MAX_COLUMNS, rows.shape[1], "columns in its result")
                rows = rows.toarray()
            return np.asarray(rows, np.float64)

    def _convert_input(self, X: Floats, columns: list[Column]) -> Any:
        if self._input_format == "frame":
            # The original columns, for a transformer that selects them by name.
            values_by_name = decode_columns(X, columns, missing=np.nan).items()
            return pd.DataFrame(
                {name: pd.Series(values, dtype=values.dtype) for name, values in values_by_name}
            )
        # A sparse matrix is not read-only, and a transformer may work in place.
        return X.astype(np.float64, copy=is_sparse(X))

    def export(self, state: ScalerState) -> ScalerState:
        fitted = state["fitted"].item()
        contents = {"columns": list(map(tuple, fitted.columns)), "n_rows": fitted.n_rows}
        return self.export_fitted(fitted.transformer, fitted.rows, contents)

    def restore(self, arrays: ScalerState) -> ScalerState:
        contents = from_arrays(arrays)
        columns = [Column(*column) for column in contents["columns"]]
        if self.store == "rows":
            with limit_library_threads():
                return self.fit(contents["rows"], columns)
        return _FittedTransformer(contents["transformer"], columns, contents["n_rows"]).to_state()
