"""Matches the clusters of two labelings by their overlap."""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from partita_numerics.arrays import Ints


def count_overlaps(first: Ints, second: Ints, shape: tuple[int, int]) -> Ints:
    """Return the contingency table of two labelings, without the rows that have a label of -1."""
    cells = (first.astype(np.int64) * shape[1] + second)[(first >= 0) & (second >= 0)]
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def match_labels(first: Ints, second: Ints, shape: tuple[int, int]) -> Ints:
    """Return a distinct label of `second` for each label of `first`, for the largest overlap."""
    return np.asarray(linear_sum_assignment(count_overlaps(first, second, shape), maximize=True)[1])


def align_labels(labels: Ints, reference: Ints, k: int) -> Ints:
    """Return `labels` permuted for maximum agreement with `reference`. A label of -1 is kept."""
    return np.append(match_labels(labels, reference, (k, k)), -1)[labels]
