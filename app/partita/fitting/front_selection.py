"""Tabulation of a Pareto front, and selection of one of its members."""

from dataclasses import replace
from numbers import Integral
from typing import Any

lazy import pandas as pd

from partita_core.errors import InputError
from partita_core.multi_objective import ParetoFront
from partita_core.training import TrainingResult


def build_front_table(front: ParetoFront) -> Any:
    """Return a DataFrame with one row per member and one column per objective."""

    columns = [objective.to_spec() for objective in front.objectives]
    return pd.DataFrame([member.values for member in front.members], columns=columns)


def serialize_front(front: ParetoFront) -> bytes:
    """Return the front as CSV, with the additional columns `score` and `chosen`."""
    table = build_front_table(front)
    table.insert(len(table.columns), "score", [member.score for member in front.members], True)
    table.insert(len(table.columns), "chosen", table.index == front.selected_index, True)
    return str(table.to_csv(index_label="row", lineterminator="\n")).encode()


def require_front(fit: TrainingResult | None) -> ParetoFront:
    """Return the front of `fit`. Raise InputError if it has none."""
    if fit is None or fit.front is None:
        raise InputError(
            "The estimator has no front. A front requires a list as `objective` and at least two "
            "clusters, and is not saved with a model."
        )
    return fit.front


def select_front_member(fit: TrainingResult | None, row: Any) -> TrainingResult:
    """Return `fit` with member `row` of its front as the result. `row` may be negative."""
    front = require_front(fit)
    assert fit
    count = len(front.members)
    if not isinstance(row, Integral) or isinstance(row, bool) or not -count <= int(row) < count:
        raise InputError(f"row={row!r} is out of range: the front has rows 0 to {count - 1}.")
    member = front.members[int(row)]
    provenance = fit.model.provenance | {"score": member.score}
    model = replace(fit.model, weights=member.weights, units=member.units, provenance=provenance)
    if front.topics:
        model = replace(model, topics=front.topics[int(row)])
    labels, front = member.labels.astype("int64"), replace(front, selected_index=int(row) % count)
    return replace(fit, model=model, labels=labels, score=member.score, front=front)
