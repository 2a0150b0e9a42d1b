"""Single fits in a real MLflow store."""

import hashlib
import io
import math
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import partita
from partita.fitting.single_run import execute_run, make_method, scale_table
from partita.tracking import OutboxRecord, Tracker, TrackingWarning, build_run_record
from partita.tracking.connection import connect
from partita.tracking.curves import build_score_curve
from partita.tracking.store import TrackedExperiment
from partita.tracking.store_uri import resolve_tracking_uri
from partita_core.evaluation import HistoryPoint
from support.processes import (
    create_store,
    find_free_port,
    list_mlflow_runs,
    run_partita,
    write_file,
)

IRIS = load_iris(as_frame=True).data
COMPONENTS = {"objective": "db", "optimizer": "de", "architecture": "mlp", "start": "random"}


def fit_model(X=IRIS, **keywords):
    return partita.NeuralClustering(3, **COMPONENTS, budget=400, random_state=1, **keywords).fit(X)


def list_stored_files():
    return {path.name: path for path in Path("mlruns").rglob("*") if path.is_file()}


def test_an_untracked_fit_writes_nothing():
    assert fit_model().run_id_ is None
    assert not list(Path().iterdir())


def test_a_tracked_fit_is_stored_in_a_directory_with_special_characters(monkeypatch):
    (directory := Path("50%20 sure?").absolute()).mkdir()
    monkeypatch.chdir(directory)
    state = random.getstate()
    model = fit_model(track="it's mine")
    assert random.getstate() == state
    assert [path.name for path in directory.parent.iterdir()] == [directory.name]
    assert not Path("mlflow.db-wal").exists()  # So a copy of mlflow.db has the run.
    (stored,) = list_mlflow_runs("it's mine")
    assert (stored.info.run_id, stored.info.status) == (model.run_id_, "FINISHED")
    assert stored.info.run_name == "data k=3: db + de + mlp, seed 1"
    expected = {**COMPONENTS, "budget": "400", "k": "3", "seed": "1"}
    assert expected.items() <= stored.data.params.items()
    assert "optimizer.population" in stored.data.params
    assert stored.data.metrics["score"] == model.score_
    assert stored.data.tags["version.partita"] == partita.__version__
    assert (
        stored.data.tags["partita.data_digest"]
        == hashlib.sha256(b"(150, 4)" + IRIS.to_numpy().tobytes()).hexdigest()
    )
    files = list_stored_files()
    history = pd.read_csv(files["history.csv"], engine="pyarrow")
    assert list(history.itertuples(index=False)) == model.history_
    assert TrackedExperiment("it's mine").get_metric_history(model.run_id_, "best_score")[-1] == (
        400,
        model.score_,
    )
    assert files.keys() == {
        *("labels.csv", "projection.csv", "model.partita", "MLmodel", "requirements.txt"),
        *("history.csv", "clusters.svg"),
    }
    assert pd.read_csv(files["labels.csv"])["cluster"].tolist() == model.labels_.tolist()
    assert list(pd.read_csv(files["projection.csv"])) == ["x", "y", "rows", "cluster"]
    assert all(line[0] == "#" for line in files["requirements.txt"].read_text().splitlines())
    assert (partita.load(f"runs:/{model.run_id_}").predict(IRIS) == model.labels_).all()


