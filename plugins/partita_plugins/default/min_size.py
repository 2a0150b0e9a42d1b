"""Enforcement of the minimum cluster size on a partition."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.cluster_means import compute_cluster_means


def enforce_min_size(rows: Floats, counts: Floats, labels: Ints, k: int, min_size: float) -> Ints:
    """Return `labels` with each nonempty cluster filled to `min_size` where possible.

    Rows move in order of the increase in squared distance, from clusters that stay at `min_size`.
    """
    labels, sizes = labels.copy(), np.bincount(labels, counts, k)
    small = np.flatnonzero((sizes > 0) & (sizes < min_size))
    if not len(small):
        return labels
    means = compute_cluster_means(rows, labels, counts, k)
    own_squares = ((rows - means[labels]) ** 2).sum(axis=1)
    for cluster in small[np.argsort(sizes[small], kind="stable")]:
        costs = ((rows - means[cluster]) ** 2).sum(axis=1) - own_squares
        for row in np.argsort(costs, kind="stable"):
            if sizes[cluster] >= min_size:
                break
            if sizes[labels[row]] - counts[row] >= min_size:
                sizes[labels[row]] -= counts[row]
                sizes[cluster] += counts[row]
                labels[row] = cluster
    return labels
