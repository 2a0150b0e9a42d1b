"""Studies on a real `dask scheduler` with two workers, which have their own working directory."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import psutil
import pytest
from deap import base, tools
from pymoo.algorithms.moo.nsga2 import NSGA2
from sklearn.cluster import Birch
from sklearn.datasets import load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from partita import (
    Baseline,
    InputError,
    NeuralClustering,
    Study,
    Table,
    encoder,
    external_score,
    index,
)
from partita.study.pools import DaskPool
from support.cluster import DASK, ON_LOOPBACK
from support.encoded_tables import make_vector_frame
from support.processes import (
    PARTITA_COMMAND,
    TIMEOUT_SECONDS,
    create_store,
    find_free_port,
    has_exited,
    is_listening,
    list_mlflow_runs,
    read_lines,
    run_partita,
    start_process,
    wait_until,
    write_counting_plugin,
    write_file,
)

pytestmark = pytest.mark.slow

SCRIPT = """
import sys
from pathlib import Path
import partita
from helpers import spread

@partita.index(direction="min")
def from_script(X, labels):
    return max(spread(X[labels == c]) for c in set(labels))

@partita.index(direction="min")
def on_clusters(clusters):
    return clusters.spreads.max(axis=1) / clusters.separations.min(axis=(1, 2))

@partita.index(direction="min", compile=True)
def compiled(X, labels):
    return (X[:, 0] * (labels == labels[0])).sum()

study = partita.Study(
    name=sys.argv[1],
    scores=[on_clusters, compiled],
    datasets=[{"path": "rows.csv", "k": 3}, "wine"],
    objectives=["db", "entropy", from_script, "from_file"],
    optimizers=["gd", "de"],
    architectures=["mlp"],
    baselines=["gmm", "counted"],
    plugins=["index.py", "parts.py"],
    seeds=2,
    budget=200,
)
target = {"scheduler": sys.argv[2]} if "://" in sys.argv[2] else {"jobs": int(sys.argv[2])}
if "scheduler" in target:  # Workers must not depend on these files.
    for name in ("rows.csv", "index.py", "parts.py", "helpers.py"):
        Path(name).unlink()
