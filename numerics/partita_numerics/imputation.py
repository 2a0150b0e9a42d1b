"""Hot-deck imputation."""

import numpy as np
from numpy.typing import NDArray

from partita_numerics.arrays import Floats, Ints
from partita_numerics.threads import map_in_threads, split_range

_NEAREST_DONORS = 32
_RANK_NOISE = 5  # The donor is in effect random among this many nearest ones.


def impute_hot_deck(rows: Floats, is_missing: NDArray[np.bool_], donors: Ints) -> Floats:
    """Return `rows` with each missing value copied from a similar row among `donors`.

    Regression estimates would have less variance than real values, and form a spurious cluster.
    """
    is_known = (~is_missing).astype(np.float32)
    values = np.where(is_missing, 0, rows).astype(np.float32)
    # A donor's own missing value adds the column's variance to its squared distance.
    donor_values = values[donors].T
    squares = donor_values**2 + is_missing[donors].T * values.var(axis=0)[:, None]
    targets = np.vstack([squares, -2 * donor_values])
    incomplete, completed = np.flatnonzero(is_missing.any(axis=1)), rows.copy()
    # The fallback, for values that no near donor has: a random value of the column.
    for j in np.flatnonzero(is_missing.any(axis=0) & ~is_missing.all(axis=0)):
        missing_rows = is_missing[:, j]
        completed[missing_rows, j] = np.random.default_rng(0).choice(
            rows[~missing_rows, j], missing_rows.sum()
        )
    count = min(_NEAREST_DONORS, len(donors))

    def impute_block(block: slice) -> None:
        indices, rng = incomplete[block], np.random.default_rng(block.start)
        distances = np.hstack([is_known[indices], values[indices]]) @ targets
        distances += 1e-4 * rng.random(distances.shape, np.float32)  # Ties are common.
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        ranks = np.take_along_axis(distances, nearest, 1).argsort(axis=1).argsort(axis=1)
        donor_order = (ranks + _RANK_NOISE * rng.random(ranks.shape)).argsort(axis=1)
        ranked_donors = donors[np.take_along_axis(nearest, donor_order, 1)]
        row, column = np.nonzero(is_missing[indices])
        has_value = ~is_missing[ranked_donors[row], column[:, None]]
        imputed = rows[ranked_donors[row, has_value.argmax(axis=1)], column]
        has_donor = has_value.any(axis=1)
        completed[indices[row[has_donor]], column[has_donor]] = imputed[has_donor]

    map_in_threads(
        impute_block,
        split_range(len(incomplete), len(incomplete) // 256) if len(incomplete) else [],
    )
    return completed
