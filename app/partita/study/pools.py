"""Worker pools, which run jobs on local cores or on a Dask cluster.

Both have the same interface. `worker_count` is the number of concurrent jobs, `submit` returns a
future with `add_done_callback`, `get_outcome` reads a finished future, `restart_children` makes
later jobs run in new processes, and `close` stops all jobs.
"""

import json
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import Any

lazy from distributed import Client, KilledWorker

from partita.processes import child_groups
from partita.study import module_origins
from partita.study.execution import JobFailure, JobOutcome, execute_job
from partita.study.serialization import SharedPickle
from partita_core.errors import InputError
lazy from partita.study.scheduler_plugin import StopChildrenOnDisconnect

JOBS_PER_WORKER = 4  # Bounds memory while keeping every worker busy.

_RESUME_HINT = "Finished runs are stored. Run the study again to resume."
_WORKER_MODULES = [__name__, "partita.study.run_config"]
_TLS_HINT = (
    "\nTLS needs certificates in Dask's configuration: distributed.comm.tls.ca-file, "
    "distributed.comm.tls.client.cert and distributed.comm.tls.client.key."
)


class LocalPool:
    """Runs one thread per child process. Unlike a local Dask cluster, it opens no port."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count, self._group = worker_count, uuid.uuid4().hex
        self._threads = ThreadPoolExecutor(worker_count, thread_name_prefix="partita-job")

    def submit(self, job: bytes, shared: list[SharedPickle], time_limit: float | None) -> Any:
        return self._threads.submit(execute_job, self._group, job, time_limit, *shared)

    def get_outcome(self, future: Any) -> JobOutcome:
        outcome: JobOutcome = future.result()
        return outcome

    def restart_children(self) -> None:
        child_groups.close_children(self._group)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        child_groups.stop_group(self._group)


class DaskPool:
    """A client of an existing Dask cluster. Each worker thread runs one job at a time."""

    def __init__(self, address: str, recovery_hint: str = _RESUME_HINT) -> None:
        self._address, self._group = address, uuid.uuid4().hex
        self._recovery_hint = recovery_hint
        self._shared_futures: dict[str, Any] = {}
        self._digests: dict[str, str] = {}
        try:
            self._client = Client(address, set_as_default=False, timeout=10)
        except Exception as error:  # Each transport has its own exception types.
            message = f"Cannot reach the Dask scheduler {address}: {error}"
            if str(address).startswith(("tls://", "wss://")):
                message += _TLS_HINT
            raise InputError(message) from None
        try:
            self._require_equal_sources()
            try:
                self._client.register_plugin(StopChildrenOnDisconnect(self._client.id, self._group))
            except Exception as error:
                raise InputError(
                    f"The Dask scheduler {address} cannot run Partita ({error}). Install it there."
                ) from None
        except BaseException:
            self._client.close()
            raise

    @property
    def worker_count(self) -> int:
        try:
            return int(sum(self._client.nthreads().values()))
        except Exception as error:
            raise self._build_connection_error(error) from None

    def submit(self, job: bytes, shared: list[SharedPickle], time_limit: float | None) -> Any:
        key = f"partita_job-{uuid.uuid4().hex}"
        try:
            arguments = (
                self._serialize_digests(),
                self._group,
                job,
                time_limit,
                *map(self._submit_shared, shared),
            )
            return self._client.submit(_execute_checked, *arguments, key=key)
        except Exception as error:
            raise self._build_connection_error(error) from None

    def get_outcome(self, future: Any) -> JobOutcome:
        try:
            outcome: JobOutcome = future.result()
        except KilledWorker:
            return JobFailure("Every Dask worker that was assigned the job died.", worker_died=True)
        except Exception as error:
            if future.status != "error":
                raise self._build_connection_error(error) from None
            self._require_equal_sources()  # A worker that joined later may have other sources.
            return JobFailure(
                f"A Dask worker could not run the job: {type(error).__name__}: {error}"
            )
        return outcome

    def restart_children(self) -> None:
        try:
            self._client.run(child_groups.close_children, self._group, on_error="ignore")
        except Exception as error:
            raise self._build_connection_error(error) from None

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(Exception):  # The cluster may be unreachable. Idle children time out.
                self._client.run(child_groups.stop_group, self._group, on_error="ignore")
        self._client.close()

    def _submit_shared(self, shared: SharedPickle) -> Any:
        """Return a future of `shared`. Unlike scattered data, a task survives a worker's death."""
        # Dask also fails this task, and all that depend on it, if its workers keep dying.
        if (
            shared.key not in self._shared_futures
            or self._shared_futures[shared.key].status == "error"
        ):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                key = f"partita_shared-{uuid.uuid4().hex}"
                self._shared_futures[shared.key] = self._client.submit(
                    SharedPickle, *shared, key=key
                )
        return self._shared_futures[shared.key]

    def _serialize_digests(self) -> str:
        """Return the digest of each module that results depend on so far, as JSON."""
        for name in sorted(
            {*module_origins.digested_modules, *_WORKER_MODULES} - self._digests.keys()
        ):
            self._digests[name] = module_origins.compute_module_digest(name)
        return json.dumps(self._digests)

    def _require_equal_sources(self) -> None:
        """Raise `InputError` if a worker's sources differ from those in the run identities."""
        try:
            mismatches = self._client.run(
                _find_mismatched_modules, self._serialize_digests(), self._group
            )
        except Exception as error:
            raise InputError(
                f"The workers of {self._address} cannot run Partita ({error}). Install it there."
            ) from None
        for worker, modules in mismatches.items():
            if modules:
                raise InputError(
                    f"The Dask worker {worker} lacks {modules[0]}, or has another version of it. "
                    "Install the same Partita and plugin packages as here."
                )

    def _build_connection_error(self, error: Exception) -> InputError:
        return InputError(
            f"Lost the Dask scheduler {self._address} ({type(error).__name__}). "
            f"{self._recovery_hint}"
        )


def _execute_checked(digests_json: str, group: str, *arguments: Any) -> JobOutcome:
    """Check this worker's sources and run the job, since workers may join at any time."""
    if modules := _find_mismatched_modules(digests_json, group):
        raise ImportError(f"The worker lacks {modules[0]}, or has another version of it.")
    return execute_job(group, *arguments)


@lru_cache(maxsize=8)
def _find_mismatched_modules(digests_json: str, group: str) -> list[str]:
    """Return the modules whose digests differ here. `group` limits the cache to one study."""
    expected = json.loads(digests_json)
    return [
        name for name in expected if module_origins.compute_module_digest(name) != expected[name]
    ]
