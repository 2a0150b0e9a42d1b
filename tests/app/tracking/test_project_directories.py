"""A project directory that is copied or moved, or whose runs are deleted in the MLflow UI."""

import hashlib
import json
import shlex
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import chdir, closing
from pathlib import Path

import pandas as pd
import pytest

import partita
from partita.tracking import OutboxRecord, Tracker, TrackingWarning, open_study, relocation
from partita.tracking.command import relocate_command
from partita.tracking.connection import close_connections, connect
from partita.tracking.store import TrackedExperiment
from partita.tracking.store_uri import build_sqlite_uri, resolve_tracking_uri
from support.processes import create_store, list_mlflow_runs, run_python, write_file

pytestmark = pytest.mark.slow

STUDY = """
datasets = [{{ path = "rows.csv", k = 2 }}]
objectives = ["db"]
optimizers = ["de"]
architectures = ["linear"]
seeds = {}
budget = 50
"""
COPY_NAME = "it's 100%20 mine"


def run_study(seeds):
    return partita.Study.from_file(write_file("s.toml", STUDY.format(seeds))).run(
        jobs=1, quiet=True
    )


def read_all_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("original")), pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        create_store()
        write_file("rows.csv", "a,b\n" + "".join(f"{i % 7},{i * i % 11}\n" for i in range(60)))
        run_study([0, 1])
        close_connections(resolve_tracking_uri())
        return Path.cwd()


@pytest.fixture
def project_copy(original, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, Path(COPY_NAME).absolute()))


def test_running_a_copy_does_not_modify_the_original(original, project_copy):
    before = read_all_files(original)
    assert run_study([1, 2])["status"].tolist() == ["finished"] * 2
    assert len(list_mlflow_runs("s", include_deleted=True)) == 3  # Seed 1 was not run again.
    assert read_all_files(original) == before


def test_a_moved_project_opens_resumes_and_reproduces_its_runs(project_copy, monkeypatch, command):
    table, old_directory = open_study().table, Path.cwd()
    close_connections(resolve_tracking_uri())
    monkeypatch.chdir(old_directory.rename(old_directory.with_name("moved")))
    study = open_study()
    model = partita.load(f"runs:/{table['run_id'][0]}")
    assert (model.predict(pd.read_csv("rows.csv")) == study.labels(table["run_id"][0])).all()
    assert str(Path("rows.csv").absolute()) in study.table["command"][0]
    for tags in (stored.data.tags for stored in list_mlflow_runs("s")):
        assert tags["partita.command"] in tags["mlflow.note.content"]
    command(*shlex.split(study.table["command"][0])[1:], "--no-track")
    command("report")
    assert run_study([0, 1, 2])["run_id"][:2].equals(table["run_id"])
    assert not old_directory.exists()


def find_columns_containing(text):
    """Return the (table, column) pairs of mlflow.db in which any value contains `text`."""
    query = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c"
    with closing(sqlite3.connect("mlflow.db")) as database:
        return {
            (table, column)
            for table, column in database.execute(query).fetchall()
            if database.execute(
                f'SELECT 1 FROM "{table}" WHERE instr("{column}", ?)', [text]
            ).fetchone()
        }


@pytest.mark.parametrize("runs_already_relocated", [False, True])
def test_registered_models_load_after_a_move(project_copy, monkeypatch, runs_already_relocated):
    run_id = open_study().table["run_id"][0]
    close_connections(resolve_tracking_uri())
    run_python(
        f"""
        import mlflow
        mlflow.register_model("runs:/{run_id}/model", "segments")
        mlflow.MlflowClient().copy_model_version("models:/segments/1", "production")
        """
    )
    assert ("model_versions", "storage_location") in find_columns_containing("mine")
    monkeypatch.chdir(Path.cwd().rename(Path.cwd().with_name("moved")))
    if runs_already_relocated:  # As in a store that release 0.2 opened after the move.
        with monkeypatch.context() as patch:
            patch.setattr(relocation, "_LOCATION_COLUMNS", relocation._LOCATION_COLUMNS[:3])
            open_study()
    expected_labels = open_study().labels(run_id).tolist()
    assert find_columns_containing("mine") == set()
    run_python(
        f"""
        import mlflow, pandas
        for uri in ("models:/segments/1", "models:/production/1"):
            labels = mlflow.pyfunc.load_model(uri).predict(pandas.read_csv("rows.csv"))
            assert labels.tolist() == {expected_labels}
        """
    )


