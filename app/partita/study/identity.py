"""Run identities: digests that change with any value, option or code that can change a result.

User code is hashed as it is in memory, from a function through the helpers, constants and modules
that it references, so comments and line numbers have no effect. Installed plugins are hashed by
their source, and third-party libraries by their version.
"""

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from types import FunctionType, LazyImportType, ModuleType
from typing import Any

from partita.study import lazy_imports
from partita.study.module_origins import (
    compute_module_digest,
    get_plugin_packages,
    has_user_source,
    is_user_module,
)
from partita_core.component import Component
from partita_numerics.object_digests import Definition, ObjectHasher, get_closure_values, is_wrapper

_NUMERICAL_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scipy")


def compute_identity(*values: Any) -> str:
    """Return a digest of values, components, functions and arrays, equal in every process."""
    return IdentityHasher().compute_key(*values)


@cache
def get_library_digest() -> str:
    """Return a digest of the versions of Python and of the libraries that compute scores."""
    return compute_identity(sys.version_info[:2], *map(metadata.version, _NUMERICAL_LIBRARIES))


class IdentityHasher:
    """Computes the identities of many jobs, and hashes each component and module only once."""

    def __init__(self) -> None:
        self._components: dict[int, tuple[Component, bytes]] = {}
        self.get_module_digest = cache(compute_module_digest)

    def compute_key(self, *values: Any) -> str:
        """Return the same digest as `compute_identity`."""
        return _DependencyHasher(self).compute_digest(values).hex()[:32]

    def get_component_digest(self, component: Component) -> bytes:
        """Return the digest of the component's class and options."""
        if id(component) not in self._components:
            self._components[id(component)] = component, b""  # Its code may reference itself.
            state = type(component), dict(component), component.__pydantic_private__
            digest = _DependencyHasher(self).compute_digest(state)
            self._components[id(component)] = component, digest
        return self._components[id(component)][1]


class _DependencyHasher(ObjectHasher):
    """Extends an object's digest to the globals, classes and modules that its code references."""

    def __init__(self, identities: IdentityHasher) -> None:
        super().__init__()
        self._identities = identities

    def iter_children(self, value: Any) -> Iterator[Any]:
        if isinstance(value, LazyImportType):  # Its import has failed.
            yield lazy_imports.get_import_name(value)
        elif isinstance(value, Component):
            yield self._identities.get_component_digest(value)
        else:
            yield from super().iter_children(value)
            if is_user_module(type(value).__module__) and is_wrapper(value):
                yield from self.iter_state(value)

    def iter_state(self, value: Any) -> Iterator[Any]:
        with suppress(Exception):  # An unpicklable object, such as a lock, is hashed by its type.
            yield from super().iter_state(value)

    def iter_definition(self, definition: Definition) -> Iterator[Any]:
        if isinstance(definition, FunctionType):  # A decorator may have changed its __module__.
            module = definition.__globals__.get("__name__", "")
            name = definition.__code__.co_qualname
            yield from (get_closure_values(definition), vars(definition).get("__wrapped__"))
        elif isinstance(definition, type):
            module, name = definition.__module__, definition.__qualname__
        else:
            module, name = definition.__name__, ""
        if is_component := isinstance(definition, type) and issubclass(definition, Component):
            yield vars(definition).get("function")
        package = module.partition(".")[0]
        if not is_user_module(module):
            yield from (module, name)
            if is_component or package in get_plugin_packages():
                yield self._identities.get_module_digest(module)
            else:
                yield str(getattr(sys.modules.get(package), "__dict__", {}).get("__version__"))
        elif isinstance(definition, FunctionType):
            yield from _iter_function_dependencies(definition)
        else:
            yield from _iter_members(definition)


def _iter_function_dependencies(function: FunctionType) -> Iterator[Any]:
    lazy_imports.resolve_function_imports(function)
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    imported_modules = []
    for instruction in lazy_imports.iter_instructions(function.__code__):
        if name := lazy_imports.get_global_name(instruction):
            yield function.__globals__.get(name)
        elif instruction.opname == "IMPORT_NAME":
            imported_modules.append(parent := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            imported_modules.append(f"{parent}.{instruction.argval}")
    yield from map(compute_module_digest, filter(has_user_source, imported_modules))


def _iter_members(definition: ModuleType | type) -> Iterator[Any]:
    if isinstance(definition, type):
        yield definition.__bases__
    else:
        lazy_imports.resolve_module_imports(definition)
    for name, value in sorted(vars(definition).items()):
        is_metadata = name.startswith(("__", "_abc_")) or name == "model_config"
        if inspect.isfunction(value) or not is_metadata:
            yield from (name, value)
