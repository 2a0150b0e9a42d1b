"""Lists the files of a directory or a glob pattern, and their Hive partition keys."""

import glob
import os
import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from partita.storage.outputs import STANDARD_STREAM, AnyPath
from partita_core.errors import InputError, format_names

_TABLE_SUFFIX = re.compile(r"\.(?:parquet|parq|pq|csv|tsv|jsonl|ndjson)(?:\.gz)?$", re.IGNORECASE)
_METADATA_NAME = re.compile(r"\..*|_[^=]*|mlruns|.*\.(?:crc|md5|sha\d+)", re.DOTALL)
_PARTITION_NAME = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class FileListing(NamedTuple):
    partitions: dict[Path, dict[str, str | None]]
    """Each file, in the order of reading, with the value of each of its partition keys."""
    notes: list[str]


def is_multi_file(path: str) -> bool:
    """Return whether `path` is a directory, or a glob pattern that is not the name of a file."""
    return os.path.isdir(path) or (_is_pattern(path) and not os.path.lexists(path))  # noqa: PTH112


def list_files(path: str) -> FileListing:
    """Return the table files under the directory `path`, or those that match the pattern."""
    root, pattern = _split_pattern(path)
    if (root / "_delta_log").is_dir() and not pattern:
        raise InputError(
            f"{path} is a Delta table, whose files can hold deleted rows. Export it as Parquet."
        )
    candidates = _find_candidates(root, pattern)
    files = [file for file in _select_tables(candidates, pattern) if _get_size(file)]
    if not files:
        raise InputError(
            f"There is no file {path}."
            if pattern
            else f"There is no table in the directory {path}."
        )
    skipped = [str(file) for file in sorted(set(candidates) - set(files))]
    notes = [f"Skipped as empty or as no table: {format_names(skipped)}."] if skipped else []
    return FileListing({file: _parse_partition(file, root) for file in files}, notes)


def check_outputs_outside(path: str | None, *outputs: AnyPath | None) -> None:
    """Raise InputError if the directory or pattern `path` includes one of `outputs`, or would."""
    if path is None or not is_multi_file(path):
        return
    root, pattern = _split_pattern(path)
    for output in (Path(item) for item in outputs if item and str(item) != STANDARD_STREAM):
        candidates, target = _find_candidates(root, pattern), output.resolve()
        if target.is_relative_to(root.resolve()):
            relative = target.relative_to(root.resolve())
            matches = (item.full_match(pattern or "*") for item in (relative, *relative.parents))
            if any(matches) and not _is_metadata(relative):
                candidates.append(root / relative)
        if target in map(Path.resolve, _select_tables(candidates, pattern)):
            raise InputError(
                f"{output} would be read as part of the input {path}. Choose a path outside it."
            )


def _is_pattern(text: str) -> bool:
    return glob.escape(text) != text


def _split_pattern(path: str) -> tuple[Path, str]:
    """Return the longest literal directory of `path`, and the rest as a pattern, or ""."""
    root = next(
        item for item in (Path(path), *Path(path).parents) if item.is_dir() or item == item.parent
    )
    return root, "/".join(Path(path).relative_to(root).parts)


def _find_candidates(root: Path, pattern: str) -> list[Path]:
    """Return the files at or under the matches of `pattern`, without metadata, in natural order."""
    files = set()
    for match in root.glob(pattern) if pattern else [root]:
        if not _is_metadata(match.relative_to(root)):
            files |= set(_walk_directory(match)) if match.is_dir() else {match}
    return sorted(files, key=_split_numbers)


def _walk_directory(directory: Path) -> Iterable[Path]:
    """Yield the files under `directory`. Unlike `Path.rglob`, it never skips an unreadable one."""
    try:
        entries = [entry for entry in directory.iterdir() if not _is_metadata(Path(entry.name))]
    except OSError as error:
        raise InputError(f"Cannot read the directory {directory}: {error.strerror}.") from None
    for entry in entries:
        if not entry.is_dir():
            yield entry
        elif not directory.resolve().is_relative_to(entry.resolve()):  # A link can form a cycle.
            yield from _walk_directory(entry)


def _select_tables(files: list[Path], pattern: str) -> list[Path]:
    """Return those with a table's suffix, if there are any and `pattern` has no other suffix."""
    if re.search(r"\.\w+$", pattern):
        return files
    return [file for file in files if _TABLE_SUFFIX.search(file.name)] or files


def _get_size(file: Path) -> int:
    try:
        return file.stat().st_size
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None


def _is_metadata(relative_path: Path) -> bool:
    return any(map(_METADATA_NAME.fullmatch, relative_path.parts))


def _split_numbers(file: Path) -> tuple[list[str | int], str]:
    """Return a sort key by which part-2 precedes part-10."""
    tokens = re.split(r"(\d+)", str(file))
    return [int(token) if i % 2 else token for i, token in enumerate(tokens)], str(file)


def _parse_partition(file: Path, root: Path) -> dict[str, str | None]:
    """Return the `key=value` directories below `root`, and those in which `root` itself ends."""
    trailing = list(takewhile(_PARTITION_NAME.fullmatch, reversed(root.absolute().parts)))
    names = [*reversed(trailing), *file.parent.relative_to(root).parts]
    return {
        unquote(match[1]): None if match[2] == _NULL_PARTITION else unquote(match[2])
        for match in map(_PARTITION_NAME.fullmatch, names)
        if match
    }
