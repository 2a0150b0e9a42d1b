"""The default method's candidates and `clarity` on high-dimensional data, from a neighbor graph."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from partita_core.data_view import DataView
from partita_numerics.arrays import Floats, Ints
from partita_numerics.graph_cuts import Graph
from partita_numerics.kmeans import fit_fast_kmeans, refine_kmeans
from partita_numerics.mutual_information import compute_modularity
from partita_numerics.threads import map_in_threads
from partita_plugins.default.hierarchy_levels import build_hierarchy
from partita_plugins.default.linear_network import train_linear_classifier
from partita_plugins.geometry.embedding import (
    build_fuzzy_graph,
    compute_embedding,
    compute_neighbor_pairs,
    get_search_points,
)
from partita_plugins.geometry.sample import Sample, get_sample, get_sample_indices

COMPACTNESS_WEIGHT = 0.2
"""Chosen by benchmarks/wide.py, which also gives the out-of-fold figures."""

_MAX_LINEAR_CLUSTERS = 32


class GraphClarityScorer:
    """Modularity in the neighbor graph, plus the log of the between-cluster variance fraction.

    Modularity follows clusters of any shape. The variance term penalizes merging adjacent but
    """

    def __init__(self, data: DataView, k: int) -> None:
        self.sample, self.indices, self.k = get_sample(data), get_sample_indices(data), k
        rows = get_search_points(self.sample)
        self._weights = self.sample.counts / self.sample.counts.sum()
        self._rows = rows - self._weights @ rows
        self._variance = self._weights @ (self._rows**2).sum(axis=1)

    def compute_score(self, labels: Ints) -> float:
        n, pairs = len(self.sample), self.sample.shared(compute_neighbor_pairs)
        members = csr_array((np.ones(n), labels[self.indices], np.arange(n + 1)), (n, self.k))
        return self._compute_value(members, (members.T @ (pairs @ members)).toarray())[0]

    def compute_surrogate(self, memberships: Floats) -> tuple[float, Floats]:
        """Return the same formula for soft `memberships`, and its gradient."""
        soft, pairs = memberships[self.indices], self.sample.shared(compute_neighbor_pairs)
        neighbor_memberships = pairs @ soft
        joint, gradient = soft.T @ neighbor_memberships, np.zeros_like(memberships)
        value, means, between = self._compute_value(soft, joint)
        variance_gradient = self._weights[:, None] * (
            2 * self._rows @ means.T - (means**2).sum(axis=1)
        )
        volumes = joint.sum(axis=1)
        null_gradient = (neighbor_memberships @ volumes)[:, None] + neighbor_memberships.sum(
            axis=1, keepdims=True
        ) * volumes
        gradient[self.indices] = (
            2 * (neighbor_memberships - null_gradient)
            + COMPACTNESS_WEIGHT * variance_gradient / between
        )
        return value, gradient

    def _compute_value(self, members: Any, joint: Floats) -> tuple[float, Floats, float]:
        """Return the score, the cluster means, and the between-cluster variance."""
        sizes = members.T @ self._weights + 1e-12
        means = members.T @ (self._rows * self._weights[:, None]) / sizes[:, None]
        between = float(sizes @ (means**2).sum(axis=1) + 1e-9 * self._variance)
        compactness = COMPACTNESS_WEIGHT * math.log(between / self._variance)
        return compute_modularity(joint) + compactness, means, between


def generate_graph_candidates(sample: Sample, k: int) -> list[Ints]:
    """Return candidate labelings from the embedding, the graph and a linear classifier."""
    counts, pairs = sample.counts, sample.shared(compute_neighbor_pairs)

    def cluster_embedding() -> list[Ints]:
        tree = sample.shared(build_hierarchy)
        cuts = [
            tree.cut(method, k)[tree.micro_clusters]
            for method in tree.merges
            if k <= len(tree.centers)
        ]
        return [
            *cuts,
            fit_fast_kmeans(sample.shared(compute_embedding), counts, k, restarts=2, steps=15),
        ]

    def cluster_rows() -> list[Ints]:
        partitions = [Graph(sample.shared(build_fuzzy_graph)).cut_by_merging(k)]
        if k <= _MAX_LINEAR_CLUSTERS:  # It suits broad clusters, and its cost grows with k.
            rows = get_search_points(sample)
            initial_labels = fit_fast_kmeans(
                rows * rows.std(axis=0) ** 0.5, counts, k, restarts=2, steps=15
            )
            weights = train_linear_classifier(rows, counts, pairs, initial_labels, k)
            partitions.append((rows @ weights[:, :-1].T + weights[:, -1]).argmax(axis=1))
        return partitions

    sample.shared(build_fuzzy_graph)
    jobs: list[Callable[[], list[Ints]]] = [cluster_embedding, cluster_rows]
    return [
        labels for partitions in map_in_threads(lambda job: job(), jobs) for labels in partitions
    ]


def linearize_boundaries(sample: Sample, labels: Ints, k: int) -> Ints:
    """Refine `labels` by k-means on the rows, concatenated with their two-hop neighbor means.

    The embedding positions a row by a few neighbors. Between broad clusters, its own features
    """
    rows, pairs = get_search_points(sample), sample.shared(compute_neighbor_pairs)
    transitions = pairs / pairs.sum(axis=1)[:, None]
    return refine_kmeans(
        np.hstack([rows, transitions @ (transitions @ rows)]), sample.counts, labels, k, 5
    )
