"""Tracking follows the caller's MLflow context, and restores the caller's settings."""

import getpass
import os

import pytest

from partita.tracking import OutboxRecord, Tracker, TrackingWarning
from support.processes import create_store, list_mlflow_runs, run_python


def list_run_names(experiment):
    return sorted(run.info.run_name for run in list_mlflow_runs(experiment))


@pytest.mark.slow
def test_the_environment_names_the_experiment_and_the_user(monkeypatch):
    create_store()
    Tracker().log(OutboxRecord("plain"))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "team")
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "ada")
    Tracker().log(OutboxRecord("by name"))
    Tracker("own").log(OutboxRecord("given"))
    assert list(map(list_run_names, ["partita", "team", "own"])) == [
        ["plain"],
        ["by name"],
        ["given"],
    ]
    assert list_mlflow_runs("partita")[0].info.user_id == getpass.getuser()
    assert list_mlflow_runs("team")[0].data.tags["mlflow.user"] == "ada"


def test_an_unknown_experiment_id_warns_and_falls_back_to_the_name(monkeypatch):
    create_store()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "77")
    with pytest.warns(TrackingWarning, match=r"no experiment 77, so the run is in 'partita'\.$"):
        assert Tracker().log(OutboxRecord("run"))
    assert list_run_names("partita") == ["run"]


def test_a_fit_joins_the_set_experiment_and_the_active_run():
    create_store()
    script = """
        import mlflow, numpy, partita
        X = numpy.random.default_rng(0).normal(size=(40, 2))
        model = partita.NeuralClustering(2, objective="db", optimizer="de", budget=50, track=True)
        mlflow.set_experiment("set")
        print(model.fit(X).run_id_)
        with mlflow.start_run(experiment_id=mlflow.create_experiment("other")) as parent:
            print(parent.info.run_id, model.fit(X).run_id_)
            assert mlflow.active_run().info.run_id == parent.info.run_id
    """
    environment = {**os.environ, "MLFLOW_EXPERIMENT_NAME": "overridden"}
    top_level, parent, child = run_python(script, env=environment).stdout.split()

    def get_parent_ids(experiment):
        runs = list_mlflow_runs(experiment)
        return {run.info.run_id: run.data.tags.get("mlflow.parentRunId") for run in runs}

    assert get_parent_ids("set") == {top_level: None}
    assert get_parent_ids("other") == {parent: None, child: parent}


@pytest.mark.slow
def test_the_callers_mlflow_settings_are_restored():
    create_store()
    script = """
        import logging, os, mlflow, partita
        from partita.tracking import open_study

        def get_settings():
            variables = {name: value for name, value in os.environ.items() if "MLFLOW" in name}
            variables.pop("MLFLOW_MODEL_CATALOG_URI", None)  # This one keeps MLflow offline.
            return variables, logging.getLogger("mlflow").level

        before = get_settings()
        keys = {"objectives": ["db"], "optimizers": ["de"], "seeds": 1, "budget": 50}
        table = partita.Study(name="s", datasets=["iris"], **keys).run(jobs=1)
        partita.load(f"runs:/{table['run_id'][0]}")
        open_study().curve(table["run_id"][0])
        assert get_settings() == before, get_settings()
    """
    environment = {name: value for name, value in os.environ.items() if "MLFLOW" not in name}
    run_python(script, env=environment | {"MLFLOW_DISABLE_TELEMETRY": "true"})
