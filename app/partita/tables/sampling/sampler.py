"""The two passes that draw a sample from a table.

The first pass counts duplicates, and keeps a pilot sample. The second takes a priority sample:
a row's key is its hash divided by its number of duplicates, so that no frequent row is missed.
Each row then gets as many copies as a uniform sample would be expected to have.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from partita.tables.reader.column_roles import MAX_INFERRED_CATEGORIES
from partita.tables.reader.configuration import ReaderOptions
from partita.tables.reader.decimal_marks import create_number_parsers
from partita.tables.reader.number_parser import MissingMarkers, NumberParser
from partita.tables.rows import Block, RowStream, prefetch_blocks
from partita.tables.sampling.rare_rows import MAX_STRATUM_ROWS, OutlierGroups, RareCategories
from partita.tables.sampling.reservoir import (
    HashedRows,
    Reservoir,
    compute_stratum_ranks,
    mark_first,
)
from partita.tables.sampling.row_hashes import DuplicateSketch, hash_rows
from partita_core.errors import InputError
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_numerics.arrays import Floats, Ints
from partita_numerics.threads import limit_library_threads

_PILOT_ROWS = 10_000
_MAX_RARE_FRACTION = 0.02
_MIN_COMMON_ROWS = 100  # A category with so many expected rows in the sample needs no more.
_MAX_RARE_VALUES, _MAX_RARE_CODES = 1_000, 12  # Of a categorical column, and of a numeric flag.


class RowSample(NamedTuple):
    """The unparsed rows of a sample, in the order of their hashes."""

    block: Block
    indices: Ints
    """Each row's index in the table. Duplicates have that of their first occurrence."""
    total_row_count: int
    notes: list[str]


