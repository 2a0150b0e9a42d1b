"""`min_cluster_size` and `max_cluster_size` as counts and fractions."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score

import partita
from partita_registry.registry import registry

TIGHT = {"min_cluster_size": 0.24, "max_cluster_size": 0.26}
OPTIMIZERS = [
    entry.component_class.name
    for entry in registry.list_entries("optimizer")
    if entry.is_built_in
    and not any(field.is_required() for field in entry.component_class.model_fields.values())
]


def make_table(sizes=(240, 100, 40, 20), seed=0):
    centers = 6 * np.eye(len(sizes))
    return make_blobs(list(sizes), centers=centers, random_state=seed)[0]


def fit_model(X, k=4, sample_weight=None, **settings):
    model = partita.NeuralClustering(k, random_state=0, **settings)
    return model.fit(X, sample_weight=sample_weight)


def assert_sizes_within(model, X, min_size, max_size):
    assert np.array_equal(model.predict(X), model.labels_)
    sizes = np.unique_counts(model.labels_).counts
    assert min_size <= sizes.min() <= sizes.max() <= max_size


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_bounds_hold_with_every_optimizer(optimizer):
    X = make_table(seed=len(optimizer))
    model = fit_model(X, objective="db", optimizer=optimizer, start="random", budget=700, **TIGHT)
    assert_sizes_within(model, X, 96, 104)


@pytest.mark.parametrize("architecture", ["linear", "mlp", "sigmoid_mlp", "rbf"])
@pytest.mark.parametrize("objective", ["clarity", "ch", "entropy", ["db", "ch"]], ids=str)
def test_equal_sizes_hold_on_all_rows_after_training_on_a_sample(objective, architecture):
    X, settings = make_table(), {"objective": objective, "architecture": architecture}
    model = fit_model(X, max_cluster_size=100, max_rows=150, budget=100, **settings)
    assert_sizes_within(model, X, 100, 100)


@pytest.mark.parametrize(
    "settings", [{"start": "kmeans"}, {"start": "hdbscan"}, {"metric": "cosine"}]
)
def test_bounds_hold_with_other_starts_and_metrics(settings):
    X = make_table()
    assert_sizes_within(fit_model(X, budget=50, **TIGHT, **settings), X, 96, 104)


def test_bounds_hold_with_many_identical_rows():
    X = np.random.default_rng(0).integers(0, 3, (1_000, 3)).astype(float)
    assert_sizes_within(fit_model(X, **TIGHT), X, 240, 260)


def test_bounds_count_sample_weights():
    X, weights = make_table(), np.tile([0, 1, 2, 1], 100)
    sizes = np.bincount(fit_model(X, sample_weight=weights, **TIGHT).labels_, weights)
    assert 96 <= sizes.min() <= sizes.max() <= 104


@pytest.mark.parametrize("min_size", [3, 70])
def test_a_minimum_gives_the_same_fit_as_a_count_and_as_a_fraction(min_size):
    X = make_blobs([200, 80, 20], random_state=0)[0]
    by_count, by_fraction = (
        partita.NeuralClustering(4, min_cluster_size=size, random_state=0).fit(X)
        for size in (min_size, min_size / len(X))
    )
    assert np.array_equal(by_count.model_.weights, by_fraction.model_.weights)
    assert by_count.history_[0].shortfall == 0


def test_bounds_that_do_not_bind_change_no_label():
    X = make_table()
    bounded = fit_model(X, min_cluster_size=0.02, max_cluster_size=0.7)
    assert np.array_equal(bounded.labels_, fit_model(X).labels_)


def test_a_maximum_splits_a_large_cluster_and_merges_small_ones():
    X, y = make_blobs([200, 50, 50], centers=[[0, 0], [30, 0], [30, 10]], random_state=0)
    labels = fit_model(X, 3, max_cluster_size=0.35).labels_
    assert len(set(labels[y > 0])) == 1
    assert len(set(labels[y == 0])) == 2


def test_a_slightly_binding_maximum_preserves_non_convex_clusters():
    X, y = make_circles((330, 270), noise=0.04, factor=0.4, random_state=0)
    model = fit_model(X, 2, max_cluster_size=320)
    assert_sizes_within(model, X, 280, 320)
    assert adjusted_rand_score(y, model.labels_) > 0.9


def test_label_moves_start_within_the_bounds():
    X, settings = make_table(), {"objective": "ch", "optimizer": "de", "budget": 1_000, **TIGHT}
    searched = fit_model(X, start="random", architecture="linear", **settings)
    assert searched.score_ > 0.95 * fit_model(X, **settings).score_


@pytest.mark.parametrize("choose_by", ["auto", "ch"])
@pytest.mark.parametrize(
    ("bounds", "allowed"), [((1, 0.19), range(6, 99)), ((0.3, None), [2, 3]), ((0.19, 0.21), [5])]
)
def test_selected_k_respects_both_bounds(bounds, allowed, choose_by):
    settings = dict(zip(TIGHT, bounds, strict=True))
    model = fit_model(X := make_table([50] * 4), "auto", choose_by=choose_by, **settings)
    assert set(model.evidence_.support) <= set(allowed)
    assert_sizes_within(model, X, 200 * bounds[0] % 200, 200 * (bounds[1] or 1))


def test_refit_keeps_ids_and_adds_the_clusters_that_the_maximum_requires():
    X = make_table([100] * 3)
    previous = fit_model(X, 3)
    model = fit_model(X, "auto", start=previous, max_cluster_size=0.3)
    assert_sizes_within(model, X, 1, 90)
    assert model.n_clusters_ == 4
    assert (model.labels_ == previous.labels_).mean() > 0.7


def test_alternatives_are_within_the_bounds():
    X = np.random.default_rng(0).uniform(size=(300, 4))
    model = fit_model(X, min_cluster_size=0.2, max_cluster_size=0.35)
    alternatives = model.find_alternatives(X, count=4, n_clusters=range(2, 8))
    assert len(alternatives) == 4
    for alternative in alternatives:
        assert_sizes_within(alternative, X, 60, 105)


@pytest.mark.parametrize(
    ("k", "bounds", "message"),
    [
        (4, ("auto", 0.2), r"=0.2 \(80 rows\) times n_clusters=4 is less than the 400 rows"),
        ("2..3", ("auto", 99), "max_cluster_size=99 times n_clusters=3 is less than"),
        (4, (0.3, None), r"=0.3 \(120 rows\) times n_clusters=4 exceeds"),
        ("auto", (0.5, 150), r"min_cluster_size=0.5 \(200 rows\) exceeds max_cluster_size=150"),
        ("auto", (0.34, 0.45), r"=0.34 \(136 rows\) times n_clusters=3 exceeds"),
        *((4, ("auto", value), "max_cluster_size must be") for value in (0, 1.5, np.nan, True)),
        *((4, (value, None), "min_cluster_size must be") for value in (-0.1, 50.0, "0.1", None)),
    ],
)
def test_impossible_bounds_raise(k, bounds, message):
    with pytest.raises(partita.InputError, match=message):
        fit_model(make_table(), k, **dict(zip(TIGHT, bounds, strict=True)))


@pytest.mark.parametrize("bounds", [{"max_cluster_size": 0.4}, {"min_cluster_size": 80}])
def test_too_many_identical_rows_raise(bounds):
    X = make_table()
    X[:200] = 0
    with pytest.raises(partita.InputError, match="one row occurs 200 times"):
        fit_model(X, **bounds)


def test_bounds_that_no_partition_satisfies_cause_a_warning():
    X = np.repeat([[0.0], [1.0], [2.0]], 20, axis=0)
    with pytest.warns(partita.ClusteringWarning, match="40 rows, above the maximum cluster size"):
        fit_model(X, 2, max_cluster_size=35)
