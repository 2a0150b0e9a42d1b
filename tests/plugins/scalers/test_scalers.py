"""The scalers, with files, DataFrames and arrays as input."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition, preprocessing
from sklearn.datasets import load_iris, load_wine

import partita
from partita import ColumnWarning, InputError, NeuralClustering, Table
from partita_core.scaled_table import ScaledTable
from partita_registry.registry import resolve
from support import nuisances
from support.tables import read_content, save_file

WINE = load_wine().data
pytestmark = pytest.mark.filterwarnings("ignore::partita.ColumnWarning")

SCALER_SOURCE = """
import numpy as np, partita

class Span(partita.Scaler):
    def fit(self, X, columns):
        return {"low": X.min(axis=0), "width": np.ptp(X, axis=0)}

    def transform(self, state, X):
        return (X - state["low"]) / state["width"]
"""


def scale_table(X, spec):
    return ScaledTable(Table(X), resolve(partita.Scaler, spec))


def make_customers():
    table = nuisances.make_customers(np.random.default_rng(1))[0][:600]
    return table.assign(complained=np.arange(600) % 97 == 0, rating=[4.5, 1.0] + [None] * 598)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("none", WINE),
        ("standard", preprocessing.scale(WINE)),
        ("robust", preprocessing.robust_scale(WINE, unit_variance=True)),
        ("unit", preprocessing.normalize(WINE)),
        ("pca", decomposition.PCA(0.95).fit_transform(preprocessing.scale(WINE))),
        ("pca(components=2, standardise=False)", decomposition.PCA(2).fit_transform(WINE)),
    ],
)
def test_plain_scalers_match_scikit_learn(spec, expected):
    assert np.allclose(scale_table(WINE, spec).view.X, expected, rtol=1e-4)


def test_median_imputation_is_exact_in_a_large_table():
    X = np.random.default_rng(0).exponential(size=(50_001, 3))
    X[::3, 0] = X[5:, 1] = np.nan
    assert np.array_equal(
        scale_table(X, "none").view.X, np.where(np.isnan(X), np.nanmedian(X, 0), X)
    )


def test_auto_standardizes_for_other_objectives_unless_always_is_set():
    X = np.exp(load_iris().data)
    scores = [
        NeuralClustering(3, objective="db", budget=1, scale=scale, random_state=0).fit(X).score_
        for scale in ("auto", "standard", "auto(always=True)")
    ]
    assert scores[0] == scores[1] != scores[2]


def test_auto_reports_the_transform_of_each_column():
    table = make_customers().assign(label="a", note=[f"called on day {n}" for n in range(600)])
    with pytest.warns(
        ColumnWarning, match=r"Excluded columns: customer_id \(id\), .*note \(text\)"
    ):
        columns = NeuralClustering(3, random_state=0).fit(table).columns_
    assert columns.keys() == set(table)
    assert "log scale" in columns["spend"]
    assert "missing" in columns["age"]
    assert columns["plan"] == "used as categories"
    assert all("unrelated" in columns[name] for name in ("region", "complained", "returns"))
    assert "nearly empty" in columns["rating"]


def test_a_file_and_a_frame_give_one_result_in_fit_predict_and_score(command):
    table = make_customers()
    table.to_csv("table.csv", index=False)
    output = command("fit", "table.csv", "--no-track", "--out", "out.csv", "--save", "m", "--json")
    model = NeuralClustering(random_state=0).fit(table)
    assert pd.read_csv("out.csv")["cluster"].tolist() == model.labels_.tolist()
    assert json.loads(output.out)["columns"] == model.columns_
    assert "Skewed, so standardised on a log scale: spend" in output.err
    assert np.array_equal(partita.load("m").predict(table.iloc[:, ::-1]), model.labels_)
    assert np.array_equal(model.predict(table.to_numpy()), model.labels_)
    scores = json.loads(command("score", "out.csv", "--label", "cluster", "--json").out)
    for index in ("clarity", "db"):
        assert partita.score(index, table, model.labels_, "auto") == pytest.approx(scores[index])
    assert scores["clarity"] == pytest.approx(model.score_)


def test_an_array_with_missing_values_matches_its_frame():
    table, _ = nuisances.make_missing_values(np.random.default_rng(0))
    by_frame, by_array = (NeuralClustering(3, random_state=0).fit(X) for X in (table, table.values))
    assert np.array_equal(by_frame.labels_, by_array.labels_)


def test_categories_ignore_case_and_an_unseen_one_is_missing():
    table, _ = nuisances.make_yes_no_survey(np.random.default_rng(0))
    table.loc[::7, "q1"] = table["q1"].str.upper()
    model = NeuralClustering(3, random_state=0).fit(table)
    assert model.model_.features[2:4] == ["q1=No", "q1=Yes"]
    assert np.array_equal(model.predict(table.map(str.lower)), model.labels_)
    with pytest.warns(ColumnWarning, match="'q0' is missing or new, such as 'Maybe'"):
        probabilities = model.predict_proba(table.assign(q0="Maybe"))
    assert np.array_equal(probabilities, model.predict_proba(table.assign(q0=None)))


@pytest.mark.parametrize("typed", ["Yes.", "\uff39\uff45\uff53"])
def test_a_full_stop_or_full_width_letters_make_no_new_category(typed):
    clean, _ = nuisances.make_yes_no_survey(np.random.default_rng(0))
    table = clean.copy()
    table.loc[::7, "q1"] = table["q1"].replace("Yes", typed)
    expected, model = (NeuralClustering(3, random_state=0).fit(frame) for frame in (clean, table))
    assert model.model_.features == expected.model_.features
    assert np.array_equal(model.predict_proba(table), expected.predict_proba(clean))


@pytest.mark.parametrize("spec", ["auto", "standard", "none", "robust", "unit", "pca(whiten=True)"])
def test_every_scaler_is_saved_with_its_model(spec):
    table = make_customers()
    model = NeuralClustering(3, scale=spec, budget=1, random_state=0).fit(table)
    model.save("model")
    assert np.array_equal(partita.load("model").predict_proba(table), model.predict_proba(table))


def test_a_custom_scaler_must_be_available_and_unchanged(command):
    plugin = ["--plugin", save_file(SCALER_SOURCE, "components.py")]
    command("check", "span", *plugin)
    command(
        "fit", "iris", "--scale", "span", "--no-track", "--save", "m", "--out", "a.csv", *plugin
    )
    assert command("predict", "m", "iris", *plugin).out == Path("a.csv").read_text()
    save_file(SCALER_SOURCE.replace('/ state["width"]', "* 2"), "components.py")
    assert "scaler 'span' has changed" in command("predict", "m", "iris", *plugin, status=2).err
    save_file(SCALER_SOURCE.replace("Span", "Other"), "components.py")
    assert "needs the scaler 'span'" in command("predict", "m", "iris", *plugin, status=2).err


def test_a_row_dependent_or_nan_returning_scaler_is_rejected():
    class RowDependent(partita.Scaler):
        def transform(self, state, X):
            return X - X.mean(axis=0)

    class ReturnsNan(partita.Scaler):
        def transform(self, state, X):
            return X * np.nan

    with pytest.raises(AssertionError, match="a single row versus the same row in a batch"):
        partita.check(RowDependent)
    with pytest.raises(InputError, match="without NaN"):
        NeuralClustering(2, scale=ReturnsNan).fit(WINE)


@pytest.mark.slow
def test_scalers_are_an_axis_of_studies_whose_indices_share_one_scaling():
    table = make_customers()
    study = partita.Study(
        name="scales",
        datasets=[Table(table, k=3)],
        scale=["auto", "robust"],
        starts=["auto"],
        baselines=["kmeans"],
        seeds=1,
        budget=5,
    )
    runs = study.run(jobs=1, quiet=True)
    assert runs["scale"].tolist() == ["auto", "robust"] * 2 and runs["method"].nunique() == 4
    for run in runs.itertuples():
        labels = study.stored.labels(run.run_id)
        assert run.index_db == pytest.approx(partita.score("db", table, labels, "standard"))
    standalone = NeuralClustering(3, budget=5, random_state=0).fit(table)
    assert study.stored.labels(runs["run_id"][0]).tolist() == standalone.labels_.tolist()


RNG = np.random.default_rng(0)
DAYS = pd.Timestamp("2019-01-01") + pd.to_timedelta(RNG.integers(0, 1_200, 300), "D")
COLUMNS = {
    "x": ((DAYS - pd.Timestamp("1899-12-30")).days, None),
    "created_at": ((DAYS - pd.Timestamp("1899-12-30")).days, "date"),
    "order_date": (DAYS.strftime("%Y%m%d"), "date"),
    "event_time": (DAYS.astype("datetime64[s]").astype(int), "date"),
    "month": (DAYS.strftime("%Y-%m"), "date"),
    "Class": (RNG.choice(["a", "b"], 300), "the classes"),
    "target": (RNG.integers(3, size=300), "the classes"),
    "shop_id": (RNG.choice(["S1", "S2"], 300), "id"),
    "town": ([f"town {n % 100}" for n in range(300)], "text"),
    "y": (RNG.normal(41_000, 2_000, 300).round(), None),
    "z": (np.append(RNG.normal(36_000, 700, 150), RNG.normal(46_000, 700, 150)).round(), None),
    "salary": (RNG.integers(38_000, 46_000, 300), None),
    "children": (RNG.choice(["0", "1", "2", "3 or more"], 300), None),
    "state": ([f"state {n % 51}" for n in range(300)], None),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_excluded_columns_and_their_reasons(name):
    values, reason = COLUMNS[name]
    table = read_content(
        pd.DataFrame({"a": RNG.normal(size=300), name: values}).to_csv(index=False)
    )
    assert table.excluded_columns.get(name) == reason
    assert not np.isnan(table.X).any()


def test_categories_of_numbers_stay_categories_in_frames_and_parquet(command):
    table = pd.DataFrame({"a": WINE[:, 0], "ward": pd.Categorical(np.arange(178) % 3 * 10)})
    table.set_axis(WINE[:, 1]).to_parquet("table.parquet")
    features = ["a", "ward=0", "ward=10", "ward=20"]
    assert NeuralClustering(2, budget=1).fit(table).model_.features == features
    output = command("fit", "table.parquet", "-k", "2", "--no-track", "--json")
    assert json.loads(output.out)["features"] == features