def test_a_read_only_store_finds_its_artifacts_after_a_move(project_copy, monkeypatch):

    open_study()
    close_connections(resolve_tracking_uri())
    monkeypatch.chdir(Path.cwd().rename(Path.cwd().with_name("moved")))
    # File modes would not stop root.
    monkeypatch.setattr(
        "partita.tracking.relocation.closing",
        lambda _: sqlite3.connect("file:mlflow.db?mode=ro", uri=True),
    )
    study = open_study()
    assert len(study.labels(study.table["run_id"][0])) == 60
    assert "moved" not in list_mlflow_runs("s")[0].info.artifact_uri


def test_a_copy_without_artifacts_raises_and_does_not_modify_the_original(original, project_copy):
    shutil.rmtree("mlruns")
    before = read_all_files(original)
    with pytest.raises(partita.InputError, match="copy `mlruns` too"):
        open_study()
    run_study([5])
    assert read_all_files(original) == before


def test_other_experiments_are_relocated_only_if_their_artifacts_moved():
    Path("a").mkdir()
    outside = Path("share/mlruns/2").absolute()
    with chdir("a"):
        create_store()
        run_python(
            f"""
            import mlflow
            for name, location in [("beside", None), ("outside", {str(outside)!r})]:
                with mlflow.start_run(experiment_id=mlflow.create_experiment(name, location)):
                    mlflow.log_text(name, "note.txt")
            """
        )
    client = connect(uri := build_sqlite_uri(Path("a").rename("b").absolute() / "mlflow.db"))
    for name in ("beside", "outside"):
        (stored,) = list_mlflow_runs(name, uri)
        assert Path(client.download_artifacts(stored.info.run_id, "note.txt")).read_text() == name


def test_a_pending_record_survives_a_move_and_any_fit_sends_it(monkeypatch):
    Path("a").mkdir()
    with chdir("a"):
        Path("mlflow.db").write_text("These are not the tables. " * 100)
        with pytest.warns(TrackingWarning):
            Tracker("first").log(OutboxRecord("waited"))
    monkeypatch.chdir(Path("a").rename("b"))
    create_store()
    assert Tracker("second").log(OutboxRecord("new"))
    assert [run.info.run_name for run in list_mlflow_runs("first")] == ["waited"]
    assert [run.info.run_name for run in list_mlflow_runs("second")] == ["new"]


def test_a_pending_record_of_release_0_1_is_sent():
    create_store()
    name = hashlib.sha256(repr((resolve_tracking_uri(), "old")).encode()).hexdigest()[:16]
    (directory := Path(f".partita/fits-{name}")).mkdir(parents=True)
    with zipfile.ZipFile(directory / "1-a.zip", "w") as archive:
        archive.writestr("record.json", '{"name": "waited"}')
    Tracker("old").log(OutboxRecord("new"))
    assert {run.info.run_name for run in list_mlflow_runs("old")} == {"waited", "new"}


