"""Executes jobs in parallel, tracks each as one run, and skips those that are already stored.

Workers compute records. Only this process writes to the store, through an outbox on disk, so a
received result survives Ctrl-C, `kill -9` and a server outage.
"""

import queue
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

from joblib import cpu_count

from partita.study.execution import JobFailure, JobOutcome
from partita.study.identity import get_library_digest
from partita.study.job_progress import ProgressDisplay
from partita.study.pools import JOBS_PER_WORKER, DaskPool, LocalPool
from partita.study.serialization import JobPickler
from partita.study.study_file import MAX_SECONDS
from partita.study.worker_job import WorkerJob
from partita.tracking import schema
from partita.tracking.mlflow_context import Destination
from partita.tracking.outbox import Outbox
from partita.tracking.record import OutboxRecord
from partita.tracking.store import (
    StoredRun,
    TrackedExperiment,
    check_experiment_name,
    translate_store_errors,
)
from partita.tracking.store_uri import resolve_tracking_uri
from partita.tracking.stored_study import select_runs_by_key
from partita.tracking.study_summary import collect_other_users_keys
from partita.tracking.writer import OutboxWriter
from partita_core.errors import InputError
from partita_core.method import require_count

_SHUTDOWN_TIMEOUT_SECONDS = 10  # After Ctrl-C. Unsent records remain in the outbox.
_POLL_SECONDS = 5  # Workers may join a cluster at any time.
_MAX_LOGGED_FAILURES = 10


