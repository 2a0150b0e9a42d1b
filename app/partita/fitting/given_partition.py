"""Training from labels that are already known, in place of a method's `start`."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from partita_core.baseline import Baseline, ClusteringTask
from partita_core.data_view import DataView
from partita_core.method import MethodConfig
from partita_core.scaled_table import ScaledTable
from partita_core.training import ProgressCallback, TrainingResult, train
from partita_numerics.arrays import Ints
from partita_numerics.duplicates import hash_rows


class _GivenPartition(Baseline):
    """Returns stored labels, for the rows of a view or for a sample of them."""

    euclidean_only: ClassVar[bool] = False

    _data: DataView
    _labels: Ints

    def partition(self, task: ClusteringTask) -> Ints:
        return select_labels(self._data, self._labels, task.data)


def select_labels(data: DataView, labels: Ints, sample: DataView) -> Ints:
    """Return the `labels` of `data` for the rows of `sample`, or -1 for a row that it lacks."""
    if sample is data:
        return labels
    keys, inverse = np.unique(hash_rows(sample.X_native), return_inverse=True)
    all_keys = hash_rows(data.X_native)
    indices = np.searchsorted(keys, all_keys).clip(max=len(keys) - 1)
    is_sampled, selected = keys[indices] == all_keys, np.full(len(keys), -1)
    selected[indices[is_sampled]] = labels[is_sampled]
    return selected[inverse]


def train_from_labels(
    method: MethodConfig,
    scaled: ScaledTable,
    labels: Ints,
    seed: int,
    progress: ProgressCallback | None = None,
    view: DataView | None = None,
) -> TrainingResult:
    """Train `method` from the consecutive `labels` of `view`, which by default has all rows."""
    start = _GivenPartition()
    start._data, start._labels = view or scaled.view, labels
    k, rng = int(labels.max()) + 1, np.random.default_rng(seed)
    return train(replace(method, start=start), scaled, k, rng, progress)
