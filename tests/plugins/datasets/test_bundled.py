"""The datasets that are bundled with scikit-learn."""

import numpy as np
from sklearn.datasets import load_iris

from partita_plugins.datasets.bundled import Iris


def test_iris_equals_the_result_of_scikit_learns_loader():
    table, expected = Iris().load(), load_iris()
    assert np.array_equal(table.X, expected.data)
    assert np.array_equal(table.labels, expected.target_names[expected.target])
    assert (table.features, table.k) == (expected.feature_names, 3)
