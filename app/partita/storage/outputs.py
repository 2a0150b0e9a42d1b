"""Validation of output paths, atomic writes, and escaping of spreadsheet formulas."""

import os
import re
import secrets
import shutil
import signal
import tempfile
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path

lazy import psutil

from partita_core.errors import InputError

AnyPath = str | PathLike[str]

STANDARD_STREAM = "-"

# Both patterns are valid for `re` and for Arrow. A lone sign is a common missing-value marker.
FORMULA_PATTERN = r"^(?:[\t\r]|\s*[=@]|\s*[+-][\s\S]*[^\s+-])"
NUMBER_PATTERN = (
    r"^\s*[+-]?\s*(?:[$€£¥]?[.,]?\d[\d.,' \xa0]*(?:[eE][+-]?\d+)?\s*[%$€£¥]?"
    r"|(?i:inf(?:inity)?|nan))\s*$"
)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula, except a number."""
    is_formula = re.match(FORMULA_PATTERN, text) and not re.match(NUMBER_PATTERN, text)
    return f"'{text}" if is_formula else text


def check_outputs(*outputs: AnyPath | None, inputs: Iterable[AnyPath | None] = ()) -> None:
    """Raise InputError if an output path is not writable, is repeated or is one of `inputs`.

    Entries that are None are skipped. Commands call this before any computation.
    """
    sources = [Path(path) for path in inputs if path is not None]
    targets = [Path(path) for path in outputs if path is not None and str(path) != STANDARD_STREAM]
    for index, target in enumerate(targets):
        with _convert_write_errors(target):
            if any(_is_same_file(target, source) for source in sources):
                raise InputError(f"Writing {target} would replace an input. Choose another path.")
            if any(_is_same_file(target, other) for other in targets[:index]):
                raise InputError(f"Two outputs have the path {target}. Use distinct paths.")
            _require_writable(target)


@contextmanager
def write_atomically(path: AnyPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block exits without an exception."""
    with _convert_write_errors(Path(path)), exit_on_signals():
        _require_writable(Path(path))
        if _is_stream(Path(path)):
            yield Path(path)
            return
        target = Path(path).resolve()  # Preserves a symbolic link.
        temporary_path = _make_temporary_path(target)
        try:
            temporary_path.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def write_directory_atomically(path: AnyPath) -> Iterator[Path]:
    """Yield a temporary directory that becomes `path` if the block exits without an exception."""
    with _convert_write_errors(Path(path)), exit_on_signals():
        target = Path(path).resolve()
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"Cannot write {path}: it exists. Pass a new or empty directory.")
        temporary_directory = _make_temporary_path(target)
        try:
            temporary_directory.mkdir(parents=True)
            yield temporary_directory
            temporary_directory.replace(target)
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)


def make_directory(path: AnyPath) -> None:
    """Create the directory `path` and its parents, if they do not exist."""
    with _convert_write_errors(Path(path)):
        Path(path).mkdir(parents=True, exist_ok=True)


def _make_temporary_path(target: Path) -> Path:
    """Return a unique path beside `target`, and delete stale ones left by killed processes."""
    prefix = f".partita-{zlib.crc32(os.fsencode(target.name)):08x}-"
    for existing_path in target.parent.glob(f"{prefix}*"):
        process_id = existing_path.name.removeprefix(prefix).partition("-")[0]
        if process_id.isdecimal() and not psutil.pid_exists(int(process_id)):
            with suppress(OSError):  # Another user may own the file.
                shutil.rmtree(existing_path) if existing_path.is_dir() else existing_path.unlink()
    return target.with_name(f"{prefix}{os.getpid()}-{secrets.token_hex(4)}{target.suffix}")


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Convert SIGTERM and SIGHUP to SystemExit, so that cleanup code runs.

    A handler that is already installed is kept.
    """

    def raise_system_exit(signal_number: int, _: object) -> None:
        raise SystemExit(128 + signal_number)

    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGTERM", "SIGHUP"):
                signal_number = getattr(signal, name, None)
                if signal_number and signal.getsignal(signal_number) == signal.SIG_DFL:
                    handlers.callback(
                        signal.signal,
                        signal_number,
                        signal.signal(signal_number, raise_system_exit),
                    )
        yield


def _require_writable(target: Path) -> None:
    if target.is_dir():
        raise InputError(f"Cannot write {target}: it is a directory. Pass a file path.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no directory {target.parent}.")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"Cannot write {target}: it is read-only.")
    with suppress(FileNotFoundError):
        target.stat()  # Unlike exists(), it raises for a name that is too long.
    if not _is_stream(target):
        tempfile.TemporaryFile(dir=target.resolve().parent).close()


def _is_stream(path: Path) -> bool:
    """Return whether `path` is a device or a pipe, which is written in place."""
    return path.exists() and not path.is_file()


def _is_same_file(first_path: Path, second_path: Path) -> bool:
    if first_path.exists() and second_path.exists():
        return first_path.is_file() and first_path.samefile(second_path)
    return first_path.resolve() == second_path.resolve()


@contextmanager
def _convert_write_errors(target: Path) -> Iterator[None]:
    """Convert an OSError, except a broken pipe, to an InputError that names `target`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from None
