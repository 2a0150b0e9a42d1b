"""Reads JSON Lines: one object on each line, whose keys are the columns."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import pyarrow as pa
from pydantic_core import from_json, to_json

from partita.tables.reader.typed_sources import promote_types
from partita.tables.rows import Block, RowStream
from partita_core.errors import InputError
from partita_core.limits import MAX_COLUMNS, require_within

# An object at the start, or a whole line with one below a few other lines, such as a comment.
SIGNATURE = re.compile(r'\s*\{[ \t]*["}]|(?!\s*[\[{])(?:.*\n){1,5}\{ *"[^"\n]*" *:.*\}\r?\n')
_BLOCK_CHARACTERS = 2**22

type _KeyPath = tuple[str, ...]
"""The keys that lead to a value in nested objects."""


def read_json_lines(text: IO[str], skip: int) -> RowStream:
    """Return the rows after `skip` lines. A first pass finds all keys, and a type for each."""
    for _ in range(skip):
        text.readline()
    start, types = text.tell(), dict[_KeyPath, pa.DataType]()
    for _, columns in _iter_chunks(text, skip + 1):
        for path, values in columns.items():
            types[path] = _unify_types(types.get(path, pa.null()), _infer_type(values))
        require_within(MAX_COLUMNS, len(types), "keys")
    if not types:
        raise InputError("The table has no columns.")
    text.seek(start)
    blocks = (
        Block(
            [
                _convert_values(columns.get(path, [None] * len(lines)), types[path])
                for path in types
            ],
            json_lines=lines,
        )
        for lines, columns in _iter_chunks(text, skip + 1)
    )
    return RowStream(list(map(".".join, types)), blocks, is_locale_independent=True)


def _iter_chunks(
    text: IO[str], line_number: int
) -> Iterator[tuple[list[str], dict[_KeyPath, list[Any]]]]:
    """Yield some nonblank lines at a time, with their values by column, from `line_number`."""
    while chunk := text.readlines(_BLOCK_CHARACTERS):
        lines = {n: line.strip() for n, line in enumerate(chunk, line_number) if not line.isspace()}
        line_number += len(chunk)
        if records := [_parse_line(*item) for item in lines.items()]:
            yield list(lines.values()), dict(_split_columns(records))


def _parse_line(line_number: int, line: str) -> dict[str, Any]:
    try:
        if isinstance(record := from_json(line), dict):
            return record
        reason = "it is another value"
    except ValueError as error:
        reason = str(error).replace("at line 1 column", "at character")
    raise InputError(f"Line {line_number:,} is not one JSON object ({reason}): {line[:60]!r}.")


def _split_columns(
    records: list[dict[str, Any]], prefix: _KeyPath = ()
) -> Iterator[tuple[_KeyPath, list[Any]]]:
    """Yield each key's values, with None where it is absent. Nested objects are flattened."""
    keys = dict.fromkeys(chain.from_iterable(records))
    require_within(MAX_COLUMNS, len(keys), "keys")
    for key in keys:
        values = [record.get(key) for record in records]
        if dict in set(map(type, values)):
            objects = [value if type(value) is dict else {} for value in values]
            yield from _split_columns(objects, (*prefix, key))
            values = [None if type(value) is dict else value for value in values]
            if values.count(None) == len(values):
                continue
        yield (*prefix, key), values


def _infer_type(values: list[Any]) -> pa.DataType:
    """Return the Arrow type of `values`, which is string if they mix kinds, as 5 and "n/a" do."""
    try:
        return pa.array(values).type
    except pa.ArrowException, OverflowError:
        return pa.string()


def _unify_types(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    try:
        return promote_types(first, second)
    except pa.ArrowException:
        return pa.string()


def _convert_values(values: list[Any], data_type: pa.DataType) -> pa.Array:
    if data_type == pa.string():
        values = [v if v is None or type(v) is str else to_json(v).decode() for v in values]
    return pa.array(values, data_type)
