"""A view's normalized rows in the layouts of the kernels. Call these through `data.shared`."""

from partita_core.data_view import DataView
from partita_numerics.arrays import Floats, as_read_only
from partita_numerics.layouts import Precision, pad_rows
from partita_numerics.simd_math import to_tiles


def compute_unit_rows(data: DataView, precision: Precision) -> Floats:
    """Return `data.X_normalized` in `precision`, read-only."""
    return as_read_only(data.X_normalized.astype(precision, copy=False))


def compute_unit_tiles(data: DataView, precision: Precision) -> Floats:
    """Return the normalized rows in the tiled layout of the SIMD kernels."""
    return to_tiles(data.shared(compute_unit_rows, precision))


def compute_padded_rows(data: DataView, lane_count: int) -> Floats:
    """Return the normalized rows as float32, zero-padded to a multiple of `lane_count`."""
    return pad_rows(data.X_normalized, lane_count)