@dataclass
class Sampler:
    """Draws `size` rows and some rare ones. Only the `hashed` cells decide which."""

    open_rows: Callable[[], RowStream]
    options: ReaderOptions
    size: int
    hashed: dict[int, str]
    """The names of the columns that identify a row, by index."""
    features: list[int]
    """The columns in which to look for rare categories and outliers."""
    categorical: Collection[int]
    label: dict[int, str]
    """The label column, if there is one."""
    is_for_scoring: bool = False
    """Whether the only rare rows to add are those of rare labels."""

    def draw_sample(self) -> RowSample:
        sketch, reservoir, row_count = DuplicateSketch(), Reservoir(_PILOT_ROWS), 0
        for rows in self._iter_hashed_rows(stream := self.open_rows()):
            sketch.add(rows.hashes)
            reservoir.add(rows)
            row_count += len(rows.hashes)
        sketch.subtract_noise()
        pilot = reservoir.compact()
        pilot = pilot._replace(counts=np.rint(pilot.counts / reservoir.max_key).astype(np.int64))
        reservoir, second_count = Reservoir(self.size), 0
        with limit_library_threads(for_training=False):
            collectors = list(self._create_collectors(stream, pilot, row_count))
            for rows in self._iter_hashed_rows(self.open_rows()):
                rows = rows._replace(keys=rows.keys / sketch.estimate_counts(rows.hashes))
                for collector in (reservoir, *collectors):
                    collector.add(rows)
                second_count += len(rows.hashes)
            if second_count != row_count:
                raise InputError(f"{self.options.path} changed while it was read.")
            strata = [collector.get_strata() for collector in collectors]
        rows = reservoir.compact()
        probabilities = (reservoir.max_key * sketch.estimate_counts(rows.hashes)).clip(max=1)
        copies = [
            _count_uniform_copies(rows, probabilities, min(self.size, row_count)),
            *self._count_rare_copies(strata),
        ]
        sample = _repeat_rows(HashedRows.concatenate([rows, *strata]), np.concatenate(copies))
        pa.default_memory_pool().release_unused()  # Training allocates from another pool.
        return RowSample(sample.block, sample.indices, row_count, stream.notes)

    def _iter_hashed_rows(self, stream: RowStream) -> Iterator[HashedRows]:
        offset = 0
        for block in prefetch_blocks(stream.blocks):
            hashes, count = hash_rows(block, self.hashed), block.n_rows
            keys = (hashes >> np.uint64(11)).view(np.int64) * 2.0**-53
            yield HashedRows(
                block,
                hashes,
                keys,
                hash_rows(block, self.label),
                strata=np.zeros(count, np.uint64),
                counts=np.ones(count, np.int64),
                indices=np.arange(offset, offset + count),
            )
            offset += count

    def _create_collectors(
        self, stream: RowStream, pilot: HashedRows, row_count: int
    ) -> Iterator[RareCategories | OutlierGroups]:
        starts = np.flatnonzero(mark_first(pilot.hashes))
        min_count = _MIN_COMMON_ROWS * row_count / self.size
        if self.is_for_scoring:
            yield RareCategories(self.label, pilot, min_count, _MAX_RARE_VALUES)
            return
        pilot = pilot.take(starts)._replace(counts=np.add.reduceat(pilot.counts, starts))
        stream, markers = replay_block(stream, pilot.block), MissingMarkers(self.options.na)
        parsers = create_number_parsers(stream, self.options.decimal, markers, {})
        numeric: list[NumberParser] = []
        for name, j in sorted((self.hashed[j], j) for j in self.features):
            value_count = len(np.unique(hash_rows(pilot.block, {j: name})))
            is_declared = j in self.categorical
            is_numeric = not is_declared and _has_numbers(parsers[j], pilot.block)
            if is_numeric and value_count > 2:
                numeric.append(parsers[j])
            elif is_declared or value_count <= MAX_INFERRED_CATEGORIES:
                max_values = _MAX_RARE_CODES if is_numeric else _MAX_RARE_VALUES
                yield RareCategories({j: name}, pilot, min_count, max_values)
        if numeric:
            yield OutlierGroups(numeric, pilot, self.size // 10)

    def _count_rare_copies(self, strata: list[HashedRows]) -> Iterator[Ints]:
        """Yield the copies that give each stratum its quota, of distinct rows if it has enough."""
        stratum_count = sum(len(np.unique(rows.strata)) for rows in strata)
        quota = int(_MAX_RARE_FRACTION * self.size / max(stratum_count, 1))
        quota = min(max(quota, MIN_ANONYMOUS_ROWS), MAX_STRATUM_ROWS)
        for rows in strata:
            ranks, codes = compute_stratum_ranks(rows), mark_first(rows.strata).cumsum()
            distinct_counts = np.bincount(codes, mark_first(rows.hashes))[codes]
            copies = np.minimum(np.ceil(quota / distinct_counts), _sum_by_hash(rows, rows.counts))
            yield np.where(ranks < quota, copies, 0).astype(np.int64)


def replay_block(stream: RowStream, block: Block) -> RowStream:
    """Return a stream of `block` alone, with the metadata of `stream`."""
    return replace(
        stream,
        blocks=iter([block]),
        notes=[],
        declared_row_count=0,
        float_columns=set(),
        reopen=lambda: replay_block(stream, block),
    )


def _has_numbers(parser: NumberParser, block: Block) -> bool:
    if block.columns[parser.index].type.num_fields:  # Parsing would convert each list to text.
        return False
    return bool(np.isfinite(parser.parse_block(block)).sum() > parser.text_count)


def _sum_by_hash(rows: HashedRows, values: Ints) -> Floats:
    """Return, for each row, the sum of `values` over the adjacent rows with its hash."""
    codes = mark_first(rows.hashes).cumsum()
    return np.asarray(np.bincount(codes, values), np.float64)[codes]


def _count_uniform_copies(rows: HashedRows, probabilities: Floats, size: int) -> Ints:
    """Return the copies of each hash: its Horvitz-Thompson weight, systematically rounded."""
    is_first = mark_first(rows.hashes)
    weights = (_sum_by_hash(rows, rows.counts) / probabilities)[is_first]
    copies = np.diff(np.floor(weights.cumsum() * (size / weights.sum()) + 0.5), prepend=0)
    return np.asarray(copies, np.int64)[is_first.cumsum() - 1]


def _repeat_rows(rows: HashedRows, copies: Ints) -> HashedRows:
    """Return each hash as often as its highest value in `copies`, with its labels in proportion."""
    order = np.lexsort((rows.label_hashes, rows.hashes))
    copies = np.maximum.reduceat(copies[order], np.flatnonzero(mark_first(rows.hashes[order])))
    order = order[mark_first(rows.hashes[order], rows.label_hashes[order])]
    counts = rows.counts[order]
    totals = np.add.reduceat(counts, np.flatnonzero(mark_first(rows.hashes[order])))
    codes = np.repeat(np.arange(len(copies)), copies)
    offsets = (np.unique(rows.hashes) % 1024 + 0.5) / 1024 - (copies.cumsum() - copies)
    fractions = (np.arange(len(codes)) + offsets[codes]) / copies[codes]
    occurrences = (totals.cumsum() - totals)[codes] + fractions * totals[codes]
    return rows.take(order[np.searchsorted(counts.cumsum(), occurrences, side="right")])
