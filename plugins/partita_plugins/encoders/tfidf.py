"""The default encoder of free text."""

from typing import Any, ClassVar

import numpy as np
lazy import pyarrow as pa

from partita_core.component import option
from partita_core.encoder import ColumnSample, Encoder, EncoderState, ValueType
from partita_core.errors import InputError
from partita_core.limits import MAX_COLUMNS, MIN_ANONYMOUS_ROWS
from partita_core.terms import count_terms, split_terms, split_words

_MAX_CATEGORIES = 64  # The reader infers no more categories than this.
_MIN_SENTENCE_WORDS = 4


class Tfidf(Encoder):
    """Sparse TF-IDF of the words of a text and of their prefixes."""

    takes: ClassVar[ValueType] = "text"
    content = "free_text"

    prefix_length: int = option(
        4, "Also count the prefix of this length of each word, as its stem. 0: none.", low=0
    )
    max_terms: int = option(
        MAX_COLUMNS, "Keep this many of the most frequent terms.", low=1, high=MAX_COLUMNS
    )

    @classmethod
    def find_columns(cls, samples: list[ColumnSample]) -> list[tuple[str, ...]]:
        return [(s.name,) for s in samples if s.is_requested and _is_free_text(s.cells)]

    def fit(self, values: Any) -> EncoderState:
        counts, terms = count_terms(values, split=self._split_with_prefixes)
        if not terms:
            raise InputError(
                f"No term occurs in {MIN_ANONYMOUS_ROWS} or more of its {len(values):,} rows. "
                "Use more texts, or the encoder sentence."
            )
        row_counts = np.bincount(counts.indices, minlength=len(terms))
        kept = np.sort(np.argsort(-row_counts, kind="stable")[: self.max_terms])
        idf = np.log((1 + len(values)) / (1 + row_counts[kept])) + 1
        return {"terms": np.array([terms[j] for j in kept]), "idf": idf.astype(np.float32)}

    def transform(self, state: EncoderState, values: Any) -> Any:
        weights, _ = count_terms(values, state["terms"].tolist(), self._split_with_prefixes)
        weights.data *= state["idf"][weights.indices]
        norms = np.sqrt(weights.power(2).sum(axis=1))
        weights.data /= np.repeat(norms, np.diff(weights.indptr))
        return weights

    def get_feature_names(self, state: EncoderState) -> list[str]:
        return list(state["terms"].tolist())

    def _split_with_prefixes(self, text: str) -> list[str]:
        """Return the terms of `text`. "prin*" relates "printer" to "printing" in any language."""
        words, length = split_terms(text), self.prefix_length
        return words + [f"{word[:length]}*" for word in words if length]


def _is_free_text(cells: Any) -> bool:
    """Return whether `cells` are many distinct sentences, or phrases that rarely repeat."""
    if cells is None or cells.type not in (pa.string(), pa.large_string()):
        return False
    texts = cells.drop_null().to_pylist()
    if len(distinct := set(texts)) < 2:
        return False
    word_count = sum(len(split_words(text)) for text in distinct) / len(distinct)
    if word_count >= _MIN_SENTENCE_WORDS:
        return len(distinct) > min(_MAX_CATEGORIES, len(texts) / MIN_ANONYMOUS_ROWS)
    return word_count >= 1.5 and 2 * len(distinct) > len(texts)