def test_mlflow_loads_the_model_and_predicts_even_with_pickle_forbidden(monkeypatch):
    create_store()
    model = fit_model(track=True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", resolve_tracking_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    import mlflow.pyfunc

    loaded = mlflow.pyfunc.load_model(f"runs:/{model.run_id_}/model")
    for rows in (IRIS, IRIS.astype(np.float32), IRIS[IRIS.columns[::-1]]):
        assert (loaded.predict(rows) == model.labels_).all()
    assert loaded.metadata.signature.inputs.input_names() == list(IRIS)
    assert loaded.metadata.signature.outputs.input_names() == ["cluster"]
    integers = IRIS.round().astype(int)
    assert (loaded.predict(integers) == model.predict(integers)).all()

    X = IRIS.to_numpy()
    model = fit_model(X, track=True)
    loaded = mlflow.pyfunc.load_model(f"runs:/{model.run_id_}/model")
    for rows in (X, X.astype(np.float32), X.tolist()):
        assert (loaded.predict(rows) == model.labels_).all()
    with pytest.raises(partita.InputError, match="rows of 4 features"):
        loaded.predict(X[:, :3])


def test_the_projection_can_be_switched_off(monkeypatch):
    create_store()
    monkeypatch.setenv("PARTITA_NO_PROJECTION", "1")
    fit_model(track=True)
    assert "labels.csv" in list_stored_files()
    assert not {"projection.csv", "clusters.svg"} & list_stored_files().keys()


def test_a_store_of_a_newer_mlflow_asks_for_an_upgrade():
    create_store()
    with closing(sqlite3.connect("mlflow.db")) as store, store:
        store.execute("UPDATE alembic_version SET version_num = 'f00dfacecafe'")
        store.execute("DROP TABLE tags")
    with pytest.raises(partita.InputError, match="Upgrade MLflow"):
        partita.load(f"runs:/{'0' * 32}")


def test_a_broken_store_loses_neither_the_fit_nor_its_record():
    Path("mlflow.db").write_text("These are not the tables. " * 100)
    with pytest.warns(TrackingWarning, match="not a database"):
        first = fit_model(track=True)
    assert first.run_id_ is None
    assert (first.labels_ == fit_model().labels_).all()
    Path("mlflow.db").unlink()
    create_store()
    assert fit_model(track=True).run_id_
    assert [run.data.metrics["score"] for run in list_mlflow_runs("partita")] == [first.score_] * 2


def test_a_failing_record_does_not_block_other_records():
    create_store()
    blocked = TrackedExperiment("blocked")
    directory = Path("mlruns", blocked.client.get_experiment(blocked.id).artifact_location[-12:])
    write_file(directory, "a file where the experiment's directory belongs")
    with pytest.warns(TrackingWarning, match="Not a directory.* It is queued in"):
        assert Tracker("blocked").log(OutboxRecord("stuck", files={"a": b"a"})) is None
    assert Tracker("free").log(OutboxRecord("new", files={"a": b"a"}))
    assert [OutboxRecord.load(path).name for path in Path(".partita").rglob("*.zip")] == ["stuck"]
    assert len(list_mlflow_runs("blocked")) == 1


def test_an_unreachable_server_is_reported_without_its_password():
    tracker = Tracker(uri=f"http://me:secret@127.0.0.1:{find_free_port()}")
    with pytest.warns(TrackingWarning, match="127.0.0.1.*refused") as caught:
        assert tracker.log(OutboxRecord("run")) is None
    assert "secret" not in str(caught[0].message)


def test_an_interrupted_write_is_completed_and_not_duplicated(monkeypatch):
    create_store()
    experiment = TrackedExperiment("cut")
    record = OutboxRecord("run", {"a": 1}, {"low": -math.inf, "none": math.nan}, files={"f": b"x"})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(experiment, "get_artifacts", lambda *_: 1 / 0)
        experiment.write(record)
    assert [run.status for run in experiment.search_runs()] == ["RUNNING"]
    experiment.write(record, retry=True)
    (stored,) = experiment.search_runs()
    assert stored.status == "FINISHED"
    assert stored.metrics["low"] == -math.inf
    assert math.isnan(stored.metrics["none"])
    assert experiment.get_artifacts(stored).read("f") == b"x"


def test_the_name_of_a_deleted_experiment_can_be_used_again():
    create_store()
    old = TrackedExperiment("again")
    old.write(OutboxRecord("run"))
    connect(resolve_tracking_uri()).delete_experiment(old.id)
    new = TrackedExperiment("again")
    assert new.id != old.id
    assert not list(new.search_runs())


def test_a_long_history_is_downsampled_and_keeps_its_endpoints():
    method = make_method(**COMPONENTS, budget=100)
    data = scale_table(method, partita.Table(IRIS))
    result = execute_run(method, data, 3, 0)
    result.fit.history[:] = [HistoryPoint(n, 1 / n, max(0, 50 - n)) for n in range(1, 5_001)]
    file = io.BytesIO(build_run_record(result, data).files["history.csv"])
    points = list(pd.read_csv(file, engine="pyarrow").itertuples(index=False))
    assert 40 <= len(points) <= 80
    assert (points[0], points[-1]) == ((1, 1, 49), (5_000, 1 / 5_000, 0))
    assert all(score == 1 / evaluations for evaluations, score, _ in points)


def test_score_curves_use_common_steps_and_omit_infeasible_points():
    early = dict(
        build_score_curve(
            [HistoryPoint(1, 0.9, 0), HistoryPoint(33, 0.5, 0), HistoryPoint(60, 0.5, 0)], 250
        )
    )
    late = dict(
        build_score_curve(
            [HistoryPoint(1, 0.1, 7), HistoryPoint(12, 0.8, 0), HistoryPoint(250, 0.7, 0)], 250
        )
    )
    assert list(late) == [step for step in early if step >= 12]
    assert [early[step] for step in (1, 30, 40, 250)] == [0.9, 0.9, 0.5, 0.5]
    assert [late[step] for step in (15, 200, 250)] == [0.8, 0.8, 0.7]
    assert build_score_curve([HistoryPoint(1, 0.1, 7), HistoryPoint(50, 0.2, 1)], 50) == []
    rounded = build_score_curve([HistoryPoint(1, 0.49999999, 0), HistoryPoint(50, 0.5, 0)], 50)
    assert {score for _, score in rounded} == {0.5}


def test_loading_a_run_without_a_model_reports_the_cause():
    with pytest.raises(partita.InputError, match="no MLflow store"):
        partita.load("runs:/" + "0" * 32)
    assert not list(Path().iterdir())
    create_store()
    with pytest.raises(partita.InputError, match="has no run"):
        partita.load("runs:/" + "0" * 32)
    with pytest.raises(partita.InputError, match="hexadecimal"):
        partita.load("runs:/latest")
    with pytest.raises(partita.InputError, match="has no model"):
        partita.load("runs:/" + TrackedExperiment("other").write(OutboxRecord("bare")).id)


@pytest.mark.slow
def test_the_ui_does_not_start_without_a_store():
    result = run_partita("ui", "--no-browser")
    assert (result.returncode, "no MLflow store" in result.stderr) == (2, True)
