"""A canonical order of rows and columns, determined by their values.

Seeded sampling, tie-breaking and rounding depend on order. Sorting first makes them invariant to
permutations of the input.
"""

import numpy as np

from partita_numerics.arrays import Floats, Ints

_TIE_BREAK_ROWS = 2_000


def compute_column_order(rows: Floats) -> Ints:
    """Return the canonical order of columns with values of order one. Row order breaks ties."""
    hashes = np.sin(1.3 * rows + 0.7)
    row_hashes = np.sin(hashes.sum(axis=1))
    leading = hashes[:_TIE_BREAK_ROWS]
    keys = [np.cos(np.arange(len(leading))) @ leading, row_hashes @ hashes, hashes.sum(axis=0)]
    return np.lexsort(np.round(keys, 6))


def compute_row_order(rows: Floats) -> Ints:
    """Return the order of the rows' projections, which is stable under small perturbations."""
    projections = (rows * np.sqrt(np.pi + np.arange(rows.shape[1]))).sum(axis=1)
    return np.argsort(projections, kind="stable")
