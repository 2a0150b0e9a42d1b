"""Mutual information and modularity of a partition on a neighbor graph."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from partita_numerics.arrays import Floats, Ints


def compute_pair_probabilities(neighbors: Ints, counts: Floats) -> Any:
    """Return the symmetric sparse joint distribution of a random row and one of its neighbors."""
    n, count = neighbors.shape
    weights = np.repeat(counts / (2 * count * counts.sum()), count).astype(np.float32)
    directed = csr_array((weights, neighbors.ravel(), np.arange(n + 1) * count), shape=(n, n))
    return (directed + directed.T).tocsr()


def compute_modularity(joint: Any) -> float:
    """Return the fraction of edges within clusters minus its expectation under independence."""
    return float(joint.trace() - (joint.sum(axis=1) ** 2).sum())


def compute_joint_information(joint: Floats, balance: float) -> tuple[float, Floats]:
    """Return 2 β H(marginal) − H(joint) for a symmetric `joint`, and twice its gradient.

    β is `balance`, and β = 1 gives the mutual information.
    """
    joint = joint.astype(np.float64) + 1e-12
    probabilities, logs = joint.sum(axis=1), np.log(joint)
    value = (joint * logs).sum() - 2 * balance * probabilities @ np.log(probabilities)
    marginal = np.log(probabilities) + 1
    return float(value), 2 * (logs + 1 - balance * (marginal + marginal[:, None]))


def compute_neighbor_information(
    pairs: Any, memberships: Floats, balance: float
) -> tuple[float, Floats]:
    """Return the information between neighbors' clusters, and its gradient for `memberships`."""
    neighbor_memberships = pairs @ memberships
    value, gradient = compute_joint_information(memberships.T @ neighbor_memberships, balance)
    return value, neighbor_memberships @ gradient.astype(neighbor_memberships.dtype)
