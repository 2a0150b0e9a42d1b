"""The reader's speed relative to pandas, and the peak memory of `partita predict`."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import partita
from harness import print_header, print_row
from partita.tables import resolve_dataset

COLUMNS = [f"x{j}" for j in range(16)]
ROUNDS = 5

# A child's peak RSS includes its parent's at the fork, so a small process launches the command.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak if sys.platform == "darwin" else peak * 1024)
"""


def write_csv(path, row_count, digits, *, has_text_column=False):
    X = np.random.default_rng(0).normal(size=(16, row_count))
    table = pa.table(list(X if digits is None else X.round(digits)), names=COLUMNS)
    if has_text_column:
        table = table.append_column("class", pa.array(np.where(X[0] > 0, "high", "low")))
    pa.csv.write_csv(table, path, pa.csv.WriteOptions(quoting_header="none"))


def read_clocks():
    return np.array([time.perf_counter(), time.process_time()])


def measure_speed(directory):
    print_header(
        "1,000,000 × 16", "MB", "pandas.read_csv, s", "Partita, s", "Ratio", "Ratio of CPU time"
    )
    for title, digits, has_text_column in [
        ("2 decimals", 2, False),
        ("6 decimals", 6, False),
        ("full precision", None, False),
        ("6 decimals and a text column", 6, True),
    ]:
        path = directory / "clean.csv"
        write_csv(path, 1_000_000, digits, has_text_column=has_text_column)
        readers = [pd.read_csv, lambda path: resolve_dataset(str(path)).load()]
        times = np.empty((ROUNDS, 2, 2))
        for index in np.ndindex(ROUNDS, 2):  # Interleaved, so that machine load affects both.
            start = read_clocks()
            readers[index[1]](path)
            times[index] = read_clocks() - start
        pandas_times, partita_times = times.min(axis=0)
        print_row(
            title,
            path.stat().st_size / 1e6,
            pandas_times[0],
            partita_times[0],
            *(partita_times / pandas_times),
        )


def measure_memory(directory):
    model_path, path = directory / "model.partita", directory / "rows.csv"
    write_csv(path, 2_000, 6)
    estimator = partita.NeuralClustering(4, start="kmeans", budget=10, random_state=0)
    estimator.fit(pd.read_csv(path)).save(model_path)
    command = [
        sys.executable,
        "-m",
        "partita",
        "predict",
        model_path,
        path,
        "--out",
        directory / "out.csv",
    ]
    print_header("partita predict, rows of 16", "Peak MB", "Seconds")
    for row_count in (200_000, 2_000_000):
        write_csv(path, row_count, 6)
        start = time.perf_counter()
        peak = int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY_SCRIPT, *command]))
        print_row(f"{row_count:,}", peak / 1e6, time.perf_counter() - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["speed", "memory"], help="speed or memory")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for section in parser.parse_args().sections:
            {"speed": measure_speed, "memory": measure_memory}[section](Path(temporary_directory))
