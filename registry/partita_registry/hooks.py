"""The pluggy hooks that a plugin can implement."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pluggy

from partita_core.objective import Objective

PROJECT_NAME = "partita"

hookspec = pluggy.HookspecMarker(PROJECT_NAME)
hookimpl = pluggy.HookimplMarker(PROJECT_NAME)


@hookspec
def partita_parts() -> Iterable[Any]:  # type: ignore[empty-body]
    """Return component classes, and decorated functions such as a `partita.index`."""


@hookspec(firstresult=True)
def partita_kernel_list(objective: Objective) -> Path | None:
    """Return a file that lists the Numba kernels of a typical fit with `objective`, or None.

    On the first run after installation, idle cores compile those kernels in advance.
    """
