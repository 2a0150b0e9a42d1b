"""Recovery of a study from crashes, signals, full disks and server outages, with real processes."""

import os
import resource
import signal
import sqlite3
import subprocess
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import pandas as pd
import psutil
import pytest

from partita import InputError, Study, load
from partita.tracking import OutboxRecord, open_study
from partita.tracking.store import TrackedExperiment
from support.processes import (
    PARTITA_COMMAND,
    TIMEOUT_SECONDS,
    create_store,
    find_free_port,
    has_exited,
    list_mlflow_runs,
    read_lines,
    run_partita,
    start_mlflow_server,
    start_process,
    wait_until,
    write_counting_plugin,
    write_file,
)

pytestmark = pytest.mark.slow

RUN_COMMAND = [*PARTITA_COMMAND, "run", "study.toml", "--no-report"]
FAILING_INDICES = """
import os, re, signal
import partita

@partita.index(direction="min")
def raises(X, labels):
    if not os.path.exists("fixed"):
        raise ValueError("no such thing")
    return 1.0

@partita.index(direction="min")
def hangs(X, labels):
    return bool(re.match("(a+)+$", "a" * 80 + "b"))  # It holds the interpreter lock.

@partita.index(direction="min")
def kills(X, labels):
    os.kill(os.getpid(), signal.SIGKILL)

@partita.index(direction="min")
def exits(X, labels):
    raise SystemExit(0)
"""


def write_baselines_study(baselines, seeds, name="s", file="study.toml"):
    write_counting_plugin()
    write_file(
        file,
        f"""
        name = "{name}"
        datasets = ["iris"]
        objectives = []
        baselines = {baselines}
        seeds = {seeds}
        plugins = ["parts.py"]
        """,
    )


def get_finished_run_ids():
    with closing(sqlite3.connect("mlflow.db", timeout=60)) as database:
        query = "select run_uuid from runs where status = 'FINISHED' and name != 'summary'"
        return {run_id for (run_id,) in database.execute(query)}


def assert_runs_are_stored_once(name, count, uri=None):
    runs = list_mlflow_runs(name, uri)
    assert Counter(run.info.status for run in runs) == {"FINISHED": count}
    assert len({run.info.run_name for run in runs}) == count
    assert not list(Path(".partita").rglob("*.zip"))


def test_runs_that_raise_time_out_or_crash_fail_independently_and_are_retried():
    write_file("bad.py", FAILING_INDICES)
    study = """
        datasets = ["iris"]
        objectives = {}
        optimizers = ["de"]
        architectures = ["linear"]
        baselines = ["kmeans"]
        seeds = 1
        budget = 200
        time_limit = 10
        plugins = ["bad.py"]
    """
    write_file("study.toml", study.format(["raises", "hangs", "kills", "exits", "db", "sd"]))
    result = run_partita("run", "study.toml", "--jobs", 2, "--out", "runs.csv")
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "4 of 7 runs failed" in result.stderr
    table = pd.read_csv("runs.csv")
    assert table.dropna(subset="error").set_index("objective")["error"].to_dict() == {
        "raises": "ValueError: no such thing",
        "hangs": "The run exceeded time_limit=10 s.",
        "kills": "The child process was killed by signal 9 (Killed).",
        "exits": "SystemExit: 0",
    }
    assert Counter(run.info.status for run in list_mlflow_runs("study")) == {
        "FAILED": 4,
        "FINISHED": 3,
    }
    tracebacks = [path.read_text() for path in Path("mlruns").rglob("traceback.txt")]
    assert any("in hangs" in text for text in tracebacks)

    Path("fixed").touch()
    write_file("study.toml", study.format(["raises", "db", "sd"]))
    result = run_partita("run", "study.toml")
    assert (result.returncode, "1 to do, 3 already done" in result.stderr) == (0, True)
    raised = [
        run for run in list_mlflow_runs("study") if run.data.params.get("objective") == "raises"
    ]
    assert [run.info.status for run in raised] == ["FINISHED"]


