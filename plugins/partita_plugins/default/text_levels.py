"""Scores a level of the hierarchy for texts, whose topics overlap and have many subtopics.

The embedding separates every group of near duplicates, and so does modularity among direct
neighbors. So the silhouette is that of the rows, and modularity follows a random walk (Markov
stability), which leaves a subtopic but stays in its topic.

Sparse terms are compressed to principal components, most of which stand for one frequent word. So
their silhouette rises until k is the number of components, and enters only as 1 + silhouette.
"""

import numpy as np
from scipy.sparse import csr_array

from partita_numerics.arrays import Floats, Ints
from partita_numerics.cluster_means import compute_cluster_means
from partita_numerics.mutual_information import compute_modularity
from partita_plugins.geometry.embedding import compute_neighbor_pairs, get_search_points
from partita_plugins.geometry.sample import Sample

_HALF_WALK_LENGTH = 4


class TextLevelScorer:
    """The silhouette of squared distances, times the modularity of random walks."""

    def __init__(self, sample: Sample, micro_clusters: Ints) -> None:
        self._micro_clusters = micro_clusters
        self._rows = get_search_points(sample).astype(np.float32)
        self._norms = (self._rows**2).sum(axis=1)
        self._offset = float(sample.view.feature_info.has_sparse_terms)
        pairs = sample.shared(compute_neighbor_pairs)
        degrees = pairs.sum(axis=1)[:, None]
        transitions = csr_array(pairs / degrees)
        ends = np.eye(micro_clusters.max() + 1, dtype=np.float32)[micro_clusters]
        for _ in range(_HALF_WALK_LENGTH):
            ends = transitions @ ends
        ends *= np.sqrt(degrees)
        self._adjacency = (ends.T @ ends).astype(np.float64)  # Two half walks from one row.

    def score_labels(self, labels: Ints, k: int) -> float:
        """Return the score of `labels` of the micro-clusters."""
        members = csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
        modularity = compute_modularity(members @ (members @ self._adjacency).T)
        silhouette = self._compute_silhouette(labels[self._micro_clusters])
        return max(self._offset + silhouette, 0) * modularity

    def _compute_silhouette(self, labels: Ints) -> float:
        sizes, own = np.bincount(labels), (labels, np.arange(len(labels)))
        means = compute_cluster_means(self._rows, labels).astype(np.float32)
        distances: Floats = -2 * means @ self._rows.T  # To each cluster, less the row's norm.
        distances += (np.bincount(labels, self._norms) / sizes).astype(np.float32)[:, None]
        within = (distances[own] + self._norms) * (sizes / np.maximum(sizes - 1, 1))[labels]
        distances[own] = np.inf
        nearest = distances.min(axis=0) + self._norms
        widths = (nearest - within) / np.maximum(np.maximum(nearest, within), 1e-12)
        return float((widths * (sizes[labels] > 1)).mean())
