"""Principal axes against an exact SVD."""

import numpy as np
import pytest
from scipy import sparse

from partita_numerics.pca import compute_principal_axes, compute_sparse_principal_axes


def make_low_rank_rows(shape):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(shape[0], 3)) * [9, 5, 2]
    return scores @ rng.normal(size=(3, shape[1])) + rng.normal(4, 1, shape)


def assert_leading_axes(axes, centered):
    expected = np.linalg.svd(centered, full_matrices=False)[2][:3]
    assert abs(expected @ axes) == pytest.approx(np.eye(3), abs=1e-3)


@pytest.mark.parametrize("shape", [(500, 20), (50, 450), (450, 500), (500, 450)], ids=str)
def test_dense_axes_match_svd(shape):
    X = make_low_rank_rows(shape)
    X -= X.mean(axis=0)
    assert_leading_axes(compute_principal_axes(X, 3), X)


def test_sparse_axes_are_those_of_the_centered_rows():
    X = make_low_rank_rows((200, 450))
    axes = compute_sparse_principal_axes(sparse.csr_array(X), X.mean(axis=0), 3)
    assert_leading_axes(axes, X - X.mean(axis=0))


def test_null_space_is_excluded():
    X = make_low_rank_rows((10, 450))
    assert compute_principal_axes(X - X.mean(axis=0), 100).shape == (450, 9)
