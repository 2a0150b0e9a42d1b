"""Reads a model from a file or an MLflow URI, and recognizes a `start` that is a model."""

import hashlib
import os
from pathlib import Path
from typing import Any

from partita.fitting.previous_model import REGISTRY_PREFIX, RUN_PREFIX, PreviousModel
from partita.storage.outputs import AnyPath
from partita_core.descriptions import Description
from partita_core.model import FittedModel
from partita_registry.registry import registry
lazy from partita.storage.model_file import read_model
lazy from partita.storage.model_package import read_package
lazy from partita.tracking import fetch_model, fetch_registered_model


def load_model(source: AnyPath, *, trust_code: bool = False) -> FittedModel:
    """Return the model without its estimator wrapper, which would import scikit-learn."""
    if (run_id := get_run_id(source)) is not None:
        return fetch_model(run_id)
    if str(source).startswith(REGISTRY_PREFIX):
        reference = str(source).removeprefix(REGISTRY_PREFIX).strip("/")
        return fetch_registered_model(reference, trust_code=trust_code)
    if Path(source).is_dir():
        return read_package(Path(source), trust_code=trust_code)
    return read_model(source)


def get_run_id(source: AnyPath) -> str | None:
    """Return the run ID in a `runs:/` URI, and None for any other source."""
    if not str(source).startswith(RUN_PREFIX):
        return None
    return str(source).removeprefix(RUN_PREFIX).strip("/").partition("/")[0]


def is_model(start: Any, directory: Path = Path()) -> bool:
    """Return whether `start` is a fitted estimator, a path or a URI, and so not a baseline."""
    if not isinstance(start, str):
        return isinstance(start, os.PathLike) or isinstance(
            getattr(start, "model_", 0), FittedModel
        )
    name = start.partition("(")[0].strip()
    if name.lower() == "random" or registry.find("baseline", name):
        return False
    return any(character in name for character in "./\\") or os.path.exists(directory / start)  # noqa: PTH110


def resolve_start(start: Any, directory: Path = Path()) -> Any:
    """Return a `PreviousModel` if `start` is a model, else `start`. Paths are in `directory`."""
    if not is_model(start, directory):
        return start
    if model := getattr(start, "model_", None):
        digest = hashlib.sha256(model.weights.tobytes()).hexdigest()[:8]
        source = f"{RUN_PREFIX}{start.run_id_}" if getattr(start, "run_id_", None) else None
        return PreviousModel.wrap(model, source or Description(f"<model #{digest}>"))
    start = PreviousModel.model_construct(source=os.fspath(start))
    return PreviousModel.wrap(load_model(start.locate(directory)), start.source)
