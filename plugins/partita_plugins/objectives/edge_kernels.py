"""Kernels that iterate over graph edges for a batch of partitions, (candidates, rows)."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import kernel


@kernel
def average_first_edges(
    labels: Ints, sources: Ints, targets: Ints, lengths: Floats, is_cut: bool, weights: Floats
) -> Floats:
    """Return the weighted mean length of each partition's first `len(weights)` matching edges.

    An edge matches if it joins two clusters when `is_cut` is true, and if it lies within one
    cluster otherwise. The result is NaN if no edge matches.
    """
    means = np.zeros(len(labels))
    for candidate, partition in enumerate(labels):
        edge_count, weight_sum = 0, 0.0
        for edge in range(len(lengths)):
            source, target = np.uint64(sources[edge]), np.uint64(targets[edge])
            if (partition[source] != partition[target]) == is_cut:
                means[candidate] += weights[edge_count] * lengths[edge]
                edge_count, weight_sum = edge_count + 1, weight_sum + weights[edge_count]
                if edge_count == len(weights):
                    break
        means[candidate] /= weight_sum
    return means


@kernel
def compute_within_cluster_fraction(labels: Ints, neighbors: Ints) -> Floats:
    """Return the fraction of neighbors that are in the same cluster as their row."""
    fractions = np.zeros(len(labels))
    for candidate, partition in enumerate(labels):
        within_count = 0
        for row, cluster in enumerate(partition):
            for rank in range(neighbors.shape[1]):
                within_count += partition[np.uint64(neighbors[row, rank])] == cluster
        fractions[candidate] = within_count / neighbors.size
    return fractions


@kernel
def count_cut_edges_by_rank(labels: Ints, neighbors: Ints) -> Ints:
    """Count, for each neighbor rank, the rows whose neighbor is in another cluster."""
    counts = np.zeros((len(labels), neighbors.shape[1]), np.int64)
    for candidate, partition in enumerate(labels):
        cut_counts = counts[candidate]
        for row, cluster in enumerate(partition):
            for rank in range(len(cut_counts)):
                cut_counts[rank] += partition[np.uint64(neighbors[row, rank])] != cluster
    return counts


@kernel
def compute_normalized_cut(
    labels: Ints, k: int, indptr: Ints, indices: Ints, weights: Floats
) -> Floats:
    """Return Σ cut / volume on a symmetric CSR graph. A cluster without edges contributes 1."""
    scores = np.zeros(len(labels))
    for candidate, partition in enumerate(labels):
        cuts, volumes = np.zeros(k), np.zeros(k)
        for row, cluster in enumerate(partition):
            cut = volume = 1e-300
            for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                cut += weights[edge] * (partition[np.uint64(indices[edge])] != cluster)
                volume += weights[edge]
            cuts[cluster] += cut
            volumes[cluster] += volume
        for cluster in range(k):
            scores[candidate] += cuts[cluster] / volumes[cluster] if volumes[cluster] else 0
    return scores
