"""The base class of the built-in indices of hard labels."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from partita_core.data_view import DataView
from partita_core.objective import Objective, Output
from partita_numerics.arrays import Floats, Ints
from partita_numerics.layouts import Precision, as_kernel_labels


@dataclass(frozen=True)
class IndexContext:
    """The data and the number of clusters, as returned by `LabelIndex.prepare`."""

    data: DataView
    k: int


class LabelIndex(Objective):
    """An index with one batched formula: float32 during the search, float64 for exact scores."""

    thread_safe = True

    @abstractmethod
    def compute_scores(self, prepared: Any, labels: Ints, precision: Precision) -> Floats:
        """Return the index of each row of `labels`, or NaN where it has fewer than two clusters."""

    def prepare(self, data: DataView, k: int) -> IndexContext:
        return IndexContext(data, k)

    def score(self, prepared: IndexContext, output: Output) -> float:
        labels = as_kernel_labels(output.labels[None])
        return float(self.compute_scores(prepared, labels, np.float64)[0])

    def score_batch(self, prepared: IndexContext, outputs: Output) -> Floats:
        return self.compute_scores(prepared, as_kernel_labels(outputs.labels), np.float32)
