"""A durable on-disk queue of records, so that neither a crash nor an outage loses a result."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

lazy from filelock import FileLock

from partita.tracking.durability import create_directories, sync_directory, write_and_sync
from partita.tracking.record import OutboxRecord
from partita.tracking.store_uri import get_project_relative_path, redact_uri

OUTBOX_ROOT = ".partita"
_UNSENT_SUFFIX = ".new.zip"


class Outbox:
    """The pending records for one store, as files under the working directory.

    Each study has its own outbox and lock. Single fits share one, and lock it only briefly.
    """

    def __init__(self, uri: str, experiment: str, channel: Literal["fits", "study"]) -> None:
        # The directory name must not change with the project's location or the store's password.
        store = path.as_posix() if (path := get_project_relative_path(uri)) else redact_uri(uri)
        self.uri = uri
        self.directory = _get_directory(channel, store, experiment if channel == "study" else "")
        self._schema_1_directory = _get_directory(channel, uri, experiment)

    @contextmanager
    def lock(self, *, wait: bool = True) -> Iterator[None]:
        """Acquire exclusive access. With `wait=False`, raise TimeoutError if already locked."""
        for modified in create_directories(self.directory):
            sync_directory(modified)
        (self.directory.parent / ".gitignore").write_text("*\n")
        with FileLock(self.directory / "lock", timeout=-1 if wait else 0):
            for path in list(self._schema_1_directory.glob("*.zip")):
                path.replace(self.directory / path.name)
            yield

    def put(self, record: OutboxRecord) -> None:
        """Append `record` atomically, and flush it to disk."""
        path = self.directory / f"{time.time_ns():020}-{record.id}{_UNSENT_SUFFIX}"
        temporary_path = self.directory / "record.tmp"
        try:
            write_and_sync(temporary_path, record.serialize())
            temporary_path.replace(path)
            sync_directory(self.directory)
        finally:
            temporary_path.unlink(missing_ok=True)

    def list_pending(self) -> list[Path]:
        """Return the paths of the pending records, oldest first."""
        return sorted(self.directory.glob("*.zip"))

    def mark_attempted(self, path: Path) -> Path:
        """Rename a record to show that it may be partially stored, and return its new path."""
        new_path = path.replace(path.with_name(path.name.replace(_UNSENT_SUFFIX, ".zip")))
        sync_directory(self.directory)
        return new_path


def _get_directory(channel: str, store: str, experiment: str) -> Path:
    digest = hashlib.sha256(repr((store, experiment)).encode()).hexdigest()[:16]
    return Path(OUTBOX_ROOT, f"{channel}-{digest}").resolve()
