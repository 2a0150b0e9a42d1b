"""Row subsampling that retains small groups of outliers."""

import numpy as np

from partita_core.data_view import DataView
from partita_numerics.arrays import Floats, Ints
from partita_numerics.canonical_order import compute_column_order
from partita_numerics.kmeans import as_columns, find_nearest_centers, initialize_centers
from partita_numerics.outlier_distances import (
    PILOT_ROWS,
    compute_nearest_squares,
    compute_outlier_threshold,
    fit_pilot_centers,
)
from partita_numerics.row_sampling import sample_row_indices
from partita_numerics.threads import map_in_threads, split_range

_THRESHOLD_ROWS = 50_000
_OUTLIER_STRATA, _MAX_OUTLIER_FRACTION = 20, 0.05


def get_subsample(data: DataView, limit: int | None) -> tuple[DataView, Ints]:
    """Return a view of at most `limit` rows, and their indices, with a quota for outliers."""
    if limit is None or data.n_rows <= limit:
        return data, np.arange(data.n_rows)
    return data.shared(_build_subsample, limit)


def _build_subsample(data: DataView, limit: int) -> tuple[DataView, Ints]:
    outliers = _find_outlier_rows(data, int(_MAX_OUTLIER_FRACTION * limit))
    if not len(outliers):  # Scores of the labels then reuse what training has cached on this view.
        return data.sample(limit)
    inliers = data.row_sampler.sample_indices(limit)
    inliers = inliers[~np.isin(inliers, outliers)]
    inliers = inliers[sample_row_indices(len(inliers), limit - len(outliers))]
    return data.take_sample(np.concatenate([inliers, outliers]))


def _find_outlier_rows(data: DataView, max_count: int) -> Ints:
    """Return at most `max_count` outliers, stratified so that each outlying group is included."""
    rng, sampler = np.random.default_rng(0), data.row_sampler
    pilot = data.take(sampler.sample_indices(PILOT_ROWS)).X_normalized
    centers = fit_pilot_centers(pilot, rng)

    def compute_squared_distances(block: slice) -> Floats:
        return compute_nearest_squares(data.centering(data.X_native[block]), centers)

    squares = np.concatenate(
        map_in_threads(compute_squared_distances, split_range(data.n_rows, data.n_rows // 4096))
    )
    threshold = compute_outlier_threshold(squares[sampler.sample_indices(_THRESHOLD_ROWS)])
    outliers = sampler.find_rows(squares > threshold)
    imputed_mask = data.feature_info.imputed_mask
    if imputed_mask is not None:  # A row with an imputed value is not evidence of a group.
        outliers = outliers[~imputed_mask[outliers].any(axis=1)]
    if len(outliers) <= max_count:
        return outliers
    outliers = outliers[np.argsort(-squares[outliers].astype(np.float32), kind="stable")]
    rows = data.take(outliers).X_normalized[:, compute_column_order(pilot)]
    strata = find_nearest_centers(
        rows, initialize_centers(as_columns(rows), np.ones(len(outliers)), _OUTLIER_STRATA, rng)
    )
    return np.concatenate(
        [
            outliers[strata == stratum][: max_count // _OUTLIER_STRATA]
            for stratum in range(_OUTLIER_STRATA)
        ]
    )
