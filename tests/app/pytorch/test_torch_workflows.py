"""PyTorch losses and networks in plugin files, scripts, notebooks, studies and MLflow."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import partita
from support.docs import run_page
from support.processes import create_store, list_mlflow_runs, run_python, write_file

pytestmark = pytest.mark.torch

X = load_iris().data
PLUGIN_SOURCE = """
import torch
from torch import nn
import partita

WEIGHTS = torch.tensor([1.0, 1.0, 1.0, 2.0])

@partita.loss(direction="min")
def inertia(X, P):
    centers = P.T @ X / P.sum(dim=0)[:, None]
    return (P * ((X[:, None] - centers) ** 2 @ WEIGHTS.to(X))).mean()

class Block(nn.Linear):
    def forward(self, X):
        return super().forward(X).tanh()

@partita.network
def net(d, k, width: int = 4):
    return nn.Sequential(Block(d, width), nn.BatchNorm1d(width), nn.Linear(width, k))
"""


def test_the_docs_run():
    run_page("docs/pytorch.md")


def test_a_plugin_file_works_with_the_commands_and_mlflow(command):
    create_store()
    write_file("components.py", PLUGIN_SOURCE)
    pd.DataFrame(X, columns=list("abcd")).to_csv("rows.csv", index=False)
    plugin = "--plugin", "components.py"
    command("check", "inertia", *plugin)
    command("check", "net", *plugin)
    components = "--objective", "inertia", "--architecture", "net(width=3)", "--start", "random"
    files = "--save", "model.partita", "--out", "fitted.csv"
    output = command(
        "fit", "rows.csv", "-k", 3, *components, *plugin, *files, "--budget", 50, "--json"
    )
    run = json.loads(output.out)
    assert run["score"] < run["start_score"]
    command("predict", "model.partita", "rows.csv", *plugin, "--out", "predicted.csv")
    labels = pd.read_csv("fitted.csv")["cluster"]
    assert labels.equals(pd.read_csv("predicted.csv")["cluster"])

    import mlflow.pyfunc

    (tracked,) = list_mlflow_runs("partita")
    assert "net(width=3)" in tracked.data.params.values()
    served = mlflow.pyfunc.load_model(f"{tracked.info.artifact_uri}/model")
    assert np.array_equal(served.predict(pd.read_csv("rows.csv")), labels)


@pytest.mark.filterwarnings("error::partita.PluginWarning")
def test_rerunning_a_notebook_cell_replaces_its_components():
    notebook = {"__name__": "__main__"}
    for width in (4, 2):
        exec(PLUGIN_SOURCE.replace("int = 4", f"int = {width}"), notebook)
        model = partita.NeuralClustering(
            3, objective="inertia", architecture="net", start="kmeans", budget=5, random_state=0
        )
        assert model.fit(X).transform(X).shape == (150, width)


def test_a_study_resumes_reruns_what_changed_and_is_the_same_on_a_cluster(cluster):
    create_store()
    script = """
study = partita.Study(
    name={name!r}, datasets=["iris"], objectives=["db", inertia], optimizers=["de"],
    architectures=["linear", net], seeds=1, budget=120,
)
study.run({where}).to_csv("runs.csv")
"""

    def run_study(source, name="local", where="jobs=1"):
        run_python(source + script.format(name=name, where=where))
        table = pd.read_csv(Path("runs.csv")).set_index(["objective", "architecture"]).sort_index()
        assert list(table["status"]) == ["finished"] * 4
        return table

    first = run_study(PLUGIN_SOURCE)
    changed = run_study(PLUGIN_SOURCE.replace(".tanh()", ".sin()"))
    # The loss's tensor has another address in each process, which must not change its identity.
    assert list(changed.index[changed["run_id"] != first["run_id"]]) == [
        ("db", "net"),
        ("inertia", "net"),
    ]
    remote = run_study(PLUGIN_SOURCE, "remote", f"scheduler={cluster.address!r}")
    assert remote["score"].equals(first["score"])


def test_the_identity_depends_on_tensor_and_module_values():
    import torch

    from partita.study.identity import compute_identity

    def build_module(bias):
        layer = torch.nn.Linear(1, 1).to(torch.bfloat16)
        torch.nn.init.ones_(layer.weight)
        torch.nn.init.constant_(layer.bias, bias)
        return torch.nn.Sequential(layer, torch.nn.LazyBatchNorm1d(affine=False))

    assert (
        compute_identity(build_module(1)[0])
        == compute_identity(build_module(1)[0])
        != compute_identity(build_module(2)[0])
    )
    assert compute_identity(build_module(1)) != compute_identity(build_module(2))
    assert compute_identity(torch.tensor(1.0)) != compute_identity(torch.tensor(2.0))
