"""The search space of an optimizer's options, derived from their declarations, and its sampling."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from scipy.stats import qmc

from partita_core.errors import InputError
from partita_core.optimizer import Optimizer

_SAMPLES_PER_SETTING = 20  # Some samples are duplicates or fail validation.


@dataclass(frozen=True)
class Choice:
    """A categorical domain."""

    values: tuple[Any, ...]

    def get_quantile(self, probability: float) -> Any:
        return self.values[int(probability * len(self.values))]

    def __str__(self) -> str:
        return " or ".join(map(repr, self.values))


@dataclass(frozen=True)
class Range:
    """A numeric domain with inclusive bounds."""

    low: float
    high: float
    is_integer: bool

    @property
    def is_logarithmic(self) -> bool:
        return self.low > 0 and self.high >= 20 * self.low

    def get_quantile(self, probability: float) -> float:
        low, high = self.low, self.high + self.is_integer  # Gives the last integer equal weight.
        value = (
            low * (high / low) ** probability
            if self.is_logarithmic
            else low + probability * (high - low)
        )
        if self.is_integer:
            return math.floor(value)
        digits = 2 - math.floor(math.log10(min(high - low, abs(value)) or 1))
        return min(max(round(value, digits), low), high)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}{' (log)' if self.is_logarithmic else ''}"


def get_domains(optimizer: Optimizer) -> dict[str, Choice | Range]:
    """Return the domain of each tunable option. Options that were set explicitly stay fixed."""
    fields = type(optimizer).model_fields
    domains = {
        name: domain
        for name, field in fields.items()
        if name not in optimizer.model_fields_set and (domain := _infer_domain(field))
    }
    if not domains:
        raise InputError(
            f"The optimizer {optimizer.to_spec()} has no option left to tune. An option needs "
            "choices, both bounds or option(..., tune=(low, high)), and no value in the spec."
        )
    return domains


def _infer_domain(field: FieldInfo) -> Choice | Range | None:
    extra = field.json_schema_extra
    tune: Any = extra.get("tune", True) if isinstance(extra, dict) else True
    value_type = field.annotation
    if get_origin(value_type) in (Union, UnionType):
        union_members = [member for member in get_args(value_type) if member is not NoneType]
        value_type = next(
            (member for member in union_members if member in (float, int)), union_members[0]
        )
    if tune is False:
        return None
    if value_type is bool or get_origin(value_type) is Literal:
        return Choice(get_args(value_type) or (False, True))
    if value_type not in (int, float):
        return None
    is_integer = value_type is int
    if isinstance(tune, list):
        return Range(tune[0], tune[1], is_integer)
    bounds = {
        key: bound
        for constraint in field.metadata
        for key in ("ge", "gt", "le", "lt")
        if (bound := getattr(constraint, key, None)) is not None
    }
    low = bounds["gt"] + is_integer if "gt" in bounds else bounds.get("ge", -math.inf)
    high = bounds["lt"] - is_integer if "lt" in bounds else bounds.get("le", math.inf)
    return Range(low, high, is_integer) if math.isfinite(high - low) else None


def sample_settings(optimizer: Optimizer, count: int, seed: int) -> list[Optimizer]:
    """Return up to `count` distinct settings, the first of which is `optimizer` itself.

    Samples follow a scrambled Halton sequence, which covers the domains more evenly than
    """
    return list(
        islice(_iter_distinct_settings(optimizer, count * _SAMPLES_PER_SETTING, seed), count)
    )


def _iter_distinct_settings(
    optimizer: Optimizer, sample_count: int, seed: int
) -> Iterator[Optimizer]:
    domains = get_domains(optimizer)
    seen_specs = {optimizer.to_spec()}
    yield optimizer
    for point in qmc.Halton(len(domains), rng=seed).random(sample_count).tolist():
        options = {
            name: domains[name].get_quantile(value)
            for name, value in zip(domains, point, strict=True)
        }
        try:
            setting = type(optimizer)(**dict(optimizer) | options)
        except ValidationError:
            continue
        if setting.to_spec() not in seen_specs:
            seen_specs.add(setting.to_spec())
            yield setting
