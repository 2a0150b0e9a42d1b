"""The files, the signature and the plugins of a packaged model."""

import os
import re
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
lazy import mlflow.pyfunc

import partita
from partita import InputError, NeuralClustering
from partita_registry.registry import registry
from support.deployment import PROTOTYPES, QUICK_FIT, make_customers, write_distribution
from support.processes import run_partita, run_python, write_file
from support.texts import make_texts

FRAME = make_customers()
FIT_ARGUMENTS = "-k 3 --objective db --start random --budget 100 --no-track --save model.partita"


@pytest.fixture(autouse=True)
def restore_search_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(scope="module")
def model():
    known_labels = ["low", "middle", "high"] * 2 + [None] * (len(FRAME) - 6)
    return NeuralClustering(3, **QUICK_FIT).fit(FRAME, known_labels=known_labels)


@pytest.fixture(scope="module")
def package(model, tmp_path_factory):
    return Path(model.package(tmp_path_factory.mktemp("package")))


def read_requirements(directory):
    lines = Path(directory, "requirements.txt").read_text().split()
    return dict(line.split("==") for line in lines)


def test_the_requirements_pin_only_what_prediction_imports(package):
    requirements = read_requirements(package)
    assert requirements == {name: metadata.version(name) for name in requirements}
    assert {"mlflow", "numba", "numpy", "pluggy", "pydantic"} <= requirements.keys()
    assert not {"partita", "pymoo", "deap", "cma", "distributed", "torch"} & requirements.keys()
    assert not [*package.rglob("__pycache__"), *package.rglob("*.pkl"), *package.glob("plugins")]


@pytest.mark.filterwarnings("ignore::partita.ColumnWarning")
def test_mlflow_returns_named_clusters_and_details(model, package):
    served = mlflow.pyfunc.load_model(str(package))
    assert str(package / "code") not in sys.path  # This process has its own Partita.
    assert served.metadata.get_output_schema().input_types()[0].name == "string"
    for frame in (
        FRAME,
        FRAME.astype({"spend": np.float32, "visits": np.int32, "plan": "category"}),
        FRAME.convert_dtypes(),
        FRAME.iloc[[3]].assign(spend=None, plan=None),
    ):
        assert served.predict(frame).tolist() == model.predict(frame).tolist()
    pd.testing.assert_frame_equal(
        served.predict(FRAME[10:], {"details": True}), model.predict(FRAME[10:], details=True)
    )


@pytest.mark.filterwarnings("ignore::partita.ColumnWarning")
def test_partita_loads_a_package(model, package):
    assert partita.load(package).predict(FRAME).tolist() == model.labels_.tolist()


def test_a_destination_is_required_and_never_replaced(model):
    with pytest.raises(InputError, match=r"--out.*--register"):
        model.package()
    notes = write_file("taken/notes.txt", "mine")
    for path in (notes, notes.parent):
        with pytest.raises(InputError, match="it exists"):
            model.package(path)
    assert notes.read_text() == "mine"


@pytest.mark.filterwarnings("ignore::partita.ColumnWarning")
def test_a_plugin_file_runs_only_on_request(command):
    marker = Path("ran.txt").absolute()
    write_file("parts.py", PROTOTYPES + f"import rich\nopen({str(marker)!r}, 'w').close()\n")
    FRAME.to_csv("rows.csv", index=False)
    arguments = [*FIT_ARGUMENTS.split(), "--architecture", "prototypes", "--plugin", "parts.py"]
    assert run_partita("fit", "rows.csv", *arguments, "--out", "expected.csv").returncode == 0
    result = run_partita("package", "model.partita", "--plugin", "parts.py", "--out", "package")
    assert result.stdout == "package\n", result.stderr
    assert "rich" in read_requirements("package")
    Path("parts.py").unlink()
    marker.unlink()

    assert "--trust-code" in command("predict", "package", "rows.csv", status=2).err
    assert not marker.exists()
    output = command("predict", "package", "rows.csv", "--trust-code").out
    assert output == Path("expected.csv").read_text()


def test_two_packages_keep_their_own_components_of_one_name():
    X, expected_probabilities = FRAME[["visits"]], {}
    for name, source in {"first": PROTOTYPES, "second": PROTOTYPES.replace("** 2", "** 4")}.items():
        registry.load_file(write_file("parts.py", source))
        fitted = NeuralClustering(2, architecture="prototypes", **QUICK_FIT).fit(X)
        expected_probabilities[fitted.package(name)] = fitted.predict_proba(X)
    for name, expected in expected_probabilities.items():
        assert np.array_equal(partita.load(name, trust_code=True).predict_proba(X), expected)


def test_a_component_that_reads_a_file_is_rejected():
    source = PROTOTYPES + "np.loadtxt(__file__.removesuffix('.py') + '.txt')"
    write_file("parts.txt", "1")
    registry.load_file(write_file("parts.py", source))
    fitted = NeuralClustering(2, architecture="prototypes", **QUICK_FIT).fit(FRAME[["visits"]])
    with pytest.raises(InputError, match=r"does not load in a new process.*FileNotFoundError"):
        fitted.package("package")
    assert sorted(path.name for path in Path().iterdir()) == ["parts.py", "parts.txt"]


