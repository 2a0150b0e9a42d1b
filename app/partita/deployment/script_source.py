"""Rebuilds definitions of a script or a notebook as the source of a module.

A script cannot be copied, because importing it would run it. Each definition is extracted instead,
preceded by the imports, definitions and constants that it refers to.
"""

import ast
import inspect
import math
import re
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, LazyImportType, ModuleType
from typing import Any

import numpy as np

from partita.study.module_origins import is_user_module
from partita_core.errors import InputError
from partita_registry.discovery import FILE_MODULE_PREFIX

_MAX_ARRAY_SIZE = 100_000
_ADVICE = "Move the component to a file, and import that or pass it with --plugin."

type Definition = ast.FunctionDef | ast.ClassDef


class ModuleBuilder:
    """Accumulates the statements of a module, each after those that it depends on."""

    def __init__(self) -> None:
        self.statements: list[str] = []
        self._values: dict[str, Any] = {}

    def format_value(self, value: Any, name: str) -> str:
        """Return an expression for `value`, and add the statements that it needs.

        `name` is the variable that holds the value.
        """
        value_type = type(value)
        if value_type is float and not math.isfinite(value):
            return f"float('{value}')"
        if value_type in (type(None), bool, int, float, complex, str, bytes, range):
            return repr(value)
        if value_type is dict:
            return f"dict({self.format_value(list(value.items()), name)})"
        if isinstance(value, tuple) or value_type in (list, set, frozenset):
            items = f"[{', '.join(self.format_value(item, name) for item in value)}]"
            if hasattr(value, "_fields"):
                return f"{self.format_value(value_type, name)}._make({items})"
            return items if value_type is list else f"{value_type.__name__}({items})"
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
            if value.size <= _MAX_ARRAY_SIZE:
                items = self.format_value(value.tolist(), name)
                return f"{self.format_value(np.array, name)}({items}, '{value.dtype.str}')[()]"
        elif isinstance(value, re.Pattern):
            return f"{self.format_value(re.compile, name)}({value.pattern!r}, {value.flags})"
        if isinstance(value, ModuleType):
            return self._add_import(value, f"import {value.__name__}", value.__name__)
        if location := _find_location(value, name):
            return self._add_import(value, "from {} import {}".format(*location), *location)
        if isinstance(definition := inspect.unwrap(value), FunctionType | type):
            return self._add_definition(value, definition)
        raise InputError(
            f"The variable {name!r} holds an object of type {value_type.__name__}, which cannot be "
            f"written as source code. {_ADVICE}"
        )

    def _add_import(self, value: Any, statement: str, *names: str) -> str:
        alias = "_" + "_".join(names).replace(".", "_")
        if self._reserve_name(alias, value):
            self.statements.append(f"{statement} as {alias}")
        return alias

    def _reserve_name(self, name: str, value: Any) -> bool:
        """Return whether `name` is yet to be defined."""
        is_new = name not in self._values
        if self._values.setdefault(name, value) is not value:
            raise InputError(f"It refers to two different definitions of {name!r}. Fit it again.")
        return is_new

    def _add_definition(self, value: Any, definition: Any) -> str:
        name: str = definition.__name__
        if self._reserve_name(name, value):
            node, namespace = _find_node(definition), _get_namespace(definition)
            source = ast.unparse(node)
            for variable in _iter_global_names(symtable.symtable(source, name, "exec")):
                if variable in namespace and variable != name and not variable.startswith("__"):
                    self._add_variable(variable, namespace[variable])
            self.statements += [*_iter_submodule_imports(node, namespace), source]
        return name

    def _add_variable(self, name: str, value: Any) -> None:
        value = value.resolve() if isinstance(value, LazyImportType) else value
        if name not in self._values or self._values[name] is not value:
            expression = self.format_value(value, name)
            if self._reserve_name(name, value):
                self.statements.append(f"{name} = {expression}")


def _find_location(value: Any, variable: str) -> tuple[str, str] | None:
    """Return the names of an importable module that has `value`, and of that attribute."""
    own_module = str(getattr(value, "__module__", ""))
    is_definition = isinstance(value, FunctionType | type) and is_user_module(own_module)
    for module_name in [own_module] if is_definition else [own_module, *sys.modules]:
        namespace = getattr(sys.modules.get(module_name), "__dict__", {})
        is_script = module_name.startswith(("__", FILE_MODULE_PREFIX))
        if namespace.get("__spec__") and not is_script:
            for name in (str(getattr(value, "__name__", "")), variable):
                if namespace.get(name) is value:
                    return module_name, name
    return None


def _get_functions(definition: Any) -> list[FunctionType]:
    """Return a function itself, or the methods that are written in the body of a class."""
    members = [*vars(definition).values()] if isinstance(definition, type) else [definition]
    return [
        function
        for function in (inspect.unwrap(getattr(member, "fget", member)) for member in members)
        if isinstance(function, FunctionType)
        and function.__code__.co_qualname.startswith(definition.__qualname__)
    ]


def _get_namespace(definition: Any) -> dict[str, Any]:
    """Return the global and nonlocal variables that `definition` can refer to."""
    namespace = dict(getattr(sys.modules.get(definition.__module__), "__dict__", {}))
    nonlocals: dict[str, Any] = {}
    for function in _get_functions(definition):
        namespace |= function.__globals__
        nonlocals |= inspect.getclosurevars(function).nonlocals
    return namespace | nonlocals


def _find_node(definition: Any) -> Definition:
    """Return the syntax tree of a function or a class, with its decorators."""
    code = getattr(definition, "__code__", None)
    line = code.co_firstlineno if code else vars(definition).get("__firstlineno__")
    for source in _iter_sources(definition):
        with suppress(SyntaxError):
            for node in ast.walk(ast.parse(source)):
                if (
                    isinstance(node, ast.FunctionDef | ast.ClassDef)
                    and node.name == definition.__name__
                    and [*node.decorator_list, node][0].lineno == line
                ):
                    return node
    raise InputError(f"The source code of {definition.__name__} is not available. {_ADVICE}")


def _iter_sources(definition: Any) -> Iterator[str]:
    """Yield the files and notebook cells that may contain `definition`."""
    for candidate in (*_get_functions(definition), definition):
        with suppress(OSError, TypeError):
            yield "".join(inspect.findsource(candidate)[0])
    # A class without methods has no reference to its cell. IPython keeps all cells in `_ih`.
    yield from reversed(_get_namespace(definition).get("_ih", []))


def _iter_global_names(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name()
    for child in table.get_children():
        yield from _iter_global_names(child)


def _iter_submodule_imports(node: Definition, namespace: dict[str, Any]) -> Iterator[str]:
    """Yield an import of each submodule that `node` reaches as an attribute of its package."""
    paths = {ast.unparse(child) for child in ast.walk(node) if isinstance(child, ast.Attribute)}
    for variable, _, attributes in (path.partition(".") for path in sorted(paths)):
        package = namespace.get(variable)
        if (
            isinstance(package, ModuleType)
            and (name := f"{package.__name__}.{attributes}") in sys.modules
        ):
            yield f"import {name} as _submodule"
