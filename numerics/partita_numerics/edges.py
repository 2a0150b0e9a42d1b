"""A weighted edge list."""

from typing import NamedTuple

from partita_numerics.arrays import Floats, Ints


class Edges(NamedTuple):
    """The endpoints' row indices and the length of each edge, all of shape (n_edges,)."""

    first: Ints
    second: Ints
    lengths: Floats

    def take(self, indices: Ints) -> Edges:
        return Edges(self.first[indices], self.second[indices], self.lengths[indices])
