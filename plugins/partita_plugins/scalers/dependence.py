"""Finds columns whose relations to other columns are no evidence of clusters.

These are derived columns, unimodal blocks of correlated columns, and large sets of noise columns.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaln, ndtri

from partita_core.matrices import is_sparse
from partita_numerics.arrays import Floats, Ints
from partita_numerics.pca import compute_principal_axes
from partita_numerics.row_sampling import RowSampler
from partita_numerics.threads import split_range
from partita_plugins.scalers.relevance import SIGNIFICANCE_LEVEL, has_density_dip

_MIN_REPEATS = 30  # Rows that must confirm a functional dependence.
_MIN_CLUSTER_GAP = 30.0  # In median gaps. Bins this far apart are clusters, and are kept.
_TESTED_COMPONENTS = 3
_MIN_NOISE_COLUMNS = 40
_PILOT_COLUMNS, _SCREENED_ROWS = 64, 3_000
_EDGE_TOLERANCE = 1.1  # The largest eigenvalue of noise fluctuates around its asymptotic value.


def find_derived_columns(
    columns: list[Floats], is_discrete: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return a mask of the columns that bin a continuous column or are a function of such bins.

    Each column holds values or category codes, with NaN where missing.
    """
    is_derived, is_kept = np.zeros((2, len(columns)), bool)
    if is_discrete.all() or not is_discrete.any():
        return is_derived
    continuous = np.flatnonzero(~is_discrete)
    sources = np.column_stack([columns[j] for j in continuous])
    for j in np.flatnonzero(is_discrete):
        if gaps := list(_measure_bin_gaps(sources, columns[j])):
            gap, source = min(gaps)
            is_derived[j], is_kept[j] = True, gap > _MIN_CLUSTER_GAP
            is_kept[continuous[source]] = True
    if is_derived.any():
        bins = np.column_stack([columns[j] for j in np.flatnonzero(is_derived)])
        keys = np.unique(np.nan_to_num(bins, nan=np.inf), axis=0, return_inverse=True)[1]
        is_derived |= [is_function_of(column, keys) for column in columns]
    return is_derived & ~is_kept


def _measure_bin_gaps(sources: Floats, levels: Floats) -> Iterator[tuple[float, int]]:
    """Yield the narrowest gap, in median gaps, and the index of each source that `levels` bins.

    Each level must cover one interval, beyond chance. Three or more may share their endpoints, as
    quantiles of tied values do.
    """
    order = np.argsort(levels)[: np.count_nonzero(~np.isnan(levels))]
    sources, levels = sources[order], levels[order]
    starts = np.unique(levels, return_index=True)[1]
    if len(starts) < 2:
        return
    minima = np.sort(np.fmin.reduceat(sources, starts), axis=0)
    maxima = np.sort(np.fmax.reduceat(sources, starts), axis=0)
    gaps = (minima[1:] - maxima[:-1]).min(axis=0)
    for j in np.flatnonzero(gaps >= 0 if len(starts) > 2 else gaps > 0):
        values = sources[:, j]
        is_shared = np.isin(values, minima[1:, j][minima[1:, j] == maxima[:-1, j]])
        sizes = np.add.reduceat(~is_shared & ~np.isnan(values), starts, dtype=np.int64)
        log_p_value = gammaln(len(sizes) + 1) + gammaln(sizes + 1).sum() - gammaln(sizes.sum() + 1)
        if log_p_value < 2 * np.log(SIGNIFICANCE_LEVEL):
            yield float(gaps[j] / np.nanmedian(np.diff(np.unique(values)))), int(j)


def is_function_of(values: Floats, keys: Ints) -> bool:
    """Return whether rows with the same key have the same value. Missing values are ignored."""
    is_known = ~np.isnan(values) & (keys >= 0)
    codes, keys = np.unique(values[is_known], return_inverse=True)[1], keys[is_known]
    key_count = len(np.unique(keys))
    minority_count = len(codes) - int(np.bincount(codes, minlength=1).max())
    if min(len(keys) - key_count, minority_count) < _MIN_REPEATS:
        return False
    return len(np.unique(keys * (codes.max() + 1) + codes)) == key_count


