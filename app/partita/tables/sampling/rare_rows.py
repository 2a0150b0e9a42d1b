"""Finds the rows that a uniform sample would miss: those of rare categories and outlier groups.

A pilot sample from the first pass shows what is common. The second pass collects the rest.
"""

from collections.abc import Mapping

import numpy as np

from partita.tables.reader.number_parser import NumberParser, read_numbers
from partita.tables.rows import Block
from partita.tables.sampling.reservoir import HashedRows, Reservoir
from partita.tables.sampling.row_hashes import hash_rows
from partita_numerics.arrays import Floats
from partita_numerics.outlier_distances import (
    PILOT_ROWS,
    compute_nearest_squares,
    compute_outlier_threshold,
    find_isolated_groups,
    fit_pilot_centers,
)
from partita_numerics.threads import split_range

MAX_STRATUM_ROWS = 20
"""The sample has up to this many rows of each rare category and outlier group."""

_MAX_OUTLIER_ROWS = 10_000
_MAX_DEVIATIONS = 1e6  # Standardized values are clipped here, so that their squares fit float32.
_TILE_ROWS = 4_096


class RareCategories:
    """Collects the rows of each value of one column whose estimated row count is low.

    `pilot` has the estimated counts. A column with over `max_values` such values is skipped.
    """

    def __init__(
        self, column: Mapping[int, str], pilot: HashedRows, min_count: float, max_values: int
    ) -> None:
        self._column, self._reservoir = column, Reservoir(MAX_STRATUM_ROWS, max_values)
        values, codes = np.unique(hash_rows(pilot.block, column), return_inverse=True)
        self._common_values = values[np.bincount(codes, pilot.counts) >= min_count]

    def add(self, rows: HashedRows) -> None:
        if self._reservoir.max_key >= 0:
            values = hash_rows(rows.block, self._column)
            is_rare = np.isin(values, self._common_values, invert=True)
            self._reservoir.add(rows._replace(strata=values), is_rare)

    def get_strata(self) -> HashedRows:
        """Return the rows, sorted by stratum and key."""
        return self._reservoir.compact()


class OutlierGroups:
    """Collects the rows that are far from all of `pilot` in the columns of `parsers`."""

    def __init__(self, parsers: list[NumberParser], pilot: HashedRows, max_rows: int) -> None:
        self._parsers, self._reservoir = parsers, Reservoir(min(max_rows, _MAX_OUTLIER_ROWS))
        values = read_numbers(pilot.block, parsers)
        values[np.isinf(values)] = np.nan
        low, self._medians, high = np.nanquantile(values, [0.01, 0.5, 0.99], axis=0)
        ranges = np.where(high > low, high - low, np.nanmax(values, 0) - np.nanmin(values, 0))
        self._factors = 1 / np.where(ranges > 0, ranges, np.inf)
        rows = self._standardize(values).astype(np.float64)
        self._centers = fit_pilot_centers(rows[:PILOT_ROWS], np.random.default_rng(0))
        threshold = compute_outlier_threshold(compute_nearest_squares(rows, self._centers))
        self._threshold = max(threshold, 1e-3)  # The centers can equal all rows of discrete data.

    def add(self, rows: HashedRows) -> None:
        values, centers = read_numbers(rows.block, self._parsers), self._centers.astype(np.float32)
        squares = [
            compute_nearest_squares(self._standardize(values[tile]), centers)
            for tile in split_range(len(values), len(values) // _TILE_ROWS)
        ]
        self._reservoir.add(rows, np.concatenate(squares) > self._threshold)

    def get_strata(self) -> HashedRows:
        """Return the rows of the isolated groups, sorted by stratum and key."""
        rows = self._reservoir.compact()
        _, first, inverse = np.unique(rows.keys, return_index=True, return_inverse=True)
        if not len(first):
            return rows
        outliers = self._read_rows(rows.block.take(first))
        groups = find_isolated_groups(outliers, self._centers, self._threshold)[inverse]
        order = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
        return rows._replace(strata=groups.astype(np.uint64)).take(order)

    def _read_rows(self, block: Block) -> Floats:
        return self._standardize(read_numbers(block, self._parsers)).astype(np.float64)

    def _standardize(self, values: Floats) -> Floats:
        """Return float32 rows in which a missing value is the median."""
        with np.errstate(over="ignore", invalid="ignore"):
            rows: Floats = ((values - self._medians) * self._factors).astype(np.float32)
        if not -_MAX_DEVIATIONS < rows.min() <= rows.max() < _MAX_DEVIATIONS:
            rows = np.nan_to_num(rows).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        return rows
