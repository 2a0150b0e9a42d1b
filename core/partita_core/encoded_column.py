"""A column with its fitted encoder, which is applied in the same way in training and prediction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy.sparse import csr_array

from partita_core.dataset import Column, Table, take_values
from partita_core.encoder import Encoder, EncoderState, ValueType
from partita_core.errors import InputError
from partita_core.matrices import is_sparse, stays_sparse, to_dense
from partita_core.scaler import Scaler, ScalerState
from partita_numerics.threads import limit_library_threads, split_range

MIN_WIDE_FEATURES = 50
"""An encoder's output with this many features is treated as high-dimensional data."""

_BLOCK_ROWS = 4_096


class Reduction(NamedTuple):
    """The fitted scaler that compresses a wide output beside other columns."""

    scaler: Scaler
    state: ScalerState
    width: int

    def __call__(self, features: Any) -> Any:
        """Return the compressed rows. A row without any known value stays missing."""
        rows = np.empty((features.shape[0], self.width))
        with limit_library_threads(for_training=False):
            for block in split_range(len(rows), len(rows) // _BLOCK_ROWS):
                rows[block] = self.scaler.transform(self.state, features[block])
        if not is_sparse(features):
            rows[np.isnan(features).all(axis=1)] = np.nan
        return rows


@dataclass(frozen=True, eq=False)
class Encoding:
    """An encoder that was fitted to one or more source columns."""

    encoder: Encoder
    sources: tuple[str, ...]
    value_type: ValueType
    """`Encoder.takes`, except that "auto" has become "numbers" for numeric sources."""
    state: EncoderState
    output_width: int
    """The number of features that the encoder returns."""
    reduction: Reduction | None = None
    is_redacted: bool = False
    """Whether a model file omitted the state, as the column is unused. All output is then NaN."""

    @classmethod
    def fit(
        cls,
        encoder: Encoder,
        sources: tuple[str, ...],
        value_type: ValueType,
        values: Any,
        training_rows: Any = None,
    ) -> tuple[Self, Any]:
        """Fit to the `training_rows` of `values`, by default all. Also return all rows' output."""
        with _name_errors(encoder, sources):
            fitted = encoder.fit(
                values if training_rows is None else take_values(values, training_rows)
            )
            state = {name: np.asarray(array, order="C") for name, array in fitted.items()}
            features = _check_output(encoder.transform(state, values), len(values))
        return cls(encoder, sources, value_type, state, features.shape[1]), features

    def __call__(self, values: Any) -> Any:
        """Return the features of `values`, dense or CSR."""
        if self.is_redacted:
            return np.full((len(values), self.output_width), np.nan)
        with _name_errors(self.encoder, self.sources):
            features = _check_output(self.encoder.transform(self.state, values), len(values))
            if features.shape[1] != self.output_width:
                raise InputError(
                    f"It returned {features.shape[1]} features, not the fitted {self.output_width}."
                )
        return self.reduction(features) if self.reduction else features


class EncodedColumn(Column):
    """A column whose features come from an encoder. It unpacks like a numeric `Column`."""

    encoding: Encoding

    @classmethod
    def from_encoding(cls, encoding: Encoding) -> Self:
        column = cls(",".join(encoding.sources))
        column.encoding = encoding
        return column

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EncodedColumn) and self.encoding is other.encoding

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = Column.__hash__

    @property
    def is_encoded(self) -> bool:
        return True

    @property
    def sources(self) -> tuple[str, ...]:
        return self.encoding.sources

    @property
    def encoder(self) -> Encoder:
        return self.encoding.encoder

    @property
    def state(self) -> EncoderState:
        return self.encoding.state

    @property
    def reduction(self) -> Reduction | None:
        return self.encoding.reduction

    @property
    def width(self) -> int:
        return self.reduction.width if self.reduction else self.encoding.output_width

    @property
    def is_wide(self) -> bool:
        """Whether the encoder's output is high-dimensional, before any reduction."""
        return self.encoding.output_width >= MIN_WIDE_FEATURES

    @cached_property
    def features(self) -> list[str]:
        has_names = not (self.reduction or self.encoding.is_redacted)
        if has_names and (names := self.encoder.get_feature_names(self.state)):
            return [f"{self.name}={name}" for name in names]
        return [f"{self.name}[{index}]" for index in range(self.width)]

    def encode(self, values: Any) -> Any:
        """Return the features of `values`, dense or CSR."""
        return self.encoding(values)


def get_encoded_columns(columns: Sequence[Column]) -> list[EncodedColumn]:
    """Return those of `columns` that have an encoder."""
    return [column for column in columns if isinstance(column, EncodedColumn)]


def expand_sole_column(table: Table) -> Table:
    """Return `table` as a plain matrix if its only column is encoded and wide, else unchanged."""
    if len(table.columns) > 1 or not any(c.is_wide for c in get_encoded_columns(table.columns)):
        return table
    columns = list(map(Column, table.features))
    return replace(table, columns=columns, feature_weights=None, selected_columns=[])


@contextmanager
def _name_errors(encoder: Encoder, sources: tuple[str, ...]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(
            f"The encoder {encoder.to_spec()} failed on the column {','.join(sources)!r}: {error}"
        ) from None


def _check_output(output: Any, row_count: int) -> Any:
    """Return an encoder's output as a float matrix, which is CSR only if it is wide."""
    try:
        features = csr_array(output) if stays_sparse(output) else to_dense(output)
        if features.dtype not in (np.float32, np.float64):
            features = features.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"It must return a matrix of numbers ({error}).") from None
    features = features[:, None] if features.ndim == 1 else features
    if features.ndim != 2 or features.shape[0] != row_count or not features.shape[1]:
        raise InputError(f"It must return shape ({row_count}, n_features), not {features.shape}.")
    if np.isinf(features.data if is_sparse(features) else features).any():
        row = (abs(features) == np.inf).nonzero()[0][0]
        raise InputError(f"It returned infinity for row {row + 1:,}.")
    return features
