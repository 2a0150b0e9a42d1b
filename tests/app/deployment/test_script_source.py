"""Components that a script or a notebook defines are packaged without running it again."""

import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import partita
from support.deployment import QUICK_FIT, make_customers
from support.processes import run_python, write_file

CELLS = [
    """
import re
from typing import Literal
import numpy as np
import scipy.special
from numba import njit
from numpy import tanh as squash
import partita

X = np.random.default_rng(0).normal(size=(90, 2)) + 7.654321 * (np.arange(90) % 2)[:, None]
LIMITS = {"low": -np.inf, "axes": (np.float32([[1, 2], [0, 1]]), np.float64(0.5))}
PATTERN = re.compile("o", re.IGNORECASE)
""",
    """
@njit
def halve(X):
    return X / 2

class Base(partita.Scaler):
    mode: Literal["soft", "hard"] = partita.option("hard", "The kind of limit.")

    def transform(self, state, X):
        axes, factor = LIMITS["axes"]
        limit = scipy.special.expit if PATTERN.search(self.mode) else squash
        return limit(halve(np.maximum(X @ axes, LIMITS["low"]) * factor))
""",
    """
class Squash(Base):
    mode: Literal["soft", "hard"] = "soft"
""",
    """
open("runs.txt", "a").write("run ")
model = partita.NeuralClustering(2, scale=Squash(), objective="db", start="random", budget=100)
np.savez("expected.npz", X=X, probabilities=model.fit(X).predict_proba(X))
model.package("package")
""",
]


@pytest.fixture(autouse=True)
def restore_search_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def check_package():
    with np.load("expected.npz") as expected:
        probabilities = partita.load("package", trust_code=True).predict_proba(expected["X"])
        assert np.array_equal(probabilities, expected["probabilities"])
        source = Path("package/plugins/plugin-files/components.py").read_text()
        assert str(expected["X"][0, 0])[:8] not in source  # The methods' X is not the script's.
    assert Path("runs.txt").read_text() == "run "


def test_a_component_of_a_script():
    write_file("train.py", "".join(CELLS))
    run_python("import runpy; runpy.run_path('train.py', run_name='__main__')")
    check_package()


@pytest.mark.slow
def test_a_component_of_a_notebook(tmp_path, monkeypatch):
    import nbformat
    from jupyter_client import AsyncKernelManager
    from nbclient import NotebookClient

    for variable in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    cells = [nbformat.v4.new_code_cell(f"%time pass\n{cell}") for cell in CELLS]
    kernel = AsyncKernelManager(ip="127.0.0.1")
    NotebookClient(nbformat.v4.new_notebook(cells=cells), kernel).execute(cleanup_kc=True)
    check_package()


def test_an_object_without_source_is_named():
    lock = threading.Lock()

    class Locked(partita.Scaler):
        def transform(self, state, X):
            with lock:
                return X

    model = partita.NeuralClustering(2, scale=Locked(), **QUICK_FIT)
    with pytest.raises(partita.InputError, match=r"scaler locked.*'lock'.*--plugin"):
        model.fit(make_customers()[["visits"]]).package("package")
    assert not Path("package").exists()
