"""The multi-objective component. A list of objectives resolves to it."""

import math
from collections.abc import Sequence
from typing import Any, Self

from pydantic import PositiveFloat, model_validator

from partita_core.component import option
from partita_core.data_view import DataView
from partita_core.multi_objective import FrontMember, MultiObjective, ObjectiveTerm
from partita_core.objective import Objective
from partita_core.scorer import Scorer
from partita_plugins.objectives.weighted_sum import Sum
from partita_registry.registry import resolve

_MAX_TERMS = 6  # The cost of a hypervolume is exponential in the objective count.


class Pareto(Sum, MultiObjective):
    """The Pareto front of several objectives: pareto(terms=["db", "ch"]), or a plain list.

    Its score is that of `sum`. The result is the member with the highest `clarity` or, if
    `weights` is given, the member with the lowest score.
    """

    adapts = "a list of objectives"

    weights: tuple[PositiveFloat, ...] | None = option(
        None, "One per term: the lowest weighted sum selects the member, instead of clarity."
    )
    size: int = option(100, "The maximum size of the Pareto front.", low=2, high=1_000, tune=False)

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        specs = [term.to_spec() for term in self.terms]
        if len(specs) > _MAX_TERMS:
            raise ValueError(f"terms takes at most {_MAX_TERMS} objectives, got {len(specs)}")
        if duplicates := [spec for spec in specs if specs.count(spec) > 1]:
            raise ValueError(f"{duplicates[0]} is listed twice in terms")
        return self

    @classmethod
    def adapt(cls, value: Any) -> Self | None:
        if not isinstance(value, list | tuple):
            return None
        return cls(terms=tuple(resolve(Objective, term) for term in value))

    @property
    def has_surrogate(self) -> bool:
        """Always true: the gradient returns only the sum, but the front needs every term."""
        return True

    @property
    def front_size(self) -> int:
        return self.size

    def select_member(self, data: DataView, k: int, members: Sequence[FrontMember]) -> int | None:
        if self.weights is not None or len(members) == 1:
            return None
        scorer = Scorer(resolve(Objective, "clarity"), data, k)
        ranking = [
            (-clarity, member.score, index)
            for index, member in enumerate(members)
            if not math.isnan(clarity := scorer.score_partition(member.labels))
        ]
        return min(ranking)[-1] if ranking else None

    def get_terms(self, prepared: list[ObjectiveTerm]) -> Sequence[ObjectiveTerm]:
        return prepared
