"""Sends the records of an outbox to the store, with retries."""

import threading
import time
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

lazy from mlflow.exceptions import MlflowException

from partita.tracking.connection import close_connections, store_may_exist
from partita.tracking.mlflow_context import Destination
from partita.tracking.mlflow_settings import silence_mlflow
from partita.tracking.outbox import Outbox
from partita.tracking.record import OutboxRecord
from partita.tracking.store import (
    ExperimentDeletedError,
    StoredRun,
    TrackedExperiment,
    create_store_error,
    format_root_cause,
    translate_store_errors,
)
from partita.tracking.store_uri import redact_uri
from partita_core.errors import InputError

OUTAGE_TIMEOUT_SECONDS = 120.0  # How long `flush` waits for an unavailable store.
_RETRY_INTERVAL_SECONDS = 1.0
_PERMANENT_ERROR_CODES = (None, "INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST")


class OutboxWriter:
    """Sends an outbox's records to the store. The caller must hold the outbox's lock.

    `send` makes one pass, for a single fit. After `start`, a background thread sends records as
    they arrive and retries during outages, for a study. `on_open` is called once the store is
    open, before any record is written.
    """

    def __init__(
        self,
        destination: Destination,
        outbox: Outbox,
        log_message: Callable[[str], None],
        on_open: Callable[[TrackedExperiment], None] | None = None,
    ) -> None:
        self._destination, self._outbox, self._log_message, self._on_open = (
            destination,
            outbox,
            log_message,
            on_open,
        )
        self.runs: dict[str, StoredRun] = {}
        """The written runs by ID, oldest first. After `start`, also the experiment's others."""
        self._experiment: TrackedExperiment | None = None
        self._thread = threading.Thread(target=self._run_thread, daemon=True)
        self._state_changed = threading.Condition()
        self._error_message: str | None = None
        self._fatal_error: BaseException | None = None
        self._is_idle = self._is_stopping = False
        self._last_success_time = time.monotonic()

    def open(self) -> TrackedExperiment:
        """Return the experiment, which is opened on the first call."""
        if self._experiment is None:
            experiment = TrackedExperiment(
                self._destination.name, self._outbox.uri, self._destination.id
            )
            if self._on_open:
                self._on_open(experiment)
            self._experiment = experiment
        return self._experiment

    def send(self) -> None:
        """Write all pending records. Failed ones stay queued, and the last error is raised."""
        experiment, last_error = self.open(), None
        for path in self._outbox.list_pending():
            if self._is_stopping:
                return
            try:
                self._write_record(path, experiment)
            except Exception as error:
                last_error = error
                experiment.check_active()  # Also raises if the store is unreachable.
        if last_error:
            raise last_error

    def start(self) -> None:
        """Send the pending records, load the resumable runs and start the background thread."""
        # A store that does not exist has nothing to resume, so it is created in the background.
        if store_may_exist(self._outbox.uri) or self._outbox.list_pending():
            with translate_store_errors(self._outbox.uri):
                self.send()
                self.runs = {run.id: run for run in reversed(self.open().list_resumable_runs())}
        self._thread.start()

    def put(self, record: OutboxRecord) -> None:
        """Queue `record` for the background thread."""
        try:
            self._outbox.put(record)
        except OSError as error:
            raise InputError(
                f"Cannot keep results in {self._outbox.directory}: {error.strerror}. "
                "Finished runs are stored. Run the command again to resume."
            ) from None
        with self._state_changed:
            self._is_idle = False
            self._state_changed.notify_all()
        if self._fatal_error:
            raise self._fatal_error

    def flush(self) -> TrackedExperiment:
        """Block until the outbox is empty, and return the experiment."""
        self._last_success_time = time.monotonic()
        with self._state_changed:
            while not self._state_changed.wait_for(lambda: self._is_idle, _RETRY_INTERVAL_SECONDS):
                if self._fatal_error:
                    raise self._fatal_error
                if (
                    self._error_message
                    and time.monotonic() - self._last_success_time > OUTAGE_TIMEOUT_SECONDS
                ):
                    raise create_store_error(self._outbox.uri, self._error_message)
        with translate_store_errors(self._outbox.uri):
            self.open().check_active()
        return self.open()

    def close(self, timeout: float) -> int:
        """Keep sending for up to `timeout` seconds, stop, and return the pending record count."""
        with self._state_changed:
            self._state_changed.wait_for(lambda: self._is_idle or self._error_message, timeout)
            self._is_stopping = True
            self._state_changed.notify_all()
        self._thread.join(timeout)
        close_connections(self._outbox.uri)
        return len(self._outbox.list_pending())

    def _write_record(self, path: Path, experiment: TrackedExperiment) -> None:
        attempted_path = self._outbox.mark_attempted(path)
        try:
            record = OutboxRecord.load(attempted_path)
            record_destination = record.experiment, record.experiment_id
            if record.experiment and record_destination != (
                self._destination.name,
                self._destination.id,
            ):
                experiment = TrackedExperiment(
                    record.experiment, experiment.uri, record.experiment_id
                )
            run = experiment.write(record, retry=attempted_path == path)
        except (zipfile.BadZipFile, MlflowException) as error:
            if getattr(error, "error_code", None) not in _PERMANENT_ERROR_CODES:
                raise
            experiment.check_active()  # If it was deleted, the record is valid and stays queued.
            rejected_path = attempted_path.replace(attempted_path.with_suffix(".refused"))
            self._log_message(
                f"The MLflow store rejected a run: {error} Its record is at {rejected_path}."
            )
            return
        if record.amends and (previous := self.runs.get(run.id)):
            metrics, tags = previous.metrics | run.metrics, previous.tags | run.tags
            run = replace(previous, metrics=metrics, tags=tags, is_deleted=run.is_deleted)
        self.runs[run.id], self._last_success_time = run, time.monotonic()
        attempted_path.unlink()

    def _run_thread(self) -> None:
        """Run the send loop, and pass any error that ends it to `flush` and `put`."""
        try:
            with silence_mlflow():
                self._run_send_loop()
        except BaseException as error:
            with self._state_changed:
                self._fatal_error, self._error_message, self._is_idle = error, repr(error), False
                self._state_changed.notify_all()

    def _run_send_loop(self) -> None:
        while not self._is_stopping:
            try:
                self.send()
                if self._error_message is not None:
                    self._log_message("The MLflow store is available again.")
                self._error_message = None
            except ExperimentDeletedError:
                raise
            except Exception as error:
                if self._error_message is None:
                    self._log_message(
                        f"Cannot write to the MLflow store {redact_uri(self._outbox.uri)}: "
                        f"{format_root_cause(error)}\nResults wait on disk until it is available."
                    )
                self._error_message = format_root_cause(error)
            with self._state_changed:
                self._is_idle = self._error_message is None and not self._outbox.list_pending()
                self._state_changed.notify_all()
                if self._error_message is None:
                    self._state_changed.wait_for(lambda: self._is_stopping or not self._is_idle)
                else:
                    self._state_changed.wait_for(lambda: self._is_stopping, _RETRY_INTERVAL_SECONDS)
