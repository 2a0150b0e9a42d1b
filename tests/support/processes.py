"""Helpers that create real MLflow stores, and run servers and commands in subprocesses."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
lazy from mlflow.entities import ViewType

from partita.tracking.connection import connect
from partita.tracking.store_uri import build_sqlite_uri, resolve_tracking_uri

PARTITA_COMMAND = [sys.executable, "-P", "-m", "partita"]
TIMEOUT_SECONDS = 300  # Only a failing test waits this long.


@cache
def _create_template_store():
    directory = tempfile.TemporaryDirectory()
    connect(build_sqlite_uri(Path(directory.name, "template.db")))
    return directory


def create_store():
    """Copy an empty store to the working directory, which skips MLflow's slow migrations."""
    shutil.copy(Path(_create_template_store().name, "template.db"), "mlflow.db")


def write_file(name, text):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_text(textwrap.dedent(text), encoding="utf-8")
    return Path(name)


def run_partita(*arguments, **options):
    command = [*PARTITA_COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options
    )


@contextmanager
def start_process(command, log, **options):
    """Start `command` in a new process group, and kill the group on exit."""
    with Path(log).open("w") as file:
        process = subprocess.Popen(
            command, stdout=file, stderr=subprocess.STDOUT, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was not met in {TIMEOUT_SECONDS} s."
        time.sleep(0.05)
    return result


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def start_mlflow_server(port, store="sqlite:///mlflow.db"):
    """Run a tracking server that proxies the artifacts, which it stores in `served`."""
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--port", str(port)]
    command += ["--host", "127.0.0.1", "--backend-store-uri", store]
    command += ["--serve-artifacts", "--artifacts-destination", str(Path("served").absolute())]
    environment = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PATH": ""}
    environment["MLFLOW_MODEL_CATALOG_URI"] = ""
    with start_process(command, "server.log", env=environment) as server:
        wait_until(lambda: is_listening(port) or server.poll() is not None)
        assert server.poll() is None, Path("server.log").read_text()
        yield
    wait_until(lambda: not is_listening(port))


@contextmanager
def start_partita_ui():
    """Run `partita ui` in the working directory, and yield its base URL."""
    with start_process([*PARTITA_COMMAND, "ui", "--no-browser", "--port", "0"], "ui.log") as ui:
        wait_until(lambda: "http://" in Path("ui.log").read_text() or ui.poll() is not None)
        (url,) = [line for line in read_lines("ui.log") if line.startswith("http")]
        yield url.partition("/#")[0]


def run_python(script, **options):
    """Run `script` in a subprocess, which isolates MLflow's global state from other tests."""
    command = [sys.executable, "-c", textwrap.dedent(script)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options
    )
    assert result.returncode == 0, result.stderr
    return result


def list_mlflow_runs(experiment, uri=None, *, include_deleted=False):
    """Return the experiment's runs from MLflow's client, without the summary run."""
    client = connect(resolve_tracking_uri(uri))
    if (mlflow_experiment := client.get_experiment_by_name(experiment)) is None:
        return []
    view_type = ViewType.ALL if include_deleted else ViewType.ACTIVE_ONLY
    runs = client.search_runs([mlflow_experiment.experiment_id], "", view_type, 5_000)
    return [run for run in runs if run.data.tags.get("partita.kind") != "summary"]


def read_lines(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []


def write_counting_plugin(path="parts.py"):
    """Write baselines that log each call to calls.txt. `gated` first waits for the file `go`."""
    return write_file(
        path,
        f"""
        import os, time
        from pathlib import Path
        import partita

        DIRECTORY = Path({str(Path.cwd())!r})

        class Counted(partita.Baseline):
            def partition(self, task):
                labels = task.rng.integers(task.k, size=task.data.n_rows)
                with (DIRECTORY / "calls.txt").open("a") as calls:
                    calls.write(f"{{self.name}} {{task.rng.integers(2**60)}}\\n")
                return labels

        class Gated(Counted):
            def partition(self, task):
                with (DIRECTORY / "waiting.txt").open("a") as waiting:
                    waiting.write(f"{{os.getppid()}}\\n")
                while not (DIRECTORY / "go").exists():
                    time.sleep(0.02)
                return super().partition(task)
        """,
    )
