"""`NeuralClustering(k)` with default settings, and with one component changed."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score as ari

from partita import InputError, NeuralClustering
from partita_plugins.geometry import SAMPLE_ROWS


def fit_model(X, k, **settings):
    return NeuralClustering(k, random_state=0, **settings).fit(X)


def make_sheared(seed):
    X, truth = make_blobs(600, centers=[[0, 0], [5, 0], [10, 0]], random_state=seed)
    return X @ [[1, 1], [3, 4]], truth


def make_unbalanced(seed):
    return make_blobs([900, 25, 12], centers=[[0, 0], [9, 0], [0, 9]], random_state=seed)


def make_rounded(seed):
    X, truth = make_blobs(1500, centers=[[0, 0], [7, 0], [0, 7]], random_state=seed)
    return X.round(), truth


def make_high_dimensional(seed):
    return make_blobs(150, 300, centers=4, cluster_std=8, random_state=seed)


GENERATORS = {
    "moons": lambda seed: make_moons(500, noise=0.07, random_state=seed),
    "rings": lambda seed: make_circles(600, noise=0.05, factor=0.5, random_state=seed),
    "sheared": make_sheared,
    "unbalanced": make_unbalanced,
    "rounded": make_rounded,
    "wide": make_high_dimensional,
}


@pytest.mark.parametrize("kind", GENERATORS)
def test_defaults_recover_each_cluster_shape(kind):
    X, truth = GENERATORS[kind](1)
    labels = fit_model(X, truth.max() + 1).labels_
    assert ari(truth, labels) > 0.93


@pytest.mark.parametrize("kind", ["moons", "rings", "sheared", "unbalanced"])
def test_predict_generalizes_to_new_rows(kind):
    (X, truth), (new, new_truth) = GENERATORS[kind](1), GENERATORS[kind](2)
    assert ari(new_truth, fit_model(X, truth.max() + 1).predict(new)) > 0.93


def test_uniform_noise_does_not_merge_clusters():
    X, truth = make_moons(800, noise=0.05, random_state=0)
    noise = np.random.default_rng(0).uniform([-1.5, -1], [2.5, 1.5], (120, 2))
    assert ari(truth, fit_model(np.vstack([X, noise]), 2).labels_[:800]) > 0.98


@pytest.mark.parametrize("levels", [2, 3])
def test_discrete_column_does_not_split_clusters(levels):
    X, truth = make_blobs(450, centers=4.5 * np.eye(3), random_state=0)
    year = 2000 + np.random.default_rng(0).integers(levels, size=450)
    assert ari(truth, fit_model(np.column_stack([X, year]), 3).labels_) > 0.9


def test_columns_in_small_units_still_count_without_scaling():
    X, truth = load_wine(return_X_y=True)
    assert ari(truth, fit_model(X, 3, scale="none").labels_) > 0.75


def test_subsampled_fit_is_independent_of_thread_count(monkeypatch):
    X, truth = make_blobs(3 * SAMPLE_ROWS, 4, centers=3, cluster_std=1.5, random_state=3)
    models = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        models.append(fit_model(X, 3, patience=3))
    serial, parallel = models
    assert serial.n_training_rows_ == SAMPLE_ROWS
    assert (serial.model_.weights == parallel.model_.weights).all()
    assert (serial.labels_ == parallel.predict(X)).all()
    assert ari(truth, serial.labels_) > 0.97


@pytest.mark.parametrize(
    "change",
    [
        {"objective": "db", "optimizer": "de"},
        {"objective": "dunn"},
        {"optimizer": "ga"},
        {"architecture": "mlp"},
        {"start": "random"},
        {"min_cluster_size": 55},
    ],
    ids=str,
)
def test_invariants_hold_with_one_component_changed(change):
    X, _ = load_wine(return_X_y=True)
    model = fit_model(X, 3, budget=600, **change)
    sign = -1 if change.get("objective") == "db" else 1
    assert model.n_clusters_ == 3
    assert np.bincount(model.labels_).min() >= change.get("min_cluster_size", 6)
    if "min_cluster_size" not in change:
        assert sign * model.score_ >= sign * model.start_score_


def test_training_improves_on_random_initialization():
    X, truth = load_wine(return_X_y=True)
    start, trained = (fit_model(X, 3, start="random", budget=budget) for budget in (1, 2000))
    assert ari(truth, trained.labels_) > max(0.85, ari(truth, start.labels_))


@pytest.mark.parametrize("start", ["auto", "random"])
def test_centers_differ_from_all_rows(start):
    X, _ = make_moons(200, noise=0.1, random_state=0)
    model = fit_model(X, 2, start=start, budget=1).model_
    assert cdist(model.network.state["centres"], model.centering(model.scaling(X))).min() > 1e-6


def test_memberships_change_gradually_along_a_line():
    X, _ = make_moons(200, noise=0.1, random_state=0)
    line = np.linspace([-1, -1], [2, 1.5], 40_000)
    memberships = fit_model(X, 2).predict_proba(line)[:, 0]
    assert np.ptp(memberships) > 0.95
    assert abs(np.diff(memberships)).max() < 0.01


@pytest.mark.parametrize("name", ["centres", "axes", "means", "factors", "peaks"])
def test_state_with_wrong_shape_is_rejected(name):
    X, _ = make_moons(100, random_state=0)
    model = fit_model(X, 2, budget=1)
    state = model.model_.network.state
    state[name] = state[name][..., :1]
    with pytest.raises(InputError, match="invalid array shapes"):
        model.predict(X)


@pytest.mark.parametrize("seed", range(3))
def test_excess_k_does_not_create_tiny_clusters(seed):
    X = np.random.default_rng(seed).standard_t(8, size=(340, 4))
    X[:120] += 7
    assert np.bincount(NeuralClustering(3, random_state=0).fit_predict(X)).min() >= 9
