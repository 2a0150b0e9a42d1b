"""Run time of every component and interface, on small, large and high-dimensional tables."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import partita
from harness import (
    build_parser,
    make_scaled_blobs,
    measure_seconds,
    print_header,
    print_row,
    run_sections,
)
from partita_registry.registry import registry

SHAPES = [(200, 2, 2), (20_000, 16, 10), (2_000, 784, 10), (5_000, 8, 50)]
TITLES = [f"{rows:,} × {columns}, k {k}" for rows, columns, k in SHAPES]
PARTITA_COMMAND = [sys.executable, "-m", "partita"]
SEARCH_SETTINGS = {"objective": "db", "optimizer": "de", "architecture": "mlp", "start": "random"}
SEARCH_SETTINGS |= {"budget": 1_000, "patience": None, "random_state": 0}


def list_component_names(kind):
    return [entry.component_class.name for entry in registry.list_entries(kind)]


def make_spec(name):
    return f"{name}(terms=['entropy', 'ncut'])" if name in ("sum", "pareto") else name


def measure_components(directory):
    """Milliseconds for a whole fit of 1,000 evaluations: db, de and mlp, varying one component."""
    tables = [(make_scaled_blobs(*shape)[0], shape[2]) for shape in SHAPES]
    print_header("Component", *TITLES)
    changes = [
        {kind: make_spec(name)}
        for kind in list(SEARCH_SETTINGS)[:3]
        for name in list_component_names(kind)
    ]
    changes += [{"objective": name, "optimizer": "gd"} for name in ("entropy", "sd", "clarity")]
    for change in changes:
        models = [(partita.NeuralClustering(k, **SEARCH_SETTINGS | change), X) for X, k in tables]
        models[0][0].fit(models[0][1])
        values = [1e3 * measure_seconds(model.fit, X, timeout=0.5) for model, X in models]
        print_row(", ".join(change.values()), *values)


def measure_interfaces(directory):
    """Seconds for the default method, and for one db score, through each interface."""
    print_header(
        "Table",
        "`fit`",
        "`predict`",
        "`partita.score`",
        "`partita fit`",
        "with tracking",
        "`partita predict`",
        "`partita run`, 4 seeds",
    )
    for rows, columns, k in [*SHAPES, (1_000_000, 16, 10)]:
        X, classes = make_scaled_blobs(rows, columns, k)
        model = partita.NeuralClustering(k, random_state=0)
        values = [measure_seconds(model.fit, X), measure_seconds(model.predict, X)]
        values.append(measure_seconds(partita.score, "db", X, classes))
        with tempfile.TemporaryDirectory() as work_directory:
            pd.DataFrame(X).add_prefix("x").to_csv(
                Path(work_directory, "t.csv"), index=False, float_format="%.5f"
            )
            study = f'name = "s"\ndatasets = [{{ path = "t.csv", k = {k} }}]\nstarts = ["auto"]\n'
            Path(work_directory, "s.toml").write_text(study + 'patience = "auto"\nseeds = 4\n')
            fit = ["fit", "t.csv", "-k", str(k), "--save", "m.partita"]
            for arguments, repeat in [
                ([*fit, "--no-track"], 2),
                (fit, 2),
                (["predict", "m.partita", "t.csv", "--out", "out.csv"], 1),
                (["run", "s.toml"], 1),
            ]:
                values.append(
                    min(
                        time_process([*PARTITA_COMMAND, *arguments], work_directory)
                        for _ in range(repeat)
                    )
                )
        print_row(f"{rows:,} × {columns}, k {k}", *values)


def measure_features(directory):
    """Seconds for variants of the default fit, and for the operations on a fitted model."""
    shapes, columns = [(200, 2, 2), (20_000, 16, 10), (2_000, 784, 10), (200_000, 16, 10)], []
    for shape in shapes:
        with tempfile.TemporaryDirectory() as work_directory:
            columns.append(
                measure_feature_seconds(
                    make_scaled_blobs(*shape)[0], shape[2], Path(work_directory)
                )
            )
    print_header("Feature", *(f"{rows:,} × {width}, k {k}" for rows, width, k in shapes))
    for name in columns[0]:
        print_row(name, *(column[name] for column in columns))


def measure_feature_seconds(X, k, work_directory):
    def fit_model(n_clusters=k, **settings):
        return partita.NeuralClustering(n_clusters, **{"random_state": 0} | settings).fit(X)

    def make_command(text):
        return lambda: time_process([*PARTITA_COMMAND, *text.split()], work_directory)

    model, saved = fit_model(), work_directory / "m.partita"
    table = pd.DataFrame(X).add_prefix("x")
    table.to_csv(work_directory / "t.csv", index=False, float_format="%.5f")
    fit_arguments = f"fit t.csv -k {k} --no-track --save t.partita"
    features = {
        "`fit_model`": fit_model,
        "`fit_model`, k chosen": lambda: fit_model("auto"),
        "`fit_model`, k chosen by `ch` from 2 to 5": lambda: fit_model("2..5", choose_by="ch"),
        "`fit_model`, a front of `db` and `ch`": lambda: fit_model(
            **SEARCH_SETTINGS | {"objective": ["db", "ch"], "optimizer": "nsga2"}
        ),
        "`transform`": lambda: model.transform(X),
        "`score`": lambda: model.score(X),
        "`score_samples`": lambda: model.score_samples(X),
        "`explain`, without stability": lambda: model.explain(X, resamples=0),
        "`save` and `load`": lambda: (model.save(saved), partita.load(saved)),
        "`partita fit`": make_command(fit_arguments),
        "with `--report`, without stability": make_command(
            f"{fit_arguments} --report r.html --resamples 0"
        ),
        "`partita predict --details`": make_command(
            "predict t.partita t.csv --details --out o.csv"
        ),
    }
    return {name: measure_seconds(call, repeat=2) for name, call in features.items()}


def time_process(command, directory=None, **environment):
    start_time = time.perf_counter()
    subprocess.run(
        command, cwd=directory, env=os.environ | environment, check=True, capture_output=True
    )
    return time.perf_counter() - start_time


SCALING_SCRIPT = """
import sys, time, partita
from harness import get_peak_megabytes, make_scaled_blobs
objective, optimizer, start, rows, columns = sys.argv[1:]
model = partita.NeuralClustering(5, objective=objective, optimizer=optimizer, start=start,
                                 budget=500, patience=None, random_state=0)
