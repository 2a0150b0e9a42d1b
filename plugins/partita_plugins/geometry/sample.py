"""The distinct rows of a bounded subsample, with their neighbors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from partita_core.centering import Centering
from partita_core.data_view import CacheMixin, DataView, FeatureInfo
from partita_core.metric import to_unit_vectors
from partita_numerics.arrays import Floats, Ints
from partita_numerics.canonical_order import compute_column_order, compute_row_order
from partita_numerics.imputation import impute_hot_deck
from partita_numerics.kmeans import find_approximate_nearest
from partita_numerics.metric_space import iter_row_blocks
from partita_numerics.row_sampling import sample_row_indices
from partita_plugins.geometry import SAMPLE_ROWS
from partita_plugins.geometry.metric_embedding import (
    embed_distances,
    embed_manhattan,
    expand_gower_columns,
)
from partita_plugins.geometry.neighbors import build_spanning_tree, find_neighbors
from partita_plugins.geometry.subsample import get_subsample

_MAX_DONORS = 2_000
MAX_NEIGHBORS = 30
MAX_DISCRETE_VALUES = 12
"""The maximum number of distinct values of a discrete feature. It is lower for few rows."""
_MAX_LOW_DIMENSION, _MIN_HIGH_DIMENSIONAL_ROWS = 100, 20
_MIN_TIE_COUNT = 5  # A value that this many rows share is not a coincidence.
_MIN_POINT_MASS = 0.1  # The fraction of rows at an extreme value, as in zero inflation.


@dataclass(frozen=True, eq=False)
class Sample(CacheMixin):
    """Distinct rows with their counts, so that no row is its own neighbor.

    Rows and features are in canonical order, and missing values are hot-deck imputed.
    """

    view: DataView
    counts: Floats
    indices: Ints
    """The index of each distinct row's first occurrence among the source rows."""
    inverse: Ints
    """For each source row, the index of the equal distinct row."""
    features: Ints
    """The index of each feature in the data."""
    is_scaled: bool
    """Whether a scaler has made the features comparable."""

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def rows(self) -> Floats:
        return self.view.X_normalized

    @cached_property
    def is_discrete(self) -> NDArray[np.bool_]:
        values = 1 + (np.diff(np.sort(self.rows, axis=0), axis=0) > 0).sum(axis=0)
        return np.asarray(values <= np.clip(self.counts.sum() // 4, 2, MAX_DISCRETE_VALUES))

    @cached_property
    def resolutions(self) -> Floats:
        """For each feature, the largest spacing explained by rounding or an extreme point mass."""
        rows = self.rows[self.inverse] if len(self.inverse) == self.counts.sum() else self.rows
        spacings = [*map(_compute_resolution, rows.T, self.is_discrete, strict=True)]
        return np.maximum(spacings, self.min_resolutions)

    @cached_property
    def min_resolutions(self) -> Floats:
        """For each feature, the width of a gap that the user's feature weights make negligible."""
        if not (emphasis := self.view.feature_info.emphasis):
            return np.zeros(self.view.n_features)
        deviations = self.rows.std(axis=0)
        return np.asarray(emphasis * (deviations.max() - deviations))

    @cached_property
    def is_high_dimensional(self) -> bool:
        """Whether the default method uses its neighbor graph variant for these rows."""
        if len(self) < _MIN_HIGH_DIMENSIONAL_ROWS or self.view.feature_info.is_compressed:
            return len(self) >= _MIN_HIGH_DIMENSIONAL_ROWS
        width = len(self.features)
        return width > _MAX_LOW_DIMENSION and bool(self.is_discrete.mean() < 0.5)

    @cached_property
    def is_smooth(self) -> bool:
        """Whether every feature's resolution is at most a tenth of its range."""
        return bool((10 * self.resolutions <= np.ptp(self.rows, axis=0)).all())

    @cached_property
    def continuous(self) -> Sample | None:
        """The sample of the continuous features, whose source rows are this sample's rows."""
        kept = np.flatnonzero(~self.is_discrete)
        if len(kept) == 0:
            return None
        if len(kept) == len(self.features):
            return self
        info = self.view.feature_info
        groups = FeatureInfo(info.columns[kept], emphasis=info.emphasis)
        return _deduplicate(
            self.rows[:, kept], self.counts, self.features[kept], groups, self.is_scaled
        )

    def take(self, rows: Ints) -> Sample:
        """Return the sample whose source rows are `rows` of this one."""
        feature_info = self.view.feature_info
        return _deduplicate(
            self.rows[rows], self.counts[rows], self.features, feature_info, self.is_scaled
        )

    def get_neighbors(self, count: int) -> tuple[Ints, Floats]:
        """Return the indices and distances of at most `MAX_NEIGHBORS` neighbors, nearest first."""
        neighbors, distances = self.view.shared(find_neighbors, MAX_NEIGHBORS)
        return neighbors[:, :count], distances[:, :count]

    @cached_property
    def spanning_tree(self) -> tuple[Ints, Floats]:
        """The edges of the minimum spanning tree and their lengths, shortest first."""
        return build_spanning_tree(self.view, *self.get_neighbors(10))

    def estimate_log_density(self, count: int) -> Floats:
        """Return the `count`-nearest-neighbor log density estimate, divided by the dimension."""
        mean_distances = self.get_neighbors(count)[1].mean(axis=1)
        density: Floats = np.log(self.counts) / self.view.n_features - np.log(mean_distances)
        return density

    def to_data_order(self, array: Floats) -> Floats:
        """Reorder the last axis of `array` from this sample's feature order to the data's."""
        return array[..., np.argsort(self.features)]


def get_source_rows(data: DataView) -> tuple[DataView, Ints]:
    """Return the at most `SAMPLE_ROWS` rows that the sample represents, and their indices."""
    return get_subsample(data, data.metric.limit_rows(SAMPLE_ROWS))


def get_sample(data: DataView) -> Sample:
    """Return the cached sample of `data`. For another metric, it is a Euclidean embedding."""
    source = get_source_rows(data)[0]
    return source.shared(_build_sample if data.metric.is_euclidean else _embed_sample)


def get_metric_sample(data: DataView) -> Sample:
    """Return the rows of `get_sample`, with the exact distances and neighbors of the metric."""
    if data.metric.is_euclidean:
        return get_sample(data)
    return get_source_rows(data)[0].shared(_build_metric_sample)


def get_sample_indices(data: DataView) -> Ints:
    """Return the indices in `data` of the sample's rows."""
    return get_source_rows(data)[1][get_sample(data).indices]


def _build_sample(data: DataView) -> Sample:
    features = compute_column_order(data.X_normalized)
    rows, info = data.X_normalized[:, features], data.feature_info
    imputed_mask = info.imputed_mask
    if imputed_mask is not None:
        order = compute_row_order(np.where(imputed_mask[:, features], np.e, rows))
        donors = sample_row_indices(len(rows), _MAX_DONORS)
        rows[order] = impute_hot_deck(rows[order], imputed_mask[np.ix_(order, features)], donors)
    return _deduplicate(
        rows,
        np.ones(len(rows)),
        features,
        info._replace(columns=info.columns[features], imputed_mask=None),
        data.centering.is_identity or info.is_compressed or info.emphasis > 0,
    )


def _embed_sample(data: DataView) -> Sample:
    """Return the sample in coordinates whose Euclidean distances follow the metric."""
    name = data.metric.name
    base = get_sample(expand_gower_columns(data) if name == "gower" else data.as_euclidean())
    groups = base.view.feature_info.columns
    if name in ("manhattan", "gower"):
        rows, groups = embed_manhattan(base.rows, base.is_discrete, groups)
    elif name == "cosine":  # Chord length increases with the angle, so this is exact.
        rows = to_unit_vectors(data.X[np.ix_(base.indices, base.features)])
        groups = np.arange(rows.shape[1])
    else:
        rows = embed_distances(data, base.indices, float(base.rows.var(axis=0).sum()))
        groups = np.arange(rows.shape[1])
    rows = rows.round(12)  # Rows at distance zero must become duplicates.
    features = np.arange(rows.shape[1])
    feature_info = data.feature_info._replace(columns=groups, imputed_mask=None)
    sample = _deduplicate(Centering.fit(rows)(rows), base.counts, features, feature_info, True)
    return replace(
        sample, indices=base.indices[sample.indices], inverse=sample.inverse[base.inverse]
    )


def _build_metric_sample(data: DataView) -> Sample:
    sample = get_sample(data)
    return replace(sample, view=data.take(sample.indices))


def _deduplicate(
    rows: Floats, weights: Floats, features: Ints, feature_info: FeatureInfo, is_scaled: bool
) -> Sample:
    rows = np.ascontiguousarray(rows + 0.0)  # Adding zero turns -0.0 into 0.0.
    as_bytes = rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]
    _, indices, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
    order = compute_row_order(rows[indices])  # Byte order would change with any rounding.
    indices, inverse = indices[order], np.argsort(order)[inverse]
    view = DataView(rows[indices], Centering.identity(len(features)), feature_info)
    return Sample(
        view,
        np.bincount(inverse, weights).astype(np.float64),
        indices,
        inverse,
        features,
        is_scaled,
    )


def _compute_resolution(column: Floats, is_discrete: bool) -> float:
    values, counts = np.unique(column, return_counts=True)
    if len(values) < 2 or is_discrete:
        return float(np.diff(values).max(initial=0))
    spacings, is_tied = np.diff(values), counts >= _MIN_TIE_COUNT
    point_masses = values[[0, -1]][
        counts[[0, -1]] > max(_MIN_POINT_MASS * len(column), _MIN_TIE_COUNT)
    ]
    widths = [
        np.median(np.abs(column[column != mass_value] - mass_value)) for mass_value in point_masses
    ]
    return float(max(np.median(spacings), *spacings[is_tied[1:] & is_tied[:-1]], *widths, 0))


def label_all_rows(data: DataView, labels: Ints) -> Ints:
    """Extend `labels` of the sample to all rows, by the approximately nearest sampled row."""
    return labels[data.shared(_find_nearest_sample_rows)]


def _find_nearest_sample_rows(data: DataView) -> Ints:
    sample = get_sample(data)
    subsample, indices = get_source_rows(data)
    if subsample is data:
        return sample.inverse
    if data.metric.is_euclidean:
        nearest = find_approximate_nearest(data.X_normalized, sample.to_data_order(sample.rows))
    else:
        rows, targets = np.arange(data.n_rows), indices[sample.indices]
        blocks = iter_row_blocks(len(rows), len(targets))
        nearest = np.concatenate(
            [data.compute_distances(rows[block], targets).argmin(axis=1) for block in blocks]
        )
    nearest[indices] = sample.inverse
    return nearest
