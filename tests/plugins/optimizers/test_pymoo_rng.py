"""The patch of pymoo's private `pymoo.util.np`. A pymoo release that breaks it fails here."""

import numpy as np
import pymoo.util
import pytest

from partita_plugins.optimizers.pymoo_rng import seed_pymoo


@pymoo.util.default_random_state
def get_operator_rng(random_state=None):
    return random_state


def test_operator_without_random_state_gets_the_run_generator():
    rng = np.random.default_rng(0)
    with seed_pymoo(rng):
        assert get_operator_rng() is rng
    assert get_operator_rng() is not rng


def test_explicit_seed_is_respected():
    with seed_pymoo(np.random.default_rng(0)):
        assert get_operator_rng(seed=7).random() == np.random.default_rng(7).random()


def test_patch_is_removed_after_an_error():
    with pytest.raises(KeyError), seed_pymoo(np.random.default_rng(0)):
        raise KeyError
    assert pymoo.util.np is np