def find_unimodal_blocks(
    columns: list[Floats], is_discrete: NDArray[np.bool_], adjacency: NDArray[np.bool_]
) -> list[Ints]:
    """Return the blocks of related columns that have one mode, if another block has several.

    A block is a connected component of `adjacency`, so it is independent of all other columns.
    """
    block_count, block_of_column = connected_components(adjacency, directed=False)
    blocks = [np.flatnonzero(block_of_column == block) for block in range(block_count)]
    blocks = [block for block in blocks if is_discrete[block].mean() <= 0.5]
    if len(blocks) < 2 or max(map(len, blocks)) < 2:
        return []
    unimodal = [
        block
        for block in blocks
        if not _is_multimodal(np.column_stack([columns[j] for j in block if not is_discrete[j]]))
    ]
    return [block for block in unimodal if len(block) > 1] if len(unimodal) < len(blocks) else []


def _is_multimodal(values: Floats) -> bool:
    """Return whether a column or a leading principal component has a density dip."""
    return any(map(has_density_dip, values.T)) or has_multimodal_component(values)


def has_multimodal_component(centered: Floats) -> bool:
    """Return whether a leading principal component has a density dip. NaN marks missing values."""
    axes = compute_principal_axes(np.nan_to_num(centered), _TESTED_COMPONENTS)
    return any(map(has_density_dip, (centered @ axes).T))


def find_noise_features(X: Floats, sampler: RowSampler) -> NDArray[np.bool_]:
    """Return a mask of the features that are jointly noise, if they are many and others are not.

    Noise features are unimodal and uncorrelated with every feature, and the spectrum of their
    correlation matrix ends at the Marchenko-Pastur edge: they hold no diffuse signal either.
    """
    no_noise = np.zeros(X.shape[1], bool)
    if is_sparse(X) or X.shape[1] < _MIN_NOISE_COLUMNS:
        return no_noise
    rows = X[sampler.sample_indices(_SCREENED_ROWS)]
    # A pilot subset avoids the full correlation matrix for images and embeddings.
    pilot = np.argsort(np.nan_to_num(rows[:_PILOT_COLUMNS]).sum(axis=0), kind="stable")
    pilot = pilot[:: len(pilot) // _PILOT_COLUMNS + 1]
    if _find_uncorrelated(rows[:, pilot]).mean() < 0.5:
        return no_noise
    is_noise = _find_uncorrelated(rows)
    is_multimodal = np.array([has_density_dip(column) for column in rows.T])
    is_noise &= ~is_multimodal
    return is_noise if is_multimodal.any() and is_noise.sum() >= _MIN_NOISE_COLUMNS else no_noise


def _find_uncorrelated(rows: Floats) -> NDArray[np.bool_]:
    """Return a mask of the uncorrelated columns; all False unless they are jointly noise."""
    row_count, column_count = rows.shape
    scores = _compute_rank_scores(rows)
    critical = -ndtri(SIGNIFICANCE_LEVEL / column_count**2) / np.sqrt(row_count)
    is_uncorrelated = np.concatenate(
        [
            (np.abs(scores[:, chunk].T @ scores) > critical).sum(axis=1) <= 1  # The diagonal.
            for chunk in split_range(column_count, column_count // 1_000)
        ]
    )
    noise = scores[:, is_uncorrelated]
    edge = (1 + np.sqrt(noise.shape[1] / row_count)) ** 2
    gram = noise.T @ noise if noise.shape[1] < row_count else noise @ noise.T
    is_noise = bool(np.linalg.eigvalsh(gram).max(initial=0) < _EDGE_TOLERANCE * edge)
    return np.asarray(is_uncorrelated & is_noise)


def _compute_rank_scores(rows: Floats) -> Floats:
    """Return each column's midranks, centered and of unit length, with 0 where missing."""
    scores = np.zeros(rows.shape, np.float32)
    for column, score in zip(rows.T, scores.T, strict=True):
        is_known = ~np.isnan(column)
        _, codes, sizes = np.unique(column[is_known], return_inverse=True, return_counts=True)
        score[is_known] = (sizes.cumsum() - sizes / 2 - len(codes) / 2)[codes]
    scores /= np.maximum(np.linalg.norm(scores, axis=0), 1e-9)
    return scores
