"""Runs DEAP's operators one generation at a time."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from deap import algorithms, base

from partita_core.errors import InputError
from partita_core.optimizer import SearchSpace
from partita_numerics.arrays import Floats
from partita_numerics.global_rng import seed_global_rngs
from partita_plugins.optimizers.reference_points import count_reference_columns


class _Individual(list[float]):
    """A list of weights with a fitness. DEAP's slice-swapping crossovers would corrupt an array."""

    fitness_type: ClassVar[Any]

    def __init__(self, genes: Iterable[float] = ()) -> None:
        super().__init__(genes)
        self.fitness = self.fitness_type()


def _create_individual_type(column_count: int) -> type[_Individual]:
    """Create a maximizing individual class. `deap.creator` would modify its module's globals."""
    fitness = type("Fitness", (base.Fitness,), {"weights": (1.0,) * column_count})
    return type("Individual", (_Individual,), {"fitness_type": fitness})


def _count_fitness_columns(select: Any, n_objectives: int) -> int:
    """Return the number of fitness values: one per objective, or per reference point coordinate."""
    points = getattr(select, "keywords", {}).get("ref_points")
    if points is None:  # selNSGA3WithMemory holds them itself.
        points = getattr(getattr(select, "func", select), "ref_points", None)
    if points is None:
        return n_objectives
    return count_reference_columns(points, n_objectives, "The reference points of select")


def _clone_individual(individual: _Individual) -> _Individual:
    """Return a copy. DEAP's default, `deepcopy`, takes longer than all the operators together."""
    clone = type(individual)(individual)
    clone.fitness.wvalues = individual.fitness.wvalues
    return clone


def _wrap_with_clipping(operator: Any) -> Any:
    """Clip the inputs of a bounded operator, which returns complex genes for out-of-bounds ones."""
    keywords = getattr(operator, "keywords", {})
    if not {"low", "up"} <= keywords.keys():
        return operator

    def apply_clipped(*individuals: _Individual) -> Any:
        for individual in individuals:
            individual[:] = np.clip(individual, keywords["low"], keywords["up"]).tolist()
        return operator(*individuals)

    return apply_clipped


class DeapSearch:
    """Produces offspring with `varAnd`, then applies `select` to the offspring and the parents.

    An individual that neither operator changed keeps its fitness, and is not scored again.
    """

    def __init__(
        self,
        operators: dict[str, Any],
        population_size: int,
        cxpb: float,
        mutpb: float,
        space: SearchSpace,
    ) -> None:
        self.select, self.population_size, self.space = operators["select"], population_size, space
        mate, mutate = (_wrap_with_clipping(operators[role]) for role in ("mate", "mutate"))
        toolbox = SimpleNamespace(clone=_clone_individual, mate=mate, mutate=mutate)
        self.vary = partial(algorithms.varAnd, toolbox=toolbox, cxpb=cxpb, mutpb=mutpb)
        self.column_count = _count_fitness_columns(self.select, space.n_objectives)
        self.individual_type = _create_individual_type(self.column_count)
        self.weights = space.draw(population_size)
        self.parents: list[_Individual] = []
        self.offspring = list(map(self.individual_type, self.weights.tolist()))
        self.unscored = self.offspring

    def ask(self) -> Floats:
        return self.weights

    def tell(self, losses: Floats, gradients: Floats | None) -> None:
        # Roulette-wheel selection needs a positive fitness that decreases with the loss.
        fitnesses = np.exp(-np.arcsinh(losses)).reshape(len(losses), -1)
        fitnesses = np.broadcast_to(fitnesses, (len(losses), self.column_count))
        for child, values in zip(self.unscored, fitnesses.tolist(), strict=True):
            child.fitness.values = values
        try:
            with seed_global_rngs(self.space.rng):
                self._advance_generation()
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"An operator of the optimizer deap failed: {error}") from error

    def _advance_generation(self) -> None:
        # Offspring come first and therefore win ties, which lets the population cross plateaus.
        self.parents = self.select(self.offspring + self.parents, self.population_size)
        if not self.parents:
            raise ValueError("select returned an empty population")
        self.unscored = []
        while not self.unscored:
            # An operator may return its own class, whose minimized fitness would invert selection.
            individual_type, varied = self.individual_type, self.vary(self.parents)
            self.offspring = [
                child if type(child) is individual_type else individual_type(child)
                for child in varied
            ]
            self.unscored = [child for child in self.offspring if not child.fitness.valid]
        size = self.space.size
        if lengths := set(map(len, self.unscored)) - {size}:
            raise ValueError(
                f"a child has {min(lengths)} genes, but the network has {size} weights"
            )
        genes = np.fromiter(chain.from_iterable(self.unscored), float, len(self.unscored) * size)
        self.weights = genes.reshape(-1, size)
