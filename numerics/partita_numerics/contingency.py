"""The contingency table of two labelings, and the statistics that external scores share."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import linear_sum_assignment

from partita_numerics.arrays import Floats, Ints, as_read_only

_MAX_MATCHING_CELLS = 25_000_000


class Contingency:
    """The contingency table of true classes and clusters. Each statistic is computed once.

    Only the nonzero cells are stored, so memory is linear in the number of rows.

    Parameters
    ----------
    true_labels : array-like of shape (n_rows,)
        Integer classes. A row with a negative class is excluded.
    labels : array-like of shape (n_rows,)
        Integer clusters. A row with a negative label is noise, and becomes a singleton cluster.

    Attributes
    ----------
    n_rows : int
        The number of rows that are not excluded.
    true_labels, labels : ndarray of shape (n_rows,)
        Their classes and clusters, consecutive from 0. The singletons of noise come last.
    class_sizes, cluster_sizes : ndarray
        The row count of each class and of each cluster.
    n_clusters : int
        The number of clusters, without the singletons of noise.
    classes, clusters, counts : ndarray of shape (n_cells,)
        The class, the cluster and the row count of each nonzero cell.

    Examples
    --------
    >>> import partita
    >>> contingency = partita.Contingency([0, 0, 0, 1], [0, 0, 1, 1])
    >>> contingency.counts, contingency.pair_counts
    (array([2, 1, 1]), (3, 2, 1))
    """

    def __init__(self, true_labels: ArrayLike, labels: ArrayLike) -> None:
        codes = np.asarray(true_labels, np.int64)
        classes, clusters = _renumber(codes[codes >= 0]), np.asarray(labels, np.int64)[codes >= 0]
        is_noise = clusters < 0
        clusters[~is_noise] = _renumber(clusters[~is_noise])
        self.n_rows, self.n_clusters = len(classes), int(clusters.max(initial=-1)) + 1
        clusters[is_noise] = self.n_clusters + np.arange(is_noise.sum())
        self.true_labels, self.labels = as_read_only(classes), as_read_only(clusters)
        self.class_sizes = as_read_only(np.bincount(classes))
        self.cluster_sizes = as_read_only(np.bincount(clusters))
        cells, counts = np.unique(clusters * self.n_rows + classes, return_counts=True)
        self.clusters, self.classes = map(as_read_only, np.divmod(cells, self.n_rows))
        self.counts = as_read_only(counts)

    @cached_property
    def pair_counts(self) -> tuple[int, int, int]:
        """The number of pairs of rows that share a class, a cluster, and both."""
        in_class, in_cluster, in_both = (
            int(sizes @ (sizes - 1)) // 2
            for sizes in (self.class_sizes, self.cluster_sizes, self.counts)
        )
        return in_class, in_cluster, in_both

    @cached_property
    def entropies(self) -> tuple[float, float]:
        """The entropy of the classes and that of the clusters, in nats."""
        return _compute_entropy(self.class_sizes), _compute_entropy(self.cluster_sizes)

    @cached_property
    def mutual_information(self) -> float:
        """The mutual information of classes and clusters, in nats."""
        return max(sum(self.entropies) - _compute_entropy(self.counts), 0.0)

    @cached_property
    def expected_mutual_information(self) -> float:
        """The mean mutual information over all permutations of the rows' labels, in nats."""
        sizes, multiplicities = np.unique(self.cluster_sizes, return_counts=True)
        return float(
            sum(
                count * (_compute_expected_terms(size, sizes, self.n_rows) @ multiplicities)
                for size, count in zip(
                    *np.unique(self.class_sizes, return_counts=True), strict=True
                )
            )
        )

    def compute_best_matching(self, weights: ArrayLike) -> float:
        """Match classes to clusters one to one, for the largest total weight. Noise is unmatched.

        Parameters
        ----------
        weights : array-like of shape (n_cells,)
            A non-negative weight for each nonzero cell, such as `counts`.

        Returns
        -------
        float
            The total weight of the matched cells, or NaN if classes times clusters exceeds
            25 million.
        """
        shape = len(self.class_sizes), self.n_clusters
        if shape[0] * shape[1] > _MAX_MATCHING_CELLS:
            return math.nan
        matrix, kept = np.zeros(shape), self.clusters < self.n_clusters
        matrix[self.classes[kept], self.clusters[kept]] = np.asarray(weights)[kept]
        # If no two classes prefer the same cluster, SciPy's slow import is avoided.
        if matrix.size and len(set(matrix.argmax(axis=1))) == len(matrix):
            matched = matrix.max(axis=1)
        else:
            matched = matrix[linear_sum_assignment(matrix, maximize=True)]
        return float(np.sort(matched).sum())


class CountedContingency(Contingency):
    """A table that is given by its cells. It lists the rows only if a score reads them."""

    def __init__(self, classes: Ints, clusters: Ints, counts: Ints) -> None:
        cells, counts = Contingency(classes, clusters), counts[classes >= 0]
        order = np.lexsort((cells.true_labels, cells.labels))
        self.classes, self.clusters, self.counts = cells.classes, cells.clusters, counts[order]
        self.n_rows, self.n_clusters = int(counts.sum()), cells.n_clusters
        self.class_sizes = np.bincount(self.classes, self.counts).astype(np.int64)
        self.cluster_sizes = np.bincount(self.clusters, self.counts).astype(np.int64)

    @cached_property
    def true_labels(self) -> Ints:  # type: ignore[override]
        return as_read_only(np.repeat(self.classes, self.counts))

    @cached_property
    def labels(self) -> Ints:  # type: ignore[override]
        return as_read_only(np.repeat(self.clusters, self.counts))


def _renumber(codes: Ints) -> Ints:
    """Return the rank of each non-negative code among the distinct codes."""
    if codes.max(initial=0) > 4 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def _compute_entropy(counts: Ints) -> float:
    """Return the entropy of `counts`, sorted so that their order cannot affect the rounding."""
    probabilities = np.sort(counts) / counts.sum()
    return float(-probabilities @ np.log(probabilities)) + 0.0


def _compute_expected_terms(class_size: int, cluster_sizes: Ints, n_rows: int) -> Floats:
    """Return the expected contribution to the mutual information of one class's cells.

    A cell's count is hypergeometric. By Bernstein's inequality, the counts beyond `radii` of the
    mean have a probability below 1e-15, and are skipped.
    """
    sizes = cluster_sizes[:, None]
    means = class_size * sizes / n_rows
    radii = 9 * np.sqrt(means) + 25
    lowest = np.maximum(np.floor(means - radii).clip(0), class_size + sizes - n_rows)
    highest = np.minimum(np.ceil(means + radii), np.minimum(class_size, sizes))
    counts = lowest + np.arange((highest - lowest).max() + 1)
    # P(count) / P(count - 1), whose cumulative product is proportional to P(count).
    ratios = (class_size - counts + 1) * (sizes - counts + 1)
    ratios /= (counts * (n_rows - class_size - sizes + counts)).clip(1)
    log_weights = np.cumsum(np.log(ratios.clip(1e-300)), axis=1)
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True)) * (counts <= highest)
    terms = counts / n_rows * np.log(counts.clip(1) / means)
    expected: Floats = (weights * terms).sum(axis=1) / weights.sum(axis=1)
    return expected
