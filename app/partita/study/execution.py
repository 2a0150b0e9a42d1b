"""Runs a pickled job in a child process, locally or on a Dask worker.

A child runs one job at a time, so a timeout or a crash fails only that job. Children cache the
datasets and components that they receive, with everything derived from them.
"""

import pickle
import time
from importlib import import_module
from typing import Any, NamedTuple

from partita.processes.child_groups import acquire_child
from partita.processes.child_process import ChildFailure, ChildTimeout
from partita.study.serialization import SharedPickle, unpickle_job
lazy from partita.fitting.clock import clock

_MAX_CACHE_BYTES = 256 * 2**20  # Above this, a child evicts what its job does not use.


class JobSuccess(NamedTuple):
    record: Any
    """The result of the job's `run`: for a `WorkerJob`, an `OutboxRecord`."""
    seconds: float
    """Excludes process start-up and kernel compilation."""


class JobFailure(NamedTuple):
    reason: str
    details: str = ""
    seconds: float = 0.0
    worker_died: bool = False
    """Whether its Dask workers died, which any job assigned to them may have caused."""


JobOutcome = JobSuccess | JobFailure


def execute_job(
    group: str, job: bytes, time_limit: float | None, *shared: SharedPickle
) -> JobOutcome:
    """Run the pickled `job` in a child of `group` and return its outcome. Thread-safe."""
    start_time, keys = time.perf_counter(), {item.key for item in shared}
    try:
        with acquire_child(group) as child:
            while isinstance(reply := child.call(_run_job, job, keys, time_limit), set):
                child.call(_cache_shared, [item for item in shared if item.key in reply])
            return reply
    except ChildFailure as failure:
        reason = str(failure)
        if isinstance(failure, ChildTimeout):
            reason = f"The run exceeded time_limit={time_limit:g} s."
        return JobFailure(reason, failure.details, time.perf_counter() - start_time)


# The following runs in the child processes.

_cached_objects: dict[str, Any] = {}
_cached_sizes: dict[str, int] = {}


def _cache_shared(shared: list[SharedPickle]) -> None:
    for key, content in shared:
        _cached_objects[key], _cached_sizes[key] = pickle.loads(content), len(content)


def _run_job(content: bytes, keys: set[str], time_limit: float | None) -> JobSuccess | set[str]:
    """Run the job, or return those of its shared `keys` that are not cached yet."""
    # Nearly every job uses these modules, and their import must not count toward its time.
    import_module("sklearn.cluster")
    import_module("sklearn.metrics")

    if sum(_cached_sizes.values()) > _MAX_CACHE_BYTES:
        for key in _cached_objects.keys() - keys:
            del _cached_objects[key], _cached_sizes[key]
    if missing_keys := keys - _cached_objects.keys():
        return missing_keys
    job, start_time = unpickle_job(content, _cached_objects), clock.now()
    clock.set_timeout(time_limit)
    try:
        return JobSuccess(job.run(), clock.now() - start_time)
    finally:
        clock.set_timeout(None)
