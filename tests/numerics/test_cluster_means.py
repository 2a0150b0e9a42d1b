"""Cluster means and nearest centers against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from partita_numerics.cluster_means import compute_cluster_means
from partita_numerics.kmeans import assign_to_centers

X = np.random.default_rng(0).normal(size=(70, 3))
LABELS, WEIGHTS = np.arange(70) % 2, np.linspace(0.5, 3, 70)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_weighted_means_with_an_empty_cluster(convert):
    expected = [np.average(X[label::2], 0, WEIGHTS[label::2]) for label in (0, 1)]
    actual = compute_cluster_means(convert(X), LABELS, WEIGHTS, 3)
    assert actual == pytest.approx(np.array([*expected, [0, 0, 0]]))


def test_missing_values_are_skipped():
    incomplete = X.copy()
    incomplete[0, 0] = incomplete[1::2, 1] = np.nan
    means = compute_cluster_means(incomplete, LABELS, WEIGHTS)
    assert means[0, 0] == pytest.approx(np.average(X[2::2, 0], 0, WEIGHTS[2::2]))
    assert np.argwhere(np.isnan(means)).tolist() == [[1, 1]]


def test_assignment_matches_cdist():
    labels, squares = assign_to_centers(X, X[:5])
    expected = cdist(X, X[:5], "sqeuclidean")
    assert np.array_equal(labels, expected.argmin(axis=1))
    assert squares == pytest.approx(expected.min(axis=1))


def test_assignment_rejects_centers_of_another_width():
    with pytest.raises(ValueError, match=r"centers has shape \(5, 2\)"):
        assign_to_centers(X, X[:5, :2])
