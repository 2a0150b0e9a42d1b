"""Writes records to one MLflow experiment, and reads its runs back."""

import hashlib
import json
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

lazy from mlflow.entities import Dataset, DatasetInput, Experiment, Metric, Param, RunTag, ViewType
lazy from mlflow.exceptions import MlflowException

from partita.tracking import mlflow_context, mlmodel, schema, ui_view
from partita.tracking.artifacts import RunArtifacts
from partita.tracking.connection import connect
from partita.tracking.mlflow_settings import silence_mlflow
from partita.tracking.record import OutboxRecord
from partita.tracking.schema import RunStatus
from partita.tracking.store_uri import (
    get_artifact_root,
    get_project_relative_path,
    get_sqlite_path,
    redact_uri,
    resolve_tracking_uri,
)
from partita_core.errors import InputError

_PAGE_SIZE = 250
_MAX_PARAMETER_LENGTH = 6_000  # MLflow's limits
_MAX_TAG_LENGTH = 8_000
_MAX_COMMAND_TAG_LENGTH = 7_500  # The description tag holds the command and some Markdown.
_RETAINED_TAG_PREFIXES = ("partita.", mlflow_context.USER_TAG)


@dataclass(frozen=True, slots=True)
class StoredRun:
    """A run as read back from the store."""

    id: str
    status: str
    """A `RunStatus` value. Empty in the result of an update."""
    metrics: dict[str, float]
    tags: dict[str, str]
    """Only Partita's tags and `mlflow.user`."""
    artifact_uri: str
    is_deleted: bool = False
    """Whether the run is in MLflow's lifecycle stage `deleted`."""

    @property
    def is_retired(self) -> bool:
        """Whether no study includes the run any longer."""
        return self.tags.get(schema.CURRENT_TAG) == "false"


class ExperimentDeletedError(InputError):
    """The experiment was deleted while runs were being written to it."""


@contextmanager
def translate_store_errors(uri: str) -> Iterator[None]:
    """Silence MLflow, and re-raise any error as an `InputError` that names the store."""
    try:
        with silence_mlflow():
            yield
    except InputError:
        raise
    except Exception as error:
        cause = format_root_cause(error)
        if cause.startswith("No such revision"):  # Alembic's message for an unknown schema.
            cause = "a newer MLflow version created it. Upgrade MLflow to open it."
        raise create_store_error(uri, cause) from error


def create_store_error(uri: str, cause: str) -> InputError:
    return InputError(f"Cannot use the MLflow store {redact_uri(uri)}: {cause}")


def format_root_cause(error: BaseException) -> str:
    """Return the first line of the innermost exception in the chain of `error`."""
    while cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = cause
    return (str(error).strip().partition("\n")[0] or type(error).__name__)[:300]


def iterate_pages(search: Callable[..., Any]) -> Iterator[Any]:
    token = None
    while True:
        yield from (page := search(page_token=token))
        if not (token := page.token):
            return


def check_experiment_name(name: str) -> None:
    if not name.strip() or len(name) > 250 or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
        raise InputError(f"An experiment name must be 1 to 250 printable characters, got {name!r}.")


