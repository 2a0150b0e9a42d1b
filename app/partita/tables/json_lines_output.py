"""Writes rows as JSON Lines, in UTF-8."""

from typing import IO, Any

import pyarrow.compute as pc
from pydantic_core import to_json

from partita.tables.reader.number_parser import cast_to_strings
from partita.tables.rows import RowStream

_NUMBER_OR_EMPTY = r"^(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][+-][0-9]+)?)?$"


def write_json_lines(rows: RowStream, file: IO[bytes], added_count: int) -> None:
    """Write an object for each row. A line that was read as JSON only gets the added columns."""
    keys = [to_json(name) + b":" for name in rows.names]
    added_start = len(keys) - added_count
    for block in rows.blocks:
        start = added_start if block.json_lines else 0
        columns = [
            [
                key + value
                for value in _format_cells(cells, rows.is_locale_independent or j >= added_start)
            ]
            for j, (key, cells) in enumerate(zip(keys, block.columns, strict=True))
            if j >= start
        ]
        openings = list(map(_reopen_object, block.json_lines or ["{}"] * block.n_rows))
        for opening, *members in zip(openings, *columns, strict=True):
            file.write(opening + b",".join(members) + b"}\n")


def _reopen_object(line: str) -> bytes:
    """Return the JSON object `line` without its closing brace, ready for another member."""
    opening = line.removesuffix("}").rstrip()
    return (opening if opening == "{" else f"{opening},").encode()


def _format_cells(cells: Any, is_typed: bool) -> list[bytes]:
    """Return JSON values. Untyped cells are numbers if all look so, and null where empty."""
    if is_typed:
        return [to_json(v, inf_nan_mode="null", bytes_mode="base64") for v in cells.to_pylist()]
    cells = cast_to_strings(cells)
    is_numeric = pc.all(pc.match_substring_regex(cells, _NUMBER_OR_EMPTY)).as_py()
    format_text = str.encode if is_numeric else to_json
    return [format_text(text) if text else b"null" for text in cells.to_pylist()]
