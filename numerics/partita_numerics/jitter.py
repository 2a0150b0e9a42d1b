"""Row weights for stored means, so that their differences disclose no row."""

import numpy as np

from partita_numerics.arrays import Floats


def make_jittered_weights(row_count: int) -> Floats:
    """Return weights from 0.5 to 1.5, the same at every call.

    Otherwise the total minus the group sums would equal a row that is in no group. With these
    """
    return np.random.default_rng(0).uniform(0.5, 1.5, row_count)
