"""`partita predict` on shards: into a directory, and on real Dask workers."""

import os
import signal
from pathlib import Path

import pandas as pd
import pytest

from partita import NeuralClustering
from partita.tables.reader import partitioned
from partita_registry.registry import registry
from support.deployment import QUICK_FIT, make_customers
from support.processes import (
    PARTITA_COMMAND,
    TIMEOUT_SECONDS,
    find_free_port,
    read_lines,
    start_process,
    wait_until,
    write_file,
)

GATED_SCALER = """
import os, time
from pathlib import Path
import partita

class Gated(partita.Scaler):
    '''In a process of a Dask worker, waits until the file `go` exists.'''

    def transform(self, state, X):
        directory = Path({directory!r})
        if Path.cwd() != directory:
            with (directory / "waiting.txt").open("a") as waiting:
                waiting.write(f"{{os.getppid()}}\\n")
            while not (directory / "go").exists():
                time.sleep(0.02)
        return X
"""


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(partitioned, "_MIN_SHARD_BYTES", 40_000)


def write_inputs(suffix, row_count=3_000, file_count=7, **settings):
    """Save a model, and write partitioned files whose visits have drifted."""
    NeuralClustering(3, **QUICK_FIT, **settings).fit(make_customers()).save("model.partita")
    for index in range(file_count):
        frame = make_customers(row_count + index, index)
        frame["visits"] += 15 * (index % 2)
        path = Path(f"data/day={index}/rows{suffix}")
        path.parent.mkdir(parents=True)
        if suffix == ".csv":
            frame.to_csv(path, index=False, sep=";", decimal=",")
        else:
            frame.to_parquet(path)


def write_gated_inputs():
    registry.load_file(write_file("parts.py", GATED_SCALER.format(directory=str(Path.cwd()))))
    write_inputs(".csv", 80_000, 3, scale="gated")  # Each file is a shard.
    return ["predict", "model.partita", "data", "--plugin", "parts.py"]


def get_summary(output):
    """Return the drift warning and the cluster sizes."""
    lines = output.err.splitlines()[-2:]
    assert "drifted" in lines[0]
    return lines


def test_a_directory_gets_a_file_per_shard(command, small_shards):
    write_inputs(".parquet")
    arguments = ["predict", "model.partita", "data", "--details", "--out"]
    expected = command(*arguments, "expected.parquet")
    assert get_summary(command(*arguments, "labeled/")) == get_summary(expected)
    assert 1 < len(list(Path("labeled").iterdir())) < 7
    pd.testing.assert_frame_equal(pd.read_parquet("labeled"), pd.read_parquet("expected.parquet"))
    assert "it exists" in command(*arguments, "labeled/", status=2).err
    assert "part of the input" in command(*arguments, "data/labeled/", status=2).err


def test_a_failed_shard_leaves_no_directory(command, small_shards):
    write_inputs(".parquet")
    make_customers().assign(spend=float("inf")).to_parquet("data/day=6/rows.parquet")
    error = command("predict", "model.partita", "data", "--out", "labeled/", status=2).err
    assert "day=6/rows.parquet: The column 'spend' contains infinity" in error
    assert sorted(path.name for path in Path().iterdir()) == ["data", "model.partita"]


def test_the_input_is_checked_before_connecting(command):
    write_inputs(".csv", 10, 1)
    make_customers().drop(columns="spend").to_csv("other.csv", index=False)
    scheduler = ["--scheduler", f"tcp://127.0.0.1:{find_free_port()}"]
    for source, expected in {"iris": "glob pattern", "other.csv": "column 'spend'"}.items():
        assert expected in command("predict", "model.partita", source, *scheduler, status=2).err


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "encoders"), [(".csv", None), (".parquet", {"plan": "tfidf"})])
def test_workers_give_the_same_result(command, cluster, small_shards, suffix, encoders):
    write_inputs(suffix, encoders=encoders)
    arguments = ["predict", "model.partita", f"data/*/*{suffix}", "--details", "--out"]
    for out in ("{}" + suffix, "{}/"):
        expected = command(*arguments, out.format("local"))
        actual = command(*arguments, out.format("remote"), "--scheduler", cluster.address)
        assert get_summary(actual) == get_summary(expected)
    for path in [Path(f"local{suffix}"), *Path("local").iterdir()]:
        assert Path(str(path).replace("local", "remote")).read_bytes() == path.read_bytes()

    # In each process, this path leads to its own working directory.
    arguments = ["predict", "model.partita", "/proc/self/cwd/data", "--out", "lost.csv"]
    error = command(*arguments, "--scheduler", cluster.address, status=2).err
    assert "cannot read /proc/self/cwd/data/day=0" in error
    assert "shared file system" in error
    assert not Path("lost.csv").exists()


@pytest.mark.slow
@pytest.mark.parametrize("out", ["labeled.csv", "labeled/"])
def test_a_killed_worker_changes_nothing(command, cluster, out):
    arguments, victim = write_gated_inputs(), cluster.workers[0].pid
    expected = command(*arguments, "--out", "expected.csv")
    arguments += ["--out", out, "--scheduler", cluster.address]
    with start_process([*PARTITA_COMMAND, *arguments], "client.log") as client:
        wait_until(lambda: str(victim) in read_lines("waiting.txt") or client.poll() is not None)
        os.kill(victim, signal.SIGKILL)
        Path("go").touch()
        assert client.wait(TIMEOUT_SECONDS) == 0, Path("client.log").read_text()
    assert read_lines("client.log")[-2:] == get_summary(expected)
    paths = sorted(Path(out).iterdir()) if out.endswith("/") else [out]
    rows = [line for path in paths for line in read_lines(path)[1:]]
    assert rows == read_lines("expected.csv")[1:]


@pytest.mark.slow
def test_an_interrupted_run_leaves_no_output(cluster):
    arguments = [*write_gated_inputs(), "--out", "labeled/", "--scheduler", cluster.address]
    with start_process([*PARTITA_COMMAND, *arguments], "client.log") as client:
        wait_until(lambda: read_lines("waiting.txt") or client.poll() is not None)
        client.terminate()
        assert client.wait(TIMEOUT_SECONDS) == 128 + signal.SIGTERM
    assert not [*Path().glob("labeled*"), *Path().glob(".partita*")]
