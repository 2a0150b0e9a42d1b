"""The registry of components by kind and name. Plugins are discovered at the first lookup."""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

from pydantic import ValidationError

from partita_core.component import Component, ComponentKind
from partita_core.errors import (
    InputError,
    PluginWarning,
    describe_validation_error,
    format_suggestion,
)
from partita_core.objective import Direction, Objective
from partita_registry.discovery import FILE_MODULE_PREFIX, Plugin, PluginLoader, get_component_class
from partita_registry.function_component import (
    Declaration,
    Function,
    FunctionComponent,
    attach_declaration,
    is_decorated,
)
from partita_registry.function_index import FunctionIndex, get_index_attributes
from partita_registry.specs import parse_spec

_KIND_DESCRIPTIONS: dict[ComponentKind, str] = {
    "objective": "an objective",
    "optimizer": "an optimizer",
    "architecture": "an architecture",
    "encoder": "an encoder",
    "scaler": "a scaler (scale)",
    "baseline": "a start or a baseline",
    "dataset": "a dataset",
    "external_score": "an external score",
}


class RegistryEntry(NamedTuple):
    """A registered component class, and the plugin that provides it."""

    component_class: type[Component]
    origin: str
    is_built_in: bool


class _RegistryState(NamedTuple):
    entries: dict[tuple[ComponentKind, str], RegistryEntry]
    problems: list[str]
    resolved: dict[tuple[ComponentKind, str], Component]


