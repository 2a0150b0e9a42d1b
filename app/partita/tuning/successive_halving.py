"""Successive halving (Jamieson and Talwalkar, 2016), with problems as the resource.

Every run gets the full evaluation budget. A reduced budget would favor greedy settings, which
improve quickly and then stagnate.
"""

import math
from collections.abc import Sequence

FINALIST_COUNT = 5
_HALVING_COUNT = 4


def compute_round_sizes(problem_count: int, *, halving: bool) -> list[int]:
    """Return the cumulative number of problems at the end of each round."""
    exponents = range(_HALVING_COUNT + 1) if halving else [0]
    return sorted({math.ceil(problem_count / 2**exponent) for exponent in exponents})


def select_promoted(ranking: Sequence[int]) -> list[int]:
    """Return the better half of `ranking`, always including the untuned setting, index 0."""
    promoted = list(ranking[: max(FINALIST_COUNT, len(ranking) // 2)])
    if 0 in promoted or 0 not in ranking:
        return promoted
    return [*promoted[: max(FINALIST_COUNT, len(promoted) - 1)], 0]
