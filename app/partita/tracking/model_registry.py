"""Registers packaged models in MLflow's model registry, and fetches its versions."""

import atexit
import re
import shutil
import tempfile
from pathlib import Path

lazy from mlflow import MlflowClient
lazy from mlflow.artifacts import download_artifacts, list_artifacts
lazy from mlflow.exceptions import MlflowException

from partita.storage.model_package import MODEL_FILE, PLUGINS_DIRECTORY, read_package
from partita.tracking import mlflow_context, schema
from partita.tracking.connection import connect_to_existing
from partita.tracking.store import TrackedExperiment, translate_store_errors
from partita.tracking.store_uri import redact_uri, resolve_tracking_uri
from partita_core.errors import InputError
from partita_core.model import FittedModel


def register_package(directory: Path, name: str, run_id: str | None) -> str:
    """Upload `directory` as a new version of the registered model `name`, and return its URI."""
    if not re.fullmatch(r"[^/:@]+", name) or not name.strip():
        raise InputError(f"A registered model needs a name without /, : and @, got {name!r}.")
    uri = resolve_tracking_uri()
    destination = mlflow_context.resolve_destination(None, schema.DEFAULT_EXPERIMENT)
    with translate_store_errors(uri):
        experiment = TrackedExperiment(destination.name, uri, destination.id)
        client = experiment.client
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        logged = client.create_logged_model(experiment.id, "package", run_id)
        client.log_model_artifacts(logged.model_id, str(directory))
        client.finalize_logged_model(logged.model_id, "READY")
        version = client.create_model_version(
            name, logged.artifact_location, run_id, model_id=logged.model_id
        )
    return f"models:/{name}/{version.version}"


def fetch_registered_model(reference: str, *, trust_code: bool = False) -> FittedModel:
    """Return the model of NAME/VERSION, NAME/latest or NAME@ALIAS from the default store."""
    if not (match := re.fullmatch(r"([^/]+)(?:/(\d+)|/(?i:latest)|@([^/@]+))", reference)):
        raise InputError(
            "A registered model's URI must be models:/NAME/VERSION, models:/NAME/latest or "
            f"models:/NAME@ALIAS, not models:/{reference}."
        )
    uri = resolve_tracking_uri()
    directory = Path(tempfile.mkdtemp(prefix="partita-model-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)  # Plugins may import lazily.
    with translate_store_errors(uri):
        client = connect_to_existing(uri)
        try:
            location = _find_location(client, *match.groups())
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
            raise InputError(
                f"The store {redact_uri(uri)} has no model models:/{reference}: {error.message}"
            ) from None
        names = {Path(entry.path).name for entry in list_artifacts(location, tracking_uri=uri)}
        if MODEL_FILE not in names:
            raise InputError(f"models:/{reference} is not a Partita model: it has no {MODEL_FILE}.")
        for name in names & {MODEL_FILE, PLUGINS_DIRECTORY}:
            if name == MODEL_FILE or trust_code:
                download_artifacts(f"{location}/{name}", dst_path=str(directory), tracking_uri=uri)
            else:  # An empty directory, so that an error can suggest trust_code.
                (directory / name).mkdir()
    try:
        return read_package(directory, trust_code=trust_code)
    except InputError as error:
        message = str(error).replace(str(directory / MODEL_FILE), f"models:/{reference}")
        raise InputError(message) from None


def _find_location(client: MlflowClient, name: str, number: str | None, alias: str | None) -> str:
    """Return the artifact URI of the version with `number` or `alias`, or of the latest one."""
    if alias:
        number = client.get_model_version_by_alias(name, alias).version
    elif not number:
        latest_versions = client.get_registered_model(name).latest_versions
        number = str(max((int(entry.version) for entry in latest_versions), default=1))
    return client.get_model_version_download_uri(name, str(number)).rstrip("/")
