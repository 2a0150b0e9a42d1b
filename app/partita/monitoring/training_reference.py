"""The summary of the training rows that a model stores, and the anomaly score based on it.

For privacy, a center is a mean of at least five rows, a quantile is a mean of three values, and
unused columns have no statistics.
"""

from typing import NamedTuple

import numpy as np

from partita_core.dataset import get_category_mask, get_encoded_mask
from partita_core.errors import InputError
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_core.matrices import is_sparse
from partita_core.model import FittedModel
from partita_core.scaled_table import ScaledTable
from partita_numerics.arrays import Floats, Ints
from partita_numerics.cluster_means import compute_cluster_means
from partita_numerics.jitter import make_jittered_weights
from partita_numerics.row_sampling import RowSampler
lazy from partita_numerics.kmeans import assign_to_centers

_MAX_ROWS, _MIN_ROWS, _MAX_VALUES = 2_000, 200, 250_000
_MAX_CENTERS, _VALUES_PER_KNOT = 48, 3
_QUANTILE_LEVELS = np.array([0.01, *np.arange(1, 10) / 10, 0.99])
INLIER_FRACTION = 0.99  # The fraction of training rows with an anomaly score of at most 1.
_MAX_ANOMALY_SCORE = 1e12
BIN_COUNT = len(_QUANTILE_LEVELS)
"""Ten decile bins per feature, and one bin for missing values."""


