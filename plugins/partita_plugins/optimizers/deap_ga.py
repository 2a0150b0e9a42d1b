"""A genetic algorithm built from DEAP's operators, selected by name or passed as a Toolbox."""

from copy import deepcopy
from functools import partial
from inspect import unwrap
from typing import Annotated, Any, Self

from pydantic import ValidationInfo, field_validator, model_validator
lazy from deap import tools
lazy from deap.base import Toolbox

from partita_core.component import option
from partita_core.optimizer import Search, SearchSpace
from partita_plugins.optimizers.external_objects import build_object_validator, is_instance
from partita_plugins.optimizers.population import PopulationOptimizer
from partita_registry.specs import parse_spec
lazy from partita_plugins.optimizers.deap_search import DeapSearch

_BOUNDS = {"low": -10.0, "up": 10.0}
# The operators of `deap.tools` for real-valued genes, with a default for each argument.
OPERATORS: dict[str, dict[str, dict[str, float]]] = {
    "select": {
        "selTournament": {"tournsize": 3},
        "selBest": {},
        "selRoulette": {},
        "selStochasticUniversalSampling": {},
        "selRandom": {},
        "selNSGA2": {},
        "selSPEA2": {},
    },
    "mate": {
        "cxBlend": {"alpha": 0.5},
        "cxOnePoint": {},
        "cxTwoPoint": {},
        "cxUniform": {"indpb": 0.5},
        "cxSimulatedBinary": {"eta": 15.0},
        "cxSimulatedBinaryBounded": {"eta": 15.0, **_BOUNDS},
    },
    "mutate": {
        "mutGaussian": {"mu": 0.0, "sigma": 0.1, "indpb": 0.1},
        "mutPolynomialBounded": {"eta": 20.0, "indpb": 0.1, **_BOUNDS},
        "mutShuffleIndexes": {"indpb": 0.02},
    },
}


def _is_toolbox(value: Any) -> bool:
    return is_instance(value, "deap.base", "Toolbox")


def _is_pareto_selection(select: Any) -> bool:
    """Return whether `select` is one of DEAP's multi-objective selections, or wraps one."""
    function = unwrap(getattr(select, "func", select))
    functions = tools.selNSGA2, tools.selNSGA3, tools.selSPEA2
    return function in functions or isinstance(function, tools.selNSGA3WithMemory)


def _extract_operators(toolbox: Any) -> Any:
    """Return a Toolbox with only `select`, `mate` and `mutate`.

    Its other entries do not affect the result, and may hold data or a process pool.
    """
    extracted = Toolbox()
    for role in OPERATORS:
        if not callable(operator := getattr(toolbox, role, None)):
            raise ValueError(f"the Toolbox has no {role}. Register select, mate and mutate")
        setattr(extracted, role, operator)
    return extracted


def _declare_operator_option(role: str, description: str) -> Any:
    names = list(OPERATORS[role])
    return option(names[0], f"{description}: {', '.join(names)}.", tune=False)


class Deap(PopulationOptimizer):
    """Genetic algorithm of DEAP's selection, crossover and mutation, by name or from a Toolbox."""

    adapts = "a DEAP Toolbox"

    select: str = _declare_operator_option("select", "Such as 'selTournament(tournsize=5)'")
    mate: str = _declare_operator_option("mate", "The crossover")
    mutate: str = _declare_operator_option("mutate", "The mutation")
    cxpb: float = option(0.9, "The crossover probability of a pair.", low=0, high=1)
    mutpb: float = option(0.9, "The mutation probability of a child.", low=0.01, high=1)
    toolbox: Annotated[None, build_object_validator(_is_toolbox, _extract_operators)] = option(
        None, "In Python, a Toolbox that has the three operators.", tune=False
    )
    pareto: bool | None = option(
        None,
        "Whether select gets one fitness value per objective instead of their sum. None detects "
        "DEAP's multi-objective selections.",
        tune=False,
    )

    @field_validator("toolbox", mode="before")
    @classmethod
    def _check_toolbox(cls, value: Any) -> Any:
        if value is not None and not _is_toolbox(value):
            raise ValueError(
                "toolbox must be a DEAP Toolbox; in a spec, set select, mate and mutate"
            )
        return value

    @field_validator(*OPERATORS)
    @classmethod
    def _check_operator(cls, spec: str, info: ValidationInfo) -> str:
        defaults, (name, arguments) = OPERATORS[str(info.field_name)], parse_spec(spec)
        if name not in defaults:
            raise ValueError(f"choose from {', '.join(defaults)}, or pass a Toolbox")
        for key, value in arguments.items():
            if key not in defaults[name]:
                expected = ", ".join(defaults[name]) or "no arguments"
                raise ValueError(f"{name} takes {expected}, not {key}")
            if not isinstance(value, int | type(defaults[name][key])):
                raise ValueError(f"{key} must be a number such as {defaults[name][key]}")
        return spec

    @model_validator(mode="after")
    def _check_operator_source(self) -> Self:
        customized_roles = [
            role for role in OPERATORS if getattr(self, role) != next(iter(OPERATORS[role]))
        ]
        if self.toolbox and customized_roles:
            raise ValueError(f"pass {customized_roles[0]} by name or in the Toolbox, not both")
        return self

    @classmethod
    def adapt(cls, value: Any) -> Self | None:
        return cls(toolbox=value) if _is_toolbox(value) else None

    @property
    def multi_objective(self) -> bool:  # type: ignore[override]
        if self.pareto is not None:
            return self.pareto
        return _is_pareto_selection(self.create_operators()["select"])

    def create_operators(self) -> dict[str, Any]:
        """Return the three operators by role, as new objects because they may be stateful."""
        if self.toolbox:
            return deepcopy({role: getattr(self.toolbox, role) for role in OPERATORS})
        specs = {role: parse_spec(getattr(self, role)) for role in OPERATORS}
        return {
            role: partial(getattr(tools, name), **OPERATORS[role][name] | arguments)
            for role, (name, arguments) in specs.items()
        }

    def begin(self, space: SearchSpace) -> Search:
        return DeapSearch(self.create_operators(), self.population, self.cxpb, self.mutpb, space)
