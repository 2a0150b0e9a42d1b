"""Hashes of the content of rows, and a sketch of how often each one occurs."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partita.tables.reader.number_parser import cast_to_strings, is_numeric
from partita.tables.rows import Block
from partita_numerics.arrays import Floats
from partita_numerics.hash_kernels import Hashes, add_number_hashes, add_text_hashes

_SKETCH_BITS = 18


def hash_rows(block: Block, names: Mapping[int, str]) -> Hashes:
    """Return a hash of each row's cells in the columns `names`, whatever their order."""
    hashes = np.zeros(block.n_rows, np.uint64)
    for j, name in names.items():
        salt = np.uint64(int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]))
        offset = 0
        for chunk in pa.chunked_array(block.columns[j]).chunks:
            _add_cell_hashes(chunk, salt, hashes[offset : offset + len(chunk)])
            offset += len(chunk)
    return hashes


def _add_cell_hashes(cells: Any, salt: np.uint64, hashes: Hashes) -> None:
    if pa.types.is_temporal(cells.type):
        cells = cells.view(pa.int64() if cells.type.bit_width == 64 else pa.int32())
    if is_numeric(cells):
        values = pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        values.flags.writeable = False  # As without nulls, so that one compiled kernel serves both.
        add_number_hashes(values, salt, hashes)
    elif hasattr(cells, "value_lengths"):  # Lists, such as embeddings.
        lengths = np.asarray(cells.value_lengths().fill_null(0), np.int64)
        ends, items = lengths.cumsum(), np.zeros(lengths.sum() + 1, np.uint64)
        _add_cell_hashes(cells.flatten(), salt, items[1:])
        positions = np.arange(len(items) - 1) - np.repeat(ends - lengths, lengths)
        items[1:] *= (2 * positions + 1).astype(np.uint64)
        sums = items.cumsum()
        hashes += sums[ends] - sums[ends - lengths]
    elif len(cells):
        texts = cast_to_strings(cells).fill_null("")
        _, offsets, data = texts.buffers()
        offsets = np.frombuffer(offsets, np.int32)[texts.offset :]
        add_text_hashes(np.frombuffer(data or b"", np.uint8), offsets, salt, hashes)


class DuplicateSketch:
    """A count-min sketch of row hashes, which finds the rows that are repeated many times."""

    def __init__(self) -> None:
        self._counts = np.zeros((2, 2**_SKETCH_BITS), np.int64)

    def add(self, hashes: Hashes) -> None:
        for counts, buckets in zip(self._counts, _get_buckets(hashes), strict=True):
            np.add.at(counts, buckets, 1)

    def subtract_noise(self) -> None:
        """Remove the counts that collisions explain. Call it once, after the last `add`."""
        load = float(np.median(self._counts))
        self._counts = (self._counts - int(load + 6 * math.sqrt(load) + 6)).clip(1)
        self._has_duplicates = self._counts.max(axis=1).min() > 1

    def estimate_counts(self, hashes: Hashes) -> Floats:
        """Return about the number of rows with each of `hashes`, and 1 if that is small."""
        if not self._has_duplicates:
            return np.ones(len(hashes))
        first, second = map(np.take, self._counts, _get_buckets(hashes), strict=True)
        return np.asarray(np.minimum(first, second), np.float64)


def _get_buckets(hashes: Hashes) -> list[Any]:
    """Return two bucket indices per hash. They use its low bits, and sampling its high bits."""
    return [(hashes.view(np.int64) >> shift) & (2**_SKETCH_BITS - 1) for shift in (0, _SKETCH_BITS)]
