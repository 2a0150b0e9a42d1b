"""Estimates a numeric column's location, scale, log transform and outlier limits robustly."""

from typing import NamedTuple

import numpy as np

from partita_numerics.arrays import Floats

_SKEWNESS_THRESHOLD = 1.2  # An exponential distribution has 2, and a half-normal one has 1.
_DECILE_RATIO_THRESHOLD = 20.0  # The ratio of the ninth decile to the first.
_SOFT_CLIP_THRESHOLD = 4.0  # In standard deviations. Larger z-scores grow logarithmically.
_TAIL_FRACTION = 0.05  # The maximum fraction of outliers in each tail.
_FENCE_WIDTH = 3.0  # In widths of the central range. Values beyond it do not affect the scale.
_MIN_OUTLIER_GAP = 0.5  # In widths of the central range.
_MIN_GROUP_VALUES = 5  # Distinct values, since a sentinel such as 9999 repeats.
_MAX_ORDER_STATISTICS = 10_000  # Longer columns are subsampled.


class ColumnScale(NamedTuple):
    low: float
    high: float
    """Values outside [low, high] are outliers. A limit is infinite if there are none."""
    knee: float
    """The linear threshold of the symlog transform; 0 for no transform."""
    mean: float
    deviation: float


def apply_symlog(values: Floats, knee: Floats | float) -> Floats:
    """Return sign(x) * log1p(|x| / knee), which is defined for zero and negative values."""
    with np.errstate(over="ignore"):
        return np.sign(values) * np.log1p(np.abs(values) / knee)


def apply_soft_clip(scores: Floats) -> Floats:
    """Compress large z-scores logarithmically in place, preserving their order, and return them."""
    is_extreme = (scores > _SOFT_CLIP_THRESHOLD) | (scores < -_SOFT_CLIP_THRESHOLD)
    if is_extreme.any():
        excess = np.minimum(np.abs(scores[is_extreme]), 1e300) - _SOFT_CLIP_THRESHOLD
        scores[is_extreme] = np.sign(scores[is_extreme]) * (_SOFT_CLIP_THRESHOLD + np.log1p(excess))
    return scores


def fit_column_scale(sorted_values: Floats) -> ColumnScale:
    """Return the scale of a column's sorted non-missing values, of which at least two differ."""
    magnitude = np.abs(_compute_central_range(sorted_values)).max()
    unit = 2.0 ** np.clip(np.frexp(magnitude)[1], -900, 900)
    with np.errstate(over="ignore"):
        values = (sorted_values / unit).clip(-1e100, 1e100)  # Avoids overflow in powers.
    low, high, inliers = _trim_outliers(values)
    knee = 0.0
    if _is_skewed(inliers):
        positive = inliers[inliers > 0]
        knee = float(positive[len(positive) // 10])
        low, high, inliers = _trim_outliers(apply_symlog(values, knee))
        with np.errstate(over="ignore"):
            low, high = (np.sign(end) * np.expm1(abs(end)) * knee for end in (low, high))
    factor = 1 if knee else unit
    mean, deviation = float(inliers.mean()) * factor, float(inliers.std()) * factor
    return ColumnScale(low * unit, high * unit, knee * unit, mean, deviation)


def has_outlier_group(sorted_values: Floats) -> bool:
    """Return whether a small group of the sorted values lies past a gap of over half the range."""
    gaps = np.diff(sorted_values / 2)
    split = int(gaps.argmax()) + 1
    minority = min(sorted_values[:split], sorted_values[split:], key=len)
    return bool(
        gaps[split - 1] > (sorted_values[-1] / 2 - sorted_values[0] / 2) / 2
        and len(minority) < _TAIL_FRACTION * len(sorted_values)
        and np.count_nonzero(np.diff(minority)) + 1 >= _MIN_GROUP_VALUES
    )


def slice_sorted(sorted_values: Floats, low: float, high: float) -> Floats:
    """Return a view of the values in the closed interval [low, high]."""
    start, stop = sorted_values.searchsorted(low), sorted_values.searchsorted(high, "right")
    return sorted_values[start:stop]


def _subsample_sorted(sorted_values: Floats) -> Floats:
    step = len(sorted_values) // _MAX_ORDER_STATISTICS + 1
    return sorted_values[step // 2 :: step]


def _compute_central_range(sorted_values: Floats) -> tuple[float, float]:
    """Return a range that covers most rows and most distinct values, even if zeros dominate."""
    rows = _subsample_sorted(sorted_values)
    distinct = rows[np.append(True, rows[1:] > rows[:-1])]
    if len(distinct) < 3:
        return sorted_values[0], sorted_values[-1]
    trimmed_rows = int(_TAIL_FRACTION * len(rows)) + (len(rows) >= 10)
    trimmed_values = min(int(2 * _TAIL_FRACTION * len(distinct)) + 1, (len(distinct) - 1) // 2)
    low = min(rows[trimmed_rows], distinct[trimmed_values])
    high = max(rows[-1 - trimmed_rows], distinct[-1 - trimmed_values])
    return (low, high) if low < high else (sorted_values[0], sorted_values[-1])


def _trim_outliers(sorted_values: Floats) -> tuple[float, float, Floats]:
    """Return the lower and upper outlier limits, and the inliers that determine the scale."""
    low, high = _compute_central_range(sorted_values)
    width = high - low
    central_values = _subsample_sorted(slice_sorted(sorted_values, low, high))
    # In an integer column, the step to the next integer is not an outlier gap.
    gap = width * max(_MIN_OUTLIER_GAP, 3 / max(int(np.count_nonzero(np.diff(central_values))), 1))
    upper_limit = _find_outlier_limit(slice_sorted(sorted_values, high, np.inf), gap)
    lower_limit = -_find_outlier_limit(-slice_sorted(sorted_values, -np.inf, low)[::-1], gap)
    fence = _FENCE_WIDTH * width
    inliers = slice_sorted(
        sorted_values, max(lower_limit, low - fence), min(upper_limit, high + fence)
    )
    sample = _subsample_sorted(inliers)
    return lower_limit, upper_limit, sample if sample[0] < sample[-1] else inliers


def _find_outlier_limit(tail: Floats, gap: float) -> float:
    """Return a limit beyond the last run of values that adjoins the center or forms a group."""
    distinct = tail[np.append(True, tail[1:] > tail[:-1])]
    ends = np.append(np.flatnonzero(np.diff(distinct) > gap) + 1, len(distinct))
    groups = ends[np.diff(ends, prepend=-_MIN_GROUP_VALUES) >= _MIN_GROUP_VALUES]
    return np.inf if groups[-1] == len(distinct) else distinct[groups[-1] - 1] + gap / 2


def _is_skewed(sorted_values: Floats) -> bool:
    """Return whether to log-transform. Values that span orders of magnitude need less skewness."""
    if np.mean(sorted_values < 0) >= _TAIL_FRACTION or sorted_values[-1] <= 0:
        return False
    offsets = (sorted_values - sorted_values.mean()) / (sorted_values.std() or 1)
    skewness = (offsets * offsets * offsets).mean()
    decile_index = len(sorted_values) // 10
    low, high = sorted_values[decile_index], sorted_values[-1 - decile_index]
    spans_magnitudes = sorted_values[0] > 0 and high > _DECILE_RATIO_THRESHOLD * low
    return bool(skewness > (_SKEWNESS_THRESHOLD / 3 if spans_magnitudes else _SKEWNESS_THRESHOLD))
