"""Distinguishes user modules from installed ones, and digests the source of plugin modules."""

import site
import sys
import sysconfig
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from partita_numerics.source_digests import (
    ModuleSource,
    compute_source_digest,
    find_source_file,
    read_module_source,
)

PARTITA_PACKAGES = frozenset(
    {"partita", "partita_core", "partita_numerics", "partita_plugins", "partita_registry"}
)
# The first only re-exports, and the values of the second are hashed as part of each method.
_EXCLUDED_MODULES = {"partita", "partita.fitting.defaults"}

digested_modules: set[str] = set()
"""The installed modules that this process has digested. Dask workers must have equal sources."""


@cache
def get_plugin_packages() -> frozenset[str]:
    """Return Partita's packages and those that have a `partita` entry point."""
    packages = {point.module.partition(".")[0] for point in entry_points(group="partita")}
    return PARTITA_PACKAGES | packages


def is_user_module(module_name: str) -> bool:
    """Return whether the module is a script, notebook or other file that is not installed."""
    package = module_name.partition(".")[0]
    if module_name == "__main__":
        return True
    if package in sys.stdlib_module_names or package in get_plugin_packages():
        return False
    if module_name not in sys.modules:
        return True
    file = getattr(sys.modules[module_name], "__dict__", {}).get("__file__")
    return isinstance(file, str) and file.endswith(".py") and not _is_installed(file)


def compute_module_digest(module_name: str) -> str:
    """Return a digest of the module and its transitive imports, except third-party libraries."""
    own_package = module_name.partition(".")[0]
    included_packages = {own_package, *get_plugin_packages()}

    def read_included_source(name: str) -> ModuleSource | None:
        is_included = name.partition(".")[0] in included_packages or has_user_source(name)
        return read_module_source(name) if is_included and name not in _EXCLUDED_MODULES else None

    if own_package in get_plugin_packages():
        digested_modules.add(module_name)
    return compute_source_digest(module_name, read_included_source)


def has_user_source(module_name: str) -> bool:
    """Return whether the module, imported or not, has a source file that is not installed."""
    path = find_source_file(module_name)
    return path is not None and not _is_installed(str(path))


@cache
def _is_installed(file: str) -> bool:
    roots = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    path = Path(file).resolve()
    return "site-packages" in path.parts or any(
        path.is_relative_to(Path(root).resolve()) for root in roots
    )
