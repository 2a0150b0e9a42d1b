"""The forward pass of a population of dense networks, one tile of rows at a time.

A tile stays in the CPU cache through every layer of every candidate. A row's output does not
depend on other rows, so it is identical in any batch.
"""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import inlined, kernel
from partita_numerics.simd import TILE, Vector, full, load, store, where_less
from partita_numerics.simd_math import exp, get_aligned_offset, maximum, store_partial, tanh

IDENTITY, TANH, SIGMOID, RELU = range(4)
ACTIVATIONS = {"tanh": TANH, "sigmoid": SIGMOID, "relu": RELU}


@inlined
def apply_activation(z: Vector, activation: int) -> Vector:
    """Apply the activation function with the code `activation` to `z`."""
    if activation == TANH:
        return tanh(z)
    if activation == SIGMOID:
        return tanh(z * 0.5) * 0.5 + 0.5
    return maximum(z, 0.0) if activation == RELU else z


@kernel
def run_forward_pass(
    tiles: Floats,
    weights: Floats,
    widths: Ints,
    activation: int,
    complement: bool,
    labels: Ints,
    memberships: Floats,
    trace: Floats,
    start_tile: int,
    stop_tile: int,
) -> None:
    """Write `labels`, (candidates, rows), for the tiles in [start_tile, stop_tile).

    Also write `memberships`, (candidates, k, rows), and `trace`, the leading units' outputs as
    (candidates, tiles, units, TILE), unless their unit axis is empty. A layer's weights have one
    row per unit, with the bias last. Memberships are a softmax or, with `complement`, the
    normalized complements of sigmoids.
    """
    n, k, traced_units, scratch_units = labels.shape[1], widths[-1], trace.shape[2], 4
    for width in widths:
        scratch_units += width
    scratch = np.empty(scratch_units * TILE, weights.dtype)
    scratch_start = get_aligned_offset(scratch)
    for tile in range(start_tile, stop_tile):
        for j in range(widths[0]):
            store(
                scratch, scratch_start + j * TILE, load(tiles, (tile * widths[0] + j) * TILE, TILE)
            )
        for candidate in range(len(weights)):
            source, weight_offset = scratch_start, candidate * weights.shape[1]
            for depth in range(1, len(widths)):
                activation_code = activation if depth < len(widths) - 1 else IDENTITY
                fan_in, width = widths[depth - 1], widths[depth]
                apply_layer(scratch, source, fan_in, width, weights, weight_offset, activation_code)
                source += fan_in * TILE
                weight_offset += (fan_in + 1) * width
            best_unit, max_logit = _find_max_logit(scratch, source, k, -1.0 if complement else 1.0)
            store_partial(labels, candidate * n + tile * TILE, best_unit, n - tile * TILE)
            hidden_start = scratch_start + widths[0] * TILE
            trace_start = (candidate * len(tiles) + tile) * traced_units * TILE
            for offset in range(0, traced_units * TILE, TILE):
                store(trace, trace_start + offset, load(scratch, hidden_start + offset, TILE))
            if memberships.shape[1]:
                scale = _exponentiate_logits(scratch, source, k, max_logit, complement)
                for unit in range(k):
                    membership = load(scratch, source + unit * TILE, TILE) * scale
                    offset = (candidate * k + unit) * n + tile * TILE
                    store_partial(memberships, offset, membership, n - tile * TILE)


@inlined
def apply_layer(
    scratch: Floats,
    source: int,
    input_count: int,
    unit_count: int,
    weights: Floats,
    weight_offset: int,
    activation: int,
) -> None:
    """Apply one layer to the tile at `scratch[source]`, and store its outputs after the inputs.

    Units are computed four at a time, so that each input is loaded once for four products. A block
    may write a copy of the last unit into the slot after the layer, which is not yet in use.
    """
    flat, target, stride = weights.flat, source + input_count * TILE, input_count + 1
    for unit in range(0, unit_count, 4):
        w0, last_offset = weight_offset + unit * stride, weight_offset + (unit_count - 1) * stride
        w1 = min(w0 + stride, last_offset)
        w2 = w0 + 2 * stride
        w3 = min(w0 + 3 * stride, last_offset)
        a = full(scratch, flat[w0 + input_count], TILE)
        b = full(scratch, flat[w1 + input_count], TILE)
        if unit + 2 < unit_count:
            c = full(scratch, flat[w2 + input_count], TILE)
            d = full(scratch, flat[w3 + input_count], TILE)
            for j in range(input_count):
                x = load(scratch, source + j * TILE, TILE)
                a += x * flat[w0 + j]
                b += x * flat[w1 + j]
                c += x * flat[w2 + j]
                d += x * flat[w3 + j]
            store(scratch, target + (unit + 2) * TILE, c)
            store(scratch, target + (unit + 3) * TILE, d)
        else:
            for j in range(input_count):
                x = load(scratch, source + j * TILE, TILE)
                a += x * flat[w0 + j]
                b += x * flat[w1 + j]
        store(scratch, target + unit * TILE, a)
        store(scratch, target + (unit + 1) * TILE, b)
    if activation != IDENTITY:
        for offset in range(target, target + unit_count * TILE, TILE):
            store(scratch, offset, apply_activation(load(scratch, offset, TILE), activation))


@inlined
def _find_max_logit(
    scratch: Floats, logit_offset: int, k: int, sign: float
) -> tuple[Vector, Vector]:
    """Return the index of the first unit with the largest `sign * logit`, and that value."""
    best_unit, max_logit = full(scratch, 0, TILE), load(scratch, logit_offset, TILE) * sign
    for unit in range(1, k):
        z = load(scratch, logit_offset + unit * TILE, TILE) * sign
        best_unit, max_logit = where_less(max_logit, z, unit, best_unit), maximum(z, max_logit)
    return best_unit, max_logit


@inlined
def _exponentiate_logits(
    scratch: Floats, logit_offset: int, k: int, max_logit: Vector, complement: bool
) -> Vector:
    """Replace the logits by unnormalized memberships, and return the normalizing factor."""
    total = full(scratch, 0, TILE)
    for offset in range(logit_offset, logit_offset + k * TILE, TILE):
        z = load(scratch, offset, TILE)
        exponential = exp(z if complement else z - max_logit)
        if complement:
            exponential = 1.0 / (exponential + 1.0)
        store(scratch, offset, exponential)
        total += exponential
    return 1.0 / total
