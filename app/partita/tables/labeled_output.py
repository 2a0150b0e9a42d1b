"""Writes the input rows with their cluster labels, in the format of the output's suffix."""

import gzip
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import IO, Any, cast

from numpy.typing import NDArray
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from partita.storage.outputs import STANDARD_STREAM, AnyPath, write_atomically
from partita.tables.datasets.file import File
from partita.tables.rows import Block, RowStream
from partita_core.dataset import Dataset, Table
from partita_core.errors import InputError
from partita_numerics.arrays import Ints
lazy from partita.tables.json_lines_output import write_json_lines
lazy from partita.tables.reader.decimal_marks import create_number_parsers
lazy from partita.tables.reader.h5ad import write_h5ad
lazy from partita.tables.reader.number_parser import MissingMarkers
lazy from partita.tables.reader.partitioned import open_table
lazy from partita.tables.text_output import write_text
lazy from partita.tables.workbook_output import check_sheet_row_count, write_workbook

_UNSUPPORTED_SUFFIXES = {
    ".xls",
    ".xlsm",
    ".ods",
    ".arff",
    ".npy",
    ".npz",
    ".json",
    ".zip",
    ".bz2",
    ".xz",
}
_BLOCK_ROWS = 50_000

AddedColumns = dict[str, NDArray[Any]]
"""New columns for a block, by name."""


def check_table_output(out: AnyPath | None, n_rows: int = 0) -> None:
    """Raise an `InputError` if the format of `out` is unsupported or cannot hold `n_rows` rows."""
    if out is None:
        return
    if (suffix := _get_format_suffix(out)) in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"Cannot write {suffix} files. Use .csv, .tsv, .xlsx, .parquet or .jsonl.")
    if suffix == ".xlsx":
        check_sheet_row_count(n_rows)


def check_h5ad_output(input_path: str | None, out: AnyPath | None) -> None:
    """Raise an `InputError` if `out` is an .h5ad file that cannot be a copy of the input."""
    if out is None or _get_format_suffix(out) != ".h5ad":
        return
    if _get_format_suffix(input_path or "") != ".h5ad":
        raise InputError(f"Cannot write {out}: .h5ad output needs an .h5ad file as input.")
    if Path(out).suffix.lower() == ".gz":
        raise InputError(f"Cannot write {out}: .h5ad output cannot be gzipped.")


def write_labeled(dataset: Dataset, table: Table, labels: Ints, out: AnyPath) -> list[str]:
    """Write the source rows of `table` with a `cluster` column, and return log messages."""
    rows = _reopen_file(dataset) if isinstance(dataset, File) else stream_table(table)
    mismatch_error = InputError(
        f"The input changed during training: its row count is no longer {len(labels):,}."
    )
    row_count = 0

    def take_labels(block: Block) -> AddedColumns:
        nonlocal row_count
        start, row_count = row_count, row_count + block.n_rows
        if row_count > len(labels):
            raise mismatch_error
        return {"cluster": labels[start:row_count]}

    def iter_checked_blocks() -> Iterator[Block]:
        yield from rows.blocks
        if row_count < len(labels):
            raise mismatch_error

    return write_rows(replace(rows, blocks=iter_checked_blocks()), take_labels, out)


def _reopen_file(file: File) -> RowStream:

    rows = open_table(file)
    create_number_parsers(rows, file.decimal, MissingMarkers(), {})  # Sets `rows.decimal`.
    return rows


def write_rows(
    rows: RowStream, compute_columns: Callable[[Block], AddedColumns], out: AnyPath
) -> list[str]:
    """Write each block with the columns from `compute_columns`, and return log messages."""

    check_table_output(out)
    names: dict[str, str] = {}

    def extend_block(block: Block) -> Block:
        added = compute_columns(block)
        names.update(
            {name: _find_unused_name(rows.header, name) for name in added if name not in names}
        )
        return block._replace(columns=[*block.columns, *map(pa.array, added.values())])

    blocks = map(extend_block, rows.blocks)
    # Process the first block now, so that its errors precede any output.
    first_block = next(blocks)
    added_names, suffix = list(names.values()), _get_format_suffix(out)
    labeled_rows = replace(
        rows, header=[*rows.header, *added_names], blocks=chain([first_block], blocks)
    )
    if str(out) == STANDARD_STREAM and first_block.json_lines:
        suffix = ".jsonl"
    write_format = partial(_write_format, suffix=suffix, added_count=len(added_names))
    if str(out) == STANDARD_STREAM and sys.stdout.isatty():
        write_format(replace(labeled_rows, encoding="utf-8"), cast(IO[bytes], _TerminalWriter()))
    elif str(out) == STANDARD_STREAM:
        sys.stdout.flush()
        write_format(labeled_rows, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    elif suffix == ".h5ad":
        with write_atomically(out) as temporary_path:
            write_h5ad(labeled_rows, temporary_path, added_names)
    else:
        with write_atomically(out) as temporary_path, temporary_path.open("wb") as file:
            if Path(out).suffix.lower() == ".gz":
                with gzip.GzipFile("", "wb", 6, file) as gzip_file:
                    write_format(labeled_rows, cast(IO[bytes], gzip_file))
            else:
                write_format(labeled_rows, file)
    return [
        f"The table has a column {requested_name!r} already, so the new one is {name!r}."
        for requested_name, name in names.items()
        if name != requested_name
    ]


class _TerminalWriter:
    """Writes to `sys.stdout` as text, so that its filter escapes control characters."""

    def write(self, lines: bytes) -> None:
        sys.stdout.write(lines.decode())


def stream_table(table: Table) -> RowStream:
    """Return the features of `table`, and its reference labels if any, as a row stream."""

    has_labels = table.labels is not None

    def iter_blocks() -> Iterator[Block]:
        for start in range(0, len(table.X), _BLOCK_ROWS):
            batch = slice(start, start + _BLOCK_ROWS)
            columns = [*table.X[batch].T, *([] if table.labels is None else [table.labels[batch]])]
            yield Block(
                [pa.array(column, from_pandas=True) for column in columns], X=table.X[batch]
            )

    return RowStream(
        [*table.features, *[_find_unused_name(table.features, "label")] * has_labels], iter_blocks()
    )


def _get_format_suffix(out: AnyPath) -> str:
    return Path(str(out).lower().removesuffix(".gz")).suffix


def _find_unused_name(header: list[str], name: str) -> str:
    used_names = {column_name.strip().casefold() for column_name in header}
    candidates = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(candidate for candidate in candidates if candidate not in used_names)


def _write_format(rows: RowStream, file: IO[bytes], suffix: str, added_count: int) -> None:
    if suffix == ".xlsx":
        write_workbook(rows, file)
    elif suffix in (".jsonl", ".ndjson"):
        write_json_lines(rows, file, added_count)
    elif suffix == ".parquet":
        _write_parquet(rows, file)
    else:
        if suffix == ".tsv" or (suffix == ".csv" and rows.separator == " "):
            rows = replace(rows, separator="\t" if suffix == ".tsv" else ",")
        write_text(rows, file)


def _write_parquet(rows: RowStream, file: IO[bytes]) -> None:

    tables = (pa.table(list(block.columns), names=rows.header) for block in rows.blocks)
    first_table = next(tables)
    # Floats are mostly distinct, and trying a dictionary on them takes most of the time.
    repetitive = [
        field.name for field in first_table.schema if not pa.types.is_floating(field.type)
    ]
    with pq.ParquetWriter(file, first_table.schema, use_dictionary=repetitive) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)
