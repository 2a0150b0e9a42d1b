"""Number formatting for cluster profiles and rules."""

import math

import numpy as np

from partita.interpretation.decoded_values import format_dates
from partita_core.encoder import DecodedFeature
from partita_numerics.arrays import Floats

_FIRST_YEAR, _LAST_YEAR = 1500, 2200


def get_thousands_separator(values: Floats) -> str:
    """Return a comma, or an empty string if all `values` may be years."""
    return "" if ((values >= _FIRST_YEAR) & (values <= _LAST_YEAR)).all() else ","


def _format_number(value: float, scale: float, separator: str) -> str:
    """Format `value` with enough decimals to resolve differences of size `scale`."""
    if math.isnan(value):
        return "missing"
    if not 1e-5 < scale < 1e12:
        return f"{value:.4g}"
    decimals = max(1 - math.floor(math.log10(scale)), 0)
    return f"{value:z{separator}.{decimals}f}"


def format_values(
    values: Floats, are_fractions: bool = False, decoded: DecodedFeature | None = None
) -> list[str]:
    """Format `values` with a common precision that distinguishes most of them."""
    if are_fractions:
        return [f"{value:.0%}" for value in values]
    distinct_values = np.unique(values[~np.isnan(values)])
    gaps = np.diff(distinct_values)
    if decoded and decoded.cycle:
        gaps = np.minimum(gaps, decoded.cycle[1] - gaps)
    if decoded and decoded.is_date:
        return format_dates(values, float(np.median(gaps)) if len(gaps) else 0)
    scale = np.median(gaps) if len(gaps) else abs(distinct_values).sum()
    are_integers = (distinct_values == distinct_values.round()).all() and scale < 1e12
    separator = get_thousands_separator(distinct_values)
    are_integers |= not separator and scale >= 1  # A median between two years.
    return [
        _format_number(value, 10 if are_integers else float(scale), separator) for value in values
    ]


def find_shortest_decimal(low: float, high: float) -> float:
    """Return the number with the fewest significant digits in the interval [low, high)."""
    if low <= 0 < high:
        return 0.0
    min_digits = -math.floor(math.log10(max(abs(low), abs(high))))
    rounded = (
        round(candidate, digits)
        for digits in range(min_digits, min_digits + 15)
        for candidate in (low / 2 + high / 2, low)
    )
    return next((candidate for candidate in rounded if low <= candidate < high), low)
