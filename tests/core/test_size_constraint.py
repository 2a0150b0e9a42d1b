"""An explicit `min_cluster_size` holds on all rows when training uses a sample."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import partita

CENTERS = [[0, 0], [10, 0], [5, 30]]
X = make_blobs([1_500, 1_500, 60], centers=CENTERS, random_state=0)[0]


class LinearWithoutBackward(partita.Architecture):
    def initial_weights(self, network, X, count, rng):
        return rng.standard_normal((count, (network.n_features + 1) * network.n_clusters))

    def forward(self, network, weights, inputs):
        matrix = weights.reshape(-1, network.n_clusters)
        logits = inputs @ matrix[1:] + matrix[0]
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return [exponentials / exponentials.sum(axis=1, keepdims=True)]


@pytest.mark.parametrize("min_cluster_size", [300, 1_000])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"objective": "db", "optimizer": "de"},
        {"objective": "ch", "optimizer": "ga", "start": "random"},
        {"objective": "entropy", "optimizer": "gd", "architecture": "sigmoid_mlp"},
        {"objective": "dunn", "optimizer": "pso", "architecture": "linear", "start": "kmeans"},
        {"objective": "db", "optimizer": "de", "architecture": LinearWithoutBackward()},
    ],
    ids=["default", "db", "ch", "entropy", "dunn", "no_backward"],
)
def test_every_cluster_has_min_cluster_size_rows(settings, min_cluster_size):
    limits = {"min_cluster_size": min_cluster_size, "max_rows": 200, "budget": 300}
    model = partita.NeuralClustering(3, random_state=0, **limits, **settings).fit(X)
    assert np.bincount(model.labels_, minlength=3).min() >= min_cluster_size
    assert np.array_equal(model.predict(X), model.labels_)
    assert model.history_[-1][1:] == (model.score_, 0)


def test_every_member_of_a_front_has_min_cluster_size_rows():
    limits = {"min_cluster_size": 300, "max_rows": 200, "budget": 600}
    model = partita.NeuralClustering(3, objective=["db", "ch"], random_state=0, **limits).fit(X)
    for row in range(len(model.front_)):
        assert np.bincount(model.select(row).predict(X), minlength=3).min() >= 300


def test_projection_moves_only_the_required_rows():
    # The sample has all 50 outliers, which meet the bound there but not on all rows.
    X, y = make_blobs([12_000, 12_000, 50], centers=CENTERS, random_state=0)
    labels = partita.NeuralClustering(3, min_cluster_size=100, random_state=0).fit(X).labels_
    sizes = np.bincount(labels)
    assert 100 <= sizes.min() <= 105
    assert (labels[y == 2] == sizes.argmin()).all()
    assert all(np.bincount(labels[y == blob]).max() >= 11_945 for blob in (0, 1))
