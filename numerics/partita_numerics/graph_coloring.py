"""Graph coloring as an integer program. The first `clique_size` nodes are all adjacent."""

from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint, milp
from scipy.sparse import csr_array, eye_array, kron
from scipy.sparse.csgraph import connected_components

from partita_numerics.arrays import Floats, Ints

_OPTIONS = {"node_limit": 200, "mip_rel_gap": 0.05}
_PROOF_SECONDS = 2.0
_INFEASIBLE = 2  # A status of `milp`.


def color_graph(scores: Floats, edges: Ints, clique_size: int) -> Ints | None:
    """Return a coloring with a high sum of `scores`, (nodes, colors), or None if none is found."""
    solution = _solve(scores, edges, clique_size, _OPTIONS).x
    return None if solution is None else np.asarray(solution.reshape(scores.shape).argmax(axis=1))


def find_uncolorable_nodes(edges: Ints, clique_size: int, k: int) -> Ints:
    """Return the nodes of a subgraph that provably needs over `k` colors, or an empty array.

    A node with fewer than `k` neighbors always has a free color, so only the k-core is solved.
    """
    node_count = max(edges.max(initial=0) + 1, clique_size)
    while True:
        is_kept = np.bincount(edges.ravel(), minlength=node_count) >= k
        is_kept[:clique_size] = True
        if is_kept[edges].all():
            break
        edges = edges[is_kept[edges].all(axis=1)]
    clique = np.arange(clique_size)
    links = np.vstack([edges, np.c_[clique, np.zeros_like(clique)]])
    graph = csr_array((np.ones(len(links)), links.T), (node_count, node_count))
    components = connected_components(graph, directed=False)[1]
    for component in np.unique(components[edges]):
        nodes = np.flatnonzero(components == component)
        own_edges = np.searchsorted(nodes, edges[components[edges[:, 0]] == component])
        own_clique_size, options = int((nodes < clique_size).sum()), {"time_limit": _PROOF_SECONDS}
        result = _solve(np.zeros((len(nodes), k)), own_edges, own_clique_size, options)
        if result.status == _INFEASIBLE:
            return nodes
    return np.empty(0, np.int64)


def _solve(scores: Floats, edges: Ints, clique_size: int, options: dict[str, float]) -> Any:
    node_count, k = scores.shape
    cliques = np.r_[np.arange(len(edges)).repeat(2), np.full(clique_size, len(edges))]
    nodes = np.r_[edges.ravel(), np.arange(clique_size)]
    incidence = csr_array((np.ones(len(nodes)), (cliques, nodes)), (len(edges) + 1, node_count))
    solve = partial(
        milp,
        (scores.max(axis=1, keepdims=True) - scores).ravel(),
        bounds=(0, 1),
        constraints=[
            LinearConstraint(kron(eye_array(node_count), np.ones((1, k)), "csr"), 1, 1),
            LinearConstraint(kron(incidence, eye_array(k), "csr"), 0, 1),
        ],
    )
    relaxed = solve()  # It is several times faster, and for a sparse graph usually integral.
    if relaxed.x is None or np.allclose(relaxed.x, relaxed.x.round()):
        return relaxed
    return solve(integrality=1, options=dict(options))  # `milp` removes keys from `options`.
