"""The `generated` dataset and the command `partita generate`."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from deap import benchmarks
from scipy.spatial.distance import cdist, pdist
from scipy.stats import ks_2samp

from partita import InputError
from partita_plugins.datasets.generated import FUNCTIONS
from partita_registry.registry import registry


def load_generated(**options):
    return registry.build("dataset", "generated", options).load()


def run_generate(*arguments):
    command = [sys.executable, "-m", "partita", "generate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "reference", "shift"),
    [
        ("parabola", benchmarks.sphere, 0),
        ("rastrigin", benchmarks.rastrigin, 0),
        ("schwefel", benchmarks.schwefel, 418.9828872724339),
        ("griewangk", benchmarks.griewank, 0),
        ("ackley", benchmarks.ackley, 0),
    ],
)
def test_functions_match_deap(name, reference, shift):
    low, high, apply = FUNCTIONS[name]
    points = np.linspace(low, high, 41)
    assert apply(points) + shift == pytest.approx([reference([x])[0] for x in points], abs=1e-9)


@pytest.mark.parametrize(
    ("name", "minimum"), [("michalewicz", -0.8013), ("drop_wave", -1), ("shubert", -14.5080)]
)
def test_functions_reach_their_known_minima(name, minimum):
    low, high, apply = FUNCTIONS[name]
    assert apply(np.linspace(low, high, 200_001)).min() == pytest.approx(minimum, abs=1e-4)


def test_each_column_of_a_cluster_is_one_function_on_its_domain():
    table = load_generated(seed=1, k=6, dimensions=8, size=2_000)
    references = {n: f.apply(np.linspace(f.low, f.high, 5_001)) for n, f in FUNCTIONS.items()}
    used = set()
    for cluster in range(6):
        for column in table.X[table.labels == cluster].T:
            distances = {
                n: ks_2samp(column, r, method="asymp").statistic for n, r in references.items()
            }
            assert min(distances.values()) < 0.05
            used.add(min(distances, key=distances.get))
    assert used == set(FUNCTIONS)


def test_a_reservoir_spans_k_from_2_to_20_and_is_repeatable():
    tables = [load_generated(seed=seed) for seed in range(150)]
    assert {table.k for table in tables} == set(range(2, 21))
    assert all(table.k == len(set(table.labels)) for table in tables)
    assert len({table.X.tobytes() for table in tables}) == 150
    assert np.array_equal(load_generated(seed=7).X, tables[7].X)


def test_sizes_and_dimensions_match_the_options():
    table = load_generated(dimensions=1, size=[1, 5, 300], separation=1)
    assert (table.X.shape, table.k) == ((306, 1), 3)
    assert np.bincount(table.labels).tolist() == [1, 5, 300]
    assert np.isfinite(table.X).all()


@pytest.mark.parametrize("seed", range(6))
def test_separation_of_two_makes_every_gap_wider_than_every_cluster(seed):
    def compute_separation_ratio(table):
        groups = [table.X[table.labels == c] for c in range(table.k)]
        gap = min(cdist(a, b).min() for i, a in enumerate(groups) for b in groups[:i])
        return gap / max(pdist(group).max() for group in groups)

    assert (
        compute_separation_ratio(load_generated(seed=seed, separation=2))
        >= 1
        > compute_separation_ratio(load_generated(seed=seed))
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": 1}, "k=1"),
        ({"k": 3, "size": [5, 5]}, "size lists 2"),
        ({"size": 0}, "size=0"),
        ({"size": 10**9}, "limit"),
    ],
)
def test_invalid_options_are_rejected(options, cause):
    with pytest.raises(InputError, match=cause):
        load_generated(**options)


def test_the_command_writes_the_datasets_exact_rows(tmp_path):
    printed = run_generate("--size", "4,6", "--dimensions", 3, "--seed", 5).stdout
    frame = pd.read_csv(io.StringIO(printed), engine="pyarrow")
    assert np.array_equal(frame.iloc[:, :3], load_generated(seed=5, size=[4, 6], dimensions=3).X)
    assert frame["label"].tolist() == [0] * 4 + [1] * 6

    assert run_generate("--seed", 3, "--count", 2, "--out", tmp_path / "new").returncode == 0
    files = sorted((tmp_path / "new").iterdir())
    assert [file.name for file in files] == ["generated-3.csv", "generated-4.csv"]
    assert pd.read_csv(files[1]).iloc[:, :-1].to_numpy() == pytest.approx(load_generated(seed=4).X)


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--count", 2], "--out"), (["--size", "many"], "whole numbers")]
)
def test_the_command_reports_invalid_arguments(arguments, cause):
    result = run_generate(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
