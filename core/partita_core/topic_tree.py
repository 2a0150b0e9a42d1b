"""The keywords that a model stores, for its clusters and for their unions in a hierarchy."""

from typing import NamedTuple


class TopicTree(NamedTuple):
    """A binary tree whose leaves are the k labels. Merge i creates node k + i, as in SciPy."""

    keywords: list[list[str]]
    """The terms of each node, best first."""
    merges: list[tuple[int, int]]
    levels: list[int]
    """The numbers of clusters below k that the data support, in ascending order."""

    def cut(self, level: int) -> dict[int, list[int]]:
        """Return the `level` nodes that remain after the first merges, each with its labels."""
        leaf_count = len(self.merges) + 1
        nodes = {label: [label] for label in range(leaf_count)}
        for node, (first, second) in enumerate(self.merges[: leaf_count - level], leaf_count):
            nodes[node] = sorted(nodes.pop(first) + nodes.pop(second))
        return dict(sorted(nodes.items(), key=lambda item: item[1]))

    def is_valid(self, label_count: int) -> bool:
        """Return whether this is a tree over `label_count` labels, as a file need not hold one."""
        children = sorted(child for pair in self.merges for child in pair)
        return (
            len(self.keywords) == 2 * label_count - 1
            and children == list(range(2 * label_count - 2))
            and all(max(pair) < node for node, pair in enumerate(self.merges, label_count))
            and all(1 < level < label_count for level in self.levels)
        )
