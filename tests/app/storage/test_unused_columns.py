"""A model neither stores nor requires a column that its scaler does not use."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import partita
from partita import NeuralClustering

USED = ["x", "y", "plan"]
UNUSED = ["region", "coin", "bonus", "constant"]


@pytest.fixture
def table():
    rng, clusters = np.random.default_rng(0), np.repeat([0, 1], 150)
    return pd.DataFrame(
        {
            "region": rng.choice(["northern", "southern", "western"], 300),
            "x": rng.normal(8 * clusters),
            "coin": rng.choice([310.0, 370.0], 300),
            "y": rng.normal(8 * clusters),
            "bonus": np.where(np.arange(300) % 30 == 0, rng.normal(5000, 100, 300), np.nan),
            "plan": np.array(["basic", "premium"])[clusters],
            "constant": 42.0,
        }
    )


@pytest.fixture
def model(table):
    model = NeuralClustering(2, random_state=0).fit(table)
    assert [name for name in table if model.columns_[name].startswith("not used")] == UNUSED
    model.save("model.partita")
    return model


def test_the_file_does_not_depend_on_the_values_of_unused_columns(model, table):
    other = table.assign(
        region=table["region"].str.removesuffix("ern"),
        coin=table["coin"] * 2,
        bonus=table["bonus"].shift(1) * 3,
        constant=7.0,
    )
    NeuralClustering(2, random_state=0).fit(other).save("other.partita")
    assert Path("model.partita").read_bytes() == Path("other.partita").read_bytes()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_loaded", [False, True])
def test_no_method_requires_an_unused_column(model, table, is_loaded):
    expected = model.predict(table, details=True)
    model = partita.load("model.partita") if is_loaded else model
    corrupted = table.assign(region="eastern", coin=1e9, bonus="text", constant=np.inf)
    for frame in (table, table[USED], corrupted):
        assert model.predict(frame, details=True).equals(expected)
        assert np.array_equal(-model.score_samples(frame), expected["strangeness"])
    assert model.score(table[USED]) > 0.7
    medians = model.explain(table[USED], resamples=1).medians
    assert set(medians.index) == {"x", "y", "plan=basic", "plan=premium"}
    assert "coin" in model.explain(table, resamples=0).medians.index


@pytest.mark.parametrize("layout", ["frame", "subset", "pooled", "array", "one_hot"])
def test_a_loaded_model_scores_and_explains_an_unused_categorical_column(table, layout):
    if layout == "pooled":
        table.loc[::40, "region"] = [f"rare_{index}" for index in range(8)]
    model = NeuralClustering(2, random_state=0).fit(table)
    assert model.columns_["region"].startswith("not used")
    model.save("model.partita")
    loaded = partita.load("model.partita")
    X = {
        "subset": table[::25],
        "array": table.to_numpy(),
        "one_hot": pd.get_dummies(table, prefix_sep="=", dtype=float),
    }.get(layout, table)

    assert loaded.score(X) == model.score(X) != model.score(table[USED])
    explanation = loaded.explain(X, resamples=0)
    assert "region=western" in explanation.medians.index
    assert str(explanation) == str(model.explain(X, resamples=0))
    assert "region=unused_0" in loaded.model_.features


@pytest.mark.parametrize("regions", [["north", "south"], ["north", "south", "east", "west"]])
def test_a_loaded_model_accepts_another_number_of_unused_categories(model, table, regions):
    X = table.assign(region=np.resize(regions, len(table)))
    loaded = partita.load("model.partita")
    assert loaded.explain(X, resamples=0).medians.loc["region=south"].min() > 0.2
    assert 0 < loaded.score(X) < 1


def test_arrays_and_indicator_frames_keep_their_width(model, table):
    indicators = pd.get_dummies(table, prefix_sep="=", dtype=float)[model.model_.features]
    loaded = partita.load("model.partita")
    assert np.array_equal(loaded.predict(indicators), model.labels_)
    assert np.array_equal(loaded.model_.predict(indicators.to_numpy()), model.labels_)
    assert np.array_equal(loaded.predict(table.to_numpy()), model.labels_)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("columns", [slice(None), USED])
def test_predict_reads_a_file_with_all_or_only_the_used_columns(
    model, table, command, columns, header
):
    table.loc[:, columns].to_csv("new.csv", index=False, header=header)
    output = command("predict", "model.partita", "new.csv")
    labels = pd.read_csv(io.StringIO(output.out), header=0 if header else None).iloc[-300:, -1]
    assert labels.astype(int).tolist() == model.labels_.tolist()
    assert "drifted" not in output.err


def test_a_missing_used_column_is_an_error(model, table):
    with pytest.raises(partita.InputError, match="requires the column 'y'"):
        model.predict(table[["x", "plan"]])


def test_the_mlflow_signature_omits_unused_columns(table):
    import mlflow.pyfunc

    model = NeuralClustering(2, random_state=0, track=True).fit(table)
    (path,) = Path("mlruns").rglob("MLmodel")
    served = mlflow.pyfunc.load_model(str(path.parent))
    assert served.metadata.get_input_schema().input_names() == USED
    for frame in (table, table[USED]):
        assert np.array_equal(served.predict(frame), model.labels_)


def test_a_plugin_declares_unused_columns(table):
    @partita.register
    class Coordinates(partita.Scaler):
        """Keeps x and y."""

        def transform(self, state, X):
            return X[:, [3, 5]]

        def find_unused_columns(self, state, columns):
            return [column.name for column in columns if column.name not in ("x", "y")]

    model = NeuralClustering(2, scale="coordinates", random_state=0).fit(table)
    model.save("model.partita")
    with zipfile.ZipFile("model.partita") as archive:
        assert b"premium" not in archive.read("model.json")
    assert np.array_equal(partita.load("model.partita").predict(table[["x", "y"]]), model.labels_)


@pytest.mark.filterwarnings("ignore::partita.ClusteringWarning")
def test_a_model_of_constant_columns_predicts():
    frame = pd.DataFrame({"a": [3.0] * 10, "b": 4.0})
    NeuralClustering(1).fit(frame).save("model.partita")
    assert partita.load("model.partita").predict(frame).tolist() == [0] * 10
