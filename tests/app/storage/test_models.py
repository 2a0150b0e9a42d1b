"""The model file, `partita.load` and `partita predict`."""

import io
import json
import math
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import partita
from partita import InputError
from partita.storage.model_file import read_model, write_model
from partita_core.architecture import Network
from partita_core.centering import Centering
from partita_core.dataset import Column
from partita_core.model import FittedModel
from partita_core.scaled_table import FittedScaler
from partita_plugins.architectures.perceptrons import Mlp
from partita_plugins.scalers import NoScaling
from support.paths import FIXTURES
from support.tables import FAST_FIT_ARGUMENTS, save_file

PEOPLE = FIXTURES / "people.csv"
VERSION_1_MODEL = FIXTURES / "version_1_mlp.partita"
shared_directory_settings = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])

PLUGIN = """
import numpy as np, partita

@partita.index(direction="min")
def widest(X, labels):
    return max(X[labels == c].std() for c in set(labels))

class Tilt(partita.Architecture):
    def initial_weights(self, network, X, count, rng):
        return rng.normal(size=(count, network.n_features * network.n_clusters))

    def forward(self, network, weights, inputs):
        odds = np.exp(np.tanh(inputs @ weights.reshape(network.n_features, -1)))
        return [odds / odds.sum(axis=1, keepdims=True)]
"""


@pytest.fixture
def people():
    return pd.read_csv(PEOPLE, dtype={"id": str})


def predict_with_command(command, content, *options, model=VERSION_1_MODEL):
    name = save_file(content if isinstance(content, str) else content.to_csv(index=False))
    output = command("predict", model, name, *options)
    return [int(line[-1]) for line in output.out.splitlines()[1:]]


def rewrite_model(change):
    """Return the path of a copy of the stored model, modified by `change(manifest, members)`."""
    with zipfile.ZipFile(VERSION_1_MODEL) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("model.json"))
    change(manifest, members)
    with zipfile.ZipFile("changed", "w") as archive:
        for name, content in {"model.json": json.dumps(manifest), **members}.items():
            archive.writestr(name, content)
    return "changed"


def to_npy_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("architecture", ["mlp", "rbf"])
def test_files_of_version_1_keep_their_labels(architecture, people, command):
    """The fixtures represent users' files, and must never be regenerated."""
    path = FIXTURES / f"version_1_{architecture}.partita"
    assert predict_with_command(command, people, model=path) == people["cluster"].tolist()
    with pytest.warns(UserWarning):
        assert partita.load(path).predict(people).tolist() == people["cluster"].tolist()


def test_predict_repeats_fit_in_a_new_process_without_the_custom_index(command):
    options = ["--objective", "widest", "--plugin", save_file(PLUGIN, "parts.py"), "--na", "-200"]
    options += ["--categorical", "plan", "--start", "random", "--budget", "60", "--optimizer", "de"]
    command("fit", PEOPLE, *FAST_FIT_ARGUMENTS, *options, "--save", "model", "--out", "fit.csv")
    predict_command = [sys.executable, "-m", "partita", "predict", "model", "-"]
    result = subprocess.run(
        predict_command, input=PEOPLE.read_bytes(), capture_output=True, check=True
    )
    assert result.stdout == Path("fit.csv").read_bytes()
    assert b"Filled 2 missing cells" in result.stderr


def test_predictions_are_independent_of_batch_and_column_layout(people, command):
    expected = people["cluster"].tolist()
    assert [
        predict_with_command(command, people[row : row + 1])[0] for row in range(len(people))
    ] == expected
    assert predict_with_command(command, people.iloc[:, ::-1].assign(extra=1.5)) == expected
    assert predict_with_command(command, people.rename(columns=str.upper)) == expected
    assert predict_with_command(command, people.to_csv(sep=";", decimal=",")) == expected
    for names in (["id", "age", "income", "plan"], ["age", "income", "plan"]):
        assert (
            predict_with_command(command, people[names].to_csv(index=False, header=False))
            == expected
        )


@pytest.mark.filterwarnings("ignore:Filled", "ignore:Rows in which")
def test_a_loaded_model_accepts_data_frames(people):
    model, expected = partita.load(VERSION_1_MODEL), people["cluster"].tolist()
    assert model.predict(people.iloc[:, ::-1].assign(extra="x")).tolist() == expected
    assert model.predict_proba(people).argmax(axis=1).tolist() == expected
    assert model.predict(people[:0]).shape == (0,)
    encoded = pd.get_dummies(people[:4], columns=["plan"], prefix_sep="=")
    assert model.predict(encoded).tolist() == expected[:4]
    with pytest.raises(InputError, match="requires the column 'income'"):
        model.predict(people.drop(columns="income"))


def test_a_model_from_python_labels_files_and_frames(people, command):
    frame = people[["age", "income"]].dropna()
    options = {"objective": "entropy", "architecture": "mlp", "start": "kmeans", "budget": 1}
    for X in (frame.to_numpy(), frame):
        fitted = partita.NeuralClustering(2, random_state=0, **options).fit(X)
        fitted.save("model")
        assert predict_with_command(command, frame, model="model") == fitted.labels_.tolist()
        assert partita.load("model").get_params()["budget"] == 1
    assert np.array_equal(partita.load("model").predict(frame.iloc[:, ::-1]), fitted.labels_)
    assert "with the median: income (1)" in command("predict", "model", PEOPLE).err


def test_predict_accepts_a_built_in_dataset(command):
    command("fit", "iris", *FAST_FIT_ARGUMENTS, "--save", "model", "--out", "fit.csv")
    assert command("predict", "model", "iris").out == Path("fit.csv").read_text()


