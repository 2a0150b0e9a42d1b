"""Writes rows as delimited text, with the separator, encoding and line endings of the input."""

import codecs
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from partita.storage.outputs import FORMULA_PATTERN, NUMBER_PATTERN
from partita.tables.reader.number_parser import cast_to_strings, parse_plain_numbers
from partita.tables.rows import RowStream


def write_text(rows: RowStream, file: IO[bytes]) -> None:
    encode = codecs.getincrementalencoder(rows.encoding)().encode
    if rows.has_separator_directive:
        file.write(encode(f"sep={rows.separator}{rows.newline}"))
    header = _escape_cells(pa.array(rows.header, pa.string()), rows.separator).to_pylist()
    file.write(encode(rows.separator.join(header) + rows.newline))
    for block in rows.blocks:
        columns = [
            _escape_cells(_apply_decimal_mark(column, rows.decimal), rows.separator)
            for column in block.columns
        ]
        lines = pc.binary_join_element_wise(*columns, rows.separator).to_pylist()
        file.write(encode(rows.newline.join(lines) + rows.newline))


def _apply_decimal_mark(column: Any, decimal: str) -> Any:
    """Return a float `column` as text with the mark `decimal`, and other columns unchanged."""
    is_unchanged = decimal == "." or not pa.types.is_floating(column.type)
    return column if is_unchanged else pc.replace_substring(cast_to_strings(column), ".", decimal)


def _escape_cells(column: Any, separator: str) -> Any:
    """Apply a vectorized `escape_formula` and CSV quoting to `column`."""
    texts = cast_to_strings(column)
    cells = pc.fill_null(texts, "")
    if separator in ",;\t| " and parse_plain_numbers(texts) is not None:
        return cells
    is_formula = pc.match_substring_regex(cells, FORMULA_PATTERN)
    if pc.any(is_formula).as_py():
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(cells, NUMBER_PATTERN))
        cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
    quoting_pattern = rf'["\r\n\x{ord(separator):02x}]' + (r"|^$|\t" if separator == " " else "")
    if pc.any(needs_quotes := pc.match_substring_regex(cells, quoting_pattern)).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        cells = pc.if_else(needs_quotes, quoted, cells)
    return cells
