"""Opens a file or standard input, and detects its format and encoding from its content."""

import atexit
import gzip
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
lazy import chardet

from partita.tables.reader import arff, delimited, json_lines, typed_sources
from partita.tables.reader.configuration import ReaderOptions
from partita.tables.reader.layout import LayoutHints
from partita.tables.rows import Block, RowStream
from partita_core.errors import InputError, MissingExtraError
lazy from partita.tables.reader.h5ad import read_h5ad
lazy from partita.tables.reader.workbook import read_workbook

_FORMATS = "CSV, TSV, whitespace, xlsx, xls, ods, Parquet, JSON Lines, ARFF, .h5ad or .npy"
_ENCODING_SAMPLE_BYTES = 200_000
_CHUNK_BYTES = 2**20


def open_rows(
    options: ReaderOptions, expected_names: Collection[str] = (), row_groups: range | None = None
) -> RowStream:
    """Open the file `options.path`, or only its `row_groups` if it is Parquet.

    `expected_names`, those that a model requires, identify the header.
    """
    _check_path(options.path)
    rows = _open_stream(options, LayoutHints(expected_names), row_groups)
    if not rows.placeholder_candidates:
        return rows
    return _open_stream(options, LayoutHints(expected_names, _find_placeholders(rows)))


def _open_stream(
    options: ReaderOptions, hints: LayoutHints, row_groups: range | None = None
) -> RowStream:
    with _translate_errors(options.path), ExitStack() as files:
        file: Any = files.enter_context(_get_seekable_path(options.path).open("rb"))
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = gzip.GzipFile(fileobj=file)
        rows = _read_format(file, options, hints, files, row_groups)
        rows.first_block  # noqa: B018  Raises if the table has no rows.
        rows.blocks = _guard_blocks(rows.blocks, options.path, files.pop_all())
        rows.reopen = partial(_open_stream, options, hints, row_groups)
    return rows


def _find_placeholders(rows: RowStream) -> set[str]:
    """Consume `rows`, and return the placeholder candidates that occur in them."""
    placeholders = set()
    for block in rows.blocks:
        for j, texts in rows.placeholder_candidates.items():
            if j < len(block.columns):
                cells = pc.utf8_trim_whitespace(block.columns[j])
                matches = cells.filter(pc.is_in(cells, pa.array(list(texts))))
                placeholders.update(matches.unique().to_pylist())
    return placeholders


def _read_format(
    file: IO[bytes],
    options: ReaderOptions,
    hints: LayoutHints,
    files: ExitStack,
    row_groups: range | None,
) -> RowStream:
    magic = file.read(8)
    file.seek(0)
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(file, options, hints)
    if options.sheet is not None:
        raise InputError("--sheet applies only to workbooks.")
    if magic.startswith(b"PAR1\x15"):
        return typed_sources.read_parquet(file, row_groups)
    if magic.startswith(b"\x93NUMPY"):
        return typed_sources.read_npy(_get_uncompressed_path(file))
    if magic == b"\x89HDF\r\n\x1a\n":
        return read_h5ad(_get_uncompressed_path(file), files)
    encoding = options.encoding or _detect_encoding(file)
    text = files.enter_context(io.TextIOWrapper(file, encoding, newline=""))
    prefix = text.read(2**16).removeprefix("\ufeff")
    text.seek(0)
    if text.read(1) != "\ufeff":
        text.seek(0)
    if json_lines.SIGNATURE.match(prefix):
        rows = json_lines.read_json_lines(text, options.skip or 0)
    elif prefix.lstrip().startswith(
        ("[{", "[[", "{\n", "{\r", "[\n", "[\r", "<?xml", "<!", "<html")
    ):
        raise InputError(
            "JSON documents, XML and HTML are not supported. Save the table as CSV or xlsx, or as "
            "JSON Lines, which has one object on each line."
        )
    elif arff.SIGNATURE.match(prefix):
        rows = arff.read_arff(text)
    else:
        rows = delimited.read_delimited(text, options, hints)
    rows.encoding = encoding
    if not (options.encoding or encoding.startswith("utf")):
        rows.notes.append(f"The text is read as {encoding}. If that is wrong, pass --encoding.")
    return rows


