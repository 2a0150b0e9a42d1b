"""Labels the rows of a file, a directory or a glob pattern block by block, in bounded memory."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from partita.storage.outputs import AnyPath
from partita.tables.class_labels import encode_classes
from partita.tables.column_names import NameIndex
from partita.tables.labeled_output import write_rows
from partita.tables.reader.categories import read_categories
from partita.tables.reader.configuration import ReaderOptions
from partita.tables.reader.number_parser import MissingMarkers
from partita.tables.reader.partitioned import open_table
from partita.tables.reader.prediction_input import encode_rows
from partita.tables.rows import Block, prefetch_blocks
from partita_core.errors import InputError
from partita_core.limits import require_within
from partita_core.model import FittedModel
from partita_numerics.arrays import Floats, Ints
from partita_numerics.contingency import Contingency, CountedContingency

_MAX_CONTINGENCY_CELLS = 1_000_000


class LabelCounts(NamedTuple):
    """The row counts of a whole table."""

    sizes: Ints
    contingency: Contingency | None
    """None if the rows have no classes."""

    @property
    def size_metrics(self) -> dict[str, float]:
        return {"smallest_cluster": int(self.sizes.min()), "largest_cluster": int(self.sizes.max())}


class StreamLabeler:
    """One pass over all rows, which counts them by cluster and by the class in `options.label`."""

    def __init__(self, options: ReaderOptions, model: FittedModel, row_count: int) -> None:
        """`row_count` is the number of rows that sampling has seen."""
        self._options, self._model, self._row_count = options, model, row_count
        self._sizes = np.zeros(len(model.units), np.int64)
        self._class_counts: Counter[tuple[str, int]] = Counter()
        rows = open_table(options)
        rows.has_header = True  # Even default names identify the columns of the training table.
        self._rows = encode_rows(rows, model.scaling.columns, model, options)

    def iter_labels(self) -> Iterator[tuple[Block, Ints]]:
        """Yield each block with its labels."""
        label, names = self._options.label, NameIndex(self._rows.names)
        label_index = None if label is None else names.resolve_index(label, "--label")
        for block in prefetch_blocks(self._rows.blocks):
            labels = self._model.predict(cast(Floats, block.X))
            self._sizes += np.bincount(labels, minlength=len(self._sizes))
            if label_index is not None:
                self._count_classes(block.columns[label_index], labels)
            yield block, labels
        pa.default_memory_pool().release_unused()
        if self._sizes.sum() != self._row_count:
            raise InputError(
                f"The input changed during training: it no longer has {self._row_count:,} rows."
            )

    def label_rows(self, out: AnyPath | None) -> list[str]:
        """Make the pass, write the rows with a `cluster` column to any `out`, and return notes."""
        if out is None:
            deque(self.iter_labels(), maxlen=0)
            return self._format_notes()
        pending: deque[Ints] = deque()

        def iter_blocks() -> Iterator[Block]:
            for block, labels in self.iter_labels():
                pending.append(self._model.get_ids(labels))
                yield block._replace(X=None)

        rows = replace(self._rows, blocks=prefetch_blocks(iter_blocks()))
        output_notes = write_rows(rows, lambda _: {"cluster": pending.popleft()}, out)
        return self._format_notes() + output_notes

    def get_counts(self) -> LabelCounts:
        """Return the counts, after the pass."""
        if not self._class_counts:
            return LabelCounts(self._sizes, None)
        names, labels = zip(*self._class_counts, strict=True)
        counts = np.array(list(self._class_counts.values()))
        classes = encode_classes(np.array(names))
        return LabelCounts(self._sizes, CountedContingency(classes, np.array(labels), counts))

    def _format_notes(self) -> list[str]:
        return [f"In all rows: {note}" for note in self._rows.notes]

    def _count_classes(self, cells: Any, labels: Ints) -> None:
        pairs = pa.table({"class": pa.chunked_array(cells).combine_chunks(), "label": labels})
        pairs = pairs.group_by(pairs.column_names, use_threads=False).aggregate([([], "count_all")])
        names, codes, *_ = read_categories(pairs["class"], MissingMarkers(self._options.na))
        for code, label, count in zip(
            codes, pairs["label"].to_pylist(), pairs["count_all"].to_pylist(), strict=True
        ):
            if code >= 0:
                self._class_counts[names[code], label] += count
        description = "combinations of a --label and a cluster"
        require_within(_MAX_CONTINGENCY_CELLS, len(self._class_counts), description)
