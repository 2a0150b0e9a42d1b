"""Each test reconstructs a training row from a model file, and expects a wrong result."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import partita
from partita import NeuralClustering
from partita_plugins.scalers.imputation import MixtureImputer

pytestmark = pytest.mark.filterwarnings("ignore::partita.ClusteringWarning")


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def fit_and_read_arrays(X, n_clusters=2, **settings):
    """Return the fitted estimator, and the arrays of its file by name."""
    model = NeuralClustering(n_clusters, random_state=0, budget=1, **settings).fit(X)
    model.save("model.partita")
    return model, {
        name.removesuffix(".npy"): np.load(io.BytesIO(content))
        for name, content in read_members("model.partita").items()
        if name.endswith(".npy")
    }


def make_two_clusters(row_count=300, column_count=8):
    X = np.random.default_rng(0).normal(size=(row_count, column_count))
    X[row_count // 2 :, : column_count // 2] += 8
    return X


def compute_max_cosine(vectors, target):
    norms = np.linalg.norm(vectors, axis=1) * np.linalg.norm(target)
    return np.max(np.abs(vectors @ target) / np.maximum(norms, 1e-300))


def scale_rows(model, X):
    return model.model_.centering(model.model_.scaling(X))


def compute_covariances(arrays):
    """Return each stored covariance matrix in the coordinates of the scaled rows."""
    factors = np.linalg.pinv(arrays["state/axes"]).T @ np.concatenate(arrays["state/factors"])
    return factors @ factors.transpose(0, 2, 1)


@pytest.mark.parametrize("scale", ["standard", "none", "robust", "auto"])
@pytest.mark.parametrize("kind", ["flag", "pair", "nearly_constant", "rare_in_cluster"])
def test_a_covariance_with_a_rare_value_does_not_give_its_row(kind, scale):
    X = make_two_clusters(column_count=12)
    X[7] = np.tile([1.5, -1.5], 6)
    extra = np.zeros(len(X))
    if kind == "nearly_constant":
        extra += np.random.default_rng(1).normal(0, 1e-4, len(X))
    if kind == "rare_in_cluster":
        extra[150:] = 1
    if kind == "pair":
        X[8], extra[8] = X[7] + 0.01, 1
    extra[7] = 1
    X = np.column_stack([X, extra])
    model, arrays = fit_and_read_arrays(X, scale=scale, start="kmeans")
    rows = scale_rows(model, X)
    if rows.shape[1] < X.shape[1]:
        assert model.model_.scaling.unused_columns == {"x12"}
        return
    offset = (rows[7] - rows[:150].mean(axis=0))[:-1]
    covariances = compute_covariances(arrays)[:, -1, :-1]
    # A cluster's covariance is shrunk toward the pooled one, so their difference is tried too.
    candidates = np.vstack([covariances, covariances[:2] - covariances[2:]])
    assert compute_max_cosine(candidates, offset) < 0.9


def test_a_covariance_does_not_give_the_exception_to_a_linear_relation():
    X = make_two_clusters(column_count=12)
    X = np.column_stack([X, X[:, 0] + X[:, 1]])
    X[7, -1] += 1
    model, arrays = fit_and_read_arrays(X, scale="none", start="kmeans")
    rows = scale_rows(model, X)
    covariances = compute_covariances(arrays)
    candidates = (covariances[:, -1] - covariances[:, 0] - covariances[:, 1])[:, 2:-1]
    assert compute_max_cosine(candidates, (rows[7] - rows[:150].mean(axis=0))[2:-1]) < 0.9


def test_cluster_means_subtracted_from_the_mean_do_not_give_a_singleton_cluster():
    X = np.vstack([make_two_clusters(), np.tile([30, -30], 4)])
    model, arrays = fit_and_read_arrays(X, 3, scale="standard", start="kmeans", min_cluster_size=0)
    sizes = np.bincount(model.labels_)
    assert sorted(sizes) == [1, 150, 150]
    means = arrays["state/means"] @ np.linalg.pinv(arrays["state/axes"])
    row = scale_rows(model, X)[-1]
    assert np.linalg.norm(-sizes[sizes > 1] @ means[sizes > 1] - row) > 1


@pytest.mark.parametrize("size", [2, 3, 4])
def test_no_center_lies_on_a_small_cluster_of_similar_rows(size):
    outliers = np.tile([30, -30], 4) + np.random.default_rng(1).normal(0, 0.01, (size, 8))
    X = np.vstack([make_two_clusters(), outliers])
    model, arrays = fit_and_read_arrays(X, 3, scale="standard", start="kmeans", min_cluster_size=0)
    assert sorted(np.bincount(model.labels_)) == [size, 150, 150]
    centers = np.vstack([arrays["state/centres"], arrays["reference/centres"]])
    assert np.linalg.norm(centers - scale_rows(model, X)[-1], axis=1).min() > 1


def test_prototypes_subtracted_from_the_mean_do_not_give_an_outlier():
    rows = np.vstack([make_two_clusters(120) / 4, np.tile([9, -9], 4)])
    means, _, sizes = MixtureImputer.fit(rows).arrays
    assert sizes[:, 0].sum() == len(rows) - 1
    residual = rows.sum(axis=0) - ((sizes + 0.1) * means).sum(axis=0)
    assert np.linalg.norm(residual - rows[-1]) > 1


def test_a_prototype_does_not_give_the_only_known_values_of_its_rows():
    rows = make_two_clusters(column_count=16)
    rows[1:150, 8:] = np.nan
    means = MixtureImputer.fit(rows).arrays[0]
    assert compute_max_cosine(means[:, 8:], rows[0, 8:]) < 0.95


def test_the_reference_quantiles_do_not_give_an_outlier():
    X = make_two_clusters(100)
    X[0] = np.arange(1, 9) * 1e4
    knots = fit_and_read_arrays(X)[1]["reference/knots"]
    assert knots.max() < 100


def get_scaler_axes(arrays, column_count):
    axes = np.zeros((column_count, arrays["scaler/axes"].shape[1]))
    axes[arrays.get("scaler/sources", slice(None))] = arrays["scaler/axes"]
    return axes


@pytest.mark.parametrize("scale", ["auto", "pca", "pca(standardise=False)", "none"])
@pytest.mark.parametrize("shape", [(60, 500), (500, 250), (500, 60)])
def test_no_principal_axis_is_an_outlier(shape, scale):
    X = make_two_clusters(*shape)
    X[3] = X.mean(axis=0) + 20 * np.random.default_rng(1).choice([-1, 1], shape[1])
    model, arrays = fit_and_read_arrays(X, scale=scale)
    axes = arrays["state/axes"] if scale == "none" else get_scaler_axes(arrays, shape[1])
    offset = (X[3] - X.mean(axis=0)) / (X.std(axis=0) if scale == "pca" else 1)
    assert compute_max_cosine(axes.T, offset) < 0.6
    assert len(set(model.labels_[:3])) == 1


@pytest.mark.parametrize("scale", ["auto", "pca(variance=1, whiten=True)"])
def test_principal_axes_do_not_give_the_row_of_a_rare_value(scale):
    X = make_two_clusters(400, 60)
    X[:, -1] = np.random.default_rng(1).normal(0, 1e-3, len(X))
    X[7, -1] = 5
    arrays = fit_and_read_arrays(X, scale=scale)[1]
    directions, lengths, _ = np.linalg.svd(get_scaler_axes(arrays, 60), full_matrices=False)
    variances = lengths ** (-2 / 0.3 if scale == "auto" else -2)
    covariance = (directions * variances) @ directions.T
    offset = X[7] - X.mean(axis=0)
    assert compute_max_cosine(covariance[-1:, 30:-1], offset[30:-1]) < 0.7


def test_no_principal_axis_is_a_document():
    rng = np.random.default_rng(0)
    counts = rng.poisson(50, (200, 300)).astype(float)
    counts[:100, :100] = counts[100:, 100:200] = counts[:, 200:] = counts[0] = 0
    counts[0, 200:] = rng.integers(1, 4, 100)
    counts[rng.integers(1, 200, (6, 100)), np.arange(200, 300)] = 1
    arrays = fit_and_read_arrays(sparse.csr_array(counts))[1]
    assert compute_max_cosine(get_scaler_axes(arrays, 300).T, np.sqrt(counts[0])) < 0.6


@pytest.mark.parametrize("scale", ["auto", "standard", "robust", "none", "unit", "pca"])
def test_no_scaler_stores_the_values_of_a_nearly_empty_column(scale):
    X = np.column_stack([make_two_clusters(), np.full(300, np.nan)])
    stored = []
    for value in (1234.5, -77):
        X[7, -1] = value
        model, arrays = fit_and_read_arrays(X, scale=scale)
        stored.append(arrays)
    assert model.columns_["x8"].startswith("not used, as nearly empty")
    for name, array in stored[0].items():
        assert np.array_equal(array, stored[1][name]), name


def test_tracking_stores_no_rare_text(command):
    table = pd.DataFrame(make_two_clusters(), columns=list("abcdefgh"))
    table["id"] = [f"undisclosed_id_{i}" for i in range(300)]
    table["job"] = np.repeat(["clerk", "manager"], 150)
    table["unrelated"] = np.random.default_rng(1).choice(
        ["undisclosed_left", "undisclosed_right"], 300
    )
    table["outcome"] = np.repeat(["low", "high"], 150)
    table.loc[7, ["job", "outcome"]] = "undisclosed_job", "undisclosed_outcome"
    table["a"] = table["a"].astype(object)
    table.loc[9, "a"] = "undisclosed_remark"
    table.to_csv("people.csv", index=False)
    command("fit", "people.csv", "-k", 2, "--label", "outcome")
    (path,) = Path("mlruns").rglob("*.partita")
    members = read_members(path)
    assert "clerk" in dict(json.loads(members["model.json"])["columns"])["job"]
    files = [path for path in Path().rglob("*") if path.is_file() and path.name != "people.csv"]
    members |= {str(path): path.read_bytes() for path in files}
    assert [name for name, content in members.items() if b"undisclosed_" in content] == []
    assert partita.load(path).predict(table).shape == (300,)
