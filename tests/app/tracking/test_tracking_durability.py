"""Results survive a power failure, a deleted experiment and an incomplete write."""

import os
from pathlib import Path

import pytest
from sqlalchemy import Engine, event

import partita
from partita.tracking import OutboxRecord, open_study
from partita.tracking.mlflow_context import Destination
from partita.tracking.outbox import Outbox
from partita.tracking.store import TrackedExperiment
from partita.tracking.store_uri import resolve_tracking_uri
from partita.tracking.writer import OutboxWriter
from support.processes import create_store, list_mlflow_runs, wait_until


def run_study(seeds=1):
    settings = {
        "datasets": ["iris"],
        "objectives": [],
        "baselines": ["kmeans"],
        "projection": False,
    }
    return partita.Study(name="s", seeds=seeds, **settings).run(jobs=1, quiet=True)


@pytest.fixture
def is_durable(monkeypatch):
    """A predicate: whether fsync has covered a file's content and each entry on its path."""
    synced_sizes, synced_entries, fsync = {}, set(), os.fsync

    def record_fsync(descriptor):
        fsync(descriptor)
        status = os.fstat(descriptor)
        synced_sizes[status.st_ino] = status.st_size
        if (descriptor_path := Path(f"/dev/fd/{descriptor}")).is_dir():
            synced_entries.update(
                (status.st_ino, entry.name) for entry in descriptor_path.iterdir()
            )

    monkeypatch.setattr(os, "fsync", record_fsync)

    def is_durable(path):
        path = path.absolute().relative_to(Path.cwd())
        return synced_sizes.get(path.stat().st_ino) == path.stat().st_size and all(
            (entry.parent.stat().st_ino, entry.name) in synced_entries
            for entry in (path, *path.parents[:-1])
        )

    return is_durable


def test_a_record_is_on_disk_in_the_outbox_and_then_in_the_store(is_durable, monkeypatch):
    create_store()
    outbox = Outbox(resolve_tracking_uri(), "e", "fits")
    writer = OutboxWriter(Destination("e"), outbox, pytest.fail)
    client, durable_at_finish, synchronous_modes = writer.open().client, [], set()
    set_terminated = client.set_terminated

    def check_artifacts_and_terminate(*arguments):
        durable_at_finish.extend(map(is_durable, Path("mlruns").rglob("*.bin")))
        set_terminated(*arguments)

    def record_synchronous_mode(connection):
        pragma = connection.connection.driver_connection.execute("PRAGMA synchronous")
        synchronous_modes.add(pragma.fetchone()[0])

    monkeypatch.setattr(client, "set_terminated", check_artifacts_and_terminate)
    with outbox.lock():
        outbox.put(
            OutboxRecord("run", files={"labels.bin": b"labels", "model/weights.bin": b"weights"})
        )
        assert [is_durable(path) for path in outbox.list_pending()] == [True]
        event.listen(Engine, "commit", record_synchronous_mode)
        try:
            writer.send()
        finally:
            event.remove(Engine, "commit", record_synchronous_mode)
    assert durable_at_finish == [True, True]
    assert synchronous_modes == {2}  # FULL: SQLite flushes each commit.


@pytest.mark.parametrize("has_pending_record", [False, True])
def test_a_writer_reports_a_deleted_experiment_and_keeps_pending_records(has_pending_record):
    create_store()
    outbox = Outbox(resolve_tracking_uri(), "s", "study")
    writer = OutboxWriter(Destination("s"), outbox, pytest.fail)
    with outbox.lock():
        writer.start()
        experiment = writer.flush()
        experiment.client.delete_experiment(experiment.id)
        with pytest.raises(partita.InputError, match=r"'s' \(ID 1\) was deleted"):
            if has_pending_record:
                writer.put(OutboxRecord("pending"))
            writer.flush()
        assert writer.close(10) == has_pending_record
        OutboxWriter(Destination("s"), outbox, pytest.fail).send()
    assert [run.info.run_name for run in list_mlflow_runs("s")] == ["pending"] * has_pending_record


@pytest.mark.slow
def test_a_study_stops_when_its_experiment_is_deleted_and_resumes_once_restored(monkeypatch):
    create_store()
    put, experiment = OutboxWriter.put, TrackedExperiment("s")

    def delete_after_first_run(writer, record):
        put(writer, record)
        if record.params.get("seed") == 0:
            wait_until(lambda: writer.runs.keys() and not list(Path(".partita").rglob("*.zip")))
            experiment.client.delete_experiment(experiment.id)

    with monkeypatch.context() as patch, pytest.raises(partita.InputError, match="was deleted"):
        patch.setattr(OutboxWriter, "put", delete_after_first_run)
        run_study(seeds=4)
    assert not list(Path(".partita").rglob("*.refused"))
    experiment.client.restore_experiment(experiment.id)
    (first_run,) = list_mlflow_runs("s")
    table = run_study(seeds=4)
    assert table["status"].tolist() == ["finished"] * 4
    assert table["run_id"][0] == first_run.info.run_id
    assert len(list_mlflow_runs("s")) == 4


@pytest.mark.slow
def test_a_finished_run_without_parameters_and_metrics_is_recomputed(monkeypatch):
    create_store()
    with monkeypatch.context() as patch:
        patch.setattr("mlflow.MlflowClient.log_batch", lambda *_, **__: None)
        run_study()
    assert open_study("s").table["status"].tolist() == ["missing"]
    assert run_study()["ari"].notna().all()
    (run,) = list_mlflow_runs("s")
    assert "ari" in run.data.metrics


def test_a_study_raises_if_its_writer_thread_fails(monkeypatch):
    def fail_to_import():
        raise ImportError("broken installation")

    monkeypatch.setattr("partita.tracking.writer.silence_mlflow", fail_to_import)
    study = partita.Study(name="s", datasets=["iris"], objectives=[], baselines=["kmeans"], seeds=1)
    with pytest.raises(ImportError, match="broken installation"):
        study.run(jobs=1, quiet=True)
