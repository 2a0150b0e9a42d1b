"""Reads a file's table for training: all of its rows or, if they are many, a sample."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from partita.tables.encoder_settings import EncoderSettings
from partita.tables.rows import Block, RowStream
from partita_core.dataset import Table
from partita_core.errors import InputError
from partita_core.limits import LimitError
from partita_core.method import MethodConfig
from partita_numerics.arrays import Ints
lazy from partita.tables.reader.column_roles import ExclusionReason, diagnose_numeric
lazy from partita.tables.reader.column_selection import resolve_selection
lazy from partita.tables.reader.configuration import ReaderOptions
lazy from partita.tables.reader.number_parser import is_numeric, parse_plain_numbers
lazy from partita.tables.reader.partitioned import open_table
lazy from partita.tables.reader.training_input import read_table
lazy from partita.tables.sampling.sampler import RowSample, Sampler, replay_block

SAMPLE_ROWS, MIN_SAMPLE_ROWS = 50_000, 12_500

_SAMPLE_CELLS = 1_600_000
_MIN_REDUCTION = 10  # A table with up to this many times the sample's rows is loaded whole.
_ROW_OPTIONS = ("sample_weight", "known_labels", "must_link", "cannot_link")


class SamplingPolicy(NamedTuple):
    """What a command requires of the sample of a large table."""

    min_rows: int = 0
    exclusive_setting: str | None = None
    """A setting that needs all rows, and thus rules out a sample."""
    is_for_scoring: bool = False

    @classmethod
    def from_methods(cls, methods: Iterable[MethodConfig]) -> Self:
        """Return the policy that serves all of `methods`."""
        policy = cls()
        for method in methods:
            conflicts = {
                "max_rows=None": method.max_rows is None,
                "min_cluster_size": method.min_cluster_size != "auto",
                "max_cluster_size": method.max_cluster_size is not None,
            }
            min_rows = 0 if method.max_rows in (None, "auto") else int(method.max_rows or 0)
            setting = next(filter(conflicts.get, conflicts), policy.exclusive_setting)
            policy = cls(max(policy.min_rows, min_rows), setting)
        return policy


@dataclass
class SampledTable(Table):
    """The sample of a table that stays on disk."""

    total_row_count: int = field(kw_only=True)
    file_indices: Ints = field(kw_only=True)
    """Each sampled row's index among all rows."""


def count_source_rows(table: Table) -> int:
    """Return the number of rows that `table` has, or that it is a sample of."""
    return table.total_row_count if isinstance(table, SampledTable) else table.X.shape[0]


class _TooManyRowsError(Exception):
    """The table is too long to be loaded whole."""


def load_rows(
    options: ReaderOptions,
    required: Sequence[str],
    encoders: EncoderSettings | None,
    policy: SamplingPolicy,
) -> Table:
    """Return the table at `options.path`: a `SampledTable` if it is large and `policy` allows."""
    rows, read = open_table(options), partial(read_table, required=required, encoders=encoders)
    if rows.matrix:
        return read(rows, options)
    sampler = _create_sampler(rows, options, required, policy)
    max_rows = _MIN_REDUCTION * sampler.size
    settings = (name for name in _ROW_OPTIONS if getattr(options, name) is not None)
    if setting := next(settings, policy.exclusive_setting):
        return _load_all_rows(partial(read, rows, options), options.path, setting, max_rows)
    if rows.first_block.sheet_cells is not None or not sampler.hashed:
        return read(rows, options)
    max_rows, sampler.size = max(max_rows, policy.min_rows), max(sampler.size, policy.min_rows)
    if rows.declared_row_count <= max_rows:
        with suppress(_TooManyRowsError):
            rows.blocks = _limit_rows(rows.blocks, max_rows)
            return read(rows, options)
    rows = replace(rows, blocks=iter(()))  # Closes the file, and frees its first block.
    return _read_sample(sampler.draw_sample(), rows, options, read)


def open_uniform_sample(rows: RowStream, options: ReaderOptions) -> RowStream:
    """Return a sample of `rows` that has no additional rare ones. A small table stays whole."""
    if rows.matrix or rows.first_block.sheet_cells is not None:
        return rows
    sample = _create_sampler(rows, options, (), SamplingPolicy(is_for_scoring=True)).draw_sample()
    return replay_block(rows, sample.block.take(np.argsort(sample.indices)))


