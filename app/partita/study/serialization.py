"""Pickles jobs, and separately the datasets and components that many jobs share."""

import hashlib
import io
import pickle
import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from types import FunctionType, LazyImportType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from partita.study import lazy_imports
from partita.study.module_origins import is_user_module
from partita.study.shared_table import SharedTable
from partita.study.worker_job import WorkerJob
from partita_core.component import Component
from partita_core.errors import InputError


class SharedPickle(NamedTuple):
    """A pickled dataset or component, keyed by the digest of its content."""

    key: str
    content: bytes


class JobPickler:
    """Pickles user modules by value, so that workers need no shared file system."""

    def __init__(self) -> None:
        self._shared: dict[int, tuple[object, SharedPickle]] = {}

    def pickle_job(self, job: object) -> tuple[bytes, list[SharedPickle]]:
        """Return the job's pickle and the shared pickles that it references by key.

        Those are its datasets and components, and any value that was passed to `pickle_shared`.
        """
        referenced: dict[str, SharedPickle] = {}

        def get_shared_key(value: object) -> str | None:
            is_shared = type(value) is SharedTable or Component in type(value).__mro__
            if is_shared or id(value) in self._shared:
                shared = self.pickle_shared(value)
                return referenced.setdefault(shared.key, shared).key
            return None

        return _serialize(job, get_shared_key), list(referenced.values())

    def pickle_shared(self, value: Any) -> SharedPickle:
        """Return the cached pickle of a dataset or component, or raise `InputError`."""
        if id(value) not in self._shared:
            try:
                content = _serialize(value, lambda _: None)
            except Exception as error:
                raise InputError(
                    f"{value.name} cannot be sent to a worker: {error}. "
                    "Create unpicklable objects inside the function that uses them."
                ) from None
            key = hashlib.sha256(content).hexdigest()
            self._shared[id(value)] = value, SharedPickle(key, content)
        return self._shared[id(value)][1]


def unpickle_job(content: bytes, shared_objects: dict[str, Any]) -> WorkerJob:
    """Return the job, with each shared key replaced by its object."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: str) -> Any:
            return shared_objects[key]

    job: WorkerJob = Unpickler(io.BytesIO(content)).load()
    return job


def _serialize(value: object, get_shared_key: Callable[[object], str | None]) -> bytes:
    with ExitStack() as registrations:
        _Pickler(buffer := io.BytesIO(), get_shared_key, registrations).dump(value)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(
        self,
        file: io.BytesIO,
        get_shared_key: Callable[[object], str | None],
        registrations: ExitStack,
    ) -> None:
        self._get_shared_key, self._registrations = get_shared_key, registrations
        super().__init__(file)

    def persistent_id(self, value: object) -> str | None:
        return self._get_shared_key(value)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, LazyImportType):  # Its import has failed, so defer it to the worker.
            return lazy_imports.create_lazy_import, (lazy_imports.get_import_name(value),)
        if isinstance(value, ModuleType):
            if value.__name__ == "deap.creator":  # Scripts add their own classes to this module.
                classes = [c for c in vars(value).values() if isinstance(c, value.MetaCreator)]
                return _import_deap_creator, (classes,)
            if is_user_module(value.__name__):
                lazy_imports.resolve_module_imports(value)
                self._register_by_value(value.__name__)
        elif isinstance(value, FunctionType | type) and is_user_module(str(value.__module__)):
            self._register_by_value(value.__module__)
        reduced = super().reducer_override(value)
        if isinstance(value, FunctionType) and reduced is not NotImplemented:
            lazy_imports.resolve_function_imports(value)
            return super().reducer_override(value)  # Again, with the resolved globals.
        return reduced

    def _register_by_value(self, module_name: str) -> None:
        """Register a module when it is reached, since a lazy import may have just loaded it."""
        module = sys.modules.get(module_name)
        is_registered = module_name in cloudpickle.list_registry_pickle_by_value()
        if getattr(module, "__name__", None) == module_name and not is_registered:
            cloudpickle.register_pickle_by_value(module)
            self._registrations.callback(cloudpickle.unregister_pickle_by_value, module)


def _import_deap_creator(classes: list[type]) -> ModuleType:
    """Return `deap.creator`, to which DEAP has added `classes` while unpickling them."""
    return import_module("deap.creator")