class JobRunner:
    """A context manager that owns a worker pool and the writer of the experiment `name`.

    `on_open` is called with the experiment once the store is open.
    """

    def __init__(
        self,
        name: str,
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
        time_limit: float | None = None,
        uri: str | None = None,
        quiet: bool = False,
        on_open: Callable[[TrackedExperiment], None] | None = None,
    ) -> None:
        check_experiment_name(name)
        require_count("jobs", jobs, 1, None)
        if time_limit is not None and not 0 < time_limit <= MAX_SECONDS:
            raise InputError(
                f"time_limit must be above 0 and at most {MAX_SECONDS:,} s, not {time_limit}."
            )
        if jobs is not None and scheduler is not None:
            raise InputError(
                "jobs and scheduler are mutually exclusive: a cluster has its own size."
            )
        self._name, self._uri, self._on_open = name, resolve_tracking_uri(uri), on_open
        self._process_count, self._scheduler, self._time_limit = jobs, scheduler, time_limit
        self._display = ProgressDisplay(quiet)
        self.pickler = JobPickler()
        self._failure_count = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._pool = (
                LocalPool(self._process_count or cpu_count())
                if self._scheduler is None
                else DaskPool(self._scheduler)
            )
            stack.callback(self._pool.close)
            outbox = self._lock_outbox(stack)
            self._writer = OutboxWriter(
                Destination(self._name), outbox, self.log_message, self._on_open
            )
            self._writer.start()
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._exit_stack:
            self._pool.close()
            if unsent_count := self._writer.close(_SHUTDOWN_TIMEOUT_SECONDS):
                self.log_message(
                    f"{unsent_count} results remain in the outbox. The next run here stores them."
                )

    def log_message(self, text: str) -> None:
        self._display.log_message(text)

    @property
    def experiment(self) -> TrackedExperiment:
        return self._writer.flush()

    @property
    def stored_runs(self) -> dict[str, StoredRun]:
        """The finished run of each key, or otherwise its latest failed run."""
        return select_runs_by_key(list(reversed(self._writer.runs.values())))

    def run(self, jobs: Sequence[WorkerJob], title: str = "Runs") -> dict[str, StoredRun]:
        """Run the jobs that have no finished run, store their records and return `stored_runs`."""
        finished_keys = {
            key for key, run in self.stored_runs.items() if run.status == schema.RunStatus.FINISHED
        }
        pending = deque({job.key: job for job in jobs if job.key not in finished_keys}.values())
        if jobs:
            suffix = f", {len(jobs) - len(pending)} already done" * (len(pending) < len(jobs))
            self.log_message(f"{title}: {len(pending)} to do{suffix}.")
        if pending:
            self._run_with_retries(pending, title, self._store_outcome)
        self._discard_obsolete_runs()
        return self.stored_runs

    def evaluate(self, jobs: Iterable[WorkerJob], title: str) -> dict[str, JobOutcome]:
        """Run `jobs` and return their outcomes by key. Nothing is stored."""
        outcomes: dict[str, JobOutcome] = {}
        if pending := deque(jobs):
            self._run_with_retries(
                pending, title, lambda job, outcome: outcomes.update({job.key: outcome})
            )
        return outcomes

    def restart_children(self) -> None:
        """Make later jobs run in new child processes."""
        self._pool.restart_children()

    def mark_current(self, keys: Collection[str]) -> None:
        """Retire the runs that no user's study includes, and restore those that one does.

        Call it before `run`, since MLflow rejects updates of a retired run.
        """
        if not self.stored_runs:  # Computing need not wait for a new store to be created.
            return
        with translate_store_errors(self._uri):
            current = {*keys, *collect_other_users_keys(self.experiment)}
        self.update_runs(
            OutboxRecord(
                "", tags={schema.CURRENT_TAG: "true" if key in current else "false"}, amends=run.id
            )
            for key, run in self.stored_runs.items()
            if (run.tags.get(schema.CURRENT_TAG), run.is_deleted)
            != (("true", False) if key in current else ("false", True))
        )

    def update_runs(self, records: Iterable[OutboxRecord]) -> None:
        """Write `records`, which update existing runs, and wait until they are stored."""
        for record in records:
            self._writer.put(record)
        self._writer.flush()

    def _lock_outbox(self, stack: ExitStack) -> Outbox:
        outbox = Outbox(self._uri, self._name, "study")
        try:
            stack.enter_context(outbox.lock(wait=False))
        except TimeoutError:
            self.log_message(
                f"Another process is running {self._name!r} here. Waiting for it to end."
            )
            stack.enter_context(outbox.lock())
        except OSError as error:
            raise InputError(
                f"Cannot keep results in {outbox.directory}: {error.strerror}."
            ) from None
        return outbox

    def _run_with_retries(
        self,
        pending: deque[WorkerJob],
        title: str,
        on_outcome: Callable[[WorkerJob, JobOutcome], None],
    ) -> None:
        """Run the jobs and pass each outcome to `on_outcome`.

        Dask attributes a worker's death to every job that was assigned to it. Those jobs are
        retried one at a time, so that only a job that kills its workers fails.
        """
        retries: deque[WorkerJob] = deque()
        self._display.start(title, len(pending))
        try:
            for jobs, is_serial in ((pending, False), (retries, True)):
                for job, outcome, worker_count in self._execute_jobs(jobs, is_serial):
                    if isinstance(outcome, JobFailure) and outcome.worker_died and not is_serial:
                        retries.append(job)
                    else:
                        on_outcome(job, outcome)
                        self._display.advance(outcome.seconds, worker_count)
        finally:
            self._display.stop()

    def _execute_jobs(
        self, pending: deque[WorkerJob], is_serial: bool
    ) -> Iterator[tuple[WorkerJob, JobOutcome, int]]:
        """Yield each finished job with its outcome and the pool's current worker count."""
        if not pending:
            return
        submitted: dict[Any, WorkerJob] = {}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        worker_count, poll_time = self._pool.worker_count, time.monotonic()
        if not worker_count:
            self.log_message("The cluster has no workers. Waiting for one to join.")
        while pending or submitted:
            if time.monotonic() - poll_time > _POLL_SECONDS:
                worker_count, poll_time = self._pool.worker_count, time.monotonic()
            max_submitted = 1 if is_serial else JOBS_PER_WORKER * max(worker_count, 1)
            while pending and len(submitted) < max_submitted:
                job = pending.popleft()
                future = self._pool.submit(*self.pickler.pickle_job(job), self._time_limit)
                submitted[future] = job
                future.add_done_callback(finished.put)
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            yield submitted.pop(future), self._pool.get_outcome(future), worker_count

    def _store_outcome(self, job: WorkerJob, outcome: JobOutcome) -> None:
        if isinstance(outcome, JobFailure):
            reason, details, seconds, _ = outcome
            record = replace(job.build_initial_record(), error=reason, seconds=seconds)
            if details:
                record.files[schema.TRACEBACK_FILE] = details.encode(errors="backslashreplace")
            self._failure_count += 1
            if self._failure_count <= _MAX_LOGGED_FAILURES:
                self.log_message(f"Failed: {record.name}: {reason:.300}")
        else:
            record = outcome.record
        if not record.amends:
            record.tags |= {schema.KEY_TAG: job.key, schema.CURRENT_TAG: "true"}
            record.tags[schema.LIBRARIES_TAG] = get_library_digest()
        self._writer.put(record)

    def _discard_obsolete_runs(self) -> None:
        """Discard failed runs that were retried, and runs whose write was interrupted."""
        experiment, runs = self.experiment, self._writer.runs
        current_ids = {run.id for run in self.stored_runs.values()}
        with translate_store_errors(self._uri):
            unfinished = {run.id: run for run in experiment.list_unfinished_runs()}
            for run in (unfinished | runs).values():
                if run.status == schema.RunStatus.RUNNING and experiment.belongs_to_other_user(run):
                    continue  # That user may still be writing it.
                is_summary = run.tags.get(schema.KIND_TAG) == schema.SUMMARY_KIND
                if run.id not in current_ids and (
                    schema.KEY_TAG in run.tags
                    or (is_summary and run.status == schema.RunStatus.RUNNING)
                ):
                    experiment.discard(run)
                    runs.pop(run.id, None)
