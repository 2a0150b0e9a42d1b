"""The metric of a run: a built-in distance between rows, or a user's function."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy from scipy.spatial.distance import cdist, pdist, squareform

from partita_core.dataset import Table, get_feature_slices
from partita_core.descriptions import describe_object
from partita_core.errors import InputError, format_suggestion
from partita_core.weighting import compute_emphasis
from partita_numerics.arrays import Floats

METRIC_NAMES = ("euclidean", "manhattan", "cosine", "gower")
MAX_FUNCTION_ROWS = 2_000  # All their pairs take two million calls.
_MAX_BRUTE_FORCE_ROWS = 10_000  # Only Euclidean distance has a k-d tree.
_ADVICE = {
    "objective": "silhouette, dunn and ncut take any metric, as does an index whose parameters "
    "are (distances, labels) or (neighbors, labels).",
    "baseline": "auto, mst and spectral take any metric.",
}


@dataclass(frozen=True)
class Metric:
    """A distance between rows. Metrics are equal if their names are."""

    name: str
    """One of `METRIC_NAMES`, "precomputed", or a description of `function` with its digest."""
    function: Callable[[Floats, Floats], float] | None = field(default=None, compare=False)

    @property
    def is_euclidean(self) -> bool:
        """Whether every component supports the metric."""
        return self.name == "euclidean"

    def limit_rows(self, max_rows: int | None) -> int | None:
        """Return an objective's `max_rows`, lowered to what the metric handles in seconds."""
        if self.is_euclidean:
            return max_rows
        limit = MAX_FUNCTION_ROWS if self.function else _MAX_BRUTE_FORCE_ROWS
        return min(max_rows or limit, limit)

    def qualify(self, name: str) -> str:
        """Return the `name` of an index or a method, followed by the metric unless Euclidean."""
        return name if self.is_euclidean else f"{name}, metric={self.name}"

    def is_supported(self, component: Any) -> bool:
        """Return whether `component`, an objective or a baseline, is defined for the metric."""
        return self.is_euclidean or not component.euclidean_only

    def require_support(self, component: Any) -> None:
        """Raise InputError if `component`, an objective or a baseline, is Euclidean-only."""
        if not self.is_supported(component):
            raise InputError(
                f"The {component.kind} {component.to_spec()} is defined only for Euclidean "
                f"distance, not for metric={self.name}. {_ADVICE[component.kind]}"
            )

    def call_function(self, rows: Floats, columns: Floats | None = None) -> Floats:
        """Return `function` of each of `rows` and `columns`, or once of each pair of `rows`."""

        def compute_distance(first: Floats, second: Floats) -> float:
            value = self.function(first, second)  # type: ignore[misc]
            try:
                if 0 <= (distance := float(value)) < np.inf:
                    return distance
            except TypeError, ValueError:
                pass
            raise InputError(
                f"The metric {self.name} must return one finite number >= 0, not {value!r:.80}."
            )

        if columns is None:
            return np.asarray(squareform(pdist(rows, compute_distance)))
        return np.asarray(cdist(rows, columns, compute_distance))


EUCLIDEAN, PRECOMPUTED = Metric("euclidean"), Metric("precomputed")


def resolve_metric(metric: Any) -> Metric:
    """Return the metric for a name in `METRIC_NAMES` or a function of two rows."""
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        return Metric(str(describe_object(metric)), metric)
    name = metric.strip().lower() if isinstance(metric, str) else ""
    if name in METRIC_NAMES:
        return Metric(name)
    advice = format_suggestion(name, METRIC_NAMES)
    if name == PRECOMPUTED.name:
        advice = " A network needs features, so only partita.score takes precomputed distances."
    elif name.startswith("<"):
        advice = " A saved model does not contain the function. Pass it with set_params(metric=)."
    raise InputError(
        f"metric must be {', '.join(METRIC_NAMES)} or a function of two rows, "
        f"not {metric!r:.80}.{advice}"
    )


def to_unit_vectors(X: Floats) -> Floats:
    """Return rows of length 1. Zero rows get a direction that is orthogonal to all others."""
    # Divide by the largest magnitude first, so that the norm cannot overflow.
    rows = X / np.maximum(np.abs(X).max(axis=1, keepdims=True), np.finfo(float).tiny)
    if (is_zero := ~rows.any(axis=1)).any():
        rows = np.column_stack([rows, is_zero])
    unit_vectors: Floats = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return unit_vectors


def encode_gower(table: Table) -> Floats:
    """Return one value per source column: a number over its range, a category's code, or NaN.

    With unequal feature weights, each row ends with the weights of these columns.
    """
    if encoded_names := [column.name for column in table.columns if column.is_encoded]:
        raise InputError(
            f"metric=gower is defined for numbers and categories, but the column "
            f"{encoded_names[0]!r} has an encoder. Set its encoder to none, drop the column, "
            "or use another metric."
        )
    codes = list(table.category_codes.items())
    numbers: list[tuple[str, Floats]] = []
    slices = get_feature_slices(table.columns)
    for (name, categories), features in zip(table.columns, slices, strict=True):
        values = table.X[:, features].astype(np.float64)
        if categories is None:
            shifted = values[:, 0] - np.fmin.reduce(values[:, 0])
            numbers.append((name, shifted / (np.fmax.reduce(shifted) or 1)))
        elif name not in table.category_codes:
            codes.append((name, np.where(values.any(axis=1), values.argmax(axis=1), -1)))
    columns = [*numbers, *((name, np.where(code < 0, np.nan, code)) for name, code in codes)]
    weights = np.array([(table.feature_weights or {}).get(name, 1.0) for name, _ in columns])
    encoded = np.column_stack([columns[j][1] for j in np.flatnonzero(weights)])
    weights = weights[weights > 0] / weights.max()
    if (is_empty := np.isnan(encoded).all(axis=1)).any():
        # A column that only empty rows have, so that each is at distance 0 from itself.
        encoded = np.column_stack([encoded, np.where(is_empty, 0, np.nan)])
        weights = np.append(weights, 1)
    if compute_emphasis(table):
        return np.hstack([encoded, np.broadcast_to(weights, encoded.shape)])
    return encoded