table = study.run(**target)
table["labels"] = [study.stored.labels(run_id).tolist() for run_id in table["run_id"]]
table.drop(columns=["seconds", "run_id"]).to_csv(f"{sys.argv[1]}.csv")
"""


def test_a_user_index_chooses_k_on_a_cluster(cluster):
    @index(direction="min")
    def near_four(X, labels):
        return abs(len(set(labels)) - 4)

    create_store()
    keys = {"objectives": ["db"], "starts": ["kmeans"], "baselines": ["kmeans"], "budget": 20}
    study = Study(name="s", datasets=["iris"], k="3..5", choose_by=near_four, seeds=1, **keys)
    assert study.run(scheduler=cluster.address, quiet=True)["chosen_k"].tolist() == [4, 4]


def test_a_custom_external_score_ranks_on_a_cluster(cluster):
    @external_score(direction="min")
    def largest_size(contingency):
        return contingency.cluster_sizes.max()

    create_store()
    keys = {"objectives": [], "baselines": ["single_linkage", "pam"], "seeds": 1}
    study = Study(name="s", datasets=["iris"], rank_by=largest_size, **keys)
    table = study.run(scheduler=cluster.address, quiet=True)
    sizes = [pd.Series(study.stored.labels(run)).value_counts().max() for run in table["run_id"]]
    assert table["external_largest_size"].tolist() == sizes
    assert study.leaderboard()["method"].tolist() == ["pam", "single_linkage"]


def test_results_are_the_same_serially_locally_and_on_a_cluster(cluster):
    write_file("rows.csv", "a,b\n" + "".join(f"{i % 7},{i * i % 11}\n" for i in range(60)))
    write_file("helpers.py", "def spread(rows):\n    return rows.std()\n")
    write_file(
        "index.py",
        """
        import partita
        POWER = 2
        @partita.index(direction="max")
        def from_file(X, labels):
            return sum(X[labels == c].mean() ** POWER for c in set(labels))
        """,
    )
    write_counting_plugin()
    write_file("script.py", SCRIPT)  # It has no main guard, and needs none.
    for name, target in {"serial": "1", "local": "2", "cluster": cluster.address}.items():
        subprocess.run(
            [sys.executable, "script.py", name, target], check=True, timeout=TIMEOUT_SECONDS
        )
    serial = pd.read_csv("serial.csv")
    assert len(serial) == 40
    assert set(serial["status"]) == {"finished"}
    assert serial[["index_from_script", "index_from_file"]].notna().all(axis=None)
    assert serial[["index_on_clusters", "index_compiled"]].notna().all(axis=None)
    assert read_lines("serial.csv") == read_lines("local.csv") == read_lines("cluster.csv")
    for worker in cluster.workers:
        command_lines = [
            child.cmdline() for child in psutil.Process(worker.pid).children(recursive=True)
        ]
        assert "child_process" not in str(command_lines)


def test_multi_objective_runs_and_adapted_optimizers_run_on_a_cluster(cluster):
    toolbox = base.Toolbox()
    toolbox.register("select", tools.selNSGA2)
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", lambda individual: tools.mutGaussian(individual, 0, 0.2, 0.3))
    create_store()
    settings = {"objectives": [["db", "ch"]], "optimizers": [toolbox, NSGA2(20)], "budget": 200}
    study = Study(name="s", datasets=["wine"], seeds=1, **settings)
    table = study.run(scheduler=cluster.address, quiet=True)
    estimator_options = {
        "objective": ["db", "ch"],
        "start": "random",
        "budget": 200,
        "random_state": 0,
    }
    scores = [
        NeuralClustering(3, optimizer=optimizer, **estimator_options).fit(load_wine().data).score_
        for optimizer in settings["optimizers"]
    ]
    assert sorted(table["score"]) == pytest.approx(sorted(scores))


def start_gated_study(address):
    write_counting_plugin()
    write_file(
        "study.toml",
        """
        datasets = ["iris"]
        objectives = []
        baselines = ["gated"]
        seeds = 12
        plugins = ["parts.py"]
        """,
    )
    return start_process(
        [*PARTITA_COMMAND, "run", "study.toml", "--no-report", "--scheduler", address], "run.log"
    )


def test_a_study_finishes_when_one_of_two_workers_is_killed(cluster):
    with start_gated_study(cluster.address) as study:
        wait_until(
            lambda: len(set(read_lines("waiting.txt"))) == 2
        )  # Each is in the middle of a run.
        assert str(cluster.workers[0].pid) in read_lines("waiting.txt")
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        cluster.workers[0].wait()
        Path("go").touch()
        assert study.wait(TIMEOUT_SECONDS) == 0
    runs = list_mlflow_runs("study")
    assert sorted(int(run.data.params["seed"]) for run in runs) == list(range(12))
    assert {run.info.status for run in runs} == {"FINISHED"}


def test_a_lost_scheduler_stops_the_study_with_an_error(cluster):
    with start_gated_study(cluster.address) as study:
        wait_until(lambda: read_lines("waiting.txt"))
        cluster.scheduler.kill()
        assert study.wait(TIMEOUT_SECONDS) == 2
    assert "Lost the Dask scheduler" in Path("run.log").read_text()


def test_timeouts_and_crashes_do_not_kill_dask_workers(cluster):
    write_file(
        "bad.py",
        """
        import os, time, partita
        class Hangs(partita.Baseline):
            def partition(self, task):
                time.sleep(10_000)
        class Crashes(partita.Baseline):
            def partition(self, task):
                os._exit(3)
        """,
    )
    write_file(
        "study.toml",
        """
        datasets = ["iris"]
        objectives = []
        baselines = ["hangs", "crashes", "kmeans"]
        seeds = 1
        time_limit = 10
        plugins = ["bad.py"]
        """,
    )
    result = run_partita("run", "study.toml", "--scheduler", cluster.address, "--out", "runs.csv")
    assert result.returncode == 1
    assert pd.read_csv("runs.csv")["error"].fillna("").tolist() == [
        *("The run exceeded time_limit=10 s.", "The child process exited with status 3.", "")
    ]
    assert [worker.poll() for worker in cluster.workers] == [None, None]


def write_package(site, value):
    """Write a plugin package to `site`, and return an environment in which it is installed."""
    write_file(
        f"{site}/extra.py",
        f"""
        import partita
        @partita.index(direction="min")
        def extra(X, labels):
            return {value}
        """,
    )
    write_file(f"{site}/extra-1.dist-info/METADATA", "Name: extra\nVersion: 1\n")
    write_file(f"{site}/extra-1.dist-info/entry_points.txt", "[partita]\nextra = extra\n")
    path = [str(Path(site).absolute()), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, path))}


def test_workers_without_a_plugin_package_are_rejected_before_any_run(cluster):
    environment = write_package("site", 1.0)
    write_file("study.toml", 'datasets = ["iris"]\nobjectives = ["extra"]\n')
    result = run_partita("run", "study.toml", "--scheduler", cluster.address, env=environment)
    assert (result.returncode, "lacks extra" in result.stderr) == (2, True)
    assert not Path("mlflow.db").exists()


@pytest.mark.parametrize(("value", "status", "scores"), [(1.0, 0, [1.0]), (2.0, 2, [])])
def test_a_late_worker_with_different_sources_runs_no_job(value, status, scores):
    create_store()
    client_environment, worker_environment = (
        write_package("ours", 1.0),
        write_package("theirs", value),
    )
    write_file(
        "study.toml", 'datasets = ["iris"]\nobjectives = ["extra"]\nseeds = 1\nbudget = 50\n'
    )
    address = f"tcp://127.0.0.1:{(port := find_free_port())}"
    run = [*PARTITA_COMMAND, "run", "study.toml", "--no-report", "--scheduler", address]
    worker = [*DASK, "worker", address, "--nthreads", "1", "--no-nanny", *ON_LOOPBACK]
    with ExitStack() as stack:
        scheduler = [*DASK, "scheduler", "--port", str(port), *ON_LOOPBACK]
        stack.enter_context(start_process(scheduler, "scheduler.log"))
        wait_until(lambda: is_listening(port))
        study = stack.enter_context(start_process(run, "run.log", env=client_environment))
        wait_until(lambda: "Waiting for one to join" in Path("run.log").read_text())
        stack.enter_context(start_process(worker, "worker.log", env=worker_environment))
        assert study.wait(TIMEOUT_SECONDS) == status
    assert ("lacks extra" in Path("run.log").read_text()) == bool(status)
    assert [run.data.metrics.get("score") for run in list_mlflow_runs("study")] == scores


def test_killing_the_study_terminates_its_children_on_the_workers(cluster):
    with start_gated_study(cluster.address) as study:
        wait_until(lambda: len(set(read_lines("waiting.txt"))) == 2)
        workers = [psutil.Process(int(process_id)) for process_id in read_lines("waiting.txt")]
        children = [child for worker in workers for child in worker.children()]
        assert len(children) == 2
        study.kill()
        wait_until(lambda: all(map(has_exited, children)))
    assert not any(map(has_exited, workers))


def test_only_the_job_that_kills_its_workers_fails():
    class KillsWorker(Baseline):
        def partition(self, task):
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)

    create_store()
    address = f"tcp://127.0.0.1:{(port := find_free_port())}"
    scheduler = [*DASK, "scheduler", "--port", str(port), *ON_LOOPBACK]
    environment = {**os.environ, "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    # Without a queue on the scheduler, every submitted job is assigned to the worker at once.
    environment["DASK_DISTRIBUTED__SCHEDULER__WORKER_SATURATION"] = "inf"
    worker = [*DASK, "worker", address, "--nthreads", "1", "--nanny", *ON_LOOPBACK]
    keys = {"objectives": [], "baselines": [KillsWorker(), "kmeans", "gmm"], "seeds": 1}
    with (
        start_process(scheduler, "scheduler.log", env=environment),
        start_process(worker, "worker.log"),
    ):
        wait_until(lambda: "Register worker" in Path("scheduler.log").read_text())
        table = Study(name="s", datasets=["iris"], **keys).run(scheduler=address, quiet=True)
    assert table["error"].fillna("").tolist() == [
        "Every Dask worker that was assigned the job died.",
        "",
        "",
    ]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("tls://127.0.0.1:{port}", "TLS needs certificates"),
        ("unknown://127.0.0.1:{port}", "unknown address scheme"),
        ("tcp://127.0.0.1:port", "invalid literal"),
    ],
)
def test_an_invalid_scheduler_address_raises_input_error(template, expected):
    with pytest.raises(InputError, match=f"(?s)Cannot reach the Dask scheduler.*{expected}"):
        DaskPool(template.format(port=find_free_port()))


def test_an_unreachable_scheduler_is_reported():
    write_file("study.toml", 'datasets = ["iris"]')
    result = run_partita("run", "study.toml", "--scheduler", f"tcp://127.0.0.1:{find_free_port()}")
    assert (result.returncode, "Cannot reach the Dask scheduler" in result.stderr) == (2, True)


def test_encoders_are_serialized_to_a_cluster(cluster):
    @encoder()
    def head(values):
        return [cell[:8] for cell in values]

    create_store()
    frame, classes = make_vector_frame()
    dataset = Table(frame[["embedding"]], labels=classes, k=3)
    settings = {"objectives": ["entropy"], "starts": ["kmeans"], "seeds": 1, "budget": 3}
    encoders = {"embedding": ["vector", head, PCA(2)]}
    study = Study(name="s", datasets=[dataset], encoders=encoders, **settings)
    table = study.run(scheduler=cluster.address, quiet=True)
    assert list(table["status"]) == ["finished"] * 3 and table["ari"].min() > 0.9


def test_scikit_learn_estimators_are_serialized_to_a_cluster(cluster):
    create_store()
    start = make_pipeline(FunctionTransformer(lambda X: X[:, :1]), Birch(threshold=0.1))
    settings = {"objectives": ["entropy"], "starts": [start], "seeds": 1, "budget": 3}
    study = Study(name="s", datasets=["iris"], baselines=[start], scale=PCA(2), **settings)
    table = study.run(scheduler=cluster.address, quiet=True)
    assert list(table["status"]) == ["finished"] * 2
    expected = Birch(threshold=0.1).fit_predict(PCA(1).fit_transform(load_iris().data))
    labels = study.stored.labels(table.dropna(subset="baseline")["run_id"].item())
    assert labels.tolist() == expected.tolist()
