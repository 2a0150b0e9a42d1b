"""The memory layouts in which kernels take labels and rows."""

from typing import Any

import numpy as np

from partita_numerics.arrays import Floats, Ints, as_read_only

Precision = type[np.floating[Any]]


def as_kernel_labels(labels: Ints) -> Ints:
    """Return `labels` as a read-only, C-contiguous int32 array."""
    return as_read_only(np.ascontiguousarray(labels, np.int32))


def pad_rows(X: Floats, lane_count: int) -> Floats:
    """Return `X` as cache-line-aligned float32, zero-padded to a multiple of `lane_count`."""
    row_count, feature_count = X.shape
    width = -(-feature_count // lane_count) * lane_count
    buffer = np.zeros(row_count * width + 16, np.float32)
    offset = -buffer.ctypes.data % 64 // buffer.itemsize
    rows = buffer[offset : offset + row_count * width].reshape(-1, width)
    rows[:, :feature_count] = X
    return as_read_only(rows)
