"""Known labels and pairwise constraints, as groups of rows and conflicts between groups."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from partita_numerics.arrays import Floats, Ints
lazy from partita_numerics.graph_coloring import color_graph, find_uncolorable_nodes

_MAX_SAMPLE_FRACTION = 0.75  # Of a sample's rows that are reserved for constrained rows.
_MIN_PROBABILITY = 1e-6


@dataclass(frozen=True, eq=False)
class Constraints:
    """The rows of a group must share a cluster, and two conflicting groups must not.

    The first `class_count` groups are the known classes, which all conflict with each other.
    Constraints do not depend on the numbering of the clusters.
    """

    groups: Ints
    """Each row's group, or -1 for an unconstrained row. A group may have no rows."""
    conflicts: Ints
    """Shape (n_conflicts, 2), without the conflicts between classes."""
    group_count: int
    class_count: int = 0
    stated: Constraints | None = None
    """The constraints before identical rows were joined, if any were. They limit k."""

    @cached_property
    def rows(self) -> Ints:
        """The indices of the constrained rows."""
        return np.flatnonzero(self.groups >= 0)

    @cached_property
    def row_groups(self) -> Ints:
        """The group of each of `rows`."""
        return self.groups[self.rows]

    @property
    def has_pairs(self) -> bool:
        """Whether there are other constraints than the classes."""
        return self.group_count > self.class_count

    def take(self, rows: Ints) -> Constraints:
        """Return the constraints among the rows with the indices `rows`."""
        return replace(self, groups=self.groups[rows])

    def add_to_sample(self, sample: Ints) -> Ints:
        """Return the sorted indices of a sample of the same size that has the constrained rows.

        If they are too many, it has a fraction of each class, and of the other groups.
        """
        groups, order = self.row_groups, np.argsort(self.row_groups, kind="stable")
        ranks = np.argsort(order) - np.searchsorted(groups[order], groups)
        fractions = np.where(
            groups < self.class_count,
            ranks / np.bincount(groups)[groups],
            (groups - self.class_count + 1) / (self.group_count - self.class_count + 1),
        )
        max_count = int(_MAX_SAMPLE_FRACTION * len(sample))
        required = self.rows[np.argsort(fractions, kind="stable")[:max_count]]
        others = np.random.default_rng(0).permutation(np.setdiff1d(sample, required))
        return np.union1d(required, others[: len(sample) - len(required)])

    def count_violations(self, labels: Ints) -> Ints:
        """Return the violation of each partition in `labels`, shape (n_partitions, n_rows).

        It counts the rows outside their group's most frequent cluster, and the violated conflicts.
        """
        row_labels = labels[:, self.rows]
        shape = len(labels), self.group_count, int(row_labels.max(initial=0)) + 1
        cells = (np.arange(len(labels))[:, None] * shape[1] + self.row_groups) * shape[
            2
        ] + row_labels
        counts = np.bincount(cells.ravel(), minlength=math.prod(shape)).reshape(shape)
        clusters, conflicts = counts.argmax(axis=2), self._active_conflicts
        apart_count = len(self.rows) - counts.max(axis=2).sum(axis=1)
        is_together = clusters[:, conflicts[:, 0]] == clusters[:, conflicts[:, 1]]
        classes = np.flatnonzero(self._first_rows[: self.class_count] >= 0)
        is_shared = np.diff(np.sort(clusters[:, classes])) == 0
        return np.asarray(apart_count + is_together.sum(axis=1) + is_shared.sum(axis=1))

    def sum_by_group(self, values: Floats) -> Floats:
        """Return the sums of `values`, which has a row for each of `rows`."""
        sums = np.zeros((self.group_count, values.shape[1]))
        np.add.at(sums, self.row_groups, values)
        return sums

    def match_classes(self, scores: Floats) -> Ints:
        """Return a distinct cluster for each class, to maximize `scores` of shape (groups, k)."""
        return np.asarray(linear_sum_assignment(scores[: self.class_count], maximize=True)[1])

    def compute_likelihood(
        self, log_memberships: Floats, class_clusters: Ints | None = None
    ) -> tuple[float, Floats]:
        """Return the log-probability that the constraints hold, and its gradient.

        Each of `rows` draws its cluster from `log_memberships`. The conflicts are treated as
        independent, which is exact if no group has several.
        """
        sums, count = self.sum_by_group(log_memberships), self.class_count
        clusters = self.match_classes(sums) if class_clusters is None else class_clusters
        sums[:count][np.arange(sums.shape[1]) != clusters[:, None]] = -np.inf
        maxima = sums.max(axis=1, keepdims=True)
        posteriors = np.exp(sums - maxima)
        posteriors /= (totals := posteriors.sum(axis=1, keepdims=True))
        conflicts, gradient = self._active_conflicts, posteriors.copy()
        joint = posteriors[conflicts[:, 0]] * posteriors[conflicts[:, 1]]
        together = joint.sum(axis=1, keepdims=True)
        apart = 1 + _MIN_PROBABILITY - together
        for groups in conflicts.T:
            np.add.at(gradient, groups, (posteriors[groups] * together - joint) / apart)
        is_present = self._first_rows >= 0
        value = (maxima + np.log(totals))[is_present].sum() + np.log(apart).sum()
        return float(value), gradient[self.row_groups]

    def assign_clusters(self, log_memberships: Floats) -> Ints:
        """Return the most probable clusters of `rows` that satisfy the constraints.

        If no such assignment is found, the conflicts are ignored.
        """
        sums = self.sum_by_group(log_memberships)
        clusters = self.solve_assignment(sums)
        return np.asarray(sums.argmax(axis=1) if clusters is None else clusters)[self.row_groups]

    def solve_assignment(self, scores: Floats) -> Ints | None:
        """Return each group's cluster, to maximize `scores` without a violated conflict, or None.

        This is weighted graph coloring. An integer program solves it for the groups in violated
        conflicts, and grows until none is left.
        """
        (group_count, k), count = scores.shape, self.class_count
        if count > k:
            return None
        clusters, conflicts = scores.argmax(axis=1), self._active_conflicts
        clusters[:count] = self.match_classes(scores)
        is_included = np.zeros(group_count, bool)
        while (is_violated := clusters[conflicts[:, 0]] == clusters[conflicts[:, 1]]).any():
            is_included[:count] = is_included[conflicts[is_violated]] = True
            is_included[conflicts[is_included[conflicts].any(axis=1)]] = True  # Their neighbors.
            groups = np.flatnonzero(is_included)
            edges = np.searchsorted(groups, conflicts[is_included[conflicts].all(axis=1)])
            if (solution := color_graph(scores[groups], edges, count)) is None:
                return None
            clusters[groups] = solution
        return np.asarray(clusters)

    def find_inseparable_rows(self, k: int) -> Ints:
        """Return a row of each of the groups that `k` clusters cannot keep apart, if any."""
        if self.stated:
            return self.stated.find_inseparable_rows(k)
        groups: Ints = np.arange(self.class_count)
        if self.class_count <= k:
            groups = find_uncolorable_nodes(self._active_conflicts, self.class_count, k)
        return self._first_rows[groups]

    @cached_property
    def min_cluster_count(self) -> int:
        """The lowest number of clusters for which `find_inseparable_rows` finds none."""
        k_values = itertools.count(max(self.class_count, 1))
        return next(k for k in k_values if not len(self.find_inseparable_rows(k)))

    @cached_property
    def _first_rows(self) -> Ints:
        """The index of each group's first row, or -1 for a group without rows."""
        first_rows = np.full(self.group_count, -1)
        groups, indices = np.unique(self.row_groups, return_index=True)
        first_rows[groups] = self.rows[indices]
        return first_rows

    @cached_property
    def _active_conflicts(self) -> Ints:
        return self.conflicts[(self._first_rows[self.conflicts] >= 0).all(axis=1)]
