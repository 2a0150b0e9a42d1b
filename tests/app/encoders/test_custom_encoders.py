"""Users' encoders: the setting, plugins, contract checks and model files."""

import json
import pickle
import zipfile
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import partita
from partita.tables.encoder_settings import parse_encoders
from support.encoded_tables import make_vector_frame
from support.processes import write_file
from support.tables import FAST_FIT_ARGUMENTS, save_file

CLASSES = np.arange(120) % 2
NOISE = np.random.default_rng(0).normal(0, 1, (2, 120))
FRAME = pd.DataFrame(
    {
        "angle": (CLASSES * 180 + 12 * NOISE[0]) % 360,
        "size": NOISE[1],
        "color": np.array(["red", "blue"])[CLASSES],
    }
)
PLUGIN = '''
import numpy as np
import partita

@partita.encoder(takes="numbers")
def circle(values, period: float = 360):
    """Puts an angle on a circle."""
    return np.column_stack([f(2 * np.pi * values / period) for f in (np.sin, np.cos)])
'''


class Circle(partita.Encoder):
    takes: ClassVar[str] = "numbers"

    def transform(self, state, values):
        return np.column_stack([np.sin(np.radians(values)), np.cos(np.radians(values))])

    def get_feature_names(self, state):
        return ["sin", "cos"]


class Letters(partita.Encoder):
    takes: ClassVar[str] = "text"

    def fit(self, values):
        return {"letters": np.array(sorted(set("".join(filter(None, values)))))}

    def transform(self, state, values):
        return [[(text or "").count(letter) for letter in state["letters"]] for text in values]


def fit(X=FRAME, **parameters):
    return partita.NeuralClustering(2, random_state=0, **parameters).fit(X)


def test_encoders_of_a_number_and_a_category_are_saved_with_their_state():
    partita.register(Circle), partita.register(Letters)
    model = fit(encoders={"angle": Circle, "color": "letters"})
    assert adjusted_rand_score(CLASSES, model.labels_) == 1
    assert model.model_.features[:3] == ["angle=sin", "angle=cos", "size"]
    model.save("model.partita")
    loaded = partita.load("model.partita")
    assert loaded.encoders == {"angle": "circle", "color": "letters"}
    assert loaded.feature_names_in_.tolist() == list(FRAME)
    assert loaded.model_.scaling.columns[2].state["letters"].tolist() == list("bdelru")
    for other in loaded, clone(loaded).fit(FRAME), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(other.predict_proba(FRAME), model.predict_proba(FRAME))


@pytest.mark.filterwarnings("error")
def test_an_array_takes_encoders_by_index():
    X = FRAME[["size", "angle"]].to_numpy()
    model = fit(X, encoders={1: partita.register(Circle)})
    assert adjusted_rand_score(CLASSES, model.labels_) == 1
    model.save("model.partita")
    for estimator in model, partita.load("model.partita"):
        assert np.array_equal(estimator.predict(X), model.labels_)


def test_several_sources_are_one_column_with_one_weight():
    @partita.encoder(source_count=2)
    def difference(values):
        return values[:, 0] - values[:, 1]

    frame = pd.DataFrame({"a": 50 * NOISE[0] + 9 * CLASSES + NOISE[1], "b": 50 * NOISE[0]})
    model = fit(frame.assign(c=NOISE[1]), encoders={("a", "b"): difference}, feature_weights={1: 3})
    assert adjusted_rand_score(CLASSES, model.labels_) == 1
    assert "weighted by 3" in model.columns_["a,b"]
    with pytest.raises(partita.InputError, match="requires the column 'b'"):
        model.predict(frame.assign(c=0).drop(columns="b"))
    with pytest.raises(partita.InputError, match="'a,b' is one encoded column"):
        fit(frame, encoders={"a,b": difference}, feature_weights=[1, 2])


def test_a_refit_inherits_the_encoders():
    previous = fit(FRAME[["angle", "size"]], encoders={"angle": Circle})
    model = fit(FRAME[["size", "angle"]], start=previous)
    assert model.columns_["angle"].startswith("encoded by circle")
    assert np.array_equal(model.labels_, previous.labels_)


def test_a_plugin_can_be_the_default_and_none_turns_a_default_off():
    @partita.register
    class Angle(Circle):
        @classmethod
        def find_columns(cls, samples):
            return [(sample.name,) for sample in samples if sample.name == "angle"]

    assert fit(FRAME[["angle", "size"]]).columns_["angle"].startswith("encoded by angle")
    assert "encoded" not in fit(encoders={"angle": None}).columns_["angle"]
    frame, _ = make_vector_frame(4)
    with pytest.warns(partita.ColumnWarning, match="embedding"):
        assert fit(frame, encoders={"embedding": "none"}).model_.features == ["length"]


