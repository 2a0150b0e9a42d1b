"""Parallel kernel compilation, which shortens the first run after installation.

A plugin lists its kernels in order of use. The run compiles from the start of the list, and child
processes from its end. They share Numba's on-disk cache, so a failed child only costs time.
"""

import gc
import importlib
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import types
from numba.core import event

from partita.processes.child_process import ChildFailure, ChildProcess
from partita_core.objective import Objective
from partita_numerics.kernel_cache import is_cache_missing
from partita_numerics.threads import get_thread_count
from partita_registry.registry import registry

_MAX_CHILD_PROCESSES = 3  # Each needs about a second to start, so more give little speedup.

CompilationCallback = Callable[[str | None, tuple[int, int] | None], None]
"""Receives the compiling kernel's name or None, and the (compiled, listed) kernel counts."""

_listed_signatures: list[str] = []
_compiled_signatures: set[str] = set()


def precompile_kernels(objective: Objective) -> None:
    """Start compiling the kernels that a plugin lists for `objective`, in child processes."""
    if kernel_list := registry.get_kernel_list(objective):
        _start_compiler_processes(kernel_list)


@cache
def _start_compiler_processes(kernel_list: Path) -> None:
    """Start the child processes, once per process, if the first listed kernel is not cached."""
    lines = kernel_list.read_text().splitlines()
    lines = [line for line in lines if not line.startswith("#")]
    if not lines or not is_cache_missing(*_parse_signature(lines[0])):
        return
    _listed_signatures[:], pending = lines, reversed(lines)
    for _ in range(min(get_thread_count() - 1, _MAX_CHILD_PROCESSES)):
        threading.Thread(target=_run_compiler_process, args=[pending], daemon=True).start()


def _run_compiler_process(pending: Iterator[str]) -> None:
    with closing(ChildProcess()) as child, suppress(ChildFailure, OSError):
        child.call(_initialize_child)
        for line in pending:
            child.call(_compile_signature, line)
            _compiled_signatures.add(line)


def _initialize_child() -> None:
    logging.getLogger("partita").setLevel(logging.ERROR)  # The parent logs the notice.
    gc.disable()  # Garbage collection takes a tenth of the time, and the process is short-lived.
    if hasattr(os, "nice"):
        os.nice(10)


def _compile_signature(line: str) -> None:
    kernel, signature = _parse_signature(line)
    kernel.compile(signature)


def format_signature(kernel: Any, signature: tuple[Any, ...]) -> str:
    """Return a line such as `package.module.name float64:2:C:read-only int64`. + joins a tuple."""

    def format_type(numba_type: Any) -> str:
        if isinstance(numba_type, types.BaseAnonymousTuple):
            return "+".join(map(format_type, numba_type))
        if not isinstance(numba_type, types.Array):
            return str(numba_type)
        return f"{numba_type.dtype}:{numba_type.ndim}:{numba_type.layout}" + ":read-only" * (
            not numba_type.mutable
        )

    return " ".join([f"{kernel.__module__}.{kernel.__name__}", *map(format_type, signature)])


def _parse_signature(line: str) -> tuple[Any, tuple[Any, ...]]:
    """Return the kernel and the argument types of a line from `format_signature`."""

    def parse_type(name: str, ndim: str = "", layout: str = "", read_only: str = "") -> Any:
        scalar = types.boolean if name == "bool" else getattr(types, name)
        return types.Array(scalar, int(ndim), layout, bool(read_only)) if ndim else scalar

    def parse_argument(text: str) -> Any:
        numba_types = [parse_type(*token.split(":")) for token in text.split("+")]
        return types.Tuple(numba_types) if len(numba_types) > 1 else numba_types[0]

    path, *arguments = line.split()
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name), tuple(map(parse_argument, arguments))


class _CompilationListener(event.Listener):  # type: ignore[misc]
    def __init__(self, callback: CompilationCallback) -> None:
        self._callback, self._depth = callback, 0  # Numba compiles on one thread at a time.

    def on_start(self, compilation: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            kernel = compilation.data["dispatcher"]
            line = format_signature(kernel, compilation.data["args"])
            # The list index would be wrong here, because the order of use depends on the data.
            count = len(_compiled_signatures - {line}), len(_listed_signatures)
            self._callback(kernel.__name__, count if line in _listed_signatures else None)

    def on_end(self, compilation: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            line = format_signature(compilation.data["dispatcher"], compilation.data["args"])
            if line in _listed_signatures:
                _compiled_signatures.add(line)
            self._callback(None, None)


@contextmanager
def monitor_compilation(callback: CompilationCallback) -> Iterator[None]:
    """Call `callback` whenever a top-level compilation starts or ends within the context."""
    with event.install_listener("numba:compile", _CompilationListener(callback)):
        yield
