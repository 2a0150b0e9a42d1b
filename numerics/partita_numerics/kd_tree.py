"""Exact nearest neighbors and the Euclidean minimum spanning tree, from a k-d tree."""

import math
from typing import NamedTuple

import numpy as np

from partita_numerics import kd_tree_kernels
from partita_numerics.arrays import Floats, Ints, as_read_only
from partita_numerics.edges import Edges
from partita_numerics.threads import map_in_threads

_QUERIES_PER_TASK = 512
_SPANNING_NEIGHBOR_COUNT = 10


class Neighbors(NamedTuple):
    """The indices and distances of each row's nearest other rows, shape (n_rows, count)."""

    rows: Ints
    distances: Floats


class KDTree:
    """A k-d tree. Its point i is row `order[i]` of `X`."""

    def __init__(self, X: Floats) -> None:
        levels = max(0, math.ceil(math.log2(len(X) / kd_tree_kernels.LEAF_ROWS)))
        self.order = np.arange(len(X))
        self.spans = np.empty((2 ** (levels + 1) - 1, 2), np.int64)
        lows = np.full((len(self.spans), X.shape[1]), np.inf)
        highs = -lows
        kd_tree_kernels.build_tree(X, self.order, self.spans, lows, highs)
        self._arrays = (X[self.order], self.spans, lows, highs)
        self._nearest_points: dict[int, tuple[Ints, Floats]] = {}

    def query(self, queries: Ints, groups: Ints, squares: Floats) -> Ints:
        """Return the nearest points outside each query's group, or -1 if none is within bounds.

        `squares`, shape (n_queries, count), holds the squared upper bounds on entry and the squared
        distances on return.
        """
        nearest = np.full(squares.shape, -1)
        node_groups = kd_tree_kernels.compute_node_groups(self.spans, groups)

        def query_block(first: int) -> None:
            block = slice(first, first + _QUERIES_PER_TASK)
            kd_tree_kernels.query_tree(
                self._arrays, groups, node_groups, queries[block], squares[block], nearest[block]
            )

        map_in_threads(query_block, range(0, len(queries), _QUERIES_PER_TASK))
        return nearest

    def find_neighbors(self, count: int) -> Neighbors:
        """Return each row's `count` nearest other rows."""
        points, squares = self._get_nearest_points(count)
        rows, distances = np.empty(points.shape, np.int32), np.empty(points.shape)
        rows[self.order], distances[self.order] = self.order[points], np.sqrt(squares)
        return Neighbors(as_read_only(rows), as_read_only(distances))

    def build_spanning_tree(self) -> Edges:
        """Return the minimum spanning tree by Borůvka's algorithm, shortest edge first.

        In each round, every group adds its shortest outgoing edge. Most points have theirs among
        """
        n = len(self.order)
        neighbors, neighbor_squares = self._get_nearest_points(min(_SPANNING_NEIGHBOR_COUNT, n - 1))
        points, groups = np.arange(n), np.arange(n)
        # A point's nearest partner outside its group. Without one, `squares` is a lower bound.
        partner, squares = neighbors[:, 0].copy(), neighbor_squares[:, 0].copy()
        has_candidate = np.ones(n, bool)
        rounds = []
        while groups.any():
            partner[groups[partner] == groups] = -1
            stale = np.flatnonzero((partner < 0) & has_candidate)
            is_outside = groups[neighbors[stale]] != groups[stale, None]
            has_candidate[stale] = is_outside.any(axis=1)
            rank = np.where(has_candidate[stale], is_outside.argmax(axis=1), -1)
            partner[stale] = np.where(has_candidate[stale], neighbors[stale, rank], -1)
            squares[stale] = neighbor_squares[stale, rank]
            # First query one point of each group without an edge, to bound the other queries.
            for is_probe in (True, False):
                best = _compute_group_minima(groups, partner, squares)[groups]
                is_pending = (groups == points) & np.isinf(best) if is_probe else squares < best
                queries = np.flatnonzero(is_pending & (partner < 0))
                bounds = best[queries, None]
                partner[queries] = self.query(queries, groups, bounds)[:, 0]
                squares[queries] = bounds[:, 0]
            best = _compute_group_minima(groups, partner, squares)[groups]
            selected = np.flatnonzero((partner >= 0) & (squares == best))
            # One edge per group: two tied ones may connect groups that a shorter path will join.
            selected = selected[np.sort(np.unique(groups[selected], return_index=True)[1])]
            is_used = kd_tree_kernels.union_groups(groups, selected, partner[selected]) > 0
            selected = selected[is_used]
            rounds.append(
                (self.order[selected], self.order[partner[selected]], np.sqrt(squares[selected]))
            )
        edges = Edges(*map(np.concatenate, zip(*rounds, strict=True)))
        return edges.take(np.argsort(edges.lengths, kind="stable"))

    def _get_nearest_points(self, count: int) -> tuple[Ints, Floats]:
        if count not in self._nearest_points:
            points = np.arange(len(self.order))
            squares = np.full((len(points), count), np.inf)
            self._nearest_points[count] = self.query(points, points, squares), squares
        return self._nearest_points[count]


def _compute_group_minima(groups: Ints, partner: Ints, squares: Floats) -> Floats:
    minima = np.full(len(groups), np.inf)
    np.minimum.at(minima, groups, np.where(partner >= 0, squares, np.inf))
    return minima
