"""The weighted nearest-neighbor graph of a `Sample`."""

from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from partita_numerics.graph_cuts import Graph
from partita_plugins.geometry.sample import Sample

Weighting = Literal["local", "mutual", "global"]


def build_neighbor_graph(sample: Sample, neighbor_count: int, weighting: Weighting) -> Graph:
    """Return the symmetric neighbor graph with Gaussian weights. Call it through `sample.shared`.

    "local" scales the bandwidth by each row's neighbor distances, so that sparse clusters count
    """
    neighbors, lengths = sample.get_neighbors(neighbor_count)
    n, count = neighbors.shape
    if weighting == "global":
        weights = np.exp(-2 * (lengths / np.median(lengths[:, -1])) ** 2) + 1e-4
    else:
        local_scales = lengths[:, max(int(0.7 * count), 1) - 1]
        weights = np.exp(-(lengths**2) / (local_scales[:, None] * local_scales[neighbors])) + 1e-9
    weights *= np.sqrt(sample.counts[:, None] * sample.counts[neighbors])
    directed = csr_array(
        (weights.ravel(), neighbors.ravel(), np.arange(n + 1) * count), shape=(n, n)
    )
    reverse = directed.T.tocsr()
    if weighting == "mutual":
        return Graph(directed.minimum(reverse) + 0.02 * (directed + reverse))
    return Graph(directed.maximum(reverse))
