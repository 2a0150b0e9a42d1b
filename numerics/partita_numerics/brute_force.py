"""Nearest neighbors and spanning trees by brute force, from float32 matrix products."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.brute_force_kernels import select_nearest
from partita_numerics.merge_kernels import apply_merges, find_spanning_edges
from partita_numerics.threads import map_in_threads

_BLOCK_ROWS = 128


def find_nearest_outside_group(
    rows: Floats, queries: Ints, groups: Ints, count: int
) -> tuple[Ints, Floats]:
    """Return the `count` nearest rows outside each query row's group, and their distances."""
    points = (rows - rows.mean(axis=0)).astype(np.float32)
    # A query times `targets` gives its squared distances minus its own squared norm.
    targets = np.vstack([-2 * points.T, np.einsum("ij,ij->i", points, points)])
    query_points = np.column_stack([points[queries], np.ones(len(queries), np.float32)])
    neighbors = np.empty((len(queries), count), np.int64)
    distances = np.empty((len(queries), count))
    rows_float64 = np.array(rows, np.float64, order="C")

    def query_block(first: int) -> None:
        block = slice(first, first + _BLOCK_ROWS)
        select_nearest(
            query_points[block] @ targets,
            rows_float64,
            queries[block],
            groups,
            neighbors[block],
            distances[block],
        )

    map_in_threads(query_block, range(0, len(queries), _BLOCK_ROWS))
    return neighbors, distances


def complete_spanning_tree(X: Floats, neighbors: Ints, distances: Floats) -> tuple[Ints, Floats]:
    """Return the edges and ascending lengths of a spanning tree of the rows of `X`.

    It is the minimum spanning forest of the neighbor graph, joined by the shortest other edges.
    """
    n = len(X)
    edges = np.column_stack([np.repeat(np.arange(n), neighbors.shape[1]), neighbors.ravel()])
    lengths = distances.ravel()
    while True:
        order = np.argsort(lengths, kind="stable")
        order = order[find_spanning_edges(edges[order], n)]
        edges, lengths = edges[order], lengths[order]
        if len(edges) == n - 1:
            return edges, lengths
        components = apply_merges(edges, n, 1)
        queries = np.flatnonzero(components != np.bincount(components).argmax())
        nearest, new_lengths = find_nearest_outside_group(X, queries, components, 1)
        edges = np.vstack([edges, np.column_stack([queries, nearest])])
        lengths = np.append(lengths, new_lengths)
