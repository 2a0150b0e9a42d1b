"""Fits a scaler to a table, and applies it in the same way in training and in prediction."""

import hashlib
from collections import Counter
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita_core.centering import Centering, reject_values
from partita_core.data_view import CacheMixin, DataView, FeatureInfo
from partita_core.dataset import Column, Table, get_column_indices, get_source_names
from partita_core.encoded_column import expand_sole_column
from partita_core.errors import InputError
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_core.matrices import is_sparse, stays_sparse, to_dense, to_float_matrix
from partita_core.metric import EUCLIDEAN, Metric, encode_gower
from partita_core.objective import Objective
from partita_core.scaler import Scaler, ScalerState
from partita_core.weighting import Weighting, compute_emphasis, locate_factors
from partita_numerics.arrays import Floats, Ints, as_read_only
from partita_numerics.column_operations import compute_column_medians, zero_columns
from partita_numerics.row_sampling import RowSampler
from partita_numerics.threads import limit_library_threads, map_in_threads, split_range

_BLOCK_VALUES = 130_000
_MEDIAN_ROWS = 2_000  # The sample size for columns without missing training values.


@dataclass(frozen=True)
class FittedScaler:
    """A scaler with its fitted state. Call it to scale rows."""

    scaler: Scaler
    columns: list[Column]
    state: ScalerState
    medians: Floats
    """Each feature's median. It imputes missing values, unless the scaler sets `takes_missing`."""
    unused_columns: frozenset[str] = frozenset()
    """The names of the columns that have no effect on the result, and no stored statistic."""
    column_weights: dict[str, float] = field(default_factory=dict)
    """The weight of each column that the user weighted or selected."""
    output_factors: Floats | None = None
    """The feature weights, for a scaler that neither applies them nor mixes columns."""
    input_factors: Floats | None = None
    """The feature weights, for one that mixes columns. They scale the offsets from `medians`."""

    @property
    def required_columns(self) -> list[Column]:
        """The columns that new rows must contain."""
        return [column for column in self.columns if column.name not in self.unused_columns]

    @property
    def required_names(self) -> list[str]:
        """The names of the source columns of `required_columns`."""
        return get_source_names(self.required_columns)

    @cached_property
    def unused_features(self) -> NDArray[np.bool_]:
        """A mask over the features of `columns`."""
        return _mask_features(self.columns, self.unused_columns)

    def __call__(self, X: Floats) -> Floats:
        if self.unused_columns:
            X = zero_columns(X, self.unused_features)
        X = _prepare_input(self.scaler, X, self.medians)
        if self.input_factors is not None:
            X = self.medians + (to_dense(X) - self.medians) * self.input_factors
        rows = np.asarray(self.scaler.transform(self.state, X))
        rows = rows if rows.dtype == np.float32 else rows.astype(np.float64, copy=False)
        if rows.ndim != 2 or len(rows) != X.shape[0] or np.isnan(rows).any():
            has_missing = not is_sparse(X) and bool(np.isnan(X).any())
            advice = " With takes_missing=True, it must impute every column." * has_missing
            raise InputError(
                f"The scaler {self.scaler.to_spec()} must return one numeric row per input row, "
                f"without NaN.{advice}"
            )
        return rows if self.output_factors is None else rows * self.output_factors


