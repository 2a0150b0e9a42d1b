"""Parses a column of dates and times: typed, numeric, or text as people write it.

Arrow splits off the time of day. Only the distinct dates, which are few, are parsed in Python.
"""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partita_core.errors import InputError
from partita_numerics.arrays import Floats, Ints
from partita_plugins.encoders.arrow_cells import factorize_texts

ORDERS = ("dmy", "mdy", "ymd")

_SECONDS_PER_DAY = 86_400
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_EPOCH = datetime.date(1970, 1, 1)
_FIRST_TWO_DIGIT_YEAR = 1950
# Minimum, maximum, ticks per day and value at the epoch: spreadsheet days, Unix s and Unix ms.
_NUMERIC_ENCODINGS = [(7e3, 73e3, 1, 25_569), (1e8, 1e10, 864e2, 0), (1e11, 1e13, 864e5, 0)]
_TIME = (
    r"(?i)(?:^|[t_, ])(?P<hour>[01]?\d|2[0-4])"
    r"(?:[:h](?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?"
    r"[\s\p{Zs}]*(?P<half>[ap]\.?m\.?)?|[\s\p{Zs}]*(?P<short_half>[ap]\.?m\.?))"
    r" ?(?P<zone>[a-z]{0,4} ?(?:[+-]\d\d?(?::?\d\d)?)?)$"
)
_COMPACT_TIME = r"^((?:19|20)\d{6})[T_ ]?(\d\d)(\d\d)(\d\d)"
_ZONE = re.compile(r"([a-z]*) ?(?:([+-])(\d\d?):?(\d\d)?)?")
_ZONE_HOURS = {"": 0.0, "z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2}
_ZONE_HOURS |= {"eest": 3, "ist": 5.5, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "est": -5}
_ZONE_HOURS |= {"edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
# In English, German, French, Spanish, Portuguese, Italian and Dutch. Any prefix abbreviates one.
_MONTH_NAMES = (
    "january januar jänner janvier enero janeiro gennaio januari",
    "february februar février febrero fevereiro febbraio februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august août agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dezembro dicembre",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
}
_FILLER = re.compile(
    r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b|\b(?:of|at|del?)\b"
    r"|(?<=\d)(?:st|nd|rd|th|er)\b|[年月日년월일]|^'"
)
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)?")
_QUARTER = re.compile(r"(\d{4})[ -]?q([1-4])|q([1-4])[ /-]?(\d{4})")


class Dates(NamedTuple):
    """Parsed cells. The order of day and month may still be open."""

    texts: Any
    """The distinct cells, or None for a typed column."""
    indices: Ints | slice
    """Each row's index in `texts`."""
    days: Floats
    """Shape (3, n_texts): local days since 1970 in each of `ORDERS`, NaN if invalid or missing."""
    offsets: Floats
    """Shape (n_texts,): the UTC offset in days, NaN without a time zone."""

    def find_orders(self) -> list[str]:
        """Return the orders in which all dates are valid. Raise InputError if there is none."""
        is_valid = ~np.isnan(self.days)
        is_date = is_valid.any(axis=0)
        self._reject_texts(~is_date)
        orders = [o for o, valid in zip(ORDERS, is_valid, strict=True) if valid[is_date].all()]
        if not orders:
            first, second = (self._get_text(is_date & ~valid) for valid in is_valid[:2])
            raise InputError(f"{first!r} and {second!r} differ in the order of day and month.")
        return orders

    def get_days(self, orders: Sequence[str]) -> Floats:
        """Return each row's local days. Raise InputError unless the valid `orders` agree."""
        days = self.days[list(map(ORDERS.index, orders))]
        low, high = np.fmin.reduce(days), np.fmax.reduce(days)
        if (low < high).any():
            raise InputError(
                f"The order of day, month and year in {self._get_text(low < high)!r} is ambiguous. "
                "Write dates as 2024-01-31, or fit with datetime(order='dmy'), 'mdy' or 'ymd'."
            )
        self._reject_texts(np.isnan(low), f" in the order {orders[0]!r}" * (len(orders) == 1))
        return np.asarray(low[self.indices])

    def get_day_fractions(self) -> Floats:
        """Return each row's local time of day, from 0 to 1, which depends on no order."""
        days = np.fmin.reduce(self.days)
        self._reject_texts(np.isnan(days))
        return np.asarray(days[self.indices] % 1)

    def _reject_texts(self, mask: Any, detail: str = "") -> None:
        if self.texts is not None and (text := self._get_text(mask)) is not None:
            raise InputError(f"{text!r} is not a date or time{detail}. Correct it, or pass --na.")

    def _get_text(self, mask: Any) -> str | None:
        texts = self.texts.filter(mask).drop_null()
        return str(texts[0])[:40] if len(texts) else None


def parse_dates(cells: Any) -> Dates:
    """Parse an Arrow array. A time without a date is on 1 January 1970."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if getattr(cells.type, "extension_name", "") == "pandas.period":
        cells = pa.array(cells.to_pandas().dt.start_time)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _convert_timestamps(cells)
    texts, indices = factorize_texts(cells)
    spaced = pc.replace_substring_regex(texts, _COMPACT_TIME, r"\1 \2:\3:\4")
    hour, minute, second, half, short_half, zone = pc.extract_regex(spaced, _TIME).flatten()
    half = pc.utf8_lower(pc.binary_join_element_wise(half, short_half, "").fill_null(""))
    hours = _to_floats(hour)
    hours = np.where(
        pc.equal(half, ""), hours, hours % 12 + 12 * np.asarray(pc.starts_with(half, "p"))
    )
    seconds = 3_600 * hours + 60 * _to_floats(minute) + _to_floats(second)
    zones, zone_indices = factorize_texts(zone)
    offsets = np.array(list(map(_parse_zone, zones.to_pylist())), float)[zone_indices]

    dates = pc.replace_substring_regex(spaced, _TIME, "")
    numeric_days = _convert_numbers(dates)
    dates, date_indices = factorize_texts(pc.if_else(np.isnan(numeric_days), dates, None))
    days = np.array(list(map(_parse_date, dates.to_pylist()))).reshape(-1, 3)[date_indices].T
    days = np.fmin(days, numeric_days) + seconds / _SECONDS_PER_DAY
    return Dates(texts, indices, np.where(np.isinf(offsets), np.nan, days), offsets)


def _convert_timestamps(cells: Any) -> Dates:
    def to_days(timestamps: Any) -> Floats:
        ticks = np.asarray(timestamps.cast(pa.int64()).cast(pa.float64(), safe=False))
        return np.asarray(ticks / _TICKS_PER_SECOND[timestamps.type.unit] / _SECONDS_PER_DAY)

    cells = cells.cast(pa.timestamp("ms")) if pa.types.is_date(cells.type) else cells
    days = to_days(pc.local_timestamp(cells))
    offsets = days - to_days(cells) if cells.type.tz else np.full(len(days), np.nan)
    return Dates(None, slice(None), np.broadcast_to(days, (3, len(days))), offsets)


def _to_floats(digits: Any) -> Floats:
    """Return decimal strings as floats, with 0 for an empty string or a null."""
    padded = pc.utf8_lpad(pc.replace_substring(digits.fill_null(""), ",", "."), 1, "0")
    return np.asarray(padded.cast(pa.float64()))


def _convert_numbers(texts: Any) -> Floats:
    """Return the days of spreadsheet serial numbers and Unix times, and NaN for other `texts`."""
    is_number = pc.match_substring_regex(texts, r"^\d+(?:[.,]\d+)?(?:e\+?\d+)?$")
    numbers = _to_floats(pc.if_else(is_number, texts, None))
    days = np.full(len(numbers), np.nan)
    for low, high, ticks_per_day, epoch in _NUMERIC_ENCODINGS:
        days = np.where((low <= numbers) & (numbers < high), numbers / ticks_per_day - epoch, days)
    return days


def _parse_zone(zone: str | None) -> float:
    """Return the UTC offset in days: NaN for no zone, and infinity for an unknown one."""
    if not zone or not (match := _ZONE.fullmatch(zone.lower())):
        return np.nan
    name, sign, hours, minutes = match.groups("0")
    offset = (int(hours) + int(minutes) / 60) * (-1 if sign == "-" else 1)
    return (_ZONE_HOURS.get(name, np.inf) + offset) / 24


def _parse_date(text: str | None) -> list[float]:
    """Return the days since 1970 in each of `ORDERS`, with NaN where `text` is invalid."""
    if not text or len(text) > 50:
        return [0 if text == "" else np.nan] * 3
    text = _FILLER.sub(" ", text.lower()).strip(" ,")
    if match := _QUARTER.fullmatch(text):
        text = f"{match[1] or match[4]}-{3 * int(match[2] or match[3]) - 2}"
    elif match := _COMPACT_DATE.fullmatch(text):
        text = "-".join(match.groups("1"))
    elif re.fullmatch(r"[^\W\d]+-\d\d", text):  # A spreadsheet's "Jan-24".
        text = f"1-{text}"
    fields = re.findall(r"\d+|[^\d ,./'-]+", text)
    if 0 < len(fields) < 3 and len(year := max(fields, key=lambda f: f.isdecimal() * len(f))) == 4:
        fields.remove(year)
        fields = [year, *fields, "1", "1"][:3]
    if len(fields) != 3:
        return [np.nan] * 3
    if fields[0].isdecimal() and len(fields[0]) == 4:
        return [_count_days(fields, "ymd")] * 3
    if fields[0] in _MONTHS or fields[1] in _MONTHS:
        return [_count_days(fields, "mdy" if fields[0] in _MONTHS else "dmy")] * 3
    if re.fullmatch(r"(?:\d\.\d+|\d+\.\d)\.\d\d", text):  # A version, such as "1.2.10".
        return [np.nan] * 3
    return [_count_days(fields, order) for order in ORDERS]


def _count_days(fields: list[str], order: str) -> float:
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    with suppress(ValueError, OverflowError):
        if len(year) in (2, 4):
            short = (int(year) - _FIRST_TWO_DIGIT_YEAR) % 100 + _FIRST_TWO_DIGIT_YEAR
            year_number = short if len(year) == 2 else int(year)
            date = datetime.date(year_number, int(_MONTHS.get(month, month)), int(day))
            return (date - _EPOCH).days
    return np.nan
