"""Orders rows so that every single-linkage component is a contiguous range of positions."""

from typing import NamedTuple

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import inlined, kernel
from partita_numerics.kmeans import find_nearest_centers

MIN_CUT_LENGTH = 1e-30
"""Shorter links join duplicate rows, and are never cut."""


class LinkageOrder(NamedTuple):
    """A minimum spanning tree, in the order in which Prim's algorithm adds its rows."""

    rows: Ints
    """The row at each position."""
    parents: Ints
    """The earlier position to which each position is linked."""
    lengths: Floats
    """The length of that link. It is infinite at position 0, and at an extra final position."""
    neighbor_distances: Floats
    """The length of the shortest link of each row, by row index."""


def compute_linkage_order(X: Floats, max_rows: int, rng: np.random.Generator) -> LinkageOrder:
    """Return the order of the rows of `X`.

    Prim's algorithm takes quadratic time, so above `max_rows` the tree spans a sample. Other rows
    follow their nearest sampled row, with a link of length zero.
    """
    if len(X) <= max_rows:
        rows, parents, lengths = _run_prim(np.array(X.T, np.float32, order="C"))
        shortest = np.minimum(lengths[:-1], lengths[1:])
        return LinkageOrder(rows, parents, lengths, shortest[np.argsort(rows)])
    sample = X[rng.choice(len(X), max_rows, replace=False)]
    tree = compute_linkage_order(sample, max_rows, rng)
    groups = find_nearest_centers(X, sample[tree.rows])
    rows = np.argsort(groups, kind="stable")
    offsets = np.searchsorted(groups[rows], np.arange(len(sample)))
    parents, lengths = offsets[groups[rows]], np.zeros(len(X) + 1, np.float32)
    used = np.unique(groups)  # A duplicate in the sample has an empty group.
    parents[offsets[used]] = offsets[tree.parents[used]].clip(max=len(X) - 1)
    lengths[offsets[used]], lengths[[0, -1]] = tree.lengths[used], np.inf
    return LinkageOrder(rows, parents, lengths, tree.neighbor_distances[tree.rows[groups]])


@inlined
def relabel_component(
    tree: LinkageOrder, labels: Ints, position: int, length: float, cluster: int
) -> None:
    """Assign to `cluster` the rows that links shorter than `length` connect to `position`."""
    length = max(length, MIN_CUT_LENGTH)
    while tree.lengths[position] < length:
        position -= 1
    labels[tree.rows[position]] = cluster
    while tree.lengths[position + 1] < length:
        position += 1
        labels[tree.rows[position]] = cluster


@inlined
def compute_squared_distances(columns: Floats, point: Floats, squares: Floats) -> None:
    """Fill `squares` with the squared distances from `point` to the rows `columns.T`."""
    for i in range(len(squares)):
        squares[i] = 0
    for j in range(len(point)):
        column, value = columns[j], point[j]
        for i in range(len(squares)):
            squares[i] += (column[i] - value) * (column[i] - value)


@kernel
def _run_prim(columns: Floats) -> tuple[Ints, Ints, Floats]:
    n = columns.shape[1]
    rows, parents, links = np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n, np.int32)
    lengths, squares = np.full(n + 1, np.inf, np.float32), np.empty(n, np.float32)
    # Nonnegative floats order like their bits, and only a minimum of integers is vectorized.
    bits, added = squares.view(np.int32), np.int32(2**31 - 1)
    nearest, row = np.full(n, added - 1, np.int32), 0
    for position in range(1, n):
        compute_squared_distances(columns, columns[:, row], squares)
        nearest[row], minimum = added, added
        for i in range(n):
            is_nearer = (bits[i] < nearest[i]) & (nearest[i] != added)
            links[i] = np.int32(position - 1) if is_nearer else links[i]
            nearest[i] = bits[i] if is_nearer else nearest[i]
            minimum = min(minimum, nearest[i])
        row = 0
        while nearest[row] != minimum:
            row += 1
        rows[position], parents[position] = row, links[row]
        lengths[position] = np.sqrt(np.int32(minimum).view(np.float32))
    return rows, parents, lengths
