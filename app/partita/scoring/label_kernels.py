"""Linear-time label encoding. Sorting the labels would cost more than a cheap index."""

import numpy as np

from partita_numerics.arrays import Ints
from partita_numerics.jit import kernel


@kernel
def encode_small_integers(labels: Ints, codes: Ints) -> bool:
    """Fill `codes` by first appearance. Return False if a label is outside [-1, n_rows]."""
    code_table = np.full(len(labels) + 2, -1, np.int32)
    count = 0
    for row, label in enumerate(labels):
        if not -1 <= label <= len(labels):
            return False
        if label >= 0 and code_table[label] < 0:
            code_table[label] = count
            count += 1
        codes[row] = code_table[label]
    return True
