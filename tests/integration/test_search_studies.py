"""Pareto fronts, DEAP Toolboxes and pymoo algorithms in studies and in MLflow."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deap import base, creator, tools
from pymoo.algorithms.soo.nonconvex.ga import GA
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import partita
from partita.tracking.connection import connect
from partita.tracking.store_uri import resolve_tracking_uri
from support import reference_indices
from support.processes import create_store, list_mlflow_runs, write_file

WINE = load_wine().data


def make_study(sigma):
    operators = base.Toolbox()
    operators.register("select", tools.selNSGA2)
    operators.register("mate", tools.cxTwoPoint)
    operators.register("mutate", lambda individual: tools.mutGaussian(individual, 0, sigma, 0.3))
    return partita.Study(
        name="s",
        datasets=["wine"],
        objectives=[["db", "ch"]],
        optimizers=["nsga2", operators, GA(20)],
        architectures=["linear"],
        seeds=1,
        budget=300,
    )


@pytest.mark.slow
def test_a_study_of_fronts_runs_resumes_and_stores_them(command):
    create_store()
    first = make_study(0.1)
    table = first.run(jobs=1, quiet=True)
    assert list(table["status"]) == ["finished"] * 3
    named, toolbox, algorithm = (
        table[table["method"].str.contains(word)].iloc[0] for word in ("nsga2", "Toolbox", "GA")
    )
    assert pd.isna(toolbox.command) and pd.isna(algorithm.command)
    runs = {run.info.run_id: run.data for run in list_mlflow_runs("s")}
    assert " at 0x" not in str(list(runs.values()))

    client, labels = connect(resolve_tracking_uri(None)), first.stored.labels(named.run_id)
    front = pd.read_csv(client.download_artifacts(named.run_id, "front.csv", "."))
    metrics = runs[named.run_id].metrics
    assert len(front) == metrics["front_size"] > 1
    assert front["db"][front["chosen"]].item() == pytest.approx(
        reference_indices.compute_db(scale(WINE), labels)
    )
    curve = [point.value for point in client.get_metric_history(named.run_id, "best_hypervolume")]
    assert min(curve) < max(curve) == pytest.approx(metrics["hypervolume"])

    # The command reproduces the run. With --select, the tracked command records the selected row.
    row = front["row"][~front["chosen"]].iloc[0]
    command(*shlex.split(named.command)[1:], "--no-track", "--out", "again.csv")
    assert np.array_equal(pd.read_csv("again.csv")["cluster"], labels)
    command(*shlex.split(named.command)[1:], "--select", row, "--experiment", "other")
    (other,) = list_mlflow_runs("other")
    assert f"--select {row}" in other.data.tags["partita.command"]
    labels = partita.load(f"runs:/{other.info.run_id}").predict(WINE)
    assert reference_indices.compute_db(scale(WINE), labels) == pytest.approx(front["db"][row])

    changed = make_study(0.2).run(jobs=1, quiet=True)
    assert set(table["run_id"]) - set(changed["run_id"]) == {toolbox.run_id}
    command("report", "s", "--out", "report.html")
    assert "pareto" in Path("report.html").read_text("utf-8")


def test_a_study_file_takes_a_nested_list():
    text = """
        datasets = ["iris"]
        objectives = ["db", ["db", "ch"], "pareto(terms=['db', 'dunn'])"]
        include = [{ objective = [["sd", "ch"]], optimizer = "nsga2" }]
        seeds = 1
    """
    configurations = partita.Study.from_file(write_file("study.toml", text)).plan.run_configs
    fronts = [f"pareto(terms={terms})" for terms in (["db", "ch"], ["db", "dunn"], ["sd", "ch"])]
    assert [configuration.method.objective.to_spec() for configuration in configurations] == [
        "db",
        *fronts,
    ]


@pytest.mark.slow
def test_operator_that_uses_deap_creator_is_serialized_to_workers():
    create_store()
    creator.create("Lower", base.Fitness, weights=(-1.0,))
    creator.create("Genes", list, fitness=creator.Lower)
    operators = base.Toolbox()
    operators.register("select", tools.selBest)
    operators.register("mate", tools.cxTwoPoint)
    operators.register(
        "mutate", lambda individual: tools.mutGaussian(creator.Genes(individual), 0, 0.1, 0.3)
    )
    settings = {"datasets": ["wine"], "objectives": ["db"], "seeds": 1, "budget": 200}
    table = partita.Study(name="s", optimizers=[operators], **settings).run(jobs=1)
    assert table["status"].tolist() == ["finished"]
