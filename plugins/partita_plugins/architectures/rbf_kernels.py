"""The kernels of the RBF network. No row's output depends on another row."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.brute_force_kernels import insert_sorted
from partita_numerics.jit import inlined, kernel
from partita_numerics.simd import (
    compute_less_mask,
    find_lowest_bit,
    full,
    get_lane,
    load,
    store,
    where_less,
)
from partita_numerics.simd_math import minimum

_LANES = 8
_GROUP_COUNT = 16
_MASK_BITS = 64


@inlined
def _compute_rank_bound(values: Floats, rank: int) -> float:
    """Return a number that exceeds at least `rank + 1` of `values`, and few others.

    It is the next float after that order statistic of the minima of interleaved groups.
    """
    minima, ranks = full(values, np.inf, _GROUP_COUNT), full(values, 0, _GROUP_COUNT)
    for offset in range(0, len(values), _GROUP_COUNT):
        minima = minimum(load(values, offset, _GROUP_COUNT), minima)
    for group in range(_GROUP_COUNT):
        ranks += where_less(get_lane(minima, group), minima, 1, 0)
    minima = where_less(rank, ranks, -np.inf, minima)
    bound = -np.inf if rank < _GROUP_COUNT else np.inf
    for group in range(_GROUP_COUNT):
        bound = max(bound, get_lane(minima, group))
    return float(np.nextafter(bound, np.inf))


@kernel
def compute_activations(products: Floats, norms: Floats, units: Ints, activations: Floats) -> None:
    """Write each row's nearest centers to `units` and their normalized weights to `activations`.

    `products` is the dot products of rows and centers, and `norms` the centers' squared norms.
    """
    center_count, active = len(norms), units.shape[1]
    distances = np.full(-(-center_count // _MASK_BITS) * _MASK_BITS, np.inf)
    nearest, nearest_indices = np.empty(active + 1), np.zeros(active + 1, np.int32)
    for i in range(len(products)):
        # Squared distances minus the row's squared norm, which would cost an outlier its precision.
        for c in range(center_count):
            distances[c] = norms[c] - 2 * products[i, c]
        for rank in range(active + 1):
            nearest[rank] = np.inf
        bound, count = _compute_rank_bound(distances, active), 0
        for first in range(0, len(distances), _MASK_BITS):
            mask = compute_less_mask(load(distances, first, _MASK_BITS), bound)
            while mask:
                c = first + find_lowest_bit(mask)
                mask &= mask - 1
                if distances[c] < nearest[active]:
                    insert_sorted(nearest, nearest_indices, min(count, active), distances[c], c)
                    count += 1
        radius, total = nearest[min(active, center_count - 1)] - nearest[0], 0.0
        for rank in range(active):
            falloff = 1 - (nearest[rank] - nearest[0]) / radius if radius > 0 else 1.0
            units[i, rank], activations[i, rank] = nearest_indices[rank], falloff * falloff
            total += falloff * falloff
        for rank in range(active):
            activations[i, rank] /= total


@kernel
def compute_logits(
    units: Ints, activations: Floats, dense: Floats, weights: Floats, labels: Ints, logits: Floats
) -> None:
    """Write `labels` and the first `logits.shape[1]` logits, shifted so that the maximum is 0.

    `weights` has shape (units, k). The loop processes eight clusters and two rows at a time.
    """
    (unit_count, k), n = weights.shape, len(units)
    width, first_dense = -(-k // _LANES) * _LANES, unit_count - dense.shape[1]
    padded, pair_logits = np.zeros((unit_count, width)), np.empty((2, width))
    for unit in range(unit_count):
        for c in range(k):
            padded[unit, c] = weights[unit, c]
    for i in range(0, n, 2):
        j = min(i + 1, n - 1)
        for c in range(0, width, _LANES):
            a = b = full(padded, 0, _LANES)
            for rank in range(units.shape[1]):
                a += activations[i, rank] * load(padded, units[i, rank] * width + c, _LANES)
                b += activations[j, rank] * load(padded, units[j, rank] * width + c, _LANES)
            for column in range(dense.shape[1]):
                values = load(padded, (first_dense + column) * width + c, _LANES)
                a += dense[i, column] * values
                b += dense[j, column] * values
            store(pair_logits, c, a)
            store(pair_logits, width + c, b)
        for row in range(i, j + 1):
            max_logit, best_cluster = pair_logits[row - i, 0], 0
            for c in range(1, k):
                best_cluster = c if pair_logits[row - i, c] > max_logit else best_cluster
                max_logit = max(max_logit, pair_logits[row - i, c])
            labels[row] = best_cluster
            for c in range(logits.shape[1]):
                logits[row, c] = pair_logits[row - i, c] - max_logit


@kernel
def sum_by_center(units: Ints, activations: Floats, values: Floats, center_count: int) -> Floats:
    """Return the activation-weighted sum of the rows of `values`, as (centers, columns)."""
    sums = np.zeros((center_count, values.shape[1]))
    for i in range(len(units)):
        for rank in range(units.shape[1]):
            center_sums, activation = sums[units[i, rank]], activations[i, rank]
            for c in range(len(center_sums)):
                center_sums[c] += activation * values[i, c]
    return sums


@kernel
def select_certain_labels(logits: Floats, lows: Floats, highs: Floats) -> Ints:
    """Return the unit that has the highest logit whatever is added from `lows` to `highs`, or -1.

    `logits` has shape (n_units, n_rows).
    """
    unit_count, row_count = logits.shape
    bounds = np.full(row_count, -np.inf)
    for unit in range(unit_count):
        for i in range(row_count):
            bounds[i] = max(bounds[i], logits[unit, i] + lows[unit])
    labels, counts = np.zeros(row_count, np.int64), np.zeros(row_count, np.int64)
    for unit in range(unit_count):
        for i in range(row_count):
            is_possible = not logits[unit, i] + highs[unit] < bounds[i]
            labels[i] += unit * is_possible
            counts[i] += is_possible
    for i in range(row_count):
        labels[i] = labels[i] if counts[i] == 1 else -1
    return labels
