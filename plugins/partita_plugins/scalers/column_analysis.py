"""Fits the column-wise transform of the `auto` scaler: each column's type, scale and weight."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partita_core.dataset import Column, get_column_indices
from partita_core.encoded_column import EncodedColumn
from partita_core.weighting import Weighting
from partita_numerics.arrays import Floats, Ints
from partita_numerics.canonical_order import compute_column_order, compute_row_order
from partita_numerics.row_sampling import RowSampler
from partita_numerics.threads import map_in_threads
from partita_plugins.geometry import SAMPLE_ROWS
from partita_plugins.scalers.column_scale import (
    ColumnScale,
    fit_column_scale,
    has_outlier_group,
    slice_sorted,
)
from partita_plugins.scalers.column_weights import (
    MAX_DISCRETE_VALUES,
    FeatureType,
    compute_feature_weights,
    group_one_hot_flags,
)
from partita_plugins.scalers.columnwise_transform import ColumnwiseTransform, Treatment
from partita_plugins.scalers.imputation import MixtureImputer

_MIN_KNOWN_FRACTION = 0.25
_IMPUTER_FIT_ROWS = 2_000


class _Feature(NamedTuple):
    """An output feature. `source` and `block` are as in `ColumnwiseTransform`."""

    column: int
    source: int
    scale: ColumnScale
    type: FeatureType = FeatureType()
    block: tuple[int, int] = (0, 0)


def fit_columnwise_transform(
    X: Floats,
    columns: list[Column],
    is_noise: NDArray[np.bool_],
    weighting: Weighting,
    sampler: RowSampler,
) -> ColumnwiseTransform:
    """Fit the scales, weights and imputer. `is_noise` masks the features of X to drop."""
    features, treatments = _analyze_columns(X, columns, is_noise, weighting.is_required)
    unweighted = _build_unweighted_transform(features, treatments)
    sample = X[sampler.sample_indices(SAMPLE_ROWS)]
    values = unweighted.standardize(unweighted.select_features(sample))
    values[unweighted.find_unknown_values(sample)] = np.nan
    order = compute_column_order(np.nan_to_num(values))
    values = values[compute_row_order(np.nan_to_num(values[:, order]))]

    flags = [
        j
        for j in order
        if treatments[features[j].column] == Treatment.FLAG and not features[j].block[1]
    ]
    groups = group_one_hot_flags(values, unweighted.groups, flags)
    is_required = np.isin(groups, groups[weighting.is_required[unweighted.sources]])
    types = [
        feature.type._replace(is_required=is_required[j] or feature.type.is_required)
        for j, feature in enumerate(features)
    ]
    weights, reasons = compute_feature_weights(values, groups, types, order)
    # The scale of an encoded column has shared its variance among its features already.
    widths = [columns[f.column].width if f.type.is_encoded else 1 for f in features]
    weights *= weighting.factors[unweighted.sources] * np.sqrt(widths)
    for j, feature in enumerate(features):
        if j in flags and np.count_nonzero(groups == groups[j]) > 1:
            treatments[feature.column] = Treatment.INDICATOR
        encoding = treatments[feature.column] if weights[j] else 0
        treatments[feature.column] = encoding | reasons[j]

    used, order = np.flatnonzero(weights), order[weights[order] > 0]
    step = len(values) // _IMPUTER_FIT_ROWS + 1
    prototypes = MixtureImputer.fit(
        values[::step, order] * weights[order], weighting.has_copies
    ).arrays
    return _build_unweighted_transform([features[j] for j in used], treatments)._replace(
        groups=groups[used], weights=weights[used], prototypes=prototypes[..., np.argsort(order)]
    )


def _analyze_columns(
    X: Floats, columns: list[Column], is_noise: NDArray[np.bool_], is_required: NDArray[np.bool_]
) -> tuple[list[_Feature], Ints]:
    """Return the output features of all columns, and each column's `Treatment`."""
    offsets = np.searchsorted(get_column_indices(columns), np.arange(len(columns) + 1))

    def analyze_column(j: int) -> tuple[Treatment, list[_Feature]]:
        start, stop = offsets[j], offsets[j + 1]
        if is_noise[start:stop].all() and not is_required[start]:
            return Treatment.UNRELATED, []
        min_count = 1 if is_required[start] else max(_MIN_KNOWN_FRACTION * len(X), 1)
        # One feature has no geometry to keep, and may have outliers, such as the date 1900-01-01.
        if isinstance(column := columns[j], EncodedColumn) and column.width > 1:
            return _analyze_encoded_column(X[:, start:stop], j, start, min_count, column.is_wide)
        if columns[j].categories is None:
            return _analyze_numeric_column(X[:, start], j, start, min_count)
        return _analyze_categorical_column(X[:, start:stop], j, start, min_count)

    results = map_in_threads(analyze_column, range(len(columns)))
    treatments = np.array([treatment for treatment, _ in results], np.int64)
    features = [feature for _, column_features in results for feature in column_features]
    placeholder = _Feature(0, 0, ColumnScale(0, 0, 0, 0, 1))  # For a table of constant columns.
    return features or [placeholder], treatments


