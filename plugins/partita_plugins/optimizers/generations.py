"""The generational loop of `ga` and `ega`, whose operators take a population as one array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita_numerics.arrays import Floats

Genomes = NDArray[Any]


class GenerationalSearch:
    """An elitist genetic algorithm with pluggable operators.

    In each generation, `recombine` and `mutate` produce offspring from the parents, sorted best
    first. The best of the offspring and the top `elite_count` parents survive.
    """

    def __init__(
        self,
        genomes: Genomes,
        elite_count: int,
        recombine: Callable[[Genomes], Genomes],
        mutate: Callable[[Genomes], Genomes],
        decode: Callable[[Genomes], Floats],
    ) -> None:
        self.recombine, self.mutate, self.decode = recombine, mutate, decode
        self.offspring, self.parents, self.elite_count = genomes, genomes[:0], elite_count
        self.losses: Floats = np.empty(0)

    def ask(self) -> Floats:
        return self.decode(self.offspring)

    def tell(self, losses: Floats, gradients: Floats | None) -> None:
        # Offspring come first and therefore win ties, which lets the population cross plateaus.
        genomes = np.concatenate([self.offspring, self.parents[: self.elite_count]])
        losses = np.concatenate([losses, self.losses[: self.elite_count]])
        survivors = losses.argsort(kind="stable")[: len(self.offspring)]
        self.parents, self.losses = genomes[survivors], losses[survivors]
        self.offspring = self.mutate(self.recombine(self.parents))
