"""The base class of all components: a name, and options that are declared once."""

from enum import Enum
from pathlib import PurePath
from typing import Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationInfo,
    model_validator,
)

from partita_core.descriptions import Description, describe_object

ComponentKind = Literal[
    "objective",
    "optimizer",
    "architecture",
    "encoder",
    "scaler",
    "baseline",
    "dataset",
    "external_score",
]


class Component(BaseModel):
    """The base of the component interfaces.

    A component is immutable and holds only its options, so one instance can serve many runs.
    Annotated attributes are options. The first line of the docstring is its summary.

    Examples
    --------
    >>> import partita
    >>> class Offset(partita.Scaler):
    ...     amount: float = 1.0
    ...     def transform(self, state, X):
    ...         return X + self.amount
    >>> Offset.kind, Offset.name, Offset().get_options()
    ('scaler', 'offset', {'amount': 1.0})
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    kind: ClassVar[ComponentKind]
    name: ClassVar[str]
    adapts: ClassVar[str] = ""
    """A description of what `adapt` accepts, for error messages: "a scikit-learn clusterer"."""
    forwards_options: ClassVar[bool] = False
    """Whether a validator passes undeclared options to the wrapped object."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()

    @model_validator(mode="wrap")
    @classmethod
    def _resolve_nested_spec(
        cls, value: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Any:
        """Resolve a spec given for a component-valued option, with the resolver in the context."""
        if info.context and not isinstance(value, dict | Component):
            return info.context(cls.kind, value)
        return validate(value)

    @classmethod
    def adapt(cls, given: Any) -> Self | None:
        """Wrap an object of another library in this component.

        It is called on every component of the kind, so it must not import that library.

        Parameters
        ----------
        given : object
            The value that the user passed.

        Returns
        -------
        Component or None
            None if this component does not accept `given`.
        """
        return None

    def get_parameters(self) -> dict[str, Any]:
        """Return the parameters that `set_params` can change. An adapter adds its object's."""
        return dict(self)

    def get_options(self) -> dict[str, Any]:
        """Return every option as a literal. Components become specs, other objects descriptions."""
        return {name: to_literal(value) for name, value in self}

    def to_spec(self) -> str:
        """Return the shortest spec string that resolves to this component."""
        changed = [f"{name}={value!r}" for name, value in self._get_changed_options().items()]
        return f"{self.name}({', '.join(changed)})" if changed else self.name

    def get_object_options(self) -> dict[str, Any]:
        """Return the options that hold objects. With any of them, the spec cannot be parsed."""
        values, changed = dict(self), self._get_changed_options()
        return {name: value for name, value in changed.items() if contains_object(values.get(name))}

    def _get_changed_options(self) -> dict[str, Any]:
        fields = type(self).model_fields
        return {
            name: value
            for name, value in self.get_options().items()
            if name not in fields
            or fields[name].is_required()
            or value != to_literal(fields[name].get_default(call_default_factory=True))
        }

    def overrides(self, base: type[Component], method: str) -> bool:
        """Return whether this component's class overrides the optional `method` of `base`."""
        return getattr(type(self), method) is not getattr(base, method)


def to_literal(value: Any) -> Any:
    """Convert `value` to a Python literal, or to a `Description` if it has none."""
    if type(value) in (type(None), bool, int, float, str) or isinstance(value, Description):
        return value
    if isinstance(value, Component):
        return value.to_spec()
    if isinstance(value, list | tuple):
        return [to_literal(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(to_literal, value), key=repr)
    if isinstance(value, dict):
        return {to_literal(key): to_literal(item) for key, item in value.items()}
    if isinstance(value, Enum):
        return to_literal(value.value)
    if isinstance(value, str | PurePath):
        return str(value)
    return to_literal(value.tolist()) if hasattr(type(value), "tolist") else describe_object(value)


def contains_object(value: Any) -> bool:
    """Return whether `to_literal` needs a `Description` for `value` or any item in it."""
    if isinstance(value, Component):
        return bool(value.get_object_options())
    if isinstance(value, dict):
        return contains_object(list(value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(contains_object, value))
    literal = to_literal(value)
    return (
        contains_object(literal) if isinstance(literal, list) else isinstance(literal, Description)
    )


def option(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    tune: tuple[float, float] | bool = True,
) -> Any:
    """Declare an option of a component.

    Parameters
    ----------
    default : object
        The default value, or ``...`` for a required option.
    help : str
        The description that ``partita plugins`` shows.
    low, high : float, optional
        Inclusive bounds.
    tune : bool or (float, float), default=True
        The tuner samples from this range or, if True, from the bounds or choices. False excludes
        the option from tuning.

    Returns
    -------
    pydantic.fields.FieldInfo

    Examples
    --------
    >>> import partita
    >>> class Multiply(partita.Scaler):
    ...     factor: float = partita.option(2.0, "The multiplier.", low=0)
    ...     def transform(self, state, X):
    ...         return self.factor * X
    >>> Multiply(factor=3).to_spec()
    'multiply(factor=3.0)'
    """
    domain: Any = list(tune) if isinstance(tune, tuple) else tune
    return Field(default, description=help, ge=low, le=high, json_schema_extra={"tune": domain})
