"""Two multilevel algorithms for the normalized cut of a weighted graph.

Both coarsen the graph to at most a few hundred nodes, partition that, and refine by moving single
rows. So no eigenproblem is as large as the data.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh

from partita_numerics import graph_kernels
from partita_numerics.arrays import Floats, Ints
from partita_numerics.kmeans import fit_kmeans
from partita_numerics.merge_kernels import apply_merges

_MAX_COARSE_NODES = 150
_MAX_SWEEPS = 10


class CoarseGraph(NamedTuple):
    groups: Ints
    """The coarse node of each row."""
    adjacency: Floats
    """The dense matrix of edge weights between coarse nodes."""


@dataclass(frozen=True, eq=False)
class Graph:
    """An undirected graph without self-loops, as a symmetric CSR matrix."""

    matrix: Any

    @cached_property
    def _csr_arrays(self) -> tuple[Ints, Ints, Floats]:
        matrix = self.matrix
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data

    @cached_property
    def _sources(self) -> Ints:
        return np.repeat(np.arange(self.matrix.shape[0]), np.diff(self.matrix.indptr))

    @cached_property
    def degrees(self) -> Floats:
        return np.asarray(self.matrix.sum(axis=1))

    @cached_property
    def _merges(self) -> Ints:
        _, targets, weights = self._csr_arrays
        is_upper = self._sources < targets
        edges = np.column_stack([self._sources[is_upper], targets[is_upper]])
        merges, strengths = graph_kernels.compute_average_linkage(
            edges, weights[is_upper], self.degrees.copy()
        )
        return merges[np.argsort(-strengths, kind="stable")]

    def compute_cut_ratios(self, labels: Ints, k: int) -> Floats:
        """Return each cluster's cut weight divided by its volume, or 1 if it is empty."""
        cut, volume = graph_kernels.compute_cuts(*self._csr_arrays, labels, k)
        ratios: Floats = np.divide(cut, volume, out=np.ones(k), where=volume > 0)
        return ratios

    def cut_by_merging(self, k: int) -> Ints:
        """Return `k` clusters from agglomerative merging."""
        groups, adjacency = self._coarsen(k)
        merges = graph_kernels.merge_by_cut_ratio(adjacency, adjacency.sum(axis=1), k)
        return self._refine(apply_merges(merges, len(adjacency), k)[groups], k)

    def cut_by_eigenvectors(self, k: int, rng: np.random.Generator) -> Ints:
        """Return `k` clusters from spectral clustering (Ng, Jordan and Weiss)."""
        groups, adjacency = self._coarsen(k)
        volumes, n = adjacency.sum(axis=1), len(adjacency)
        normalized = adjacency / np.sqrt(np.outer(volumes, volumes))
        vectors = eigh(normalized, driver="evd", check_finite=False)[1][:, n - k :]
        directions = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return self._refine(fit_kmeans(directions, volumes, k, rng, restarts=4)[0][groups], k)

    def _coarsen(self, k: int) -> CoarseGraph:
        n, (_, targets, weights) = len(self.degrees), self._csr_arrays
        groups = apply_merges(
            self._merges, n, max(min(n // 4, _MAX_COARSE_NODES), min(4 * k, k + _MAX_COARSE_NODES))
        )
        count = groups.max() + 1
        pairs = groups[self._sources] * count + groups[targets]
        adjacency = np.bincount(pairs, weights, count * count).reshape(count, count)
        volumes = adjacency.sum(axis=1)
        # Small weights between all nodes keep the cut defined on a disconnected graph.
        return CoarseGraph(groups, adjacency + 1e-7 * np.outer(volumes, volumes) / volumes.sum())

    def _refine(self, labels: Ints, k: int) -> Ints:
        graph_kernels.refine_normalized_cut(*self._csr_arrays, labels, k, _MAX_SWEEPS)
        return labels
