"""Math functions and memory access for the vectors of `simd`. Results do not depend on the lane."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita_numerics.arrays import Floats, as_read_only
from partita_numerics.jit import inlined, kernel
from partita_numerics.simd import (
    TILE,
    Vector,
    floor,
    full,
    get_exponent,
    get_lane,
    is_float32,
    load,
    power_of_two,
    set_lane,
    store,
    where_less,
)


@inlined
def minimum(a: Vector, b: Vector) -> Vector:
    return where_less(a, b, a, b)


@inlined
def maximum(a: Vector, b: Vector) -> Vector:
    return where_less(b, a, a, b)


@inlined
def exp(x: Vector) -> Vector:
    """Return exp(x) to the precision in use, clipped so that it is never zero or infinite."""
    limit = 40.0 if is_float32(x) else 700.0
    x = minimum(maximum(x, -limit), limit)
    exponent = floor(x * 1.4426950408889634 + 0.5)
    reduced = (
        x - exponent * 0.693359375 + exponent * 2.1219444005469058e-4
    )  # log 2, split for precision.
    factor = 1 / 720 if is_float32(x) else 1 / 6_227_020_800  # 1 / 6! and 1 / 13!
    series = reduced * factor
    for term in range(6 if is_float32(x) else 13, 1, -1):
        factor *= term
        series = (series + factor) * reduced
    return (series + 1.0) * power_of_two(exponent)


@inlined
def log(x: Vector) -> Vector:
    """Return the logarithm of positive, normal numbers, to the precision in use."""
    exponent = get_exponent(x * 1.4142135623730951)
    reduced = x * power_of_two(
        0.0 - exponent
    )  # From √½ to √2, where the artanh series converges fast.
    ratio = (reduced - 1.0) / (reduced + 1.0)
    square = ratio * ratio
    series = square * (2 / 7 if is_float32(x) else 2 / 21)
    for odd in range(5 if is_float32(x) else 19, 1, -2):
        series = (series + 2 / odd) * square
    return exponent * 0.6931471805599453 + ratio * (series + 2.0)


@inlined
def tanh(x: Vector) -> Vector:
    if not is_float32(x):
        return 1.0 - 2.0 / (exp(x + x) + 1.0)
    # A minimax rational fit on [-7, 7], within 1e-6 of tanh everywhere.
    x = minimum(maximum(x, -7.0), 7.0)
    s = x * x
    numerator = (s * 11.9088877 + 775.720297) * s + 6831.00541
    denominator = ((s + 148.031137) * s + 3205.78018) * s + 7024.97954
    return x * (numerator / denominator + 0.0276077429)


def to_tiles(X: Floats) -> Floats:
    """Return `X` in the layout (n_tiles, n_features, TILE), padded with zeros."""
    return as_read_only(_transpose(as_read_only(np.ascontiguousarray(X))))


@kernel
def _transpose(X: Floats) -> Floats:
    n, d = X.shape
    tiles = np.zeros((-(-n // TILE), d, TILE), X.dtype)
    for tile in range(len(tiles)):
        rows = X[tile * TILE : (tile + 1) * TILE]
        for j in range(d):
            for i in range(len(rows)):
                tiles[tile, j, i] = rows[i, j]
    return tiles


@inlined
def load_partial(array: NDArray[Any], offset: int, count: int) -> Vector:
    """Load at most `count` lanes of a tile. The remaining lanes are zero."""
    if count >= TILE:
        return load(array, offset, TILE)
    vector = full(array, 0, TILE)
    for index in range(count):
        vector = set_lane(vector, index, array.flat[offset + index])
    return vector


@inlined
def store_partial(array: NDArray[Any], offset: int, vector: Vector, count: int) -> None:
    """Store at most `count` lanes of a tile."""
    if count >= TILE:
        store(array, offset, vector)
    else:
        for index in range(count):
            array.flat[offset + index] = get_lane(vector, index)


@inlined
def get_aligned_offset(scratch: NDArray[Any]) -> int:
    """Return the first offset in `scratch` that is aligned to a cache line."""
    return (64 - int(scratch.ctypes.data & 63)) // scratch.itemsize


@inlined
def compute_tile_distances(
    tiles: NDArray[Any], tile: int, points: NDArray[Any], first: int, second: int
) -> tuple[Vector, Vector]:
    """Return the squared distances from the tile at offset `tile` to two rows of `points`.

    Two independent sums hide the latency of the multiply-add.
    """
    a = b = full(tiles, 0, TILE)
    for j in range(points.shape[1]):
        column = load(tiles, tile + j * TILE, TILE)
        to_first, to_second = column - points[first, j], column - points[second, j]
        a += to_first * to_first
        b += to_second * to_second
    return a, b
