"""Integer codes for reference class labels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas as pd

from partita_numerics.arrays import Ints

_MAX_SORTED_LABELS = 100_000  # Up to here, sorting is faster than importing pandas for hashing.


def encode_classes(reference_labels: ArrayLike) -> Ints:
    """Return class codes 0, 1, …, with -1 for a missing label and for noise.

    Noise is the label -1, as a number or as text. If the labels are exactly -1 and 1, they are
    the usual encoding of two classes, and neither is noise.
    """
    codes, classes = _factorize(np.asarray(reference_labels))
    values = np.array([_parse_number(str(name)) for name in classes.tolist()])
    if sorted(values) == [-1, 1]:
        return np.asarray(codes)
    is_noise = values == -1
    new_codes = np.where(is_noise, -1, np.cumsum(~is_noise) - 1)
    return np.asarray(np.append(new_codes, -1)[codes])


def count_classes(reference_labels: ArrayLike) -> int:
    """Return the number of classes. Noise and missing labels are not classes."""
    return int(encode_classes(reference_labels).max(initial=-1)) + 1


def _factorize(values: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """Return codes in order of first appearance, with -1 for missing, and the distinct values."""
    if values.dtype.kind not in "biuU" or len(values) > _MAX_SORTED_LABELS:
        return pd.factorize(values)  # type: ignore[no-any-return]
    classes, first_rows, codes = np.unique(values, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    return np.argsort(order)[codes], classes[order]


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
