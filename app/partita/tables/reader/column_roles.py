"""Heuristics that classify a column as numeric, categorical or excluded from the features.

Each `diagnose_*` function returns the reason to exclude a column, or None to keep it.
"""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum

import numpy as np

from partita.tables.cell_syntax import is_date
from partita.tables.reader.categories import Categories
from partita.tables.reader.number_parser import NumberParser
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_numerics.arrays import Floats

MAX_INFERRED_CATEGORIES = 64
"""A text column with more categories is a feature only if an option selects it."""

_PREFIX_ROWS = 1_000  # Checks run on this prefix first, where most columns already fail them.
_MIN_SEQUENCE_LENGTH = 20  # A shorter sequence of consecutive integers can be measurements.
_CLASS_NAMES = {"class", "classes", "label", "labels", "target"}
_ID_WORDS = {"id", "uid", "uuid", "guid", "identifier", "zip", "zipcode", "postcode"}
_KEY_WORDS = {"index", "idx", "no", "nr", "num", "number", "code", "key", "row", "rownames", "#"}
_CODE_WORDS = {"code", "cod", "codigo", "código", "codice"}
_CLUSTER_SUFFIXES = {"name", "label", "labels", "id", "no", "nr", "num", "number", "assignment"}
_DATE_WORDS = {"date", "datum", "fecha", "born", "dob", "birthdate", "birthday", "timestamp", "dt"}
_EVENT_WORDS = {"created", "updated", "joined", "signup", "since", "at", "on"}
_QUANTITY_WORDS = {"count", "total", "size", "length", "lines", "amount", "weight", "mg", "kg"}
_INDEX_NAME = re.compile(r"|Unnamed: \d+(?:\.\d+)?|index|level_\d")
"""The names that pandas gives its index in `to_csv`, `read_csv` and `reset_index`."""
_DATE_RANGES = [(7_000, 73_000), (19000101, 21001231), (3e8, 4e9), (3e11, 4e12)]
"""Value ranges of spreadsheet serial dates, YYYYMMDD, and Unix seconds and milliseconds."""
_RECENT_RANGES = [(32_874, 49_310), (19900101, 20351231), (6.3e8, 2.05e9), (6.3e11, 2.05e12)]
"""The same encodings, restricted to the years 1990 to 2035."""


class ExclusionReason(StrEnum):
    """Why a column is not a feature. The value is the text that the user sees."""

    CLASS_LABELS = "the classes"
    CLUSTER_LABELS = "earlier clusters"
    CONSTANT = "constant"
    DATE = "date"
    DROPPED = "dropped"
    EMPTY = "empty"
    IDENTIFIER = "id"
    INDEX = "the index"
    INFREQUENT = f"fewer than two categories with {MIN_ANONYMOUS_ROWS} rows"
    NOT_SELECTED = "not chosen"
    ROW_NUMBER = "row number"
    SAMPLE_WEIGHT = "the sample weight"
    KEYWORDS = "used only for keywords"
    KNOWN_LABELS = "the known labels"
    TEXT = "text"


def describe_exclusions(reasons: Mapping[str, str]) -> str:
    """Return a message that lists each excluded column with its reason."""
    details = ", ".join(f"{name} ({reason})" for name, reason in reasons.items())
    encodable = {
        ExclusionReason.TEXT: ("free text", "tfidf"),
        ExclusionReason.DATE: ("a date", "datetime"),
    }
    hints = (
        f" To use {content}, name it in --columns, or pass --encode COLUMN={encoder} "
        f"(in Python, encoders={{COLUMN: {encoder!r}}})."
        for reason, (content, encoder) in encodable.items()
        if reason in reasons.values()
    )
    return f"Excluded columns: {details}.{''.join(hints)}"


def diagnose_non_numeric(parser: NumberParser) -> str | None:
    """Diagnose a column with too few numbers. A reason with details is a plain string."""
    if parser.number_count >= max(parser.text_count, 1):
        return None
    if parser.other_unit is not None:
        return f"mixed units: {parser.unit} and {parser.other_unit or 'none'}"
    if not parser.text_count:
        return ExclusionReason.EMPTY
    if parser.number_count:
        return f"text in {parser.text_count:,} rows, numbers in {parser.number_count:,}"
    if is_date(parser.first_text_cell[1]):
        return ExclusionReason.DATE
    return ExclusionReason.TEXT


def is_ordinal_scale(parser: NumberParser, categories: Categories) -> bool:
    """Return whether a few numbers are mixed with recurring text, as in 0, 1, 2, "3 or more"."""
    return parser.text_count >= max(3, parser.row_count / 50) and len(categories.names) <= 12


