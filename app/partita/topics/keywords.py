"""Ranks the terms that distinguish each cluster, and each union of clusters, from the other rows.

A term's relevance is the fraction of the cluster's texts that contain it, minus that fraction
among the other texts. Terms that co-occur with the most relevant ones then move up.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_core.scaled_table import ScaledTable
from partita_core.terms import count_terms
from partita_core.topic_tree import TopicTree
from partita_core.training import TrainingResult
from partita_numerics.arrays import Floats, Ints
from partita_numerics.center_hierarchy import merge_centers
from partita_numerics.cluster_means import compute_cluster_means

MAX_KEYWORDS = 100
_MIN_RATIO = 2  # Of the two fractions. It excludes the stop words of any language.
_MIN_CLUSTER_OCCURRENCES = 2
_MAX_LEVEL_FRACTION = 2 / 3  # Of k. A finer level would mostly repeat the clusters.
_ANCHOR_COUNT = 10  # The number of most relevant terms with which co-occurrence counts.


class _TermIndex:
    """Which terms occur in which distinct texts. Call it through `ScaledTable.shared`.

    Copies of a text count once toward `MIN_ANONYMOUS_ROWS`, so they cannot disclose its terms.
    """

    def __init__(self, scaled: ScaledTable) -> None:
        self._text_indices, texts = pd.factorize(scaled.table.texts)
        counts, self._terms = count_terms(texts)
        self._occurrences = counts.sign()
        by_term = self._occurrences.tocsc()
        self._postings = np.split(by_term.indices, by_term.indptr[1:-1])
        self._has_text = self._text_indices >= 0
        self._is_original = np.zeros(len(self._has_text), bool)
        self._is_original[scaled.original_rows] = True

    def rank_keywords(self, labels: Ints, merges: Ints) -> list[list[str]]:
        """Return the keywords of each label, and then of each merge."""
        k = len(merges) + 1
        leaves = np.eye(2 * k - 1, k)
        for node, children in enumerate(merges, k):
            leaves[node] = leaves[children].sum(axis=0)
        weighted, unweighted = (
            csr_array(leaves) @ self._count_occurrences(labels, k, mask)
            for mask in (self._has_text, self._has_text & self._is_original)
        )
        totals = _get_row(weighted, 2 * k - 2)  # The root.
        return [
            self._rank_terms(_get_row(weighted, node), _get_row(unweighted, node), totals)
            for node in range(2 * k - 1)
        ]

    def _count_occurrences(self, labels: Ints, k: int, mask: Any) -> Any:
        """Return CSR row counts, shape (k, n_terms + 1): for each term, and last for any text."""
        pairs = labels[mask], self._text_indices[mask]
        members = csr_array((np.ones(len(pairs[0])), pairs), (k, self._occurrences.shape[0]))
        return hstack([members @ self._occurrences, members.sum(axis=1)[:, None]], "csr")

    def _rank_terms(self, weighted: Floats, unweighted: Floats, totals: Floats) -> list[str]:
        if unweighted[-1] < MIN_ANONYMOUS_ROWS:  # The keywords would spell out the few texts.
            return []
        inside = weighted[:-1] / weighted[-1]
        outside = (totals - weighted)[:-1] / max(totals[-1] - weighted[-1], 1)
        candidates = np.flatnonzero(
            (inside >= _MIN_RATIO * outside) & (unweighted[:-1] >= _MIN_CLUSTER_OCCURRENCES)
        )
        if not len(candidates):
            return []
        relevances = inside - outside
        candidates = candidates[np.argsort(-relevances[candidates], kind="stable")[:MAX_KEYWORDS]]
        scores = relevances[candidates] * self._count_cooccurring_anchors(candidates)
        return [self._terms[j] for j in candidates[np.argsort(-scores, kind="stable")]]

    def _count_cooccurring_anchors(self, terms: Ints) -> Any:
        """Return, for each of `terms`, how many of the first ones share a text with it."""
        anchor_bits = np.zeros(self._occurrences.shape[0], np.uint16)
        for bit, j in enumerate(terms[:_ANCHOR_COUNT]):
            anchor_bits[self._postings[j]] |= 1 << bit
        return np.bitwise_count(
            [np.bitwise_or.reduce(anchor_bits[self._postings[j]]) for j in terms]
        )


def _get_row(matrix: Any, index: int) -> Floats:
    """Return a row of a CSR matrix as a dense array, without the overhead of SciPy's indexing."""
    entries = slice(*matrix.indptr[index : index + 2])
    return np.asarray(np.bincount(matrix.indices[entries], matrix.data[entries], matrix.shape[1]))


def attach_topics(
    fit: TrainingResult, scaled: ScaledTable, levels: Sequence[int] = ()
) -> TrainingResult:
    """Return `fit` with a topic tree for its model, and for each member of its Pareto front.

    `levels` are those that the selection of k found. Jumps in the merge heights add others.
    """

    def build_tree(labels: Ints) -> TopicTree:
        centers = scaled.view.centering(compute_cluster_means(scaled.view.X_native, labels))
        merges, own_levels = merge_centers(centers)
        k = len(centers)
        own_levels = [level for level in own_levels if level <= _MAX_LEVEL_FRACTION * k]
        return TopicTree(
            scaled.shared(_TermIndex).rank_keywords(labels, merges),
            list(map(tuple, merges.tolist())),
            sorted(level for level in {*levels, *own_levels} if 1 < level < k),
        )

    if front := fit.front:
        trees = (build_tree(member.labels.astype(np.int64)) for member in front.members)
        front = replace(front, topics=tuple(trees))
    return replace(fit, model=replace(fit.model, topics=build_tree(fit.labels)), front=front)
