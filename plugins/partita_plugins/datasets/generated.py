"""Random clustering problems, after appendix B of Aldana-Bobadilla et al., Soft Computing, 2019.

Each column of each cluster gets a test function at random. A value is that function at a point
drawn uniformly from its domain. Nothing keeps clusters apart, so two of them may overlap, or draw
the same functions and be indistinguishable.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from pydantic import PositiveInt, model_validator
lazy from scipy.spatial.distance import cdist, pdist

from partita_core.component import option
from partita_core.dataset import Dataset, Table
from partita_core.limits import MAX_CLUSTERS, MAX_COLUMNS, require_within
from partita_numerics.arrays import Floats

_MAX_VALUES = 100_000_000
_CENTER_CANDIDATES = 16


class BenchmarkFunction(NamedTuple):
    low: float
    high: float
    apply: Callable[[Floats], Floats]


def _evaluate_ackley(x: Floats) -> Floats:
    values: Floats = 20 + np.e - 20 * np.exp(-0.2 * np.abs(x)) - np.exp(np.cos(2 * np.pi * x))
    return values


def _evaluate_shubert(x: Floats) -> Floats:
    i = np.arange(1, 6)
    values: Floats = -np.cos(np.outer(x, i + 1) + i) @ i
    return values


# One-dimensional forms of the functions of Pohlheim, and of Molga and Smutnicki.
FUNCTIONS = {
    "parabola": BenchmarkFunction(-5.12, 5.12, lambda x: x**2),
    "rastrigin": BenchmarkFunction(-5.12, 5.12, lambda x: 10 + x**2 - 10 * np.cos(2 * np.pi * x)),
    "schwefel": BenchmarkFunction(-500, 500, lambda x: -x * np.sin(np.sqrt(np.abs(x)))),
    "griewangk": BenchmarkFunction(-600, 600, lambda x: x**2 / 4000 - np.cos(x) + 1),
    "ackley": BenchmarkFunction(-32.768, 32.768, _evaluate_ackley),
    "michalewicz": BenchmarkFunction(0, np.pi, lambda x: -np.sin(x) * np.sin(x**2 / np.pi) ** 20),
    "drop_wave": BenchmarkFunction(-5.12, 5.12, lambda x: -(1 + np.cos(12 * x)) / (x**2 / 2 + 2)),
    "shubert": BenchmarkFunction(-5.12, 5.12, _evaluate_shubert),
}


class Generated(Dataset):
    """A random problem whose clusters are values of test functions (Aldana-Bobadilla et al.)."""

    rows_are_public = True

    seed: int = option(0, "The problem's seed. A reservoir is a list of seeds.", low=0)
    k: int | None = option(
        None, "Number of clusters. By default drawn from 2 to 20.", low=2, high=MAX_CLUSTERS
    )
    dimensions: int | None = option(
        None, "Number of columns. By default drawn from 2 to 10.", low=1, high=MAX_COLUMNS
    )
    size: PositiveInt | tuple[PositiveInt, ...] | None = option(
        None, "Rows per cluster, or a list of cluster sizes. By default drawn from 20 to 40."
    )
    separation: float = option(
        0.0,
        "0 leaves the clusters unshifted, as in the paper. Otherwise each is scaled into a ball, "
        "and the two nearest centers are this many diameters apart; from 1, no balls overlap.",
        low=0,
        high=1e6,
    )

    @model_validator(mode="after")
    def _check_sizes_match_k(self) -> Self:
        if isinstance(self.size, tuple):
            if len(self.size) < 2:
                raise ValueError(f"size must list at least two clusters, not {len(self.size)}")
            if self.k not in (None, len(self.size)):
                raise ValueError(f"k is {self.k}, but size lists {len(self.size)} clusters")
        return self

    def load(self) -> Table:
        # Separate streams, so that fixing one option leaves the other samples unchanged.
        shape_rng, value_rng, center_rng = np.random.default_rng(self.seed).spawn(3)
        random_k, random_dimensions = shape_rng.integers(2, (20, 10), endpoint=True).tolist()
        dimensions = self.dimensions or random_dimensions
        if isinstance(self.size, tuple):
            sizes = list(self.size)
        else:
            random_sizes = shape_rng.integers(20, 40, self.k or random_k, endpoint=True).tolist()
            sizes = [self.size or size for size in random_sizes]
        require_within(_MAX_VALUES, sum(sizes) * dimensions, "generated values")
        clusters = [_sample_cluster(size, dimensions, value_rng) for size in sizes]
        if self.separation:
            centers = self.separation * _sample_centers(len(sizes), dimensions, center_rng)
            clusters = [
                _scale_into_ball(rows) + center
                for rows, center in zip(clusters, centers, strict=True)
            ]
        labels = np.repeat(np.arange(len(sizes)), sizes)
        return Table(np.concatenate(clusters), labels=labels, k=len(sizes))


def _sample_cluster(size: int, dimensions: int, rng: np.random.Generator) -> Floats:
    functions = list(FUNCTIONS.values())
    chosen = [functions[i] for i in rng.integers(len(functions), size=dimensions)]
    return np.column_stack([f.apply(rng.uniform(f.low, f.high, size)) for f in chosen])


def _scale_into_ball(rows: Floats) -> Floats:
    """Return standardized `rows` in a ball of diameter 1. Unscaled, Schwefel columns dominate."""
    deviation = rows.std(axis=0)
    standardized = (rows - rows.mean(axis=0)) / np.where(deviation > 0, deviation, 1)
    scaled: Floats = standardized / (2 * np.linalg.norm(standardized, axis=1).max() or 1)
    return scaled


def _sample_centers(k: int, dimensions: int, rng: np.random.Generator) -> Floats:
    """Return `k` points by best-candidate sampling, scaled to a minimum distance of 1."""
    centers = rng.random((1, dimensions))
    while len(centers) < k:
        candidates = rng.random((_CENTER_CANDIDATES, dimensions))
        centers = np.vstack([centers, candidates[cdist(candidates, centers).min(axis=1).argmax()]])
    scaled: Floats = centers / pdist(centers).min()
    return scaled
