"""Seeds the generators that pymoo creates internally. This is the only use of its private API.

When pymoo calls an operator without its `random_state`, `pymoo.util.default_random_state` creates
an unseeded generator, and no public setting prevents that. So `pymoo.util.np` is patched. The
upper bound on pymoo in pyproject.toml and `test_pymoo_rng.py` guard this dependency.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pymoo.util

from partita_numerics.global_rng import seed_global_rngs


@contextmanager
def seed_pymoo(rng: np.random.Generator) -> Iterator[None]:
    """Make pymoo's unseeded generators and the global generators follow `rng` in this context."""

    def get_generator(seed: int | None) -> np.random.Generator:
        return rng if seed is None else np.random.default_rng(seed)

    with seed_global_rngs(rng):  # Its lock also serializes the patch across threads.
        original = pymoo.util.np
        pymoo.util.np = SimpleNamespace(random=SimpleNamespace(default_rng=get_generator))
        try:
            yield
        finally:
            pymoo.util.np = original
