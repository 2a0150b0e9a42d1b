"""Looks up installed distributions, and copies those that must not be fetched from an index."""

import shutil
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from partita.study.module_origins import PARTITA_PACKAGES

_IGNORED_FILES = shutil.ignore_patterns("__pycache__", ".*")


class DistributionIndex:
    """Maps top-level modules to the normalized names of their distributions."""

    def __init__(self) -> None:
        self._names = {
            package: {str(canonicalize_name(name)) for name in names if name}
            for package, names in metadata.packages_distributions().items()
        }
        # An editable installation does not list its modules.
        self._plugins = {"partita"}
        for point in metadata.entry_points(group="partita"):
            name = canonicalize_name(point.dist.name if point.dist else "")
            self._names[point.module.partition(".")[0]] = {name}
            self._plugins.add(name)
        self._names |= {package: {"partita"} for package in PARTITA_PACKAGES}
        self.partita_dependencies = set(iter_dependencies("partita", with_extras=True))

    def get_names(self, module_name: str) -> set[str]:
        """Return the distributions that provide the module's top-level package."""
        return self._names.get(module_name.partition(".")[0], set())

    def is_bundled(self, name: str) -> bool:
        """Return whether the distribution is a plugin, or was installed from a path or a URL.

        An index may have an unrelated package of its name, or of a name that it requires.
        """
        if name in self.partita_dependencies:
            return False
        distribution = metadata.distribution(name)
        is_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
        return (
            name in self._plugins
            or (distribution.origin is not None and not is_conda)
            or not self._plugins.isdisjoint(iter_dependencies(name))
        )

    def copy_distribution(self, name: str, directory: Path) -> None:
        """Copy the distribution's modules, data and entry points into `directory`."""
        distribution = metadata.distribution(name)
        is_editable = getattr(getattr(distribution.origin, "dir_info", None), "editable", False)
        if is_editable or not distribution.files:
            for package in (key for key, names in self._names.items() if name in names):
                _copy_package(package, directory)
        else:
            for file in distribution.files:
                is_metadata = file.parts[0].endswith(".dist-info") and "licenses" not in file.parts
                if not is_metadata and {"..", "__pycache__"}.isdisjoint(file.parts):
                    copy_file(Path(file.locate()), directory / file)
        info_directory = directory / f"{name.replace('-', '_')}-{distribution.version}.dist-info"
        info_directory.mkdir(parents=True, exist_ok=True)
        for file_name in ("METADATA", "entry_points.txt"):
            if text := distribution.read_text(file_name):
                (info_directory / file_name).write_text(text, encoding="utf-8")


def iter_dependencies(name: str, *, with_extras: bool = False) -> Iterator[str]:
    """Yield the normalized names of the distributions that `name` requires."""
    for requirement in map(Requirement, metadata.requires(name) or []):
        if with_extras or not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield canonicalize_name(requirement.name)


def format_pin(name: str) -> str:
    """Return a requirement of the installed version, without a local label such as +cpu."""
    return f"{name}=={Version(metadata.version(name)).public}"


def copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _copy_package(package: str, directory: Path) -> None:
    if not (spec := find_spec(package)):
        return
    if spec.submodule_search_locations is None and spec.origin:
        copy_file(Path(spec.origin), directory / Path(spec.origin).name)
    for location in spec.submodule_search_locations or []:
        shutil.copytree(location, directory / package, ignore=_IGNORED_FILES, dirs_exist_ok=True)
