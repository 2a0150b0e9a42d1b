"""Finds segmentations that are clear, and that differ from a model's and from each other.

Candidates are selected by maximal marginal relevance: their relative quality under the default
criterion, minus their highest adjusted Rand index (ARI) with the segmentations found so far.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import entr

from partita.fitting.clock import clock
from partita.fitting.cluster_ids import assign_cluster_ids, update_provenance
from partita.fitting.default_partitions import compute_default_losses, propose_default_partitions
from partita.fitting.division import describe_division
from partita.fitting.given_partition import select_labels, train_from_labels
from partita.fitting.k_selection import parse_n_clusters, select_allowed_k
from partita.fitting.single_run import RunResult, finish_run
from partita_core.errors import InputError
from partita_core.method import MethodConfig
from partita_core.model import FittedModel
from partita_core.scaled_table import ScaledTable
from partita_core.training import TrainingResult
from partita_numerics.arrays import Floats, Ints
from partita_numerics.rand_index import compute_ari
from partita_numerics.row_sampling import sample_row_indices

MAX_ARI = 0.7
"""Any two alternatives have a lower adjusted Rand index."""
_MIN_EVENNESS = 0.2  # The entropy of the sizes over its maximum. With k = 2, 3% of the rows.
_BUDGET_DIVISOR = 3
_MAX_COMPARED_ROWS = 5_000


def iter_alternatives(
    method: MethodConfig, scaled: ScaledTable, model: FittedModel, labels: Ints, n_clusters: Any
) -> Iterator[RunResult]:
    """Yield alternatives to `model`, whose labels on `scaled` are `labels`, until none is left.

    The values of `n_clusters` take turns, the nearest to the model's first. If they exclude the
    model's own number of clusters, an alternative may be a refinement of the model.
    """
    own_k, search = len(model.units), _AlternativeSearch(method, scaled, model.provenance)
    k_values = deque(sorted(parse_k_values(n_clusters, own_k), key=lambda k: (abs(k - own_k), -k)))
    if k_values and own_k == k_values[0]:
        search.exclude(labels)
        k_values.rotate(-1)
    elif k_values:
        method.check(scaled.view, select_allowed_k(method, scaled.view, sorted(k_values))[0])
    while k_values:
        k, start_time = k_values.popleft(), clock.now()
        if fit := search.find_next(k):
            fit = assign_cluster_ids(fit, labels, model.cluster_ids.tolist(), model)
            fit = update_provenance(fit, description=describe_division(scaled, fit.labels))
            yield finish_run(method, scaled, k, search.seed, fit, clock.now() - start_time)
            k_values.append(k)


def parse_k_values(n_clusters: Any, own_k: int) -> list[int]:
    """Return the values of k that `n_clusters` names, which is `own_k` for None."""
    if (parsed := parse_n_clusters(own_k if n_clusters is None else n_clusters)) is None:
        raise InputError('The k of alternatives must be a number or a range, not "auto".')
    return [parsed] if isinstance(parsed, int) else list(parsed)


class _AlternativeSearch:
    """The untried candidates for each k, and the segmentations that they must differ from."""

    def __init__(
        self, method: MethodConfig, scaled: ScaledTable, provenance: dict[str, Any]
    ) -> None:
        self._scaled, self._view = scaled, method.get_training_view(scaled.view)
        self.seed: int = provenance["settings"]["random_state"]
        budget = max(provenance["evaluations"] // _BUDGET_DIVISOR, 1)
        self._method = replace(method, budget=budget, search="pure")  # Restarts would converge.
        self._rows = sample_row_indices(self._view.n_rows, _MAX_COMPARED_ROWS)
        self._excluded: list[Ints] = []
        self._candidates: dict[int, list[tuple[float, Ints]]] = {}

    def exclude(self, labels: Ints) -> None:
        """Require that later alternatives differ from `labels` of all rows."""
        self._excluded.append(select_labels(self._scaled.view, labels, self._view)[self._rows])

    def find_next(self, k: int) -> TrainingResult | None:
        """Train on the best remaining candidate with `k` clusters. Return None if there is none."""
        if k not in self._candidates:
            self._candidates[k] = self._rate_candidates(k)
        candidates = self._candidates[k]
        similarities = np.array([self._compute_similarity(labels) for _, labels in candidates])
        relevances = np.array([quality for quality, _ in candidates]) - similarities
        order = [i for i in np.argsort(-relevances, kind="stable") if similarities[i] < MAX_ARI]
        for position, index in enumerate(order):
            if fit := self._train(candidates[index][1]):
                self._candidates[k] = [candidates[i] for i in order[position + 1 :]]
                self.exclude(fit.labels)
                return fit
        return None

    def _rate_candidates(self, k: int) -> list[tuple[float, Ints]]:
        """Return the candidates for the training rows, each with a quality from 0 to 1."""
        view, n_rows = self._view, self._scaled.view.n_rows
        is_allowed = k in self._method.compute_k_range(self._scaled.view)
        if constraints := self._scaled.view.constraints:
            is_allowed = is_allowed and k >= constraints.min_cluster_count
        if k < 2 or not is_allowed or view.count_distinct_rows(k) < k:
            return []
        bounds = self._method.compute_size_bounds(n_rows, k).scale_to(view.n_rows, n_rows, k)
        proposed = propose_default_partitions(view, k, bounds)
        partitions = [labels for labels in proposed if _compute_evenness(labels) >= _MIN_EVENNESS]
        if not partitions:
            return []
        scores: Floats = -np.sinh(compute_default_losses(view, k, partitions))
        qualities = (scores - scores.min()) / (np.ptp(scores) or 1)
        return list(zip(qualities.tolist(), partitions, strict=True))

    def _compute_similarity(self, labels: Ints) -> float:
        return max((compute_ari(labels[self._rows], other) for other in self._excluded), default=0)

    def _train(self, labels: Ints) -> TrainingResult | None:
        """Return the trained network or, if it converges to an earlier one, the pretrained one."""
        for budget in dict.fromkeys([self._method.budget, 1]):
            method = replace(self._method, budget=budget)
            fit = train_from_labels(method, self._scaled, labels, self.seed, view=self._view)
            trained = select_labels(self._scaled.view, fit.labels, self._view)
            if not fit.warning and self._compute_similarity(trained) < MAX_ARI:
                return fit
        return None


def _compute_evenness(labels: Ints) -> float:
    fractions = np.bincount(labels) / len(labels)
    return float(entr(fractions).sum() / math.log(len(fractions)))
