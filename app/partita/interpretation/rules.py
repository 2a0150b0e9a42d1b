"""Short conjunctive rules that describe a cluster, fitted greedily by F1 score."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partita.interpretation.contrasts import FeatureContrasts
from partita.interpretation.decoded_values import find_roundest_date, format_dates, wrap_values
from partita.interpretation.number_format import find_shortest_decimal, get_thousands_separator
from partita_core.encoder import DecodedFeature
from partita_numerics.arrays import Floats, Ints

_MAX_CONDITIONS = 3
_MAX_CANDIDATE_FEATURES = 12
_MIN_F1_INCREASE = 0.01  # Required of each condition after the first.
_NEGATION = re.compile(r"(no|not|non|none|never|false)\b", re.IGNORECASE)


class Condition(NamedTuple):
    """A comparison of one column with a threshold or a category."""

    column: str
    operator: Literal[">", "<=", "is", "is not", "includes", "excludes", "outside"]
    value: float | str | tuple[float, float]
    """For "outside", the bounds of a cyclic value: it is at most the first or above the second."""

    def __str__(self) -> str:
        column, operator, value = self
        if isinstance(value, tuple):
            return f"({Condition(column, '>', value[1])} or {Condition(column, '<=', value[0])})"
        if not isinstance(value, str):
            return f"{column} {operator} {value:z{get_thousands_separator(np.array([value]))}.15g}"
        is_double_negative = operator == "is not" and _NEGATION.match(value)
        return f"{column} {'is other than' if is_double_negative else operator} {value}"


@dataclass(frozen=True)
class Rule:
    """A conjunction of conditions. A missing numeric value satisfies no condition."""

    conditions: list[Condition]
    accuracy: float
    """The fraction of all rows that the rule correctly assigns to the cluster or to the rest."""
    precision: float
    """The fraction of the matching rows that belong to the cluster."""
    recall: float
    """The fraction of the cluster's rows that match."""

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions)) or "every row"

    @property
    def quality_description(self) -> str:
        return (
            f"Accuracy {_format_percentage(self.accuracy)}, "
            f"precision {_format_percentage(self.precision)}, "
            f"recall {_format_percentage(self.recall)}."
        )


def _format_percentage(fraction: float) -> str:
    """Format `fraction` as a percentage, without rounding up to 100%."""
    return f"{fraction if fraction > 1 - 1e-9 else min(fraction, 0.99):.0%}"


def fit_rule(contrasts: FeatureContrasts, cluster: int) -> Rule:
    """Return a rule for `cluster`, built by greedily adding the condition with the best F1.

    Unlike accuracy, F1 is not inflated by class imbalance when the cluster is small.
    """
    weights, is_member = contrasts.weights, contrasts.labels == cluster
    size, is_matched = weights[is_member].sum(), np.ones(len(weights), bool)
    statistics = contrasts.upper_excess[cluster] + contrasts.lower_excess[cluster]
    features = np.argsort(-statistics.round(9), kind="stable")[:_MAX_CANDIDATE_FEATURES]
    columns = {int(j): contrasts.sort_values(j, cluster) for j in features}
    thresholds: dict[tuple[int, bool], float] = {}  # Keyed by feature and direction.
    f1 = 2 * size / (size + weights.sum())
    for _ in range(_MAX_CONDITIONS):
        splits = [
            _find_best_split(contrasts, j, columns[j], is_matched, is_member, size) for j in columns
        ]
        best = int(np.argmax([round(split.f1, 9) for split in splits]))
        feature, split = int(features[best]), splits[best]
        if split.f1 < f1 + _MIN_F1_INCREASE * (1 if thresholds else 1e-6):
            break
        values, f1 = columns[feature][0].astype(float), split.f1
        is_matched &= values > split.value if split.is_above else values <= split.value
        thresholds[feature, split.is_above] = split.value
    conditions: list[Condition] = []
    for (feature, is_above), threshold in thresholds.items():
        if (decoded := contrasts.decoded[feature]) and decoded.cycle:
            bounds = thresholds.get((feature, True)), thresholds.get((feature, False))
            name = contrasts.names[feature]
            conditions += _build_arc(name, decoded, columns[feature][0], *bounds)
        else:
            conditions.append(_build_condition(contrasts, feature, threshold, is_above))
    true_positives = weights[is_matched & is_member].sum()
    return Rule(
        list(dict.fromkeys(conditions)),
        float(np.average(is_matched == is_member, weights=weights)),
        float(true_positives / weights[is_matched].sum()),
        float(true_positives / size),
    )


class _Split(NamedTuple):
    f1: float
    value: float
    is_above: bool


def _find_best_split(
    contrasts: FeatureContrasts,
    feature: int,
    column: tuple[Floats, Ints],
    is_matched: NDArray[np.bool_],
    is_member: NDArray[np.bool_],
    size: float,
) -> _Split:
    """Return the threshold on `feature` that maximizes F1 among the rows matched so far.

    `column` has the feature's values and their sort order.
    """
    (values, order), decoded = column, contrasts.decoded[feature]
    order = order[is_matched[order]]
    sorted_values, weights = values[order], contrasts.weights[order]
    ends = np.flatnonzero(sorted_values[1:] > sorted_values[:-1])
    if len(ends) == 0:
        return _Split(0, 0, False)
    true_positives, matched = np.cumsum(weights * is_member[order]), np.cumsum(weights)
    below = 2 * true_positives[ends] / (size + matched[ends])
    above = 2 * (true_positives[-1] - true_positives[ends]) / (size + matched[-1] - matched[ends])
    # With two categories, the other category's indicator gives "is yes" in place of "is not no".
    is_above = len(contrasts.columns[feature].categories or ()) == 2 or bool(
        above.max() > below.max()
    )
    f1_scores = above if is_above else below
    end = ends[f1_scores.argmax()]
    find_threshold = find_roundest_date if decoded and decoded.is_date else find_shortest_decimal
    return _Split(
        float(f1_scores.max()),
        find_threshold(*sorted_values[end : end + 2].tolist()),
        is_above,
    )


def _build_condition(
    contrasts: FeatureContrasts, feature: int, threshold: float, is_above: bool
) -> Condition:
    column, decoded = contrasts.columns[feature], contrasts.decoded[feature]
    if decoded and decoded.tag is not None:
        return Condition(column.name, "includes" if is_above else "excludes", decoded.tag)
    if column.categories is None:
        is_date = decoded and decoded.is_date
        value = format_dates(np.array([threshold]), 0)[0] if is_date else threshold
        return Condition(column.name, ">" if is_above else "<=", value)
    category = column.categories[column.features.index(contrasts.names[feature])]
    return Condition(column.name, "is" if is_above else "is not", category)


def _build_arc(
    name: str, decoded: DecodedFeature, values: Floats, low: float | None, high: float | None
) -> list[Condition]:
    """Return the conditions for `low` < `values` <= `high`, in a cycle's usual numbering.

    An arc needs both ends, so a missing bound is placed just beyond the shifted `values`.
    """
    assert decoded.cycle
    first, last = float(np.nanmin(values)), float(np.nanmax(values))
    margin = min((last - first) / 10, first + decoded.cycle[1] - last)
    low = find_shortest_decimal(first - margin, first) if low is None else low
    high = find_shortest_decimal(last, last + margin) if high is None else high
    low, high = wrap_values(np.array([low, high]), decoded).tolist()
    if low < high:
        return [Condition(name, ">", low), Condition(name, "<=", high)]
    return [Condition(name, "outside", (high, low))]
