"""The features of a statement: clipped numbers, and indicators of categories and missing values."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from partita.interpretation.number_format import find_shortest_decimal
from partita.sql.sample import MAX_FEATURES, SourceColumn
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_numerics.arrays import Floats

_KNOT_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_QUANTILE_MARGIN = 0.03  # A constant is the shortest decimal within this distance of its quantile.


class ClippedNumber(NamedTuple):
    """A numeric column within bounds. A sum over several lower bounds is piecewise linear."""

    column: int
    low: float
    high: float
    fill: float
    """The value that replaces a missing one, before clipping."""
    is_knot: bool = False
    """Whether `low` lies among the data, and not below them."""

    def compute_values(self, values: Floats) -> Floats:
        return np.nan_to_num(values[:, self.column], nan=self.fill).clip(self.low, self.high)


class Indicator(NamedTuple):
    """1 if a column has the category with the index `code` or, for None, if it is missing."""

    column: int
    code: int | None

    def compute_values(self, values: Floats) -> Floats:
        column = values[:, self.column]
        return np.asarray(np.isnan(column) if self.code is None else column == self.code, float)


type Feature = ClippedNumber | Indicator


def list_features(sources: list[SourceColumn], values: Floats) -> list[Feature]:
    """Return the candidate features for the rows `values`. A wide table gets no knots."""
    features: list[Feature] = []
    for j, source in enumerate(sources):
        known = np.sort(values[~np.isnan(values[:, j]), j])
        if source.column.categories is not None:
            features += [Indicator(j, int(code)) for code in np.unique(known)]
        elif numbers := _list_clipped_numbers(j, known):
            features += [*numbers, Indicator(j, None)]
    if len(features) <= MAX_FEATURES:
        return features
    return [
        f for f in features if (f.code is not None if isinstance(f, Indicator) else not f.is_knot)
    ]


def list_thresholds(values: Floats, count: int) -> Floats:
    """Return at most `count` ascending short decimals that lie between quantiles of `values`."""
    quantiles = np.unique(values)
    if len(quantiles) > count:
        quantiles = np.unique(np.quantile(values, np.linspace(0, 1, count + 1), method="nearest"))
    return np.array([find_shortest_decimal(*pair) for pair in pairwise(quantiles.tolist())])


def _list_clipped_numbers(column: int, known: Floats) -> list[ClippedNumber]:
    """Return the features for the sorted values `known`. No constant depends on its extremes."""
    inner = known[MIN_ANONYMOUS_ROWS - 1 : 1 - MIN_ANONYMOUS_ROWS]
    if not len(inner) or (span := float(inner[-1] - inner[0])) == 0:
        return []
    low = find_shortest_decimal(float(inner[0]) - 2 * span, float(inner[0]) - span / 2)
    high = find_shortest_decimal(float(inner[-1]) + span / 2, float(inner[-1]) + 2 * span)
    low = max(low, 0.0) if known[0] >= 0 else low
    fill = _round_quantile(inner, 0.5, span)
    knots = sorted({_round_quantile(inner, level, span) for level in _KNOT_QUANTILES})
    return [ClippedNumber(column, low, high, fill)] + [
        ClippedNumber(column, knot, high, fill, is_knot=True)
        for knot in knots
        if known[0] < knot < known[-1]
    ]


def _round_quantile(values: Floats, level: float, span: float) -> float:
    low, high = np.quantile(values, [level - _QUANTILE_MARGIN, level + _QUANTILE_MARGIN]).tolist()
    return find_shortest_decimal(low, max(high, low + span / 1e4))
