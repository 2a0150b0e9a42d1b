"""Tracking with a real MLflow server that proxies artifacts, and with a real PostgreSQL."""

import getpass
import math
import threading
from collections import Counter
from contextlib import ExitStack, chdir, closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest

import partita
from partita.tracking import OutboxRecord, Tracker, TrackingWarning, open_study
from partita.tracking.store import TrackedExperiment
from support.processes import (
    create_store,
    find_free_port,
    list_mlflow_runs,
    start_mlflow_server,
    start_partita_ui,
    write_file,
)

pytestmark = pytest.mark.slow

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
STUDY = """
datasets = ["iris", {{ path = "rows.csv", k = 2 }}]
objectives = ["db"]
optimizers = ["de"]
architectures = ["linear"]
baselines = ["kmeans"]
budget = 100
{}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    port = find_free_port()
    with ExitStack() as stack:
        with chdir(tmp_path_factory.mktemp("server")):
            create_store()
            stack.enter_context(start_mlflow_server(port))
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(params=["server", "postgresql"])
def store(request, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", request.getfixturevalue(request.param))
    return request.param


def test_a_fit_is_stored_and_loads_again(store):
    settings = {"objective": "db", "optimizer": "de", "budget": 100, "track": "fits"}
    model = partita.NeuralClustering(2, **settings).fit(ROWS)
    (run,) = list_mlflow_runs("fits")
    assert (run.info.run_id, run.info.user_id) == (model.run_id_, getpass.getuser())
    assert run.data.metrics["score"] == model.score_
    assert (partita.load(f"runs:/{model.run_id_}").predict(ROWS) == model.labels_).all()
    assert not Path("mlflow.db").exists()
    assert Path("mlruns").exists() == (store == "postgresql")


def test_a_command_longer_than_a_tag_is_stored_whole(store):
    command = "partita fit " + "é" * 9_000
    run_id = Tracker("long").log(OutboxRecord("run", tags={"partita.command": command}))
    (run,) = TrackedExperiment("long").search_runs()
    assert (run.id, run.tags["partita.command"]) == (run_id, command)


def test_nul_characters_and_non_finite_metrics_are_stored(store):
    experiment = TrackedExperiment("odd")
    experiment.write(
        OutboxRecord("run", {"a": "\0"}, {"low": -math.inf, "no": math.nan}, error="é\0")
    )
    (run,) = experiment.search_runs()
    assert (run.metrics["low"], math.isnan(run.metrics["no"])) == (-math.inf, True)
    assert run.tags["partita.error"] == "é\\x00"


def test_a_study_runs_resumes_reports_and_removes_a_projection(store, command):
    ROWS.to_csv("rows.csv", index=False)
    command(
        "run", write_file("s.toml", STUDY.format('seeds = 1\nprojection = "rows"')), "--jobs", 1
    )
    first = open_study("s")
    assert first.read_file("report.html") == Path("s-report.html").read_bytes()
    (summary,) = first.experiment.search_runs({"partita.kind": "summary"})
    first.experiment.client.delete_run(summary.id)
    assert "row" in open_study("s").projection("rows")

    output = command("run", write_file("s.toml", STUDY.format("seeds = 2")), "--jobs", 1)
    assert "4 to do, 4 already done" in output.err
    study = open_study("s")
    assert study.table["status"].tolist() == ["finished"] * 8
    assert {run.info.user_id for run in list_mlflow_runs("s")} == {getpass.getuser()}
    assert set(study.experiment.get_artifacts(summary).list_names("projections")) == {
        dataset.projection for dataset in study.datasets.values()
    }
    assert "row" not in study.projection("rows")
    for run in study.experiment.search_runs({"partita.picture": "averages"}):
        assert b"an average" in study.experiment.get_artifacts(run).read("clusters.svg")
    assert Counter(r.data.tags["partita.picture"] for r in list_mlflow_runs("s"))["averages"] == 4
    assert "each dot is an average" in study.read_file("report.html").decode()


def test_two_users_with_one_study_name_keep_separate_manifests(store, monkeypatch):
    def list_seeds_as_user(user, seeds=None):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
        if seeds:
            settings = {"datasets": ["iris"], "objectives": [], "baselines": ["kmeans"]}
            partita.Study(name="ours", seeds=seeds, **settings).run(jobs=1, quiet=True)
        return open_study("ours").table.query("status == 'finished'")["seed"].tolist()

    def list_seed_states():
        run_data = [(run.data.params, run.data.tags) for run in list_mlflow_runs("ours")]
        return sorted(
            (params.get("seed", "none"), tags.get("partita.current")) for params, tags in run_data
        )

    list_seeds_as_user("ada", [0, 1])
    experiment = TrackedExperiment("ours")
    in_progress_tags = {"partita.key": "k", "partita.current": "true", "mlflow.user": "ada"}
    in_progress_id = experiment.client.create_run(experiment.id, tags=in_progress_tags).info.run_id
    assert list_seeds_as_user("o'bob", [1, 2]) == [1, 2]
    assert experiment.client.get_run(in_progress_id).info.lifecycle_stage == "active"
    assert (list_seeds_as_user("ada"), list_seeds_as_user("a reader")) == ([0, 1], [1, 2])
    assert list_seeds_as_user("ada", [3]) == list_seeds_as_user("a reader") == [3]
    assert list_seed_states() == [("1", "true"), ("2", "true"), ("3", "true")]
    assert len(list(experiment.search_runs({"partita.current": "false"}, deleted=True))) == 1
    for summary in experiment.search_runs({"partita.kind": "summary"}):
        experiment.get_artifacts(summary).remove("study.json")  # As if it were on another machine.
    list_seeds_as_user("ada", [4])
    assert list_seed_states() == [
        ("2", "true"),
        ("4", "true"),
    ]  # Ada retires only the runs that she computed.
    assert list_seeds_as_user("o'bob", [1, 2]) == [1, 2]
    assert list_seed_states() == [("1", "true"), ("2", "true"), ("4", "true")]


def test_the_ui_shows_a_postgresql_store_with_its_files(postgresql, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", postgresql)
    run = Tracker("shown").log(OutboxRecord("run", files={"a.txt": b"text"}))
    with (
        start_partita_ui() as base_url,
        urlopen(f"{base_url}/get-artifact?run_uuid={run}&path=a.txt") as r,
    ):
        assert r.read() == b"text"
    assert "secret" not in Path("ui.log").read_text()


def test_a_wrong_password_fails_fast_and_the_run_is_sent_later(postgresql):
    with pytest.warns(TrackingWarning, match="password authentication failed") as caught:
        Tracker("locked", postgresql.replace("secret", "mistyped")).log(OutboxRecord("first"))
    assert "mistyped" not in str(caught[0].message)
    assert Tracker("locked", postgresql).log(OutboxRecord("second"))
    assert len(list_mlflow_runs("locked", postgresql)) == 2


@contextmanager
def start_auth_proxy(server, valid_tokens, failing_endpoints=()):
    """Run a reverse proxy for `server` that accepts only `valid_tokens`, and yield its URL.

    It replies with status 503 to requests for `failing_endpoints`.
    """

    class ProxyHandler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = 401, b'{"error_code": "UNAUTHENTICATED", "message": "expired"}'
            if self.path.rpartition("/")[2] in failing_endpoints:
                status, content = 503, b'{"error_code": "TEMPORARILY_UNAVAILABLE"}'
            elif self.headers.get("Authorization", "").removeprefix("Bearer ") in valid_tokens:
                with closing(HTTPConnection(urlsplit(server).netloc)) as connection:
                    connection.request(self.command, self.path, body, dict(self.headers))
                    response = connection.getresponse()
                    status, content = response.status, response.read()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), ProxyHandler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def test_a_failed_batch_is_retried_when_async_logging_is_enabled(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_LOGGING", "true")
    with start_auth_proxy(server, [""], failing_endpoints := ["log-batch"]) as uri:
        with pytest.warns(TrackingWarning, match="It is queued in"):
            assert Tracker("async", uri).log(OutboxRecord("first", metrics={"score": 1})) is None
        assert [run.info.status for run in list_mlflow_runs("async", server)] == ["RUNNING"]
        failing_endpoints.clear()
        assert Tracker("async", uri).log(OutboxRecord("second", metrics={"score": 2}))
    runs = list_mlflow_runs("async", server)
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert sorted(run.data.metrics["score"] for run in runs) == [1, 2]


def test_a_token_that_changes_between_fits_is_used(server, monkeypatch):
    with start_auth_proxy(server, valid_tokens := ["old"]) as uri:
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "old")
        assert Tracker("tokens", uri).log(OutboxRecord("first", files={"a": b"a"}))
        valid_tokens[:] = ["new"]
        with pytest.warns(TrackingWarning, match="expired"):
            Tracker("tokens", uri).log(OutboxRecord("second"))
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "new")
        assert Tracker("tokens", uri).log(OutboxRecord("third", files={"a": b"a"}))
    assert [run.info.status for run in list_mlflow_runs("tokens", server)] == ["FINISHED"] * 3
