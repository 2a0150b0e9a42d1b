"""Reads and writes the artifacts of one run."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

lazy from mlflow import MlflowClient

from partita.storage.outputs import write_atomically
from partita.tracking.durability import create_directories, sync_directory, write_and_sync
from partita.tracking.relocation import find_local_directory
from partita_core.errors import InputError


class RunArtifacts:
    """The artifacts of a run. Local files are accessed directly, since MLflow would copy them."""

    def __init__(self, client: MlflowClient, uri: str, run_id: str, artifact_uri: str) -> None:
        self._client, self._run_id = client, run_id
        self._directory = find_local_directory(artifact_uri, uri)

    def write(self, files: Mapping[str, bytes]) -> None:
        if self._directory:
            _write_durably(self._directory, files)
        elif files:
            with tempfile.TemporaryDirectory() as directory:
                for name, content in files.items():
                    path = _join_artifact_path(Path(directory), name)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
                self._client.log_artifacts(self._run_id, directory)

    def read(self, name: str) -> bytes:
        if self._directory:
            return _join_artifact_path(self._directory, name).read_bytes()
        with tempfile.TemporaryDirectory() as directory:
            return Path(self._client.download_artifacts(self._run_id, name, directory)).read_bytes()

    def list_names(self, subdirectory: str = "") -> list[str]:
        if self._directory:
            paths = sorted((self._directory / subdirectory).glob("*"))
            return [path.relative_to(self._directory).as_posix() for path in paths]
        entries = self._client.list_artifacts(self._run_id, subdirectory or None)
        return [entry.path for entry in entries if entry.file_size]

    def remove(self, name: str) -> None:
        if self._directory:
            _join_artifact_path(self._directory, name).unlink(missing_ok=True)
        else:  # MLflow's client cannot delete an artifact, so truncate it.
            self.write({name: b""})


def _write_durably(directory: Path, files: Mapping[str, bytes]) -> None:
    """Flush `files` to disk, so that a run is never marked FINISHED before its artifacts exist."""
    modified_directories = set()
    for name, content in files.items():
        path = _join_artifact_path(directory, name)
        modified_directories |= {path.parent, *create_directories(path.parent)}
        if path.exists():  # Keep the existing file if the disk is full.
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(content)
        else:
            write_and_sync(path, content)
    for modified in modified_directories:
        sync_directory(modified)


def _join_artifact_path(directory: Path, name: str) -> Path:
    if Path(name).anchor or ".." in Path(name).parts:
        raise InputError(f"Artifact name {name!r} must be a relative path without '..'.")
    return directory / name
