"""Digests of a module's source together with the source of the modules that it imports.

Imports are read from the syntax tree and never executed, so a digest does not depend on which
lazy or function-level imports have run.
"""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple


class ModuleSource(NamedTuple):
    """A source file's path, its SHA-256 digest and the names of the modules that it imports."""

    path: Path
    digest: str
    imports: list[str]


def compute_source_digest(module_name: str, read: Callable[[str], ModuleSource | None]) -> str:
    """Return a digest of the module and its transitive imports.

    `read` returns a module's source, or None to exclude that module and its imports.
    """
    sources: dict[str, ModuleSource | None] = {}
    pending = [module_name]
    while pending:
        if (name := pending.pop()) not in sources:
            source = sources[name] = read(name)
            pending += source.imports if source else []
    digests = sorted((name, source.digest) for name, source in sources.items() if source)
    return hashlib.sha256(repr(digests).encode()).hexdigest()


def read_module_source(module_name: str) -> ModuleSource | None:
    """Return the module's source as it is on disk now, or None if it has no source file."""
    path = find_source_file(module_name)
    return read_source_file(module_name, path) if path else None


def read_source_file(module_name: str, path: Path) -> ModuleSource:
    """Return the source in `path`, whose relative imports are resolved from `module_name`."""
    status = path.stat()
    return _parse_source(module_name, path, status.st_mtime_ns, status.st_size)


def find_source_file(module_name: str) -> Path | None:
    """Return the module's `.py` file without importing it. The standard library is excluded."""
    package, *submodules = module_name.split(".")
    if not package or package in sys.stdlib_module_names:
        return None
    if module := sys.modules.get(package):
        namespace = getattr(module, "__dict__", {})
        origin, directories = namespace.get("__file__"), namespace.get("__path__")
    elif spec := importlib.util.find_spec(package):
        origin, directories = spec.origin, spec.submodule_search_locations
    else:
        return None
    if directories is None:
        paths = [Path(origin)] if origin and not submodules else []
    else:
        stems = [Path(directory, *submodules) for directory in directories]
        paths = [path for stem in stems for path in (stem / "__init__.py", Path(f"{stem}.py"))]
    return next((path for path in paths if path.suffix == ".py" and path.is_file()), None)


@cache
def _parse_source(module_name: str, path: Path, *file_version: int) -> ModuleSource:
    text = importlib.util.decode_source(path.read_bytes())
    package = module_name if path.stem == "__init__" else module_name.rpartition(".")[0]
    try:
        imports = sorted(set(_iter_imports(ast.parse(text), package)))
    except SyntaxError, ImportError:  # Importing the module reports the error.
        imports = []
    return ModuleSource(path, hashlib.sha256(text.encode()).hexdigest(), imports)


def _iter_imports(node: ast.AST, package: str) -> Iterator[str]:
    match node:
        case ast.Import(aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module, aliases, level):
            parent = importlib.util.resolve_name("." * level + (module or ""), package)
            for alias in aliases:
                submodule = f"{parent}.{alias.name}"
                yield submodule if find_source_file(submodule) else parent
        case ast.If(ast.Name("TYPE_CHECKING")) | ast.expr():
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _iter_imports(child, package)
