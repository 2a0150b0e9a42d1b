"""The robustness of the default method to common problems in raw tables."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score as ari

from partita import ClusteringWarning, NeuralClustering
from partita_plugins.geometry import SAMPLE_ROWS
from support import nuisances

pytestmark = pytest.mark.filterwarnings("ignore::partita.ColumnWarning")


def fit_model(X, k="auto", **settings):
    return NeuralClustering(k, random_state=0, **settings).fit(X)


@pytest.mark.parametrize("kind", nuisances.KINDS, ids=lambda kind: kind.__name__)
def test_separated_clusters_are_recovered_without_k(kind):
    table, truth = kind(np.random.default_rng(100))
    with warnings.catch_warnings():
        warnings.simplefilter("error", ClusteringWarning)
        model = fit_model(table)
    assert model.n_clusters_ == truth.max() + 1
    assert nuisances.is_recovered(truth, model.labels_)
    assert np.array_equal(model.predict(table), model.labels_)


def load_messy_wine():
    """Return a table with overlapping classes, whose labels are sensitive to any change."""
    rng, (table, classes) = np.random.default_rng(0), load_wine(return_X_y=True, as_frame=True)
    table = table.iloc[:, :6].mask(rng.random((len(table), 6)) < 0.05)
    for name in ("soil", "cask"):
        table[name] = np.array(list("abc"))[
            np.where(rng.random(178) < 0.6, classes, rng.integers(3, size=178))
        ]
    return table.assign(organic=(classes > 0) ^ (rng.random(178) < 0.2))


@pytest.mark.parametrize("scale", ["auto", "standard"])
@pytest.mark.parametrize("k", [4, "auto"])
@pytest.mark.filterwarnings("ignore::partita.ClusteringWarning")
def test_labels_are_invariant_to_row_and_column_order(k, scale):
    table, rng = load_messy_wine(), np.random.default_rng(1)
    labels, rows = fit_model(table, k, scale=scale).labels_, rng.permutation(len(table))
    assert (
        ari(labels, fit_model(table[rng.permutation(table.columns)], k, scale=scale).labels_) == 1
    )
    assert ari(labels[rows], fit_model(table.iloc[rows], k, scale=scale).labels_) == 1


def test_symmetric_columns_can_be_permuted():
    grid = np.indices((5, 5, 5)).reshape(3, -1).T
    assert ari(fit_model(grid, 3).labels_, fit_model(grid[:, [2, 0, 1]], 3).labels_) == 1


@pytest.mark.parametrize("value", [1e4, -1e9, 1e300, np.nan, "12..5"])
def test_one_corrupt_value_does_not_affect_other_rows(value):
    table, _ = nuisances.make_blobs(np.random.default_rng(3))
    corrupted = table.astype(object)
    corrupted.iloc[0, 0] = value
    assert ari(fit_model(table).labels_[1:], fit_model(corrupted).labels_[1:]) == 1


@pytest.mark.parametrize("groups", [1, 3])
def test_small_outlying_group_survives_subsampling(groups):
    rng = np.random.default_rng(0)
    truth = np.append(rng.integers(groups, size=20 * SAMPLE_ROWS), [3] * 12)
    X = np.array([[0, 0], [9, 0], [0, 9], [60, 40]])[truth] + rng.normal(size=(len(truth), 2))
    model = fit_model(X)
    assert model.n_training_rows_ == SAMPLE_ROWS
    assert model.n_clusters_ == groups + 1 and nuisances.is_recovered(truth, model.labels_)


def test_missing_values_do_not_form_a_cluster():
    rng = np.random.default_rng(0)
    truth = np.arange(900) % 2
    X = np.column_stack([12 * truth + rng.normal(size=900), rng.normal(size=900)])
    X[:300, 0] = np.nan
    model = fit_model(X)
    assert model.n_clusters_ == 2 and ari(truth[300:], model.labels_[300:]) == 1


def test_only_correlated_flags_form_clusters():
    rng = np.random.default_rng(0)
    truth = np.arange(800) % 2
    noise = pd.DataFrame(rng.normal(size=(800, 2))).add_prefix("x")
    correlated_flags = {f"q{j}": truth ^ (rng.random(800) < 0.05) for j in range(6)}
    assert ari(truth, fit_model(noise.assign(**correlated_flags)).labels_) > 0.95
    with pytest.warns(ClusteringWarning, match="no clear clusters"):
        model = fit_model(noise.assign(**{f"q{j}": rng.random(800) < 0.4 for j in range(6)}))
    assert model.n_clusters_ == 2


def test_heavy_tails_do_not_form_clusters():
    with pytest.warns(ClusteringWarning, match="no clear clusters"):
        model = fit_model(np.random.default_rng(0).standard_t(2, (2_000, 5)))
    assert model.n_clusters_ == 2 and np.bincount(model.labels_).min() > 100


def test_warning_when_k_exceeds_the_range():
    table, truth = nuisances.make_many_groups(np.random.default_rng(2))
    with pytest.warns(ClusteringWarning, match=f"show {truth.max() + 1} clusters, but at most 12"):
        assert fit_model(table, "2..12").n_clusters_ == 12


@pytest.mark.parametrize("row_count", [18, 600])
@pytest.mark.parametrize("loading", [0, 1.3])
@pytest.mark.parametrize("seed", range(3))
def test_rating_levels_do_not_form_clusters(row_count, loading, seed):
    rng = np.random.default_rng(seed)
    X = loading * rng.normal(size=(row_count, 1)) + rng.normal(size=(row_count, 5))
    X[:, 0] = np.digitize(X[:, 0] / X[:, 0].std(), [-1.1, 0, 1.1]) + 1
    with pytest.warns(ClusteringWarning, match="no clear clusters"):
        assert fit_model(X).n_clusters_ == 2


def test_repeated_measures_of_a_subject_count_as_one_observation():
    rng = np.random.default_rng(0)
    subjects, truth = nuisances.make_blobs(rng, np.arange(210) % 3, 10)
    index = np.repeat(subjects.index, 13)
    years = np.tile(np.linspace(-1, 1, 13), len(subjects))[:, None]
    trends = rng.normal(0, 0.7, subjects.shape)[index]
    model = fit_model(
        subjects.to_numpy()[index] + years * trends + rng.normal(0, 0.2, trends.shape)
    )
    assert nuisances.is_recovered(truth[index], model.labels_)


def test_derived_columns_are_reported():
    table, _ = nuisances.make_binned_copies(np.random.default_rng(0))
    derived = {name for name, action in fit_model(table).columns_.items() if "derived" in action}
    assert derived == {"total", *table.filter(like="_score")}


def test_quantile_scores_that_split_tied_values_are_derived():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"orders": rng.geometric(0.2, 2_000), "spend": rng.normal(size=2_000)})
    table["score"] = pd.qcut(table["orders"].rank(method="first"), 5, labels=False)
    with pytest.warns(ClusteringWarning, match="no clear clusters"):
        assert "derived" in fit_model(table).columns_["score"]
