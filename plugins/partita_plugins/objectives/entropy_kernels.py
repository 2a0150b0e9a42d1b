"""The entropy kernel for a batch of memberships of shape (candidates, units, rows)."""

import numpy as np

from partita_numerics.arrays import Floats
from partita_numerics.jit import kernel
from partita_numerics.simd import TILE, full, sum_lanes
from partita_numerics.simd_math import load_partial, log, maximum, store_partial

_LOG_EPSILON = 1e-30  # Makes 0 · log 0 zero.


@kernel
def compute_entropy(
    P: Floats, mutual_information: bool, with_gradient: bool
) -> tuple[Floats, Floats]:
    """Return each candidate's mean row entropy, and its gradient with respect to `P`.

    With `mutual_information`, the value is the entropy of the mean row minus the mean row entropy.
    The gradient is empty unless `with_gradient` is true.
    """
    (candidate_count, units, n), sign = P.shape, 1 if mutual_information else -1
    values = np.zeros(candidate_count)
    gradient = np.empty((candidate_count * with_gradient, units, n), P.dtype)
    for candidate in range(candidate_count):
        for unit in range(units):
            start, offset = (candidate * units + unit) * n, -1.0
            probability_sums = product_sums = full(P, 0, TILE)
            for i in range(0, n, TILE):
                p = load_partial(P, start + i, n - i)
                logs = log(maximum(p, _LOG_EPSILON))
                probability_sums, product_sums = probability_sums + p, product_sums + p * logs
                if with_gradient:
                    store_partial(gradient, start + i, logs, n - i)
            values[candidate] += sign * sum_lanes(product_sums) / n
            if mutual_information:
                marginal = sum_lanes(probability_sums) / n
                offset = np.log(marginal + _LOG_EPSILON)
                values[candidate] -= marginal * offset
            if with_gradient:
                unit_gradient, factor = gradient[candidate, unit], P.dtype.type(sign / n)
                for i in range(n):
                    unit_gradient[i] = (unit_gradient[i] - P.dtype.type(offset)) * factor
    return values, gradient
