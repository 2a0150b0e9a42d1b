"""What known labels and pairs add to a run: cluster names, and a count of those that hold."""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita.fitting.cluster_ids import assign_cluster_ids, update_provenance
from partita.fitting.weighted_fit import get_source_labels
from partita.tables.constraints import encode_known_labels
from partita_core.dataset import Table
from partita_core.errors import format_names
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_core.model import ClusterId
from partita_core.multi_objective import ParetoFront
from partita_core.scaled_table import ScaledTable
from partita_core.training import TrainingResult
from partita_numerics.arrays import Ints
from partita_numerics.duplicates import group_duplicates
from partita_numerics.label_matching import match_labels

_MAX_GROUPS = 5  # Of identical rows, in a warning.


def finish_guided_fit(fit: TrainingResult, scaled: ScaledTable) -> tuple[TrainingResult, str]:
    """Return `fit` with the known labels' names and the constraint counts, and a warning or "".

    The warning names rows, so it stays out of the model's provenance.
    """
    table = scaled.source
    classes, class_ids = encode_known_labels(table)
    if class_ids:
        fit = _name_clusters(fit, scaled.repeat_values(classes), class_ids)
    labels = get_source_labels(scaled, fit.labels, fit.model)
    results = _check_constraints(table, fit.model.get_ids(labels))
    counts = {
        kind: {"satisfied": int(is_met.sum()), "total": len(is_met)}
        for kind, (_, is_met) in results.items()
    }
    violated = np.unique(np.concat([rows[~is_met].ravel() for rows, is_met in results.values()]))
    warning = ""
    if len(violated):
        warning = f"{describe_constraints(counts)} {_describe_violations(table, violated)}"
    return update_provenance(fit, constraints=counts), warning


def _name_clusters(
    fit: TrainingResult, classes: Ints, class_ids: list[ClusterId]
) -> TrainingResult:
    """Name the clusters of the classes. The others keep any ID from a previous model."""
    model, k = fit.model, fit.model.network.n_clusters
    ids: list[Any] = model.cluster_ids.tolist() if model.unit_ids else []
    if any(isinstance(name, str) for name in (*ids, *class_ids)):
        ids, class_ids = list(map(str, ids)), list(map(str, class_ids))
    reserved = replace(model, units=np.arange(len(ids + class_ids)), unit_ids=(*ids, *class_ids))
    ids = [None if name in class_ids else name for name in ids]
    ids += [None] * (k - len(ids))
    for name, label in zip(class_ids, _match_classes(classes, fit.labels, k), strict=True):
        ids[label] = name
    if fit.front:
        fit = replace(fit, front=_drop_permuted_members(fit.front, classes, k))
    return assign_cluster_ids(fit, fit.labels, ids, reserved)


def _drop_permuted_members(front: ParetoFront, classes: Ints, k: int) -> ParetoFront:
    """Return the members that give each class the selected one's unit, as they share the names."""
    matches = [_match_classes(classes, m.units[m.labels], k).tolist() for m in front.members]
    kept = [index for index, match in enumerate(matches) if match == matches[front.selected_index]]
    members = [front.members[index] for index in kept]
    return replace(front, members=members, selected_index=kept.index(front.selected_index))


def _match_classes(classes: Ints, labels: Ints, k: int) -> Ints:
    """Return a distinct label for each class, to maximize the number of known rows that have it."""
    return match_labels(classes, labels, (classes.max() + 1, k))


def _check_constraints(table: Table, ids: Any) -> dict[str, tuple[Ints, NDArray[np.bool_]]]:
    """Return each constraint's rows, and whether the cluster `ids` meet it, by kind."""
    classes, class_ids = encode_known_labels(table)
    must, cannot = np.asarray(table.must_link), np.asarray(table.cannot_link)
    rows = np.flatnonzero(classes >= 0)
    results = {
        "known_labels": (rows, ids[rows].astype(str) == np.array(class_ids, str)[classes[rows]]),
        "must_link": (must, ids[must[:, 0]] == ids[must[:, 1]]),
        "cannot_link": (cannot, ids[cannot[:, 0]] != ids[cannot[:, 1]]),
    }
    return {kind: result for kind, result in results.items() if len(result[0])}


def describe_constraints(counts: dict[str, dict[str, int]]) -> str:
    """Return a sentence on the satisfied and total `counts` of each kind of constraint."""
    nouns = {"known_labels": "known labels", "must_link": "must-link pairs"}
    parts = [
        f"{item['satisfied']:,} of {item['total']:,} {nouns.get(kind, 'cannot-link pairs')}"
        for kind, item in counts.items()
    ]
    return f"The fit was guided, and satisfies {', '.join(parts)}."


def _describe_violations(table: Table, violated: Ints) -> str:
    """Name the `violated` rows. Those with a constrained duplicate are listed with it."""
    assert table.constraints
    rows = (table.constraints.stated or table.constraints).rows
    groups = group_duplicates(table.X[rows])
    violated_groups = groups[np.searchsorted(rows, violated)]
    has_duplicate = np.bincount(groups)[violated_groups] > 1
    sentences = []
    if noisy_groups := list(dict.fromkeys(violated_groups[has_duplicate])):
        listed = [format_names(rows[groups == group], 6) for group in noisy_groups[:_MAX_GROUPS]]
        if omitted_count := len(noisy_groups) - len(listed):
            listed.append(f"and {omitted_count:,} more sets")
        sentences.append(
            "Identical rows share a cluster, even if their constraints differ: "
            f"rows {'; '.join(listed)} (counting from 0)."
        )
    if not has_duplicate.all():
        sentences.append(
            f"Check the constraints of rows {format_names(violated[~has_duplicate])} (counting "
            "from 0) for errors, or try a larger network or more clusters."
        )
    return " ".join(sentences)


def hide_rare_names(fit: TrainingResult) -> TrainingResult:
    """Return `fit` with numbers in place of the names of clusters with fewer than five rows."""
    model, sizes = fit.model, dict(zip(fit.model.units.tolist(), fit.sizes, strict=False))
    if model.cluster_ids.dtype != object:
        return fit
    numbers = (text for text in map(str, count()) if text not in model.unit_ids)
    unit_ids = tuple(
        name if sizes.get(unit, 0) >= MIN_ANONYMOUS_ROWS or str(name).isdecimal() else next(numbers)
        for unit, name in enumerate(model.unit_ids)
    )
    return replace(fit, model=replace(model, unit_ids=unit_ids))
