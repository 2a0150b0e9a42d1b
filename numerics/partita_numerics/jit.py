"""The decorators that compile kernels with Numba."""

import logging
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

from partita_numerics.errors import JitDisabledError
from partita_numerics.kernel_cache import enable_cache, get_kernel_source_digest

if numba.config.DISABLE_JIT:
    raise JitDisabledError(
        "NUMBA_DISABLE_JIT is set, but Partita's kernels use SIMD intrinsics that run only when "
        "compiled. Unset it. To debug a function of your own, remove its @numba.njit or "
        "compile=True instead."
    )


def kernel[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """Compile on first use and cache on disk, with IEEE arithmetic in the order written.

    Kernels are serial and release the GIL, and `partita_numerics.threads` spreads them over cores:
    Numba's own thread pools do not survive a fork or a threaded caller.
    """
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    enable_cache(compiled)
    return cast(FunctionT, compiled)


def inlined[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """Compile a helper that only kernels call. It is inlined into them, and cached with them."""
    get_kernel_source_digest(function.__module__)  # Before the file can change on disk.
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(FunctionT, numba.njit(function, forceinline=True, error_model="numpy", **options))


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Log the first compilation of a Partita kernel in this process."""

    has_logged = False

    def on_start(self, compilation: Any) -> None:
        if not self.has_logged and compilation.data["dispatcher"].__module__.startswith("partita"):
            self.has_logged = True
            logging.getLogger("partita").warning(
                "Compiling the kernels that this run needs; later runs load them from a cache."
            )

    def on_end(self, compilation: Any) -> None:
        """Do nothing. Numba requires this method."""


event.register("numba:compile", _CompilationListener())
