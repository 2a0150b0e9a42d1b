"""A table's feature weights as a scaler receives them, and their effect on any scaler."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partita_core.dataset import Table, get_column_indices
from partita_numerics.arrays import Floats, Ints
from partita_numerics.row_sampling import RowSampler


class Weighting(NamedTuple):
    """What the user's weights require of a scaler. Arrays have one entry per input feature."""

    factors: Floats
    """The positive factor on each standardized feature. Their mean square over the columns is 1.

    The features of an encoded column share its factor: each is divided by the root of their count.
    """
    is_required: NDArray[np.bool_]
    """Whether the user named the feature's column, which must then not be dropped as irrelevant."""
    has_copies: bool = False
    """Whether sample weights repeated rows. Equal rows then count once toward privacy limits."""
    row_sampler: RowSampler | None = None
    """The sampler of the table's rows, whose sorting the scaler may reuse."""

    @classmethod
    def make_uniform(cls, feature_count: int) -> Weighting:
        """Return the weighting of a table without weights."""
        return cls(np.ones(feature_count), np.zeros(feature_count, bool))

    @classmethod
    def from_table(cls, table: Table) -> Weighting:
        """Return the weighting of `table`. A column of weight 0 is zeroed instead of scaled."""
        weights, names = table.get_column_weights(), [column.name for column in table.columns]
        factors = np.array([weights.get(name, 1) for name in names], float)
        factors = np.where(factors > 0, factors / np.sqrt(np.mean(factors[factors > 0] ** 2)), 1)
        is_required = np.array([bool(weights.get(name)) for name in names])
        factors /= np.sqrt([column.width if column.is_encoded else 1 for column in table.columns])
        indices = get_column_indices(table.columns)
        return cls(factors.round(14)[indices], is_required[indices], table.has_copies)


def compute_emphasis(table: Table) -> float:
    """Return the fraction of the variance that the weights move between columns, from 0 to 1."""
    weights = table.get_column_weights()
    if not weights:
        return 0.0
    factors = np.array([weights.get(column.name, 1) for column in table.columns], float)
    variances = (factors[factors > 0] / factors.max()) ** 2
    return float(np.abs(variances - variances.mean()).sum() / variances.sum() / 2)


def locate_factors(
    transform: Callable[[Floats], Floats], rows: Floats, factors: Floats
) -> Floats | None:
    """Return the factor of each output feature, or None if one mixes differently weighted columns.

    The columns of each weight are shuffled among `rows`, to find the outputs that depend on them.
    """
    reference = transform(rows)
    output_factors = np.full(reference.shape[1], np.nan)
    for factor in np.unique(factors):
        features: Ints = np.flatnonzero(factors == factor)
        shuffled = rows.copy()
        shuffled[:, features] = np.roll(rows[:, features], 1, axis=0)
        is_dependent = ~np.isclose(transform(shuffled), reference, 1e-9, 0).all(axis=0)
        if not np.isnan(output_factors[is_dependent]).all():
            return None
        output_factors[is_dependent] = factor
    return np.where(np.isnan(output_factors), 1.0, output_factors)
