"""Updates the artifact paths in a SQLite store after its directory was copied or moved.

MLflow records absolute artifact paths, has no API to change them, and reads them in its own
tools, so they are rewritten in the database. MLflow's tables are not a public API, and this is the
only module that runs SQL on them.
"""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from partita.storage.outputs import write_atomically
from partita.tracking import schema, ui_view
from partita.tracking.command import relocate_command
from partita.tracking.store_uri import get_artifact_root, get_sqlite_path

_LOCAL_LOCATION = r"(?:file:|/|[A-Za-z]:).*"
_EXPERIMENT_LOCATION = re.compile(rf"({_LOCAL_LOCATION}mlruns)/([0-9a-f]+)")
_RUN_LOCATION = re.compile(rf"{_LOCAL_LOCATION}mlruns/([0-9a-f]+/[0-9a-f]{{32}}/artifacts)")
_LOCATION_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]
_MODEL_LOCATION = re.compile(
    rf"({_LOCAL_LOCATION}mlruns)/([0-9a-f]+/(?:models/m-)?[0-9a-f]{{32}})/.*"
)
_BUSY_TIMEOUT_SECONDS = 20


def relocate_store(path: Path) -> None:
    """Point the store at the `mlruns` next to it. Artifacts stored elsewhere are unaffected."""
    root = get_artifact_root(path)
    with closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS)) as database:
        try:
            with database:
                for former_root in _find_former_roots(database, root):
                    _replace_root(database, former_root, root)
                    _update_commands(database, _parse_location(former_root).parent, root)
                for former_root in _find_former_model_roots(database, root):
                    _replace_root(database, former_root, root)
        except sqlite3.OperationalError as error:
            # A read-only store needs no update: `find_local_directory` locates its artifacts.
            if not error.sqlite_errorname.startswith("SQLITE_READONLY"):
                raise


def find_local_directory(artifact_uri: str, uri: str) -> Path | None:
    """Return a run's local artifact directory, if any. One next to the store takes precedence."""
    if (path := get_sqlite_path(uri)) and (match := _RUN_LOCATION.fullmatch(artifact_uri)):
        adjacent_directory = get_artifact_root(path) / match[1]
        if adjacent_directory.is_dir():
            return adjacent_directory
    return _parse_location(artifact_uri) if re.fullmatch(_LOCAL_LOCATION, artifact_uri) else None


def _find_former_roots(database: sqlite3.Connection, root: Path) -> set[str]:
    """Return the previous locations of `root` that experiments still refer to."""
    former_roots = set()
    experiment_query = "SELECT experiment_id, artifact_location FROM experiments"
    for experiment_id, location in database.execute(experiment_query).fetchall():
        match = _EXPERIMENT_LOCATION.fullmatch(location or "")
        if not match or _parse_location(match[1]) == root:
            continue
        # Partita's experiments always move with the store; others only if their runs are in `root`.
        run_query = "SELECT run_uuid FROM runs WHERE experiment_id = ?"
        if len(match[2]) == schema.DIRECTORY_NAME_LENGTH or any(
            (root / match[2] / run_id).is_dir()
            for (run_id,) in database.execute(run_query, [experiment_id]).fetchall()
        ):
            former_roots.add(match[1])
    return former_roots


def _find_former_model_roots(database: sqlite3.Connection, root: Path) -> set[str]:
    """Return the other `mlruns` directories that model versions with files in `root` refer to.

    A version's location may predate the last move, or be spelled unlike its experiment's.
    """
    rows = database.execute("SELECT DISTINCT storage_location FROM model_versions")
    matches = (_MODEL_LOCATION.fullmatch(location or "") for (location,) in rows.fetchall())
    return {
        match[1]
        for match in matches
        if match and _parse_location(match[1]) != root and (root / match[2]).is_dir()
    }


def _replace_root(database: sqlite3.Connection, former_root: str, root: Path) -> None:
    # Partita writes a file: URI, and MLflow a plain path.
    for old_root in {former_root, _parse_location(former_root).as_posix()}:
        for table, column in _LOCATION_COLUMNS:
            database.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": f"{old_root}/", "new": f"{root.as_uri()}/"},
            )


def _update_commands(database: sqlite3.Connection, old_directory: Path, root: Path) -> None:
    """Rewrite the paths under `old_directory` in each run's command."""
    database.create_function(
        "relocate", 1, lambda command: relocate_command(command, old_directory, root.parent)
    )
    database.execute(
        "UPDATE tags SET value = replace(tags.value, command.value, relocate(command.value)) "
        "FROM tags AS command "
        "WHERE command.run_uuid = tags.run_uuid AND command.key = ? AND tags.key = ?",
        [schema.COMMAND_TAG, ui_view.DESCRIPTION_TAG],
    )
    database.execute("UPDATE tags SET value = relocate(value) WHERE key = ?", [schema.COMMAND_TAG])
    query = "SELECT artifact_uri FROM runs JOIN tags USING (run_uuid) WHERE key = ?"
    for (artifact_uri,) in database.execute(query, [schema.COMMAND_FILE_TAG]).fetchall():
        path = _parse_location(artifact_uri) / schema.COMMAND_FILE
        if path.is_relative_to(root) and path.exists():
            command = relocate_command(path.read_bytes().decode(), old_directory, root.parent)
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(command.encode())


def _parse_location(location: str) -> Path:
    if location.startswith("file:"):
        location = re.sub(r"^file:(//)?(/(?=[A-Za-z]:))?", "", unquote(location))
    return Path(location)
