"""k-means on weighted rows."""

import math

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.kmeans_kernels import assign_rows, run_lloyd, seed_centers, update_centers

_MAX_STEPS = 300
_STEPS_AFTER_SWAP = 4
_MIN_STRIDED_ROWS = 2_500


def as_columns(rows: Floats) -> Floats:
    """Return `rows.T` as C-contiguous float64, so that each kernel has one signature."""
    return np.array(rows.T, np.float64, order="C")


def initialize_centers(
    columns: Floats, counts: Floats, k: int, rng: np.random.Generator, trials: int = 1
) -> Floats:
    """Return `k` centers chosen by k-means++, with `trials` candidates for each."""
    centers = np.zeros((k, len(columns)))
    seed_centers(columns, counts, centers, rng.random((k, trials)))
    return centers


def fit_kmeans(
    rows: Floats,
    counts: Floats,
    k: int,
    rng: np.random.Generator,
    restarts: int,
    swaps: int = 0,
    steps: int = _MAX_STEPS,
    trials: int | None = None,
) -> tuple[Ints, Floats]:
    """Return the labels and centers of the restart with the lowest inertia.

    Each of `swaps` local search steps then reseeds a redundant center, and is kept if it lowers the
    inertia. With many clusters, restarts alone rarely place a center in every one.
    """
    columns, trials = as_columns(rows), trials or 2 + int(math.log(k))
    initializations = [initialize_centers(columns, counts, k, rng, trials) for _ in range(restarts)]
    costs = [run_lloyd(columns, counts, centers, steps)[1] for centers in initializations]
    centers, cost = initializations[int(np.argmin(costs))], min(costs)
    for _ in range(swaps if k > 2 else 0):
        swapped = centers[
            np.argsort(np.arange(k) == _sample_redundant_center(centers, rng), kind="stable")
        ]
        seed_centers(columns, counts, swapped, rng.random((1, trials)))
        if run_lloyd(columns, counts, swapped, _STEPS_AFTER_SWAP)[1] < cost:
            centers, cost = swapped, run_lloyd(columns, counts, swapped, steps)[1]
    return run_lloyd(columns, counts, centers, 1)[0], centers


def compute_row_stride(rows: Floats, k: int) -> int:
    """Return the subsampling stride that leaves enough of `rows` to fit `k` clusters."""
    return max(len(rows) // max(_MIN_STRIDED_ROWS, 100 * k), 1) if rows.shape[1] > 8 else 1


def fit_fast_kmeans(
    rows: Floats, counts: Floats, k: int, restarts: int = 4, steps: int = 50
) -> Ints:
    """Return k-means labels, with a fixed seed and centers fitted on a strided subsample."""
    stride, rng = compute_row_stride(rows, k), np.random.default_rng(0)
    swaps = min(restarts * k // 8 + 1, 5 * restarts)
    labels, centers = fit_kmeans(
        rows[::stride], np.array(counts[::stride]), k, rng, restarts, swaps, steps
    )
    return labels if stride == 1 else run_lloyd(as_columns(rows), counts, centers, 2)[0]


def refine_kmeans(rows: Floats, counts: Floats, labels: Ints, k: int, steps: int) -> Ints:
    """Return the labels after at most `steps` Lloyd iterations from `labels`."""
    columns, means = as_columns(rows), np.zeros((k, rows.shape[1]))
    update_centers(columns, counts, labels.astype(np.int64), means)
    return run_lloyd(columns, counts, means, steps)[0]


def _sample_redundant_center(centers: Floats, rng: np.random.Generator) -> int:
    """Return the index of a random center, favoring those close to another."""
    norms = (centers**2).sum(axis=1)
    squares = norms[:, None] + norms - 2 * centers @ centers.T
    np.fill_diagonal(squares, np.inf)
    return int((squares.min(axis=1) * rng.uniform(1, 3, len(centers))).argmin())


def assign_to_centers(rows: Floats, centers: Floats) -> tuple[Ints, Floats]:
    """Return the index of each row's nearest center, and the squared distance to it."""
    if centers.shape[1:] != rows.shape[1:]:  # The kernel does not check bounds.
        raise ValueError(f"centers has shape {centers.shape}, but rows has shape {rows.shape}.")
    labels, squares = np.empty(len(rows), np.int64), np.empty(len(rows))
    assign_rows(as_columns(rows), np.array(centers, np.float64, order="C"), labels, squares)
    return labels, squares


def find_nearest_centers(rows: Floats, centers: Floats) -> Ints:
    """Return the index of each row's nearest center."""
    return assign_to_centers(rows, centers)[0]


def find_approximate_nearest(rows: Floats, references: Floats) -> Ints:
    """Return each row's nearest reference row within its Voronoi cell, of √n k-means cells."""
    columns, counts = as_columns(references), np.ones(len(references))
    centers = initialize_centers(
        columns, counts, math.isqrt(len(references)), np.random.default_rng(0)
    )
    used, reference_cells = np.unique(
        run_lloyd(columns, counts, centers, 5)[0], return_inverse=True
    )
    cells, nearest = find_nearest_centers(rows, centers[used]), np.empty(len(rows), np.int64)
    for cell in range(len(used)):
        queries, members = np.flatnonzero(cells == cell), np.flatnonzero(reference_cells == cell)
        nearest[queries] = members[find_nearest_centers(rows[queries], references[members])]
    return nearest
