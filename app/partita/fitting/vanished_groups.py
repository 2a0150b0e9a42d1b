"""Detects the clusters of a previous model that have vanished from new rows."""

import numpy as np
from numpy.typing import NDArray

from partita.monitoring.training_reference import get_reference
from partita_core.data_view import DataView
from partita_core.model import FittedModel
from partita_numerics.arrays import Floats, Ints
from partita_numerics.cluster_means import compute_cluster_means
from partita_numerics.kmeans import find_nearest_centers
from partita_numerics.row_sampling import sample_row_indices

_MAX_REMNANT_RATIO = 1 / 3  # Of a cluster's previous fraction of the rows.
_MIN_CENTER_COUNT = 3  # Fewer of the reference's centers give no estimate of that fraction.
_MIN_FAR_SIDE_FRACTION = 0.1
_MAX_TESTED_ROWS = 2_000


def find_remnants(model: FittedModel, X: Floats, labels: Ints) -> NDArray[np.bool_]:
    """Return, for each cluster of `model`, whether only the edge of other clusters remains in it.

    Such a cluster has lost most of its rows, and the others are on one side of its previous mean.
    The rows of a group that has only shrunk still surround the mean.
    """
    cluster_count = len(model.units)
    fractions = np.bincount(labels, minlength=cluster_count)[:cluster_count] / len(labels)
    is_remnant = np.zeros(cluster_count, bool)
    if not model.reference:
        return is_remnant
    centers = get_reference(model).centres * model.centering.scale + model.centering.shift
    center_labels = model.predict(centers, is_scaled=True)
    center_counts = np.bincount(center_labels, minlength=cluster_count)
    expected = center_counts * (center_counts >= _MIN_CENTER_COUNT) / len(centers)
    for cluster in np.flatnonzero((fractions > 0) & (fractions < _MAX_REMNANT_RATIO * expected)):
        members = np.flatnonzero(labels == cluster)
        rows = model.scaling(X[members[sample_row_indices(len(members), _MAX_TESTED_ROWS)]])
        offsets = rows - centers[center_labels == cluster].mean(axis=0)
        is_remnant[cluster] = (offsets @ offsets.mean(axis=0) < 0).mean() < _MIN_FAR_SIDE_FRACTION
    return is_remnant


def dissolve_clusters(data: DataView, labels: Ints, is_dissolved: NDArray[np.bool_]) -> Ints:
    """Return `labels` with the rows of some clusters moved to the nearest other cluster mean."""
    is_moved = np.isin(labels, np.flatnonzero(is_dissolved))
    if not is_moved.any():
        return labels
    rows, labels = data.X_normalized, labels.copy()
    clusters, indices = np.unique(labels[~is_moved], return_inverse=True)
    means = compute_cluster_means(rows[~is_moved], indices)
    labels[is_moved] = clusters[find_nearest_centers(rows[is_moved], means)]
    return labels
