"""Runs that a study no longer includes match no filter in MLflow, and can be restored."""

from pathlib import Path

import pytest

import partita
from partita.study.runner import JobRunner
from partita.tracking.connection import close_connections
from partita.tracking.store import TrackedExperiment
from partita.tracking.store_uri import resolve_tracking_uri
from support.processes import create_store, list_mlflow_runs, write_file

pytestmark = pytest.mark.slow

INDEX = """
import partita

@partita.index(direction="min")
def spread(X, labels):
    return {} * max(X[labels == c].std() for c in set(labels))
"""


def run_study(factor, **settings):
    return partita.Study(
        name="s",
        datasets=["iris"],
        objectives=["spread"],
        optimizers=["de"],
        architectures=["linear"],
        seeds=1,
        budget=100,
        plugins=[write_file("index.py", INDEX.format(factor))],
        **settings,
    ).run(jobs=1, quiet=True)


def search_run_ids():
    """Return the runs that MLflow's mean curve would average under a user's own filter."""
    experiment = TrackedExperiment("s")
    query = "params.dataset = 'iris' and params.objective = 'spread'"
    return {run.info.run_id for run in experiment.client.search_runs([experiment.id], query)}


@pytest.fixture
def original_run_id():
    create_store()
    return run_study(100)["run_id"].item()


def test_a_retired_run_matches_no_filter_and_returns_without_training(original_run_id):
    edited_run_id = run_study(1)["run_id"].item()
    assert search_run_ids() == {edited_run_id} != {original_run_id}
    assert partita.load(f"runs:/{original_run_id}").n_clusters == 3

    table = run_study(100, scores=["wcnn"])
    assert search_run_ids() == {table["run_id"].item()} == {original_run_id}
    assert table.filter(like="index_").notna().all(axis=None)
    assert not list(Path(".partita").rglob("*.refused"))


def test_runs_are_retired_before_their_replacements_are_computed(original_run_id, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(JobRunner, "_run_with_retries", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_study(1)
    assert search_run_ids() == set()


def test_a_run_that_was_only_tagged_as_retired_is_removed_from_searches(original_run_id):
    edited_run_id = run_study(1)["run_id"].item()
    TrackedExperiment("s").client.restore_run(original_run_id)  # As release 0.2 left it.
    run_study(1)
    assert search_run_ids() == {edited_run_id}


def test_a_run_that_the_user_deleted_is_recomputed(original_run_id):
    TrackedExperiment("s").client.delete_run(original_run_id)
    new_run_id = run_study(100)["run_id"].item()
    assert search_run_ids() == {new_run_id} != {original_run_id}


def test_a_retired_run_with_a_registered_model_stays_active(original_run_id):
    client = TrackedExperiment("s").client
    client.create_registered_model("segments")
    client.create_model_version("segments", f"runs:/{original_run_id}/model", original_run_id)
    edited_run_id = run_study(1)["run_id"].item()
    current = {run.info.run_id: run.data.tags["partita.current"] for run in list_mlflow_runs("s")}
    assert current == {original_run_id: "false", edited_run_id: "true"}
    close_connections(resolve_tracking_uri())
    assert not Path("mlflow.db-wal").exists()  # The registry's connections are closed too.
