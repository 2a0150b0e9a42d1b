"""Fetches the model of a tracked run."""

import re
import tempfile
from pathlib import Path

lazy from mlflow.exceptions import MlflowException

from partita.storage.model_file import read_model
from partita.tracking import schema
from partita.tracking.artifacts import RunArtifacts
from partita.tracking.connection import connect_to_existing
from partita.tracking.store import translate_store_errors
from partita.tracking.store_uri import redact_uri, resolve_tracking_uri
from partita_core.errors import InputError
from partita_core.model import FittedModel


def fetch_model(run_id: str, uri: str | None = None) -> FittedModel:
    """Return the model of run `run_id` from the store `uri`, or from the default store."""
    uri = resolve_tracking_uri(uri)
    if not re.fullmatch(r"[0-9a-f]{32}", run_id):
        raise InputError(f"A run ID must be 32 hexadecimal digits, got {run_id!r}.")
    with translate_store_errors(uri):
        client = connect_to_existing(uri)

        try:
            run = client.get_run(run_id)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            raise InputError(f"The store {redact_uri(uri)} has no run {run_id}.") from None
        is_network = run.data.tags.get(schema.KIND_TAG) == schema.NETWORK_KIND
        if not is_network or run.info.status != schema.RunStatus.FINISHED:
            raise InputError(
                f"The run {run_id} ({run.info.run_name}) has no model. "
                "Only a finished run of a network stores one."
            )
        content = RunArtifacts(client, uri, run_id, run.info.artifact_uri).read(schema.MODEL_FILE)
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, f"{run_id}.partita")).write_bytes(content)
        return read_model(path)
