"""Reads the caller's MLflow context: the experiment, the active run and the user name."""

import getpass
import os
import sys
from typing import NamedTuple

USER_TAG = "mlflow.user"
PARENT_RUN_TAG = "mlflow.parentRunId"


class Destination(NamedTuple):
    """The experiment, and optionally the parent run, that a record is logged to."""

    name: str
    id: str | None = None
    """Takes precedence over `name` if the store has an experiment with this ID."""
    parent_run_id: str | None = None


def resolve_destination(name: str | None, default: str) -> Destination:
    """Return the experiment `name`, else the active run's, else the one that MLflow would use."""
    # No run is active unless MLflow is already imported, and importing it takes over a second.
    get_active_run = getattr(sys.modules.get("mlflow"), "active_run", None)
    run = get_active_run() if get_active_run else None
    parent_run_id = run.info.run_id if run else None
    if name is not None:
        return Destination(name, None, parent_run_id)
    # `mlflow.set_experiment` sets MLFLOW_EXPERIMENT_ID, which overrides the name.
    experiment_id = run.info.experiment_id if run else os.environ.get("MLFLOW_EXPERIMENT_ID")
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or default
    return Destination(name, experiment_id or None, parent_run_id)


def get_user_name() -> str:
    try:
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    except ImportError, KeyError, OSError:  # A container's user may have no name.
        return "unknown"