@pytest.mark.parametrize(("index", "reason"), [("kills", "signal 9"), ("raises", "no such thing")])
def test_an_index_that_fails_while_scoring_does_not_fail_the_runs(index, reason, capsys):
    write_file("bad.py", FAILING_INDICES)
    keys = {"objectives": [], "baselines": ["kmeans"], "seeds": 1, "plugins": ["bad.py"]}
    table = Study(name="s", datasets=["iris"], scores=[index], **keys).run()
    assert table["status"].tolist() == ["finished"]
    assert table[["index_db", f"index_{index}"]].isna().iloc[0].tolist() == [False, True]
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_study_loses_and_duplicates_no_run(stop_signal):
    create_store()
    write_baselines_study(["counted", "gated"], 30)
    with start_process([*RUN_COMMAND, "--jobs", "2"], "first.log") as process:
        wait_until(lambda: len(get_finished_run_ids()) >= 5)
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, stop_signal)
        status = process.wait(TIMEOUT_SECONDS)
        assert children
        wait_until(lambda: all(map(has_exited, children)))
    assert status == (-stop_signal if stop_signal == signal.SIGKILL else 128 + stop_signal)
    assert "Traceback" not in Path("first.log").read_text()
    stored_ids, calls = get_finished_run_ids(), len(read_lines("calls.txt"))
    queued_names = {OutboxRecord.load(path).name for path in Path(".partita").rglob("*.zip")}
    persisted_names = queued_names | {
        run.info.run_name for run in list_mlflow_runs("s") if run.info.run_id in stored_ids
    }
    assert set(open_study("s").table["status"]) == {"finished", "missing"}
    Path("go").touch()
    assert run_partita("run", "study.toml", "--no-report").returncode == 0
    assert_runs_are_stored_once("s", 60)
    assert stored_ids < get_finished_run_ids()
    assert len(read_lines("calls.txt")) - calls == 60 - len(persisted_names)


def test_a_full_disk_stops_the_study_with_an_error_and_loses_no_run():
    create_store()
    write_baselines_study(["counted", "gated"], 4)
    command = [*RUN_COMMAND, "--jobs", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as study:
        try:
            wait_until(lambda: len(get_finished_run_ids()) == 4)
            # The kernel now rejects each of this process's writes to a file, as on a full disk.
            psutil.Process(study.pid).rlimit(psutil.RLIMIT_FSIZE, (0, 0))
            Path("go").touch()
            log = study.communicate(timeout=TIMEOUT_SECONDS)[1]
        finally:
            study.kill()
    assert (study.returncode, "Traceback" in log) == (2, False)
    assert "Error: Cannot keep results in" in log
    assert Counter(open_study("s").table["status"]) == {"finished": 4, "missing": 4}
    resumed = run_partita("run", "study.toml", "--no-report")
    assert (resumed.returncode, "4 to do, 4 already done" in resumed.stderr) == (0, True)
    assert_runs_are_stored_once("s", 8)


def test_a_temporarily_full_store_logs_a_warning_and_loses_no_run():
    create_store()
    write_baselines_study(["counted", "gated"], 4)
    with start_process([*RUN_COMMAND, "--jobs", "1"], "run.log") as study:
        wait_until(lambda: len(get_finished_run_ids()) == 4)
        # Records and the log are smaller than this, and the database is larger.
        process = psutil.Process(study.pid)
        process.rlimit(psutil.RLIMIT_FSIZE, (50_000, psutil.RLIM_INFINITY))
        Path("go").touch()
        wait_until(lambda: "Results wait on disk" in Path("run.log").read_text())
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
        assert study.wait(TIMEOUT_SECONDS) == 0
    assert "Traceback" not in Path("run.log").read_text()
    assert_runs_are_stored_once("s", 8)


def test_a_failed_write_preserves_the_previous_artifact():
    create_store()
    write_baselines_study(["counted"], 2)
    experiment = TrackedExperiment("s")
    Study.from_file("study.toml").run(quiet=True)
    (summary,) = experiment.search_runs({"partita.kind": "summary"})
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InputError, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, before[1]))
        try:
            experiment.get_artifacts(summary).write({"study.json": b" " * 100})
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert len(open_study("s").table) == 2


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_log_on_a_full_disk_gives_exit_status_2(stream):
    create_store()
    write_baselines_study(["counted"], 1)
    with Path("/dev/full").open("w") as full:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: full}
        result = subprocess.run(RUN_COMMAND, text=True, timeout=TIMEOUT_SECONDS, **streams)
    assert result.returncode == 2
    assert stream == "stderr" or result.stderr.endswith("No space left on device.\n")


