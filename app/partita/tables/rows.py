"""The row stream that every reader produces and every writer consumes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

lazy import pyarrow as pa

from partita.tables.column_names import make_unique_names
from partita_core.errors import InputError
from partita_numerics.arrays import Floats, Ints


class NoRowsError(InputError):
    """A file has a header or a schema, but no rows."""


class SheetCell(str):
    """The text of a workbook cell, with its original value and number format."""

    __slots__ = ("number_format", "value")
    value: Any
    number_format: str | None


class ErrorValue(str):
    """A spreadsheet error such as `#N/A`, as opposed to a text cell with those characters."""

    __slots__ = ()


class Block(NamedTuple):
    """A batch of consecutive rows in columnar form, with unparsed cells."""

    columns: Sequence[Any]
    """Arrow arrays."""
    sheet_cells: Sequence[Sequence[str]] | None = None
    """The same columns with `SheetCell`s, if they come from a workbook."""
    X: Floats | None = None
    """The encoded features, shape (n_rows, n_features), if the stream was encoded for a model.

    Before that, a stream with a `matrix` holds its rows here.
    """
    json_lines: Sequence[str] | None = None
    """The source text of each row, if it is a JSON object."""

    @property
    def n_rows(self) -> int:
        return len(self.columns[0])

    @staticmethod
    def concatenate(blocks: Sequence[Block]) -> Block:
        """Return the cells of `blocks`, whose columns have the same types, without a copy."""
        if len(blocks) == 1:
            return blocks[0]
        columns = zip(*(block.columns for block in blocks), strict=True)
        return Block(list(map(_concatenate_cells, columns)))

    def take(self, indices: Ints) -> Block:
        """Return a copy of the cells of the rows at `indices`."""
        cells = self.sheet_cells and [[column[i] for i in indices] for column in self.sheet_cells]
        # Arrow cannot take from string views.
        columns = (c.cast(pa.string()) if c.type == pa.string_view() else c for c in self.columns)
        return Block([column.take(indices) for column in columns], cells)

    def drop_rows(self, mask: Any) -> Block:
        return self.take((~mask).nonzero()[0])


def _concatenate_cells(parts: Sequence[Any]) -> Any:
    chunks = [chunk for part in parts for chunk in pa.chunked_array(part).chunks]
    return pa.chunked_array(chunks, parts[0].type)


def prefetch_blocks(blocks: Iterator[Block]) -> Iterator[Block]:
    """Yield `blocks`, and read the next one in a thread while the caller processes each."""
    with ThreadPoolExecutor(1) as prefetcher:
        next_block = prefetcher.submit(next, blocks, None)
        while block := next_block.result():
            next_block = prefetcher.submit(next, blocks, None)
            yield block


class MatrixSource(NamedTuple):
    """A file whose features are a matrix. The stream's columns only annotate its rows."""

    variable_names: list[str]
    path: Path


@dataclass
class RowStream:
    """A single-pass iterator over the blocks of a table, with the metadata of its source."""

    header: list[str]
    blocks: Iterator[Block]
    notes: list[str] = field(default_factory=list)
    """Log messages for the user. The list is complete only after the last block."""
    separator: str = ","
    decimal: str = "."
    encoding: str = "utf-8"
    newline: str = "\n"
    has_separator_directive: bool = False
    """Whether the first line is a directive such as `sep=;`."""
    has_header: bool = True
    nominal_columns: Collection[int] = ()
    """Columns that the source declares as categorical, even if their values are numbers."""
    index_columns: Collection[int] = ()
    """Columns that the source declares as a pandas index."""
    date_columns: Collection[int] = ()
    """Columns with a date, time or period type."""
    empty_reasons: Mapping[int, str] = field(default_factory=dict)
    """The exclusion reason of each column whose cells have content but no readable value."""
    is_locale_independent: bool = False
    """Whether the format excludes localized numbers, such as decimal commas."""
    declared_row_count: int = 0
    """The row count in the file's metadata, or 0 if the format has none."""
    row_group_sizes: list[int] = field(default_factory=list)
    """The row count of each row group of a Parquet file."""
    float_columns: set[int] = field(default_factory=set)
    """Columns whose text is not needed. Later blocks may hold them as floats, which is faster."""
    placeholder_candidates: Mapping[int, Collection[str]] = field(default_factory=dict)
    """By numeric column, texts whose occurrence shows that a header or unit row is data."""
    matrix: MatrixSource | None = None
    reopen: Callable[[], RowStream] | None = None
    """Open an independent pass over the same file."""

    @cached_property
    def names(self) -> list[str]:
        return make_unique_names(self.header)

    @cached_property
    def first_block(self) -> Block:
        """The first block. Accessing it does not remove it from `blocks`."""
        if (first := next(self.blocks, None)) is None:
            raise NoRowsError("The table has a header, but no rows.")
        self.blocks = chain([first], self.blocks)
        return first
