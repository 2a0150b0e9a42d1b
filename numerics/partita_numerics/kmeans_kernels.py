"""Kernels of k-means. `columns` has shape (n_features, n_rows), so that the loops vectorize."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import inlined, kernel
from partita_numerics.simd import TILE, full, load, store, where_less
from partita_numerics.simd_math import (
    compute_tile_distances,
    get_aligned_offset,
    minimum,
    store_partial,
)


@inlined
def _compute_squared_distances(columns: Floats, point: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    unrolled_end = len(point) // 4 * 4
    for j in range(0, unrolled_end, 4):  # Unrolled by four, as the loop is memory-bound.
        a, b = columns[j], columns[j + 1]
        c, d = columns[j + 2], columns[j + 3]
        p, q, r, s = point[j], point[j + 1], point[j + 2], point[j + 3]
        for i in range(len(out)):
            out[i] += (a[i] - p) ** 2 + (b[i] - q) ** 2 + ((c[i] - r) ** 2 + (d[i] - s) ** 2)
    for j in range(unrolled_end, len(point)):
        column, value = columns[j], point[j]
        for i in range(len(out)):
            out[i] += (column[i] - value) * (column[i] - value)


@kernel
def assign_rows(columns: Floats, centers: Floats, labels: Ints, squares: Floats) -> None:
    """Fill `labels` and `squares` with each row's nearest center and squared distance."""
    (d, n), k = columns.shape, len(centers)
    scratch = np.zeros(d * TILE + 8)  # A tile of rows stays in the cache for all centers.
    tile = get_aligned_offset(scratch)
    for first in range(0, n, TILE):
        for j in range(d):
            if first + TILE <= n:
                store(scratch, tile + j * TILE, load(columns, j * n + first, TILE))
            else:
                for i in range(first, n):
                    scratch[tile + j * TILE + i - first] = columns[j, i]
        nearest, best = full(scratch, 0, TILE), full(scratch, np.inf, TILE)
        for center_a in range(0, k, 2):
            center_b = min(center_a + 1, k - 1)
            a, b = compute_tile_distances(scratch, tile, centers, center_a, center_b)
            nearest, best = where_less(a, best, center_a, nearest), minimum(a, best)
            nearest, best = where_less(b, best, center_b, nearest), minimum(b, best)
        store_partial(labels, first, nearest, n - first)
        store_partial(squares, first, best, n - first)


@kernel
def update_centers(columns: Floats, counts: Floats, labels: Ints, centers: Floats) -> None:
    """Move `centers` in place to the weighted cluster means. Empty clusters keep theirs."""
    mass = np.zeros(len(centers))
    for i in range(len(labels)):
        mass[labels[i]] += counts[i]
    d, sums = len(columns), np.empty(4 * len(centers))
    for first in range(0, d, 4):  # Unrolled by four to hide the latency of each sum.
        a, b = columns[first], columns[min(first + 1, d - 1)]
        c, e = columns[min(first + 2, d - 1)], columns[min(first + 3, d - 1)]
        sums.fill(0)
        for i in range(len(labels)):
            offset, count = np.uint64(4 * labels[i]), counts[i]
            sums[offset] += count * a[i]
            sums[offset + np.uint64(1)] += count * b[i]
            sums[offset + np.uint64(2)] += count * c[i]
            sums[offset + np.uint64(3)] += count * e[i]
        for center in range(len(centers)):
            for j in range(first, min(first + 4, d) if mass[center] > 0 else first):
                centers[center, j] = sums[4 * center + j - first] / mass[center]


@kernel
def run_lloyd(columns: Floats, counts: Floats, centers: Floats, steps: int) -> tuple[Ints, float]:
    """Run at most `steps` Lloyd iterations on `centers` in place; return labels and inertia."""
    labels, squares = np.empty(len(counts), np.int64), np.empty(len(counts))
    previous = total = np.inf
    for _ in range(steps):
        assign_rows(columns, centers, labels, squares)
        update_centers(columns, counts, labels, centers)
        previous, total = total, 0.0
        for i in range(len(counts)):
            total += counts[i] * squares[i]
        if previous - total <= 1e-6 * total:
            break
    return labels, total


@kernel
def seed_centers(columns: Floats, counts: Floats, centers: Floats, uniforms: Floats) -> None:
    """Choose the last `len(uniforms)` centers by greedy k-means++, one trial per random number."""
    n, fixed_count = len(counts), len(centers) - len(uniforms)
    best, trial, best_trial = np.empty(n), np.empty(n), np.empty(n)
    point, cumulative = np.empty(len(columns)), np.empty(n)
    assign_rows(columns, centers[:fixed_count], np.empty(n, np.int64), best)
    for center in range(fixed_count, len(centers)):
        total, min_cost = 0.0, np.inf
        for i in range(n):
            total += counts[i] * (best[i] if center else 1.0)
            cumulative[i] = total
        for uniform in uniforms[center - fixed_count]:
            row = 0
            while row < n - 1 and cumulative[row] <= uniform * total:
                row += 1
            for j in range(len(point)):
                point[j] = columns[j, row]
            _compute_squared_distances(columns, point, trial)
            cost = 0.0
            for i in range(n):
                trial[i] = min(trial[i], best[i])
                cost += counts[i] * trial[i]
            if cost < min_cost:
                min_cost, best_trial, trial = cost, trial, best_trial
                for j in range(len(point)):
                    centers[center, j] = point[j]
        best, best_trial = best_trial, best
