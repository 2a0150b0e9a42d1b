"""Measures the report of 2,000 runs: python benchmarks/report.py [--keep DIRECTORY]

It times the whole command `partita report`, with start-up. The target is 20 s and 10 MB.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import pandas as pd

import partita
from harness import make_scaled_blobs, print_header, print_row

SHARED_SETTINGS = {
    "objectives": ["db", "sd", "ch", "entropy"],
    "architectures": ["linear"],
    "budget": 2_000,
    "seeds": 5,
}


def make_labeled_settings():
    """20 public data sets × 20 methods: every pair is tested, and every row is drawn."""
    datasets = [f"generated(seed={seed}, k=4)" for seed in range(20)]
    return {"datasets": datasets, "optimizers": ["gd", "ga", "de", "pso", "ega"]}


def make_unlabeled_settings():
    """10 tables of 2,000 rows × 40 methods: a sweep, and ranks that need every run's labels."""
    tables = [{"path": f"blobs{k}.csv", "k": k} for k in range(3, 13)]
    for table in tables:
        rows = pd.DataFrame(make_scaled_blobs(2_000, 4, table["k"])[0], columns=list("abcd"))
        rows.to_csv(table["path"], index=False)
    sweep = {"name": "ga", "sweep": {"population": list(range(10, 110, 10))}}
    return {"datasets": tables, "optimizers": [sweep]}


def get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_report(make_settings):
    """Run or resume the study, then time its report."""
    table = partita.Study(name="s", **SHARED_SETTINGS, **make_settings()).run(quiet=True)
    assert set(table["status"]) == {"finished"}
    start_time, start_cpu_seconds = time.perf_counter(), get_child_cpu_seconds()
    subprocess.run([sys.executable, "-m", "partita", "report"], check=True, capture_output=True)
    seconds = time.perf_counter() - start_time, get_child_cpu_seconds() - start_cpu_seconds
    print_row(
        make_settings.__doc__, len(table), *seconds, Path("s-report.html").stat().st_size / 1e6
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a directory in which to keep the studies")
    output_directory = parser.parse_args().keep
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    print_header("study", "runs", "seconds", "CPU seconds", "MB")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for make_settings in (make_labeled_settings, make_unlabeled_settings):
            directory = Path(output_directory or temporary_directory, make_settings.__name__)
            directory.mkdir(parents=True, exist_ok=True)
            with chdir(directory):
                measure_report(make_settings)
