"""Random moves from a parent partition to a nearby one. They use the rows, but no objective.

Each move edits `labels`, a copy of the parent's labels. Identical rows stay together, as they do in
the output of any network.
"""

from typing import NamedTuple

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import inlined
from partita_numerics.linkage_order import (
    MIN_CUT_LENGTH,
    LinkageOrder,
    compute_squared_distances,
    relabel_component,
)
from partita_numerics.row_selection import (
    EXCLUDED,
    find_by_rank,
    find_threshold,
    relabel_lowest,
    sample_index,
    sample_rank,
)

_MAX_ROW_RANK = 30  # A single-row move takes one of this many rows nearest to a boundary.
_MAX_LINK_RANK = 50  # A split cuts one of this many longest links.
_SMALL_FRACTION = 0.2  # A cluster below this fraction of the mean size attracts no rows.


class MoveContext(NamedTuple):
    """The data, the statistics of one parent, and scratch arrays. Floats are float32."""

    columns: Floats
    """The rows, shape (n_features, n_rows)."""
    tree: LinkageOrder
    min_size: int
    rng: np.random.Generator
    parent: Ints
    sizes: Ints
    centroids: Floats
    squares: Floats
    """The squared distances from the centroids to the rows, shape (k, n_rows)."""
    gaps: Floats
    """The squared distance from each centroid to the nearest row of each cluster, shape (k, k)."""
    radii: Floats
    """Each row's distance to the centroid of its cluster."""
    runners_up: Ints
    """Each row's nearest large cluster other than its own, or its own if there is none."""
    keys: Floats
    """Scratch space, shape (n_rows,)."""
    point: Floats
    """Scratch space, shape (n_features,)."""


@inlined
def sample_cluster(context: MoveContext) -> int:
    """Return the smaller of two random clusters."""
    rng, sizes = context.rng, context.sizes
    first, second = sample_index(rng, len(sizes)), sample_index(rng, len(sizes))
    return second if sizes[second] < sizes[first] else first


@inlined
def sample_adjacent_cluster(context: MoveContext, cluster: int) -> int:
    """Return another cluster, probably one with a row near the centroid of `cluster`."""
    keys, rng, adjacent, lowest = context.gaps[cluster], context.rng, 0, np.inf
    for other in range(len(keys)):
        noise = rng.random()
        if other != cluster and keys[other] * noise * noise < lowest:
            adjacent, lowest = other, keys[other] * noise * noise
    return adjacent


@inlined
def sample_outlier(context: MoveContext, labels: Ints, cluster: int) -> int:
    """Return a row outside `cluster` that is far from a centroid or from all other rows."""
    keys, rng, draw = context.keys, context.rng, context.rng.random()
    # A positive weight favors tight groups of outliers, and a negative one isolated rows.
    distances, weight = context.radii, np.float32(-10 if draw < 0.1 else 2 * rng.random() - 0.5)
    if draw > 0.6:
        distances, weight = context.squares[sample_index(rng, len(context.sizes))], np.float32(0)
    for i in range(len(keys)):
        key = weight * context.tree.neighbor_distances[i] - distances[i]
        keys[i] = EXCLUDED if labels[i] == cluster else key
    return find_by_rank(keys, sample_rank(rng, int(2 * len(keys) ** 0.5)))


@inlined
def _sample_member(context: MoveContext, cluster: int) -> int:
    row, remaining = -1, 1 + sample_index(context.rng, context.sizes[cluster])
    while remaining and row + 1 < len(context.parent):
        row += 1
        remaining -= context.parent[row] == cluster
    return row


@inlined
def move_row(context: MoveContext, labels: Ints, row: int, cluster: int) -> None:
    """Assign `row` to `cluster`, with its duplicates, which are equally far from the centroid."""
    squares = context.squares[cluster]
    for i in range(len(labels)):
        labels[i] = np.int32(cluster) if squares[i] == squares[row] else labels[i]


@inlined
def get_large_size(context: MoveContext) -> float:
    """Return the size above which a cluster attracts rows."""
    return _SMALL_FRACTION * len(context.parent) / len(context.sizes)


@inlined
def assign_to_centroids(context: MoveContext, labels: Ints) -> None:
    """Assign the rows of the large clusters to the nearest large cluster."""
    squares, large_size = context.squares, get_large_size(context)
    for i in range(len(labels)):
        cluster, other = labels[i], context.runners_up[i]
        if squares[other, i] < squares[cluster, i] and context.sizes[cluster] > large_size:
            labels[i] = other


@inlined
def remove_cluster(context: MoveContext, labels: Ints, cluster: int) -> None:
    """Merge `cluster` into an adjacent one, or distribute a large one by nearest centroid."""
    target = sample_adjacent_cluster(context, cluster)
    is_distributed = context.sizes[cluster] > get_large_size(context) and context.rng.random() < 0.5
    for i in range(len(labels)):
        label, runner_up = context.parent[i], context.runners_up[i]
        other = runner_up if is_distributed & (runner_up != cluster) else np.int32(target)
        labels[i] = other if label == cluster else label


@inlined
def split_around_row(
    context: MoveContext, labels: Ints, cluster: int, row: int, fraction: float
) -> None:
    """Fill `cluster` with a ball near `row`: `fraction` of its cluster, or the minimum size."""
    keys, source, size = context.keys, labels[row], 0
    compute_squared_distances(context.columns, context.columns[:, row], keys)
    # As the weight approaches 1, the ball becomes a half-space.
    weight = np.float32(context.rng.random() if fraction else 0)
    for i in range(len(labels)):
        size += labels[i] == source
        key = keys[i] - weight * context.squares[source, i]
        keys[i] = key if labels[i] == source else EXCLUDED
    min_size = max(context.min_size, 1 + sample_index(context.rng, 2))
    relabel_lowest(labels, keys, max(int(fraction * size), min_size), cluster)


