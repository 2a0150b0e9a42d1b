"""Finds outliers by their distance from the k-means centers of a pilot sample."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.canonical_order import compute_column_order
from partita_numerics.kmeans import fit_kmeans

PILOT_ROWS = 2_000

_PILOT_CENTERS, _MIN_CENTER_ROWS = 24, 10
_OUTLIER_RATIO = 1.5  # Relative to the 99th percentile of the distances to the nearest center.
_MARGIN = 1.25  # Outliers this near the threshold may adjoin the inliers.
_MAX_SEEDS, _MIN_GROUP_ROWS = 1_000, 8


def fit_pilot_centers(pilot: Floats, rng: np.random.Generator) -> Floats:
    """Return centers that cover the rows of `pilot`, except for its smallest groups."""
    order = compute_column_order(pilot)
    labels, centers = fit_kmeans(
        pilot[:, order], np.ones(len(pilot)), _PILOT_CENTERS, rng, 1, steps=5
    )
    sizes = np.bincount(labels, minlength=_PILOT_CENTERS)
    return centers[sizes >= min(_MIN_CENTER_ROWS, float(sizes.max()))][:, np.argsort(order)]


def compute_nearest_squares(rows: Floats, centers: Floats) -> Floats:
    """Return each row's squared distance from the nearest of `centers`."""
    products = (-2 * centers) @ rows.T
    products += (centers**2).sum(axis=1)[:, None]
    squares: Floats = products.min(axis=0) + np.einsum("ij,ij->i", rows, rows)
    return squares


def compute_outlier_threshold(squares: Floats) -> float:
    """Return the squared distance above which a row is an outlier, given a sample of `squares`."""
    return float(_OUTLIER_RATIO**2 * np.quantile(squares, 0.99))


def find_isolated_groups(outliers: Floats, centers: Floats, threshold: float) -> Ints:
    """Return the group of each of `outliers`, which are in random order, or -1.

    A group is a ball with more rows than the shell around it, unlike a part of a heavy tail.
    """
    groups, is_visited = np.full(len(outliers), -1), np.zeros(len(outliers), bool)
    squares = compute_nearest_squares(outliers, centers)
    squared_radii, is_marginal = (
        np.maximum(threshold, squares / 9),
        squares < _MARGIN**2 * threshold,
    )
    norms = np.einsum("ij,ij->i", outliers, outliers)
    for group in range(_MAX_SEEDS):
        if is_visited.all():
            break
        seed = is_visited.argmin()
        ratios = (norms - 2 * (outliers @ outliers[seed]) + norms[seed]) / squared_radii[seed]
        is_inside = (ratios <= 1) & ~is_marginal
        shell_count = int(np.count_nonzero((ratios <= 4) & ~is_inside))
        if np.count_nonzero(is_inside & (groups < 0)) >= max(_MIN_GROUP_ROWS, 2 * shell_count):
            groups[is_inside] = group
        is_visited |= ratios <= 1
        is_visited[seed] = True
    return groups
