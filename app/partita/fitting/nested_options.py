"""Component options as nested scikit-learn parameters, such as `optimizer__population`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from sklearn.base import BaseEstimator, clone

from partita_core.component import Component, ComponentKind
from partita_core.errors import InputError
from partita_registry.registry import registry
from partita_registry.specs import is_keyword

_COMPONENT_KINDS: dict[str, ComponentKind] = {
    "objective": "objective",
    "choose_by": "objective",
    "optimizer": "optimizer",
    "architecture": "architecture",
    "start": "baseline",
    "scale": "scaler",
}
_KEYWORDS = {"choose_by": "auto", "architecture": "auto", "start": "random"}


class NestedOptionsMixin:
    """Nested `get_params` and `set_params`. A modified component is replaced by a copy."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the estimator's parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the components' options, as ``<parameter>__<option>``.

        Returns
        -------
        dict
            The values by parameter name.

        Examples
        --------
        >>> import partita
        >>> model = partita.NeuralClustering(optimizer="de(population=60)")
        >>> model.get_params()["optimizer__population"]
        60
        """
        params: dict[str, Any] = BaseEstimator.get_params(self, deep)
        for parameter, kind in _COMPONENT_KINDS.items():
            argument = params[parameter]
            if deep and not (hasattr(argument, "get_params") or _is_keyword(parameter, argument)):
                with suppress(InputError):  # Parameters are validated in `fit`.
                    params |= _get_nested_params(registry.resolve(kind, argument), parameter)
        if deep and isinstance(params["encoders"], Mapping):
            for column, argument in params["encoders"].items():
                params[prefix := f"encoders__{column}"] = argument
                with suppress(InputError):
                    params |= _get_nested_params(registry.resolve("encoder", argument), prefix)
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, or options of their components. A spec string remains a string.

        Parameters
        ----------
        **params
            Values by parameter name, or by ``<parameter>__<option>``.

        Returns
        -------
        self : NeuralClustering
            The estimator.

        Examples
        --------
        >>> import partita
        >>> partita.NeuralClustering(optimizer="de").set_params(optimizer__population=60).optimizer
        'de(population=60)'
        """
        direct, nested = _group_params(params, {*_COMPONENT_KINDS, "encoders"})
        BaseEstimator.set_params(self, **direct)
        if options := nested.pop("encoders", None):
            self.encoders: Any = _update_encoders(self.encoders, options)
        for parameter, options in nested.items():
            kind, argument = _COMPONENT_KINDS[parameter], getattr(self, parameter)
            setattr(self, parameter, _update_parameter(parameter, kind, argument, options))
        return self


def _is_keyword(parameter: str, argument: Any) -> bool:
    return parameter in _KEYWORDS and is_keyword(argument, _KEYWORDS[parameter])


def _get_nested_params(component: Component, prefix: str) -> dict[str, Any]:
    params = {}
    for name, value in component.get_parameters().items():
        params[f"{prefix}__{name}"] = value
        if isinstance(value, Component):
            params |= _get_nested_params(value, f"{prefix}__{name}")
    return params


def _group_params(
    params: dict[str, Any], owners: set[str]
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Split `params` into the direct ones and, by owner, the nested `owner__option` ones."""
    direct, nested = {}, dict[str, dict[str, Any]]()
    for key, value in params.items():
        owner, _, option = key.partition("__")
        if option and owner in owners:
            nested.setdefault(owner, {})[option] = value
        else:
            direct[key] = value
    return direct, nested


def _update_encoders(encoders: Any, params: dict[str, Any]) -> Any:
    """Return a copy of `encoders` with `params`, whose keys are `column` or `column__option`."""
    encoders = dict(encoders or {})
    keys = {str(key): key for key in encoders}
    direct, nested = _group_params(params, {key.partition("__")[0] for key in params})
    encoders |= {keys.get(column, column): value for column, value in direct.items()}
    for column, options in nested.items():
        if (argument := encoders.get(key := keys.get(column, column))) is None:
            raise InputError(f"encoders has no encoder for the column {column!r}. Set one first.")
        encoders[key] = _update_parameter("encoders", "encoder", argument, options)
    return encoders


def _update_parameter(
    parameter: str, kind: ComponentKind, argument: Any, options: dict[str, Any]
) -> Any:
    if hasattr(argument, "get_params"):
        # The values are cloned too, as the same call may set a new pipeline step's parameters.
        return clone(argument).set_params(**clone(options, safe=False))
    if _is_keyword(parameter, argument):
        raise InputError(
            f"{parameter}={argument!r} has no options. To set {parameter}__{next(iter(options))}, "
            f"name the {kind} first."
        )
    component = _update_component(registry.resolve(kind, argument), options)
    return (
        component.to_spec()
        if isinstance(argument, str) and not component.get_object_options()
        else component
    )


def _update_component(component: Component, options: dict[str, Any]) -> Component:
    direct = {name: value for name, value in options.items() if "__" not in name}
    component = registry.copy_with_options(component, direct)
    subcomponents = {name: value for name, value in component if isinstance(value, Component)}
    updates, nested = _group_params(
        {k: v for k, v in options.items() if k not in direct}, set(subcomponents)
    )
    updates |= {name: _update_component(subcomponents[name], nested[name]) for name in nested}
    return registry.copy_with_options(component, updates) if updates else component