def test_new_categories_are_reported(command):
    output = command("predict", VERSION_1_MODEL, save_file("age,income,plan\n30,2.5,gold\n"))
    assert "'plan' is missing or new, such as 'gold'" in output.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("age,plan\n30,basic\n", "requires the column 'income', but the table has only: age, plan"),
        ("age,age,income,plan\n1,2,3,basic\n", "2 columns called 'age'"),
        ("30,2.5\n31,3.5\n", "takes 3 columns"),
        ("age,income,plan\n" + "30,high,basic\n" * 4, "mostly text"),
        ("age,income,plan\n30,inf,basic\n", "infinity"),
    ],
)
def test_invalid_tables_are_rejected_without_output(content, message, command):
    assert (
        message
        in command("predict", VERSION_1_MODEL, save_file(content), "--out", "out.csv", status=2).err
    )
    assert [path.name for path in Path().iterdir()] == ["table.csv"]


def test_an_architecture_must_be_installed_and_unchanged(command):
    plugin = ["--plugin", save_file(PLUGIN, "parts.py")]
    command(
        "fit",
        "iris",
        *FAST_FIT_ARGUMENTS,
        "--architecture",
        "tilt",
        "--start",
        "random",
        *plugin,
        "--save",
        "m",
    )
    command("predict", "m", "iris", *plugin)
    save_file(PLUGIN.replace("np.tanh", "np.sin"), "parts.py")
    assert "'tilt' has changed" in command("predict", "m", "iris", *plugin, status=2).err
    save_file(PLUGIN.replace("Tilt", "Other"), "parts.py")
    error = command("predict", "m", "iris", *plugin, status=2).err
    assert "needs the architecture 'tilt', which is not installed" in error


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, _: manifest.update(version=4, options=None), "newer format version 4"),
        (lambda manifest, _: manifest.pop("n_features"), "corrupted"),
        (lambda manifest, _: manifest.update(provenance={}), "corrupted"),
        (lambda manifest, _: manifest["options"].update(hidden=[5]), "corrupted"),
        (lambda _, members: members.pop("scale.npy"), "corrupted"),
        (
            lambda _, members: members.update({"units.npy": to_npy_bytes([0, 9])}),
            "invalid clusters",
        ),
        (lambda _, members: members.update({"weights.npy": to_npy_bytes([{}])}), "not numeric"),
    ],
)
def test_invalid_model_files_are_rejected(change, message):
    with pytest.raises(InputError, match=message):
        partita.load(rewrite_model(change))


def test_predict_rejects_missing_foreign_and_corrupted_models(command):
    assert "no model file" in command("predict", "absent", PEOPLE, status=2).err
    assert "not a Partita model" in command("predict", PEOPLE, VERSION_1_MODEL, status=2).err
    broken = rewrite_model(lambda manifest, _: manifest["recipe"]["sources"].pop())
    assert "corrupted" in command("predict", broken, PEOPLE, status=2).err
    assert "replace an input" in command("predict", broken, PEOPLE, "--out", broken, status=2).err


@settings(shared_directory_settings, max_examples=300)
@given(st.integers(0, VERSION_1_MODEL.stat().st_size - 1), st.integers(1, 255), st.booleans())
def test_corruption_at_any_offset_is_detected_or_has_no_effect(offset, bit_mask, truncate):
    content = bytearray(VERSION_1_MODEL.read_bytes())
    content[offset] ^= bit_mask
    try:
        model = read_model(save_file(bytes(content[: offset if truncate else None]), "corrupted"))
    except InputError:
        return
    write_model(model, "again")
    write_model(read_model(VERSION_1_MODEL), "intact")
    assert Path("again").read_bytes() == Path("intact").read_bytes()


@settings(shared_directory_settings, max_examples=40)
@given(
    features=st.lists(st.text(), min_size=1, max_size=4),
    hidden=st.lists(st.integers(1, 5), min_size=1, max_size=2),
    k=st.integers(1, 4),
    score=st.sampled_from([math.nan, math.inf, -math.inf]) | st.floats(),
    power=st.integers(-150, 150),
)
def test_any_model_round_trips_exactly(features, hidden, k, score, power):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, len(features)))
    architecture, network = Mlp(hidden=hidden), Network(len(features), k, {"extra": X.T})
    weights = architecture.initial_weights(network, X, 1, rng)[0].astype(float)
    scaling = FittedScaler(NoScaling(), list(map(Column, features)), {}, X[2] * 10.0**power)
    centring = Centering(X[0] * 10.0**power, np.abs(X[1]) * 10.0**power)
    model = FittedModel(architecture, network, weights, scaling, centring, np.arange(k)[::2])
    write_model(replace(model, provenance={"score": score}), "model")
    loaded = read_model("model")
    assert np.array_equal(
        loaded.predict_proba(X * 10.0**power), model.predict_proba(X * 10.0**power)
    )
    assert (loaded.features, repr(loaded.provenance["score"])) == (features, repr(score))
    assert np.array_equal(loaded.network.state["extra"], X.T)
    with zipfile.ZipFile("model") as archive:
        json.loads(archive.read("model.json"), parse_constant=pytest.fail)


@pytest.mark.slow
def test_a_tracked_run_labels_rows_as_its_file_does(people, command):
    # The rows are repeated, because a category needs five rows to be stored.
    path = save_file(pd.concat([people, people]).drop(columns="id").to_csv(index=False))
    tracked = [option for option in FAST_FIT_ARGUMENTS if option != "--no-track"]
    options = ["--categorical", "plan", "--out", "fit.csv", "--json"]
    run = "runs:/" + json.loads(command("fit", path, *tracked, *options).out)["run_id"]
    assert command("predict", run, path).out == Path("fit.csv").read_text()
    assert list(partita.load(run).feature_names_in_)[-1] == "plan=plus"
