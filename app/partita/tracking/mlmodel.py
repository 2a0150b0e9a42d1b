"""Builds the MLmodel file and the tag that make a stored model loadable by MLflow."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import PurePosixPath

lazy from mlflow.models import Model, ModelSignature
lazy from mlflow.pyfunc import add_to_model
lazy from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

from partita.tracking import schema
from partita_core.model import FittedModel

MODEL_HISTORY_TAG = "mlflow.log-model.history"

_MAX_SIGNATURE_COLUMNS = 1_000  # MLflow validates each value, and rejects sparse input.
_LOADER_MODULE = "partita.tracking.pyfunc"
# Partita is not on a package index, so a requirement on it could install an unrelated package.
_REQUIREMENTS = "# For a self-contained model, run: partita package runs:/RUN_ID --out DIRECTORY\n"


def get_signature_columns(model: FittedModel) -> list[str]:
    """Return the input columns of the model's signature, or none if it declares no input."""
    names = model.scaling.required_names
    has_header = model.reader_config.get("has_header", True)
    return names if has_header and len(names) <= _MAX_SIGNATURE_COLUMNS else []


def has_named_clusters(model: FittedModel) -> bool:
    return any(isinstance(cluster_id, str) for cluster_id in model.unit_ids)


@lru_cache(maxsize=32)
def build_mlmodel_files(columns: tuple[str, ...] = (), is_named: bool = False) -> dict[str, bytes]:
    """Return a tracked model's MLmodel and requirements.txt, by artifact name."""
    return {
        f"{schema.MODEL_DIRECTORY}/MLmodel": format_mlmodel(columns, is_named).encode(),
        f"{schema.MODEL_DIRECTORY}/requirements.txt": _REQUIREMENTS.encode(),
    }


def format_mlmodel(columns: Sequence[str], is_named: bool, **pyfunc_paths: str) -> str:
    """Return the MLmodel file for the input `columns`. With `is_named`, the output is a string.

    MLflow's `save_model` is not used, because it also copies the working directory's uv project.
    """
    # Partita parses the values itself. With type "double", MLflow would reject integer columns.
    inputs = Schema([ColSpec(AnyType(), name) for name in columns]) if columns else None  # type: ignore[no-untyped-call]
    outputs = Schema([ColSpec("string" if is_named else "long", "cluster")])
    signature = ModelSignature(
        inputs, outputs, ParamSchema([ParamSpec("details", "boolean", False)])
    )
    model = Model(schema.MODEL_DIRECTORY, signature=signature, model_uuid=None)
    add_to_model(model, _LOADER_MODULE, PurePosixPath(schema.MODEL_FILE).name, **pyfunc_paths)  # type: ignore[no-untyped-call]
    return str(model.to_yaml())


def build_model_history(run_id: str, creation_time: float) -> str:
    """Return the value of `MODEL_HISTORY_TAG`, by which the UI finds a run's model."""
    entry = {
        "run_id": run_id,
        "artifact_path": schema.MODEL_DIRECTORY,
        "utc_time_created": f"{datetime.fromtimestamp(creation_time, UTC):%Y-%m-%d %H:%M:%S.%f}",
        "flavors": {"python_function": {"loader_module": _LOADER_MODULE}},
    }
    return json.dumps([entry])
