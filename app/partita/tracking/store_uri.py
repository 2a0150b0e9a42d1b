"""Resolves and formats tracking URIs, without importing MLflow."""

import os
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

_SQLITE_PREFIX = "sqlite:///"


def resolve_tracking_uri(uri: str | None = None) -> str:
    """Return `uri`, else MLFLOW_TRACKING_URI, else mlflow.db in the working directory."""
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE_PREFIX}mlflow.db"
    path = get_sqlite_path(uri)
    if path is None:
        return uri
    _, separator, options = uri.partition("?")
    return build_sqlite_uri(path) + separator + options


def build_sqlite_uri(path: Path) -> str:
    """Return the URI of `path`, quoted so that SQLAlchemy does not interpret ? or %20 in it."""
    return _SQLITE_PREFIX + quote(path.as_posix(), safe="/:")


def get_sqlite_path(uri: str) -> Path | None:
    if not uri.startswith(_SQLITE_PREFIX):
        return None
    return Path(unquote(uri.removeprefix(_SQLITE_PREFIX).partition("?")[0])).resolve()


def get_artifact_root(path: Path) -> Path:
    return path.parent / "mlruns"


def get_project_relative_path(uri: str) -> Path | None:
    """Return a SQLite store's path relative to the working directory, or None if outside it."""
    path, working_directory = get_sqlite_path(uri), Path.cwd().resolve()
    return (
        path.relative_to(working_directory)
        if path and path.is_relative_to(working_directory)
        else None
    )


def is_server(uri: str) -> bool:
    return urlsplit(uri).scheme in ("http", "https")


def redact_uri(uri: str) -> str:
    """Return `uri` for display, without credentials or query string."""
    if path := get_sqlite_path(uri):
        return str(path)
    parts = urlsplit(uri)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
