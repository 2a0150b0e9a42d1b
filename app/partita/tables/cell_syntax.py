"""Lexical rules for one text cell: localized numbers, missing-value markers and dates."""

import re
import unicodedata
from enum import Enum, auto

MISSING_NUMBER_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "<na>", "null", "none", "nil", "\\n", "?", ".", ".."}
    | {"-", "--", "–", "—", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
"""Lowercase markers for numeric columns. In other columns, "None" or "-" may be a category."""
MISSING_CATEGORY_MARKERS = frozenset(
    {"", "NA", "N/A", "N/a", "n/a", "n.a.", "N.A.", "NaN", "nan", "NULL", "Null", "null", "?"}
    | {"<NA>", "\\N", *(mark.upper() for mark in MISSING_NUMBER_MARKERS if mark.startswith("#"))}
)
PLAIN_NUMBER = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"

_NUMERIC_LITERALS = {"true": 1.0, "false": 0.0, "inf": float("inf"), "infinity": float("inf")}
_ASCII_TRANSLATION = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},
    **str.maketrans("−–’\xa0\u2009\u202f", "--'   ", "$€£¥₹\0\u200b\ufeff"),
}


def _compile_number_pattern(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands_mark} ']\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    fraction = rf"(?:[{decimal_mark}](\d*))?"
    return re.compile(rf"(?=[{decimal_mark}]?\d)({grouped}|\d*){fraction}([eE][+-]?\d+)?", re.ASCII)


_NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
_NEGATIVE = re.compile(r"\((?P<bracketed>.*)\)|-(?P<before>.*)|(?P<after>.*)-")
_CENSORED = re.compile(r"[<>≤≥]=?\s*(?:[-+]?[.,]?\d.*|LO[DQ]|DL)|ND|n\.d\.|BDL")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d$|\d{1,2}:\d\d"
    r"|\d{1,2}[ .-]+[^\W\d]{3,9}[ .,-]+\d{2,4}$|[^\W\d]{3,9}\.? \d{1,2}, \d{4}"
    r"|(?:0?[1-9]|1[0-2])/(?:19|20)\d\d$|\d{4} ?[年년] ?\d{1,2} ?[月월]"
    # Without a year, or with the day of the week: "5-Jan", "Jan 2021", "Tue, 5 January 2021".
    rf"|(?:[a-z]{{3,9}},? )??(?:\d{{1,2}}[ -]{_MONTH}|{_MONTH}\.?[ -]\d{{1,4}})(?:,? \d{{4}})?$",
    re.IGNORECASE,
)


class CellType(Enum):
    EMPTY = auto()
    MISSING = auto()
    NUMBER = auto()
    TEXT = auto()


def parse_number(cell: str) -> dict[str, float]:
    """Return the value of `cell` for each valid decimal mark: two for "1,234", none for text."""
    text = cell.translate(_ASCII_TRANSLATION).strip()
    sign = 1
    if negative := _NEGATIVE.fullmatch(text):
        sign, text = -1, negative[negative.lastindex or 0]
    text = text.removeprefix("+").strip()
    if text.lower() in _NUMERIC_LITERALS:
        return dict.fromkeys(_NUMBER_PATTERNS, sign * _NUMERIC_LITERALS[text.lower()])
    is_percent, text = text.endswith("%"), text.removesuffix("%").rstrip()
    values = {}
    for mark, pattern in _NUMBER_PATTERNS.items():
        if match := pattern.fullmatch(text):
            integer_digits = re.sub(r"\D", "", match[1])
            exponent = match[3] or ""
            value = float(
                f"{integer_digits}.{match[2] or 0}{exponent or ('e-2' if is_percent else '')}"
            )
            values[mark] = sign * value / (100 if is_percent and exponent else 1)
    return values


def classify_cell(cell: str) -> CellType:
    text = cell.strip()
    if not text:
        return CellType.EMPTY
    if text.lower() in MISSING_NUMBER_MARKERS:
        return CellType.MISSING
    return CellType.NUMBER if re.match(PLAIN_NUMBER, text) or parse_number(text) else CellType.TEXT


def is_censored(cell: str) -> bool:
    """Return whether `cell` is a censored measurement, such as "<0.1" or "ND"."""
    return bool(_CENSORED.fullmatch(cell.strip()))


def is_date(cell: str) -> bool:
    return bool(_DATE.match(cell.strip()))


def normalize_text(text: str) -> str:
    """Return `text` in Unicode NFC, with collapsed whitespace and no byte-order mark."""
    return " ".join(unicodedata.normalize("NFC", text.replace("\ufeff", "")).split())


def normalize_category(cell: str) -> str:
    """Return the canonical form of a category, which is "1" for "1", "1.0" and "1,0"."""
    text = normalize_text(cell)
    if text.lower() in ("true", "false"):
        return text.lower()
    if re.fullmatch(r"-?\d{1,100}(?:[.,]0{1,2})?", text, re.ASCII):
        return str(int(re.split("[.,]", text)[0]))
    if re.fullmatch(r"-?\d+[.,]\d+", text, re.ASCII):
        return text.replace(",", ".").rstrip("0").rstrip(".")
    return re.sub(r"^'(?=[=+@-])", "", text)  # Undo `escape_formula`.