class TrainingReference(NamedTuple):
    """Summary statistics of the training rows. The field names are keys of the model file.

    For sparse data only the centers are stored, and the per-feature arrays are empty.
    """

    n_rows: Ints
    """A scalar: the number of rows that were summarized."""
    centres: Floats
    """Shape (n_centers, n_inputs): k-means centers in the network's input space."""
    knots: Floats
    """Shape (n_features, 11): the first percentile, the deciles and the 99th percentile."""
    reach: Floats
    """Shape (2, n_features): the distances from the median to the 1st and 99th percentiles."""
    counts: Ints
    """Shape (n_features, BIN_COUNT): the histogram of each feature."""
    units: Floats
    """The 99th percentiles of the center distance, the feature deviation and their maximum."""

    def compute_anomaly_scores(self, raw: Floats, normalized_rows: Floats) -> Floats:
        """Return the larger of each row's normalized center distance and feature deviation.

        The feature deviation detects outliers in values that the scaler clips or down-weights.
        """
        center_distances = (
            np.sqrt(assign_to_centers(normalized_rows, self.centres)[1]) / self.units[0]
        )
        combined = (
            np.maximum(center_distances, self.compute_feature_deviations(raw) / self.units[1])
            / self.units[2]
        )
        return np.asarray(np.minimum(combined, _MAX_ANOMALY_SCORE))

    def compute_feature_deviations(self, raw: Floats) -> Floats:
        """Return each row's largest deviation from a feature's median, in units of `reach`."""
        if len(self.knots) == 0 or is_sparse(raw):
            return np.zeros(raw.shape[0])
        with np.errstate(over="ignore"):
            offsets = raw - self.knots[:, len(_QUANTILE_LEVELS) // 2]
            deviations = np.maximum(offsets / -self.reach[0], offsets / self.reach[1])
        return np.asarray(np.fmax.reduce(deviations, axis=1, initial=0))

    def compute_histograms(self, raw: Floats) -> Ints:
        """Return the bin counts of `raw`, shape (n_features, BIN_COUNT)."""
        bins = np.zeros(raw.shape, np.uint8)
        for edges in self.knots[:, 1:-1].T:
            bins += raw > edges
        bins[np.isnan(raw)] = BIN_COUNT - 1
        bin_indices = (bins + BIN_COUNT * np.arange(raw.shape[1])).ravel()
        return np.bincount(bin_indices, minlength=BIN_COUNT * raw.shape[1]).reshape(-1, BIN_COUNT)


def get_reference(model: FittedModel) -> TrainingReference:
    """Return the model's training reference. Raise InputError if it has none."""
    if not model.reference:
        raise InputError(
            "The model file has no summary of the training rows, which anomaly scores and drift "
            "detection require. Fit it again."
        )
    return TrainingReference(**model.reference)


def compute_anomaly_scores(model: FittedModel, X: Floats) -> Floats:
    """Return the anomaly score of each unscaled row of X, shape (n_rows,)."""
    return model.map_blocks(np.empty(X.shape[0]), X, get_reference(model).compute_anomaly_scores)


def fit_reference(scaled: ScaledTable) -> TrainingReference:
    """Compute the training reference from a sample of rows. `scaled.shared` caches it."""
    feature_count = scaled.raw.shape[1]
    max_rows = np.clip(
        _MAX_VALUES // (1 if is_sparse(scaled.raw) else feature_count), _MIN_ROWS, _MAX_ROWS
    )
    rows = scaled.original_rows  # Quantiles of repeated rows would disclose them.
    sampler = RowSampler(scaled.raw[rows]) if scaled.table.has_copies else scaled.row_sampler
    rows = rows[sampler.sample_indices(int(max_rows))]
    raw, normalized_rows = scaled.raw[rows], scaled.view.centering(scaled.view.X_native[rows])
    centers, distances = _fit_centers(normalized_rows)
    raw = np.empty((len(rows), 0)) if is_sparse(raw) else raw.astype(np.float64)
    knots, radii = _compute_knots(raw)
    is_category = get_category_mask(scaled.table.columns)
    if len(knots) and is_category.any():  # A rare category is not an outlier.
        knots[is_category], radii[:, is_category] = 0.5, np.inf
    radii[:, get_encoded_mask(scaled.table.columns)[: len(knots)]] = np.inf  # Nor is a rare tag.
    is_unused = scaled.scaling.unused_features[: len(knots)]
    knots[is_unused], radii[:, is_unused] = 0, np.inf
    reference = TrainingReference(
        np.array(len(rows)), centers, knots, radii, np.empty(0, np.int64), np.ones(3)
    )
    scores = np.array([distances, reference.compute_feature_deviations(raw)])
    thresholds = np.maximum(_compute_inlier_threshold(scores), [1e-3, 1])
    combined = np.maximum(_compute_inlier_threshold((scores / thresholds[:, None]).max(axis=0)), 1)
    counts = reference.compute_histograms(raw) * ~is_unused[:, None]
    return reference._replace(counts=counts, units=np.append(thresholds, combined))


def _compute_inlier_threshold(values: Floats) -> Floats:
    index = int(INLIER_FRACTION * (values.shape[-1] - 1))
    return np.partition(values, index)[..., index]


def _compute_knots(raw: Floats) -> tuple[Floats, Floats]:
    """Return each feature's smoothed quantiles, and its radii below and above the median."""
    sorted_values = np.sort(np.array(raw.T, order="C"))  # NaN sorts last.
    value_counts = (~np.isnan(sorted_values)).sum(axis=1, keepdims=True)
    # The minimum and the maximum are skipped, because an outlier would dominate its mean.
    first_indices = np.maximum((value_counts * _QUANTILE_LEVELS).astype(int) - 1, 1)
    first_indices = np.minimum(first_indices, value_counts - _VALUES_PER_KNOT - 1).clip(0)
    indices = (
        np.minimum(first_indices + step, (value_counts - 1).clip(0))
        for step in range(_VALUES_PER_KNOT)
    )
    low, middle, high = (np.take_along_axis(sorted_values, index, axis=1) for index in indices)
    knots = np.nan_to_num(middle + (low / 3 - middle / 3) + (high / 3 - middle / 3))
    median = knots[:, len(_QUANTILE_LEVELS) // 2]
    radii = np.array([median - knots[:, 0], knots[:, -1] - median])
    # A radius of zero, as in zero-inflated data, is replaced by a tenth of the other radius.
    max_radii = radii.max(axis=0)
    return knots, np.maximum(
        radii, np.where(max_radii > 0, max_radii / 10, np.maximum(abs(median), 1))
    )


def _fit_centers(rows: Floats) -> tuple[Floats, Floats]:
    """Return centers after two k-means iterations, and each row's leave-one-out distance."""
    offsets = rows - rows.mean(axis=0)
    # Sorting by distance from the mean drops duplicates and is independent of the row order.
    distinct_rows = rows[np.unique(np.einsum("ij,ij->i", offsets, offsets).round(9), True)[1]]
    count = np.clip(len(distinct_rows) // 8, 1, _MAX_CENTERS)
    centers = distinct_rows[np.linspace(0, len(distinct_rows) - 1, 2 * count + 1).astype(int)[1::2]]
    for _ in range(2):
        labels = assign_to_centers(distinct_rows, centers)[0]
        sizes = np.bincount(labels)
        is_kept = sizes >= min(MIN_ANONYMOUS_ROWS, int(sizes.max()))
        means = compute_cluster_means(
            distinct_rows, labels, make_jittered_weights(len(distinct_rows))
        )
        centers, sizes = means[is_kept], sizes[is_kept]
    nearest, squared_distances = assign_to_centers(rows, centers)
    return centers, np.sqrt(squared_distances) * (sizes / np.maximum(sizes - 1, 1))[nearest]