def test_interrupted_runs_are_discarded_and_unrelated_runs_are_preserved():
    create_store()
    write_baselines_study(["counted"], 2)
    study, experiment = Study.from_file("study.toml"), TrackedExperiment("s")
    experiment.client.create_run(experiment.id, tags={"partita.key": study.plan.run_configs[0].key})
    experiment.client.create_run(experiment.id, run_name="by hand")
    assert set(study.run()["status"]) == {"finished"}
    running = [run.info.run_name for run in list_mlflow_runs("s") if run.info.status == "RUNNING"]
    assert running == ["by hand"]


def test_concurrent_studies_share_a_new_store_and_duplicates_run_once():
    write_baselines_study(["counted"], 10, "one", "one.toml")
    write_baselines_study(["counted"], 10, "two", "two.toml")
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                start_process([*PARTITA_COMMAND, "run", file, "--no-report"], f"{number}.log")
            )
            for number, file in enumerate(["one.toml", "two.toml", "one.toml"])
        ]
        assert [process.wait(TIMEOUT_SECONDS) for process in processes] == [0, 0, 0]
    assert_runs_are_stored_once("one", 10)
    assert_runs_are_stored_once("two", 10)
    assert len(read_lines("calls.txt")) == 20


def test_a_study_of_over_a_thousand_runs_resumes():
    write_baselines_study(["counted"], 1_010)
    first = Study.from_file("study.toml").run()
    write_baselines_study(["counted"], 1_012)
    second = Study.from_file("study.toml").run()
    assert second["run_id"][:1_010].equals(first["run_id"])
    assert len(read_lines("calls.txt")) == 1_012
    assert Counter(open_study("s").table["status"]) == {"finished": 1_012}


def test_a_temporary_server_outage_loses_no_result(monkeypatch):
    create_store()
    port = find_free_port()
    write_counting_plugin("client/parts.py")
    write_file(
        "client/study.toml",
        """
        datasets = ["iris"]
        objectives = ["db"]
        optimizers = ["de"]
        architectures = ["linear"]
        starts = ["counted", "gated"]
        budget = 100
        plugins = ["parts.py"]
        """,
    )
    environment = {**os.environ, "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"}
    unreachable = run_partita("run", "study.toml", env=environment, cwd="client")
    assert (unreachable.returncode, "Cannot use the MLflow store" in unreachable.stderr) == (
        2,
        True,
    )
    with ExitStack() as stack:
        with start_mlflow_server(port):
            study = stack.enter_context(
                start_process(RUN_COMMAND, "run.log", env=environment, cwd="client")
            )
            wait_until(get_finished_run_ids)
        Path("go").touch()
        wait_until(lambda: len(read_lines("calls.txt")) == 10)
        wait_until(lambda: "Results wait on disk" in Path("run.log").read_text())
        with start_mlflow_server(port):
            assert study.wait(TIMEOUT_SECONDS) == 0
            monkeypatch.setenv("MLFLOW_TRACKING_URI", environment["MLFLOW_TRACKING_URI"])
            assert_runs_are_stored_once("study", 10)
            assert load(f"runs:/{open_study().table['run_id'][9]}").n_features_in_ == 4
    assert len(read_lines("calls.txt")) == 10
    assert not Path("client/mlflow.db").exists()


def test_results_stay_in_the_outbox_during_a_long_server_outage(monkeypatch):
    create_store()
    port = find_free_port()
    write_baselines_study(["gated"], 4)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    with ExitStack() as stack:
        with start_mlflow_server(port):
            study = stack.enter_context(start_process(RUN_COMMAND, "run.log"))
            wait_until(lambda: read_lines("waiting.txt"))
        Path("go").touch()
        wait_until(lambda: len(list(Path(".partita").rglob("*.zip"))) == 4)
        study.send_signal(signal.SIGINT)
        assert study.wait(TIMEOUT_SECONDS) == 130
    assert "4 results remain in the outbox" in Path("run.log").read_text()
    with start_mlflow_server(port):
        assert run_partita("run", "study.toml", "--no-report").returncode == 0
        assert_runs_are_stored_once("s", 4)
    assert len(read_lines("calls.txt")) == 4
