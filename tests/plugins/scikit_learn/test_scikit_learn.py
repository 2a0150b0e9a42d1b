"""scikit-learn clusterers and transformers as components, compared with direct use."""

import io
import json
import pickle
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import (
    cluster,
    decomposition,
    impute,
    kernel_approximation,
    preprocessing,
    random_projection,
)
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import Pipeline, make_pipeline, make_union

import partita
from partita import Baseline, DataView, InputError, Scaler, Table
from partita.fitting.single_run import make_method, run_baseline
from partita_core.scaled_table import ScaledTable
from partita_plugins.scikit_learn import serialization
from partita_registry.registry import resolve
from support.paths import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::partita.ClusteringWarning")

X = load_iris().data
FAST_SETTINGS = {"objective": "entropy", "architecture": "linear", "start": "kmeans", "budget": 3}
PCA, Birch = decomposition.PCA, cluster.Birch


def compute_labels(clusterer, k=4, seed=0, rows=X):
    method = make_method(objective="db", start=clusterer)
    return run_baseline(method.start, method, DataView(rows), k, seed)


def fit_model(scale, rows=X):
    return partita.NeuralClustering(3, scale=scale, random_state=0, **FAST_SETTINGS).fit(rows)


def make_transformer_by_name():
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    flags = preprocessing.OneHotEncoder()
    return ColumnTransformer([("numbers", numbers, ["age", "income"]), ("flags", flags, ["plan"])])


class QuantileClusterer(BaseEstimator):
    """A third party's clusterer: it has no fit_predict, and uses the global generators."""

    def __init__(self, n_components=2, column=0):
        self.n_components, self.column = n_components, column

    def fit(self, X):
        cuts = np.random.rand(self.n_components - 1) * 0.8 + random.random() / 10  # noqa: NPY002
        self.cuts_ = np.quantile(X[:, self.column], np.sort(cuts))

    def predict(self, X):
        return np.searchsorted(self.cuts_, X[:, self.column])