class Registry:
    """Maps kinds and names to component classes.

    If names collide, the first wins, in this order: built-ins, packages, files, scripts.
    """

    def __init__(self) -> None:
        self._files: dict[Path, Plugin] = {}
        self._declared: dict[tuple[str, ComponentKind, str], type[Component]] = {}
        self._reported: set[str] = set()
        self._loader = PluginLoader()

    @cached_property
    def _installed(self) -> list[Plugin]:
        return list(self._loader.load_installed())

    @cached_property
    def _contents(self) -> _RegistryState:
        plugins = [*self._installed, *self._files.values()]
        origins = {plugin.module_name: plugin.origin for plugin in plugins}
        collected = {
            component_class for plugin in plugins for component_class in plugin.component_classes
        }
        for (module, _, _), component_class in self._declared.items():
            if component_class not in collected:
                plugins.append(Plugin(origins.get(module, f"module {module}"), [component_class]))
        state = _RegistryState({}, [], {})
        declaring_modules = {module for module, _, _ in self._declared}
        for plugin in plugins:
            problems = list(plugin.problems)
            if not (
                plugin.component_classes or problems or plugin.module_name in declaring_modules
            ):
                problems.append("it defines no components. Decorate an index with @partita.index.")
            for component_class in plugin.component_classes:
                key = (component_class.kind, component_class.name.lower())
                owner = state.entries.setdefault(
                    key, RegistryEntry(component_class, plugin.origin, plugin.is_built_in)
                )
                if owner.component_class is not component_class and not _is_loaded_twice(
                    owner.component_class, component_class
                ):
                    problems.append(
                        f"its {component_class.kind} {component_class.name} is ignored, because "
                        f"the name is in use ({owner.origin}). Rename it."
                    )
            state.problems.extend(f"Plugin {plugin.origin}: {text}" for text in problems)
        for problem in state.problems:
            if problem not in self._reported:
                self._reported.add(problem)
                warnings.warn(problem, PluginWarning, stacklevel=2)
        return state

    @property
    def problems(self) -> list[str]:
        """A message for each plugin or component that failed to load."""
        return self._contents.problems

    def list_entries(self, kind: ComponentKind | None = None) -> list[RegistryEntry]:
        """Return the entries of `kind` or, for None, of all kinds."""
        entries = self._contents.entries.values()
        return [entry for entry in entries if kind in (None, entry.component_class.kind)]

    def find(self, kind: ComponentKind, name: str) -> RegistryEntry | None:
        """Return the entry with this kind and case-insensitive name, or None."""
        return self._contents.entries.get((kind, name.lower()))

    def get_kernel_list(self, objective: Objective) -> Path | None:
        """Return the file that lists the kernels to precompile for `objective`, if there is one."""
        _ = self._contents  # Loads the plugins.
        path: Path | None = self._loader.manager.hook.partita_kernel_list(objective=objective)
        return path

    def load_file(self, path: str | Path) -> None:
        """Add the components of a Python file. Loading it again replaces them."""
        if previous := self._files.get(Path(path).resolve()):
            self._declared = {
                key: value
                for key, value in self._declared.items()
                if key[0] != previous.module_name
            }
        self._files[Path(path).resolve()] = self._loader.load_file(Path(path))
        vars(self).pop("_contents", None)

    @contextmanager
    def isolate(self) -> Iterator[None]:
        """Within the block, discover packages anew, and hide the files and scripts added so far."""
        outer, inner = vars(self), vars(Registry())

        def select_imported(state: dict[str, Any]) -> dict[Any, type[Component]]:
            """Return the declarations of modules, which a second import would not repeat."""
            scripts = ("__main__", FILE_MODULE_PREFIX)
            return {k: v for k, v in state["_declared"].items() if not k[0].startswith(scripts)}

        inner["_declared"], self.__dict__ = select_imported(outer), inner
        try:
            yield
        finally:
            outer["_declared"] |= select_imported(inner)
            outer.pop("_contents", None)
            self.__dict__ = outer

    def add_component(self, component_class: type[Component]) -> None:
        """Add a class. It replaces one of the same name from the same module, as in a notebook."""
        self._declared[component_class.__module__, component_class.kind, component_class.name] = (
            component_class
        )
        vars(self).pop("_contents", None)

    def build(self, kind: ComponentKind, name: str, options: dict[str, Any]) -> Component:
        """Instantiate the component `name` with validated `options`."""
        if entry := self.find(kind, name):
            return self._instantiate(entry.component_class, options)
        names = [entry.component_class.name for entry in self.list_entries(kind)]
        suggestion = format_suggestion(name, names)
        choices = f"Unknown {kind} {name!r}.{suggestion} Choose from: {', '.join(sorted(names))}."
        raise InputError("\n".join([choices, *self.problems]))

    def resolve(self, kind: ComponentKind, value: Any) -> Component:
        """Return the component for a spec string, an instance, a class or a decorated function.

        A dict with a name and options is a spec whose options may be objects. Any other object is
        passed to each component's `adapt`.
        """
        if isinstance(value, Mapping) and isinstance(value.get("name"), str):
            options = dict(value)
            name, spec_options = parse_spec(options.pop("name"))
            return self.build(kind, name, spec_options | options)
        if isinstance(value, str):
            resolved = self._contents.resolved
            if (kind, value) not in resolved:
                resolved[kind, value] = self.build(kind, *parse_spec(value))
            return resolved[kind, value]
        if is_decorated(value) or (isinstance(value, type) and issubclass(value, Component)):
            value = self._instantiate(get_component_class(value), {})
        if not isinstance(value, Component):
            value = self._adapt(kind, value) or value
        if not isinstance(value, Component) or get_component_class(type(value)).kind != kind:
            raise InputError(" ".join(self._explain_rejection(kind, value)))
        return value

    def copy_with_options(self, component: Component, options: dict[str, Any]) -> Component:
        """Return a validated copy of `component` with `options` changed."""
        explicit_options = {
            name: value for name, value in component if name in component.model_fields_set
        }
        return self._instantiate(type(component), explicit_options | options)

    def _adapt(self, kind: ComponentKind, value: Any) -> Component | None:
        for entry in self.list_entries(kind):
            try:
                if (component := entry.component_class.adapt(value)) is not None:
                    return component
            except ValidationError as error:
                raise _make_option_error(entry.component_class, {}, error) from None
        return None

    def _explain_rejection(self, kind: ComponentKind, value: Any) -> Iterator[str]:
        """Yield sentences on what `kind` accepts, and on how `value` could be used."""
        adapted = [
            entry.component_class.adapts
            for entry in self.list_entries(kind)
            if entry.component_class.adapts
        ]
        *first, last = "a name", "a spec", "a component", *adapted
        yield f"The {kind} must be {', '.join(first)} or {last}, not {_format_value(value)}."
        if isinstance(value, Component):
            yield f"That is {_KIND_DESCRIPTIONS[value.kind]}."
        elif callable(value) and kind == "architecture":
            yield "For a PyTorch module, put @partita.network on a function that takes"
            yield "(n_features, n_clusters) and returns it."
        elif isinstance(value, type):
            yield f"That is a class: try an instance, {value.__name__}()."
        elif callable(value) and kind == "external_score":
            yield "Decorate it with @partita.external_score."
        elif callable(value) and kind == "encoder":
            yield "Decorate it with @partita.encoder."
        elif inspect.isroutine(value) and kind == "objective":
            yield "Decorate it with @partita.index or, if it takes tensors, with @partita.loss."
        elif callable(value) and kind == "objective":
            yield "Call it from a function, and decorate that with @partita.index or, if it takes"
            yield "tensors, with @partita.loss."
        elif not isinstance(value, list | tuple):
            for other in (other for other in get_args(ComponentKind) if other != kind):
                try:
                    if self._adapt(other, value):
                        yield f"It can be used as {_KIND_DESCRIPTIONS[other]}."
                except InputError as advice:
                    yield str(advice)

    def _instantiate(self, component_class: type[Component], options: dict[str, Any]) -> Component:
        unknown = [name for name in options if name not in component_class.model_fields]
        if unknown and not component_class.forwards_options:
            valid = ", ".join(component_class.model_fields)
            choices = f"Choose from: {valid}." if valid else "It has no options."
            raise InputError(
                f"The {component_class.kind} {component_class.name} has no option "
                f"{unknown[0]!r}. {choices}"
            )
        try:
            return component_class.model_validate(options, context=self.resolve)
        except ValidationError as error:
            raise _make_option_error(component_class, options, error) from None


def _is_loaded_twice(first: type[Component], second: type[Component]) -> bool:
    """Return whether both classes come from one file that was loaded as two modules."""
    modules = {first.__module__, second.__module__}
    files = [getattr(sys.modules.get(name), "__file__", None) for name in modules]
    return len(files) == 2 and all(files) and len({Path(str(f)).resolve() for f in files}) == 1


