"""Turns known labels and pairs into groups of rows, and conflicts between the groups.

Constraints that contradict each other raise an error. Those that contradict only the fact that
identical rows share a cluster are label noise: the less frequent ones are left out of training.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from partita_core.dataset import Table
from partita_core.errors import InputError
from partita_core.model import ClusterId
from partita_numerics.arrays import Ints
from partita_numerics.constraints import Constraints
from partita_numerics.duplicates import group_duplicates

_MAX_LISTED_LINKS = 8


def build_constraints(table: Table, classes: Ints, class_ids: list[ClusterId]) -> Constraints:
    """Return the constraints to train on. `classes` has each row's known class, or -1."""
    must, cannot = np.asarray(table.must_link), np.asarray(table.cannot_link)
    known, class_count = np.flatnonzero(classes >= 0), len(class_ids)
    # The first nodes are the classes, and a known label is a link to one of them.
    links = np.r_[np.c_[classes[known], known + class_count], must + class_count]
    nodes = np.arange(class_count + len(classes))
    stated = _group_nodes(nodes, links, cannot + class_count, class_count)
    if stated is None:
        raise _LinkGraph(must, classes, class_ids).create_error(cannot)
    duplicates = group_duplicates(table.X[stated.rows])
    if duplicates.max() + 1 == len(duplicates):
        return stated
    # Identical rows become one node. Their numbering is independent of the order of the rows.
    nodes[class_count:] = class_count + len(duplicates)
    nodes[stated.rows + class_count] = duplicates + class_count
    is_duplicate = np.r_[np.zeros(class_count, bool), np.bincount(duplicates) > 1]
    edges = _select_edges(nodes[links], nodes[cannot + class_count], is_duplicate, class_count)
    merged = _group_nodes(nodes, *edges, class_count)
    assert merged
    return replace(merged, stated=stated)


def _build_graph(edges: Ints, node_count: int) -> csr_array:
    return coo_array((np.ones(len(edges)), edges.T), (node_count, node_count)).tocsr()


def _group_nodes(nodes: Ints, links: Ints, conflicts: Ints, class_count: int) -> Constraints | None:
    """Return the components of `links` as groups, or None if one has nodes that must be apart.

    `nodes` has the node of each class, and then that of each row.
    """
    components = connected_components(_build_graph(links, len(nodes) + 1), directed=False)[1]
    class_components, conflicts = components[:class_count], components[conflicts]
    if len(set(class_components)) < class_count or (conflicts[:, 0] == conflicts[:, 1]).any():
        return None
    others = np.setdiff1d(np.r_[components[links], conflicts], class_components)
    groups, group_count = np.full(len(components), -1), class_count + len(others)
    groups[np.r_[class_components, others]] = np.arange(group_count)
    conflicts = np.unique(np.sort(groups[conflicts], axis=1), axis=0)
    row_groups = groups[components[nodes[class_count:]]]
    return Constraints(
        row_groups, conflicts[conflicts[:, 1] >= class_count], group_count, class_count
    )


def _select_edges(
    links: Ints, conflicts: Ints, is_duplicate: NDArray[np.bool_], class_count: int
) -> tuple[Ints, Ints]:
    """Return links and conflicts that are consistent, by adding each one that keeps them so.

    Edges without a node of several rows come first, and are all kept. The others follow in order
    of frequency, which for known labels is a majority vote.
    """
    is_conflict = np.repeat([0, 1], [len(links), len(conflicts)])
    edges = np.c_[np.sort(np.r_[links, conflicts], axis=1), is_conflict]
    edges, counts = np.unique(edges, axis=0, return_counts=True)
    edges = edges[np.lexsort([-counts, is_duplicate[edges[:, :2]].any(axis=1)])]
    components, is_kept = DisjointSet(range(len(is_duplicate))), np.zeros(len(edges), bool)
    # The roots of the components from which each root must be apart.
    apart = {node: set(range(class_count)) - {node} for node in range(class_count)}
    for index, (first, second, is_apart) in enumerate(edges.tolist()):
        first, second = components[first], components[second]
        is_kept[index] = first != second if is_apart else second not in apart.get(first, ())
        if is_kept[index] and is_apart:
            apart.setdefault(first, set()).add(second)
            apart.setdefault(second, set()).add(first)
        elif is_kept[index] and components.merge(first, second):
            root = components[first]
            for other in apart.pop(second if root == first else first, ()):
                apart[other].add(root)
                apart.setdefault(root, set()).add(other)
                apart[other].discard(second if root == first else first)
    return edges[is_kept & (edges[:, 2] == 0), :2], edges[is_kept & (edges[:, 2] == 1), :2]


class _LinkGraph:
    """The rows, with an edge for each reason why two of them must share a cluster."""

    def __init__(self, must: Ints, classes: Ints, class_ids: list[ClusterId]) -> None:
        self._must, self._classes, self._class_ids = must, classes, class_ids
        known = np.flatnonzero(classes >= 0)
        self._class_rows = known[np.unique(classes[known], return_index=True)[1]]
        edges = np.r_[must, np.c_[known, self._class_rows[classes[known]]]]
        self._graph = _build_graph(edges, len(classes))

    def create_error(self, cannot: Ints) -> InputError:
        """Return the error for a path between two classes, or between the rows of a cannot-link."""
        components = connected_components(self._graph, directed=False)[1]
        first_classes: dict[int, int] = {}
        for index, component in enumerate(components[self._class_rows]):
            if (other := first_classes.setdefault(component, index)) != index:
                return self._create_class_error(other, index)
        first, second = cannot[components[cannot[:, 0]] == components[cannot[:, 1]]][0]
        return self._create_path_error(self._find_path(first, second), "are in cannot_link")

    def _find_path(self, source: int, target: int) -> list[int]:
        predecessors = breadth_first_order(self._graph, target, directed=False)[1]
        path = [source]
        while path[-1] != target:
            path.append(predecessors[path[-1]])
        return path

    def _create_class_error(self, first_class: int, second_class: int) -> InputError:
        """Return the error for the first part of a path between classes that joins two labels."""
        path = self._find_path(self._class_rows[first_class], self._class_rows[second_class])
        known = [index for index, row in enumerate(path) if self._classes[row] >= 0]
        stop = next(index for index in known if self._classes[path[index]] != first_class)
        path = path[known[known.index(stop) - 1] : stop + 1]
        names = self._class_ids[first_class], self._class_ids[self._classes[path[-1]]]
        return self._create_path_error(path, "have the known labels {!r} and {!r}".format(*names))

    def _create_path_error(self, path: list[int], reason: str) -> InputError:
        links = [self._describe_link(*pair) for pair in pairwise(path[: _MAX_LISTED_LINKS + 1])]
        if (omitted_count := len(path) - 1 - len(links)) > 0:
            links.append(f"and {omitted_count} more links")
        return InputError(
            f"The constraints contradict each other. Rows {path[0]} and {path[-1]} (counting from "
            f"0) {reason}, but must share a cluster: {'; '.join(links) or 'they are one row'}."
        )

    def _describe_link(self, first: int, second: int) -> str:
        is_pair = (self._must == sorted([first, second])).all(axis=1).any()
        reason = "are in must_link" if is_pair else "have the same known label"
        return f"rows {first} and {second} {reason}"