class TrackedExperiment:
    """An MLflow experiment that is opened, or created with its store, on construction.

    An active experiment with the ID `preferred_id` takes precedence over `name`.
    """

    def __init__(self, name: str, uri: str | None = None, preferred_id: str | None = None) -> None:
        self.name, self.uri = name, resolve_tracking_uri(uri)
        self.client = connect(self.uri)
        experiment = self._find_active(preferred_id) if preferred_id else None
        experiment = experiment or self.client.get_experiment_by_name(name) or self._create()
        self.name = experiment.name
        if experiment.lifecycle_stage != "active":
            # MLflow never frees a deleted experiment's name, so the old one is renamed.
            deleted_id = experiment.experiment_id
            self.client.restore_experiment(deleted_id)
            self.client.rename_experiment(deleted_id, f"{name} (deleted, {deleted_id})")
            self.client.delete_experiment(deleted_id)
            experiment = self._create()
        self.id: str = experiment.experiment_id
        self.initial_tags: dict[str, str] = experiment.tags
        self._color_order: list[str] = []

    def set_tags(self, tags: Mapping[str, str]) -> None:
        for name, value in tags.items():
            self.client.set_experiment_tag(self.id, name, value)

    def check_active(self) -> None:
        """Raise `ExperimentDeletedError` if the experiment was deleted after it was opened."""
        if self._find_active(self.id) is None:
            raise ExperimentDeletedError(
                f"The MLflow experiment {self.name!r} (ID {self.id}) was deleted from "
                f"{redact_uri(self.uri)} while it was in use. To keep its finished runs, run "
                f"`mlflow experiments restore --experiment-id {self.id}` before you repeat "
                "the command. Otherwise they are recomputed in a new experiment."
            )

    def _find_active(self, experiment_id: str) -> Experiment | None:
        try:
            experiment = self.client.get_experiment(experiment_id)
        except MlflowException as error:
            if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                return None
            raise
        return experiment if experiment.lifecycle_stage == "active" else None

    def _create(self) -> Experiment:
        location = None
        if path := get_sqlite_path(self.uri):  # MLflow's default is the working directory.
            digest = hashlib.sha256(self.name.encode()).hexdigest()[: schema.DIRECTORY_NAME_LENGTH]
            location = (get_artifact_root(path) / digest).as_uri()
        try:
            tags = ui_view.MODE_TAGS | ui_view.build_view_tags(is_study=False)
            experiment_id = self.client.create_experiment(self.name, location, tags)
        except MlflowException:
            if existing := self.client.get_experiment_by_name(self.name):  # Created concurrently.
                return existing
            raise
        return self.client.get_experiment(experiment_id)

    def write(self, record: OutboxRecord, *, retry: bool = False) -> StoredRun:
        """Write `record` and return its run. With `retry`, complete an earlier partial write."""
        if record.amends:
            return self._update_run(record.amends, record)
        record = _move_long_command_to_file(record)
        run = self._start_run(record, retry)
        files = record.files
        ui_tags = {ui_view.DESCRIPTION_TAG: ui_view.build_run_description(run.id, run.tags)}
        if schema.MODEL_FILE in files:
            files = files | mlmodel.build_mlmodel_files(
                tuple(record.columns), record.has_named_clusters
            )
            ui_tags[mlmodel.MODEL_HISTORY_TAG] = mlmodel.build_model_history(run.id, record.ended)
        self._log_batch(run.id, record, record.params, {k: v for k, v in ui_tags.items() if v})
        if "dataset" in record.params and schema.DATA_DIGEST_TAG in record.tags:
            self.client.log_inputs(run.id, [_build_dataset_input(record)])
        self.get_artifacts(run).write(files)
        # Set the status last, so that a FINISHED run is always complete.
        self.client.set_terminated(run.id, run.status, int(record.ended * 1000))
        return self._load_command(run)

    def _start_run(self, record: OutboxRecord, retry: bool) -> StoredRun:
        """Create the MLflow run, or find it on a retry. Return it as it will be once written."""
        # The UI lists tags in insertion order, so the command comes first.
        tags = {name: value for name, value in record.tags.items() if name == schema.COMMAND_TAG}
        tags[mlflow_context.USER_TAG] = mlflow_context.get_user_name()
        tags |= {schema.CURRENT_TAG: "true", **record.tags}
        tags |= {schema.SCHEMA_TAG: str(record.schema), schema.RECORD_TAG: record.id}
        if record.error is not None:
            tags[schema.ERROR_TAG] = record.error
        tags |= self._assign_color(record)
        tags = {name: _sanitize_text(value, _MAX_TAG_LENGTH) for name, value in tags.items()}
        if retry and (partial_run := next(self.search_runs({schema.RECORD_TAG: record.id}), None)):
            run_id, artifact_uri = partial_run.id, partial_run.artifact_uri
        else:
            start_time = int(record.ended * 1000) - int(record.seconds * 1000)
            info = self.client.create_run(self.id, start_time, tags, record.name[:250]).info
            run_id, artifact_uri = info.run_id, info.artifact_uri
        status = RunStatus.FINISHED if record.error is None else RunStatus.FAILED
        return _build_stored_run(run_id, status, _get_final_metrics(record), tags, artifact_uri)

    def _update_run(self, run_id: str, record: OutboxRecord) -> StoredRun:
        """Update a stored run. The tag `partita.current` also sets its lifecycle stage.

        The UI's charts average all active runs that match the user's filter, so only MLflow's
        soft deletion keeps a retired run out of them.
        """
        current = record.tags.get(schema.CURRENT_TAG)
        if current and self.client.get_run(run_id).info.experiment_id == self.id:
            self.client.restore_run(run_id)  # MLflow rejects updates of a deleted run.
        if record.files:
            artifact_uri = self.client.get_run(run_id).info.artifact_uri
            artifacts = RunArtifacts(self.client, self.uri, run_id, artifact_uri)
            artifacts.write({name: content for name, content in record.files.items() if content})
            for name in (name for name, content in record.files.items() if not content):
                artifacts.remove(name)
        self._log_batch(run_id, record, {}, record.tags)
        # `mlflow gc` would remove the files of a deleted run that a registered model uses.
        is_deleted = current == "false" and not self._has_model_version(run_id)
        if is_deleted:
            self.client.delete_run(run_id)
        return _build_stored_run(
            run_id, "", _get_final_metrics(record), record.tags, "", is_deleted
        )

    def _has_model_version(self, run_id: str) -> bool:
        return bool(self.client.search_model_versions(f"run_id = '{run_id}'", max_results=1))

    def _load_command(self, run: StoredRun) -> StoredRun:
        """Return `run` with the command among its tags, if that is stored as an artifact."""
        if schema.COMMAND_FILE_TAG not in run.tags:
            return run
        files = self.get_artifacts(run)
        if schema.COMMAND_FILE not in files.list_names():  # It may be on another user's machine.
            return run
        command = files.read(schema.COMMAND_FILE).decode()
        return replace(run, tags=run.tags | {schema.COMMAND_TAG: command})

    def _log_batch(
        self, run_id: str, record: OutboxRecord, params: Mapping[str, Any], tags: Mapping[str, str]
    ) -> None:
        points = [(name, 0, value) for name, value in record.metrics.items()]
        points += [(name, *point) for name, curve in record.curves.items() for point in curve]
        # MLflow ignores a point that a retry repeats.
        end_time = int(record.ended * 1000)
        self.client.log_batch(
            run_id,
            [Metric(name, float(value), end_time, int(step)) for name, step, value in points],
            [Param(name, _sanitize_text(value)) for name, value in params.items()],
            [RunTag(name, _sanitize_text(value, _MAX_TAG_LENGTH)) for name, value in tags.items()],
            synchronous=True,  # With MLFLOW_ENABLE_ASYNC_LOGGING, a failure would only be logged.
        )

    def _assign_color(self, record: OutboxRecord) -> dict[str, str]:
        """Return the color tag for the record's optimizer or baseline, until the colors run out."""
        if not (spec := record.params.get("baseline") or record.params.get("optimizer")):
            return {}
        digest = hashlib.sha256(_sanitize_text(spec).encode()).hexdigest()[:6]
        if digest not in self._color_order and len(self._color_order) < len(ui_view.RUN_COLORS):
            tags = self.client.get_experiment(self.id).tags
            digests = [*tags.get(schema.COLOR_ORDER_TAG, "").split(), digest]
            color_order = list(dict.fromkeys(digests))[: len(ui_view.RUN_COLORS)]
            self.client.set_experiment_tag(self.id, schema.COLOR_ORDER_TAG, " ".join(color_order))
            self._color_order = color_order
        color = dict(zip(self._color_order, ui_view.RUN_COLORS, strict=False)).get(digest)
        return {ui_view.COLOR_TAG: color} if color else {}

    def belongs_to_other_user(self, run: StoredRun, tag: str = mlflow_context.USER_TAG) -> bool:
        """Return whether `tag` names another user. A store inside the project is never shared."""
        is_shared = get_project_relative_path(self.uri) is None
        return is_shared and run.tags.get(tag) not in (None, mlflow_context.get_user_name())

    def get_artifacts(self, run: StoredRun) -> RunArtifacts:
        return RunArtifacts(self.client, self.uri, run.id, run.artifact_uri)

    def search_runs(
        self, tags: Mapping[str, str] | None = None, *, deleted: bool = False
    ) -> Iterator[StoredRun]:
        """Yield the runs with `tags`, newest first. The values are not escaped: pass no input."""
        query = " and ".join(f"tags.`{name}` = '{value}'" for name, value in (tags or {}).items())
        return self._search(query, ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY)

    def list_resumable_runs(self) -> list[StoredRun]:
        """Return the active and the retired runs, newest first, without those a user deleted."""
        runs = self._search("", ViewType.ALL)
        return [run for run in runs if run.is_retired or not run.is_deleted]

    def list_unfinished_runs(self) -> Iterator[StoredRun]:
        return self._search(f"attributes.status = '{RunStatus.RUNNING}'", ViewType.ACTIVE_ONLY)

    def _search(self, query: str, view_type: int) -> Iterator[StoredRun]:
        search = partial(self.client.search_runs, [self.id], query, view_type, _PAGE_SIZE)
        for run in iterate_pages(search):
            info, data, status = run.info, run.data, run.info.status
            # Release 0.2 could mark a run FINISHED although its asynchronous batch had failed.
            is_empty = schema.KEY_TAG in data.tags and not data.params and not data.metrics
            if is_empty and status == RunStatus.FINISHED:
                status = RunStatus.RUNNING
            is_deleted = info.lifecycle_stage == "deleted"
            stored_run = _build_stored_run(
                info.run_id, status, data.metrics, data.tags, info.artifact_uri, is_deleted
            )
            yield self._load_command(stored_run)

    def get_metric_history(self, run_id: str, name: str) -> list[tuple[int, float]]:
        """Return the (step, value) pairs of the metric `name`, sorted by step."""
        history = self.client.get_metric_history(run_id, name)
        return sorted((point.step, _restore_infinity(point.value)) for point in history)

    def discard(self, run: StoredRun) -> None:
        """Soft-delete `run`, and mark it KILLED if it is unfinished."""
        if run.is_deleted:
            return
        if run.status == RunStatus.RUNNING:
            self.client.set_terminated(run.id, RunStatus.KILLED)
        self.client.delete_run(run.id)


