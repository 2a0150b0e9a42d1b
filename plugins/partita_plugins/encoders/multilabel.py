"""The `multilabel` encoder, for several tags in each cell, such as "rock|jazz"."""

from collections import Counter
from typing import Any, ClassVar, NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from scipy.sparse import csr_array

from partita_core.component import option
from partita_core.encoder import ColumnSample, DecodedFeature, Encoder, EncoderState, ValueType
from partita_core.errors import InputError
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_core.matrices import stays_sparse
from partita_numerics.arrays import Ints
lazy from partita_plugins.encoders.arrow_cells import (
    factorize_texts,
    is_list_type,
    is_string_type,
    to_texts,
)

_SEPARATORS = "|;,"  # By priority, as tags that a later one separates do not contain an earlier.
_MIN_SEPARATED_FRACTION = 0.05
_MIN_UNORDERED_FRACTION = 0.2
_MAX_WORDS_PER_TAG = 6


class Multilabel(Encoder):
    """Turns a cell such as a|b|c, or a list of strings, into one indicator per tag."""

    takes: ClassVar[ValueType] = "arrow"

    separator: str | None = option(None, "The text between tags. By default | ; or ,", tune=False)

    @classmethod
    def find_columns(cls, samples: list[ColumnSample]) -> list[tuple[str, ...]]:
        return [(sample.name,) for sample in samples if _holds_tags(sample.cells)]

    def fit(self, values: Any) -> EncoderState:
        separator = self.separator or _find_separator(values)
        tags = _split_tags(values, [separator] if separator else [])
        keys = sorted(set(tags.keys.drop_null().to_pylist()))
        row_counts = tags.encode(keys).sum(axis=0)
        spellings: dict[str, str] = {}
        counts = np.bincount(tags.indices, minlength=len(tags.keys))
        for _, spelling, key in sorted(
            zip(
                counts, tags.spellings.fill_null("").to_pylist(), tags.keys.to_pylist(), strict=True
            )
        ):
            spellings[key] = spelling  # The most frequent one comes last.
        names = [spellings[keys[j]] for j in np.flatnonzero(row_counts >= MIN_ANONYMOUS_ROWS)]
        if not names:
            raise InputError(f"No tag occurs in {MIN_ANONYMOUS_ROWS} rows. Check the separator.")
        # New rows may use another separator, if it cannot be part of a stored tag.
        others = [] if self.separator else sorted(set(_SEPARATORS) - set("".join(names)))
        separators = dict.fromkeys(filter(None, [separator, *others]))
        return {"tags": np.array(names), "separators": np.array(list(separators), str)}

    def transform(self, state: EncoderState, values: Any) -> Any:
        tags = _split_tags(values, state["separators"].tolist())
        indicators = tags.encode(pc.utf8_lower(pa.array(state["tags"])))
        if stays_sparse(indicators):
            return indicators
        features = indicators.toarray()
        is_unknown = (tags.lengths > 0) & ~features.any(axis=1)
        features[is_unknown | np.asarray(values.is_null())] = np.nan
        return features

    def get_feature_names(self, state: EncoderState) -> list[str]:
        return list(state["tags"].tolist())

    def get_decoded_features(self, state: EncoderState) -> list[DecodedFeature]:
        return [DecodedFeature(tag=tag) for tag in state["tags"].tolist()]


class _Tags(NamedTuple):
    """The tags of all cells, in order."""

    spellings: Any
    """The distinct tags."""
    keys: Any
    """Their lowercase forms, with null for an empty one."""
    indices: Ints
    """Each occurrence's index in `spellings`."""
    lengths: Ints
    """Each row's number of occurrences."""

    def encode(self, keys: Any) -> Any:
        """Return the CSR matrix, shape (n_rows, n_keys), of which row has which of `keys`."""
        positions = pc.index_in(self.keys, pa.array(keys, pa.string())).fill_null(-1)
        columns = np.asarray(positions)[self.indices]
        rows = np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)
        is_known = columns >= 0
        entries = np.ones(is_known.sum(), bool), (rows[is_known], columns[is_known])
        return csr_array(entries, (len(self.lengths), len(keys))).astype(np.float32)


def _split_tags(cells: Any, separators: list[str]) -> _Tags:
    if not is_list_type(cells.type):
        # As Python, JSON and PostgreSQL print a list.
        cells = pc.replace_substring_regex(to_texts(cells), r"(?s)^[\[{](.*)[\]}]$", r"\1")
        first, *others = separators or ["\0"]
        for other in others:
            cells = pc.replace_substring(cells, other, first)
        cells = pc.split_pattern(cells, first)
    spellings, indices = factorize_texts(pc.list_flatten(cells))
    spellings = pc.utf8_normalize(pc.utf8_trim(spellings, "'\" "), "NFC")
    keys = pc.if_else(pc.equal(spellings, ""), None, pc.utf8_lower(spellings))
    return _Tags(spellings, keys, indices, np.asarray(pc.list_value_length(cells).fill_null(0)))


def _find_separator(cells: Any) -> str | None:
    """Return the first separator that enough of the text `cells` contain."""
    if is_list_type(cells.type):
        return None
    texts = to_texts(cells).drop_null()
    for separator in _SEPARATORS:
        count = pc.sum(pc.match_substring(texts, separator), min_count=0).as_py()
        if count > _MIN_SEPARATED_FRACTION * len(texts):
            return separator
    return None


def _holds_tags(cells: Any) -> bool:
    """Return whether `cells` are sets of short, recurring tags."""
    if cells is None or not (is_list_type(cells.type) or is_string_type(cells.type)):
        return False
    if is_list_type(cells.type):
        separator = None
        if not (
            is_string_type(cells.type.value_type) or pa.types.is_integer(cells.type.value_type)
        ):
            return False
    elif not (separator := _find_separator(cells)):
        return False
    tags = _split_tags(cells, [separator] if separator else [])
    keys = np.array(tags.keys.to_pylist(), object)[tags.indices]
    rows = [list(filter(None, row)) for row in np.split(keys, tags.lengths.cumsum()[:-1])]
    row_counts = Counter(tag for row in rows for tag in set(row))
    total = row_counts.total()
    if sum(count >= MIN_ANONYMOUS_ROWS for count in row_counts.values()) < 2:
        return False
    if not separator:
        return True
    is_recurring = 2 * sum(count for count in row_counts.values() if count > 1) > total
    is_short = sum(len(t.split()) * n for t, n in row_counts.items()) <= _MAX_WORDS_PER_TAG * total
    # Pairs that can repeat a value are genotypes, such as "0|0".
    is_set = set(map(len, rows)) - {0} != {2} or total > 0.9 * sum(map(len, rows))
    # In "Austin, TX" and "Yes, always", each part has its own position.
    unordered = {row[0] for row in rows if row} & {tag for row in rows for tag in row[1:]}
    is_unordered = sum(map(row_counts.__getitem__, unordered)) >= _MIN_UNORDERED_FRACTION * total
    return is_recurring and is_short and is_set and (is_unordered or separator == "|")