def test_a_plugin_file_works_on_the_command_line(command):
    write_file("plugin.py", PLUGIN)
    plugin = "--plugin", "plugin.py"
    save_file(FRAME.to_csv(index=False, sep=";", decimal=","))
    encode = "--encode", "angle=circle(period=720)"
    command("fit", "table.csv", *FAST_FIT_ARGUMENTS, *encode, *plugin, "--save", "model.partita")
    model = partita.load("model.partita")
    assert model.encoders == {"angle": "circle(period=720.0)"}
    command("predict", "model.partita", "table.csv", *plugin, "--out", "out.csv")
    assert np.array_equal(pd.read_csv("out.csv", sep=";")["cluster"], model.predict(FRAME))
    assert "circle: Puts an angle on a circle." in command("plugins", "encoders", *plugin).out
    assert "encodes rows independently" in command("check", "circle", *plugin).out


@pytest.mark.parametrize(
    ("encoders", "message"),
    [
        ({"angel": Circle}, "encoders: there is no column 'angel'. Did you mean 'angle'"),
        ({"angle": "vektor"}, "column 'angle': Unknown encoder 'vektor'. Did you mean vector"),
        ({"angle": "vector(size=3)"}, "has no option 'size'"),
        ({"angle": "standard"}, "Unknown encoder 'standard'"),
        ({"angle": np.sin}, "Decorate it with @partita.encoder"),
        ({7: Circle}, "the index 7 is not from 0 to 2"),
        ({("angle", "size"): Circle}, "circle takes 1 column, but 'angle,size' names 2"),
        ({"angle": Circle, "Angle": Circle}, "'angle' is named twice"),
        ({"color": Circle}, "circle requires numbers in the column 'color'"),
        ({"color": "vector"}, "vector failed on the column 'color': The cells must be lists"),
        ("vector", "encoders must map columns to encoders"),
    ],
)
def test_a_bad_setting_is_rejected(encoders, message):
    with pytest.raises(partita.InputError, match=message):
        fit(encoders=encoders)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--encode", "angle"], "--encode takes COLUMN=SPEC"),
        (["--encode", "angle=vector", "--encode", "angle=none"], "'angle' twice"),
        (["--encode", "angle=vector", "--drop", "angle"], "'angle' is in --drop"),
        (["--encode", "color=vector", "--label", "color"], "'color' is the label"),
    ],
)
def test_conflicting_options_are_rejected(command, options, message):
    save_file(FRAME.to_csv(index=False))
    assert message in command("fit", "table.csv", *FAST_FIT_ARGUMENTS, *options, status=2).err


def test_a_column_and_a_spec_may_contain_equal_signs():
    entries = ["a=b=cyclic(period=24)", "c = sklearn(estimator='PCA(n_components=2)')"]
    assert parse_encoders(entries) == {
        "a=b": "cyclic(period=24)",
        "c": "sklearn(estimator='PCA(n_components=2)')",
    }


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda values: values[:5], r"must return shape \(120, n_features\), not \(5, 1\)"),
        (lambda values: ["a"] * len(values), "must return a matrix of numbers"),
    ],
)
def test_a_bad_output_is_rejected(function, message):
    with pytest.raises(partita.InputError, match=message):
        fit(encoders={"size": partita.encoder(name="bad")(function)})


def test_an_unavailable_encoder_is_reported_before_the_file_is_read(command):
    @partita.register
    class Remote(Circle):
        def check_available(self):
            raise partita.InputError("Install the extra.")

    assert "Install the extra" in command("fit", "absent.csv", "--encode", "a=remote", status=2).err


def test_contract_checks_find_dependence_between_rows_and_an_unsavable_state():
    class Centered(Circle):
        def transform(self, state, values):
            return np.nan_to_num(values) - np.nan_to_num(values).mean()

    class Unsavable(Circle):
        def fit(self, values):
            return {"table": {"a": 1}}

    partita.check(Letters)
    with pytest.raises(AssertionError, match="a single row versus the same row in a batch"):
        partita.check(Centered)
    with pytest.raises(AssertionError, match="table could not be saved"):
        partita.check(Unsavable)
    with pytest.raises(partita.InputError, match="its state 'table' has the dtype object"):
        fit(encoders={"angle": Unsavable}).save("model.partita")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encoder": "os.system"}, "needs the encoder 'os.system', which is not installed"),
        ({"column": 9}, "corrupted"),
        ({"reduction": None}, "corrupted"),
    ],
)
def test_a_damaged_encoding_is_rejected_on_loading(change, message):
    fit(make_vector_frame()[0]).save("model.partita")
    with zipfile.ZipFile("model.partita") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["model.json"])
    manifest["encodings"][0] |= change
    with zipfile.ZipFile("damaged.partita", "w") as archive:
        for name, content in (members | {"model.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    with pytest.raises(partita.InputError, match=message):
        partita.load(Path("damaged.partita"))
