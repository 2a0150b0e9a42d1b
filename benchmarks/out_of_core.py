"""`partita fit` on tables that stay on disk, beside streaming them through MiniBatchKMeans.

    python benchmarks/out_of_core.py DIRECTORY [--only parquet csv] [--rows 10000000]

The tables are generated in DIRECTORY, and reused. Each command runs in a new process, writes all
rows with their clusters, and is scored on that output.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq

COLUMN_COUNT, CLUSTER_COUNT, DEVIATION = 16, 10, 4.0
FILE_ROWS, BATCH_ROWS = 500_000, 65_536
FEATURES = [f"x{j}" for j in range(COLUMN_COUNT)]


def generate_rows(seed):
    """Return `FILE_ROWS` rows of Gaussian blobs, with their classes as `label`."""
    centers = np.random.default_rng(7).uniform(-10, 10, (CLUSTER_COUNT, COLUMN_COUNT))
    rng = np.random.default_rng([1, seed])
    classes = rng.integers(CLUSTER_COUNT, size=FILE_ROWS)
    values = rng.normal(centers[classes], DEVIATION)
    return pa.table([*values.T, classes], [*FEATURES, "label"])


def generate_table(directory, row_count, layout):
    """Return the path of a directory of "parquet" or "csv" files, or of a "single" Parquet file."""
    path = directory / f"{layout}_{row_count}{'.parquet' * (layout == 'single')}"
    if path.exists():
        return path
    temporary_path = path.with_name(f".{path.name}")
    tables = map(generate_rows, range(row_count // FILE_ROWS))
    if layout == "single":
        with pq.ParquetWriter(temporary_path, generate_rows(0).schema) as writer:
            for table in tables:
                writer.write_table(table)
    else:
        temporary_path.mkdir(parents=True, exist_ok=True)
        write = pq.write_table if layout == "parquet" else pa.csv.write_csv
        for index, table in enumerate(tables):
            write(table, temporary_path / f"part-{index}.{layout}")
    return temporary_path.rename(path)


def iter_batches(path):
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.suffix == ".csv":
            yield from pa.csv.read_csv(file).to_batches(BATCH_ROWS)
        else:
            yield from pq.ParquetFile(file, pre_buffer=False).iter_batches(BATCH_ROWS)


def run_minibatch_kmeans(path, out):
    """Make one pass of `partial_fit` and one of `predict`, which writes `out` unless it is ""."""
    from sklearn.cluster import MiniBatchKMeans

    def to_matrix(batch):
        return np.asarray(batch.select(FEATURES).to_tensor(row_major=True))

    model, writer = MiniBatchKMeans(CLUSTER_COUNT, random_state=0), None
    for batch in iter_batches(Path(path)):
        model.partial_fit(to_matrix(batch))
    for batch in iter_batches(Path(path)):
        batch = batch.append_column("cluster", pa.array(model.predict(to_matrix(batch))))
        if out:
            writer = writer or pq.ParquetWriter(out, batch.schema)
            writer.write_batch(batch)
    if writer:
        writer.close()


def measure_command(arguments, directory):
    """Return the wall-clock seconds, CPU seconds and peak MB of a command."""
    # A small launcher, since a process inherits the peak memory of the one that starts it.
    launcher = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n"
        "usage = resource.getrusage(resource.RUSAGE_CHILDREN)\n"
        "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)"
    )
    start_time = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", launcher, sys.executable, *map(str, arguments)],
        cwd=directory,
        env=os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"},
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise SystemExit(result.stderr)
    return time.perf_counter() - start_time, *map(float, result.stdout.split())


def score_output(path):
    from sklearn.metrics import adjusted_rand_score

    table = ds.dataset(path).to_table(columns=["label", "cluster"])
    return adjusted_rand_score(table["label"].cast(pa.int64()), table["cluster"])


def compare_commands(path, directory):
    from harness import print_row

    out = Path(directory, "out.parquet")
    fit = ["-m", "partita", "fit", path, "--drop", "label"]
    peer = [Path(__file__).absolute(), "peer", path]
    for name, arguments in {
        "partita fit --out": [*fit, "--out", out],
        "partita fit -k 10 --no-track --out": [*fit, "-k", 10, "--no-track", "--out", out],
        "MiniBatchKMeans, with output": [*peer, out],
        "partita fit": fit,
        "partita fit -k 10 --no-track": [*fit, "-k", 10, "--no-track"],
        "MiniBatchKMeans": [*peer, ""],
    }.items():
        figures = measure_command(arguments, directory)
        print_row(path.name, name, *figures, f"{score_output(out):.4f}" if out.exists() else "")
        out.unlink(missing_ok=True)


def main():
    from harness import print_header

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory for the generated tables")
    layouts = ["parquet", "single", "csv"]
    parser.add_argument("--only", nargs="+", choices=layouts, default=layouts)
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000_000, 30_000_000])
    arguments = parser.parse_args()
    arguments.data.mkdir(parents=True, exist_ok=True)
    generate = partial(generate_table, arguments.data.absolute())
    print_header("Table", "Command", "Seconds", "CPU seconds", "Peak MB", "ARI")
    with tempfile.TemporaryDirectory(dir=arguments.data) as directory:
        # Compiles the kernels, and creates the MLflow store.
        measure_command(["-m", "partita", "fit", generate(1_000_000, "parquet")], directory)
        for layout in arguments.only:
            for row_count in arguments.rows[:1] if layout == "csv" else arguments.rows:
                compare_commands(generate(row_count, layout), Path(directory).absolute())


if __name__ == "__main__":
    run_minibatch_kmeans(*sys.argv[2:]) if sys.argv[1:2] == ["peer"] else main()
