"""Splits delimited text into cells, with Arrow's CSV parser."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from partita.tables.reader.layout import BLANK_CHARACTERS
from partita.tables.rows import Block
from partita_core.limits import MAX_COLUMNS, require_within

_QUOTED = rb'"(?:[^"]++|"")*+'


class Dialect(NamedTuple):
    separator: str
    merge_separators: bool = False
    """Whether consecutive separators count as one, as in whitespace-aligned columns."""
    space_before_quotes: bool = False

    def normalize(self, text: str) -> bytes:
        """Return `text` as standard CSV with the same lines. The other methods take this form."""
        data, separator = text.encode(), self.separator.encode()
        if self.merge_separators:
            cell_pattern = re.compile(rb'(?:"[^"]*"|[^\t%b])+' % separator)
            split = bytes.split if separator == b" " and b'"' not in data else cell_pattern.findall
            return b"".join([separator.join(split(line)) + b"\n" for line in data.splitlines()])
        if self.space_before_quotes:
            data = re.sub(rb'(?<!%b) *(%b"?)' % (self._content_pattern, _QUOTED), rb"\1", data)
        return data if data.endswith((b"\n", b"\r")) else data + b"\n"

    def find_unclosed_quote(self, data: bytes) -> int | None:
        """Return the byte offset of the first opening quote that is not closed, or None."""
        balanced_pattern = rb'(?:[^"]++|(?<=%b)"|%b"(?!%b)|"(?:[^"\r\n]|"")*+")*+'
        match = re.match(
            balanced_pattern % (self._content_pattern, _QUOTED, self._content_pattern), data
        )
        return match.end() if match and match.end() < len(data) else None

    def parse_block(
        self, data: bytes, width: int, float_columns: Collection[int] = ()
    ) -> Block | None:
        """Return `data` as a block if each line is a non-blank row of `width` cells, else None."""
        try:
            table = self._parse(data, width, max(2**20, width * 2**10), float_columns)
        except pa.ArrowInvalid:
            return None
        if b'"' in data:
            line_count = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))
            if table.num_rows != line_count or "\n" in str(table[-1][-1]):
                return None
        is_blank = pa.scalar(True)
        for column in table.itercolumns():
            is_text = column.type == pa.string()
            is_empty = (
                pc.equal(pc.utf8_ltrim(column, BLANK_CHARACTERS), "")
                if is_text
                else column.is_null()
            )
            is_blank = pc.and_(is_blank, is_empty)
            if not pc.any(is_blank).as_py():
                return Block(table.columns)
        return None

    def parse_rows(self, data: bytes) -> list[list[str]]:
        """Return rows of any width. Arrow needs a fixed width, so each width is parsed apart."""
        rows_by_width = defaultdict(list)

        def defer_row(row: Any) -> str:
            rows_by_width[row.actual_columns].append(row)
            return "skip"

        single_cells = self._parse(data, 1, len(data), on_invalid_row=defer_row)[0].to_pylist()
        multi_cell_rows: dict[int, list[str]] = {}
        for width, rows in rows_by_width.items():
            require_within(MAX_COLUMNS, width, "columns")
            lines = "".join(f"{row.text}\n" for row in rows).encode()
            columns = self._parse(lines, width, len(lines)).to_pydict().values()
            multi_cell_rows |= {
                row.number: cells for row, *cells in zip(rows, *columns, strict=True)
            }
        single_cell_rows = ([cell] for cell in single_cells)
        return [
            multi_cell_rows.get(i + 1) or next(single_cell_rows)
            for i in range(len(single_cells) + len(multi_cell_rows))
        ]

    def _parse(
        self,
        data: bytes,
        width: int,
        block_size: int,
        float_columns: Collection[int] = (),
        on_invalid_row: Callable[[Any], str] | None = None,
    ) -> pa.Table:
        """Parse `data` in blocks of `block_size` bytes, in parallel if there are several.

        Arrow reports the numbers of invalid rows only in single-threaded mode.
        """
        types = {str(j): pa.float64() if j in float_columns else pa.string() for j in range(width)}
        # Copy `data`: an Arrow thread that frees a Python buffer at shutdown aborts the process.
        (copy := pa.BufferOutputStream()).write(data)
        is_quoted = b'"' in data
        return pa.csv.read_csv(
            copy.getvalue(),
            pa.csv.ReadOptions(
                column_names=list(types), block_size=block_size, use_threads=block_size < len(data)
            ),
            pa.csv.ParseOptions(
                delimiter=self.separator,
                quote_char=is_quoted and '"',
                newlines_in_values=is_quoted,
                ignore_empty_lines=False,
                invalid_row_handler=on_invalid_row,
            ),
            pa.csv.ConvertOptions(column_types=types, null_values=["", "NA"], check_utf8=False),
        )

    @property
    def _content_pattern(self) -> bytes:
        """A pattern for any byte that does not end a cell."""
        return rb"[^\r\n\x%02x]" % ord(self.separator)
