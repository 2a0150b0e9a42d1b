"""The privacy limit, and size limits that reject large inputs before they can exhaust memory."""

from partita_core.errors import InputError

MAX_COLUMNS = 20_000
MAX_SPARSE_COLUMNS = 1_048_576
MAX_MATRIX_ROWS = 20_000  # The matrix of all distances then takes 3.2 GB.
MAX_CLUSTERS = 1_000
MAX_WEIGHTS = 5_000_000
MAX_POPULATION_WEIGHTS = 100_000_000

MIN_ANONYMOUS_ROWS = 5
"""The minimum row count behind a stored name or average. Fewer rows would be disclosed by it."""


class LimitError(InputError):
    """The input exceeds a size limit."""


def require_within(limit: int, count: int, description: str) -> None:
    """Raise InputError if `count` exceeds `limit`. `description` is a plural noun phrase."""
    if count > limit:
        raise LimitError(f"{count:,} {description} are more than the limit of {limit:,}.")
