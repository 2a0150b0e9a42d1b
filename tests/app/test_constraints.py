"""Fits guided by `known_labels`, `must_link` and `cannot_link`."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import partita
from partita_core.errors import ClusteringWarning, InputError

CORNERS = [[0, 0], [0, 8], [12, 0], [12, 8]]  # Two unguided clusters are left and right.


def make_corners(row_count=240, seed=0):
    X, _ = make_blobs(row_count, centers=CORNERS, shuffle=False, random_state=seed)
    return X, np.where(X[:, 1] > 4, "top", "bottom").astype(object)


def reveal(classes, step=20):
    return np.where(np.arange(len(classes)) % step == 0, classes, None)


def draw_pairs(classes, count=40):
    pairs = np.random.default_rng(0).permutation(len(classes))[: 2 * count].reshape(-1, 2)
    is_linked = classes[pairs[:, 0]] == classes[pairs[:, 1]]
    return {"must_link": pairs[is_linked], "cannot_link": pairs[~is_linked]}


def create_model(n_clusters="auto", **options):
    return partita.NeuralClustering(n_clusters, random_state=0, **options)


@pytest.mark.parametrize("n_clusters", [2, "auto"])
def test_known_labels_name_the_clusters_of_new_rows(n_clusters, tmp_path):
    (X, classes), (new_X, new_classes) = make_corners(), make_corners(seed=1)
    assert adjusted_rand_score(classes, create_model(2, scale="none").fit(X).labels_) < 0.1
    model = create_model(n_clusters, scale="none").fit(X, known_labels=pd.Series(reveal(classes)))
    assert model.constraints_ == {"known_labels": {"satisfied": 12, "total": 12}}
    assert (model.labels_ == classes).all()
    model.save(tmp_path / "model.partita")
    loaded = partita.load(tmp_path / "model.partita")
    assert (loaded.predict(new_X) == new_classes).mean() > 0.98
    assert loaded.constraints_ == model.constraints_
    assert list(model.explain(X, resamples=1).medians) == ["bottom", "top"]


@pytest.mark.parametrize("n_clusters", [2, "auto"])
def test_pairs_select_the_grouping(n_clusters):
    X, classes = make_corners()
    model = create_model(n_clusters, scale="none").fit(X, **draw_pairs(classes))
    assert adjusted_rand_score(classes, model.labels_) > 0.95
    assert sum(item["satisfied"] for item in model.constraints_.values()) == 40


@pytest.mark.parametrize("n_clusters", [3, "auto"])
def test_a_further_cluster_is_discovered_beside_a_class_of_two_groups(n_clusters):
    X, _ = make_corners()
    expected = np.repeat(["left", "left", "corner", "0"], 60).astype(object)
    known = reveal(np.where(expected == "0", None, expected))
    assert (create_model(n_clusters).fit(X, known_labels=known).labels_ == expected).mean() > 0.98


def test_unbalanced_known_rows_do_not_shrink_the_rare_class():
    gains = []
    for seed in range(6):
        X, classes = make_blobs(600, centers=[[0, 0], [4, 0], [2, 4]], random_state=seed)
        known = np.full(len(X), -1)
        for label in range(3):
            known[np.flatnonzero(classes == label)[: 1 if label == seed % 3 else 10]] = label
        unguided = adjusted_rand_score(classes, create_model(3).fit(X).labels_)
        labels = create_model(3).fit(X, known_labels=known).labels_
        gains.append(adjusted_rand_score(classes, labels) - unguided)
    assert np.mean(gains) > -0.01 and min(gains) > -0.04


def test_known_labels_that_agree_with_the_unguided_clusters_only_name_them():
    X, _ = make_blobs(300, centers=[[0, 0], [3, 0], [2, 4]], random_state=0)
    model = create_model(3, scale="none")
    unguided = model.fit_predict(X)
    known = np.where(np.arange(len(X)) < 9, unguided, -1)
    assert (model.fit(X, known_labels=known).labels_ == unguided).all()


@pytest.mark.parametrize("step", [1, 2])
def test_more_known_rows_than_inducing_rows_define_a_nonlinear_boundary(step):
    X = np.random.default_rng(0).normal(size=(1_500, 3))
    classes = (X[:, 0] * X[:, 1] > 0).astype(int)
    with warnings.catch_warnings(action="ignore", category=ClusteringWarning):
        labels = create_model(2).fit(X, known_labels=reveal(classes, step)).labels_
    assert (labels == classes).mean() > 0.93


@pytest.mark.parametrize(
    ("known", "expected"),
    [([7.0, np.nan, 3.0], [3, 7]), ([7, -1, 3], [3, 7]), (["b", " ", 1], ["1", "b"])],
)
def test_integer_labels_stay_integers(known, expected):
    X = np.repeat([[0.0], [9.0]], 10, axis=0) + np.linspace(0, 1, 20)[:, None]
    model = create_model(2).fit(X, known_labels=[known[0], *[known[1]] * 18, known[2]])
    assert model.cluster_ids_.tolist() == expected
    assert model.labels_[:10].tolist() == [expected[1]] * 10


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "db", "optimizer": "de", "budget": 1_000},
        {"objective": "ch", "optimizer": "gd", "start": "kmeans"},
        {"objective": "silhouette", "optimizer": "ga", "start": "random", "search": "pure"},
        {"objective": "max_entropy", "start": "random"},
        {"objective": ["db", "ch"], "optimizer": "nsga2"},
        {"max_rows": 60},
        {"metric": "manhattan"},
        {"min_cluster_size": 0.1, "max_cluster_size": 0.45},
    ],
    ids=str,
)
def test_every_method_satisfies_labels_and_pairs(options):
    X, classes = make_corners()
    known, pairs = reveal(classes, 30), draw_pairs(classes, 10)
    model = create_model(3, **{"budget": 300} | options).fit(X, known_labels=known, **pairs)
    labels, is_known = model.predict(X), pd.notna(known)
    assert (labels == model.labels_).all()
    assert (labels[is_known] == known[is_known]).all()
    assert all(labels[i] == labels[j] for i, j in pairs["must_link"])
    assert all(labels[i] != labels[j] for i, j in pairs["cannot_link"])
    for row in range(0 if model.front_ is None else len(model.front_)):
        assert (model.select(row).labels_[is_known] == known[is_known]).all()


@pytest.mark.parametrize("start", ["auto", "kmeans"])
def test_one_pair_leaves_the_other_rows_in_their_clusters(start):
    X, _ = make_corners()
    labels = create_model(4, start=start).fit(X, cannot_link=[(0, 1)]).labels_
    assert labels[0] != labels[1]
    assert adjusted_rand_score(np.arange(len(X)) // 60, labels) > 0.9


def test_a_column_that_the_labels_follow_is_not_dropped_as_unrelated():
    X, _ = make_corners()
    flags = np.random.default_rng(0).integers(2, size=len(X))
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(flag=flags)
    assert "not used" in create_model(2).fit(frame).columns_["flag"]
    assert (create_model(2).fit(frame, known_labels=reveal(flags)).labels_ == flags).mean() > 0.95


def test_weighted_rows_keep_their_constraints_and_indices():
    X, classes = make_corners()
    weights, pairs = np.arange(len(X)) % 3, draw_pairs(classes)
    model = create_model(2).fit(X, sample_weight=weights, known_labels=reveal(classes), **pairs)
    assert (model.labels_ == classes).mean() > 0.98
    assert all(item["satisfied"] == item["total"] for item in model.constraints_.values())


def test_a_refit_renames_the_labeled_clusters_and_keeps_the_other_ids():
    X, _ = make_corners()
    previous, known = create_model(4).fit(X), np.full(len(X), None)
    known[:3] = "gold"
    model = create_model(start=previous).fit(X, known_labels=known)
    assert (model.labels_[:60] == "gold").all()
    assert (model.labels_[60:] == previous.labels_[60:].astype(str)).all()


@pytest.mark.filterwarnings("ignore:Found only")
def test_alternatives_keep_the_known_labels():
    X, known = np.random.default_rng(0).normal(size=(200, 4)), np.full(200, None)
    known[:2] = "a", "b"
    models = create_model(3).fit(X, known_labels=known).find_alternatives(X, 3, n_clusters="1..4")
    assert len(models) > 1
    assert all(model.labels_[:2].tolist() == ["a", "b"] for model in models)


def test_constraints_that_the_network_cannot_meet_are_counted_and_warned_about():
    X, known = np.arange(40.0)[:, None], np.arange(40) % 2
    with pytest.warns(ClusteringWarning, match=r"satisfies \d+ of 40 known labels"):
        model = create_model(2, architecture="linear").fit(X, known_labels=known)
    assert model.constraints_["known_labels"]["satisfied"] == (model.labels_ == known).sum() < 40


def test_y_and_empty_constraints_do_not_change_a_fit():
    X, classes = make_corners()
    model = create_model(3).fit(X, classes, known_labels=[None] * len(X), must_link=[])
    assert (model.model_.weights == create_model(3).fit(X).model_.weights).all()
    assert model.constraints_ == {}


def test_the_order_of_rows_does_not_matter():
    rng = np.random.default_rng(0)
    X, order = rng.normal(size=(200, 3)), rng.permutation(200)
    known = reveal(np.where(X[:, 0] * X[:, 1] > 0, "a", "b"), 10)
    shuffled = create_model(2).fit(X[order], known_labels=known[order])
    assert (shuffled.labels_ == create_model(2).fit(X, known_labels=known).labels_[order]).all()


def label_rows(**rows):
    return [next((name for name in rows if i in rows[name]), None) for i in range(10)]


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (
            {"must_link": [(0, 1), (2, 1)], "cannot_link": [(2, 0)]},
            "Rows 0 and 2 .* cannot_link.*rows 0 and 1 are in must_link; rows 1 and 2 are in must",
        ),
        (
            {"known_labels": label_rows(a=[0, 3], b=[1, 5]), "must_link": [(3, 4), (4, 5)]},
            "Rows 3 and 5 .* labels 'a' and 'b'.*rows 3 and 4 are in must_link; rows 4 and 5",
        ),
        (
            {"known_labels": label_rows(a=[0, 3]), "cannot_link": [(0, 3)]},
            "rows 0 and 3 have the same known label",
        ),
        ({"cannot_link": [(4, 4)]}, "Rows 4 and 4 .* one row"),
        ({"known_labels": label_rows(a=[1], b=[4], c=[6])}, "rows 1, 4, 6 .* at least 3"),
        ({"cannot_link": [(0, 1), (1, 2), (2, 0), (2, 7)]}, r"rows 0, 1, 2 \(.* at least 3"),
        (
            {"known_labels": label_rows(a=[1], b=[4]), "cannot_link": [(1, 6), (4, 6)]},
            "rows 1, 4, 6 .* cannot_link pairs need at least 3",
        ),
        ({"must_link": [(0, 10)]}, "must_link names row 10, but the rows are 0 to 9"),
        ({"must_link": [(0, 1.5)]}, "must_link must hold pairs"),
        ({"must_link": [(0, np.nan)]}, "must_link must hold pairs"),
        ({"cannot_link": [0, 1]}, "cannot_link must hold pairs"),
        ({"cannot_link": [("a", "b")]}, "cannot_link must hold pairs"),
        ({"known_labels": ["a", "b"]}, r"shape \(2,\), but the data have 10 rows"),
    ],
)
def test_invalid_constraints_are_rejected_with_their_rows(constraints, message):
    X = np.arange(10.0).clip(max=8)[:, None]
    with pytest.raises(InputError, match=message):
        create_model(2).fit(X, **constraints)


@pytest.mark.parametrize(
    ("constraints", "satisfied_count"),
    [
        ({"cannot_link": [(8, 9)]}, 0),
        ({"known_labels": label_rows(a=[8], b=[9])}, 1),
        ({"known_labels": label_rows(a=[0, 8], b=[7, 9])}, 3),
        ({"must_link": [(7, 8)], "cannot_link": [(7, 9), (0, 1)]}, 2),
        ({"cannot_link": [(0, 8), (0, 4), (4, 9)]}, 2),  # An odd cycle, through identical rows.
    ],
)
def test_constraints_that_separate_identical_rows_are_counted(constraints, satisfied_count):
    X = np.arange(10.0).clip(max=8)[:, None]
    with pytest.warns(ClusteringWarning, match=r"Identical rows .* rows 8, 9 \(counting"):
        model = create_model(2).fit(X, **constraints)
    assert sum(item["satisfied"] for item in model.constraints_.values()) == satisfied_count


def test_identical_rows_follow_the_majority_of_their_known_labels():
    X, classes = make_corners()
    known, X[1:5] = reveal(classes), X[0]
    known[:5] = "top", "bottom", "bottom", "top", "bottom"
    with pytest.warns(ClusteringWarning, match=r"14 of 16 known labels.* rows 0, 1, 2, 3, 4 \("):
        assert (create_model(2).fit(X, known_labels=known).labels_ == classes).all()


def test_noisy_pairs_on_few_distinct_rows_select_the_grouping():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(400, 3))
    noisy_classes = X[:, 1] ^ (rng.random(400) < 0.1)
    with pytest.warns(ClusteringWarning, match="Identical rows"):
        model = create_model(2).fit(X, **draw_pairs(noisy_classes, 100))
    assert adjusted_rand_score(X[:, 1], model.labels_) == 1


def test_identical_sparse_rows_are_named():
    X = csr_array(np.eye(200)[[0, 1, 2, 1]])
    with pytest.warns(ClusteringWarning, match=r"1 of 2 cannot-link pairs.* rows 1, 3 \("):
        create_model(2).fit(X, cannot_link=[(0, 1), (1, 3)])
