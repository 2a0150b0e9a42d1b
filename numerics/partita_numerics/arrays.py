"""Array type aliases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]


def as_read_only[ArrayT: NDArray[Any]](array: ArrayT) -> ArrayT:
    """Return a read-only view of `array`."""
    view = array.view()
    view.setflags(write=False)
    return view
