"""Reduces an encoded column to one value per row, so that it can be tested like any other."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.kmeans import fit_kmeans
from partita_numerics.pca import compute_principal_axes
from partita_plugins.scalers.dependence import has_multimodal_component

_LEVEL_COUNT = 8  # The most that a numeric column gets.
_MIN_ROWS_PER_LEVEL = 10


def summarize_encoded_column(centered: Floats) -> tuple[Floats, Ints, bool]:
    """Return the first principal component, k-means labels, and whether there are several modes.

    A row without any known feature gets NaN and the label -1.
    """
    is_known = ~np.isnan(centered).all(axis=1)
    rows = np.nan_to_num(centered[is_known])
    values, levels = np.full(len(centered), np.nan), np.full(len(centered), -1)
    if not len(rows):
        return values, levels, False
    values[is_known] = rows @ compute_principal_axes(rows, 1)[:, 0]
    level_count = min(_LEVEL_COUNT, len(rows) // _MIN_ROWS_PER_LEVEL + 1)
    rng = np.random.default_rng(0)
    levels[is_known] = fit_kmeans(rows, np.ones(len(rows)), level_count, rng, 1, steps=5)[0]
    return values, levels, has_multimodal_component(rows)
