"""Distills a model into a short rule list, or into linear scores, that reproduce its labels.

The model can label any row, so the training set consists of perturbed copies of the given rows.
That locates the boundaries even for a small table.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from partita.sql.features import ClippedNumber, Feature, list_thresholds
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_numerics.arrays import Floats, Ints
from partita_numerics.softmax_regression import iter_pruned_regressions

_TRAINING_ROWS, _VALIDATION_ROWS = 40_000, 6_000
_DOUBLING_COST = 0.005  # The gain in agreement that justifies twice as many terms.
_FREE_TERMS = 20  # The length of the statement without any term, in terms.
_SUFFICIENT_AGREEMENT = 0.985
_MAX_SPLIT_CLUSTERS = 20  # Beyond it, several scores per cluster would be too long to read.
_MIN_RELATIVE_SIZE = 0.2  # Of the mean cluster size, among the perturbed rows.
_MAX_DISCRETE_VALUES = 12
_INCOMPLETE_FRACTION = 0.05
_LEAF_COUNTS = np.unique(np.geomspace(1, 256, 33).round().astype(int))
_THRESHOLD_COUNT = 200
_MAX_SPLIT_FEATURES = 64  # The number of features that a tree tries at each node.

type Intervals = dict[int, tuple[float, float]]
"""For each feature index, the bounds of the condition low < value <= high."""


class RuleList(NamedTuple):
    """Disjoint conjunctions, each with its label. Other rows get the label `default`."""

    rules: list[tuple[int, Intervals]]
    default: int

    @property
    def labels(self) -> list[int]:
        return [self.default, *(label for label, _ in self.rules)]

    @property
    def feature_indices(self) -> list[int]:
        return sorted({j for _, intervals in self.rules for j in intervals})

    @property
    def term_count(self) -> int:
        return sum(len(intervals) for _, intervals in self.rules)

    def predict(self, X: Floats) -> Ints:
        labels = np.full(len(X), self.default)
        for label, intervals in self.rules:
            masks = [(low < X[:, j]) & (X[:, j] <= high) for j, (low, high) in intervals.items()]
            labels[np.all(masks, axis=0)] = label
        return labels


class LinearScores(NamedTuple):
    """A linear score for each of `labels`, which may repeat. The first highest one decides."""

    labels: Ints
    coefficients: Floats
    """Shape (n_features, n_scores)."""
    intercepts: Floats

    @property
    def feature_indices(self) -> list[int]:
        return np.flatnonzero(self.coefficients.any(axis=1)).tolist()

    @property
    def term_count(self) -> int:
        return int(np.count_nonzero(self.coefficients)) + len(self.labels)

    def predict(self, X: Floats) -> Ints:
        labels: Ints = self.labels[(X @ self.coefficients + self.intercepts).argmax(axis=1)]
        return labels


type Surrogate = RuleList | LinearScores


def fit_surrogate(
    predict: Callable[[Floats], Ints], values: Floats, features: list[Feature]
) -> Surrogate:
    """Return the surrogate of `predict` near `values` that best trades agreement for length."""
    rng = np.random.default_rng(0)
    numeric = [feature.column for feature in features if isinstance(feature, ClippedNumber)]
    continuous = [j for j in set(numeric) if len(np.unique(values[:, j])) > _MAX_DISCRETE_VALUES]

    probabilities = _compute_row_probabilities(predict(values))

    def make_examples(row_count: int, step: float, swap_rate: float) -> tuple[Floats, Ints]:
        rows = values[rng.choice(len(values), row_count, p=probabilities)]
        _perturb_rows(rows, values, continuous, step, swap_rate, rng)
        X = np.array([feature.compute_values(rows) for feature in features])
        return X.reshape(-1, row_count).T, predict(rows)

    X, labels = make_examples(_TRAINING_ROWS, 0.3, 0.3)
    if not features or labels.min() == labels.max():
        return RuleList([], int(np.bincount(labels).argmax()))
    validation_X, validation_labels = make_examples(_VALIDATION_ROWS, 0.1, 0)

    def measure_agreement(surrogate: Surrogate) -> float:
        return float(np.mean(surrogate.predict(validation_X) == validation_labels))

    def measure_utility(surrogate: Surrogate) -> float:
        length = surrogate.term_count + _FREE_TERMS
        return measure_agreement(surrogate) - _DOUBLING_COST * math.log2(length)

    best: Surrogate = max(_iter_rule_lists(X, labels, features), key=measure_utility)
    for scores_per_cluster in (1, 3) if labels.max() < _MAX_SPLIT_CLUSTERS else (1,):
        previous_utility = -math.inf
        for scores in _iter_linear_scores(X, labels, features, scores_per_cluster):
            best = max(best, scores, key=measure_utility)
            if (utility := measure_utility(scores)) < previous_utility - _DOUBLING_COST / 2:
                break
            previous_utility = max(previous_utility, utility)
        if measure_agreement(best) >= _SUFFICIENT_AGREEMENT:
            break
    return best


def _compute_row_probabilities(labels: Ints) -> Floats:
    """Return sampling probabilities that favor small clusters, so that none is worth omitting."""
    sizes = np.bincount(labels)[labels]
    min_size = _MIN_RELATIVE_SIZE * len(labels) / len(np.unique(labels))
    weights = np.where(sizes < MIN_ANONYMOUS_ROWS, 1, np.maximum(min_size / sizes, 1))
    probabilities: Floats = weights / weights.sum()
    return probabilities


def _perturb_rows(
    rows: Floats,
    values: Floats,
    continuous: list[int],
    step: float,
    swap_rate: float,
    rng: np.random.Generator,
) -> None:
    """Change `rows` in place, in three ways.

    The `continuous` columns move toward a random row of `values` by up to about `step`, a fraction
    `swap_rate` of the cells come from another one, and some rows get missing values.
    """
    row_count = len(rows)
    targets, donors = (values[rng.integers(len(values), size=row_count)] for _ in range(2))
    numbers, known = rows[:, continuous], values[:, continuous]
    steps = rng.uniform(-step / 2, step, (row_count, 1)) * rng.uniform(0, 2, numbers.shape)
    numbers += np.nan_to_num(targets[:, continuous] - numbers) * steps
    rows[:, continuous] = numbers.clip(np.nanmin(known, axis=0), np.nanmax(known, axis=0))
    is_swapped = rng.random(rows.shape) < rng.uniform(0, 2 * swap_rate, (row_count, 1))
    rows[is_swapped] = donors[is_swapped]
    rows[rng.random(rows.shape) < _INCOMPLETE_FRACTION / rows.shape[1]] = np.nan


def _iter_rule_lists(X: Floats, labels: Ints, features: list[Feature]) -> Iterator[RuleList]:
    """Yield the leaves of a decision tree at successive stages of its best-first growth."""
    indices = [
        j for j, f in enumerate(features) if not (isinstance(f, ClippedNumber) and f.is_knot)
    ]
    thresholds = [list_thresholds(X[:, j], _THRESHOLD_COUNT) for j in indices]
    bins = np.column_stack(
        [cuts.searchsorted(X[:, j]) for j, cuts in zip(indices, thresholds, strict=True)]
    )
    classifier = DecisionTreeClassifier(
        max_leaf_nodes=int(_LEAF_COUNTS[-1]),
        max_features=min(len(indices), _MAX_SPLIT_FEATURES),
        random_state=0,
    ).fit(bins, labels)
    tree = classifier.tree_
    node_labels = classifier.classes_[tree.value[:, 0].argmax(axis=1)].tolist()

    def list_leaves(
        node: int, intervals: Intervals, node_count: int
    ) -> list[tuple[int, Intervals]]:
        if not 0 <= tree.children_right[node] < node_count:
            return [(node_labels[node], intervals)]
        j = indices[tree.feature[node]]
        cut = float(thresholds[tree.feature[node]][int(tree.threshold[node])])
        low, high = intervals.get(j, (-np.inf, np.inf))
        leaves = list_leaves(tree.children_left[node], intervals | {j: (low, cut)}, node_count)
        leaves += list_leaves(tree.children_right[node], intervals | {j: (cut, high)}, node_count)
        return leaves if len({label for label, _ in leaves}) > 1 else [(leaves[0][0], intervals)]

    for leaf_count in _LEAF_COUNTS:
        leaves = sorted(list_leaves(0, {}, 2 * leaf_count - 1), key=lambda leaf: leaf[0])
        term_counts = [len(intervals) + 1 for _, intervals in leaves]
        default = int(np.bincount([label for label, _ in leaves], term_counts).argmax())
        yield RuleList([leaf for leaf in leaves if leaf[0] != default], default)


def _iter_linear_scores(
    X: Floats, labels: Ints, features: list[Feature], scores_per_cluster: int
) -> Iterator[LinearScores]:
    """Yield scores with successively fewer features, rounded so that no term changes by 0.01."""
    distinct_labels, classes = np.unique(labels, return_inverse=True)
    spans = [f.high - f.low if isinstance(f, ClippedNumber) else 1 for f in features]
    decimals = (np.ceil(np.log10(spans)) + 2).astype(int).tolist()
    for owners, coefficients, intercepts in iter_pruned_regressions(X, classes, scores_per_cluster):
        # Only differences between the scores matter, so each feature can be omitted from one.
        shifted = coefficients - np.quantile(coefficients, 0.5, 1, keepdims=True, method="lower")
        rounded = np.array([row.round(count) for row, count in zip(shifted, decimals, strict=True)])
        intercepts = intercepts + X.mean(axis=0) @ (shifted - rounded)
        yield LinearScores(distinct_labels[owners], rounded, (intercepts - intercepts[0]).round(2))
