"""Reads the files of a directory or a glob pattern as one table, or as independent parts."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from partita.tables.file_listing import FileListing, is_multi_file, list_files
from partita.tables.reader.common_schema import FileSchema, inspect_file, unify_schemas
from partita.tables.reader.configuration import ReaderOptions
from partita.tables.reader.file_formats import open_rows
from partita.tables.rows import Block, NoRowsError, RowStream
from partita_core.errors import InputError

_PART_ROWS = 500_000
_MIN_SHARD_BYTES = 2**20
_MIN_BLOCK_CELLS = 250_000
_MAX_FILE_NOTES = 10


class TablePart(NamedTuple):
    """A file, or some row groups of a Parquet file, that can be read on its own."""

    options: ReaderOptions
    """The reader's options, with the path of this file."""
    partition: dict[str, str | None]
    row_groups: range | None
    """None is the whole file."""
    file_size: int


@dataclass(frozen=True)
class PartitionedTable:
    """The parts of a table in row order, and their common schema. It can be pickled."""

    parts: list[TablePart]
    schema: pa.Schema
    metadata: RowStream
    """The stream of all parts, without blocks."""
    expected_names: Collection[str]

    @classmethod
    def inspect(cls, options: ReaderOptions, expected_names: Collection[str] = ()) -> Self:
        """Check the schemas of the files at `options.path`: a directory, a pattern or one file."""
        is_single = not is_multi_file(options.path)
        listing = (
            FileListing({Path(options.path): {}}, []) if is_single else list_files(options.path)
        )
        files: list[FileSchema] = []
        partitions, header_names = [], expected_names
        for path, partition in listing.partitions.items():
            header_names = [name for name in header_names if name not in partition]
            with suppress(NoRowsError):
                files.append(
                    inspect_file(options.model_copy(update={"path": str(path)}), header_names)
                )
                partitions.append(partition)
            if files and files[0].metadata.has_header:  # A few rows may not reveal their header.
                header_names = files[0].metadata.names
        if not files:
            raise InputError(f"{options.path}: The table has a header, but no rows.")
        schema = unify_schemas(files, partitions, expected_names)
        parts = [
            TablePart(file.options, partition, row_groups, Path(file.options.path).stat().st_size)
            for file, partition in zip(files, partitions, strict=True)
            for row_groups in _split_row_groups(file.metadata.row_group_sizes)
        ]
        return cls(parts, schema, _merge_metadata(files, schema, listing.notes), header_names)

    def open_part(self, part: TablePart) -> RowStream:
        """Return the rows of `part`, with the columns and types of `schema`."""
        source = open_rows(part.options, self.expected_names, part.row_groups)
        blocks = (self._conform_block(block, source.names, part) for block in source.blocks)
        return self._create_stream(blocks, source.notes, partial(self.open_part, part))

    def split_shards(self) -> list[Self]:
        """Return tables of consecutive parts, whose blocks together are those of `open_all`."""
        shards, parts, size = [], [], 0
        for part in self.parts:
            parts.append(part)
            size += part.file_size
            if size >= _MIN_SHARD_BYTES or part is self.parts[-1]:
                shards.append(replace(self, parts=parts))
                parts, size = [], 0
        return shards

    def open_all(self) -> RowStream:
        """Return the rows of all parts, which are opened one at a time."""
        notes, file_notes = list(self.metadata.notes), list[str]()

        def iter_shard_blocks(shard: Self) -> Iterator[Block]:
            for part in shard.parts:
                rows = self.open_part(part)
                yield from rows.blocks
                file_notes.extend(f"{part.options.path}: {note}" for note in rows.notes)

        def iter_blocks() -> Iterator[Block]:
            for shard in self.split_shards():
                yield from _merge_small_blocks(iter_shard_blocks(shard))
            notes.extend(limit_file_notes(file_notes))

        return self._create_stream(iter_blocks(), notes, self.open_all)

    def _create_stream(self, blocks: Iterator[Block], notes: list[str], reopen: Any) -> RowStream:
        return replace(
            self.metadata, blocks=blocks, notes=notes, float_columns=set(), reopen=reopen
        )

    def _conform_block(self, block: Block, names: list[str], part: TablePart) -> Block:
        stored, columns = dict(zip(names, block.columns, strict=True)), []
        for field in self.schema:
            if (cells := stored.get(field.name)) is None:
                value = pa.scalar(part.partition.get(field.name), pa.string())
                cells = pa.repeat(value.cast(field.type), block.n_rows)
            elif cells.type != field.type:
                is_empty = pc.all(cells.is_null(nan_is_null=True)).as_py()
                cells = (
                    pa.nulls(block.n_rows, field.type) if is_empty else _cast(cells, field, part)
                )
            columns.append(cells)
        return Block(columns)


def open_table(options: ReaderOptions, expected_names: Collection[str] = ()) -> RowStream:
    """Open `options.path`: a file, standard input, a directory or a glob pattern."""
    if is_multi_file(options.path):
        return PartitionedTable.inspect(options, expected_names).open_all()
    return open_rows(options, expected_names)


def limit_file_notes(notes: list[str]) -> list[str]:
    """Return the first of the messages about single files, and a count of the others."""
    if omitted_count := len(notes[_MAX_FILE_NOTES:]):
        return [
            *notes[:_MAX_FILE_NOTES],
            f"Further messages about single files: {omitted_count:,}.",
        ]
    return notes


def _cast(cells: Any, field: pa.Field, part: TablePart) -> Any:
    try:
        return cells.cast(field.type)
    except pa.ArrowException as error:
        raise InputError(
            f"{part.options.path}: The column {field.name!r} does not fit {field.type}, its type "
            f"in other files ({error})."
        ) from None


def _split_row_groups(sizes: list[int]) -> Iterator[range | None]:
    """Yield nonempty ranges of row groups, all but the last with `_PART_ROWS` rows or more."""
    if not sizes:
        yield None
    start = row_count = 0
    for stop, size in enumerate(sizes, 1):
        row_count += size
        if row_count >= _PART_ROWS or (row_count and stop == len(sizes)):
            yield range(start, stop)
            start, row_count = stop, 0


def _merge_metadata(files: list[FileSchema], schema: pa.Schema, notes: list[str]) -> RowStream:
    """Return the first file's dialect, and the column roles that any file declares."""
    first, streams = files[0].metadata, [file.metadata for file in files]
    roles = {}
    for role in ("nominal_columns", "index_columns", "date_columns"):
        names = {rows.names[j] for rows in streams for j in getattr(rows, role)}
        roles[role] = {j for j, name in enumerate(schema.names) if name in names}
    return replace(
        first,
        header=[*first.header, *schema.names[len(first.header) :]],
        notes=notes,
        encoding=first.encoding if len({rows.encoding for rows in streams}) == 1 else "utf-8",
        declared_row_count=sum(rows.declared_row_count for rows in streams),
        **roles,  # type: ignore[arg-type]
    )


def _merge_small_blocks(blocks: Iterable[Block]) -> Iterator[Block]:
    """Concatenate consecutive blocks, since each one costs some calls and a row group of output."""
    pending: list[Block] = []
    cell_count = 0
    for block in blocks:
        pending.append(block)
        cell_count += block.n_rows * len(block.columns)
        if cell_count >= _MIN_BLOCK_CELLS:
            yield Block.concatenate(pending)
            pending, cell_count = [], 0
    if pending:
        yield Block.concatenate(pending)
