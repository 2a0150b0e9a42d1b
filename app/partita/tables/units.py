"""Lexical rules for a quantity: a number with a unit or a currency, such as "61.3 kg" or "R$ 12".

Almost any word after a number is a unit. Before a number, only a currency is, because other
prefixes form codes: "A12", "Q1", "Room 5".
"""

import re
from functools import lru_cache
from typing import Any

lazy import pyarrow as pa
lazy import pyarrow.compute as pc

_CURRENCY_CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|ISK"
    "|JPY|KES|KRW|KWD|KZT|LKR|MAD|MXN|MYR|NGN|NOK|NPR|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|SAR"
    "|SEK|SGD|THB|TND|TRY|TWD|TZS|UAH|UGX|USD|VND|XAF|XOF|ZAR"
)
_CURRENCY_SIGN = "[$¢-¥฿₠-⃀＄￡￥]"
_CURRENCY = (
    rf"[A-Z]{{0,3}}{_CURRENCY_SIGN}|{_CURRENCY_CODES}|(?:R[ps]|[Kk]r|S?Fr|S/|KSh|Ksh|Tk|zł|Kč)\.?"
)
# The character classes are explicit, because both `re` and Arrow's RE2 run the pattern.
_SPACES = " \xa0\u2009\u202f"
_LETTER = "[A-Za-zµÀ-ÖØ-öø-ӿ°º℃℉ぁ-ヿ一-鿿가-힣]"
_TERM = rf"(?:{_LETTER}{{1,12}}[23²³]?|{_CURRENCY_SIGN})"
_QUANTITY = (
    rf"^(?P<open>[-−+(]?)(?P<prefix>{_CURRENCY})?[{_SPACES}]*"
    rf"(?P<number>[-−+]?[.,]?[0-9](?:[0-9.,'’{_SPACES}]*[0-9])?(?:[eE][+-]?[0-9]+)?)"
    rf"(?P<suffix>[{_SPACES}]*(?:(?:sq|cu|fl)\.? |° |/)?{_TERM}(?:[/·]{_TERM})*\.?)?(?P<close>\)?)$"
)
_NOT_A_UNIT = re.compile(
    r" ?(?:st|nd|rd|th|[ap]m|jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec|january|february"
    r"|march|april|june|july|august|september|october|november|december)\.?",
    re.IGNORECASE,
)
# Without a space, one letter or capitals usually complete a code, as in "12B" and "1011AB".
_CODE_SUFFIX = re.compile(
    rf"(?!(?:[dghklmstxKLMVW]|[KMGT]B|[KCM]M|KG|ML|HP|{_CURRENCY_CODES})$)(?:[a-z]|[A-Z]+)"
)
_CASE_INSENSITIVE = re.compile(r"[A-Za-z][a-z]{2,}|[A-Z]{3,}|(?i:[kc][gm]|lb|ml|oz|ft)")
_MULTIPLIERS = {"k", "K", "M", "B", "mn", "bn", "mio", "thousand", "million", "billion", "万"}


def split_quantity(cell: str) -> tuple[str, str]:
    """Return the number and the unit of `cell`, or `cell` and "" if it is not a quantity."""
    parts = re.match(_QUANTITY, cell.strip())
    if parts and (unit := _get_unit(f"{parts['prefix'] or ''}|{parts['suffix'] or ''}")):
        return parts["open"] + parts["number"] + parts["close"], unit
    return cell, ""


def split_quantities(cells: Any) -> tuple[Any, Any]:
    """Apply `split_quantity` to an Arrow array of trimmed strings. A null has the unit ""."""
    opening, prefix, number, suffix, closing = pc.extract_regex(cells, _QUANTITY).flatten()
    affixes = pc.binary_join_element_wise(prefix, suffix, "|").fill_null("|").dictionary_encode()
    units = pa.array(map(_get_unit, affixes.dictionary.to_pylist()), pa.string())
    units = units.take(affixes.indices)
    numbers = pc.binary_join_element_wise(opening, number, closing, "")
    return pc.if_else(pc.equal(units, ""), cells, numbers), units


def normalize_unit(unit: str) -> str:
    """Return a key that equates "kg" with "Kg" and "year" with "years", but not "mW" with "MW"."""
    unit = unit.removesuffix(".")
    return unit.lower().removesuffix("s") if _CASE_INSENSITIVE.fullmatch(unit) else unit


def is_multiplier(unit: str) -> bool:
    """Return whether `unit` scales its number, so that "900" and "1.2k" are not comparable."""
    return unit.split()[-1].removesuffix(".") in _MULTIPLIERS


@lru_cache
def _get_unit(affixes: str) -> str:
    """Return the unit for "PREFIX|SUFFIX", or "" for a code, an ordinal, a time or a date."""
    prefix, suffix = re.sub(f"[{_SPACES}]+", " ", affixes).split("|")
    if not prefix and (_NOT_A_UNIT.fullmatch(suffix) or _CODE_SUFFIX.fullmatch(suffix)):
        return ""
    return f"{prefix} {suffix.strip()}".strip()