def _load_all_rows(read: Callable[[], Table], path: str, setting: str, max_rows: int) -> Table:
    try:
        table = read()
    except (LimitError, MemoryError) as error:
        raise InputError(
            f"{setting} needs all rows of {path} in memory. {str(error) or 'They do not fit.'} "
            f"Without {setting}, a large table is sampled."
        ) from None
    if table.X.shape[0] > max_rows:
        table.notes.append(f"All rows are in memory, because {setting} needs them.")
    return table


def _limit_rows(blocks: Iterator[Block], max_rows: int) -> Iterator[Block]:
    for block in blocks:
        if (max_rows := max_rows - block.n_rows) < 0:
            raise _TooManyRowsError
        yield block


def _create_sampler(
    rows: RowStream,
    options: ReaderOptions,
    required: Sequence[str],
    policy: SamplingPolicy,
) -> Sampler:
    selection = resolve_selection(rows, options, required)
    # An encoder can read any other column, and all methods of a study must get the same rows.
    ignored = (ExclusionReason.DROPPED, ExclusionReason.INDEX)
    hashed = {
        j: name
        for j, name in enumerate(rows.names)
        if selection.excluded.get(j) not in ignored and j != selection.label
    }
    features = [j for j in hashed if j not in selection.excluded]
    size = min(max(_SAMPLE_CELLS // max(len(features), 1), MIN_SAMPLE_ROWS), SAMPLE_ROWS)
    label = {} if selection.label is None else {selection.label: rows.names[selection.label]}
    if policy.is_for_scoring:
        hashed |= label
    categorical = {*selection.categorical, *rows.nominal_columns}
    open_rows: Any = rows.reopen
    return Sampler(
        open_rows, options, size, hashed, features, categorical, label, policy.is_for_scoring
    )


def _read_sample(
    sample: RowSample, rows: RowStream, options: ReaderOptions, read: Callable[..., Table]
) -> SampledTable:
    def locate_rows(message: str) -> str:
        """Replace the row numbers in a reader's `message` by those in the whole table."""
        return re.sub(
            r"(?<= in row )\d[\d,]*(?=\. )",
            lambda match: f"{sample.indices[int(match[0].replace(',', '')) - 1] + 1:,}",
            message,
        )

    rows.index_columns = {*rows.index_columns, *_find_key_columns(sample, rows.names)}
    try:  # The last sampled row is not a footer.
        table = read(replay_block(rows, sample.block), options.model_copy(update={"footer": 0}))
    except InputError as error:
        raise InputError(locate_rows(str(error))) from None
    heading = f"Sampled {len(sample.indices):,} of {sample.total_row_count:,} rows."
    heading += " Row counts below refer to the sample." * any(
        "rows" in note.lower() for note in table.notes
    )
    table.notes = [*sample.notes, heading, *map(locate_rows, table.notes)]
    return SampledTable(
        **{item.name: getattr(table, item.name) for item in fields(table)},
        total_row_count=sample.total_row_count,
        file_indices=sample.indices,
    )


def _find_key_columns(sample: RowSample, names: list[str]) -> Iterator[int]:
    """Yield the row numbers and sorted keys, which the reader cannot recognize in a sample."""
    _, rows = np.unique(sample.indices, return_index=True)  # Distinct rows, in the table's order.
    for j, cells in enumerate(sample.block.columns):
        if not (is_numeric(cells) or cells.type == "string"):
            continue
        values = parse_plain_numbers(cells)
        if values is None or len(rows) < len(values) or not (values == np.trunc(values)).all():
            continue
        values, span = values[rows], np.ptp(values) / sample.total_row_count
        is_row_number = 0.99 < span < 1 and len(np.unique(values)) == len(values)
        diagnose = partial(diagnose_numeric, names[j], texts=(), has_missing=False, is_index=False)
        is_sorted_key = diagnose(values) is ExclusionReason.IDENTIFIER and not diagnose(
            values[::-1]
        )
        if is_row_number or is_sorted_key:
            yield j
