"""Kernels for weighted graphs in CSR format: node i's edges are `indptr[i]:indptr[i + 1]`."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import kernel


@kernel
def compute_average_linkage(edges: Ints, weights: Floats, volumes: Floats) -> tuple[Ints, Floats]:
    """Return unordered average-linkage merges and their weight / (volume × volume).

    Each round merges all reciprocal nearest neighbors. The arguments are overwritten.
    """
    n, n_edges, count = len(volumes), len(edges), 0
    merges, strengths = np.empty((n, 2), np.int64), np.empty(n)
    best, best_edge, representative = np.empty(n), np.empty(n, np.int64), np.empty(n, np.int64)
    last_edge, slot = np.empty(n, np.int64), np.empty(n, np.int64)
    previous_edge, partner = np.empty(n_edges, np.int64), np.empty(n_edges, np.int64)
    summed = np.empty(n_edges)
    while n_edges:
        for i in range(n):
            best[i], representative[i], last_edge[i], slot[i] = -1.0, i, -1, -1
        for edge in range(n_edges):
            a, b = edges[edge, 0], edges[edge, 1]
            strength = weights[edge] / (volumes[a] * volumes[b])
            if strength > best[a]:
                best[a], best_edge[a] = strength, edge
            if strength > best[b]:
                best[b], best_edge[b] = strength, edge
        for edge in range(n_edges):
            a, b = edges[edge, 0], edges[edge, 1]
            if best_edge[a] == edge and best_edge[b] == edge:
                merges[count, 0], merges[count, 1], strengths[count] = a, b, best[a]
                representative[b] = a
                volumes[a] += volumes[b]
                count += 1
        for edge in range(n_edges):  # List each remaining edge under its lower endpoint.
            a, b = representative[edges[edge, 0]], representative[edges[edge, 1]]
            if a != b:
                partner[edge], previous_edge[edge] = max(a, b), last_edge[min(a, b)]
                last_edge[min(a, b)] = edge
        n_edges = 0
        for a in range(n):  # Add up parallel edges.
            edge, first = last_edge[a], n_edges
            while edge >= 0:
                b = partner[edge]
                if slot[b] < first:
                    slot[b], edges[n_edges, 0], edges[n_edges, 1] = n_edges, a, b
                    summed[n_edges] = 0.0
                    n_edges += 1
                summed[slot[b]] += weights[edge]
                edge = previous_edge[edge]
        weights, summed = summed, weights
    return merges[:count], strengths[:count]


@kernel
def merge_by_cut_ratio(adjacency: Floats, volumes: Floats, k: int) -> Ints:
    """Return the greedy merges, down to `k` groups, by largest edge weight relative to volume.

    `adjacency` is a dense matrix. The arguments are overwritten.
    """
    n = len(adjacency)
    merges, inverse = np.empty((n - k, 2), np.int64), np.empty(n)
    for i in range(n):
        inverse[i] = 1 / volumes[i]
    for step in range(n - k):
        best, a, b = -1.0, 0, 0
        for i in range(n):
            if volumes[i] > 0:
                for j in range(i):
                    cut_ratio = adjacency[i, j] * (inverse[i] + inverse[j])
                    if cut_ratio > best and volumes[j] > 0:
                        best, a, b = cut_ratio, i, j
        merges[step, 0], merges[step, 1] = a, b
        volumes[a], volumes[b] = volumes[a] + volumes[b], 0.0
        inverse[a] = 1 / volumes[a]
        for j in range(n):
            adjacency[a, j] += adjacency[b, j]
            adjacency[j, a] = adjacency[a, j]
    return merges


@kernel
def compute_cuts(indptr: Ints, neighbors: Ints, weights: Floats, labels: Ints, k: int) -> Floats:
    """Return each cluster's cut weight and volume, shape (2, k)."""
    totals = np.zeros((2, k))
    for i in range(len(labels)):
        cut = volume = 0.0
        for edge in range(indptr[i], indptr[i + 1]):
            volume += weights[edge]
            if labels[neighbors[edge]] != labels[i]:
                cut += weights[edge]
        totals[0, labels[i]] += cut
        totals[1, labels[i]] += volume
    return totals


@kernel
def refine_normalized_cut(
    indptr: Ints, neighbors: Ints, weights: Floats, labels: Ints, k: int, sweeps: int
) -> None:
    """Reassign single rows in `labels`, in place, while that lowers the normalized cut."""
    totals, connection = compute_cuts(indptr, neighbors, weights, labels, k), np.zeros(k)
    cut, volume = totals[0], totals[1]
    for _ in range(sweeps):
        moved = False
        for i in range(len(labels)):
            label, degree = labels[i], 0.0
            for c in range(k):
                connection[c] = 0.0
            for edge in range(indptr[i], indptr[i + 1]):
                connection[labels[neighbors[edge]]] += weights[edge]
                degree += weights[edge]
            if connection[label] == degree or volume[label] - degree < 1e-9 * volume[label]:
                continue
            remaining_cut = cut[label] - degree + 2 * connection[label]
            source_change = remaining_cut / (volume[label] - degree) - cut[label] / volume[label]
            best, target = -1e-12, label
            for c in range(k):
                if c != label and connection[c] > 0:
                    target_ratio = (cut[c] + degree - 2 * connection[c]) / (volume[c] + degree)
                    if source_change + target_ratio - cut[c] / volume[c] < best:
                        best, target = source_change + target_ratio - cut[c] / volume[c], c
            if target != label:
                cut[label], cut[target] = (
                    remaining_cut,
                    cut[target] + degree - 2 * connection[target],
                )
                volume[label], volume[target] = volume[label] - degree, volume[target] + degree
                labels[i], moved = target, True
        if not moved:
            break


@kernel
def compute_prominences(neighbors: Ints, density: Floats, labels: Ints, k: int) -> Floats:
    """Return each cluster's prominence: the mean fraction of density above its highest saddle.

    A saddle is an edge to another cluster, at the lower density of its endpoints. `density` is not
    logarithmic.
    """
    saddles, totals, sizes = np.zeros(k), np.zeros(k), np.zeros(k)
    min_density = np.inf
    for i in range(len(labels)):
        min_density = min(min_density, density[i])
        for j in neighbors[i]:
            if labels[j] != labels[i]:
                saddles[labels[i]] = max(saddles[labels[i]], min(density[i], density[j]))
    for i in range(len(labels)):
        totals[labels[i]] += max(1 - max(saddles[labels[i]], min_density) / density[i], 0.0)
        sizes[labels[i]] += 1
    for c in range(k):
        totals[c] /= max(sizes[c], 1.0)
    return totals
