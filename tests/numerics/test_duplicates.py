"""Row hashes, against comparisons of the values."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from partita_numerics.duplicates import group_duplicates


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, np.float32, csr_array])
def test_only_identical_rows_share_a_group(convert):
    codes = np.random.default_rng(0).integers(6, size=(300, 3))
    X = np.array([0.0, -0.0, np.nan, -np.nan, 1.0, 2.0])[codes]
    values = np.nan_to_num(X, nan=9)
    groups = group_duplicates(convert(X))
    assert ((groups[:, None] == groups) == (values[:, None] == values).all(axis=2)).all()
