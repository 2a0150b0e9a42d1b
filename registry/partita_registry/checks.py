"""Contract checks for components, for `partita check` and for a plugin's own tests."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

from partita_core.component import Component, ComponentKind
from partita_core.errors import InputError
from partita_registry.contracts import list_contracts
from partita_registry.discovery import get_component_class
from partita_registry.registry import registry
from partita_registry.specs import parse_spec


@dataclass(frozen=True)
class Check:
    """One contract check. Calling it raises AssertionError if `component` violates it."""

    component: Component
    title: str
    function: Callable[[Any], None]

    def __call__(self) -> None:
        self.function(self.component)

    def __repr__(self) -> str:
        return f"{self.component.name}: {self.title}"


def contract_checks(component: Any) -> list[Check]:
    """List the contract checks that apply to a component.

    Parameters
    ----------
    component : str, Component, type or callable
        A spec, an instance, a class or a decorated function.

    Returns
    -------
    list of callable
        Each raises AssertionError on a violation. They suit
        ``pytest.mark.parametrize("check", contract_checks(component), ids=repr)``.

    Examples
    --------
    >>> import partita
    >>> partita.contract_checks("de")
    [de: repeatable, de: minimizes the sphere function]
    """
    if isinstance(component, str):
        name = parse_spec(component)[0]
        kinds = [kind for kind in get_args(ComponentKind) if registry.find(kind, name)]
        if not kinds:
            names = sorted(entry.component_class.name for entry in registry.list_entries())
            raise InputError(f"Unknown component {name!r}. Choose from: {', '.join(names)}.")
    elif isinstance(component, Component):
        kinds = [component.kind]
    else:
        kinds = [get_component_class(component).kind]
    instances, errors = [], []
    for kind in kinds:  # Components of two kinds can share a name but accept different options.
        try:
            instances.append(registry.resolve(kind, component))
        except InputError as error:
            errors.append(error)
    if not instances:
        raise errors[0]
    return [
        Check(instance, title, function)
        for instance in instances
        for title, function in list_contracts(instance).items()
    ]


def check(component: Any) -> None:
    """Run all contract checks of a component.

    Parameters
    ----------
    component : str, Component, type or callable
        A spec, an instance, a class or a decorated function.

    Raises
    ------
    AssertionError
        At the first check that fails.

    Examples
    --------
    >>> import partita
    >>> partita.check("standard")
    """
    for contract_check in contract_checks(component):
        contract_check()
