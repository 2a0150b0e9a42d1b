"""scikit-learn transformers as encoders."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

import partita
from partita_core.matrices import is_sparse, to_dense
from support.encoded_tables import make_texts, make_vector_frame
from support.processes import create_store

TEXTS, CLASSES = make_texts()
FRAME = pd.DataFrame({"text": TEXTS})


def fit(frame, encoders, **parameters):
    return partita.NeuralClustering(3, encoders=encoders, random_state=0, **parameters).fit(frame)


def encode(model, values):
    return model.model_.scaling.columns[0].encode(np.asarray(values))


def save_and_load(model):
    model.save("model.partita")
    return partita.load("model.partita")


@pytest.mark.parametrize(
    "transformer",
    [
        TfidfVectorizer(),
        HashingVectorizer(n_features=2**12),
        make_pipeline(TfidfVectorizer(), TruncatedSVD(4)),
        make_union(CountVectorizer(), TfidfVectorizer(analyzer="char", ngram_range=(3, 3))),
    ],
    ids=lambda transformer: type(transformer).__name__,
)
@pytest.mark.parametrize(
    "extra", [{}, {"stars": np.random.default_rng(0).normal(size=150)}], ids=["sole", "beside"]
)
def test_text_transformers_cluster_and_are_saved_without_rare_terms(transformer, extra):
    frame = FRAME.assign(**extra)
    model = fit(frame, {"text": transformer})
    assert adjusted_rand_score(CLASSES, model.labels_) > 0.95
    loaded = save_and_load(model)
    new = frame[:3].assign(text=["comet orbit unknown", None, "stock"])
    np.testing.assert_allclose(loaded.predict_proba(new), model.predict_proba(new))
    with zipfile.ZipFile("model.partita") as archive:
        assert not any(b"zeb" in archive.read(name) for name in archive.namelist())
    assert np.array_equal(clone(loaded).fit(frame).labels_, model.labels_)


def test_the_features_are_those_of_the_transformer_and_a_missing_text_has_none():
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(2, 3), min_df=7)
    model = fit(FRAME, {"text": vectorizer})
    features = encode(model, [None, TEXTS[0], None, TEXTS[1]])
    assert not hasattr(vectorizer, "vocabulary_") and is_sparse(features)
    expected = vectorizer.fit(TEXTS).transform(["", TEXTS[0], "", TEXTS[1]])
    np.testing.assert_allclose(features.toarray(), expected.toarray())


def test_matrix_transformers_take_numbers_categories_and_vectors():
    frame, _ = make_vector_frame(12)
    vectors = np.stack(frame["embedding"]).astype(float)
    model = save_and_load(fit(frame[["embedding"]], {"embedding": PCA(2)}))
    expected = PCA(2).fit_transform(vectors)
    np.testing.assert_allclose(encode(model, frame["embedding"]), expected, atol=1e-4)

    numbers = pd.DataFrame(vectors[:, :2], columns=["a", "b"])
    model = save_and_load(fit(numbers, {("a", "b"): PolynomialFeatures(include_bias=False)}))
    np.testing.assert_array_equal(
        encode(model, [[2, 3], [np.nan, 1]]), [[2, 3, 4, 6, 9], [np.nan] * 5]
    )
    model = fit(numbers, {"a": SimpleImputer(strategy="constant", fill_value=7)})
    assert encode(model, [1, np.nan]).tolist() == [[1], [7]]

    colors = pd.DataFrame({"color": np.array(["red", "green", "blue"])[CLASSES]})
    model = save_and_load(fit(colors, {"color": OneHotEncoder()}))
    assert to_dense(encode(model, np.array(["red"], object))).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("transformer", "message"),
    [
        (TfidfVectorizer(min_df=2), "terms that fewer than 5 rows have. Set min_df=5"),
        (make_pipeline(CountVectorizer(min_df=0.0), TruncatedSVD()), "Set min_df=5"),
        (OneHotEncoder(), "categories that fewer than 5 rows have"),
        (make_pipeline(TfidfVectorizer(), KMeans(3)), "KMeans keeps training rows, or is not"),
    ],
)
def test_a_transformer_that_would_disclose_rows_is_saved_only_on_request(transformer, message):
    frame = pd.DataFrame({"text": [TEXTS[0], *TEXTS[1:7] * 10]})
    with pytest.raises(partita.InputError, match=message):
        fit(frame, {"text": transformer}).save("model.partita")
    model = fit(frame, {"text": {"name": "sklearn", "estimator": transformer, "store": "rows"}})
    assert np.array_equal(save_and_load(model).predict(frame), model.labels_)


def test_options_are_nested_parameters_of_the_estimator():
    encoders = {"text": TfidfVectorizer(), "other": "sklearn(estimator='PCA')", "id": None}
    model = clone(partita.NeuralClustering(encoders=encoders))
    model.set_params(
        encoders__text__min_df=9, encoders__other__n_components=2, encoders__id="vector"
    )
    params = model.get_params()
    assert (params["encoders__text__min_df"], params["encoders__id"]) == (9, "vector")
    assert model.encoders["other"] == "sklearn(estimator='PCA', n_components=2)"
    assert encoders["text"].min_df == 1
    with pytest.raises(partita.InputError, match="encoders has no encoder for the column 'txet'"):
        model.set_params(encoders__txet__min_df=9)


def test_a_custom_text_transformer_is_tracked_without_its_model():
    class Lengths(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            return self

        def transform(self, X):
            return [[len(text)] for text in X]

    create_store()
    encoder = {"name": "sklearn", "estimator": Lengths(), "ndim": 1}
    with pytest.raises(partita.InputError, match="With store='nothing', runs are tracked"):
        fit(FRAME, {"text": encoder}, track=True)
    model = fit(FRAME, {"text": encoder | {"store": "nothing"}}, track=True)
    assert model.run_id_ and encode(model, ["four"]).tolist() == [[4]]


def test_a_spec_works_on_the_command_line_and_a_failure_names_the_column(command):
    FRAME.assign(truth=CLASSES).to_csv("table.csv", index=False)
    arguments = "fit", "table.csv", "--label", "truth", "-k", 3, "--no-track", "--encode"
    spec = "text=sklearn(estimator='HashingVectorizer')"
    output = command(*arguments, spec, "--save", "model.partita")
    assert "principal components: text." in " ".join(output.err.split())
    command("predict", "model.partita", "table.csv", "--details", "--out", "out.csv")
    assert adjusted_rand_score(CLASSES, pd.read_csv("out.csv")["cluster"]) > 0.95
    error = command(*arguments, "text=sklearn(estimator='PCA')", status=2).err
    assert "failed on the column 'text': could not convert" in " ".join(error.split())
