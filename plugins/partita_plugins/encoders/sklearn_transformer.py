"""Adapts a scikit-learn transformer to the `Encoder` interface."""

from collections import Counter
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd
lazy import pyarrow as pa
lazy from scipy.sparse import csr_array
lazy from sklearn.base import BaseEstimator
lazy from sklearn.feature_extraction.text import CountVectorizer
lazy from sklearn.pipeline import FeatureUnion
lazy from sklearn.utils import get_tags

from partita_core.component import option
from partita_core.encoder import Encoder, EncoderState, ValueType
from partita_core.errors import InputError
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_core.matrices import stays_sparse, to_dense
from partita_numerics.global_rng import seed_global_rngs
from partita_numerics.threads import limit_library_threads
from partita_plugins.encoders.vector import Vector, holds_vectors
from partita_plugins.scikit_learn.adapter import get_pipeline_step, wrap_object
from partita_plugins.scikit_learn.transformer_adapter import TransformerAdapter
lazy from partita_plugins.scikit_learn.serialization import from_arrays

_PROBED_CELLS = 20


class _FittedTransformer(NamedTuple):
    transformer: Any
    n_rows: int
    output_width: int
    is_sparse: bool
    """Whether the output is a wide sparse matrix."""
    vector_width: int
    """The length of the list in each cell, or 0 if the cells are no lists."""
    values: Any = None
    """The training values, if they are to be saved."""
    frequent_texts: frozenset[str] | None = None
    """The text values that may be stored. None after loading, as the check has been passed."""


class Transformer(TransformerAdapter, Encoder):  # type: ignore[override]
    """A scikit-learn transformer or Pipeline, such as TfidfVectorizer or PCA."""

    name = "sklearn"
    setting_template: ClassVar[str] = "encoders={{column: {}}}"
    source_count: ClassVar[int | None] = None

    ndim: Literal[1, 2] | None = option(
        None,
        "1 passes a sequence of texts, and 2 a matrix. None follows the first step's tags.",
        tune=False,
    )

    @classmethod
    def normalize_estimator(cls, estimator: Any) -> Any:
        """Raise each vectorizer's default `min_df`, so that its vocabulary can be saved."""
        for step in [estimator, *estimator.get_params().values()]:
            if isinstance(step, CountVectorizer) and type(step.min_df) is int and step.min_df == 1:
                step.min_df = MIN_ANONYMOUS_ROWS
        return estimator

    @property
    def takes(self) -> ValueType:  # type: ignore[override]
        return "text" if self._takes_texts else "auto"

    @cached_property
    def _takes_texts(self) -> bool:
        if self.ndim:
            return self.ndim == 1
        step = get_pipeline_step(self.estimator, 0)
        while isinstance(step, FeatureUnion) and step.transformer_list:
            step = get_pipeline_step(step.transformer_list[0][1], 0)
        with self.wrap_errors():
            tags = get_tags(step).input_tags if isinstance(step, BaseEstimator) else None
        return bool(tags and tags.string and not tags.two_d_array)

    def describe_failure(self, cause: object) -> str:
        return str(cause)  # The caller names the encoder and the column.

    def fit(self, values: Any) -> EncoderState:
        width = 0
        if values.dtype == object and values.ndim == 1 and not self._takes_texts:
            probe = values[pd.notna(values)][:_PROBED_CELLS]
            if holds_vectors(pa.array(probe)):
                width = int(Vector().fit(pa.chunked_array([pa.array(values)]))["width"])
        X, _ = self._convert_input(values, width)
        # All seeds of a study share one fitted encoder, so its seed is fixed.
        rng = np.random.default_rng(0)
        transformer = self.clone_with_seed(rng)
        with self.wrap_errors(), seed_global_rngs(rng), limit_library_threads(for_training=False):
            transformer.fit(X.copy())
            output = transformer.transform(X[:1].copy())
        counts = Counter(cell for cell in values.flat if isinstance(cell, str))
        fitted = _FittedTransformer(
            transformer,
            len(X),
            np.shape(output)[1] if np.ndim(output) == 2 else 1,
            stays_sparse(output),
            width,
            values if self.store == "rows" else None,
            frozenset(text for text in counts if counts[text] >= MIN_ANONYMOUS_ROWS),
        )
        return {"fitted": wrap_object(fitted)}

    def transform(self, state: EncoderState, values: Any) -> Any:
        fitted: _FittedTransformer = state["fitted"].item()
        X, is_known = self._convert_input(values, fitted.vector_width)
        output = np.empty((0, fitted.output_width))
        if len(X):
            with self.wrap_errors(), limit_library_threads(for_training=False):
                output = fitted.transformer.transform(X)
        if is_known.all():
            return output
        if fitted.is_sparse:  # A missing value gets an empty row.
            rows = csr_array(output)
            offsets = rows.indptr[np.append(0, is_known.cumsum())]
            return csr_array((rows.data, rows.indices, offsets), (len(values), rows.shape[1]))
        features = np.full((len(values), fitted.output_width), np.nan)
        features[is_known] = to_dense(output).reshape(-1, fitted.output_width)
        return features

    def _convert_input(self, values: Any, vector_width: int) -> tuple[Any, NDArray[np.bool_]]:
        """Return the transformer's input, and a mask of its rows, which have no missing value."""
        if self._takes_texts and values.ndim > 1:
            raise InputError(f"It takes one column of text, not {values.shape[1]}.")
        if vector_width:
            cells = pa.chunked_array([pa.array(values)])
            values = Vector().transform({"width": np.array(vector_width)}, cells)
        is_missing = pd.isna(values).reshape(len(values), -1)
        X = values if self._takes_texts else values.reshape(is_missing.shape)
        if self.has_imputer and not self._takes_texts:
            return np.where(is_missing, np.nan, X), np.ones(len(X), bool)
        is_known = ~is_missing.any(axis=1)
        return X[is_known], is_known

    def export(self, state: EncoderState) -> EncoderState:
        fitted: _FittedTransformer = state["fitted"].item()
        contents = {name: getattr(fitted, name) for name in _FittedTransformer._fields[1:5]}
        rows = fitted.values
        if rows is not None and rows.dtype == object:
            rows = rows.tolist()
        return self.export_fitted(fitted.transformer, rows, contents, partial(_check_step, fitted))

    def restore(self, arrays: EncoderState) -> EncoderState:
        contents = from_arrays(arrays)
        if self.store != "rows":
            return {"fitted": wrap_object(_FittedTransformer(**contents))}
        rows = contents["rows"]
        if isinstance(rows, list):
            rows = np.fromiter(rows, object) if contents["vector_width"] else np.array(rows, object)
        return self.fit(rows)


def _check_step(fitted: _FittedTransformer, step: Any) -> None:
    """Raise InputError if the fitted `step` holds a term or a category of too few rows."""
    name = type(step).__name__
    if isinstance(step, CountVectorizer) and step.vocabulary is None:
        min_count = step.min_df * (fitted.n_rows if isinstance(step.min_df, float) else 1)
        if min_count <= MIN_ANONYMOUS_ROWS - 1:
            raise InputError(
                f"{name} keeps terms that fewer than {MIN_ANONYMOUS_ROWS} rows have. Set "
                f"min_df={MIN_ANONYMOUS_ROWS}."
            )
    categories = (item for column in getattr(step, "categories_", ()) for item in column)
    texts = {item for item in categories if isinstance(item, str)}
    if fitted.frequent_texts is not None and not texts <= fitted.frequent_texts:
        raise InputError(f"{name} keeps categories that fewer than {MIN_ANONYMOUS_ROWS} rows have.")
