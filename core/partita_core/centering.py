"""Column means and standard deviations at any magnitude, and the normalization of rows."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from partita_core.errors import InputError
from partita_numerics.arrays import Floats, as_read_only
lazy from partita_numerics.kernels import compute_column_moments, rescale


@dataclass(frozen=True)
class Centering:
    """Maps scaled rows to network inputs, (X - shift) / scale, which have a magnitude near one."""

    shift: Floats
    scale: Floats

    @classmethod
    def fit(cls, X: Floats) -> Self:
        """Fit the means and one power of two for all columns, which preserves the geometry."""
        mean, std = compute_mean_and_std(X)
        pooled_std = math.hypot(*std.tolist()) / math.sqrt(len(mean))
        return cls(mean, np.full_like(std, 2.0 ** round(math.log2(pooled_std or 1))))

    @classmethod
    def identity(cls, feature_count: int) -> Self:
        """Return the centering that leaves rows unchanged."""
        return cls(np.zeros(feature_count), np.ones(feature_count))

    @property
    def is_identity(self) -> bool:
        """Whether the centering leaves rows unchanged."""
        return not self.shift.any() and bool((self.scale == 1).all())

    def __call__(self, X: Floats) -> Floats:
        X = np.ascontiguousarray(X, np.float64)
        return X if self.is_identity else rescale(as_read_only(X), self.shift, self.scale)


def compute_mean_and_std(X: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation. Raise InputError if X is not finite."""
    mean, std = compute_column_moments(as_read_only(np.ascontiguousarray(X, np.float64)))
    if not all(1e-140 < value < 1e140 for value in std.tolist()):
        reject_values(X, np.argwhere(~np.isfinite(X)))
        # The squares may have overflowed or underflowed, so rescale those columns and repeat.
        is_extreme = ~((std > 1e-140) & (std < 1e140))
        columns = X.compress(is_extreme, axis=1).astype(np.float64)
        scales = 2.0 ** np.frexp(np.abs(columns).max(axis=0))[1].clip(-999, 999)
        if scales.max() > 1e290:
            raise InputError("The data contain values too large for float64 sums. Rescale them.")
        moments = compute_column_moments(as_read_only(columns / scales))
        mean[is_extreme], std[is_extreme] = scales * np.array(moments)
    return mean, std


def reject_values(X: Floats, indices: np.ndarray) -> None:
    """Raise InputError for the first (row, column) pair in `indices`, if there is one."""
    if len(indices):
        row, column = indices[0]
        raise InputError(
            f"The data contain {'NaN' if np.isnan(X[row, column]) else 'infinity'}, first at row "
            f"{row}, column {column} (counting from 0). Impute or drop such values."
        )