def diagnose_categorical(name: str, categories: Categories) -> ExclusionReason | None:
    count, row_count = len(categories.group_spellings()), int((categories.codes >= 0).sum())
    if 2 * sum(map(is_date, categories.names)) > len(categories.names):
        return ExclusionReason.DATE
    if count < 2:
        return ExclusionReason.CONSTANT if count else ExclusionReason.EMPTY
    max_count = min(MAX_INFERRED_CATEGORIES, max(row_count / 2, MIN_ANONYMOUS_ROWS))
    if count > max_count or count == row_count:
        return ExclusionReason.TEXT
    return _diagnose_name(name)


def diagnose_numeric(
    name: str, values: Floats, texts: Sequence[str], *, has_missing: bool, is_index: bool
) -> ExclusionReason | None:
    """Diagnose a numeric column. `texts` are its first unparsed cells, with leading zeros."""
    if has_missing and not len(values := values[~np.isnan(values)]):
        return ExclusionReason.EMPTY
    samples, words = (values[:_PREFIX_ROWS], values), _split_words(name)
    if all((sample == values[0]).all() for sample in samples):
        return ExclusionReason.CONSTANT
    if _is_named_date(words, values):
        return ExclusionReason.DATE
    if not all((sample == np.trunc(sample)).all() for sample in samples):
        return None
    if reason := _diagnose_name(name):
        return reason
    if _are_padded_codes(texts):
        return ExclusionReason.IDENTIFIER
    if reason := _diagnose_key(words, values):
        return reason
    if is_index:
        return ExclusionReason.INDEX
    # One-digit codes are usually grades or flags. On its own, COD is chemical oxygen demand.
    is_code = words != ["cod"] and _has_keyword(words, _CODE_WORDS) and values.max() > 9
    return ExclusionReason.IDENTIFIER if is_code else None


def count_index_columns(header: list[str]) -> int:
    """Return the number of leading columns that are named like a saved pandas index."""
    is_index = [bool(_INDEX_NAME.fullmatch(name.strip())) for name in header]
    return is_index.index(False) if False in is_index else 0


def _split_words(name: str) -> list[str]:
    return re.findall(r"#|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _diagnose_name(name: str) -> ExclusionReason | None:
    words = _split_words(name)
    stem = words[:-1] if words and words[-1] in _CLUSTER_SUFFIXES else words
    if stem[-1:] in (["cluster"], ["kmeans"]) and _has_keyword(stem, {stem[-1]}):
        return ExclusionReason.CLUSTER_LABELS
    if name.casefold() in _CLASS_NAMES:
        return ExclusionReason.CLASS_LABELS
    return ExclusionReason.IDENTIFIER if _ID_WORDS.intersection(words[:1] + words[-1:]) else None


def _is_in_any_range(ranges: list[tuple[float, float]], values: Floats) -> bool:
    low, high = values.min(), values.max()
    return any(first <= low and high <= last for first, last in ranges)


def _has_keyword(words: list[str], keywords: set[str]) -> bool:
    """Return whether a name starts or ends with a keyword, and does not denote a quantity.

    "lines_of_code", "sales_to_date" and "code_size" are quantities.
    """
    if _QUANTITY_WORDS.intersection(words):
        return False
    is_object = len(words) > 1 and words[-2] in ("of", "per", "to")
    return bool(keywords.intersection(words[:1] + ([] if is_object else words[-1:])))


def _is_named_date(words: list[str], values: Floats) -> bool:
    """Return whether the name denotes a date, and all `values` are valid for one encoding."""
    if _has_keyword(words, _DATE_WORDS):
        return _is_in_any_range(_DATE_RANGES, values)
    if _EVENT_WORDS.intersection(words[-1:]) or words == ["day"]:
        return _is_in_any_range(_RECENT_RANGES, values)
    # A time in the range of spreadsheet days is more likely a duration.
    return _has_keyword(words, {"time", "day"}) and _is_in_any_range(_RECENT_RANGES[1:], values)


def _diagnose_key(words: list[str], values: Floats) -> ExclusionReason | None:
    """Diagnose unique integers, which are a key if they number the rows or are named like one."""
    if any(len(np.unique(sample)) < len(sample) for sample in (values[:_PREFIX_ROWS], values)):
        return None
    count, is_increasing = len(values), bool((values[1:] > values[:-1]).all())
    if values.max() - values.min() == count - 1:
        signal_count = is_increasing + (values.min() in (0, 1))
        if signal_count and count >= (3 if signal_count == 2 else _MIN_SEQUENCE_LENGTH):
            return ExclusionReason.ROW_NUMBER
    is_named = bool(words) and (words[-1] in _KEY_WORDS or words[0] in ("unnamed", "index"))
    is_key = is_named or (is_increasing and "".join(words).endswith("id"))
    return ExclusionReason.IDENTIFIER if is_key else None


def _are_padded_codes(texts: Sequence[str]) -> bool:
    """Return whether `texts` are zero-padded codes like "0001". "01" is more likely a month."""
    codes = [text.strip() for text in texts if text.strip()]
    is_padded = any(len(code) > 2 and code.startswith("0") for code in codes)
    return is_padded and all(code.isdecimal() for code in codes) and len(set(map(len, codes))) == 1
