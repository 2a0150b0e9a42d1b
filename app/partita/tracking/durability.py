"""File system operations whose results survive a power failure once they return."""

import os
from pathlib import Path


def write_and_sync(path: Path, content: bytes) -> None:
    """Write `content` to disk. The directory entry of a new file needs `sync_directory` too."""
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def create_directories(directory: Path) -> set[Path]:
    """Create `directory` and its ancestors, and return the directories that gained an entry."""
    modified = {path.parent for path in (directory, *directory.parents) if not path.exists()}
    directory.mkdir(parents=True, exist_ok=True)
    return modified


def sync_directory(directory: Path) -> None:
    """Flush the entries that were created, renamed or removed in `directory`."""
    if os.name == "posix":  # Windows cannot open a directory.
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
