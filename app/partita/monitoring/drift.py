"""Per-row prediction details, and data drift detection over batches of rows."""

import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.stats import chi2_contingency

from partita.monitoring.training_reference import (
    BIN_COUNT,
    INLIER_FRACTION,
    compute_anomaly_scores,
    get_reference,
)
from partita_core.dataset import Column, get_column_indices
from partita_core.errors import format_names
from partita_core.matrices import is_sparse
from partita_core.model import FittedModel
from partita_numerics.arrays import Floats

_MAX_ROWS_PER_BATCH = 2_000
_PSI_THRESHOLD = 0.25  # The conventional population stability index of a major shift.
_SIGNIFICANCE_LEVEL = 0.001
_ANOMALY_RATE_THRESHOLD = 0.1


class PredictionDetails(NamedTuple):
    """The columns of `predict(details=True)`."""

    cluster: NDArray[Any]
    """The cluster ID."""
    confidence: Floats
    """The membership probability of the predicted cluster."""
    strangeness: Floats
    """The anomaly score, which is at most 1 for 99% of the training rows."""


def predict_details(model: FittedModel, X: Floats) -> PredictionDetails:
    """Return each row's cluster, membership probability and anomaly score."""
    memberships = model.predict_proba(X)
    return PredictionDetails(
        model.get_ids(memberships.argmax(axis=1)),
        memberships.max(axis=1),
        compute_anomaly_scores(model, X),
    )


class DriftCounts(NamedTuple):
    """The statistics of some rows. Those of disjoint batches can be added field by field."""

    histograms: Floats
    row_count: int = 0
    sampled_count: int = 0
    anomaly_count: float = 0.0


class DriftDetector:
    """Accumulates histograms of new rows, and compares them with the training reference.

    Drift requires both a large effect and statistical significance, so that neither very small
    nor very large tables cause false positives.
    """

    def __init__(self, model: FittedModel) -> None:
        self._model, self._reference = model, get_reference(model)
        self.counts = DriftCounts(np.zeros(self._reference.counts.shape))

    def add(self, X: Floats) -> None:
        """Add a batch of unscaled rows. A large batch is subsampled and reweighted."""
        if X.shape[0] == 0:
            return
        rows = X[:: X.shape[0] // _MAX_ROWS_PER_BATCH + 1]
        weight = X.shape[0] / rows.shape[0]
        anomaly_count = (compute_anomaly_scores(self._model, rows) > 1).sum()
        histograms = (
            self._reference.compute_histograms(rows)
            if len(self.counts.histograms) and not is_sparse(rows)
            else np.zeros_like(self.counts.histograms)
        )
        self.add_counts(
            DriftCounts(weight * histograms, X.shape[0], rows.shape[0], weight * anomaly_count)
        )

    def add_counts(self, counts: DriftCounts) -> None:
        """Add the statistics of a batch, or the `counts` of another detector of this model."""
        self.counts = DriftCounts._make(map(operator.add, self.counts, counts, strict=True))

    def get_warning(self) -> str | None:
        """Return a description of the drift in the rows added so far, or None."""
        if not self.counts.row_count:
            return None
        findings, drifted = [], self._describe_drifted_columns()
        anomaly_rate = self.counts.anomaly_count / self.counts.row_count
        if drifted:
            findings.append(f"in {format_names(drifted)}")
        training_counts = self._reference.n_rows * np.array([1 - INLIER_FRACTION, INLIER_FRACTION])
        new_counts = self.counts.sampled_count * np.array([anomaly_rate, 1 - anomaly_rate])
        if (
            anomaly_rate >= _ANOMALY_RATE_THRESHOLD
            and _compute_p_value(training_counts, new_counts) < _SIGNIFICANCE_LEVEL
        ):
            findings.append(f"{anomaly_rate:.0%} of the rows are anomalous")
        if not findings:
            return None
        return (
            f"The data have drifted from the training data: {'; '.join(findings)}. "
            "Check the columns' units, or fit again."
        )

    def _describe_drifted_columns(self) -> list[str]:
        if not self.counts.histograms.any():
            return []
        columns, drifted = self._model.scaling.columns, []
        starts = np.flatnonzero(np.diff(get_column_indices(columns))) + 1
        tables = (
            self._reference.counts,
            self.counts.histograms * self.counts.sampled_count / self.counts.row_count,
        )
        for column, *histograms in zip(
            columns, *(np.split(counts, starts) for counts in tables), strict=True
        ):
            if column.name in self._model.scaling.unused_columns:
                continue
            if column.categories:
                histograms = [_count_categories(counts)[None] for counts in histograms]
            # An encoded column is represented by its most shifted feature.
            pairs = list(zip(*histograms, strict=True))
            reference, current = max(pairs, key=lambda pair: _compute_psi(*pair))
            psi, level = _compute_psi(reference, current), _SIGNIFICANCE_LEVEL / len(pairs)
            if psi > _PSI_THRESHOLD and _compute_p_value(reference, current) < level / len(columns):
                description = _describe_shift(reference, current, column)
                drifted.append((psi, f"{column.name} ({description})"))
        return [text for _, text in sorted(drifted, reverse=True)]


def _count_categories(counts: Floats) -> Floats:
    """Return the row count of each category, followed by that of missing or new categories."""
    ones = counts[:, BIN_COUNT - 2]
    return np.append(ones, max(counts[0].sum() - ones.sum(), 0))


def _compute_psi(reference: Floats, current: Floats) -> float:
    """Return the population stability index of two histograms."""
    reference_fractions, current_fractions = (
        counts / counts.sum() + 1e-3 for counts in (reference, current)
    )
    return float(
        (current_fractions - reference_fractions) @ np.log(current_fractions / reference_fractions)
    )


def _compute_p_value(reference: Floats, current: Floats) -> float:
    """Return the G-test's p-value for the hypothesis that both histograms share a distribution."""

    table = np.array([reference, current])[:, reference + current > 1e-9]
    return float(chi2_contingency(table, correction=False, lambda_="log-likelihood").pvalue)


def _describe_shift(reference: Floats, current: Floats, column: Column) -> str:
    is_numeric = column.categories is None
    change = current / current.sum() - reference / reference.sum()
    if abs(change[-1]) >= abs(change).sum() / 3:
        missing_kind = "missing" if is_numeric else "missing or new"
        return f"{'more' if change[-1] > 0 else 'less'} often {missing_kind}"
    if column.is_encoded:
        return "different distribution"
    if not is_numeric:
        return "different proportions"
    cdf_differences = np.cumsum(change[:-1])
    higher, lower = -cdf_differences.min(), cdf_differences.max()
    if max(higher, lower) < 2 * min(higher, lower):
        return "different spread"
    return "higher" if higher > lower else "lower"
