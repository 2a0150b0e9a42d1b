"""The base class of population-based optimizers."""

from partita_core.component import option
from partita_core.optimizer import Optimizer


class PopulationOptimizer(Optimizer):
    """An optimizer that proposes `population` candidates per generation."""

    population: int = option(50, "Candidates per generation.", low=4, high=10_000, tune=(10, 100))
