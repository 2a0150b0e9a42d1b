"""Detection of clusters of any shape, from the saddles of the mutual reachability tree."""

import numpy as np

from partita_numerics.arrays import Floats
from partita_numerics.merge_kernels import compute_saddle_depths
from partita_plugins.default.density_dips import MIN_CLUSTER_ROWS
from partita_plugins.geometry.hierarchies import build_reachability_tree
from partita_plugins.geometry.sample import Sample

_NEIGHBOR_COUNT = 8
_MAX_DIMENSION = 4  # A higher one would turn small changes in distance into large ones in density.


def compute_gap_depths(sample: Sample) -> tuple[Floats, Floats]:
    """Return the depth and size of the weaker side of each split of the density hierarchy.

    Depths are in standard errors of the nearest-neighbor density estimate, in descending order.
    """
    distances = sample.get_neighbors(_NEIGHBOR_COUNT)[1]
    if len(sample) <= 2 * _NEIGHBOR_COUNT:
        return np.empty(0), np.empty(0)
    edges, lengths = sample.shared(build_reachability_tree, _NEIGHBOR_COUNT)
    growth = np.median(np.log(distances[:, -1] / distances[:, _NEIGHBOR_COUNT // 2 - 1]))
    dimension = np.clip(np.log(2) / max(growth, 1e-9), 1, _MAX_DIMENSION)
    radii = np.maximum(distances[:, -1], sample.resolutions.max())  # Ignore gaps due to rounding.
    depths, sizes = compute_saddle_depths(edges, np.log(lengths), np.log(radii))
    order = np.argsort(-depths, kind="stable")
    order = order[(depths[order] > 0) & (sizes[order] >= MIN_CLUSTER_ROWS)]
    return depths[order] * dimension * np.sqrt(_NEIGHBOR_COUNT), sizes[order]
