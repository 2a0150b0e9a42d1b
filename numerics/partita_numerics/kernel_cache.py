"""An on-disk cache of compiled kernels, and the only user of Numba's private cache API.

Numba chooses the directory and serializes the code. Its cache index is replaced for two reasons.
It tracks only the kernel's own file, although helpers and constants from other files are compiled
in. And it numbers signatures without a lock, so that concurrent processes can store one
signature's code under another's number.
"""

import hashlib
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from partita_numerics.source_digests import ModuleSource, compute_source_digest, read_module_source


def enable_cache(dispatcher: Any) -> None:
    """Cache the compiled code of a Numba `dispatcher`, if a cache directory is writable."""
    with suppress(RuntimeError):
        dispatcher._cache = _KernelCache(dispatcher.py_func)


def is_cache_missing(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Return whether a call with `signature` would compile the kernel and then cache it."""
    kernel_cache = dispatcher._cache
    if signature in dispatcher.overloads or not isinstance(kernel_cache, _KernelCache):
        return False
    return not kernel_cache.contains(signature, dispatcher.targetctx.codegen())


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """A function cache. Like Numba's, it raises RuntimeError if no directory is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba's own stamp is not memoized, so it detects a reloaded module.
        own_stamp = self._impl.locator.get_source_stamp()
        stamp = numba.__version__, own_stamp, get_kernel_source_digest(function.__module__)
        self._cache_file = _CacheFiles(Path(self.cache_path), self._impl.filename_base, stamp)

    def contains(self, signature: tuple[Any, ...], codegen: Any) -> bool:
        return self._cache_file.load(self._index_key(signature, codegen)) is not None


class _CacheFiles:
    """One file per signature and processor, which stores its key and is replaced atomically."""

    def __init__(self, directory: Path, stem: str, stamp: object) -> None:
        self._directory, self._stem, self._stamp = directory, stem, stamp

    def load(self, key: Any) -> Any:
        ignore_read_errors = suppress(OSError, EOFError, pickle.UnpicklingError)
        with ignore_read_errors, self._get_path(key).open("rb") as file:
            if pickle.load(file) == self._stamp and pickle.load(file) == key:
                return pickle.load(file)
        return None

    def save(self, key: Any, compiled: Any) -> None:
        temporary_path = self._directory / f"{uuid.uuid4().hex}.tmp"
        try:
            temporary_path.write_bytes(b"".join(map(dumps, (self._stamp, key, compiled))))
            temporary_path.replace(self._get_path(key))
        except OSError:  # With a full disk, the next process compiles again.
            temporary_path.unlink(missing_ok=True)

    def flush(self) -> None:
        for path in self._directory.glob(f"{self._stem}.*.nbc"):
            path.unlink(missing_ok=True)

    def _get_path(self, key: Any) -> Path:
        signature, processor, _ = key
        name = hashlib.sha256(repr((signature, processor)).encode()).hexdigest()[:16]
        return self._directory / f"{self._stem}.{name}.nbc"


@cache
def get_kernel_source_digest(module_name: str) -> str:
    """Return a digest of the module and its imports from its own package and from Partita's.

    Each file is read once, so that the digest describes the code in memory even after an upgrade
    on disk.
    """
    own_package = module_name.partition(".")[0]

    def read_included_source(name: str) -> ModuleSource | None:
        package = name.partition(".")[0]
        is_included = package == own_package or package.startswith("partita_")
        return _read_source_once(name) if is_included else None

    return compute_source_digest(module_name, read_included_source)


_read_source_once = cache(read_module_source)
