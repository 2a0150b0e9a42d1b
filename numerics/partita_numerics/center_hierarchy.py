"""Ward linkage of cluster centers, and the levels at which its merge heights jump."""

import numpy as np
from scipy.cluster.hierarchy import linkage

from partita_numerics.arrays import Floats, Ints

_MIN_HEIGHT_RATIO = 1.5  # The minimum ratio of consecutive merge heights that marks a level.


def merge_centers(centers: Floats) -> tuple[Ints, list[int]]:
    """Return SciPy's pairs of merged nodes, and the cluster counts of the coarser levels."""
    tree = linkage(centers, "ward") if len(centers) > 1 else np.empty((0, 4))
    heights = tree[::-1, 2]
    levels = 2 + np.flatnonzero(heights[:-1] >= _MIN_HEIGHT_RATIO * heights[1:])
    return tree[:, :2].astype(np.int64), levels.tolist()
