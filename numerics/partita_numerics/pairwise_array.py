"""An array of values for pairs of clusters, whose reductions skip the diagonal.

No constant on the diagonal suits every formula: a minimum or a divisor needs infinity there, and
a maximum or a sum needs zero.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from partita_numerics.arrays import Floats
from partita_numerics.jit import kernel

_MIN, _MAX, _SUM = range(3)


@kernel
def _reduce_rows(values: Floats, operation: int) -> Floats:
    """Reduce the last axis, skipping NaN. NumPy's per-row overhead dominates on short rows."""
    count, k, width = values.shape
    result, sign = np.empty((count, k)), -1.0 if operation == _MIN else 1.0
    for candidate in range(count):
        for a in range(k):
            maximum, total, valid_count = -np.inf, 0.0, 0
            for b in range(width):
                value = sign * values[candidate, a, b]
                maximum = value if value > maximum else maximum
                total += value if value == value else 0.0
                valid_count += value == value
            result[candidate, a] = (
                total if operation == _SUM else sign * maximum if valid_count else np.nan
            )
    return result


def _make_nan_reduction(reduce: Callable[..., Any], operation: int | None = None) -> Any:
    def method(self: PairwiseArray, axis: Any = None, *arguments: Any, **keywords: Any) -> Any:
        values = np.asarray(self)
        has_fast_path = (
            values.ndim == 3 and values.dtype == np.float64 and not (arguments or keywords)
        )
        if operation is not None and has_fast_path:
            if axis in (2, -1):
                return _reduce_rows(values, operation)
            if axis in ((1, 2), (-2, -1)):
                return _reduce_rows(values.reshape(len(values), 1, -1), operation)[:, 0]
        return reduce(values, axis, *arguments, **keywords)

    return method


class PairwiseArray(np.ndarray[Any, np.dtype[np.float64]]):
    """An array with NaN on the diagonal, which reductions skip. Arithmetic preserves the type."""

    min, max = _make_nan_reduction(np.fmin.reduce, _MIN), _make_nan_reduction(np.fmax.reduce, _MAX)
    argmin, argmax = _make_nan_reduction(np.nanargmin), _make_nan_reduction(np.nanargmax)
    sum, prod = _make_nan_reduction(np.nansum, _SUM), _make_nan_reduction(np.nanprod)
    mean, std, var = (
        _make_nan_reduction(np.nanmean),
        _make_nan_reduction(np.nanstd),
        _make_nan_reduction(np.nanvar),
    )