@inlined
def split_at_link(context: MoveContext, labels: Ints, cluster: int) -> None:
    """Fill `cluster` with the component on one side of a long link of the spanning tree."""
    tree, keys, rng = context.tree, context.keys, context.rng
    for i in range(len(keys)):
        keys[i] = -tree.lengths[i]
    link = find_by_rank(keys, 1 + sample_rank(rng, min(len(keys) - 1, _MAX_LINK_RANK)))
    position = link if rng.random() < 0.7 else tree.parents[link]
    relabel_component(tree, labels, position, tree.lengths[link], cluster)


@inlined
def exchange_outlier(context: MoveContext, labels: Ints) -> None:
    """Add an outlier or a nearby row to a small cluster, usually in exchange for a member."""
    keys, rng, cluster = context.keys, context.rng, sample_cluster(context)
    draw, row = rng.random(), sample_outlier(context, labels, cluster)
    if draw < 0.6:
        member = _sample_member(context, cluster)
        compute_squared_distances(context.columns, context.columns[:, member], keys)
        for i in range(len(keys)):
            keys[i] = EXCLUDED if labels[i] == cluster else keys[i]
        neighbor = find_by_rank(keys, sample_rank(rng, 8))
        if draw < 0.25:
            row, member = neighbor, _sample_member(context, cluster)
        move_row(context, labels, member, labels[neighbor])
    move_row(context, labels, row, cluster)


@inlined
def _sample_boundary_weight(context: MoveContext, source: int, target: int) -> float:
    """Return 1 for a straight boundary, or a weight that curves it around the smaller cluster."""
    exponent = max(2.5 * context.rng.random() - 1, 0)
    return np.float32((context.sizes[target] / context.sizes[source]) ** exponent)  # type: ignore[return-value]


@inlined
def shift_boundary(
    context: MoveContext, labels: Ints, source: int, target: int, is_single_row: bool
) -> None:
    """Move the rows of `source` that are nearest to `target`, or a single one of them."""
    keys, squares, size = context.keys, context.squares, context.sizes[source]
    weight = _sample_boundary_weight(context, source, target)
    for i in range(len(keys)):
        key = squares[target, i] - weight * squares[source, i]
        keys[i] = key if labels[i] == source else EXCLUDED
    if is_single_row:
        row = find_by_rank(keys, sample_rank(context.rng, min(size, _MAX_ROW_RANK)))
        move_row(context, labels, row, target)
    else:
        relabel_lowest(labels, keys, sample_rank(context.rng, size - context.min_size), target)


@inlined
def rotate_boundary(context: MoveContext, labels: Ints, source: int, target: int) -> None:
    """Divide two clusters anew, after moving the centroid of `target` toward one of its rows."""
    keys, rng, point, size = context.keys, context.rng, context.point, context.sizes[target]
    row, step = _sample_member(context, target), 1.5 * 0.03 ** rng.random()
    for j, center in enumerate(context.centroids[target]):
        point[j] = center + step * (context.columns[j, row] - center)
    compute_squared_distances(context.columns, point, keys)
    weight = _sample_boundary_weight(context, source, target)
    for i in range(len(keys)):
        label = np.int32(source) if context.parent[i] == target else context.parent[i]
        key = keys[i] - weight * context.squares[source, i]
        labels[i], keys[i] = label, key if label == source else EXCLUDED
    change = (sample_rank(rng, size // 3 + 1) - 1) * (1 if rng.random() < 0.5 else -1)
    relabel_lowest(labels, keys, max(size + change, context.min_size), target)


@inlined
def close_link(context: MoveContext, labels: Ints) -> None:
    """Move the component on one side of a short link between two clusters to the other side."""
    tree, keys, rng = context.tree, context.keys, context.rng
    for i in range(len(keys)):
        is_cut = labels[tree.rows[i]] != labels[tree.rows[tree.parents[i]]]
        keys[i] = tree.lengths[i] if is_cut else EXCLUDED
    link = find_by_rank(keys, sample_rank(rng, len(context.sizes)))
    moved, kept = (link, tree.parents[link]) if rng.random() < 0.5 else (tree.parents[link], link)
    relabel_component(tree, labels, moved, tree.lengths[link], labels[tree.rows[kept]])


@inlined
def align_to_components(context: MoveContext, labels: Ints) -> None:
    """Give each single-linkage component, at a random level, the majority label of its rows."""
    tree, keys, n = context.tree, context.keys, len(labels)
    for i in range(n):
        keys[i] = -tree.lengths[i]
    component_count = min(len(context.sizes) - 1 + sample_rank(context.rng, n // 2), n)
    length, first, majority, lead = -find_threshold(keys, component_count), 0, 0, 0
    for position in range(n):  # The Boyer-Moore majority vote.
        cluster = labels[tree.rows[position]]
        majority = majority if lead else cluster
        lead += 1 if cluster == majority else -1
        if tree.lengths[position + 1] >= max(length, MIN_CUT_LENGTH):
            for member in range(first, position + 1):
                labels[tree.rows[member]] = majority
            first, lead = position + 1, 0
