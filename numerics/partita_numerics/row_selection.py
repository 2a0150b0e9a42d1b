"""Samples ranks, and selects rows by the rank of their float32 keys in linear time."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import inlined, kernel

EXCLUDED = np.float32(np.inf)
"""The key of a row that must not be selected."""
_MAX_FINITE_BITS = 0x7F7FFFFF
_LOWEST_PACKED = -_MAX_FINITE_BITS << 32


@inlined
def sample_index(rng: np.random.Generator, count: int) -> int:
    """Return a uniform integer from 0 to `count` - 1."""
    return int(rng.random() * count)


@inlined
def sample_rank(rng: np.random.Generator, max_rank: int) -> int:
    """Return a log-uniform integer from 1 to `max_rank`."""
    return int((max(max_rank, 1) + 1.0) ** rng.random())


@kernel
def find_threshold(keys: Floats, count: int) -> float:
    """Return a finite upper bound of the `count` lowest keys that is below all higher keys."""
    # Bisects on the bits of a float32, so that each pass is a vectorized count.
    low, high = -_MAX_FINITE_BITS, _MAX_FINITE_BITS
    while True:
        middle = (low + high) // 2
        threshold = np.int32(abs(middle)).view(np.float32) * np.float32(1 if middle >= 0 else -1)
        below = np.int32(0)
        for i in range(len(keys)):
            below = np.int32(below + np.int32(keys[i] <= threshold))
        if below == count or low == high:
            return threshold  # type: ignore[return-value]
        low, high = (middle + 1, high) if below < count else (low, middle)


@kernel
def find_by_rank(keys: Floats, rank: int) -> int:
    """Return the index of the `rank`-th lowest key, counting from 1, or 0 if all are excluded."""
    # Only a maximum of integers is vectorized, so each key is packed with its index into one.
    threshold, bits, highest = find_threshold(keys, rank), keys.view(np.int32), _LOWEST_PACKED
    for i in range(len(keys)):
        ordered = bits[i] ^ ((bits[i] >> 31) & 0x7FFFFFFF)
        highest = max(highest, (ordered << 32) - i if keys[i] <= threshold else _LOWEST_PACKED)
    return -highest & 0xFFFFFFFF


@inlined
def relabel_lowest(labels: Ints, keys: Floats, count: int, cluster: int) -> None:
    """Assign the `count` rows with the lowest keys to `cluster`, with all rows that tie."""
    threshold = find_threshold(keys, count)
    for i in range(len(labels)):
        labels[i] = np.int32(cluster) if keys[i] <= threshold else labels[i]
