"""Optimizers backed by pymoo: any algorithm by name or as an object, and a preset NSGA-II."""

from importlib import import_module
from math import comb
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import model_validator
lazy from pymoo.algorithms.moo.nsga2 import NSGA2
lazy from pymoo.operators.crossover.sbx import SBX
lazy from pymoo.operators.mutation.pm import PM
lazy from pymoo.util.ref_dirs import get_reference_directions

from partita_core.component import option
from partita_core.optimizer import Search, SearchSpace
from partita_plugins.optimizers.external_objects import build_object_validator, is_instance
from partita_plugins.optimizers.population import PopulationOptimizer
lazy from partita_plugins.optimizers.pymoo_search import PymooSearch


class _AlgorithmEntry(NamedTuple):
    path: str
    """The class's dotted path, relative to `pymoo.algorithms`."""
    size_argument: str | None = "pop_size"
    """The argument that the option `population` sets."""


ALGORITHMS = {
    "ga": _AlgorithmEntry("soo.nonconvex.ga.GA"),
    "de": _AlgorithmEntry("soo.nonconvex.de.DE"),
    "es": _AlgorithmEntry("soo.nonconvex.es.ES", "n_offsprings"),
    "pso": _AlgorithmEntry("soo.nonconvex.pso.PSO"),
    "cmaes": _AlgorithmEntry("soo.nonconvex.cmaes.CMAES"),
    "g3pcx": _AlgorithmEntry("soo.nonconvex.g3pcx.G3PCX"),
    "nelder_mead": _AlgorithmEntry("soo.nonconvex.nelder.NelderMead", None),
    "pattern_search": _AlgorithmEntry("soo.nonconvex.pattern.PatternSearch", None),
    "nsga2": _AlgorithmEntry("moo.nsga2.NSGA2"),
    "spea2": _AlgorithmEntry("moo.spea2.SPEA2"),
    "sms_emoa": _AlgorithmEntry("moo.sms.SMSEMOA"),
    "nsga3": _AlgorithmEntry("moo.nsga3.NSGA3", "ref_dirs"),
    "moead": _AlgorithmEntry("moo.moead.ParallelMOEAD", "ref_dirs"),
    "rvea": _AlgorithmEntry("moo.rvea.RVEA", "ref_dirs"),
}
_AlgorithmName = Literal[*ALGORITHMS]  # type: ignore[valid-type]


def _is_algorithm(value: Any) -> bool:
    return is_instance(value, "pymoo.core.algorithm", "Algorithm")


def _validate_algorithm(algorithm: Any) -> Any:
    if algorithm.problem is not None:
        raise ValueError("algorithm is already set up for another problem; pass a new instance")
    if hasattr(getattr(algorithm, "survival", None), "ref_points"):
        raise ValueError(
            "algorithm has ref_points, but reference points would not be in the units of the "
            "losses. To favor an objective, use pareto(terms=[…], weights=[…])"
        )
    return algorithm


class _PymooOptimizer(PopulationOptimizer):
    reach: float = option(
        1.0,
        "The margin of pymoo's bounds around the initial weights, as a multiple of their RMS.",
        low=0.001,
        tune=(0.1, 4),
    )


class Pymoo(_PymooOptimizer):
    """Any algorithm of pymoo, with pymoo's own defaults."""

    adapts = "a pymoo Algorithm"

    algorithm: Annotated[
        _AlgorithmName, build_object_validator(_is_algorithm, _validate_algorithm)
    ] = option("ga", "A name or, in Python, a pymoo Algorithm.", tune=False)

    @model_validator(mode="after")
    def _check_population(self) -> Self:
        is_resized = self.population != type(self).model_fields["population"].default
        if is_resized and (
            self.algorithm not in ALGORITHMS or not ALGORITHMS[self.algorithm].size_argument
        ):
            raise ValueError(f"population does not apply to {self.get_options()['algorithm']}")
        return self

    @classmethod
    def adapt(cls, value: Any) -> Self | None:
        return cls(algorithm=value) if _is_algorithm(value) else None

    @property
    def multi_objective(self) -> bool:  # type: ignore[override]
        """Whether the algorithm is in pymoo's `moo` package or has a `MultiObjectiveOutput`."""
        if isinstance(algorithm := self.algorithm, str):
            return ALGORITHMS[algorithm].path.startswith("moo.")
        modules = [cls.__module__ for cls in type(algorithm).__mro__]
        return any(module.startswith("pymoo.algorithms.moo.") for module in modules) or is_instance(
            algorithm.output, "pymoo.util.display.multi", "MultiObjectiveOutput"
        )

    def begin(self, space: SearchSpace) -> Search:
        # A multi-objective algorithm receives a single objective as two equal columns.
        column_count = max(space.n_objectives, 2) if self.multi_objective else 1
        algorithm = self._get_algorithm(column_count)
        return PymooSearch(algorithm, column_count, self.reach, space)

    def _get_algorithm(self, column_count: int) -> Any:
        """Return the user's Algorithm object, or construct the one that `algorithm` names."""
        if not isinstance(self.algorithm, str):
            return self.algorithm
        path, size_argument = ALGORITHMS[self.algorithm]
        module, _, name = path.rpartition(".")
        size: Any = self.population
        if size_argument == "ref_dirs":
            size = _build_reference_directions(column_count, self.population)
        arguments = {size_argument: size} if size_argument else {}
        return getattr(import_module(f"pymoo.algorithms.{module}"), name)(**arguments)


def _build_reference_directions(column_count: int, max_count: int) -> Any:
    """Return the finest Das-Dennis grid with at most `max_count` directions."""
    partition_count = 1
    while comb(partition_count + column_count, column_count - 1) <= max_count:
        partition_count += 1
    return get_reference_directions("das-dennis", column_count, n_partitions=partition_count)


class Nsga2(_PymooOptimizer):
    """NSGA-II, which searches for the Pareto front of a list of objectives (pymoo)."""

    multi_objective = True

    crossover: float = option(0.9, "The crossover probability of a pair.", low=0, high=1)
    mutation: float = option(0.1, "Mutation rate per gene.", low=0, high=1, tune=(0.01, 0.5))
    eta: float = option(15, "The distribution index of SBX and PM.", low=1, tune=(3, 40))

    def begin(self, space: SearchSpace) -> Search:
        algorithm = NSGA2(
            self.population,
            crossover=SBX(prob=self.crossover, eta=self.eta),
            mutation=PM(prob_var=self.mutation, eta=self.eta),
            eliminate_duplicates=False,  # The pairwise comparison costs more than it saves.
        )
        return PymooSearch(algorithm, space.n_objectives, self.reach, space)
