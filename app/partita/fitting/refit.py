"""A fit that continues the clusters of a previous model. See docs/steering.md."""

from dataclasses import replace
from typing import Any

import numpy as np

from partita.fitting.cluster_ids import assign_cluster_ids, update_provenance
from partita.fitting.default_partitions import (
    compute_default_losses,
    compute_default_partition,
    find_density_modes,
)
from partita.fitting.given_partition import train_from_labels
from partita.fitting.k_selection import parse_n_clusters, select_allowed_k
from partita.fitting.new_groups import NewGroupDetector
from partita.fitting.previous_model import encode_for_previous
from partita.fitting.resizing import resize_partition
from partita.fitting.vanished_groups import dissolve_clusters, find_remnants
from partita_core.constraint_projection import select_separable_k
from partita_core.data_view import DataView
from partita_core.errors import format_names
from partita_core.limits import MAX_CLUSTERS
from partita_core.method import MethodConfig
from partita_core.model import FittedModel
from partita_core.scaled_table import ScaledTable
from partita_core.training import ProgressCallback, TrainingResult
from partita_numerics.arrays import Ints
from partita_numerics.label_matching import align_labels
from partita_numerics.threads import limit_library_threads

_FREE_MOVE_FRACTION = 0.05  # Training may move this fraction of the rows for any improvement.
# After a change in the data, a partition replaces the previous one if it is similar and clearer.
_MIN_AGREEMENT, _MIN_LOSS_DECREASE = 0.75, 0.2


class Refit:
    """The clusters of a previous model on new rows, from which it trains for any k."""

    def __init__(self, method: MethodConfig, scaled: ScaledTable, previous: FittedModel) -> None:
        self.previous, self._method, self._scaled = previous, method, scaled
        self._input = rows = encode_for_previous(previous, scaled.table)
        self.previous_labels = labels = previous.predict(rows.X)
        self._detector, data = NewGroupDetector(previous, rows), scaled.view
        if self._detector.has_changed():
            modes = compute_default_partition(data, find_density_modes(method, scaled).k)
            labels = self._detector.label_new_groups(labels, modes)
        has_drifted = self._detector.has_excess_anomalies()
        if has_drifted and labels.max() < len(previous.units):
            finer = compute_default_partition(data, len(previous.units) + 1)
            labels = self._detector.label_adjacent_group(labels, finer)
        if not rows.removed_columns:  # Imputed values lie on one side of every mean.
            labels = dissolve_clusters(data, labels, find_remnants(previous, rows.X, labels))
        if has_drifted or rows.added_columns or rows.removed_columns:
            labels = _update_boundaries(data, labels)
        self._labels = labels
        self.cluster_count = len(np.unique(labels))
        """The number of previous clusters, plus the new groups, minus the vanished ones."""

    def select_k(self, n_clusters: Any) -> int:
        """Return the value nearest to `cluster_count` that `n_clusters` and the bounds allow."""
        requested = parse_n_clusters(n_clusters) or range(1, MAX_CLUSTERS + 1)
        if isinstance(requested, int):
            return requested
        allowed = select_allowed_k(self._method, self._scaled.view, requested)
        allowed = select_separable_k(self._scaled, allowed)
        return min(allowed, key=lambda k: abs(k - self.cluster_count))

    def train(self, k: int, seed: int, progress: ProgressCallback | None) -> TrainingResult:
        """Train from these clusters, merged or split to `k`, and keep their IDs."""
        data, previous_ids = self._scaled.view, self.previous.cluster_ids.tolist()
        (method := self._method).check(data, k)
        resized = self._labels
        if k != self.cluster_count:
            first_unused_label = max(len(previous_ids), resized.max() + 1)
            with limit_library_threads():
                resized = resize_partition(data.X_normalized, resized, k, first_unused_label)
        clusters, labels = np.unique(resized, return_inverse=True)
        fit = train_from_labels(method, self._scaled, labels, seed, progress)
        if not _is_worth_moving(fit, labels):
            initial = train_from_labels(replace(method, budget=1), self._scaled, labels, seed)
            end = initial.history[-1]._replace(evaluations=fit.n_evaluations)
            if len(initial.sizes) >= len(fit.sizes):
                fit = replace(
                    initial, n_evaluations=end.evaluations, history=[*initial.history, end]
                )
        ids = [previous_ids[c] if c < len(previous_ids) else None for c in clusters]
        fit = assign_cluster_ids(fit, labels, ids, self.previous)
        return update_provenance(fit, previous_ids=previous_ids)

    def get_warnings(self, k: int) -> list[str]:
        """Return messages on the changes in the data that a fit with `k` clusters does not show."""
        messages, (_, added, removed) = [], self._input
        if added:
            messages.append(f"Columns that the previous model lacks: {format_names(added)}.")
        if removed:
            messages.append(
                f"Columns of the previous model that the data lack: {format_names(removed)}. They "
                "were imputed to find the rows' previous clusters."
            )
        if (anomaly_fraction := (self._detector.anomaly_scores > 1).mean()) > 0.5:
            messages.append(
                f"{anomaly_fraction:.0%} of the rows are anomalous under the previous model, so "
                "its cluster IDs may not apply. Check the columns' units."
            )
        if self._labels.max() >= len(self.previous.units) and k < self.cluster_count:
            messages.append(
                f"With the groups that are new, the data have {self.cluster_count} clusters. They "
                f"were merged to n_clusters={k}. Omit it to keep them apart."
            )
        return messages


def _update_boundaries(data: DataView, labels: Ints) -> Ints:
    """Return the default partition with the numbering of `labels`, if it is similar and clearer."""
    clusters, indices = np.unique(labels, return_inverse=True)
    if not 1 < (k := len(clusters)) <= data.count_distinct_rows(k):
        return labels
    updated = align_labels(compute_default_partition(data, k), indices, k)
    agreements = np.bincount(indices, updated == indices) / np.bincount(indices)
    updated_loss, loss = compute_default_losses(data, k, [updated, indices])
    is_clearer = updated_loss < loss - _MIN_LOSS_DECREASE
    is_similar = agreements.min() > 0.5 and (updated == indices).mean() >= _MIN_AGREEMENT
    return clusters[updated] if is_similar and is_clearer else labels


def _is_worth_moving(fit: TrainingResult, initial_labels: Ints) -> bool:
    """Return whether the score's relative improvement exceeds the fraction of rows that moved."""
    if fit.front or fit.n_evaluations <= 1 or fit.history[0].shortfall:
        return True
    aligned = align_labels(fit.labels, initial_labels, fit.model.network.n_clusters)
    moved_fraction, improvement = (
        (aligned != initial_labels).mean(),
        abs(fit.score - fit.start_score),
    )
    return not (
        moved_fraction > _FREE_MOVE_FRACTION and improvement < moved_fraction * abs(fit.start_score)
    )
