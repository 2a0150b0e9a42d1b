"""One step of several local searches in label space: proposes children, and accepts the best."""

import numpy as np
from numpy.typing import NDArray

from partita_numerics import label_moves as moves
from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import inlined, kernel
from partita_numerics.label_moves import MoveContext
from partita_numerics.linkage_order import LinkageOrder, compute_squared_distances
from partita_numerics.row_selection import EXCLUDED, sample_index, sample_rank

# The first five moves remove a cluster, and split off a new one elsewhere.
_MIN_BALL, _SMALL_BALL, _LARGE_BALL, _COMPONENT, _OUTLIERS = range(5)
_SHIFT, _SINGLE_ROW, _ROTATE, _CLOSE_LINK, _ALIGN, _EXCHANGE, _LLOYD_STEP = range(5, 12)
MOVE_PROBABILITIES = np.array([13, 6, 5, 4, 5, 17, 12, 16, 6, 3, 11, 2]) / 100
NO_MOVE = len(MOVE_PROBABILITIES)
"""The move index of a child that completes its parent, or that combines earlier moves."""
RELATIVE_TOLERANCE = 1e-5
"""A loss must fall by this fraction to count as an improvement."""
REJECTED = -1

_MAX_COMBINATIONS = 4


@kernel
def propose_children(
    columns: Floats,
    tree: LinkageOrder,
    k: int,
    min_size: int,
    hash_factors: Ints,
    probabilities: Floats,
    parents: Ints,
    children: Ints,
    move_indices: Ints,
    digests: Ints,
    rng: np.random.Generator,
    first_slot: int,
    last_slot: int,
) -> None:
    """Fill the `children`, shape (n_parents, n_children, n_rows), whose move index is negative.

    The slots count the children of all parents. `digests` gets each child's hash, or `REJECTED` if
    the child violates the minimum size although its parent does not.
    """
    (d, n), child_count, dtype = columns.shape, children.shape[1], np.float32
    centroids, point = np.empty((k, d), dtype), np.empty(d, dtype)
    squares, gaps = np.empty((k, n), dtype), np.empty((k, k), dtype)
    radii, keys = np.empty(n, dtype), np.empty(n, dtype)
    sizes, runners_up = np.empty(k, np.int64), np.empty(n, np.int32)
    # Numba vectorizes loops over a row that is indexed, but not over one that an iterator yields.
    for index in range(first_slot // child_count, (last_slot - 1) // child_count + 1):
        parent, offset = parents[index], index * child_count
        statistics = sizes, centroids, squares, gaps, radii, runners_up
        context = MoveContext(columns, tree, min_size, rng, parent, *statistics, keys, point)
        smallest_size = _compute_statistics(context)
        for slot in range(max(first_slot - offset, 0), min(last_slot - offset, child_count)):
            labels = children[index, slot]
            if move_indices[index, slot] < 0:
                move = _sample_move(rng, probabilities, smallest_size > 0)
                move_indices[index, slot] = move if smallest_size else NO_MOVE
                for i in range(n):
                    labels[i] = parent[i]
                if move <= _OUTLIERS:
                    _replace_clusters(context, labels, move, smallest_size > 0)
                else:
                    _move_rows(context, labels, move)
            is_allowed = smallest_size < min_size or _is_feasible(context, labels)
            digests[index, slot] = _hash_labels(labels, hash_factors) if is_allowed else REJECTED


@kernel
def select_new_children(digests: Ints, hash_table: Ints, is_new: NDArray[np.bool_]) -> None:
    """Store `digests` in the direct-mapped `hash_table`, and mark those that were absent."""
    for index, digest in enumerate(digests):
        entry = digest % len(hash_table)
        is_new[index], hash_table[entry] = REJECTED != digest != hash_table[entry], digest


@inlined
def _compute_statistics(context: MoveContext) -> int:
    """Fill in the statistics of the parent, and return the size of its smallest cluster."""
    sizes, centroids, gaps, parent = context.sizes, context.centroids, context.gaps, context.parent
    smallest_size = len(parent)
    gaps.fill(np.inf)
    sizes.fill(0)
    centroids.fill(0)
    for i in range(len(parent)):
        label = np.uint32(parent[i])
        sizes[label] += 1
        for j in range(centroids.shape[1]):
            centroids[label, j] += context.columns[j, i]
    for cluster, size in enumerate(sizes):
        smallest_size = min(smallest_size, size)
        for j in range(centroids.shape[1]):
            centroids[cluster, j] /= max(size, 1)
        compute_squared_distances(context.columns, centroids[cluster], context.squares[cluster])
    keys, runners_up = context.keys, context.runners_up
    for i in range(len(parent)):
        keys[i], runners_up[i] = EXCLUDED, parent[i]
        context.radii[i] = np.sqrt(context.squares[np.uint32(parent[i]), i])
    for other, size in enumerate(sizes):
        squares = context.squares[other]
        for i in range(len(parent)):
            if squares[i] < gaps[other, np.uint32(parent[i])]:
                gaps[other, parent[i]] = squares[i]
        for i in range(len(parent) if size > moves.get_large_size(context) else 0):
            is_nearer = (squares[i] < keys[i]) & (parent[i] != other)
            runners_up[i] = np.int32(other) if is_nearer else runners_up[i]
            keys[i] = squares[i] if is_nearer else keys[i]
    return smallest_size


@inlined
def _sample_move(rng: np.random.Generator, probabilities: Floats, is_complete: bool) -> int:
    draw, move = rng.random(), 0
    if not is_complete:
        return _OUTLIERS if draw < 0.3 else _MIN_BALL
    while move + 1 < len(probabilities) and draw > probabilities[move]:
        draw, move = draw - probabilities[move], move + 1
    return move


@inlined
def _replace_clusters(context: MoveContext, labels: Ints, move: int, is_complete: bool) -> None:
    """Fill each empty cluster. If there is none, remove one first."""
    rng, removed = context.rng, -1
    if is_complete:
        removed = moves.sample_cluster(context)
        moves.remove_cluster(context, labels, removed)
    for cluster, size in enumerate(context.sizes):
        if size and cluster != removed:
            continue
        if move == _COMPONENT:
            moves.split_at_link(context, labels, cluster)
            continue
        for _ in range(1 + sample_rank(rng, 3) if move == _OUTLIERS else 1):
            if move == _LARGE_BALL:
                row, fraction = sample_index(rng, len(labels)), 0.1 + 0.5 * rng.random()
            else:
                row = moves.sample_outlier(context, labels, cluster)
                fraction = sample_rank(rng, len(labels) // 4) / len(labels) * (move == _SMALL_BALL)
            if move == _OUTLIERS:
                moves.move_row(context, labels, row, cluster)
            else:
                moves.split_around_row(context, labels, cluster, row, fraction)


@inlined
def _move_rows(context: MoveContext, labels: Ints, move: int) -> None:
    if move == _CLOSE_LINK:
        moves.close_link(context, labels)
    elif move == _ALIGN:
        moves.align_to_components(context, labels)
    elif move == _EXCHANGE:
        moves.exchange_outlier(context, labels)
    elif move == _LLOYD_STEP:
        moves.assign_to_centroids(context, labels)
    else:
        sizes, source = context.sizes, sample_index(context.rng, len(context.sizes))
        target = moves.sample_adjacent_cluster(context, source)
        must_grow_smaller = move == _ROTATE or min(sizes[source], sizes[target]) <= context.min_size
        if sizes[target] > sizes[source] if must_grow_smaller else context.rng.random() < 0.5:
            source, target = target, source
        if move == _ROTATE:
            moves.rotate_boundary(context, labels, source, target)
        else:
            moves.shift_boundary(context, labels, source, target, move == _SINGLE_ROW)


@inlined
def _hash_labels(labels: Ints, factors: Ints) -> int:
    digest = np.uint32(0)
    for i in range(len(labels)):
        digest = np.uint32(digest + np.uint32(labels[i]) * factors[i])
    return digest  # type: ignore[return-value]


@inlined
def _is_feasible(context: MoveContext, labels: Ints) -> bool:
    for cluster in range(len(context.sizes)):
        size = np.int32(0)
        for i in range(len(labels)):
            size = np.int32(size + np.int32(labels[i] == np.int32(cluster)))
        if size < context.min_size:
            return False
    return True


@kernel
def accept_children(
    parents: Ints,
    losses: Floats,
    children: Ints,
    ranking: Ints,
    child_losses: Floats,
    move_indices: Ints,
    successes: Floats,
) -> None:
    """Replace each parent by its best child unless that is worse, and count the improving moves.

    Improving moves are often independent. So the next step's first children, marked `NO_MOVE`,
    combine the best two, the best three, and so on. All other move indices become -1.
    """
    n = parents.shape[1]
    combined = np.empty((1 + min(_MAX_COMBINATIONS, children.shape[1] // 4), n), parents.dtype)
    for index in range(len(parents)):
        parent = parents[index]
        bound, count = losses[index] - RELATIVE_TOLERANCE * abs(losses[index]), 0
        while count < len(combined) and child_losses[index, ranking[index, count]] < bound:
            child = children[index, ranking[index, count]]
            for i in range(n):
                combined[count, i] = (
                    combined[count - 1, i] if count and child[i] == parent[i] else child[i]
                )
            count += 1
        best = ranking[index, 0]
        successes[move_indices[index, best]] += count > 0
        if child_losses[index, best] <= losses[index]:  # A tie lets it drift across a plateau.
            losses[index] = child_losses[index, best]
            for i in range(n):
                parent[i] = children[index, best, i]
        move_indices[index].fill(-1)
        for slot in range(count - 1):
            move_indices[index, slot] = NO_MOVE
            for i in range(n):
                children[index, slot, i] = combined[slot + 1, i]