def test_a_pending_record_of_release_0_2_is_sent():
    create_store()
    digest = hashlib.sha256(repr(("mlflow.db", "")).encode()).hexdigest()[:16]
    (directory := Path(f".partita/fits-{digest}")).mkdir(parents=True)
    fields = {
        "name": "pending",
        "params": {"k": 3},
        "metrics": {"score": 0.5},
        "tags": {"a": "b"},
        "curves": {"best_score": [[1, 0.5]]},
        "rows": 2,
        "columns": [],
        "error": None,
        "seconds": 1.0,
        "ended": 1e9,
        "amends": None,
        "schema": 3,
        "id": "a" * 32,
        "experiment": "old",
        "experiment_id": None,
    }
    with zipfile.ZipFile(directory / f"1-{fields['id']}.new.zip", "w") as archive:
        archive.writestr("record.json", json.dumps(fields))
        archive.writestr("files/labels.csv", "cluster\n0\n1\n")
    Tracker("new").log(OutboxRecord("new"))
    experiment = TrackedExperiment("old")
    (run,) = experiment.search_runs()
    assert (run.status, run.tags["partita.schema"]) == ("FINISHED", "3")
    assert run.metrics == {"score": 0.5, "best_score": 0.5}
    assert experiment.get_artifacts(run).read("labels.csv") == b"cluster\n0\n1\n"


def test_only_paths_inside_the_project_are_relocated_in_a_command():
    line = (
        """partita fit "file(path='/a/x.csv', label='/a/y')" --plugin /a/p.py --plugin /ab/q.py"""
    )
    assert shlex.split(relocate_command(line, Path("/a"), Path("/it's"))) == [
        *("partita", "fit", """file(path="/it's/x.csv", label='/a/y')"""),
        *("--plugin", "/it's/p.py", "--plugin", "/ab/q.py"),
    ]


@pytest.mark.parametrize("length", [7_000, 20_000])
def test_a_long_command_is_stored_whole_and_moves_with_the_project(length, monkeypatch):
    def build_command(directory):
        return f"partita fit iris --objective {'x' * length} --plugin {directory / 'plugin.py'}"

    Path("a").mkdir()
    with chdir("a"):
        create_store()
        record = OutboxRecord("run", tags={"partita.command": build_command(Path.cwd())})
        written = TrackedExperiment("long").write(record)
        assert written.tags["partita.command"] == record.tags["partita.command"]
        close_connections(resolve_tracking_uri())
    monkeypatch.chdir(Path("a").rename("b"))
    expected = build_command(Path.cwd())
    experiment = TrackedExperiment("long")
    (stored,) = experiment.search_runs()
    assert stored.tags["partita.command"] == expected
    tags = list_mlflow_runs("long")[0].data.tags
    if length < 7_500:
        assert tags["partita.command"] == expected
        assert expected in tags["mlflow.note.content"]
    else:
        assert "partita.command" not in tags
        assert "command.txt" in tags["mlflow.note.content"]
        assert experiment.get_artifacts(stored).read("command.txt").decode() == expected


def delete_summary():
    experiment = TrackedExperiment("s")
    (summary,) = experiment.search_runs({"partita.kind": "summary"})
    experiment.client.delete_run(summary.id)


def test_a_study_opens_after_its_summary_is_deleted(project_copy, command):
    before = open_study()
    before.store_file("notes.txt", b"mine")
    delete_summary()
    pd.testing.assert_frame_equal(open_study().table, before.table)
    command("report")
    run_study([0, 1])
    assert len(list(TrackedExperiment("s").search_runs({"partita.kind": "summary"}))) == 1
    assert open_study().read_file("notes.txt") == b"mine"


def test_a_garbage_collected_summary_is_recreated_by_the_next_run(project_copy):
    before = open_study().table
    delete_summary()
    uri = resolve_tracking_uri()
    gc_command = [sys.executable, "-m", "mlflow", "gc", "--backend-store-uri", uri]
    subprocess.run([*gc_command, "--tracking-uri", uri], check=True)
    with pytest.raises(partita.InputError, match="run the study again"):
        open_study()
    pd.testing.assert_frame_equal(run_study([0, 1]), before)


def test_the_report_of_an_interrupted_study_notes_the_missing_partitions(project_copy, command):
    study = open_study()
    projection_without_clusters = study.projection("rows")[["x", "y", "rows"]].to_csv(index=False)
    study.store_file(study.datasets["rows"].projection, projection_without_clusters.encode())
    assert "cannot be drawn until" in command("report", "--out", "-").out
    run_study([0, 1])
    assert "each dot is an average" in command("report", "--out", "-").out