def test_unpublished_distributions_and_local_modules_are_copied():
    source = PROTOTYPES + "import acme_math, helpers.numbers\npartita.register(Prototypes)"
    modules = {
        "acme/__init__.py": "import acme.nets",
        "acme/nets.py": source,
        "acme/table.txt": "1",
    }
    write_distribution("acme", modules, ["partita", "acme-math", "rich"], is_plugin=True)
    write_distribution("acme_math", {"acme_math.py": ""}, ["filelock", "torch; extra == 'gpu'"])
    for name in ("__init__.py", "numbers.py", "customers.csv"):
        write_file(f"project/helpers/{name}", "")
    FRAME.to_csv("rows.csv", index=False)
    search_path = os.pathsep.join(map(os.path.abspath, ["site-packages", "project"]))
    environment = {**os.environ, "PYTHONPATH": search_path}
    arguments = [*FIT_ARGUMENTS.split(), "--architecture", "prototypes", "--out", "expected.csv"]
    assert run_partita("fit", "rows.csv", *arguments, env=environment).returncode == 0
    result = run_partita("package", "model.partita", "--out", "package", env=environment)
    assert result.returncode == 0, result.stderr

    requirements = " ".join(read_requirements("package"))
    assert re.findall(r"acme|partita|torch|filelock|rich", requirements) == ["filelock", "rich"]
    assert Path("package/plugins/acme/table.txt").exists()
    assert not list(Path("package").rglob("customers.csv"))
    result = run_partita("predict", "package", "rows.csv", "--trust-code")
    assert result.stdout == Path("expected.csv").read_text(), result.stderr
    run_python(  # The second load imports nothing, and must still find the architecture.
        "import partita; [partita.load('package', trust_code=True) for _ in range(2)]"
    )


def test_an_encoder_takes_its_files_along():
    source = """
        import shutil
        from pathlib import Path
        import numpy as np
        import partita

        class Lookup(partita.Encoder):
            takes = "text"

            def fit(self, values):
                return {"path": np.array("prices.txt")}

            def transform(self, state, values):
                prices = dict(map(str.split, Path(str(state["path"])).read_text().splitlines()))
                return np.array([float(prices.get(value, "nan")) for value in values])

        class Portable(Lookup):
            def write_files(self, state, directory):
                directory.mkdir(parents=True)
                shutil.copy(str(state["path"]), directory / "prices.txt")

            def open_files(self, state, directory):
                return {"path": np.array(str(directory / "prices.txt"))}
        """
    prices = write_file("prices.txt", "basic 1\nplus 5\npro 20")
    registry.load_file(write_file("parts.py", source))
    frame = FRAME.dropna()
    with pytest.raises(InputError, match=r"FileNotFoundError.*prices.txt"):
        NeuralClustering(3, encoders={"plan": "lookup"}, **QUICK_FIT).fit(frame).package("package")
    fitted = NeuralClustering(3, encoders={"plan": "portable"}, **QUICK_FIT).fit(frame)
    fitted.package("package")
    expected = fitted.predict_proba(frame)
    prices.unlink()
    assert np.array_equal(partita.load("package", trust_code=True).predict_proba(frame), expected)


@pytest.mark.torch
def test_a_network_of_a_function_requires_torch():
    from torch import nn

    def build_module(n_features, n_clusters, width: int = 4):
        return nn.Sequential(nn.Linear(n_features, width), nn.Tanh(), nn.Linear(width, n_clusters))

    X, network = FRAME[["visits"]], partita.network(build_module, name="small")
    fitted = NeuralClustering(2, architecture=network, **QUICK_FIT).fit(X)
    loaded = partita.load(fitted.package("package"), trust_code=True)
    assert np.array_equal(loaded.predict_proba(X), fitted.predict_proba(X))
    assert read_requirements("package")["torch"] == metadata.version("torch").partition("+")[0]


@pytest.mark.torch
def test_a_sentence_model_needs_no_download():
    texts = pd.DataFrame({"review": make_texts(60)[0]})
    fitted = NeuralClustering(3, encoders={"review": "sentence(cache=False)"}).fit(texts)
    assert {"sentence-transformers", "torch"} <= read_requirements(fitted.package("package")).keys()
    texts.to_csv("rows.csv", index=False)
    environment = {**os.environ, "HF_HOME": str(Path.cwd() / "empty"), "HF_HUB_OFFLINE": "1"}
    arguments = ["predict", "package", "rows.csv", "--out", "labeled.csv"]
    assert run_partita(*arguments, env=environment).returncode == 2
    assert run_partita(*arguments, "--trust-code", env=environment).returncode == 0
    assert pd.read_csv("labeled.csv")["cluster"].tolist() == fitted.labels_.tolist()
