"""Detects an unlabeled last row of sums or means."""

import numpy as np

from partita_core.errors import InputError
from partita_numerics.arrays import Floats


def check_last_row(numeric_columns: list[Floats], notes: list[str]) -> None:
    """Raise if the last row holds the column sums, and log a note if it holds the means.

    A row of sums would be an extreme outlier. A row of means is harmless, and can be data.
    """
    columns = [column for column in numeric_columns if abs(column[-1]) > 0]
    if len(columns) < 2 or len(columns[0]) < 6:
        return
    sum_count = 0
    for column in columns:
        values = column[:-1][~np.isnan(column[:-1])]
        with np.errstate(all="ignore"):
            is_sum, is_mean = np.isclose(values.sum(), column[-1] * np.r_[1, len(values)], 1e-6, 0)
        if not (is_sum or is_mean):
            return
        sum_count += bool(is_sum and np.count_nonzero(values) > 2)
    if sum_count >= 2:
        raise InputError(
            "The last row is the sum of the others. Pass --footer 1 to skip it, or --footer 0 "
            "if it is data."
        )
    notes.append("The last row is the sum or the mean of the others. To skip it, pass --footer 1.")
