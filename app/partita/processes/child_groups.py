"""Groups of single-threaded child processes, which are reused and can be stopped together.

A group is identified by name, since a study's Dask tasks can share no other state on a worker.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from partita.processes.child_process import ChildFailure, ChildProcess

_THREAD_LIMITS = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}

_children: defaultdict[str, list[ChildProcess]] = defaultdict(list)
_busy_children: set[ChildProcess] = set()
_stopped_groups: set[str] = set()
_lock = threading.Lock()


@contextmanager
def acquire_child(group: str) -> Iterator[ChildProcess]:
    """Yield a child for the calling thread's exclusive use, adding one if all are busy."""
    with _lock:
        if group in _stopped_groups:
            raise ChildFailure("The child process was stopped.")
        if _busy_children.issuperset(_children[group]):
            _children[group].append(ChildProcess(_THREAD_LIMITS))
        child = next(member for member in _children[group] if member not in _busy_children)
        _busy_children.add(child)
    try:
        yield child
    finally:
        with _lock:
            _busy_children.remove(child)


def stop_group(group: str) -> None:
    """Kill the group's children, even during a call, and reject later calls."""
    with _lock:
        _stopped_groups.add(group)
    close_children(group)


def close_children(group: str) -> None:
    """Kill the group's current children. Unless it is stopped, later calls start new ones."""
    with _lock:
        children = _children.pop(group, [])
    for child in children:
        child.close()
