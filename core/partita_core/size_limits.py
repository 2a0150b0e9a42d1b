"""The settings `min_cluster_size` and `max_cluster_size`: validation and feasibility."""

import math
from collections.abc import Callable
from numbers import Integral, Real

import numpy as np

from partita_core.data_view import DataView
from partita_core.errors import InputError
from partita_numerics.arrays import Ints
from partita_numerics.duplicates import group_duplicates
from partita_numerics.size_bounds import SizeBounds


def is_fraction(value: object) -> bool:
    """Return whether a size setting is a fraction of the rows, as any float is."""
    return isinstance(value, Real) and not isinstance(value, Integral)


def require_size(name: str, value: object, min_count: int, alternative: str | None) -> None:
    """Raise InputError unless `value` is a row count, a fraction of the rows, or `alternative`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        is_valid = 0 < float(value) <= 1 if is_fraction(value) else float(value) >= min_count
    else:
        is_valid = isinstance(value, str | None) and value == alternative
    if not is_valid:
        raise InputError(
            f"{name} must be an integer >= {min_count}, a fraction in (0, 1] or {alternative!r}, "
            f"not {value!r}."
        )


def to_row_count(value: float, n_rows: int, rounding: Callable[[float], int]) -> int:
    """Return a size setting in rows. A fraction is rounded with `rounding`."""
    return rounding(round(float(value) * n_rows, 6)) if is_fraction(value) else int(value)


def group_identical_rows(data: DataView) -> Ints:
    """Return consecutive integers that only identical rows share. Call it through `data.shared`."""
    return group_duplicates(data.X_native)


def compute_k_range(data: DataView, bounds: SizeBounds) -> range:
    """Return the numbers of clusters for which the rows suffice, and do not exceed the maximum."""
    usable_count, min_size = data.n_rows, max(bounds.min_size, 1)
    if min_size > 1:  # Identical rows fill at most one cluster.
        usable_count = int(np.bincount(data.shared(group_identical_rows)).clip(max=min_size).sum())
    return range(math.ceil(data.n_rows / max(bounds.max_size, 1)), usable_count // min_size + 1)


def require_feasible(
    data: DataView, k: int, bounds: SizeBounds, min_setting: object, max_setting: object
) -> None:
    """Raise InputError if no `k` clusters can be within `bounds`, which the settings specify."""
    n_rows, (min_size, max_size) = data.n_rows, bounds
    minimum = f"min_cluster_size={min_setting}" + f" ({min_size:,} rows)" * is_fraction(min_setting)
    maximum = f"max_cluster_size={max_setting}" + f" ({max_size:,} rows)" * is_fraction(max_setting)
    if min_size > max_size and min_setting != "auto":
        raise InputError(f"{minimum} exceeds {maximum}.")
    if min_size * k > n_rows:
        raise InputError(f"{minimum} times n_clusters={k} exceeds the {n_rows:,} rows of the data.")
    if max_size * k < n_rows:
        raise InputError(
            f"{maximum} times n_clusters={k} is less than the {n_rows:,} rows of the data."
        )
    if min_setting == "auto" and max_setting is None:
        return
    largest = np.bincount(data.shared(group_identical_rows)).max()
    reason = f"identical rows share a cluster, and one row occurs {largest:,} times."
    if largest > max_size:
        raise InputError(f"{maximum} cannot hold: {reason}")
    if min_setting != "auto" and k >= compute_k_range(data, bounds).stop:
        raise InputError(f"{minimum} cannot hold with n_clusters={k} and {n_rows:,} rows: {reason}")
