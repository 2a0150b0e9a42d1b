"""The exception of this package, in a module that does not import Numba."""


class JitDisabledError(ValueError):
    """Numba's JIT is disabled. The command line prints the message and exits with status 2."""
