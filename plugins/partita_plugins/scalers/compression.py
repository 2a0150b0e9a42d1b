"""The `auto` scaler's transform for high-dimensional data: embeddings, images and word counts.

Rows are projected onto at most 100 principal components and normalized to unit length.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from partita_core.weighting import Weighting
from partita_numerics.arrays import Floats, Ints
from partita_numerics.canonical_order import compute_row_order
from partita_numerics.disclosure import fit_nondisclosing_axes
from partita_numerics.pca import compute_principal_axes, compute_sparse_principal_axes
from partita_numerics.resampling import count_duplicates
from partita_numerics.row_sampling import RowSampler, sample_row_indices
from partita_plugins.scalers.column_scale import apply_symlog
from partita_plugins.scalers.dependence import has_multimodal_component
from partita_plugins.scalers.relevance import has_density_dip

_MIN_COLUMNS = 50
_MAX_COLUMNWISE_COLUMNS = 200  # With more, columns in different units are compressed too.
_MIN_EFFECTIVE_COLUMNS = 20  # If fewer hold nearly all the variance, the columns share no unit.
_MAX_COMPONENTS = 100
_FIT_ROWS, _PILOT_ROWS, _SPARSE_FIT_ROWS = 3_000, 300, 20_000
_MAX_VOCABULARY_SIZE = 20_000
_MIN_DOCUMENT_FREQUENCY = 3  # A word's loadings are the summed coordinates of its documents.
_SKEWNESS_THRESHOLD = 3.0
_MIN_AMPLITUDE_RATIO = 1.2  # Of the upper quartile to the lower.
_MAX_SHAPE_VARIANCE = 0.9  # The fraction of the variance that remains in normalized rows.
_WHITENING_EXPONENT = 0.3  # The leading axes tend to encode lighting, size or style.
_OFFSET_FEATURE = 0.5  # Relative to the median norm. It gives rows near the mean one direction.


_LINEAR, _LOGARITHMIC, _TF_IDF = range(3)
_UNSET = np.empty(0)


class Compression(NamedTuple):
    """Column scaling followed by PCA. The field names are keys in saved models."""

    treatment: Ints
    """A scalar: `_LINEAR`, `_LOGARITHMIC` or `_TF_IDF`."""
    sources: Ints
    """The indices of the used columns."""
    factors: Floats
    knee: Floats = _UNSET
    """A scalar: the linear threshold of the symlog transform."""
    limits: Floats = _UNSET
    """Shape (2, n_columns): values are clipped to these limits."""
    means: Floats = _UNSET
    axes: Floats = _UNSET
    row_norm: Ints = np.array(0)
    """A scalar: 1 if each row is first divided by its amplitude."""

    def transform(self, X: Any) -> Floats:
        rows = np.asarray(self._scale_columns(X) @ self.axes) - self.means @ self.axes
        rows = np.column_stack([rows, np.full(len(rows), _OFFSET_FEATURE)])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        return rows.astype(np.float32)  # It halves the largest array of a fit.

    def describe_steps(self) -> str:
        """Return the description that `columns_` shows for the used columns."""
        row_step = "divided by each row's amplitude, " if self.row_norm else ""
        column_step = ["", "put on a log scale, and ", "weighted as word counts, and "]
        return (
            f"{row_step}{column_step[self.treatment]}"
            f"compressed into {self.axes.shape[1]} principal components"
        )

    def _scale_columns(self, X: Any) -> Any:
        if sparse.issparse(X) and self.treatment != _TF_IDF:
            X = X.toarray()  # One chunk of rows, for a model that was fitted on dense data.
        if self.treatment == _TF_IDF:
            scaled = sparse.csr_array(X, dtype=np.float64)[:, self.sources]
            counts = np.nan_to_num(scaled.data)
            scaled.data = np.copysign(np.sqrt(abs(counts)), counts) * self.factors[scaled.indices]
            lengths = np.sqrt(scaled.power(2).sum(axis=1))
            return sparse.diags_array(1 / np.maximum(lengths, 1e-300)) @ scaled
        X = _normalize_rows(X) if self.row_norm else X
        scaled = X.take(self.sources, axis=1).astype(np.float64, copy=False)
        scaled.clip(*self.limits, out=scaled)
        scaled = apply_symlog(scaled, self.knee) if self.treatment == _LOGARITHMIC else scaled
        scaled *= self.factors
        missing = np.isnan(scaled)
        return np.where(missing, self.means, scaled) if missing.any() else scaled


def fit_compression(X: Any, weighting: Weighting, sampler: RowSampler) -> Compression | None:
    """Return the fitted transform, or None if X should be scaled column by column."""
    if sparse.issparse(X):
        rows = X[sampler.sample_indices(_SPARSE_FIT_ROWS)]
        return _fit_projection(*_fit_tf_idf(rows, weighting.has_copies), weighting)
    if X.shape[1] < _MIN_COLUMNS or len(X) < 10:
        return None
    rows = X[sampler.sample_indices(_FIT_ROWS)]
    compression = _fit_column_scaling(rows)
    if compression and len(compression.sources) == X.shape[1] and _has_nuisance_amplitude(rows):
        normalized = _fit_column_scaling(_normalize_rows(rows), force=True)
        if normalized and len(normalized.sources) == X.shape[1]:
            compression = normalized._replace(row_norm=np.array(1))
    return compression and _fit_projection(compression, rows, weighting)


def _compute_amplitudes(rows: Floats) -> Floats:
    """Return each row's amplitude, or 1 if that is zero.

    It is the power mean of exponent 1/2 of the absolute values, which one outlier hardly moves.
    """
    is_known = ~np.isnan(rows)
    sums = np.sqrt(np.abs(rows), dtype=np.float64).sum(axis=1, where=is_known)
    return np.where(sums > 0, (sums / is_known.sum(axis=1).clip(1)) ** 2, 1)


def _normalize_rows(rows: Floats) -> Floats:
    return rows / _compute_amplitudes(rows)[:, None]


def _has_nuisance_amplitude(rows: Floats) -> bool:
    """Return whether the rows are a few distinct shapes, each times a unimodal amplitude."""
    pilot = np.nan_to_num(rows[sample_row_indices(len(rows), _PILOT_ROWS)])
    low, median, high = np.quantile(_compute_amplitudes(pilot), [0.25, 0.5, 0.75])
    if high < _MIN_AMPLITUDE_RATIO * low:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        variance = _normalize_rows(pilot).var(axis=0).sum() * median**2
        if not variance < _MAX_SHAPE_VARIANCE * pilot.var(axis=0, dtype=np.float64).sum() < np.inf:
            return False
    shapes = np.nan_to_num(_normalize_rows(rows))
    is_unimodal = not has_density_dip(np.log(_compute_amplitudes(rows)))
    return is_unimodal and has_multimodal_component(shapes - shapes.mean(axis=0))


def _compute_percentiles(rows: Floats) -> tuple[Floats, Ints]:
    """Return percentiles 1 to 99, of shape (n_columns, 99), and each column's non-missing count."""
    sorted_columns = np.sort(np.array(rows.T, order="C"), axis=1)  # NaN go last.
    known_counts = np.isfinite(sorted_columns).sum(axis=1, keepdims=True)
    indices = ((known_counts - 1) * np.linspace(0.01, 0.99, 99)).round().astype(np.int64)
    indices = np.minimum(np.maximum(indices, 1), known_counts - 2).clip(0)  # Skip both extremes.
    percentiles = np.take_along_axis(sorted_columns, indices, axis=1).astype(np.float64)
    return percentiles, known_counts[:, 0]


