"""The default on embeddings, images, gene tables and sparse counts, and `neighbour_entropy`."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import mutual_info_score, silhouette_score
from sklearn.neighbors import kneighbors_graph

import partita
from partita import ClusteringWarning, InputError, NeuralClustering
from partita_plugins.default.clarity import Clarity

DIGITS, CLASSES = load_digits(return_X_y=True)


def fit_model(X, k="auto", **settings):
    return NeuralClustering(k, random_state=0, **settings).fit(X)


def make_word_counts(documents=600, words=30_000, topics=5):
    rng, truth = np.random.default_rng(0), np.arange(documents) % topics
    common = rng.zipf(1.3, (documents, 40)) % words
    topic_words = 100 * (truth[:, None] + 1) + rng.integers(100, size=(documents, 12))
    word_indices = np.hstack([common, topic_words])
    entries = (
        np.ones(word_indices.size),
        (np.repeat(np.arange(documents), word_indices.shape[1]), word_indices.ravel()),
    )
    return sparse.csr_array(entries, shape=(documents, words)), truth


def test_image_embedding_generalizes_to_new_rows():
    model = fit_model(DIGITS[:1_400], 10)
    assert ari(CLASSES[:1_400], model.labels_) > 0.8
    assert ari(CLASSES[1_400:], model.predict(DIGITS[1_400:])) > 0.75
    embedding = model.transform(DIGITS[1_400:])
    assert embedding.shape == (397, 16)
    raw = silhouette_score(DIGITS[1_400:], CLASSES[1_400:])
    assert silhouette_score(embedding, CLASSES[1_400:]) > 2 * raw
    model.save("model")
    assert np.array_equal(partita.load("model").transform(DIGITS[1_400:]), embedding)


def make_gene_table(seed):
    rng, truth = np.random.default_rng(seed), np.arange(90) % 3
    effects = rng.normal(size=(3, 3_000)) * (rng.random(3_000) < 0.1)
    X = np.exp(rng.normal(3, 1, 3_000) + effects[truth] + rng.normal(0, 0.7, (90, 3_000)))
    X[rng.random(X.shape) < 0.02], X[0, 0] = np.nan, 1e12
    return X, truth


def test_gene_table_with_skew_missing_values_and_an_outlier():
    X, truth = make_gene_table(0)
    assert ari(truth, fit_model(X).labels_) > 0.95


def test_clusters_are_detected_despite_a_noisy_neighbor_graph():
    assert all(fit_model(make_gene_table(seed)[0]).evidence_.clear for seed in range(12))
    with pytest.warns(ClusteringWarning, match="no clear clusters"):
        fit_model(np.random.default_rng(0).lognormal(size=(90, 3_000)))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.slow
def test_sparse_rows_are_never_made_dense(weighted):
    X, truth = make_word_counts(documents=2_000, words=100_000)
    X = TfidfTransformer().fit_transform(X) if weighted else X.tocsc()
    fit_model(X.tocsr()[:100], 2)  # Loads the kernels.
    tracemalloc.start()
    model = fit_model(X)
    labels, peak = model.predict(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.shape[0] * X.shape[1]  # An eighth of the dense array.
    assert ari(truth, model.labels_) > 0.98 and np.array_equal(labels, model.labels_)


def test_sparse_rows_work_with_other_objectives_but_not_with_dense_scalers():
    X, truth = make_word_counts()
    model = fit_model(X, 5, objective="ch", budget=50)
    assert ari(truth, model.labels_) > 0.95
    for profile in partita.profile_clusters(X, truth):
        assert all(int(trait.feature[1:]) // 100 == profile.cluster + 1 for trait in profile.traits)
    model.save("model")
    assert np.array_equal(partita.load("model").predict(X[:20].toarray()), model.labels_[:20])
    with pytest.raises(InputError, match="sparse"):
        fit_model(X, 5, scale="standard")


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil"])
def test_a_narrow_sparse_matrix_is_a_table(layout):
    X = np.maximum(make_blobs(200, 5, random_state=0)[0], 0)
    model, matrix = fit_model(X, 3), sparse.coo_matrix(X).asformat(layout)
    assert np.array_equal(fit_model(matrix, 3).predict_proba(matrix), model.predict_proba(X))


def test_nested_clusters_report_both_levels():
    rng, truth = np.random.default_rng(0), np.arange(1_200) % 12
    centers = np.repeat(rng.normal(size=(3, 150)), 4, axis=0) + 0.6 * rng.normal(size=(12, 150))
    X = centers[truth] + rng.normal(size=(1_200, 150))
    assert fit_model(X).evidence_.levels == [3, 12]
    assert ari(truth // 4, fit_model(X, 3).labels_) == 1


def test_cluster_at_the_mean_is_recovered():
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    X = np.outer(truth, rng.normal(0, 1.5, 100)) + rng.normal(size=(600, 100))
    assert ari(truth, fit_model(X).labels_) == 1


def test_high_dimensional_noise_has_no_clear_clusters():
    with pytest.warns(ClusteringWarning, match="no clear clusters"):
        assert fit_model(np.random.default_rng(0).normal(size=(800, 200))).n_clusters_ == 2


def test_labels_are_invariant_to_column_order_and_thread_count(monkeypatch):
    labels = fit_model(DIGITS, 10).labels_
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert np.array_equal(
        fit_model(DIGITS[:, np.random.default_rng(0).permutation(64)], 10).labels_, labels
    )


@pytest.mark.parametrize("columns", [2, 120])
def test_model_state_discloses_no_row_of_tiny_clusters(columns):
    X, truth = make_blobs([60, 50, 2, 1], columns, cluster_std=0.3, random_state=1)

    class FixedLabels(partita.Baseline):
        def partition(self, task):
            return truth

    model = fit_model(X, 4, start=FixedLabels(), budget=1, scale="none")
    state, rows = model.model_.network.state, model.model_.centering(X)
    assert ari(truth, model.labels_) == 1
    pairs = (rows[:, None] + rows).reshape(-1, columns) / 2  # Each row with itself, too.
    assert cdist(state["centres"], pairs).min() > 1e-5
    assert cdist(state["means"], model.transform(X)[truth == 3]).min() > 1e-5


def test_graph_surrogate_matches_clarity_and_finite_differences():
    rng, clarity = np.random.default_rng(0), Clarity()
    X, truth = make_blobs(90, 120, random_state=0)
    prepared, soft = clarity.prepare(partita.DataView(X), 3), rng.dirichlet(np.ones(3), 90)
    hard, step = partita.Output(truth, np.eye(3)[truth]), 1e-6 * rng.normal(size=soft.shape)
    between = 1 - sum(X[truth == c].var(axis=0).sum() for c in range(3)) / 3 / X.var(axis=0).sum()
    assert clarity.score(prepared, hard) == pytest.approx(2 / 3 + 0.2 * np.log(between), abs=1e-3)
    assert clarity.gradient(prepared, hard).value == pytest.approx(clarity.score(prepared, hard))
    before, center, after = (
        clarity.gradient(prepared, partita.Output(truth, soft + sign * step)) for sign in (-1, 0, 1)
    )
    assert after.value - before.value == pytest.approx(2 * (center.memberships * step).sum(), 1e-4)


def test_neighbour_entropy_equals_mutual_information():
    X = np.random.default_rng(0).normal(size=(1_500, 3))
    labels, (rows, neighbors) = (X[:, 0] > 0) + 2 * (X[:, 1] > 1), kneighbors_graph(X, 15).nonzero()
    expected = mutual_info_score(labels[np.r_[rows, neighbors]], labels[np.r_[neighbors, rows]])
    assert partita.score("neighbour_entropy(balance=1)", X, labels) == pytest.approx(expected, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["gd", "gd(batch_size=256)"])
def test_training_on_neighbour_entropy_improves_on_k_means(optimizer):
    settings = {"objective": "neighbour_entropy", "start": "kmeans", "scale": "none"}
    gains = []
    for seed in range(12):  # One seed's gain lies anywhere from 0.02 to 0.08.
        start, trained = (
            NeuralClustering(10, optimizer=optimizer, budget=budget, random_state=seed, **settings)
            for budget in (1, 400)
        )
        gains.append(
            ari(CLASSES, trained.fit_predict(DIGITS)) - ari(CLASSES, start.fit_predict(DIGITS))
        )
        assert trained.gradient_ == "analytic" and trained.score_ > start.score_
    assert min(gains) > 0 and np.mean(gains) > 0.03
