"""Extracts the categories of a column, and encodes them as one-hot features."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from partita.tables.cell_syntax import normalize_category, normalize_text
from partita.tables.reader.number_parser import MissingMarkers, factorize_cells
from partita_core.errors import InputError
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_numerics.arrays import Floats

INFREQUENT = "(infrequent)"
"""The category that pools all values with fewer than `MIN_ANONYMOUS_ROWS` rows."""

# Leading and trailing zeros distinguish codes (1, 01) and versions (3.1, 3.10), but 1.0 is 1.
_NUMERIC_CODE = re.compile(r"-?0\d+|-?\d+[.,](?!0{1,2}$)\d+", re.ASCII)
_REPEATED_LETTERS = re.compile(r"(?:([^\W\d])(?:/?\1)++ ?)+")
_INITIALS = {"y", "n", "m", "f", "t"}  # Of yes, no, male, female, true and false.


class Categories(NamedTuple):
    names: list[str]
    codes: NDArray[np.intp]
    """Each row's index in `names`, or -1 if it is missing."""
    is_case_sensitive: bool = False
    counted_rows: NDArray[np.bool_] | slice = slice(None)
    """The rows that count toward the frequency of a category: those of positive weight."""

    def count_rows(self) -> Counter[str]:
        """Return the row count of each name."""
        counts = np.bincount(self.codes[self.counted_rows] + 1, minlength=len(self.names) + 1)[1:]
        return Counter(dict(zip(self.names, counts.tolist(), strict=True)))

    def group_spellings(self) -> list[Counter[str]]:
        """Return, for each category, the row count of each of its spellings."""
        groups: dict[str, Counter[str]] = defaultdict(Counter)
        for name, row_count in sorted(self.count_rows().items(), reverse=True):
            groups[name if self.is_case_sensitive else _fold_case(name)][name] = row_count
        return list(groups.values())

    def find_symbol_variants(self) -> list[str]:
        """Return frequent spellings of one symbol, such as "mW" and "MW", or an empty list.

        Letter case can carry meaning in a symbol, which it does not in a word.
        """
        keys = set(map(_fold_case, self.names))
        has_words = any(len(key) > 2 for key in keys) or (len(keys) > 1 and keys <= _INITIALS)
        for group in self.group_spellings():
            variants = sorted(name for name in group if group[name] >= MIN_ANONYMOUS_ROWS)
            if len(set(map(str.casefold, variants))) > 1 or len(variants) < 2:
                continue
            is_mixed_case = any(name not in (name.lower(), name.upper()) for name in variants)
            is_symbol = not has_words and (len(variants[0]) == 1 or is_mixed_case)
            if is_symbol or is_genotype(variants[0]):
                return variants
        return []

    def select_categories(self) -> list[str]:
        """Return the names to store: the frequent ones, sorted, then `INFREQUENT` if frequent."""
        groups = (group for group in self.group_spellings() if group.total() >= MIN_ANONYMOUS_ROWS)
        names = {group.most_common(1)[0][0] for group in groups} - {INFREQUENT}
        frequent = sorted(names, key=lambda name: (name.casefold(), name))
        is_pooled = self.count_unknown(frequent).total() >= MIN_ANONYMOUS_ROWS
        return [*frequent, INFREQUENT] if is_pooled else frequent

    def count_unknown(self, known: list[str]) -> Counter[str]:
        """Return the row count of each name that matches none of `known`."""
        pairs = zip(self.count_rows().items(), self._match_names(known), strict=True)
        return Counter(dict(item for item, index in pairs if index < 0))

    def get_indices(self, known: list[str]) -> list[int]:
        """Return each name's index in `known`, else that of `INFREQUENT`, else -1."""
        default = known.index(INFREQUENT) if INFREQUENT in known else -1
        return [default if index < 0 else index for index in self._match_names(known)]

    def encode_all(self) -> NDArray[np.intp]:
        """Return a code for each row that also tells rare categories apart, or -1 if missing."""
        names = [group.most_common(1)[0][0] for group in self.group_spellings()]
        return np.array([*self._match_names(names), -1])[self.codes]

    def encode_one_hot(self, known: list[str]) -> Floats:
        """Return one 0/1 feature per name in `known`. A missing value has only zeros."""
        indices = np.array([*self.get_indices(known), -1])[self.codes]
        return np.asarray(indices[:, None] == np.arange(len(known)), float)

    def _match_names(self, known: list[str]) -> list[int]:
        """Return each name's index in `known` under the strictest unambiguous match, or -1."""
        matches: dict[str, int] = {}
        for normalize in (str, _fold_case, lambda name: _fold_case(normalize_category(name))):
            indices: dict[str, int] = {}
            for index, key in enumerate(map(normalize, known)):
                indices[key] = -1 if key in indices else index
            for name in self.names:
                if name not in matches and (key := normalize(name)) in indices:
                    matches[name] = indices[key]
        return [matches.get(name, -1) for name in self.names]


def is_genotype(name: str) -> bool:
    """Return whether `name` consists of repeated letters, such as "Aa" or "AaBB"."""
    return bool(_REPEATED_LETTERS.fullmatch(name.casefold()))


def _fold_case(name: str) -> str:
    """Return `name` without differences in letter case, letter width and a final full stop."""
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


def read_categories(cells: Any, markers: MissingMarkers, known: Sequence[str] = ()) -> Categories:
    """Return the distinct values of `cells`. Those of a categorical dtype stay as they are.

    A default missing-value marker such as "NA" is a category if it is among the `known` ones.
    """
    is_typed = pa.types.is_dictionary(cells.type)
    missing = markers.user_categories | ({""} if is_typed else markers.categories - set(known))
    spellings, inverse = factorize_cells(cells)
    indices: dict[str, int] = {}
    codes = []
    for spelling in spellings.to_pylist():
        text, normalized = normalize_text(spelling or ""), normalize_category(spelling or "")
        name = text if is_typed or _NUMERIC_CODE.fullmatch(text) else normalized
        codes.append(-1 if normalized in missing else indices.setdefault(name, len(indices)))
    return Categories(list(indices), np.array(codes, np.intp)[inverse], is_typed)


def count_distinct_values(cells: Any) -> int:
    """Return the number of distinct non-null values, before the slow normalization in Python."""
    values, _ = factorize_cells(cells)
    return int(len(values) - values.null_count)


def read_labels(cells: Any, markers: MissingMarkers, option: str) -> NDArray[Any]:
    """Return the labels, with None where missing. Integers stay integers, so -1 can be noise."""
    names, codes, *_ = read_categories(cells, markers)
    if not names:
        raise InputError(f"{option}: the column is empty.")
    is_integer = all(name.removeprefix("-").isdecimal() and len(name) < 19 for name in names)
    is_integer = is_integer and len(set(map(int, names))) == len(names)  # 1 and 01 are distinct.
    classes: list[Any] = list(map(int, names)) if is_integer else names
    if is_integer and codes.min() >= 0:
        return np.array(classes)[codes]
    return np.array([*classes, None], object)[codes]
