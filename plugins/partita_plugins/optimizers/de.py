"""Differential evolution."""

from typing import Literal

import numpy as np

from partita_core.component import option
from partita_core.optimizer import Search, SearchSpace
from partita_numerics.arrays import Floats
from partita_plugins.optimizers.population import PopulationOptimizer
lazy from partita_plugins.optimizers.de_kernel import generate_trials, select_survivors

_CROSSOVER_LEVELS = 2**16  # Crossover samples are 16-bit, four per 64-bit random integer.


class De(PopulationOptimizer):
    """Differential evolution with binomial crossover, compiled."""

    base: Literal["best", "rand"] = option("best", "The base vector of the mutation.")
    f: float = option(0.756, "The differential weight F.", low=0, high=2, tune=(0.1, 1))
    cr: float = option(0.951, "The crossover probability of each weight.", low=0, high=1)

    def begin(self, space: SearchSpace) -> Search:
        return _DeSearch(self, space)


class _DeSearch:
    def __init__(self, options: De, space: SearchSpace) -> None:
        self.options, self.rng = options, space.rng
        self.trials = space.draw(options.population).astype(np.float32, copy=False)
        self.members = self.trials.copy()
        self.to_beat = np.full(options.population, np.inf)
        """The members' losses."""

    def ask(self) -> Floats:
        return self.trials

    def tell(self, losses: Floats, gradients: Floats | None) -> None:
        options, rng, (count, size) = self.options, self.rng, self.members.shape
        select_survivors(self.members, self.to_beat, self.trials, losses)
        best_index = int(self.to_beat.argmin()) if options.base == "best" else -1
        samples = rng.integers(2**64, size=(count, -(-size // 4)), dtype=np.uint64).view(np.uint16)
        self.trials, threshold = np.empty_like(self.members), round(options.cr * _CROSSOVER_LEVELS)
        permutation = rng.permutation(count)
        generate_trials(
            self.members, permutation, best_index, options.f, samples, threshold, self.trials
        )
