"""The configuration of a method: its components and its training limits."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from partita_core.architecture import Architecture
from partita_core.baseline import Baseline, ClusteringTask, EvaluationCounter
from partita_core.data_view import DataView
from partita_core.encoder import Encoder
from partita_core.errors import InputError
from partita_core.limits import MAX_CLUSTERS, require_within
from partita_core.metric import EUCLIDEAN, Metric
from partita_core.objective import Objective
from partita_core.optimizer import Optimizer
from partita_core.scaler import Scaler
from partita_core.scorer import Scorer, score_labels
from partita_core.size_limits import (
    compute_k_range,
    require_feasible,
    require_size,
    to_row_count,
)
from partita_numerics.arrays import Ints
from partita_numerics.size_bounds import SizeBounds

type EncoderChoices = tuple[tuple[str, Encoder | None], ...]
"""Pairs of a column reference and its encoder, or None for no encoder."""

_LOOSE_SIZE = 0.2  # Relative to the mean cluster size.


def require_count(name: str, value: object, minimum: int, *alternatives: object) -> None:
    """Raise InputError unless `value` is an integer of at least `minimum`, or an alternative."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    is_alternative = isinstance(value, str | None) and value in alternatives
    if not (int(value) >= minimum if is_integer else is_alternative):  # type: ignore[call-overload]
        choices = "".join(f" or {alternative!r}" for alternative in alternatives)
        raise InputError(f"{name} must be an integer >= {minimum}{choices}, not {value!r}.")


@dataclass(frozen=True)
class MethodConfig:
    """The components and the limits that define a clustering method."""

    objective: Objective
    optimizer: Optimizer
    architecture: Architecture
    scaler: Scaler
    start: Baseline | None
    """None starts from random weights."""
    budget: int
    patience: int | None
    """Steps without improvement before stopping, where `may_stop` allows it."""
    min_cluster_size: float | Literal["auto"] = "auto"
    max_rows: int | Literal["auto"] | None = "auto"
    search: Literal["hybrid", "pure"] = "pure"
    """Whether the loop adds restarts and label moves to the optimizer, or runs it alone."""
    metric: Metric = EUCLIDEAN
    max_cluster_size: float | None = None
    """Like `min_cluster_size`, a row count if it is an integer, and otherwise a fraction."""
    encoders: EncoderChoices = ()
    """The encoders that were chosen for columns, which the reader applies."""

    def __post_init__(self) -> None:
        for component in filter(None, [self.objective, self.start]):
            self.metric.require_support(component)
        require_count("budget", self.budget, 1)
        require_size("min_cluster_size", self.min_cluster_size, 0, "auto")
        require_size("max_cluster_size", self.max_cluster_size, 1, None)
        require_count("max_rows", self.max_rows, 2, "auto", None)

    def __getstate__(self) -> dict[str, Any]:
        """Omit unset fields, since the identity of a study's run is a digest of this state."""
        state = vars(self).copy()
        if self.max_cluster_size is None:
            state.pop("max_cluster_size", None)
        if not self.encoders:
            state.pop("encoders", None)
        return state

    @property
    def has_explicit_bounds(self) -> bool:
        return self.min_cluster_size != "auto" or self.max_cluster_size is not None

    def compute_size_bounds(self, n_rows: int, k: int) -> SizeBounds:
        """Return the bounds in rows. If they have a maximum, training starts within them.

        The default minimum, or one far below n / k, only excludes degenerate partitions. It gets
        no maximum, and is left to the search.
        """
        if self.min_cluster_size == "auto":
            min_size = math.ceil(round(self.objective.floor_share * n_rows / k, 9))
        else:
            min_size = to_row_count(self.min_cluster_size, n_rows, math.ceil)
        # An index's values for different cluster counts are not comparable, so none may be empty.
        min_size = max(min_size, int(self.objective.needs == "labels" or self.search == "hybrid"))
        is_loose = self.min_cluster_size == "auto" or min_size <= max(_LOOSE_SIZE * n_rows / k, 1)
        if is_loose and self.max_cluster_size is None:
            return SizeBounds(min_size)
        max_size = to_row_count(self.max_cluster_size or n_rows, n_rows, math.floor)
        return SizeBounds(min_size, min(max_size, n_rows))

    def compute_k_range(self, data: DataView) -> range:
        """Return the numbers of clusters that the explicit size bounds allow."""
        bounds = self.compute_size_bounds(data.n_rows, 1)
        is_automatic = self.min_cluster_size == "auto"
        return compute_k_range(data, bounds._replace(min_size=1) if is_automatic else bounds)

    def may_stop(self, violation: int) -> bool:
        """Return whether early stopping applies to a run whose best candidate has `violation`."""
        return not violation or self.min_cluster_size == "auto" or bool(self.max_cluster_size)

    def get_training_view(self, data: DataView) -> DataView:
        """Return `data` or, above `max_rows` rows, a sample of it."""
        limit = (
            self.metric.limit_rows(self.objective.max_rows)
            if self.max_rows == "auto"
            else self.max_rows
        )
        return self.objective.get_training_view(data, limit)

    def check(self, data: DataView, k: int) -> None:
        """Raise InputError if `data` cannot be split into `k` clusters under these limits."""
        require_count("n_clusters", k, 1)
        require_within(MAX_CLUSTERS, k, "clusters")
        if (distinct_count := data.shared(DataView.count_distinct_rows, k)) < k:
            raise InputError(
                f"n_clusters={k} needs {k} distinct rows, but the data have {distinct_count} "
                f"(n_samples={data.n_rows}). Choose n_clusters from 1 to {distinct_count}."
            )
        if self.get_training_view(data).shared(DataView.count_distinct_rows, k) < k:
            raise InputError(
                f"The training sample has fewer than {k} distinct rows. Raise max_rows, or set it "
                "to None."
            )
        bounds = self.compute_size_bounds(data.n_rows, k)
        require_feasible(data, k, bounds, self.min_cluster_size, self.max_cluster_size)


def make_task(
    scorer: Scorer,
    size_bounds: SizeBounds,
    rng: np.random.Generator,
    counter: EvaluationCounter | None = None,
) -> ClusteringTask:
    """Return the task that baselines and architectures receive."""
    objective, data, k = scorer.objective, scorer.data, scorer.k
    counter = counter or EvaluationCounter()

    def compute_loss(labels: Ints) -> float:
        if labels.shape != (data.n_rows,) or labels.max() >= k:
            raise InputError(f"task.loss needs one label per row, from 0 to {k - 1} or -1 (noise).")
        counter.count += 1
        has_noise = labels.min() < 0
        score = (
            score_labels(objective, data, labels) if has_noise else scorer.score_partition(labels)
        )
        return scorer.compute_loss(score, labels, size_bounds)[0]

    min_size, max_size = size_bounds
    return ClusteringTask(data, k, rng, min_size, compute_loss, objective, counter, max_size)
