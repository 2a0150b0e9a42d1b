"""Tests a column for evidence of clusters: a density dip, or an association with another."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, xlogy

from partita_numerics.arrays import Floats, Ints
from partita_numerics.dip_kernels import compute_max_dip

SIGNIFICANCE_LEVEL = 0.001  # Per column, Bonferroni-corrected over the other columns.
MIN_INFORMATION = 0.01  # In nats. With many rows, a negligible association is significant.
_REDUNDANCY_EXPONENT = 8  # On the explained fraction of entropy: 70% counts as 0.06 copies.
_MAX_LEVELS = 24
_MIN_DIP_DEPTH = 4.0  # In standard errors.
_DIP_BINS = 48


def discretize_column(values: Floats) -> Ints:
    """Return each value's index among at most eight quantile bins, and -1 for NaN."""
    known = np.sort(values[~np.isnan(values)])
    bin_count = int(np.clip(np.sqrt(len(known) / 10), 3, 8))
    edges = np.unique(known)
    if len(edges) > bin_count:
        cuts = known[len(known) * np.arange(1, bin_count) // bin_count]
        # A very frequent value, such as zero, gets its own bin.
        edges = np.union1d(cuts, np.nextafter(cuts[1:][cuts[1:] == cuts[:-1]], np.inf))
    return np.where(np.isnan(values), -1, np.searchsorted(edges, values, "right"))


class Associations(NamedTuple):
    """Pairwise dependence between columns."""

    information: Floats
    """Shape (n_columns, n_columns): significant mutual information over min(entropy, 1)."""
    copy_counts: Floats
    """Shape (n_columns,): the effective number of columns that determine it, itself included."""


def compute_associations(columns: list[Ints]) -> Associations:
    """Return the associations between columns of integer levels, with -1 where missing.

    The G-test and Pearson's chi-squared test fail differently on sparse contingency tables, so
    both must reject independence. All tables are blocks of one matrix product.
    """
    blocks = list(map(_encode_one_hot, columns))
    level_counts = np.array([block.shape[1] for block in blocks])
    starts = level_counts.cumsum() - level_counts
    column_of_level = np.repeat(np.arange(len(blocks)), level_counts)
    indicators = np.hstack(blocks)
    counts = (indicators.T @ indicators).astype(np.float64)

    def sum_blocks(terms: Floats) -> Floats:
        return np.add.reduceat(np.add.reduceat(terms, starts, 0), starts, 1)

    row_counts = np.maximum(sum_blocks(counts), 1)  # Rows in which both columns are known.
    margins = np.add.reduceat(counts, starts, 1)[:, column_of_level]
    totals = row_counts[np.ix_(column_of_level, column_of_level)]
    expected = np.maximum(margins * margins.T / totals, 1e-9)
    # scipy.stats.power_divergence is slower on tables of unequal shapes, and slow to import.
    g_statistic = 2 * sum_blocks(xlogy(counts, counts / expected))
    pearson = sum_blocks((counts - expected) ** 2 / expected)
    dof = np.maximum(np.outer(level_counts - 1, level_counts - 1), 1)
    unique_dof, inverse = np.unique(dof, return_inverse=True)
    critical = chdtri(unique_dof, SIGNIFICANCE_LEVEL / len(blocks))[inverse].reshape(dof.shape)
    is_significant = np.minimum(g_statistic, pearson) > critical
    information = np.where(is_significant, (g_statistic - dof) / (2 * row_counts), 0)
    trend = np.minimum(_compute_correlations(columns) ** 2 * row_counts, g_statistic)
    is_trend = trend > chdtri(1, SIGNIFICANCE_LEVEL / len(blocks))
    information = np.maximum(information, is_trend * trend / (2 * row_counts))
    np.fill_diagonal(information, 0)
    entropy = g_statistic.diagonal() / (2 * row_counts.diagonal())
    explained = np.minimum(information / np.maximum(entropy[:, None], 1e-9), 1)
    return Associations(
        information / entropy.clip(1e-9, 1)[:, None],
        1 + (explained**_REDUNDANCY_EXPONENT).sum(axis=1),
    )


def _compute_correlations(columns: list[Ints]) -> Floats:
    """Return the correlation matrix of the levels, which detects a monotonic trend in few rows."""
    levels = np.array(columns, np.float64)
    known = levels >= 0
    means = (levels * known).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    offsets = (levels - means[:, None]) * known
    offsets /= np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-9)
    correlations: Floats = offsets @ offsets.T
    return correlations


def _encode_one_hot(column: Ints) -> Floats:
    """Return indicators of shape (n_rows, n_levels). Levels beyond `_MAX_LEVELS` are pooled."""
    sizes = np.bincount(column[column >= 0], minlength=1)
    ranks = np.minimum(np.argsort(np.argsort(-sizes, kind="stable")), _MAX_LEVELS - 1)
    level_count = np.clip(np.count_nonzero(sizes), 1, _MAX_LEVELS)
    return np.asarray(np.append(ranks, -1)[column][:, None] == np.arange(level_count), np.float32)


def has_density_dip(values: Floats) -> bool:
    """Return whether the histogram of `values` has a significant dip.

    Each value's count is spread halfway to its neighbors, so that a regular grid has no dips. The
    minimum and maximum are excluded, since zeros and censored values accumulate there.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 5:
        return False
    midpoints, cumulative_counts = (distinct[1:] + distinct[:-1]) / 2, counts.cumsum()[:-1]
    edges = np.linspace(midpoints[0], midpoints[-1], _DIP_BINS + 1)
    return (
        compute_max_dip(np.diff(np.interp(edges, midpoints, cumulative_counts)), 1.0)
        >= _MIN_DIP_DEPTH
    )
