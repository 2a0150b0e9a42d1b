"""The fitted column-wise transform of the `auto` scaler."""

from enum import IntFlag
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partita_core.matrices import to_dense
from partita_numerics.arrays import Floats, Ints, as_read_only
from partita_numerics.kernels import rescale
from partita_plugins.scalers.column_scale import apply_soft_clip, apply_symlog
from partita_plugins.scalers.imputation import MixtureImputer


class Treatment(IntFlag):
    """Bit flags for the transforms applied to a column. Saved models store these values."""

    STANDARDIZED = 1
    LOGARITHM = 2
    FLAG = 4
    CATEGORY = 8
    INDICATOR = 16
    OUTLIERS = 32
    DOWN_WEIGHTED = 64
    UNRELATED = 128
    NEARLY_EMPTY = 256
    CONSTANT = 512
    REDUNDANT = 1024
    DERIVED = 2048
    ENCODED = 4096

    @classmethod
    def get_descriptions(cls) -> dict[Treatment, str]:
        return {
            cls.STANDARDIZED: "standardised",
            cls.LOGARITHM: "skewed, so standardised on a log scale",
            cls.FLAG: "used as a yes/no answer",
            cls.CATEGORY: "used as categories",
            cls.INDICATOR: "used together as one-hot categories",
            cls.ENCODED: "scaled as one column",
            cls.OUTLIERS: "outliers ignored",
            cls.DOWN_WEIGHTED: "given less weight, as unrelated to the other columns",
            cls.REDUNDANT: "given less weight, as redundant with other columns",
            cls.UNRELATED: "not used, as unrelated to the other columns",
            cls.DERIVED: "not used, as derived from other columns",
            cls.NEARLY_EMPTY: "not used, as nearly empty",
            cls.CONSTANT: "not used, as constant",
        }


class ColumnwiseTransform(NamedTuple):
    """Per-feature scaling, weighting and imputation.

    The field names are keys in saved models. Unless noted, an array has one entry per output
    feature.
    """

    sources: Ints
    """The index of the input feature."""
    blocks: Ints
    """Shape (n_features, 2): the input range of the column's indicators; zeros if numeric."""
    groups: Ints
    """Equal for the features that encode one categorical variable."""
    limits: Floats
    """Shape (2, n_features): values outside these limits are outliers."""
    knees: Floats
    """The linear threshold of the symlog transform; 0 for no transform."""
    shift: Floats
    scale: Floats
    weights: Floats
    prototypes: Floats
    """The arrays of the `MixtureImputer`."""
    treatments: Ints
    """The `Treatment` flags of each input column."""

    def select_features(self, X: Floats) -> Floats:
        """Return the used features, unscaled. A missing or unseen category gives NaN."""
        X = to_dense(X)  # One chunk of rows.
        values: Floats = X.take(self.sources, axis=1).astype(np.float64, copy=False)
        starts, stops = self.blocks.T
        if len(indicators := np.flatnonzero(stops)):
            prefix_sums = np.zeros((len(X), X.shape[1] + 1), np.int32)
            np.cumsum(X > 0, axis=1, out=prefix_sums[:, 1:])
            is_missing = prefix_sums[:, stops[indicators]] == prefix_sums[:, starts[indicators]]
            values[:, indicators] = np.where(is_missing, np.nan, values[:, indicators])
        return values

    def find_unknown_values(self, X: Floats) -> NDArray[np.bool_]:
        """Return a mask of the missing values and outliers, of shape (n_rows, n_features)."""
        values = self.select_features(X)
        is_unknown: NDArray[np.bool_] = ~((values >= self.limits[0]) & (values <= self.limits[1]))
        return is_unknown

    def standardize(self, values: Floats) -> Floats:
        """Return soft-clipped z-scores. NaN stays NaN, and outliers are clipped to `limits`."""
        if len(skewed := np.flatnonzero(self.knees)) or np.isfinite(self.limits).any():
            values = values.clip(*self.limits)
            values[:, skewed] = apply_symlog(values[:, skewed], self.knees[skewed])
        values = as_read_only(np.ascontiguousarray(values, np.float64))
        # The kernel checks no bounds, and the arrays may come from a model file.
        shift, scale = np.array([self.shift, self.scale], np.float64).reshape(2, values.shape[1])
        return apply_soft_clip(rescale(values, shift, scale))

    def transform(self, X: Floats) -> Floats:
        rows = self.standardize(self.select_features(X))
        if (self.weights != 1).any():
            rows *= self.weights
        if np.isnan(rows).any():
            incomplete = np.flatnonzero(np.isnan(rows).any(axis=1))
            rows[incomplete] = MixtureImputer(self.prototypes).impute(rows[incomplete])
        return rows
