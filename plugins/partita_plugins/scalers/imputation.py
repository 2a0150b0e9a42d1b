"""Imputes missing values as their conditional expectation under a Gaussian mixture."""

from typing import NamedTuple, Self

import numpy as np

from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_numerics.arrays import Floats
from partita_numerics.kmeans import fit_kmeans
from partita_numerics.resampling import count_duplicates

_MAX_PROTOTYPES = 32
_ROWS_PER_PROTOTYPE = 15
_MIN_KNOWN_VALUES = 3  # In one column of one prototype.
_PRIOR_ROWS = 5  # The weight of the pooled variance in that of each prototype.
_VARIANCE_FLOOR = 0.01
_EM_ITERATIONS = 4


class MixtureImputer(NamedTuple):
    """A Gaussian mixture with diagonal covariances, whose components are called prototypes."""

    arrays: Floats
    """Shape (3, n_prototypes, n_features): the means, the variances and broadcast row counts."""

    @classmethod
    def fit(cls, rows: Floats, has_copies: bool = False) -> Self:
        """Fit by expectation-maximization, excluding missing values (NaN) from every sum.

        With `has_copies`, equal rows count once toward the minimum row count of a stored mean.
        """
        row_fractions = 1 / count_duplicates(rows)[:, None] if has_copies else 1
        is_known = ~np.isnan(rows)
        values = np.where(is_known, rows, 0)
        prototype_count = min(_MAX_PROTOTYPES, len(rows) // _ROWS_PER_PROTOTYPE + 1)
        labels = fit_kmeans(
            values, np.ones(len(rows)), prototype_count, np.random.default_rng(0), 1, steps=5
        )[0]
        responsibilities = (labels[:, None] == np.arange(prototype_count)).astype(float)
        for _ in range(1 if is_known.all() else _EM_ITERATIONS):
            is_large_enough = (responsibilities * row_fractions).sum(axis=0) >= MIN_ANONYMOUS_ROWS
            responsibilities = (
                responsibilities[:, is_large_enough]
                if is_large_enough.any()
                else np.ones((len(rows), 1))
            )
            # A pseudocount shrinks the mean to zero where a prototype has too few known values.
            known_counts = responsibilities.T @ is_known
            is_summary = (responsibilities * row_fractions).T @ is_known >= _MIN_KNOWN_VALUES
            mass = known_counts * is_summary + 0.1
            means = responsibilities.T @ values * is_summary / mass
            scatter = responsibilities.T @ values**2 * is_summary - mass * means**2
            pooled = scatter.sum(axis=0) / mass.sum(axis=0)
            variances = (scatter + _PRIOR_ROWS * pooled) / (mass + _PRIOR_ROWS) + _VARIANCE_FLOOR
            sizes = np.broadcast_to(responsibilities.sum(axis=0)[:, None], means.shape)
            # Round: exact means and the table's mean could disclose a row outside all prototypes.
            fitted = cls(np.stack([means.round(1), np.sqrt(variances).round(1) ** 2, sizes]))
            responsibilities = fitted._compute_responsibilities(values, is_known)
        return fitted

    def impute(self, rows: Floats) -> Floats:
        """Return `rows` with each NaN replaced by its conditional expectation."""
        is_known = ~np.isnan(rows)
        return np.where(
            is_known,
            rows,
            self._compute_responsibilities(np.where(is_known, rows, 0), is_known) @ self.arrays[0],
        )

    def _compute_responsibilities(self, values: Floats, is_known: np.ndarray) -> Floats:
        means, variances, sizes = self.arrays
        deviances = (
            values**2 @ (1 / variances).T
            - 2 * values @ (means / variances).T
            + is_known @ (means**2 / variances + np.log(variances)).T
        )
        likelihoods = sizes[:, 0] * np.exp((deviances.min(axis=1, keepdims=True) - deviances) / 2)
        responsibilities: Floats = likelihoods / likelihoods.sum(axis=1, keepdims=True)
        return responsibilities
