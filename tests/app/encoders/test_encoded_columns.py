"""An encoded column counts as one column in scaling, weights, refits and monitoring."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import StandardScaler

import partita
from partita.tables.frames import to_table
from partita_core.scaled_table import ScaledTable
from partita_core.scaler import Scaler
from partita_registry.registry import resolve
from support.encoded_tables import make_vector_frame, make_vectors

FRAME, CLASSES = make_vector_frame()


def fit(frame=FRAME, sample_weight=None, **parameters):
    model = partita.NeuralClustering(**{"n_clusters": 3, "random_state": 0} | parameters)
    return model.fit(frame, sample_weight=sample_weight)


def scale_rows(frame, scale, weights):
    return ScaledTable(to_table(frame, weights), resolve(Scaler, scale)).view.X


@pytest.mark.parametrize("scale", ["auto", "standard", StandardScaler()], ids=str)
@pytest.mark.parametrize("width", [5, 384])
def test_the_features_share_the_variance_of_one_column(scale, width):
    frame, _ = make_vector_frame(width)
    for weight in (1, 3):
        variances = scale_rows(frame, scale, {"length": 1, "embedding": weight}).var(axis=0)
        assert variances[1:].sum() / variances[0] == pytest.approx(weight**2, rel=0.02)


@pytest.mark.parametrize("scale", ["auto", "standard", "robust", "none"])
def test_scaling_keeps_the_ratios_of_distances(scale):
    vectors = np.exp(make_vectors(4)[0] / 4) * [1, 10, 100, 1_000]
    frame = FRAME.assign(embedding=list(vectors))
    ratios = pdist(scale_rows(frame, scale, {"length": 1})[:, 1:]) / pdist(vectors)
    assert np.ptp(ratios) < 1e-6 * ratios.mean()


@pytest.mark.parametrize("scale", ["auto", "standard", "robust", "none", "unit", "pca"])
def test_many_features_of_noise_do_not_outweigh_two_columns(scale):
    rng = np.random.default_rng(0)
    points = np.array([[9, 0], [-5, 8], [-5, -8]])[CLASSES] + rng.standard_normal((240, 2))
    frame = pd.DataFrame(points, columns=["x", "y"]).assign(v=list(rng.normal(0, 5, (240, 384))))
    assert adjusted_rand_score(CLASSES, fit(frame, scale=scale).labels_) > 0.95


def test_an_unrelated_narrow_column_is_down_weighted_unless_it_is_named():
    vectors = np.random.default_rng(0).standard_normal((240, 3))
    frame = pd.DataFrame({"x": CLASSES * 9 + vectors[::-1, 0], "v": list(vectors)})
    assert "given less weight" in fit(frame).columns_["v"]
    assert fit(frame, encoders={"v": "vector"}).columns_["v"] == (
        "encoded by vector as 3 features; scaled as one column"
    )


def test_the_order_of_rows_and_columns_does_not_matter():
    order = np.random.default_rng(0).permutation(len(FRAME))
    shuffled = fit(FRAME.iloc[order, ::-1], n_clusters=5)
    assert adjusted_rand_score(fit(n_clusters=5).labels_[order], shuffled.labels_) == 1


def test_a_column_of_weight_zero_is_not_required_or_stored():
    frame = FRAME.assign(length=CLASSES * 9 + FRAME["length"] / 10)
    fit(frame, feature_weights={"embedding": 0}).save("model.partita")
    model = partita.load("model.partita")
    assert adjusted_rand_score(CLASSES, model.predict(frame[["length"]])) == 1
    assert "embedding" not in model.explain(frame, resamples=0).medians.to_string()
    with zipfile.ZipFile("model.partita") as archive:
        assert not any(name.startswith("encoder/") for name in archive.namelist())


def test_rows_of_weight_zero_do_not_affect_the_encoding():
    extra = FRAME[:60].assign(embedding=list(make_vectors(row_count=60, seed=5)[0] * 9))
    weighted = fit(pd.concat([FRAME, extra]), np.repeat([1, 0], [240, 60]))
    assert weighted.score_ == pytest.approx(fit().score_)
    assert len(weighted.labels_) == 300


def test_missing_vectors_are_imputed_and_counted():
    frame = FRAME.assign(embedding=FRAME["embedding"].mask(np.arange(240) < 10))
    model = fit(frame)
    assert model.columns_["embedding"].endswith("10 missing")
    assert adjusted_rand_score(CLASSES[10:], model.labels_[10:]) > 0.95
    assert np.array_equal(model.predict(frame), model.labels_)


@pytest.mark.parametrize("metric", ["manhattan", "cosine"])
def test_other_metrics_find_the_clusters(metric):
    model = fit(metric=metric, feature_weights={"length": 0.2})
    assert adjusted_rand_score(CLASSES, model.labels_) > 0.9


def test_gower_is_rejected_with_the_name_of_the_column():
    with pytest.raises(partita.InputError, match=r"metric=gower .* 'embedding' has an encoder"):
        fit(metric="gower")


@pytest.mark.parametrize("columns", [["embedding"], ["length", "embedding"]], ids=str)
def test_a_refit_keeps_the_cluster_ids(columns):
    fit(FRAME[:150][columns]).save("previous.partita")
    expected = partita.load("previous.partita").predict(FRAME)
    model = fit(FRAME[90:][columns], n_clusters="auto", start="previous.partita")
    assert np.array_equal(model.labels_, expected[90:])
    assert np.trace(model.compute_transitions("previous.partita", FRAME)) == 240


def test_explanations_alternatives_and_scores_name_only_the_column():
    model = fit()
    explanation = model.explain(FRAME, resamples=2)
    assert [str(cluster.rule) for cluster in explanation.clusters] == [
        f"embedding is like cluster {cluster}" for cluster in range(3)
    ]
    assert "embedding[" not in str(explanation) + explanation._repr_html_()
    assert min(cluster.stability for cluster in explanation.clusters) > 0.9
    alternatives = model.find_alternatives(FRAME, count=2)
    assert "Divides by embedding" in alternatives[0].description_
    assert np.array_equal(alternatives[-1].predict(FRAME), alternatives[-1].labels_)
    assert model.score(FRAME) > 0


def test_a_column_of_noise_distinguishes_no_cluster():
    noise = np.random.default_rng(0).standard_normal((240, 384))
    profiles = partita.profile_clusters(pd.DataFrame({"v": list(noise)}), CLASSES)
    assert [profile.traits for profile in profiles] == [[], [], []]


@pytest.mark.parametrize("columns", [["embedding"], ["length", "embedding"]], ids=str)
def test_drift_and_anomalies_are_reported_for_the_column(columns):
    frame, _ = make_vector_frame(row_count=1_200)
    model, same = fit(frame[:600][columns]), frame[600:]
    assert (model.predict(same, details=True)["strangeness"] > 1).mean() < 0.1
    other = same.assign(embedding=list(make_vectors(row_count=600, seed=7)[0]))
    with pytest.warns(partita.DriftWarning, match=r"in embedding \(different distribution\)"):
        assert (model.predict(other, details=True)["strangeness"] > 1).mean() > 0.9


def test_scores_of_given_labels_use_the_encoders(command):
    vectors = make_vectors(4)[0].astype(float)
    expected = pytest.approx(silhouette_score(vectors, CLASSES))
    frame = pd.DataFrame({"v": [" ".join(map(str, row)) for row in vectors]})
    assert partita.score("silhouette", frame, CLASSES, encoders={"v": "vector"}) == expected
    frame.assign(truth=CLASSES).to_csv("table.csv", index=False)
    options = "--label", "truth", "--index", "silhouette", "--encode", "v=vector", "--json"
    assert json.loads(command("score", "table.csv", *options).out)["silhouette"] == expected
