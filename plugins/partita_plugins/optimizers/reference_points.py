"""The check that reference points or directions match the number of objectives."""

from typing import Any

import numpy as np

from partita_core.errors import InputError


def count_reference_columns(references: Any, n_objectives: int, description: str) -> int:
    """Return the number of losses per candidate that `references` require.

    A single objective is repeated in every column. Any other mismatch raises an `InputError`,
    whose message names the `references` by `description`.
    """
    column_count: int = np.shape(references)[-1]
    if n_objectives not in (1, column_count):
        raise InputError(
            f"{description} are for {column_count} objectives, but there are {n_objectives}."
        )
    return column_count
