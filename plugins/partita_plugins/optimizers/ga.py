"""A real-coded genetic algorithm."""

import numpy as np

from partita_core.component import option
from partita_core.optimizer import Search, SearchSpace
from partita_numerics.arrays import Floats
from partita_plugins.optimizers.generations import GenerationalSearch
from partita_plugins.optimizers.population import PopulationOptimizer


class Ga(PopulationOptimizer):
    """Genetic algorithm with tournaments, blend crossover and Gaussian mutation."""

    tournament: int = option(3, "Candidates per tournament.", low=1, high=100, tune=(2, 8))
    elite: int = option(2, "Best parents that compete with the offspring.", low=0, tune=(1, 10))
    crossover: float = option(0.9, "The crossover probability of each child.", low=0, high=1)
    blend: float = option(0.3, "The α of blend crossover (BLX-α).", low=0, high=1)
    mutation: float = option(0.1, "Mutation rate per gene.", low=0, high=1, tune=(0.01, 0.5))
    sigma: float = option(0.1, "The standard deviation of a mutation.", low=0, tune=(0.02, 0.5))

    def begin(self, space: SearchSpace) -> Search:
        rng = space.rng

        def recombine(ranked: Floats) -> Floats:
            count = len(ranked)
            first, second = ranked[rng.integers(count, size=(self.tournament, 2, count)).min(0)]
            coefficients = rng.random(ranked.shape, np.float32) * (1 + 2 * self.blend) - self.blend
            coefficients[rng.random(count) >= self.crossover] = 0
            offspring: Floats = first + coefficients * (second - first)
            return offspring

        def mutate(offspring: Floats) -> Floats:
            count = rng.binomial(offspring.size, self.mutation)
            genes = rng.choice(offspring.size, count, replace=False, shuffle=False)
            offspring.reshape(-1)[genes] += self.sigma * rng.standard_normal(count, np.float32)
            return offspring

        return GenerationalSearch(
            space.draw(self.population), self.elite, recombine, mutate, np.asarray
        )
