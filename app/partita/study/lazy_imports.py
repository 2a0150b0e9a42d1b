"""Resolves the lazy imports (PEP 810) in user code before it is hashed or pickled.

Until its first use, a lazily imported name is bound to a proxy, and `lazy import a.b` leaves the
submodule `b` unloaded even after `a` is resolved.
"""

import dis
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import reduce
from itertools import takewhile
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any


def resolve_function_imports(function: FunctionType) -> None:
    """Resolve the globals that `function` reads, and the submodules that it accesses on them."""
    instructions = list(iter_instructions(function.__code__))
    attributes = {step.argval for step in instructions if step.opname == "LOAD_ATTR"}
    for name in filter(None, map(get_global_name, instructions)):
        _resolve_name(function.__globals__, name)
        if isinstance(value := function.__globals__.get(name), ModuleType):
            _import_submodules(value, attributes)


def resolve_module_imports(module: ModuleType) -> None:
    """Resolve all globals of `module`, and import its lazily imported submodules."""
    _import_submodules(module)
    for name in list(vars(module)):
        _resolve_name(vars(module), name)


def iter_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the bytecode instructions of `code` and of the code objects nested in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iter_instructions(constant)


def get_global_name(instruction: dis.Instruction) -> str | None:
    """Return the name of the global that `instruction` reads, if any."""
    return instruction.argval if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") else None


def get_import_name(proxy: LazyImportType) -> str:
    """Return the dotted name that `proxy` imports. Only its repr exposes it."""
    return repr(proxy).split("'")[1]


def create_lazy_import(name: str) -> Any:
    """Return a proxy that imports `name` on first use. Python creates them only at module scope."""
    return eval("__lazy_import__(name)", {"name": name})


def _resolve_name(namespace: dict[str, Any], name: str) -> None:
    """Replace a proxy by its value. If the import fails, the proxy raises again when it is used."""
    if isinstance(proxy := namespace.get(name), LazyImportType):
        with suppress(Exception):
            namespace[name] = proxy.resolve()


def _import_submodules(package: ModuleType, attributes: Collection[str] | None = None) -> None:
    """Import the package's pending submodules, or only those that `attributes` names."""
    prefix = f"{package.__name__}."
    for name in sorted(name for name in list(sys.lazy_modules) if name.startswith(prefix)):
        path = name.removeprefix(prefix).split(".")
        if attributes is not None:
            path = list(takewhile(attributes.__contains__, path))
        with suppress(Exception):
            reduce(getattr, path, package)
