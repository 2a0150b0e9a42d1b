"""Times a packaged model behind `mlflow models serve`, and `partita predict` on Dask workers.

uv run python benchmarks/deployment.py DATA [--only serving scheduler]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
from distributed import LocalCluster

import partita
from harness import (
    build_parser,
    make_scaled_blobs,
    measure_seconds,
    print_header,
    print_row,
    run_sections,
)

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.deployment import post_request, serve_model
from support.processes import PARTITA_COMMAND

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def make_frame(row_count):
    return pd.DataFrame(make_scaled_blobs(row_count, 16, 8)[0]).add_prefix("x")


def fit_model(frame):
    return partita.NeuralClustering(8, random_state=0).fit(frame[:10_000])


def serving(_):
    """The default method on 16 columns. The server is MLflow's, with one worker."""
    frame = make_frame(100_000)
    model = fit_model(frame)
    print_header("Step", "Seconds")
    with tempfile.TemporaryDirectory() as directory:
        package = Path(directory, "package")
        print_row("package", measure_seconds(model.package, package, repeat=1))
        size = sum(path.stat().st_size for path in package.rglob("*") if path.is_file())
        load = [sys.executable, "-c", f"import mlflow; mlflow.pyfunc.load_model({str(package)!r})"]
        for step in ("first import and load", "later import and load"):
            print_row(step, measure_seconds(subprocess.run, load, check=True, repeat=1))
        with serve_model(package, Path(sys.executable).parent) as port:
            for rows in (frame[:1], frame):
                body = json.dumps({"dataframe_split": rows.to_dict("split", index=False)}).encode()
                for name, arguments in {
                    "JSON": [body],
                    "Parquet": [rows.to_parquet(), "application/vnd.apache.parquet"],
                }.items():
                    assert post_request(port, *arguments) == model.predict(rows).tolist()
                    seconds = measure_seconds(post_request, port, *arguments, repeat=50)
                    print_row(f"{len(rows):,}-row request, {name}", seconds)
    print(f"\nThe package has {size / 1e6:.1f} MB.")


def measure_command(*arguments):
    """Return the wall-clock seconds, CPU seconds and peak megabytes of a `partita` command."""
    start_time, peak_bytes, cpu_seconds = time.perf_counter(), 0, 0.0
    process = psutil.Popen([*PARTITA_COMMAND, *map(str, arguments)], stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        cpu_seconds = sum(process.cpu_times()[:2])
        time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - start_time, cpu_seconds, peak_bytes / 1e6


def scheduler(_):
    """Parquet files of 250,000 × 16, and two local workers. CPU and memory are the client's."""
    frame = make_frame(250_000)
    loopback = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    print_header("Rows", "Workers", "Output", "Seconds", "CPU seconds", "Peak MB")
    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **loopback) as cluster,
    ):
        directory = Path(name)
        fit_model(frame).save(directory / "model.partita")
        (directory / "data").mkdir()
        frame.to_parquet(directory / "rows.parquet")
        command = ["predict", directory / "model.partita", directory / "data", "--out"]
        for file_count in (8, 24):
            for index in range(len(list(directory.glob("data/*"))), file_count):
                (directory / f"data/{index}.parquet").hardlink_to(directory / "rows.parquet")
            for workers, flags in {0: [], 2: ["--scheduler", cluster.scheduler_address]}.items():
                for output, suffix in {"file": ".parquet", "directory": "/"}.items():
                    with tempfile.TemporaryDirectory() as scratch:
                        figures = measure_command(*command, f"{scratch}/labeled{suffix}", *flags)
                    print_row(f"{file_count * len(frame):,}", workers, output, *figures)


if __name__ == "__main__":
    run_sections(build_parser(__doc__), [serving, scheduler])