def _make_option_error(
    component_class: type[Component], options: dict[str, Any], error: ValidationError
) -> InputError:
    name, reason = describe_validation_error(error)
    if name:
        value_text = f"={options[str(name)]!r}" if name in options else ""
        reason = f"{name}{value_text}: {reason}"
    period = "" if reason.endswith("?") else "."
    return InputError(
        f"Bad option for the {component_class.kind} {component_class.name}: {reason}{period}"
    )


def _format_value(value: Any) -> str:
    """Return a one-line text for `value` that contains no memory address."""
    if isinstance(value, Component):
        return value.to_spec()
    text = repr(value)
    is_plain = len(text) <= 80 and not set(text) & set("<\n")
    return text if is_plain else getattr(value, "__name__", f"this {type(value).__name__}")


registry = Registry()


def resolve[ComponentT: Component](base: type[ComponentT], value: Any) -> ComponentT:
    """Call `registry.resolve` with the kind and the type of `base`: `resolve(Objective, "db")`."""
    return cast(ComponentT, registry.resolve(base.kind, value))


def register[ComponentT: Component](component_class: type[ComponentT]) -> type[ComponentT]:
    """Register a component class from a script or notebook, so that specs can name it.

    Parameters
    ----------
    component_class : type
        A subclass of one of the component interfaces.

    Returns
    -------
    type
        The same class, so that the function works as a decorator.

    Examples
    --------
    >>> import partita
    >>> @partita.register
    ... class Negate(partita.Scaler):
    ...     def transform(self, state, X):
    ...         return -X
    >>> partita.check("negate")
    """
    registry.add_component(get_component_class(component_class))
    return component_class


def index[FunctionT: Function](
    *,
    direction: Direction,
    name: str | None = None,
    floor_share: float = Objective.floor_share,
    max_rows: int | None = None,
    any_shape: bool = False,
    counts_noise: bool = False,
    compile: bool = False,
) -> Callable[[FunctionT], FunctionT]:
    """Make an objective of a cluster validity index, usable as the function or by its name.

    The function stays callable. The names of its leading parameters declare its inputs: ``X``,
    the scaled rows; ``labels``, consecutive from 0, with at least two clusters; or
    ``memberships``. It returns a number. A function that takes ``clusters`` or ``pairs`` receives
    a `Clusters` or `Pairs` object for many candidates, and returns a number for each. Further
    parameters become options.

    Two read-only inputs follow the run's metric, and are computed once: ``distances``, shape
    (n_rows, n_rows), and ``neighbors``, the indices of each row's nearest other rows, nearest
    first. There are 25 of those, unless the function has an option ``n_neighbors``. An index that
    takes ``clusters``, or ``X`` without either of the two, requires Euclidean distance.

    Parameters
    ----------
    direction : {"min", "max"}
        Whether lower or higher values are better.
    name : str, optional
        The name in specs. By default, the function's name.
    floor_share : float, default=0.1
        The automatic minimum cluster size, as a fraction of n / k.
    max_rows : int, optional
        Above this many rows, training and reported scores use a sample. For an index that takes
        ``distances``, the default is 5,000, and it applies to every score.
    any_shape : bool, default=False
        Whether the index rewards clusters of any shape, so that the default network is ``rbf``.
    counts_noise : bool, default=False
        Whether the value is multiplied by the fraction of rows that are not noise.
    compile : bool, default=False
        Whether to compile the function with Numba and run it on several threads.

    Returns
    -------
    callable
        A decorator that registers the function and returns it.

    Examples
    --------
    >>> import partita
    >>> @partita.index(direction="min")
    ... def max_variance(X, labels):
    ...     return max(X[labels == c].var() for c in set(labels))
    >>> partita.score("max_variance", [[0], [2], [10], [14]], [0, 0, 1, 1])
    4.0
    """
    require_direction(direction)
    settings = {"direction": direction, "floor_share": floor_share}
    settings |= {"any_shape": any_shape, "counts_noise": counts_noise}

    def decorate(function: FunctionT) -> FunctionT:
        attributes = get_index_attributes(function, max_rows, compile=compile)
        return make_component_decorator(
            FunctionIndex, len(attributes["input_names"]), name, **settings, **attributes
        )(function)

    return decorate


def require_direction(direction: Direction) -> None:
    """Raise InputError unless `direction` is "min" or "max"."""
    if direction not in get_args(Direction):
        raise InputError(f'direction must be "min" or "max", not {direction!r}.')


def make_component_decorator[FunctionT: Function](
    base: type[FunctionComponent], input_count: int, name: str | None, **attributes: Any
) -> Callable[[FunctionT], FunctionT]:
    """Return a decorator that registers a function as a component derived from `base`."""

    def decorate(function: FunctionT) -> FunctionT:
        declaration = Declaration(
            base, input_count, {"name": name or function.__name__, **attributes}
        )
        declared = cast(FunctionT, attach_declaration(function, declaration))
        registry.add_component(get_component_class(declared))
        return declared

    return decorate
