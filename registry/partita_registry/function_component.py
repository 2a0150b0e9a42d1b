"""Makes a component of a decorated function, whose extra parameters become options."""

import inspect
from annotationlib import Format, ForwardRef
from collections.abc import Callable
from functools import update_wrapper
from types import FunctionType
from typing import Any, ClassVar, NamedTuple, cast
from weakref import WeakKeyDictionary

from pydantic import create_model

from partita_core.component import Component
from partita_core.errors import InputError

Function = Callable[..., Any]

_DECLARATION_ATTRIBUTE = "partita_declaration"


def get_signature(function: Function) -> inspect.Signature:
    """Return the signature, whose annotations may use names imported only under TYPE_CHECKING."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


class Declaration(NamedTuple):
    """The arguments that a decorator such as `partita.index` records on a function."""

    base: type[FunctionComponent]
    input_count: int
    """The number of leading parameters that the component supplies."""
    attributes: dict[str, Any]
    """The class attributes of the component, including its name."""


class FunctionComponent(Component):
    """A component that wraps a function. A subclass also derives from one component interface."""

    function: ClassVar[Function]
    declaration: ClassVar[Declaration]
    option_names: ClassVar[tuple[str, ...]]
    """The options that are passed to the function."""

    def call(self, *inputs: Any) -> Any:
        """Call the function with `inputs` and the component's options."""
        return type(self).function(
            *inputs, **{name: getattr(self, name) for name in self.option_names}
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Serialize the function, because the generated class has no importable name."""
        return _rebuild_component, (type(self).function, self.declaration, dict(self))


def _rebuild_component(
    function: Function, declaration: Declaration, options: dict[str, Any]
) -> Component:
    return _get_or_create_class(function, declaration)(**options)


def attach_declaration(function: Function, declaration: Declaration) -> Function:
    """Record `declaration` on `function`, or on a copy if it is declared under another name."""
    previous_name = getattr(function, _DECLARATION_ATTRIBUTE, declaration).attributes["name"]
    if previous_name != declaration.attributes["name"] and isinstance(function, FunctionType):
        function = _copy_function(function)
    setattr(function, _DECLARATION_ATTRIBUTE, declaration)
    return function


def _copy_function(function: FunctionType) -> Function:
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return update_wrapper(copy, function)


def is_decorated(candidate: object) -> bool:
    """Return whether `candidate` itself has a declaration. An inherited one does not count."""
    return isinstance(getattr(candidate, "__dict__", {}).get(_DECLARATION_ATTRIBUTE), Declaration)


def get_function_class(function: Function) -> type[FunctionComponent]:
    """Return the component class of a decorated function."""
    return _get_or_create_class(function, vars(function)[_DECLARATION_ATTRIBUTE])


_class_cache: WeakKeyDictionary[Function, type[FunctionComponent]] = WeakKeyDictionary()


def _get_or_create_class(function: Function, declaration: Declaration) -> type[FunctionComponent]:
    if function not in _class_cache or _class_cache[function].declaration != declaration:
        base, input_count, attributes = declaration
        fields: dict[str, Any] = {
            parameter.name: _make_field(parameter)
            for parameter in list(get_signature(function).parameters.values())[input_count:]
            if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        }
        if reserved := sorted(fields.keys() & base.model_fields):
            raise InputError(
                f"{attributes['name']} cannot have a parameter {reserved[0]}: that option is "
                "reserved, and Partita applies it."
            )
        component_class = create_model(
            attributes["name"],
            __base__=base,
            __module__=function.__module__,
            __doc__=function.__doc__ or base.__doc__,
            **fields,
        )
        function_attributes = {
            "function": function,
            "declaration": declaration,
            "option_names": tuple(fields),
        }
        for attribute, value in (attributes | function_attributes).items():
            setattr(component_class, attribute, value)
        _class_cache[function] = cast(type[FunctionComponent], component_class)
    return _class_cache[function]


def _make_field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    default = ... if parameter.default is parameter.empty else parameter.default
    annotation = parameter.annotation
    is_unknown = annotation is parameter.empty or isinstance(annotation, ForwardRef)
    return Any if is_unknown else annotation, default