def _detect_encoding(file: IO[bytes]) -> str:
    encoding = chardet.detect(
        _sample_non_ascii_fields(file),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        # In these two, the cp1252 bytes of "°C" are a frequent character. Korean has euc_kr.
        exclude_encodings=["big5hkscs", "cp949"],
        max_bytes=_ENCODING_SAMPLE_BYTES,
        prefer_superset=True,
        compat_names=False,
    )["encoding"]
    file.seek(0)
    if encoding is None:
        raise InputError(
            f"The format is not supported. Expected {_FORMATS}. "
            "If the file is text, pass --encoding."
        )
    return encoding


def _sample_non_ascii_fields(file: Any) -> bytes:
    """Return the fields with non-ASCII bytes, from any part of the file.

    chardet's language models expect prose, and columns of digits mislead them.
    """
    if b"\0" in file.peek(64)[:64]:  # Wide encodings and binary data have no ASCII delimiters.
        return bytes(file.read(_ENCODING_SAMPLE_BYTES))
    sample = b""
    while len(sample) < _ENCODING_SAMPLE_BYTES and (chunk := file.read(_CHUNK_BYTES)):
        if not chunk.isascii():
            # Complete the last line, which may end inside a multibyte character.
            following = islice(iter(partial(file.read, 1), b""), delimited.MAX_LINE_LENGTH)
            chunk += b"".join(takewhile(lambda byte: byte not in (b"\r", b"\n"), following))
            lines = b",".join(line for line in chunk.splitlines() if not line.isascii())
            fields = [sample, *re.split(rb"[,;\t]", lines)]
            sample = b"\n".join(field for field in fields if not field.isascii())
    return sample


def _check_path(name: str) -> None:
    path = Path(name)
    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing is piped to standard input. Pipe a table, or pass a path.")
    elif path.is_dir():
        raise InputError(f"{name} is a directory. Pass the path of a file.")
    elif not path.exists():
        raise InputError(f"There is no file {name}.")
    elif path.is_char_device() or path.is_block_device():
        raise InputError(f"{name} is a device, not a file.")


def _get_seekable_path(name: str) -> Path:
    if name == "-":
        return _spool_stream(sys.stdin.buffer)
    return path if (path := Path(name)).is_file() else _spool_stream(path)


def _get_uncompressed_path(file: IO[bytes]) -> Path:
    return _spool_stream(file) if isinstance(file, gzip.GzipFile) else Path(file.name)


@cache
def _spool_stream(stream: Any) -> Path:
    """Copy a pipe to a temporary file, once, because the reader may need several passes."""
    with tempfile.NamedTemporaryFile(prefix="partita-", delete=False) as copy, ExitStack() as files:
        atexit.register(Path(copy.name).unlink, missing_ok=True)
        source = files.enter_context(stream.open("rb")) if isinstance(stream, Path) else stream
        shutil.copyfileobj(source, copy)
    return Path(copy.name)


def _guard_blocks(blocks: Iterator[Block], name: str, files: ExitStack) -> Iterator[Block]:
    with files, _translate_errors(name):
        yield from blocks


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    """Convert any exception to an `InputError` that names the file.

    The format libraries do not document which exceptions a damaged file raises.
    """
    name = "standard input" if name == "-" else name
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    except UnicodeError as error:
        raise InputError(f"{name} cannot be decoded ({error}). Pass --encoding.") from None
    except PermissionError:
        raise InputError(f"Cannot read {name}: permission denied.") from None
    except MemoryError, MissingExtraError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} is damaged, or is not {_FORMATS} ({type(error).__name__}: {error})."
        ) from error