X = make_scaled_blobs(int(rows), int(columns), 5)[0]
model.fit(X[:500])
start_time = time.perf_counter()
model.fit(X)
print(time.perf_counter() - start_time, get_peak_megabytes())
"""


def measure_row_scaling(directory):
    """From 10,000 to 100,000 rows: 500 evaluations, in a new process whose peak memory is shown."""
    print_header(
        "Method", "Columns", "Time ratio", "Seconds at 100,000", "MB at 10,000", "MB at 100,000"
    )
    methods = [(name, "de", "random") for name in ("db", "sd", "ch", "s_dbw", "dunn", "ncut")]
    for method in [*methods, ("entropy", "gd", "random"), ("clarity", "gd", "auto")]:
        for columns in (3, 16) if method[0] in ("dunn", "ncut") else (16,):
            results = []
            for rows in (10_000, 100_000):
                command = [sys.executable, "-c", SCALING_SCRIPT, *method, str(rows), str(columns)]
                output = subprocess.check_output(command, cwd=Path(__file__).parent)
                results.append([float(value) for value in output.split()])
            (small, small_memory), (large, large_memory) = results
            print_row(
                ", ".join(method[:2]), columns, large / small, large, small_memory, large_memory
            )


def measure_startup(directory):
    """The fastest of 7 runs of each command, with bytecode and kernels cached."""

    def time_fastest(*command):
        return min(time_process(command) for _ in range(7))

    X = registry.resolve("dataset", "iris").load().X
    fit_seconds = measure_seconds(partita.NeuralClustering(3, random_state=0).fit, X)
    numpy, sklearn = (
        time_fastest(sys.executable, "-c", f"import {m}") for m in ("numpy", "sklearn.cluster")
    )
    fit = [*PARTITA_COMMAND, "fit", "iris", "-k", "3", "--no-track"]
    print_header("Command", "Seconds", "Ratio")
    print_row(
        "`partita --help`",
        seconds := time_fastest(*PARTITA_COMMAND, "--help"),
        f"{seconds / numpy:.2f} × `import numpy`",
    )
    print_row(
        "`partita fit iris -k 3 --no-track`",
        seconds := time_fastest(*fit),
        f"{(seconds - fit_seconds) / sklearn:.2f} × `import sklearn.cluster`, plus the fit",
    )
    with tempfile.TemporaryDirectory() as empty:
        print_row("The same, compiling its kernels", time_process(fit, NUMBA_CACHE_DIR=empty), "")


SECTIONS = [
    measure_components,
    measure_interfaces,
    measure_features,
    measure_row_scaling,
    measure_startup,
]

if __name__ == "__main__":
    run_sections(build_parser(__doc__), SECTIONS)
