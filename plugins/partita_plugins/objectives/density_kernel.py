"""The kernel for the inter-cluster density term of S_Dbw."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import kernel
from partita_numerics.simd import TILE, store
from partita_numerics.simd_math import compute_tile_distances


@kernel
def compute_inter_cluster_density(
    tiles: Floats, labels: Ints, centroids: Floats, separations: Floats, scatter: Floats
) -> Floats:
    """Return the Dens_bw term of each candidate.

    `scatter` is each candidate's mean ‖var‖ over its clusters. No cluster may be empty.
    """
    (candidate_count, n), (k, d) = labels.shape, centroids.shape[1:]
    densities, tile_distances = np.zeros(candidate_count), np.empty((k + 1, TILE), tiles.dtype)
    for candidate in range(candidate_count):
        candidate_centroids = centroids[candidate]
        squared_radius = scatter[candidate] / k  # The square of √(Σ‖var‖) / k.
        # Counts of rows of cluster a near the centroid of b, and near the midpoint of a and b.
        centroid_counts, midpoint_counts = np.zeros((k, k), np.int64), np.zeros((k, k), np.int64)
        for tile in range(len(tiles)):
            for b in range(0, k, 2):
                pair = compute_tile_distances(
                    tiles, tile * d * TILE, candidate_centroids, b, min(b + 1, k - 1)
                )
                store(tile_distances, b * TILE, pair[0])
                store(tile_distances, (b + 1) * TILE, pair[1])
            for i in range(min(TILE, n - tile * TILE)):
                a = np.uint64(labels[candidate, tile * TILE + i])
                for b in range(k):
                    # Apollonius' theorem gives the squared distance to the midpoint.
                    mean_distance = (tile_distances[a, i] + tile_distances[b, i]) / 2
                    midpoint_distance = mean_distance - separations[candidate, a, b] ** 2 / 4
                    centroid_counts[a, b] += tile_distances[b, i] <= squared_radius
                    midpoint_counts[a, b] += midpoint_distance <= squared_radius
        for first in range(k):
            for b in range(first):
                first_density = centroid_counts[first, first] + centroid_counts[b, first]
                second_density = centroid_counts[b, b] + centroid_counts[first, b]
                midpoint_density = midpoint_counts[first, b] + midpoint_counts[b, first]
                densities[candidate] += midpoint_density / max(first_density, second_density, 1)
        densities[candidate] /= k * (k - 1) / 2
    return densities
