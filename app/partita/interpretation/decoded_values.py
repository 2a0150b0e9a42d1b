"""Dates and cyclic values in explanations: their ranges, thresholds and formatting."""

from typing import Any

import numpy as np

from partita_core.encoder import DecodedFeature
from partita_numerics.arrays import Floats

_MILLISECONDS_PER_DAY = 86_400_000
_MAX_DAYS_WITH_TIME = 4
_UNITS: tuple[Any, ...] = ("Y", "M", "D", "h", "m", "s")


def wrap_values(values: Floats, decoded: DecodedFeature | None) -> Floats:
    """Return cyclic `values` within their usual range, and others unchanged."""
    if not (decoded and decoded.cycle):
        return values
    start, period = decoded.cycle
    return np.round((values - start) % period + start, 9)


def center_cycle(values: Floats, members: Floats, period: float) -> Floats:
    """Return `values` shifted by whole periods, to within half a period of the members' mean."""
    angle = np.angle(np.nansum(np.exp(2j * np.pi * members / period)))
    return np.asarray(values - period * np.round(values / period - angle / (2 * np.pi)))


def format_dates(days: Floats, scale: float) -> list[str]:
    """Format days since 1970, with times if they resolve differences of `scale` days."""
    known = days[~np.isnan(days)]
    has_date = not ((known >= 0) & (known < 1)).all()
    has_time = not has_date or (scale < _MAX_DAYS_WITH_TIME and (known % 1).any())
    unit = ("m" if scale > 1 / 144 else "s") if has_time else "D"
    texts = np.datetime_as_string(_to_datetimes(days), unit).tolist()  # type: ignore[call-overload]
    return [
        "missing" if text == "NaT" else text.replace("T", " ") if has_date else text[11:]
        for text in texts
    ]


def find_roundest_date(low: float, high: float) -> float:
    """Return the start of a year, or else of a month, a day and so on, in [low, high) days."""
    middle = _to_datetimes(np.array([low / 2 + high / 2]))
    starts = (
        middle.astype(f"M8[{unit}]") + np.timedelta64(step, unit)
        for unit in _UNITS
        for step in (0, 1)
    )
    days = (start.astype("M8[ms]").view(np.int64)[0] / _MILLISECONDS_PER_DAY for start in starts)
    return float(next((day for day in days if low <= day < high), low))


def _to_datetimes(days: Floats) -> np.ndarray:
    return np.round(days * _MILLISECONDS_PER_DAY).astype("M8[ms]")