def _move_long_command_to_file(record: OutboxRecord) -> OutboxRecord:
    """Return `record` with a command that exceeds the maximum tag length as an artifact."""
    command = _sanitize_text(record.tags.get(schema.COMMAND_TAG, ""), None)
    if len(command) <= _MAX_COMMAND_TAG_LENGTH:
        return record
    tags = {name: value for name, value in record.tags.items() if name != schema.COMMAND_TAG}
    tags[schema.COMMAND_FILE_TAG] = schema.COMMAND_FILE
    return replace(record, tags=tags, files=record.files | {schema.COMMAND_FILE: command.encode()})


def _build_dataset_input(record: OutboxRecord) -> DatasetInput:
    name = _sanitize_text(record.params["dataset"], 500)
    digest = record.tags[schema.DATA_DIGEST_TAG][:8]
    profile = json.dumps({"num_rows": record.rows})
    return DatasetInput(Dataset(name, digest, "code", '{"tags": {}}', profile=profile))


def _get_final_metrics(record: OutboxRecord) -> dict[str, float]:
    return record.metrics | {name: curve[-1][1] for name, curve in record.curves.items() if curve}


def _build_stored_run(
    run_id: str,
    status: str,
    metrics: dict[str, float],
    tags: dict[str, str],
    artifact_uri: str,
    is_deleted: bool = False,
) -> StoredRun:
    """Return a `StoredRun` with interned strings, since a study holds thousands in memory."""
    metrics = {sys.intern(name): _restore_infinity(float(value)) for name, value in metrics.items()}
    tags = {
        sys.intern(name): sys.intern(value)
        for name, value in tags.items()
        if name.startswith(_RETAINED_TAG_PREFIXES)
    }
    return StoredRun(run_id, status, metrics, tags, artifact_uri, is_deleted)


def _restore_infinity(value: float) -> float:
    """Return `value`, or infinity for the largest float, which is how MLflow stores it."""
    return math.copysign(math.inf, value) if abs(value) == sys.float_info.max else value


def _sanitize_text(value: object, max_length: int | None = _MAX_PARAMETER_LENGTH) -> str:
    text = str(value).replace("\0", "\\x00")  # PostgreSQL rejects NUL in text.
    return text.encode(errors="backslashreplace").decode()[:max_length]
