"""Thread parallelism whose results do not depend on the number of threads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import Any

lazy from joblib import cpu_count
lazy from threadpoolctl import ThreadpoolController

_thread_state = threading.local()
_blas_limits: list[ExitStack] = []
_blas_limits_lock = threading.Lock()

thread_limiters: list[Callable[[], AbstractContextManager[None]]] = []
"""Context managers that limit libraries unknown to threadpoolctl to one thread."""


@cache
def _count_cores() -> int:
    return int(cpu_count())


def get_thread_count() -> int:
    """Return 1 in a worker thread, else OMP_NUM_THREADS if set, else the usable core count."""
    if getattr(_thread_state, "is_worker", False):
        return 1
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(setting)) if setting.isdecimal() else _count_cores()


@cache
def _get_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_count_cores(), thread_name_prefix="partita")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_pool.cache_clear)


def map_in_threads[ItemT, ResultT](
    function: Callable[[ItemT], ResultT], items: Sequence[ItemT], *, serial: bool = False
) -> list[ResultT]:
    """Return `function(item)` for each item, in order. The calling thread is one of the workers."""
    thread_count = min(get_thread_count(), len(items))
    if serial or thread_count <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))

    def run_worker() -> None:
        _thread_state.is_worker = True
        try:
            for index in pending:
                results[index] = function(items[index])
        finally:
            _thread_state.is_worker = False
            for _ in pending:  # Drain the queue, so that an error or Ctrl-C stops all workers.
                pass

    futures = [_get_pool().submit(run_worker) for _ in range(thread_count - 1)]
    try:
        run_worker()
    except BaseException:
        wait(futures)
        raise
    for future in futures:
        if not future.cancel():
            future.result()
    return results


def split_range(count: int, max_slices: int) -> list[slice]:
    """Split `range(count)` into at most `max_slices` slices of nearly equal length."""
    max_slices = max(1, min(max_slices, count))
    bounds = (count * i // max_slices for i in range(max_slices + 1))
    return [slice(start, stop) for start, stop in pairwise(bounds)]


@cache
def _get_threadpool_controller(for_training: bool) -> Any:
    if for_training:
        import_module("sklearn")  # Loads the BLAS and OpenMP libraries that components use.
    return ThreadpoolController()


@contextmanager
def limit_library_threads(*, for_training: bool = True) -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread, because their rounding depends on the thread count.

    OpenMP's limit is per thread. BLAS's is per process, so the last context to exit restores it.
    """
    controller = _get_threadpool_controller(for_training)
    with _blas_limits_lock:
        # Only as a context manager does the limiter let other threads set a limit afterwards.
        _blas_limits.append(blas_limit := ExitStack())
        blas_limit.enter_context(controller.select(user_api="blas").limit(limits=1))
    try:
        with ExitStack() as limits:
            for limit in thread_limiters:  # First, so that they read OpenMP's original setting.
                limits.enter_context(limit())
            limits.enter_context(controller.select(user_api="openmp").limit(limits=1))
            yield
    finally:
        with _blas_limits_lock:
            _blas_limits.pop().close()
