"""Kernels for the centroids, spreads and separations of a batch of partitions."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import inlined, kernel
from partita_numerics.simd import (
    TILE,
    full,
    load,
    lookup,
    sqrt,
    store,
    sum_lanes,
    to_floats,
    where_equal,
)
from partita_numerics.simd_math import get_aligned_offset

LANES = 8
_BANKS = 8  # Consecutive rows use separate accumulators, which avoids a dependency chain.
_BLOCK_VALUES = 8_192  # A block of rows stays in the first-level cache.
_FLUSH_ROWS = 16_384  # float32 sums are flushed to float64 after this many rows.
_TABLE_SIZE = TILE // 2  # One register holds a coordinate of this many centroids.


@kernel
def compute_means(rows: Floats, labels: Ints, sizes: Ints, centers: Floats) -> Floats:
    """Return each cluster's mean row or, if `centers` is not empty, its variances around them.

    A row is added only to its own cluster's accumulator, so the cost does not depend on k.
    """
    (n, width), (n_candidates, k) = rows.shape, sizes.shape
    result, totals = np.empty((n_candidates, k, width), rows.dtype), np.zeros(k * width)
    accumulators = np.zeros(_BANKS * k * width + 16, rows.dtype)
    base, block = get_aligned_offset(accumulators), _BANKS
    while 2 * block * width <= _BLOCK_VALUES:
        block *= 2
    for candidate in range(n_candidates):
        row_labels = labels[candidate]
        for first in range(0, n, block):
            last = min(first + block, n)
            vectorized_end = last - (last - first) % _BANKS
            for j in range(0, width, LANES):
                if len(centers):
                    for i in range(first, last):
                        slot = row_labels[np.uint64(i)] * width + j
                        x = load(rows, i * width + j, LANES)
                        x -= load(centers, candidate * k * width + slot, LANES)
                        slot = base + slot * _BANKS + (i & (_BANKS - 1)) * LANES
                        store(accumulators, slot, load(accumulators, slot, LANES) + x * x)
                    continue
                for i in range(first, vectorized_end, _BANKS):
                    for bank in range(_BANKS):
                        _add_row(accumulators, base + bank * LANES, rows, row_labels, i + bank, j)
                for i in range(vectorized_end, last):
                    _add_row(accumulators, base, rows, row_labels, i, j)
            if last == n or last % _FLUSH_ROWS == 0:
                _flush(accumulators, base, totals)
        for cluster in range(k):
            inverse_size = 1 / max(sizes[candidate, cluster], 1)
            for j in range(width):
                result[candidate, cluster, j] = (
                    totals[np.uint64(cluster * width + j)] * inverse_size
                )
        totals.fill(0)
    return result


@inlined
def _add_row(
    accumulators: Floats, base: int, rows: Floats, row_labels: Ints, i: int, j: int
) -> None:
    width = rows.shape[1]
    slot = base + j * _BANKS + row_labels[np.uint64(i)] * (width * _BANKS)
    store(accumulators, slot, load(accumulators, slot, LANES) + load(rows, i * width + j, LANES))


@inlined
def _flush(accumulators: Floats, base: int, totals: Floats) -> None:
    for index in range(0, len(totals), LANES):
        total = zero = full(accumulators, 0, LANES)
        for bank in range(_BANKS):
            total += load(accumulators, base + index * _BANKS + bank * LANES, LANES)
            store(accumulators, base + index * _BANKS + bank * LANES, zero)
        store(totals, index, load(totals, index, LANES) + to_floats(totals, total))


@kernel
def compute_radii(
    tiles: Floats, labels: Ints, sizes: Ints, centers: Floats, squared: bool
) -> Floats:
    """Return each cluster's mean distance, or mean squared distance, to its center.

    The rows of a tile look up their centers in a register, one coordinate at a time.
    """
    (n_candidates, n), k, d = labels.shape, sizes.shape[1], tiles.shape[1]
    result, tail_labels = np.zeros((n_candidates, k)), np.full(TILE, -1, np.int32)
    scratch = np.zeros(_TABLE_SIZE * (TILE + d) + 16, tiles.dtype)
    sums = get_aligned_offset(scratch)
    table, vectorized_end = sums + _TABLE_SIZE * TILE, n // TILE
    for candidate in range(n_candidates):
        for i in range(vectorized_end * TILE, n):
            tail_labels[i % TILE] = labels[candidate, i]
        for first in range(0, k, _TABLE_SIZE):
            group_size = min(_TABLE_SIZE, k - first)
            for cluster in range(group_size):
                for j in range(d):
                    scratch[table + j * _TABLE_SIZE + cluster] = centers[
                        candidate, first + cluster, j
                    ]
            for tile in range(len(tiles)):
                if tile < vectorized_end:
                    row_labels = load(labels, candidate * n + tile * TILE, TILE)
                else:
                    row_labels = load(tail_labels, 0, TILE)
                squares = full(tiles, 0, TILE)
                for j in range(d):
                    x = load(tiles, (tile * d + j) * TILE, TILE)
                    x -= lookup(load(scratch, table + j * _TABLE_SIZE, _TABLE_SIZE), row_labels)
                    squares += x * x
                values = squares if squared else sqrt(squares)
                float_labels = to_floats(tiles, row_labels)
                for cluster in range(group_size):
                    # Choosing among sums would compile to a masked store, which is slow on AMD.
                    total_lanes = load(scratch, sums + cluster * TILE, TILE)
                    total_lanes += where_equal(float_labels, first + cluster, values, 0.0)
                    store(scratch, sums + cluster * TILE, total_lanes)
            for cluster in range(group_size):
                total = sum_lanes(load(scratch, sums + cluster * TILE, TILE))
                store(scratch, sums + cluster * TILE, full(scratch, 0, TILE))
                result[candidate, first + cluster] = total / max(
                    sizes[candidate, first + cluster], 1
                )
    return result


@kernel
def compute_separations(centers: Floats) -> Floats:
    """Return the distances between centers, shape (n_candidates, k, k), NaN on the diagonal."""
    n_candidates, k, width = centers.shape
    result, vectorized_end = np.empty((n_candidates, k, k)), width - width % LANES
    for candidate in range(n_candidates):
        for a in range(k):
            result[candidate, a, a] = np.nan
            for b in range(a):
                first, second = (candidate * k + a) * width, (candidate * k + b) * width
                squares = full(centers, 0, LANES)
                for j in range(0, vectorized_end, LANES):
                    x = load(centers, first + j, LANES) - load(centers, second + j, LANES)
                    squares += x * x
                square = np.float64(sum_lanes(squares))
                for j in range(vectorized_end, width):
                    square += (centers[candidate, a, j] - centers[candidate, b, j]) ** 2
                result[candidate, a, b] = result[candidate, b, a] = np.sqrt(square)
    return result


@kernel
def compute_exact_centers(
    X: Floats, shift: Floats, scale: Floats, labels: Ints, sizes: Ints
) -> Floats:
    """Return the cluster means of `(X - shift) / scale`, in float64."""
    (n_candidates, k), (n, d) = sizes.shape, X.shape
    result, vectorized_end = np.zeros((n_candidates, k, d)), np.uint64(d - d % 4)
    for candidate in range(n_candidates):
        for i in range(n):
            cluster = np.uint64(labels[candidate, i])
            index = (candidate * k + np.int64(cluster)) * d
            for j in range(0, d - 3, 4):
                x = load(X, i * d + j, 4) - load(shift, j, 4)
                store(result, index + j, load(result, index + j, 4) + x)
            for j in range(vectorized_end, np.uint64(d)):
                result[candidate, cluster, j] += X[i, j] - shift[j]
        for c in range(k):
            for j in range(d):
                result[candidate, c, j] /= max(sizes[candidate, c], 1) * scale[j]
    return result


@kernel
def compute_exact_spreads(
    X: Floats,
    shift: Floats,
    scale: Floats,
    labels: Ints,
    sizes: Ints,
    centers: Floats,
    by_column: bool,
) -> Floats:
    """Return each cluster's variances if `by_column`, else its mean distance in column 0."""
    (n_candidates, k), (n, d) = sizes.shape, X.shape
    result = np.zeros((n_candidates, k, d))
    inverse_scale = np.empty(d)
    vectorized_end = np.uint64(d - d % 4)
    for j in range(d):
        inverse_scale[j] = 1 / scale[j]
    for candidate in range(n_candidates):
        for i in range(n):
            cluster = np.uint64(labels[candidate, i])
            index, squares, square = (candidate * k + np.int64(cluster)) * d, full(X, 0, 4), 0.0
            for j in range(0, d - 3, 4):
                x = (load(X, i * d + j, 4) - load(shift, j, 4)) * load(inverse_scale, j, 4)
                x -= load(centers, index + j, 4)
                if by_column:
                    store(result, index + j, load(result, index + j, 4) + x * x)
                else:
                    squares += x * x
            for j in range(vectorized_end, np.uint64(d)):
                offset = (X[i, j] - shift[j]) * inverse_scale[j] - centers[candidate, cluster, j]
                if by_column:
                    result[candidate, cluster, j] += offset * offset
                else:
                    square += offset * offset
            if not by_column:
                result[candidate, cluster, 0] += np.sqrt(square + sum_lanes(squares))
        for c in range(k):
            for j in range(d):
                result[candidate, c, j] /= max(sizes[candidate, c], 1)
    return result