def _fit_column_scaling(rows: Floats, *, force: bool = False) -> Compression | None:
    """Return the column scaling, or None if compression does not apply.

    Columns with a common unit keep their relative scale. Others are standardized, provided that
    there are more than `_MAX_COLUMNWISE_COLUMNS` or `force` is true.
    """
    values, known_counts = _compute_percentiles(rows)
    sources = np.flatnonzero((known_counts > len(rows) / 4) & (values[:, -1] > values[:, 0]))
    if len(sources) < _MIN_COLUMNS:
        return None
    low, high = values[sources, 0], values[sources, -1]
    unit = 2.0 ** np.frexp((high - low).max())[1]
    values = values[sources] / unit
    variances = values.var(axis=1)
    has_common_unit = variances.sum() ** 2 / (variances**2).sum() >= _MIN_EFFECTIVE_COLUMNS
    is_binary = np.median((np.diff(values, axis=1) > 0).sum(axis=1)) < 2
    is_heterogeneous = is_binary or not has_common_unit
    if is_heterogeneous and not force and rows.shape[1] <= _MAX_COLUMNWISE_COLUMNS:
        return None
    offsets = (values - values.mean()) / values.std()
    is_skewed = low.min() >= 0 and (offsets * offsets * offsets).mean() > _SKEWNESS_THRESHOLD
    knee = np.array(np.quantile(values[values > 0], 0.1) * unit if is_skewed else 0)
    if is_skewed:
        values, unit = apply_symlog(values * unit, knee), 1
    deviations = np.maximum(values.std(axis=1), 1e-150)
    if has_common_unit:
        deviations[:] = deviations.max()
    factors = 1 / (unit * deviations)
    margin = np.maximum(high - low, np.median(high - low) * has_common_unit)
    # A canonical order makes random projections and rounding independent of the column order.
    pilot = np.nan_to_num(rows[:_PILOT_ROWS, sources])
    checksums = (np.cos(np.arange(len(pilot)))[:, None] * pilot).sum(axis=0)
    order = np.lexsort((checksums, (values * np.arange(1, 100)).sum(axis=1)))
    limits, means = np.stack([low - margin, high + margin]), values.mean(axis=1) * unit * factors
    treatment = np.array(_LOGARITHMIC if is_skewed else _LINEAR)
    return Compression(
        treatment, sources[order], factors[order], knee, limits[:, order], means[order]
    )


