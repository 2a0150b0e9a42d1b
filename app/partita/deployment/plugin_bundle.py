"""Copies the plugins that a model's components need, and finds the libraries that they import."""

import inspect
import sys
from pathlib import Path
from typing import Any

from partita.deployment.distributions import DistributionIndex, copy_file, iter_dependencies
from partita.deployment.script_source import ModuleBuilder
from partita.storage.model_package import PLUGIN_FILES_DIRECTORY
from partita.study.module_origins import get_plugin_packages, has_user_source
from partita_core.component import Component
from partita_core.errors import InputError
from partita_numerics.source_digests import ModuleSource, read_module_source, read_source_file
from partita_registry.discovery import FILE_MODULE_PREFIX
from partita_registry.function_component import (
    FunctionComponent,
    attach_declaration,
    get_function_class,
)
from partita_registry.registry import register, registry


class PluginBundle:
    """A directory of modules for `sys.path`, with a subdirectory of plugin files."""

    def __init__(self, directory: Path, distributions: DistributionIndex) -> None:
        self._directory, self._distributions = directory, distributions
        self._visited_modules: set[str] = set()
        self._visited_distributions = {"partita"}
        self.requirements: set[str] = set()
        """The distributions that the copied code needs from an index."""

    def add_components(self, components: list[Component]) -> None:
        builder = ModuleBuilder()
        for component_class in dict.fromkeys(type(component) for component in components):
            module_name = component_class.__module__
            entry = registry.find(component_class.kind, component_class.name)
            is_registered = entry and entry.component_class is component_class
            if is_registered and module_name.startswith(FILE_MODULE_PREFIX):
                path = Path(inspect.getfile(sys.modules[module_name]))
                self._add_file(f"{path.stem}_{module_name[-8:]}.py", path.read_bytes())
            elif is_registered and module_name.partition(".")[0] in get_plugin_packages():
                self._add_module(module_name)
            else:
                _add_registration(builder, component_class)
        if builder.statements:
            self._add_file("components.py", "\n\n".join([*builder.statements, ""]).encode())

    def _add_file(self, name: str, content: bytes) -> None:
        path = self._directory / PLUGIN_FILES_DIRECTORY / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        self._add_imports(read_source_file(path.stem, path))

    def _add_imports(self, source: ModuleSource | None) -> None:
        for module_name in source.imports if source else []:
            self._add_module(module_name)

    def _add_module(self, module_name: str) -> None:
        """Add a module's distribution or, if it has none, its source file."""
        if not module_name or module_name in self._visited_modules:
            return
        self._visited_modules.add(module_name)
        if names := self._distributions.get_names(module_name):
            for name in names:
                self._add_distribution(name)
            if "partita" not in names and any(map(self._distributions.is_bundled, names)):
                self._add_imports(read_module_source(module_name))
        elif has_user_source(module_name) and (source := read_module_source(module_name)):
            # The other files of its directory stay behind, because they may be data.
            depth = module_name.count(".") + (source.path.stem == "__init__")
            copy_file(source.path, self._directory.joinpath(*source.path.parts[-1 - depth :]))
            self._add_imports(source)
        self._add_module(module_name.rpartition(".")[0])

    def _add_distribution(self, name: str) -> None:
        if name in self._visited_distributions:
            return
        self._visited_distributions.add(name)
        if self._distributions.is_bundled(name):
            self._distributions.copy_distribution(name, self._directory)
            for dependency in iter_dependencies(name):
                self._add_distribution(dependency)
        else:
            self.requirements.add(name)


def _add_registration(builder: ModuleBuilder, component_class: type[Component]) -> None:
    """Add the statements that define and register `component_class`."""
    name = component_class.name

    def format_call(function: Any, *arguments: str) -> str:
        return f"{builder.format_value(function, name)}({', '.join(arguments)})"

    try:
        if issubclass(component_class, FunctionComponent):
            # The decorator may have been applied by a call, which is not part of the definition.
            values = component_class.function, component_class.declaration
            arguments = (builder.format_value(value, name) for value in values)
            expression = format_call(
                get_function_class, format_call(attach_declaration, *arguments)
            )
        else:
            expression = builder.format_value(component_class, name)
    except InputError as error:
        raise InputError(f"Cannot package the {component_class.kind} {name}. {error}") from None
    builder.statements.append(format_call(register, expression))