class Doubler(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return 2 * X


@pytest.mark.parametrize(
    ("estimator", "reference"),
    [
        (Birch(threshold=0.3), Birch(threshold=0.3, n_clusters=4)),
        (cluster.KMeans(7, random_state=5), cluster.KMeans(4, random_state=5)),
        (GaussianMixture(random_state=1), GaussianMixture(4, random_state=1)),
        (cluster.DBSCAN(eps=0.4), None),
        (cluster.AgglomerativeClustering(None, distance_threshold=3), None),
        (
            cluster.SpectralClustering(n_components=2, random_state=0),
            cluster.SpectralClustering(4, n_components=2, random_state=0),
        ),
        (make_pipeline(PCA(1), Birch()), make_pipeline(PCA(1), Birch(n_clusters=4))),
        (
            Birch(n_clusters=cluster.KMeans(random_state=0)),
            Birch(n_clusters=cluster.KMeans(4, random_state=0)),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_clusterer_matches_fit_predict_with_the_runs_k(estimator, reference):
    before = pickle.dumps(estimator)
    expected = clone(reference or estimator).fit_predict(X)
    for form in (estimator, resolve(Baseline, estimator).to_spec()):
        labels = compute_labels(form)
        assert ari(labels, expected) == 1 and np.array_equal(labels < 0, expected < 0)
    assert pickle.dumps(estimator) == before


def test_distances_are_in_the_scalers_units():
    assert np.array_equal(
        compute_labels(cluster.DBSCAN(eps=41), rows=100 * X),
        cluster.DBSCAN(eps=0.41).fit_predict(X),
    )


@pytest.mark.parametrize(
    "clusterer",
    [make_pipeline(PCA(), cluster.KMeans(init="random", max_iter=1)), QuantileClusterer()],
)
def test_the_runs_seed_is_used_and_global_generators_are_restored(clusterer):
    before = pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
    first, again, other = (compute_labels(clusterer, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and ari(first, other) < 1 and first.max() == 3
    assert before == pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002


def test_the_network_learns_a_clusterers_partition():
    estimator = cluster.AgglomerativeClustering(3, linkage="average")
    model = partita.NeuralClustering(
        3, start=estimator, scale="none", budget=1, random_state=0
    ).fit(X)
    assert ari(model.labels_, estimator.fit_predict(X)) > 0.95


SPECS = {
    "sklearn(estimator='PCA')": PCA(),
    "sklearn(estimator='PCA', n_components=2, svd_solver='full')": PCA(2, svd_solver="full"),
    "sklearn(estimator='PCA', n_components=0.9)": PCA(np.float64(0.9)),
    "sklearn(estimator='MinMaxScaler(feature_range=(-1, 1))')": preprocessing.MinMaxScaler((-1, 1)),
    "sklearn(estimator='FunctionTransformer(func=np.log1p)')": preprocessing.FunctionTransformer(
        np.log1p
    ),
    "sklearn(estimator='make_pipeline(SimpleImputer(strategy=\"median\"), PCA())')": make_pipeline(
        impute.SimpleImputer(strategy="median"), PCA(), memory="cache"
    ),
    "sklearn(estimator='Pipeline(steps=[(\"a\", PCA())])')": Pipeline([("a", PCA())]),
}


@pytest.mark.parametrize("spec", SPECS)
def test_an_object_and_its_spec_resolve_to_the_same_component(spec):
    component = resolve(Scaler, SPECS[spec])
    assert (
        component.to_spec() == spec == resolve(Scaler, spec).to_spec()
        and not component.get_object_options()
    )
    assert pickle.loads(pickle.dumps(component)).to_spec() == spec


def test_specs_differ_when_settings_do_and_hold_no_rows():
    shifted = [preprocessing.FunctionTransformer(lambda X, by=by: X + by) for by in (1, 2)]
    frozen = [FrozenEstimator(PCA().fit(rows)) for rows in (X, X[:50])]
    clusterers = [
        *(QuantileClusterer(column=column) for column in (0, 1)),
        *(cluster.KMeans(init=X[first : first + 4]) for first in (0, 1)),
        *(make_pipeline(step, Birch()) for step in [*shifted, *frozen, PCA(1), PCA(1.0)]),
    ]
    specs = [resolve(Baseline, clusterer).to_spec() for clusterer in clusterers]
    assert len(set(specs)) == len(specs) and "0x" not in str(specs) and "4.9" not in str(specs)
    assert specs == [resolve(Baseline, clone(clusterer)).to_spec() for clusterer in clusterers]
    assert specs[1].startswith("sklearn(estimator=<QuantileClusterer(column=1) #")


@pytest.mark.parametrize(
    ("setting", "estimator", "message"),
    [
        ("start", "sklearn(estimator='birch')", "Did you mean Birch"),
        ("start", "sklearn(estimator='Birch', treshold=1)", "treshold.*Valid parameters"),
        ("start", "sklearn(estimator='Birch(treshold=1)')", "treshold"),
        ("start", "sklearn(estimator='Birch(')", "must be a Python expression"),
        ("start", "sklearn(estimator='Birch', threshold=-1)", "failed.*threshold"),
        ("start", "sklearn(estimator='PCA')", "PCA is not a scikit-learn clusterer"),
        ("start", "sklearn(estimator='3')", "int is not a scikit-learn clusterer"),
        ("start", "sklearn", "estimator: Field required"),
        (
            "scale",
            'sklearn(estimator=\'open("made", "w")\')',
            "open is not a scikit-learn clusterer or transformer",
        ),
        ("scale", "sklearn(estimator='this.s')", "not a literal"),
        ("scale", "sklearn(estimator='FunctionTransformer(np.save)')", "not a literal"),
        ("scale", "sklearn(estimator='make_pipeline(PCA(), memory=\"made\")')", "reads files"),
        ("scale", "sklearn(estimator='make_pipeline(PCA())', memory='made')", "reads files"),
        ("scale", PCA(9), "failed: n_components=9"),
        ("scale", "sklearn(estimator='TargetEncoder')", "failed: TypeError"),
        ("scale", "sklearn(estimator='SelectFromModel(3)')", "failed: AttributeError"),
        ("start", "sklearn(estimator='Pipeline(3)')", "parameters are invalid"),
        ("scale", preprocessing.FunctionTransformer(lambda X: X[:, 9]), "failed: IndexError"),
        ("start", make_pipeline(preprocessing.FunctionTransformer(int), Birch()), "TypeError"),
        ("scale", TSNE(), "transformer .with transform, for new rows., not TSNE"),
        ("scale", cluster.DBSCAN(), "can be used as a start or a baseline"),
        ("start", PCA(), "clusterer .with fit_predict., not PCA.* It can be used as a scaler"),
        ("start", LocalOutlierFactor(), "not LocalOutlierFactor"),
        ("start", Birch, r"try an instance, Birch\(\)"),
        ("objective", cluster.KMeans(), "can be used as a scaler.*can be used as a start"),
    ],
)
def test_the_error_for_invalid_input_names_its_cause(setting, estimator, message):
    with pytest.raises(InputError, match=message):
        partita.NeuralClustering(3, **FAST_SETTINGS | {setting: estimator}).fit(X)
    assert not Path("made").exists() and "this" not in sys.modules


@pytest.mark.parametrize("spec", ["sklearn(estimator='MeanShift')", "sklearn(estimator='PCA')"])
def test_the_adapters_pass_the_contract_checks(spec):
    partita.check(spec)


def list_saveable_transformers():
    P, D, K = preprocessing, decomposition, kernel_approximation
    small_settings = {"n_components": 2, "max_iter": 5}
    return [
        *(P.StandardScaler(), P.MinMaxScaler((-1, 2)), P.MaxAbsScaler(), P.RobustScaler()),
        *(P.PowerTransformer(), P.Normalizer(), P.Binarizer(threshold=3), P.PolynomialFeatures()),
        *(P.QuantileTransformer(n_quantiles=30), P.KBinsDiscretizer(), TfidfTransformer()),
        *(P.FunctionTransformer(np.log1p), VarianceThreshold(0.2), cluster.FeatureAgglomeration()),
        *(
            PCA(2),
            D.IncrementalPCA(2),
            D.TruncatedSVD(),
            D.FastICA(**small_settings),
            D.FactorAnalysis(2),
        ),
        *(
            D.SparsePCA(**small_settings),
            D.MiniBatchSparsePCA(**small_settings),
            D.NMF(**small_settings),
            D.MiniBatchNMF(**small_settings),
        ),
        D.LatentDirichletAllocation(2, max_iter=1),
        random_projection.GaussianRandomProjection(3),
        random_projection.SparseRandomProjection(3),
        *(RBFSampler(), K.SkewedChi2Sampler(), K.AdditiveChi2Sampler(), K.PolynomialCountSketch()),
        make_union(impute.SimpleImputer(add_indicator=True), impute.MissingIndicator()),
        make_pipeline(P.FunctionTransformer(np.floor), P.OneHotEncoder()),
        make_pipeline(P.FunctionTransformer(np.floor), P.OrdinalEncoder()),
        ColumnTransformer([("first", PCA(1), slice(0, 2))], remainder="passthrough"),
    ]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "transformer", list_saveable_transformers(), ids=lambda value: type(value).__name__
)
def test_a_saved_scaler_matches_scikit_learn_and_stores_no_row(transformer):
    if "random_state" in transformer.get_params():
        transformer.set_params(random_state=3)
    model = fit_model(transformer)
    model.save("model")
    loaded, new = partita.load("model"), X[::-7]
    expected = clone(transformer).fit(X).transform(new)
    expected = expected.toarray() if sparse.issparse(expected) else expected
    assert np.allclose(loaded.model_.scaling(new), expected, 1e-9, 1e-9)
    assert np.allclose(loaded.predict_proba(X), model.predict_proba(X), 0, 1e-12)
    assert np.array_equal(loaded.predict(X), model.labels_)
    with np.load("model") as arrays:
        stored = [arrays[name] for name in arrays if name.startswith("scaler/")]
    assert all(len(X) not in array.shape for array in stored if array.dtype != np.uint8)
    fit_model(transformer).save("again")
    assert Path("again").read_bytes() == Path("model").read_bytes()


def test_every_class_that_may_be_saved_is_tested():
    tested = (
        " ".join(
            resolve(Scaler, transformer).to_spec() for transformer in list_saveable_transformers()
        )
        + " Pipeline"
    )
    tested += " CountVectorizer TfidfVectorizer HashingVectorizer"  # In test_sklearn_encoders.py.
    assert all(
        name in tested
        for name in [*serialization._SUMMARY_CLASSES, *serialization._SIZE_LIMITED_CLASSES]
    )


@pytest.mark.filterwarnings("ignore:n_quantiles", "ignore:The number of connected")
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize(
    "transformer",
    [
        decomposition.KernelPCA(2, kernel="rbf"),
        make_pipeline(impute.KNNImputer(), PCA()),
        Nystroem(n_components=10),
        Isomap(n_neighbors=30),
        preprocessing.QuantileTransformer(),
        preprocessing.OrdinalEncoder(),
        cluster.KMeans(),
    ],
    ids=lambda value: type(value).__name__,
)
def test_rows_are_saved_only_with_store_rows(transformer):
    with pytest.raises(InputError, match=r"training rows.*store='rows'.*store='nothing'"):
        fit_model(transformer).save("model")
    assert not Path("model").exists()
    model = fit_model({"name": "sklearn", "estimator": transformer, "store": "rows"})
    model.save("model")
    assert np.array_equal(partita.load("model").predict(X), model.labels_)


def test_a_third_party_transformer_works_but_cannot_be_saved():
    model = fit_model(make_pipeline(Doubler(), preprocessing.FunctionTransformer()))
    assert np.array_equal(model.model_.scaling(X), 2 * X)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)
    with pytest.raises(InputError, match=r"Doubler.*only scikit-learn's own.*partita.Scaler"):
        model.save("model")


@pytest.mark.parametrize("name", ["KernelPCA", "this.s", "BaseEstimator"])
def test_a_file_that_names_an_unlisted_class_is_rejected(name):
    fit_model(PCA(2)).save("model")
    with zipfile.ZipFile("model") as archive, zipfile.ZipFile("changed", "w") as changed:
        for member in archive.namelist():
            content = archive.read(member)
            if member == "scaler/structure.npy":
                text = np.load(io.BytesIO(content)).tobytes().replace(b"PCA", name.encode())
                np.save(buffer := io.BytesIO(), np.frombuffer(text, np.uint8))
                content = buffer.getvalue()
            changed.writestr(member, content)
    with pytest.raises(InputError, match="corrupted"):
        partita.load("changed")
    assert "this" not in sys.modules


@pytest.mark.filterwarnings("ignore::partita.ColumnWarning")
def test_a_column_transformer_receives_the_original_columns():
    people = pd.read_csv(FIXTURES / "people.csv")[["plan", "age", "income"]]
    people = pd.concat([people, people])  # Each plan needs five rows.
    model = fit_model(make_transformer_by_name(), people)
    model.save("model")
    loaded = partita.load("model")
    rows = loaded.model_.scaling(loaded._encode_features(people, loaded.model_))
    assert np.allclose(rows, make_transformer_by_name().fit_transform(people))
    assert np.array_equal(loaded.predict(people.iloc[:, ::-1]), model.labels_)
    assert len(loaded.get_feature_names_out()) == loaded.transform(people).shape[1]
    assert (
        "plan" in str(loaded.explain(people, resamples=0))
        and np.isfinite(loaded.score_samples(people)).all()
    )


@pytest.mark.filterwarnings("ignore::partita.ColumnWarning")
@pytest.mark.parametrize("selection", [[1, 2], slice(1, 3)])
def test_positions_shifted_by_an_excluded_column_are_rejected(selection):
    by_position = ColumnTransformer([("kept", "passthrough", selection)])
    rows = pd.DataFrame(X, columns=list("abcd")).assign(id=range(150))
    model = fit_model(by_position, rows)
    assert np.array_equal(
        model.model_.scaling(model._encode_features(rows, model.model_)), X[:, 1:3]
    )
    with pytest.raises(InputError, match="Select them by name"):
        fit_model(by_position, rows[["id", *"abcd"]])


def test_an_encoder_that_knows_only_the_training_values_is_saved():
    codes = np.floor(X[25:125])
    model = fit_model(preprocessing.OneHotEncoder(), codes)
    model.save("model")
    assert np.array_equal(partita.load("model").predict(codes), model.labels_)
    with pytest.raises(InputError, match="unknown categories"):
        model.predict(X)


def test_missing_values_reach_an_imputer_or_get_the_median():
    rows = X.copy()
    rows[0, 0] = np.nan
    for transformer, value in [
        (impute.SimpleImputer(strategy="constant", fill_value=-7), -7),
        (preprocessing.StandardScaler(with_mean=False, with_std=False), np.nanmedian(rows[:, 0])),
    ]:
        assert ScaledTable(Table(rows), resolve(Scaler, transformer)).view.X[0, 0] == value


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_the_error_for_non_finite_output_names_the_transformer():
    rows = pd.DataFrame(X, columns=list("abcd"))
    steps = [
        ("a", impute.SimpleImputer(), ["a"]),
        ("b", preprocessing.StandardScaler(), ["b"]),
    ]
    with pytest.raises(InputError, match="must impute every column"):
        fit_model(ColumnTransformer(steps), rows.mask(rows == 3))
    with pytest.raises(InputError, match="turned finite values into infinity"):
        fit_model(preprocessing.FunctionTransformer(np.log), np.floor(X))


def test_sparse_input_reaches_the_transformer_and_is_not_modified():
    counts = sparse.random_array((80, 30_000), density=0.002, format="csr", rng=0)
    before = counts.copy()
    steps = preprocessing.Normalizer(copy=False), decomposition.TruncatedSVD(3, random_state=0)
    model = fit_model(make_pipeline(*steps, preprocessing.StandardScaler()), counts)
    assert np.array_equal(model.predict(counts), model.labels_) and (counts != before).nnz == 0


@pytest.mark.slow
def test_the_command_line_saves_and_a_new_process_predicts(command):
    pd.DataFrame(X, columns=list("abcd")).to_csv("rows.csv", index=False)
    options = ["-k", 3, "--start", "sklearn(estimator='Birch', threshold=0.3)", "--no-track"]
    options += ["--objective", "entropy", "--budget", 3, "--save", "model", "--out", "fit.csv"]
    failure = command(
        "fit", "rows.csv", *options, "--scale", "sklearn(estimator='Nystroem')", status=2
    )
    assert "store='rows'" in failure.err and not Path("fit.csv").exists()
    scale = "sklearn(estimator='make_pipeline(RobustScaler(), PCA(2))')"
    command("fit", "rows.csv", *options, "--scale", scale)
    again = [sys.executable, "-m", "partita", "predict", "model", "rows.csv"]
    assert subprocess.check_output(again) == Path("fit.csv").read_bytes()
    settings = json.loads(zipfile.ZipFile("model").read("model.json"))["provenance"]["settings"]
    assert settings["start"] == options[3]


def test_rejecting_an_object_does_not_import_scikit_learn():
    code = "import sys, partita_plugins as p\nfor c in p.partita_parts(): c.adapt(object())\n"
    subprocess.run([sys.executable, "-c", code + "assert 'sklearn' not in sys.modules"], check=True)
