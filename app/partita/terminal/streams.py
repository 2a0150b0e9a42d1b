"""Escaping of control characters and unencodable text on the standard streams."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

# Control characters except tabs and line endings, and bidirectional text overrides.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Return `text` with its control characters escaped, so that a terminal ignores them."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


class _EscapingStream:
    """A stream wrapper that escapes control characters on write."""

    def __init__(self, stream: TextIO) -> None:
        self.wrapped_stream = stream

    def write(self, text: str) -> int:
        self.wrapped_stream.write(escape_control_characters(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped_stream, name)


def unwrap_stream(stream: TextIO) -> TextIO:
    """Return the underlying stream, for the ANSI sequences of tables and progress bars."""
    return getattr(stream, "wrapped_stream", stream)


@contextmanager
def escape_standard_streams() -> Iterator[None]:
    """Escape all text written to standard output and standard error within the context.

    Column names and categories from the input appear in many messages.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    stdout_wrapper: Any = _EscapingStream(sys.stdout)
    stderr_wrapper: Any = _EscapingStream(sys.stderr)
    with redirect_stdout(stdout_wrapper), redirect_stderr(stderr_wrapper):
        yield


def print_file(content: str) -> None:
    """Write `content` to standard output: escaped on a terminal, otherwise verbatim in UTF-8."""
    if sys.stdout.isatty():
        print(content, end="")
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(content.encode())
        sys.stdout.buffer.flush()
