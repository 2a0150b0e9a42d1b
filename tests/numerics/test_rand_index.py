"""The differentiable adjusted Rand index against scikit-learn's."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

from partita_numerics.rand_index import compute_soft_ari


def test_hard_labels_give_the_usual_index():
    rng = np.random.default_rng(0)
    first = rng.integers(4, size=200)
    second = np.where(rng.random(200) < 0.6, first, rng.integers(4, size=200))
    tables = contingency_matrix(first, second)[None].astype(float)
    actual = compute_soft_ari(tables, tables.sum(axis=2))[0]
    assert actual == pytest.approx([adjusted_rand_score(first, second)])
