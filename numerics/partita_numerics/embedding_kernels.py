"""The layout optimization of a neighbor graph embedding."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import kernel
from partita_numerics.simd import load, store, sum_lanes

EMBEDDING_DIMENSION = 16
"""The number of coordinates of a point, which fill one SIMD vector."""
_NEGATIVE_SAMPLE_COUNT = 4


@kernel
def optimize_embedding(points: Floats, edges: Ints, probabilities: Floats, epochs: int) -> None:
    """Update `points` by SGD on UMAP's loss (McInnes, Healy and Melville, 2018), Cauchy kernel.

    Each epoch samples an edge with its probability, and repels one endpoint from random points.
    """
    n, state = np.uint64(len(points)), np.uint64(1)
    one, epsilon = np.float32(1), np.float32(0.02)
    for epoch in range(epochs):
        learning_rate = np.float32(1 - epoch / epochs)
        for edge in range(len(edges)):
            if int((epoch + 1) * probabilities[edge]) == int(epoch * probabilities[edge]):
                continue
            i, j = edges[edge, 0] * EMBEDDING_DIMENSION, edges[edge, 1] * EMBEDDING_DIMENSION
            source = load(points, i, EMBEDDING_DIMENSION)
            target = load(points, j, EMBEDDING_DIMENSION)
            offset = source - target
            attraction = offset * (learning_rate / (one + sum_lanes(offset * offset)))
            store(points, j, target + attraction)
            moved = source - attraction
            for _ in range(
                _NEGATIVE_SAMPLE_COUNT
            ):  # All from `source`, to avoid a dependency chain.
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                other = np.int64((state >> np.uint64(32)) * n >> np.uint64(32))
                offset = source - load(points, other * EMBEDDING_DIMENSION, EMBEDDING_DIMENSION)
                square = sum_lanes(offset * offset)
                moved += offset * (learning_rate / ((epsilon + square) * (one + square)))
            store(points, i, moved)
