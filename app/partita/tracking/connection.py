"""Opens an MLflow client, and creates the SQLite store on first use."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

lazy import psutil
lazy from filelock import FileLock
lazy from mlflow import MlflowClient
lazy from sqlalchemy import Connection, Engine, NullPool, create_engine, event

from partita.tracking.durability import sync_directory, write_and_sync
from partita.tracking.mlflow_settings import silence_mlflow
from partita.tracking.relocation import relocate_store
from partita.tracking.store_uri import build_sqlite_uri, get_sqlite_path
from partita_core.errors import InputError

# Write-ahead logging needs shared memory, which network file systems lack.
_LOCAL_FILE_SYSTEMS = {"apfs", "btrfs", "ext3", "ext4", "f2fs", "ntfs", "overlay", "xfs", "zfs"}
_DATABASE_SERVERS = ("postgresql", "mysql", "mssql")

_engines: dict[str | None, set[Engine]] = {}
"""The SQLAlchemy engines of each opened SQLite file: MLflow's model registry has its own."""


@silence_mlflow()
def connect(uri: str) -> MlflowClient:
    """Return a client for `uri`. A SQLite store is created, or relocated after a move."""
    if path := get_sqlite_path(uri):
        close_connections(uri)  # The file may have been deleted or replaced since it was last used.
        if not store_may_exist(uri):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{path}.lock"):
                if not store_may_exist(uri):
                    _create_sqlite_store(path)
        client = _create_tracked_client(uri, path)
        relocate_store(path)
        return client
    if uri.startswith(_DATABASE_SERVERS):  # Fail fast: MLflow retries for minutes.
        create_engine(uri, poolclass=NullPool).connect().close()
    return MlflowClient(uri)


def connect_to_existing(uri: str) -> MlflowClient:
    """Return a client for `uri`, or raise `InputError` instead of creating a store."""
    if not store_may_exist(uri):
        raise InputError(
            f"There is no MLflow store at {get_sqlite_path(uri)}. Change to the directory that "
            "contains mlflow.db, or set MLFLOW_TRACKING_URI."
        )
    return connect(uri)


def store_may_exist(uri: str) -> bool:
    """Return False if `uri` is a SQLite file that is missing or empty, and True otherwise."""
    path = get_sqlite_path(uri)
    return path is None or (path.exists() and path.stat().st_size > 0)


def close_connections(uri: str) -> None:
    """Close the idle connections to a SQLite store, which MLflow never closes.

    Closing the last connection checkpoints the write-ahead log into the database file.
    """
    if path := get_sqlite_path(uri):
        for engine in list(_engines.get(path.as_posix(), ())):
            engine.dispose()


def _create_tracked_client(uri: str, path: Path) -> MlflowClient:
    """Return a client whose engines are added to `_engines`. MLflow does not expose them."""
    if not _engines:
        event.listen(Engine, "engine_connect", _register_engine)
    _engines.setdefault(path.as_posix(), set())
    return MlflowClient(uri)


def _register_engine(connection: Connection) -> None:
    if (database_file := connection.engine.url.database) in _engines:
        _engines[database_file].add(connection.engine)


def _create_sqlite_store(path: Path) -> None:
    """Create the database atomically: MLflow cannot open a partially migrated one."""
    staging_path = path.with_name(f"{path.name}.new")
    staging_path.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as directory:
        temporary_path = Path(directory, path.name).resolve()
        uri = build_sqlite_uri(temporary_path)
        _create_tracked_client(uri, temporary_path).search_experiments()
        close_connections(uri)
        write_and_sync(staging_path, temporary_path.read_bytes())
    if _is_on_local_disk(path):
        with closing(sqlite3.connect(staging_path)) as database:
            database.execute("PRAGMA journal_mode=WAL")  # Fewer fsyncs; readers never block.
    for suffix in ("-wal", "-shm"):  # Leftovers of a deleted store would corrupt the new one.
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    staging_path.replace(path)
    sync_directory(path.parent)


def _is_on_local_disk(path: Path) -> bool:
    partitions = psutil.disk_partitions(all=True)
    mounts = [mount for mount in partitions if path.is_relative_to(mount.mountpoint)]
    deepest_mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return deepest_mount is not None and deepest_mount.fstype.lower() in _LOCAL_FILE_SYSTEMS
