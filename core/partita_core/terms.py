"""Splits texts into terms and counts them, for the `tfidf` encoder and for keywords."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import count
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from partita_core.limits import MIN_ANONYMOUS_ROWS

# Thai, Lao, Myanmar, Khmer, kana and Han: scripts that put no spaces between words.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u1049\u1780-\u17d3\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    "\U00020000-\U0003ffff"
)
_MAX_WORD_LENGTH = 40  # A longer run is a key or encoded data.
# English function words, and the parts of their contractions. Saved models depend on this list.
_STOP_WORD_TEXT = """
    about above across after again against all almost along already also although always am among
    an and another any anyone anything are aren around as at be because been before being below
    between both but by can cannot could couldn did didn do does doesn doing don done down during
    each either else enough etc even ever every everyone everything few for from further get got
    had hadn has hasn have haven having he her here hers herself him himself his how however if
    in into is isn it its itself just least less ll many may me might more most much must my myself
    neither never no none nor not nothing now of off often on once one only onto or other others
    otherwise our ours ourselves out over own per perhaps please quite rather re same several shall
    she should shouldn since so some someone something sometimes still such than that the their
    theirs them themselves then there therefore these they this those though through throughout
    thus to together too toward towards under until up upon us ve very via was wasn we were weren
    what whatever when whenever where whereas whether which while who whom whose why will with
    within without would wouldn yet you your yours yourself
"""
_STOP_WORDS = frozenset(_STOP_WORD_TEXT.split())


@cache
def _compile_patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return the patterns of a word, and of a run of characters in an unspaced script."""
    # `\w` excludes combining marks, which are the vowels of Indic scripts.
    characters = map(chr, range(0x300, 0x2000))
    marks = "".join(c for c in characters if unicodedata.category(c).startswith("M"))
    word = re.compile(rf"\w(?:[\w{marks}]+|\+\+|#(?!\w))")  # Also C++ and C#.
    return word, re.compile(f"[{_UNSPACED}]+")


def split_words(text: str) -> list[str]:
    """Split at whitespace, to estimate a word count. Unspaced scripts split every 4 characters."""
    if text.isascii():
        return text.split()
    return re.findall(rf"[{_UNSPACED}]{{1,4}}|[^\s{_UNSPACED}]+", text)


def split_terms(text: str) -> list[str]:
    """Return the lowercase words of `text`, without single characters and English stop words.

    Scripts without spaces, such as Chinese, yield their character bigrams, after the words.
    """
    word_pattern, unspaced_pattern = _compile_patterns()
    text, bigrams = unicodedata.normalize("NFKC", text).lower(), []
    if not text.isascii():
        runs, text = unspaced_pattern.findall(text), unspaced_pattern.sub(" ", text)
        bigrams = [run[i : i + 2] for run in runs for i in range(max(len(run) - 1, 1))]
    words = word_pattern.findall(text)
    return [w for w in words if w not in _STOP_WORDS and len(w) <= _MAX_WORD_LENGTH] + bigrams


def count_terms(
    texts: Iterable[Any],
    terms: Sequence[str] | None = None,
    split: Callable[[str], Iterable[str]] = split_terms,
) -> tuple[Any, list[str]]:
    """Return the CSR matrix of counts, shape (n_texts, n_terms), and the terms of its columns.

    Without `terms`, these are the sorted terms that at least `MIN_ANONYMOUS_ROWS` texts contain.
    An item of `texts` that is not a string counts as an empty text.
    """
    known = dict(zip(terms or (), count(), strict=False))
    columns = defaultdict(count(len(known)).__next__, known)  # A new term gets the next index.
    indices, offsets = array("i"), array("i", [0])
    for text in texts:
        if isinstance(text, str):
            indices.extend(map(columns.__getitem__, split(text)))
        offsets.append(len(indices))
    shape = len(offsets) - 1, len(columns)
    counts = csr_array((np.ones(len(indices), np.float32), indices, offsets), shape)
    counts.sum_duplicates()
    if terms is None:
        is_frequent = np.bincount(counts.indices, minlength=len(columns)) >= MIN_ANONYMOUS_ROWS
        terms = sorted(term for term, j in columns.items() if is_frequent[j])
    selected = counts[:, np.array([columns[term] for term in terms], np.int32)]
    return selected.sorted_indices(), list(terms)