def _fit_tf_idf(sample: Any, has_copies: bool) -> tuple[Compression, Any]:
    """Return square-root TF-IDF weighting and the sample of rows.

    Non-integer values are assumed to be IDF-weighted already, and get the square root of the IDF.
    """
    rows = sparse.csr_array(sample)
    rows.eliminate_zeros()
    row_count, document_counts = rows.shape[0], np.bincount(rows.indices, minlength=rows.shape[1])
    tie_breakers = np.bincount(rows.indices, np.sin(rows.tocoo().row + 1.0), rows.shape[1])
    distinct_counts = (
        (rows != 0).T @ (1 / count_duplicates(rows)) if has_copies else document_counts
    )
    is_frequent = distinct_counts.round() >= _MIN_DOCUMENT_FREQUENCY
    word_count = np.count_nonzero(is_frequent)
    ranking = np.lexsort((tie_breakers, -document_counts, ~is_frequent))
    sources = ranking[: np.clip(word_count, 1, _MAX_VOCABULARY_SIZE)]
    idf = np.log((1 + row_count) / (1 + document_counts[sources])) + 1
    factors = idf if (rows.data == rows.data.round()).all() else np.sqrt(idf)
    return Compression(np.array(_TF_IDF), sources, factors), rows


def _fit_axes(rows: Any) -> Floats:
    """Return the principal axes of dense centered rows, or of sparse uncentered ones."""
    count = int(np.clip(rows.shape[0] // 2, 1, _MAX_COMPONENTS))
    if sparse.issparse(rows):
        return compute_sparse_principal_axes(rows, np.asarray(rows.mean(axis=0)), count)
    return compute_principal_axes(rows, count)


def _fit_projection(compression: Compression, sample: Any, weighting: Weighting) -> Compression:
    """Return `compression` with feature weights, and the partially whitened axes of `sample`."""
    factors = weighting.factors[compression.sources]
    compression = compression._replace(
        factors=compression.factors * factors,
        means=compression.means * factors if compression.means.size else _UNSET,
    )
    scaled, has_copies = compression._scale_columns(sample), weighting.has_copies
    means = np.asarray(scaled.mean(axis=0))
    if sparse.issparse(scaled):
        axes = fit_nondisclosing_axes(scaled, _fit_axes, has_copies)
    else:
        centered = scaled - means
        axes = fit_nondisclosing_axes(
            centered[compute_row_order(centered[:, -50:])], _fit_axes, has_copies
        )
    rows = scaled @ axes - means @ axes
    deviations = rows.std(axis=0)
    kept = deviations >= 1e-4 * deviations.max()
    weights = np.maximum(deviations[kept], 0.02 * deviations.max() + 1e-300) ** -_WHITENING_EXPONENT
    median_norm = np.median(np.linalg.norm(rows[:, kept] * weights, axis=1)) or 1
    return compression._replace(means=means, axes=axes[:, kept] * weights / median_norm)
