"""Kernels that hash the cells of a column to 64 bits, and add them to the hashes of the rows."""

import numpy as np
from numpy.typing import NDArray

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import inlined, kernel

type Hashes = NDArray[np.uint64]


@inlined
def _mix_bits(bits: np.uint64) -> np.uint64:
    """Return the output function of SplitMix64, a bijection in which each bit affects all."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def add_number_hashes(values: Floats, salt: np.uint64, hashes: Hashes) -> None:
    """Add the hash of each of `values` to `hashes`. All NaNs are equal, and so are both zeros."""
    for i in range(len(values)):
        bits = np.float64(values[i] + 0.0).view(np.uint64)
        hashes[i] += _mix_bits(salt ^ (bits if values[i] == values[i] else np.uint64(1)))


@kernel
def add_text_hashes(
    data: NDArray[np.uint8], offsets: Ints, salt: np.uint64, hashes: Hashes
) -> None:
    """Add the FNV-1a hash of each `data[offsets[i]:offsets[i + 1]]` to `hashes`."""
    for i in range(len(hashes)):
        bits = salt
        for j in range(offsets[i], offsets[i + 1]):
            bits = (bits ^ np.uint64(data[j])) * np.uint64(0x100000001B3)
        hashes[i] += _mix_bits(bits)
