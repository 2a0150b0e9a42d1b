"""The default method's partitions and criterion, for refits and alternatives of any method."""

from dataclasses import replace

import numpy as np

from partita.fitting import defaults
from partita.fitting.k_selection import choose_k
from partita_core.baseline import Baseline, ClusteringTask
from partita_core.data_view import DataView
from partita_core.evidence import Evidence
from partita_core.limits import MAX_CLUSTERS
from partita_core.method import MethodConfig, make_task
from partita_core.objective import Objective
from partita_core.scaled_table import ScaledTable
from partita_core.scorer import Scorer
from partita_numerics.arrays import Floats, Ints
from partita_numerics.size_bounds import SizeBounds
from partita_numerics.threads import limit_library_threads
from partita_registry.registry import resolve

_NONEMPTY = SizeBounds(1)


def find_density_modes(method: MethodConfig, scaled: ScaledTable) -> Evidence:
    """Return the default criterion's evidence for each k, from one upwards."""
    criterion, k_values = resolve(Objective, defaults.OBJECTIVE), range(1, MAX_CLUSTERS + 1)
    if method.has_explicit_bounds:  # They would exclude the natural number of modes.
        method = replace(method, min_cluster_size="auto", max_cluster_size=None)
    evidence = choose_k(
        method, scaled, k_values, criterion, lambda k: np.arange(k), lambda _: None
    )[1]
    assert evidence
    return evidence


def compute_default_partition(data: DataView, k: int) -> Ints:
    """Return the labels from which the default method would start."""
    with limit_library_threads():
        return resolve(Baseline, defaults.START).partition(_make_default_task(data, k))


def propose_default_partitions(
    data: DataView, k: int, bounds: SizeBounds = _NONEMPTY
) -> list[Ints]:
    """Return the default start's diverse candidates, without those that have an empty cluster."""
    with limit_library_threads():
        task = _make_default_task(data, k, bounds)
        candidates = resolve(Baseline, defaults.START).propose_partitions(task)
    return [labels for labels in candidates if np.bincount(labels, minlength=k).all()]


def compute_default_losses(data: DataView, k: int, partitions: list[Ints]) -> Floats:
    """Return the default objective's loss for each of `partitions`. Lower is better."""
    with limit_library_threads():
        return np.array(list(map(_make_default_task(data, k).loss, partitions)))


def _make_default_task(data: DataView, k: int, bounds: SizeBounds = _NONEMPTY) -> ClusteringTask:
    scorer = Scorer(resolve(Objective, defaults.OBJECTIVE), data, k)
    return make_task(scorer, bounds, np.random.default_rng(0))
