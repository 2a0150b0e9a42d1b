"""Hierarchical clusterings from spanning trees, each as a list of merges valid for any k."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.merge_kernels import (
    compute_gini_order,
    compute_persistence,
    find_spanning_edges,
)
from partita_plugins.geometry.sample import Sample

_MODE_NEIGHBOR_COUNT = 10  # The neighbors through which a row can ascend to a mode.


def compute_gini_merges(sample: Sample, gini: float, smoothing: int) -> Ints:
    """Return Genie's merges, on mutual reachability with `smoothing` neighbors if that is not 0."""
    tree, _ = (
        sample.shared(build_reachability_tree, smoothing) if smoothing else sample.spanning_tree
    )
    return tree[compute_gini_order(tree, gini)]


def build_reachability_tree(sample: Sample, smoothing: int) -> tuple[Ints, Floats]:
    """Return the edges and lengths of the minimum spanning tree under mutual reachability.

    It is a subgraph of the Euclidean tree plus the edges to the `smoothing` nearest neighbors.
    """
    neighbor_edges, lengths = _get_neighbor_edges(sample, smoothing)
    edges = np.vstack([neighbor_edges, sample.spanning_tree[0]])
    lengths = np.append(lengths, sample.spanning_tree[1])
    core_distances = sample.get_neighbors(smoothing)[1][:, -1]
    reachability = np.maximum(lengths, core_distances[edges].max(axis=1))
    order = np.lexsort((lengths, reachability))
    order = order[find_spanning_edges(edges[order], len(sample))]
    return edges[order], reachability[order]


def compute_mode_merges(sample: Sample, neighbor_count: int, by_mass: bool) -> Ints:
    """Return merges that join rows to their density mode, then modes by ascending persistence."""
    density = sample.estimate_log_density(neighbor_count)
    neighbor_edges = _get_neighbor_edges(sample, _MODE_NEIGHBOR_COUNT)[0]
    # The Euclidean tree joins the neighbor graph's components, at the minimum density.
    edges = np.vstack([neighbor_edges, sample.spanning_tree[0]])
    saddles = np.append(
        density[neighbor_edges].min(axis=1), np.full(len(sample) - 1, density.min())
    )
    order = np.argsort(-saddles, kind="stable")
    order = order[find_spanning_edges(edges[order], len(sample))]
    persistence = compute_persistence(edges[order], saddles[order], density, by_mass)
    return edges[order[np.argsort(persistence, kind="stable")]]


def _get_neighbor_edges(sample: Sample, count: int) -> tuple[Ints, Floats]:
    neighbors, lengths = sample.get_neighbors(count)
    sources = np.repeat(np.arange(len(sample)), neighbors.shape[1])
    return np.column_stack([sources, neighbors.ravel()]), lengths.ravel()
