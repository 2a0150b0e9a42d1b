"""The backward pass of a dense network, in blocks of rows that fit in the CPU cache.

Each tile of a block stores the inputs, the hidden outputs, and then the deltas from the last layer
to the first. In that layout, backpropagation is a forward pass with transposed weights.
"""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import inlined, kernel
from partita_numerics.simd import TILE, Vector, full, load, store, sum_lanes, where_less
from partita_numerics.simd_math import get_aligned_offset, load_partial
from partita_plugins.architectures.dense_forward import (
    IDENTITY,
    SIGMOID,
    TANH,
    apply_activation,
    apply_layer,
)

_HALF_TILE = TILE // 2
_BLOCK_VALUES = 65_536
_MIN_BLOCK_TILES, _MAX_BLOCK_TILES = 4, 16


@kernel
def run_backward_pass(
    tiles: Floats,
    weights: Floats,
    widths: Ints,
    activation: int,
    complement: bool,
    memberships: Floats,
    trace: Floats,
    hidden_gradient: Floats,
    membership_gradient: Floats,
    start_tile: int,
    stop_tile: int,
) -> Floats:
    """Return the weight gradient of one network, summed over the tiles in [start_tile, stop_tile).

    `memberships` and `trace` come from `run_forward_pass`. `membership_gradient` and
    `hidden_gradient` have shape (units, rows), and the latter may have no units.
    """
    k, n = membership_gradient.shape
    d = widths[0]
    depth_count = len(widths)
    weight_count = weights.size
    hidden_count = trace.shape[2] - k * complement
    delta_offset = (d + hidden_count) * TILE
    stride = delta_offset + (k + hidden_count + 3) * TILE
    block_tiles = min(max(_BLOCK_VALUES // stride, _MIN_BLOCK_TILES), _MAX_BLOCK_TILES)
    scratch, gradient = np.empty(block_tiles * stride + TILE, weights.dtype), np.zeros(weight_count)
    scratch_start = get_aligned_offset(scratch)
    transposed = np.empty(weight_count + hidden_count, weights.dtype)
    _transpose_layers(weights, widths, transposed)
    for block_start in range(start_tile, stop_tile, block_tiles):
        tile_count = min(block_tiles, stop_tile - block_start)
        for tile in range(block_start, block_start + tile_count):
            tile_start = scratch_start + (tile - block_start) * stride
            trace_start = tile * trace.shape[2] * TILE
            for offset in range(0, d * TILE, TILE):
                store(scratch, tile_start + offset, load(tiles, tile * d * TILE + offset, TILE))
            for offset in range(0, hidden_count * TILE, TILE):
                store(
                    scratch, tile_start + d * TILE + offset, load(trace, trace_start + offset, TILE)
                )
            _backpropagate_softmax(
                scratch, tile_start + delta_offset, memberships, membership_gradient, tile * TILE
            )
            for offset in range(0, k * TILE * complement, TILE):
                logit = load(trace, trace_start + hidden_count * TILE + offset, TILE)
                derivative = apply_activation(logit, SIGMOID) * -1.0
                position = tile_start + delta_offset + offset
                store(scratch, position, load(scratch, position, TILE) * derivative)
        source_unit = d + hidden_count
        target = scratch_start + delta_offset
        weight_offset = weight_count
        transposed_offset = 0
        for depth in range(depth_count - 1, 0, -1):
            input_count, unit_count = widths[depth - 1], widths[depth]
            source_unit -= input_count
            weight_offset -= (input_count + 1) * unit_count
            source = scratch_start + source_unit * TILE
            _accumulate_layer_gradient(
                gradient,
                weight_offset,
                scratch,
                source,
                input_count,
                target,
                unit_count,
                tile_count,
                stride,
            )
            for tile in range(tile_count * (depth > 1)):
                delta_start, row = target + tile * stride, (block_start + tile) * TILE
                apply_layer(
                    scratch,
                    delta_start,
                    unit_count,
                    input_count,
                    transposed,
                    transposed_offset,
                    IDENTITY,
                )
                for j in range(input_count):
                    position = delta_start + (unit_count + j) * TILE
                    delta = load(scratch, position, TILE)
                    if len(hidden_gradient):
                        index = (source_unit - d + j) * n + row
                        delta += load_partial(hidden_gradient, index, n - row)
                    output = load(scratch, source + tile * stride + j * TILE, TILE)
                    store(scratch, position, delta * _differentiate_activation(output, activation))
            target += unit_count * TILE
            transposed_offset += (unit_count + 1) * input_count
    return gradient


@inlined
def _transpose_layers(weights: Floats, widths: Ints, transposed: Floats) -> None:
    """Write the transposed layers, from the last to the second, with zero biases."""
    weight_offset, transposed_offset = weights.size, 0
    for depth in range(len(widths) - 1, 1, -1):
        input_count, unit_count = widths[depth - 1], widths[depth]
        weight_offset -= (input_count + 1) * unit_count
        for j in range(input_count):
            for unit in range(unit_count):
                index = weight_offset + unit * (input_count + 1) + j
                transposed.flat[transposed_offset + unit] = weights.flat[index]
            transposed.flat[transposed_offset + unit_count] = 0
            transposed_offset += unit_count + 1


@inlined
def _backpropagate_softmax(
    scratch: Floats, target: int, memberships: Floats, membership_gradient: Floats, row: int
) -> None:
    """Store the gradient with respect to the unnormalized log-memberships at `scratch[target]`."""
    (k, n), mean = membership_gradient.shape, full(scratch, 0, TILE)
    for unit in range(k):
        index = unit * n + row
        membership = load_partial(memberships, index, n - row)
        product = membership * load_partial(membership_gradient, index, n - row)
        store(scratch, target + unit * TILE, product)
        mean += product
    for unit in range(k):
        position = target + unit * TILE
        membership = load_partial(memberships, unit * n + row, n - row)
        store(scratch, position, load(scratch, position, TILE) - membership * mean)


@inlined
def _differentiate_activation(output: Vector, activation: int) -> Vector:
    """Return the derivative of the activation function, given its `output`."""
    if activation == TANH:
        return 1.0 - output * output
    if activation == SIGMOID:
        return output * (1.0 - output)
    return where_less(0.0, output, 1.0, output)


@inlined
def _accumulate_layer_gradient(
    gradient: Floats,
    weight_offset: int,
    scratch: Floats,
    source: int,
    input_count: int,
    target: int,
    unit_count: int,
    tile_count: int,
    stride: int,
) -> None:
    """Add one layer's weight gradient to `gradient`, in blocks of two units by four inputs.

    Block entries outside the layer are computed and then discarded.
    """
    zeros = full(scratch, 0, _HALF_TILE)
    for unit in range(0, unit_count, 2):
        first_delta = target + unit * TILE
        second_delta = target + min(unit + 1, unit_count - 1) * TILE
        row_offset = weight_offset + unit * (input_count + 1)
        has_second_unit = unit + 1 < unit_count
        for j in range(0, input_count, 4):
            x0, last_input = source + j * TILE, source + (input_count - 1) * TILE
            x1 = min(x0 + TILE, last_input)
            x2 = min(x0 + 2 * TILE, last_input)
            x3 = min(x0 + 3 * TILE, last_input)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zeros
            for half in range(2 * tile_count):
                shift = (half >> 1) * stride + (half & 1) * _HALF_TILE
                a = load(scratch, first_delta + shift, _HALF_TILE)
                b = load(scratch, second_delta + shift, _HALF_TILE)
                x = load(scratch, x0 + shift, _HALF_TILE)
                a0, b0 = a0 + a * x, b0 + b * x
                x = load(scratch, x1 + shift, _HALF_TILE)
                a1, b1 = a1 + a * x, b1 + b * x
                x = load(scratch, x2 + shift, _HALF_TILE)
                a2, b2 = a2 + a * x, b2 + b * x
                x = load(scratch, x3 + shift, _HALF_TILE)
                a3, b3 = a3 + a * x, b3 + b * x
            _add_lane_sums(gradient, row_offset + j, input_count - j, a0, a1, a2, a3)
            if has_second_unit:
                _add_lane_sums(
                    gradient, row_offset + input_count + 1 + j, input_count - j, b0, b1, b2, b3
                )
    for unit in range(unit_count):
        bias = full(scratch, 0, TILE)
        for shift in range(0, tile_count * stride, stride):
            bias += load(scratch, target + unit * TILE + shift, TILE)
        gradient[weight_offset + unit * (input_count + 1) + input_count] += sum_lanes(bias)


@inlined
def _add_lane_sums(
    gradient: Floats,
    weight_offset: int,
    remaining_count: int,
    a: Vector,
    b: Vector,
    c: Vector,
    d: Vector,
) -> None:
    sums = sum_lanes(a), sum_lanes(b), sum_lanes(c), sum_lanes(d)
    for position in range(min(remaining_count, 4)):
        gradient[np.uint64(weight_offset + position)] += sums[position]
