"""The base class of the components that wrap a scikit-learn estimator."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator
lazy from sklearn.base import clone
lazy from sklearn.pipeline import Pipeline

from partita_core.component import Component, option
from partita_core.descriptions import Description
from partita_core.errors import InputError
lazy from partita_plugins.scikit_learn.notation import (
    format_estimator,
    get_changed_parameters,
    parse_estimator,
    reject_file_parameters,
)


class EstimatorAdapter(Component):
    """Holds an unfitted clone of an estimator, and clones it again for every fit."""

    forwards_options: ClassVar[bool] = True

    estimator: Any = option(
        ..., "A class name or a constructor call. Further options are its parameters.", tune=False
    )

    @classmethod
    @abstractmethod
    def supports_estimator(cls, estimator: Any) -> bool:
        """Return whether `estimator` has the methods that this component calls."""

    @classmethod
    def normalize_estimator(cls, estimator: Any) -> Any:
        """Reset the parameters that a run overrides, in place, and return `estimator`."""
        return estimator

    @classmethod
    def adapt(cls, value: Any) -> Self | None:
        is_supported = _is_estimator(value) and cls.supports_estimator(value)
        return cls(estimator=value) if is_supported else None

    @model_validator(mode="before")
    @classmethod
    def _build_estimator(cls, options: Any) -> Any:
        if not isinstance(options, dict) or "estimator" not in options:
            return options
        fields = {name: value for name, value in options.items() if name in cls.model_fields}
        parameters = {name: value for name, value in options.items() if name not in fields}
        estimator = fields["estimator"]
        if isinstance(estimator, str):
            reject_file_parameters(parameters)
            estimator = parse_estimator(estimator)
        if _is_estimator(estimator):
            try:
                estimator = clone(estimator).set_params(**clone(parameters, safe=False))
            except (AttributeError, RuntimeError, TypeError) as error:
                raise ValueError(f"the estimator cannot be copied: {error}") from None
        try:
            is_supported = _is_estimator(estimator) and cls.supports_estimator(estimator)
        except (AttributeError, LookupError, TypeError) as error:  # Such as malformed `steps`.
            raise ValueError(f"the estimator's parameters are invalid: {error}") from None
        if not is_supported:
            raise ValueError(f"{type(estimator).__name__} is not {cls.adapts}")
        return fields | {"estimator": cls.normalize_estimator(estimator)}

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        return dict(self.estimator.get_params())

    @cached_property
    def _spec_options(self) -> dict[str, Any]:
        """The estimator as text, with its scalar parameters separate so that they are tracked."""
        changed = get_changed_parameters(self.estimator)
        if isinstance(full_text := format_estimator(self.estimator, changed), Description):
            return {"estimator": full_text}
        scalars = {
            name: value
            for name, value in changed.items()
            if _is_scalar_literal(value) and name not in (*type(self).model_fields, "name")
        }
        nested = {name: value for name, value in changed.items() if name not in scalars}
        return {"estimator": format_estimator(self.estimator, nested).removesuffix("()"), **scalars}

    def get_parameters(self) -> dict[str, Any]:
        return self._parameters | dict(self)

    def get_options(self) -> dict[str, Any]:
        return self._spec_options | {name: value for name, value in self if name != "estimator"}

    def get_object_options(self) -> dict[str, Any]:
        is_described = isinstance(self._spec_options["estimator"], Description)
        return self._spec_options if is_described else {}

    @cached_property
    def _unset_seed_names(self) -> list[str]:
        return [
            name
            for name, value in self._parameters.items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]

    @cached_property
    def _is_constructor_copyable(self) -> bool:
        """Whether the estimator's only attributes are scalar constructor parameters."""
        has_only_scalars = all(map(_is_scalar_literal, self._parameters.values()))
        return has_only_scalars and vars(self.estimator).keys() == self._parameters.keys()

    def clone_with_seed(self, rng: np.random.Generator, **changes: Any) -> Any:
        """Return a clone with `changes` applied, and each unset `random_state` drawn from `rng`."""
        changes |= {name: int(rng.integers(2**31)) for name in self._unset_seed_names}
        if self._is_constructor_copyable:  # Faster than `clone`, which adds 10% to a small fit.
            return type(self.estimator)(**self._parameters | changes)
        return clone(self.estimator).set_params(**changes)

    @contextmanager
    def wrap_errors(self) -> Iterator[None]:
        """Report the estimator's exception as an InputError, with the original as its cause.

        Estimators reject parameters and data with many types: TypeError, KeyError, IndexError.
        """
        try:
            yield
        except Exception as error:
            cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
            raise InputError(self.describe_failure(cause)) from error

    def describe_failure(self, cause: object) -> str:
        """Return the message of an InputError for the estimator's exception."""
        return f"The {self.kind} {self.to_spec()} failed: {cause}"


def wrap_object(value: Any) -> NDArray[np.object_]:
    """Return a 0-dimensional array that holds `value`, for a component's state."""
    (array := np.empty((), object))[()] = value
    return array


def get_pipeline_step(estimator: Any, index: int) -> Any:
    """Return the first (`index` 0) or last (-1) step of nested Pipelines, or `estimator` itself."""
    while isinstance(estimator, Pipeline) and estimator.steps:
        estimator = estimator.steps[index][1]
    return estimator


def _is_estimator(value: Any) -> bool:
    methods = ("get_params", "set_params", "fit")
    return not isinstance(value, type) and all(hasattr(value, name) for name in methods)


def _is_scalar_literal(value: Any) -> bool:
    return type(value) in (type(None), bool, int, str) or (
        type(value) is float and math.isfinite(value)
    )
