"""PyTorch is optional."""

import sys

import pytest

import partita
from support.processes import run_python, write_file


@pytest.mark.slow
def test_only_the_decorators_import_pytorch():
    write_file("torch/__init__.py", "raise SystemExit('PyTorch was imported')")
    run_python(
        """
        import numpy as np
        import partita, partita.cli
        from partita import *
        from partita_registry.registry import registry

        assert registry.list_entries() and not registry.problems
        rows = np.random.default_rng(0).normal(size=(30, 2))
        model = NeuralClustering(2, objective="entropy", start="random", budget=20).fit(rows)
        model.save("model.partita")
        load("model.partita").predict(rows)
        try:
            NeuralClustering(2, architecture=print).fit(rows)
        except InputError:
            pass
        try:
            network(print)
        except SystemExit:
            pass
        else:
            raise AssertionError("The PyTorch stub was not on the path.")
        """
    )


@pytest.mark.parametrize(
    "decorate", [lambda: partita.loss(direction="min"), lambda: partita.network(lambda d, k: None)]
)
def test_the_decorators_explain_how_to_install_pytorch(decorate, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModuleNotFoundError, match=r"needs PyTorch.*pip install '\.\[torch\]'"):
        decorate()
