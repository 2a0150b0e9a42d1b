"""Union-find kernels for agglomerative clustering. A merge is a pair of row indices."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import kernel
from partita_numerics.kd_tree_kernels import find_root


@kernel
def _make_singletons(n: int) -> Ints:
    parents = np.empty(n, np.int64)
    for i in range(n):
        parents[i] = i
    return parents


@kernel
def apply_merges(merges: Ints, n: int, k: int) -> Ints:
    """Return the labels after applying `merges` in order until `k` clusters remain."""
    parents = _make_singletons(n)
    for step in range(min(n - k, len(merges))):
        parents[find_root(parents, merges[step, 0])] = find_root(parents, merges[step, 1])
    labels, root_labels, count = np.empty(n, np.int64), np.zeros(n, np.int64), 0
    for i in range(n):
        root = find_root(parents, i)
        if root_labels[root] == 0:
            count += 1
            root_labels[root] = count
        labels[i] = root_labels[root] - 1
    return labels


@kernel
def find_spanning_edges(edges: Ints, n: int) -> Ints:
    """Return the indices of the edges that Kruskal's algorithm keeps, in the given order."""
    parents, kept, count = _make_singletons(n), np.empty(n, np.int64), 0
    for edge in range(len(edges)):
        a, b = find_root(parents, edges[edge, 0]), find_root(parents, edges[edge, 1])
        if a != b:
            parents[a], kept[count] = b, edge
            count += 1
    return kept[:count]


@kernel
def compute_gini_order(tree: Ints, max_gini: float) -> Ints:
    """Return Genie's merge order for the edges of `tree`, which are sorted by length.

    While the Gini index of the cluster sizes exceeds `max_gini`, only an edge incident to a
    """
    n = len(tree) + 1
    parents, sizes, order = _make_singletons(n), np.empty(n, np.int64), np.empty(n - 1, np.int64)
    for i in range(n):
        sizes[i] = 1
    is_used, clusters_of_size = np.zeros(n, np.int64), np.zeros(n + 1, np.int64)
    distinct_sizes, n_distinct = np.empty(n + 1, np.int64), 1  # In ascending order.
    distinct_sizes[0], clusters_of_size[1] = 1, n
    first_free = resume_at = resume_size = 0
    for step in range(n - 1):
        clusters, differences, smaller_count = n - step, 0, 0
        for size in distinct_sizes[:n_distinct]:
            count = clusters_of_size[size]
            differences += size * count * (2 * smaller_count + count - clusters)
            smaller_count += count
        while is_used[first_free]:
            first_free += 1
        edge = first_free
        if differences > max_gini * (clusters - 1) * n:
            smallest = distinct_sizes[0]
            if smallest == resume_size:  # Skipped edges are still ineligible.
                edge = max(edge, resume_at)
            while is_used[edge] or smallest < min(
                sizes[find_root(parents, tree[edge, 0])], sizes[find_root(parents, tree[edge, 1])]
            ):
                edge += 1
            resume_at, resume_size = edge, smallest
        is_used[edge], order[step] = 1, edge
        a, b = find_root(parents, tree[edge, 0]), find_root(parents, tree[edge, 1])
        clusters_of_size[sizes[a]] -= 1
        clusters_of_size[sizes[b]] -= 1
        parents[a], sizes[b] = b, sizes[a] + sizes[b]
        clusters_of_size[sizes[b]] += 1
        kept = 0
        for size in distinct_sizes[:n_distinct]:
            if clusters_of_size[size]:
                distinct_sizes[kept] = size
                kept += 1
        n_distinct = kept
        if clusters_of_size[sizes[b]] == 1:
            while kept and distinct_sizes[kept - 1] > sizes[b]:
                distinct_sizes[kept] = distinct_sizes[kept - 1]
                kept -= 1
            distinct_sizes[kept] = sizes[b]
            n_distinct += 1
    return order


@kernel
def compute_persistence(tree: Ints, saddles: Floats, density: Floats, by_mass: bool) -> Floats:
    """Return the persistence of each edge of `tree`, which is sorted by descending saddle.

    It is the lower of the two sides' mode heights above the saddle or, with `by_mass`, of
    """
    n = len(density)
    parents, persistence = _make_singletons(n), np.empty(len(tree))
    heights, sizes = np.empty(n), np.empty(n)
    for i in range(n):
        heights[i], sizes[i] = density[i], 1.0
    for edge in range(len(tree)):
        a, b = find_root(parents, tree[edge, 0]), find_root(parents, tree[edge, 1])
        level = saddles[edge]
        persistence[edge] = min(heights[a] - sizes[a] * level, heights[b] - sizes[b] * level)
        parents[a] = b
        if by_mass:
            heights[b], sizes[b] = heights[a] + heights[b], sizes[a] + sizes[b]
        else:
            heights[b] = max(heights[a], heights[b])
    return persistence


@kernel
def compute_saddle_depths(tree: Ints, saddle_radii: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """Return each edge's radius minus its sparser side's mean radius, and its smaller size."""
    n = len(radii)
    parents, depths, min_sizes = _make_singletons(n), np.empty(len(tree)), np.empty(len(tree))
    totals, sizes = np.empty(n), np.empty(n)
    for i in range(n):
        totals[i], sizes[i] = radii[i], 1.0
    for edge in range(len(tree)):
        a, b = find_root(parents, tree[edge, 0]), find_root(parents, tree[edge, 1])
        depths[edge] = saddle_radii[edge] - max(totals[a] / sizes[a], totals[b] / sizes[b])
        min_sizes[edge] = min(sizes[a], sizes[b])
        parents[a], totals[b], sizes[b] = b, totals[a] + totals[b], sizes[a] + sizes[b]
    return depths, min_sizes
