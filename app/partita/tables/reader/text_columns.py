"""Finds and reads the columns of free text from which the clusters get their keywords."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita.tables.column_names import NameIndex
from partita.tables.reader.column_roles import ExclusionReason
from partita.tables.reader.column_selection import ColumnSelection
from partita.tables.reader.column_values import ColumnPreview, preview_column
from partita.tables.reader.configuration import load_reader_config
from partita.tables.reader.encoder_input import convert_sources
from partita.tables.reader.encoder_selection import find_default_encoders
from partita.tables.reader.number_parser import MissingMarkers, NumberParser
from partita.tables.reader.typed_sources import read_frame
from partita.tables.rows import RowStream
from partita_core.encoder import ColumnSample, Encoder
from partita_core.model import FittedModel
from partita_core.terms import split_words

_MIN_EMBEDDING_COLUMNS = 32
_MIN_WORDS_BESIDE_NUMBERS = 3  # On average. Shorter texts in a wide table are usually names.


def select_text_columns(
    rows: RowStream,
    parsers: list[NumberParser],
    selection: ColumnSelection,
    previews: Mapping[int, ColumnPreview],
    encoders: Mapping[tuple[int, ...], Encoder],
) -> None:
    """Set `selection.texts` to the encoded text columns, or else to one beside embeddings."""
    by_source = {j: encoder for sources, encoder in encoders.items() for j in sources}
    selection.texts = [
        j
        for j, encoder in sorted(by_source.items())
        if previews[j].sample.cells is not None
        and (encoder.content == "free_text" or _is_free_text(previews[j].sample))
    ]
    has_vectors = any(encoder.content == "embedding" for encoder in encoders.values())
    if selection.texts or not (has_vectors or _has_embedding_columns(previews.values())):
        return
    reserved = {*by_source, *selection.required, *selection.categorical, *rows.nominal_columns}
    samples = {j: preview.sample for j, preview in previews.items()} | {
        j: preview_column(rows, parsers[j], is_requested=False).sample
        for j, reason in selection.excluded.items()
        if reason is ExclusionReason.NOT_SELECTED
    }
    lengths = {
        j: np.mean([len(split_words(text)) for text in sample.cells.drop_null().to_pylist()])
        for j, sample in samples.items()
        if j not in reserved and _is_free_text(sample)
    }
    if lengths and (has_vectors or max(lengths.values()) >= _MIN_WORDS_BESIDE_NUMBERS):
        longest = max(lengths, key=lambda j: (lengths[j], rows.names[j]))
        selection.texts, selection.excluded[longest] = [longest], ExclusionReason.KEYWORDS


def _is_free_text(sample: ColumnSample) -> bool:
    """Return whether the column would get an encoder of free text if the user requested it."""
    if sample.cells is None:
        return False
    encoders = find_default_encoders({0: sample._replace(is_requested=True)})
    return any(encoder.content == "free_text" for encoder in encoders.values())


def _has_embedding_columns(previews: Collection[ColumnPreview]) -> bool:
    """Return whether many columns have fractional values, unlike counts and ratings."""
    numeric = (numbers for p in previews if (numbers := p.sample.numbers) is not None)
    fractional = (numbers for numbers in numeric if (abs(np.modf(numbers)[0]) > 0).mean() > 0.5)
    return len(list(islice(fractional, _MIN_EMBEDDING_COLUMNS))) == _MIN_EMBEDDING_COLUMNS


def join_texts(columns: Sequence[Any], markers: MissingMarkers) -> NDArray[Any] | None:
    """Return each row's texts in the Arrow `columns` as one string, or None if all are missing."""
    if not columns:
        return None
    values = convert_sources(columns, "text", markers)
    if len(columns) == 1:
        return np.asarray(values)
    return np.array(["\n".join(filter(None, row)) or None for row in values], object)


def read_frame_texts(frame: Any, model: FittedModel) -> NDArray[Any] | None:
    """Return `Table.texts` for `frame`, from those of the model's text columns that it has."""
    config, rows = load_reader_config(model), read_frame(frame)
    is_positional = not (rows.has_header and config.has_header) and len(config.header) == len(
        rows.names
    )
    index = NameIndex(config.header if is_positional else rows.names)
    indices = [j for name in config.text_columns if (j := index.find_index(name)) is not None]
    return join_texts([rows.first_block.columns[j] for j in indices], MissingMarkers(config.na))