def _analyze_numeric_column(
    values: Floats, column: int, source: int, min_count: float
) -> tuple[Treatment, list[_Feature]]:
    known: Floats = np.sort(values).astype(np.float64, copy=False)
    known = known[: np.searchsorted(known, np.nan)]
    if len(known) < min_count:
        return Treatment.NEARLY_EMPTY, []
    low, high = known[0], known[-1]
    if high / 2 - low / 2 <= 1e-15 * abs(low):  # Varies only by rounding error.
        return Treatment.CONSTANT, []
    scale = fit_column_scale(known)
    outlier_flag = (
        Treatment.OUTLIERS if np.isfinite([scale.low, scale.high]).any() else Treatment(0)
    )
    known = slice_sorted(known, scale.low, scale.high)
    low, high = known[0], known[-1]
    if known[np.searchsorted(known, low, "right")] == high:
        high_fraction = np.count_nonzero(known == high) / len(known)
        flag_scale = scale._replace(
            knee=0, mean=low + high_fraction * (high - low), deviation=high - low
        )
        return Treatment.FLAG | outlier_flag, [
            _Feature(column, source, flag_scale, FeatureType(is_indicator=True))
        ]
    treatment = Treatment.LOGARITHM if scale.knee else Treatment.STANDARDIZED
    is_rating = high - low < MAX_DISCRETE_VALUES and bool((np.diff(np.unique(known)) == 1).all())
    feature_type = FeatureType(is_rating=is_rating, has_outlier_group=has_outlier_group(known))
    return treatment | outlier_flag, [_Feature(column, source, scale, feature_type)]


def _analyze_encoded_column(
    values: Floats, column: int, start: int, min_count: float, is_wide: bool
) -> tuple[Treatment, list[_Feature]]:
    """Give all features one scale, at which their variances sum to 1, to keep their geometry."""
    present = np.flatnonzero((~np.isnan(values)).sum(axis=0) >= min_count)
    if not len(present):
        return Treatment.NEARLY_EMPTY, []
    features = (values[:, j].astype(np.float64) for j in present)  # One at a time, to save memory.
    means, deviations = np.transpose([(np.nanmean(x), np.nanstd(x)) for x in features])
    if not len(varying := np.flatnonzero(deviations > 1e-12 * np.abs(means))):
        return Treatment.CONSTANT, []
    deviation = float(np.linalg.norm(deviations))
    # No test finds the clusters of high-dimensional data reliably, so they are presumed.
    feature_type = FeatureType(is_encoded=True, is_required=is_wide)
    scales = (ColumnScale(-np.inf, np.inf, 0, means[j], deviation) for j in varying)
    return Treatment.ENCODED, [
        _Feature(column, start + j, scale, feature_type)
        for j, scale in zip(present[varying], scales, strict=True)
    ]


def _analyze_categorical_column(
    indicators: Floats, column: int, start: int, min_count: float
) -> tuple[Treatment, list[_Feature]]:
    sizes = indicators.sum(axis=0)
    present = np.flatnonzero(sizes)
    if sizes.sum() < min_count:
        return Treatment.NEARLY_EMPTY, []
    if len(present) < 2:
        return Treatment.CONSTANT, []
    is_flag, block = len(present) == 2, (start, start + len(sizes))
    features = []
    for j in present[is_flag:]:  # Two categories need only one indicator.
        scale = ColumnScale(-np.inf, np.inf, 0, sizes[j] / sizes.sum(), 1)
        features.append(_Feature(column, start + j, scale, FeatureType(is_indicator=True), block))
    return Treatment.FLAG if is_flag else Treatment.CATEGORY, features


def _build_unweighted_transform(features: list[_Feature], treatments: Ints) -> ColumnwiseTransform:
    low, high, knees, shift, scale = np.array([feature.scale for feature in features], float).T
    return ColumnwiseTransform(
        sources=np.array([feature.source for feature in features]),
        blocks=np.array([feature.block for feature in features]),
        groups=np.array([feature.column for feature in features]),
        limits=np.stack([low, high]),
        knees=knees,
        shift=shift,
        scale=scale,
        weights=np.ones(len(features)),
        prototypes=np.empty(0),
        treatments=treatments,
    )
