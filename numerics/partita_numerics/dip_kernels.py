"""A significance test for a density dip in a histogram."""

import math

import numpy as np

from partita_numerics.arrays import Floats
from partita_numerics.jit import inlined, kernel


@inlined
def _compute_log_likelihood(count: float, width: float) -> float:
    return count * math.log(count / width) if count > 0 else 0.0


@kernel
def compute_max_dip(bins: Floats, max_ratio: float) -> float:
    """Return the largest deficit of an interval relative to its weaker flank, in standard errors.

    The statistic is the square root of a Poisson likelihood ratio. The null density is `max_ratio`
    times the flank's, so with `max_ratio` < 1 a shallow dip is insignificant at any sample size.
    """
    n = len(bins)
    totals = np.zeros(n + 1)
    for i in range(n):
        totals[i + 1] = totals[i] + bins[i]
    max_gain, width = 0.0, 1
    while width < n - 1:
        for begin in range(1, n - width, max(width // 4, 1)):
            dip_count, left, right = totals[begin + width] - totals[begin], 0.0, 0.0
            dip_likelihood, flank_width = _compute_log_likelihood(dip_count, width * max_ratio), 1
            while flank_width < n - 1:
                for start in range(0, n - flank_width + 1, max(flank_width // 4, 1)):
                    count = totals[start + flank_width] - totals[start]
                    is_left = start + flank_width <= begin
                    if count * width * max_ratio > dip_count * flank_width and (
                        is_left or start >= begin + width
                    ):
                        gain = (
                            dip_likelihood
                            + _compute_log_likelihood(count, flank_width)
                            - _compute_log_likelihood(
                                dip_count + count, width * max_ratio + flank_width
                            )
                        )
                        left = max(left, gain) if is_left else left
                        right = right if is_left else max(right, gain)
                flank_width *= 2
            max_gain = max(max_gain, min(left, right))
        width *= 2
    return math.sqrt(2 * max_gain)
