"""Seeds the global generators of `random` and `numpy.random` temporarily."""

import pickle
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_lock = threading.RLock()  # Serializes the users of the global generators across threads.


@contextmanager
def reserve_global_rngs(timeout: float = -1) -> Iterator[Callable[[int], None]]:
    """Lock the global generators, yield a function that seeds them, and restore them on exit.

    If another thread holds them for more than `timeout` seconds, they are left untouched and the
    yielded function does nothing. The default waits indefinitely.
    """
    if not _lock.acquire(timeout=timeout):
        yield lambda seed: None
        return
    try:
        states = _get_states()
        try:
            yield _set_seeds
        finally:
            _set_states(*states)
    finally:
        _lock.release()


@contextmanager
def seed_global_rngs(rng: np.random.Generator) -> Iterator[None]:
    """Seed `random` and `numpy.random` from `rng`, and restore their states on exit."""
    with reserve_global_rngs() as set_seeds:
        set_seeds(int(rng.integers(2**32)))
        yield


def get_global_rng_state() -> bytes:
    """Return the serialized states of `random` and `numpy.random`."""
    return pickle.dumps(_get_states())


def _set_seeds(seed: int) -> None:
    random.seed(seed)
    # The seeds differ, because both generators are Mersenne Twisters.
    np.random.seed(seed ^ 1)  # noqa: NPY002


def _get_states() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state()  # noqa: NPY002


def _set_states(python_state: Any, numpy_state: Any) -> None:
    random.setstate(python_state)
    if isinstance(numpy_state, tuple):  # NumPy restores a list four times as fast as an array.
        numpy_state = (numpy_state[0], numpy_state[1].tolist(), *numpy_state[2:])
    np.random.set_state(numpy_state)  # noqa: NPY002
