"""Assigns cluster IDs to a trained network, by overlap with the clusters of a reference."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from partita_core.model import ClusterId, FittedModel
from partita_core.training import TrainingResult
from partita_numerics.arrays import Ints
from partita_numerics.label_matching import count_overlaps


def get_next_id(model: FittedModel) -> int:
    """Return a number above the ID of every cluster of `model` and of its predecessors."""
    numbers = [int(text) for text in map(str, model.cluster_ids) if text.isdecimal()]
    return max(max(numbers, default=-1) + 1, int(model.provenance.get("next_cluster_id", 0)))


def assign_cluster_ids(
    fit: TrainingResult, reference: Ints, ids: Sequence[ClusterId | None], previous: FittedModel
) -> TrainingResult:
    """Return `fit` with the IDs that maximize its agreement with the labels `reference`.

    `ids` has the ID of each reference label. A cluster that matches None or no label gets an ID
    that `previous` and its predecessors never used. The labels are renumbered in order of ID.
    """
    model, unit_count = fit.model, fit.model.network.n_clusters
    overlaps = count_overlaps(model.units[fit.labels], reference, (unit_count, len(ids)))
    matches = dict(zip(*linear_sum_assignment(overlaps, maximize=True), strict=True))
    has_names = previous.cluster_ids.dtype == object
    numbers = count(first_unused_id := get_next_id(previous))
    unused_ids: Iterator[ClusterId] = map(str, numbers) if has_names else numbers
    unit_ids: list[ClusterId] = [0] * unit_count
    for unit in np.argsort(-overlaps.sum(axis=1), kind="stable"):
        matched_id = ids[matches[unit]] if unit in matches else None
        unit_ids[unit] = next(unused_ids) if matched_id is None else matched_id

    def sort_by_id(units: Ints, labels: Ints) -> dict[str, Ints]:
        order = np.argsort(np.array(unit_ids)[units])
        return {"units": units[order], "labels": np.argsort(order).astype(labels.dtype)[labels]}

    units, labels = sort_by_id(model.units, fit.labels).values()
    model = replace(model, units=units, unit_ids=tuple(unit_ids))
    if front := fit.front:
        members = [m._replace(**sort_by_id(m.units, m.labels)) for m in front.members]  # type: ignore[arg-type]
        front = replace(front, members=members)
    fit = replace(fit, model=model, labels=labels, front=front)
    return update_provenance(fit, next_cluster_id=first_unused_id)


def update_provenance(fit: TrainingResult, **fields: Any) -> TrainingResult:
    """Return `fit` with `fields` added to its model's provenance."""
    return replace(fit, model=replace(fit.model, provenance=fit.model.provenance | fields))