class ScaledTable(CacheMixin):
    """A table, the scaler fitted to it, and the view of the scaled rows.

    `source` is the table as it was given. In `table`, `raw` and `view`, copies of its rows replace
    any sample weights, so no component has to support them.
    """

    def __init__(self, table: Table, scaler: Scaler, metric: Metric = EUCLIDEAN) -> None:
        if stays_sparse(table.X) and metric.name not in ("euclidean", "cosine"):
            raise InputError(
                f"metric={metric.name} needs the original columns, but a sparse matrix this wide "
                "is reduced to its principal components. Pass a dense array, or use cosine."
            )
        self.source, table = table, table.repeat_rows()
        self.table, self.raw = table, to_float_matrix(table.X, compact=scaler.takes_compact)
        if len(table.features) != self.raw.shape[1]:
            raise InputError(
                f"There are {self.raw.shape[1]} columns but {len(table.features)} feature names."
            )
        table = self.scaler_table
        scaler.check_table(table)
        self._nan_counts = np.zeros(self.raw.shape[1], np.int64)
        if not np.isfinite(self.raw.data if is_sparse(self.raw) else self.raw).all():
            reject_infinity(to_float_matrix(self.source.X, compact=True))
            self._nan_counts = (self.raw != self.raw).sum(axis=0)  # Unlike isnan, works on CSR.
        self.row_sampler = RowSampler(self.raw)
        medians, columns, raw = self._compute_medians(), table.columns, self.raw
        self.nearly_empty_columns = self._find_nearly_empty_columns()
        weights, weighting = table.get_column_weights(), Weighting.from_table(table)
        ignored = [*self.nearly_empty_columns, *(name for name in weights if not weights[name])]
        if ignored:
            raw = zero_columns(raw, _mask_features(columns, frozenset(ignored)))
            self.row_sampler = RowSampler(raw)
        weighting = weighting._replace(row_sampler=self.row_sampler)
        scaler_input = _prepare_input(scaler, raw, medians)
        with limit_library_threads(for_training=False):
            fitted = (
                scaler.fit_weighted(scaler_input, columns, weighting)
                if weights
                or weighting.has_copies
                or (weighting.factors != 1).any()
                or (scaler.applies_weights and self.row_sampler.is_sorting)
                else scaler.fit(scaler_input, columns)
            )
            state = {name: np.asarray(array, order="C") for name, array in fitted.items()}
            unused = frozenset([*scaler.find_unused_columns(state, columns), *ignored])
            if unused:  # A repeated name does not identify one column.
                name_counts = Counter(column.name for column in self.table.columns)
                unused = frozenset(name for name in unused if name_counts[name] == 1)
                medians[_mask_features(self.table.columns, unused)] = 0
            self.scaling = FittedScaler(scaler, self.table.columns, state, medians, unused, weights)
            if not scaler.applies_weights and (weighting.factors != 1).any():
                self.scaling = self._add_factors(weighting.factors)
            rows = self._scale_rows()
            feature_info = scaler.get_feature_info(self.scaling.state, raw, columns)
        if emphasis := compute_emphasis(table):
            feature_info = feature_info or FeatureInfo(np.arange(rows.shape[1]))
            feature_info = feature_info._replace(emphasis=emphasis)
        if feature_info and table.texts is not None and len(self.table.columns) == 1:
            feature_info = feature_info._replace(is_text=True, has_sparse_terms=is_sparse(raw))
        centering = Centering.identity(rows.shape[1]) if scaler.is_centered else None
        source = encode_gower(replace(self.table, X=self.raw)) if metric.name == "gower" else None
        try:
            self.view = DataView(rows, centering, feature_info, metric, source, table.constraints)
        except InputError:
            if not np.isinf(rows).any():
                raise
            raise InputError(
                f"The scaler {scaler.to_spec()} turned finite values into infinity, as log(0) "
                "does. Note that categories are one-hot encoded as 0 and 1."
            ) from None
        self.view.row_sampler = self.row_sampler  # Unlike `rows`, `raw` has no rounding errors.

    @property
    def scaler_table(self) -> Table:
        """`table` with the columns that the scaler gets: a sole wide encoded one is a matrix."""
        return expand_sole_column(self.table)

    @cached_property
    def unweighted(self) -> ScaledTable:
        """Each row of `source` once, with this scaling and Euclidean distance, for stored plots."""
        if self.source is self.table:
            return self
        other = copy(self)
        for cached_name in ("_cache", "digest"):
            vars(other).pop(cached_name, None)
        other.table, other.raw = self.source, to_float_matrix(self.source.X, compact=True)
        reject_infinity(other.raw)
        other.view = DataView(self.scaling(other.raw), self.view.centering)
        return other

    def repeat_values(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return `values`, one per row of `source`, for the rows of `table`."""
        return values if self.source is self.table else values[self.table.source_rows]

    @property
    def original_rows(self) -> Ints:
        """The indices of the rows of `table`, without further copies of one row of `source`."""
        rows = self.table.source_rows
        return np.arange(self.raw.shape[0]) if rows is None else np.unique(rows, True)[1]

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the shape and the unscaled values."""
        digest = hashlib.sha256(repr(self.raw.shape).encode())
        raw: Any = self.raw
        for array in (raw.indptr, raw.indices, raw.data) if is_sparse(raw) else (raw,):
            for block in split_range(len(array), array.size // _BLOCK_VALUES):
                digest.update(array[block].astype(np.float64, copy=False).data)
        return digest.hexdigest()

    @cached_property
    def missing_counts(self) -> dict[str, int]:
        """The number of missing values in each numeric column that has any."""
        if not self._nan_counts.any():
            return {}
        indices, columns = get_column_indices(self.table.columns), self.table.columns
        return {
            columns[indices[j]].name: int(self._nan_counts[j])
            for j in np.flatnonzero(self._nan_counts)
        }

    def _find_nearly_empty_columns(self) -> list[str]:
        """Return the numeric columns with too few known values for any scaler to summarize."""
        if not self.missing_counts:
            return []
        X = self.raw[self.original_rows] if self.table.has_copies else self.raw
        known_counts = X.shape[0] - (X != X).sum(axis=0)
        is_nearly_empty = known_counts < min(MIN_ANONYMOUS_ROWS, X.shape[0] / 4)
        indices = get_column_indices(self.table.columns)[is_nearly_empty]
        columns = self.table.columns
        is_empty = np.bincount(indices, minlength=len(columns)) == [c.width for c in columns]
        return [columns[j].name for j in np.flatnonzero(is_empty)]

    def _add_factors(self, factors: Floats) -> FittedScaler:
        """Return `scaling` with the feature weights applied after it or, failing that, before."""
        rows = self.raw[self.row_sampler.sample_indices(self._probe_row_count)]
        output_factors = locate_factors(self.scaling, to_dense(rows), factors)
        if output_factors is None:
            return replace(self.scaling, input_factors=factors)
        return replace(self.scaling, output_factors=output_factors)

    @property
    def _probe_row_count(self) -> int:
        return min(_MEDIAN_ROWS, max(_BLOCK_VALUES // self.raw.shape[1], 100))

    def _compute_medians(self) -> Floats:
        X = self.raw
        if is_sparse(X):
            return np.zeros(X.shape[1])
        nan_counts, rows = self._nan_counts, self.original_rows
        copy_counts = np.diff(rows, append=len(X))
        if copy_counts.max() > max(len(X) / MIN_ANONYMOUS_ROWS, 2 * MIN_ANONYMOUS_ROWS):
            X = X[rows]  # The weighted medians would be the values of the heaviest rows.
            nan_counts = np.isnan(X).sum(axis=0)
        sampler = self.row_sampler if X is self.raw else RowSampler(X)
        sample = sampler.sample_indices(self._probe_row_count)
        return compute_column_medians(X, nan_counts, sample)

    def _scale_rows(self) -> Floats:
        """Scale the rows in blocks, so that the scaler's temporary arrays stay in the CPU cache."""
        X = self.raw
        block_count = min(X.size // _BLOCK_VALUES, X.shape[0] // 256)
        first_block, *other_blocks = split_range(X.shape[0], block_count)
        first_rows = self.scaling(X[first_block])
        if not other_blocks:
            return first_rows
        is_view = not is_sparse(X) and np.shares_memory(first_rows, X)
        if is_view and first_rows.shape == X[first_block].shape:  # The scaler is the identity.
            return X if not self._nan_counts.any() else self.scaling(X)
        rows = np.empty((X.shape[0], first_rows.shape[1]), first_rows.dtype)
        rows[first_block] = first_rows

        def scale_block(block: slice) -> None:
            rows[block] = self.scaling(X[block])

        map_in_threads(scale_block, other_blocks, serial=not self.scaling.scaler.thread_safe)
        return rows


def _mask_features(columns: list[Column], names: frozenset[str]) -> NDArray[np.bool_]:
    """Return, for each feature, whether its column is in `names`."""
    return np.array([column.name in names for column in columns])[get_column_indices(columns)]


def _prepare_input(scaler: Scaler, X: Floats, medians: Floats) -> Floats:
    """Convert and impute X as `takes_compact` and `takes_missing` of `scaler` require."""
    if is_sparse(X):
        if scaler.takes_compact:
            return X
        X = to_dense(X)  # New rows arrive in small blocks.
    X = np.ascontiguousarray(
        X, np.float32 if scaler.takes_compact and X.dtype == np.float32 else np.float64
    )
    if not scaler.takes_missing and (missing := np.isnan(X)).any():
        X = np.where(missing, medians, X)
    return as_read_only(X)


def reject_infinity(X: Any) -> None:
    """Raise InputError if X, dense or CSR, contains an infinite value."""
    reject_values(X, np.transpose((abs(X) == np.inf).nonzero()))


def select_scaler(
    table: Table, scaler: Scaler, objective: Objective | None, metric: Metric = EUCLIDEAN
) -> Scaler:
    """Return the variant of `scaler` for `objective` and `metric`, unless it would densify X."""
    variant = scaler.select_for_metric(metric).select_for_objective(objective)
    return scaler if stays_sparse(table.X) and not variant.takes_compact else variant
