"""Disables MLflow's telemetry permanently, and its log output while Partita calls it."""

import importlib
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# MLflow reads these at import time or in background threads, so they are never restored.
OFFLINE_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_QUIET_ENVIRONMENT = {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # MLflow would retry for four minutes. Records stay in the outbox instead, with a warning.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
}
_LOG_LEVELS = {
    "mlflow": logging.WARNING,
    "alembic": logging.WARNING,
    "mlflow.store.db.utils": logging.CRITICAL,  # Logs a traceback before re-raising.
}

_lock = threading.Lock()
_reference_count = 0
_restore_stack = ExitStack()


@contextmanager
def silence_mlflow() -> Iterator[None]:
    """Apply Partita's MLflow settings for the block. Enter it before the first use of MLflow.

    Variables that the user has set are kept, and the others are restored on exit. The environment
    is shared between threads, so the context is reference-counted.
    """
    global _reference_count
    with _lock:
        if not _reference_count:
            _apply_settings()
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _restore_stack.close()


def _apply_settings() -> None:
    for name, value in OFFLINE_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    importlib.import_module("mlflow")  # The import sets log levels, so it must come first.

    for name in _QUIET_ENVIRONMENT.keys() - os.environ.keys():
        os.environ[name] = _QUIET_ENVIRONMENT[name]
        _restore_stack.callback(os.environ.pop, name, None)
    if "MLFLOW_LOGGING_LEVEL" not in os.environ:
        for name, level in _LOG_LEVELS.items():
            logger = logging.getLogger(name)
            _restore_stack.callback(logger.setLevel, logger.level)
            logger.setLevel(max(logger.level, level))
