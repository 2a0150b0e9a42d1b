"""Input that exceeds a limit is rejected with a clear message, in bounded memory and CPU time."""

import gzip
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from partita.storage.model_file import MAX_MODEL_BYTES
from partita.study.study_file import MAX_STUDY_RUNS
from partita.tables.reader.category_inference import MAX_CATEGORIES
from partita.tables.reader.column_values import MAX_TABLE_CELLS
from partita.tables.reader.delimited import MAX_LINE_LENGTH
from partita.tables.workbook_output import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, MAX_SHEET_TEXT
from partita_core import limits
from partita_registry.specs import MAX_SPEC_LENGTH
from support.paths import FIXTURES, ROOT
from support.tables import FAST_FIT_ARGUMENTS, save_file

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="The resource limits require Linux."
)

RESOURCE_LIMITED_SCRIPT = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from partita.cli import main
try:
    main()
finally:
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def run_with_resource_limits(*arguments):
    """Return the process result. The last token of its output is its peak memory in kB."""
    environment = {**os.environ, "OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def exceed_column_limit():
    return ["fit", save_file(("1.5," * 200_000 + "2\n") * 3), *FAST_FIT_ARGUMENTS]


def exceed_line_length_limit():
    return [
        "fit",
        save_file(gzip.compress(b"1" * 2**24) * 200, "table.csv.gz"),
        *FAST_FIT_ARGUMENTS,
    ]


def exceed_category_limit():
    rows = "".join(f"{i}.5,c{i}\n" for i in range(50_000))
    return ["fit", save_file("x,c\n" + rows), *FAST_FIT_ARGUMENTS, "--categorical", "c"]


def exceed_cell_limit_by_one_hot():
    rows = "".join(f"{i}.5,c{i % 1000}\n" for i in range(300_000))
    return ["fit", save_file("x,c\n" + rows), *FAST_FIT_ARGUMENTS, "--categorical", "c"]


def exceed_cell_limit_by_array():
    with Path("table.npy").open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**8, 16)}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(2 * 10**9)  # A sparse file, which uses no disk space.
    return ["fit", "table.npy", *FAST_FIT_ARGUMENTS, "--max-rows", "none"]


def exceed_cluster_limit():
    return ["fit", "iris", *FAST_FIT_ARGUMENTS, "-k", 100_000]


def exceed_weight_limit():
    return ["fit", "iris", *FAST_FIT_ARGUMENTS, "--architecture", "mlp(hidden=[4000, 4000, 4000])"]


def exceed_population_limit():
    components = [
        "--architecture",
        "mlp(hidden=[1000, 1000])",
        "--optimizer",
        "de(population=1000)",
    ]
    return ["fit", "iris", *FAST_FIT_ARGUMENTS, *components, "--start", "random", "--budget", 5000]


def exceed_spec_length_limit():
    return ["fit", "iris", *FAST_FIT_ARGUMENTS, "--optimizer", "de(" + "[" * 20_000]


def exceed_study_run_limit():
    text = 'name = "s"\ndatasets = ["iris"]\nobjectives = ["db", "sd", "dunn"]\nseeds = 90000\n'
    return ["run", save_file(text, "study.toml")]


def exceed_model_size_limit():
    with (
        zipfile.ZipFile("model", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("model.json", "w") as member,
    ):
        for _ in range(MAX_MODEL_BYTES // 2**20 + 1):
            member.write(b" " * 2**20)
    return ["predict", "model", "iris"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build_arguments", "limit"),
    [
        (exceed_column_limit, limits.MAX_COLUMNS),
        (exceed_line_length_limit, MAX_LINE_LENGTH),
        (exceed_category_limit, MAX_CATEGORIES),
        (exceed_cell_limit_by_one_hot, MAX_TABLE_CELLS),
        (exceed_cell_limit_by_array, MAX_TABLE_CELLS),
        (exceed_cluster_limit, limits.MAX_CLUSTERS),
        (exceed_weight_limit, limits.MAX_WEIGHTS),
        (exceed_population_limit, limits.MAX_POPULATION_WEIGHTS),
        (exceed_spec_length_limit, MAX_SPEC_LENGTH),
        (exceed_study_run_limit, MAX_STUDY_RUNS),
        (exceed_model_size_limit, MAX_MODEL_BYTES),
    ],
)
def test_input_over_a_limit_is_rejected(build_arguments, limit):
    result = run_with_resource_limits(*build_arguments())
    assert result.returncode == 2, result.stderr
    assert f"limit of {limit:,}" in result.stderr


@pytest.mark.slow
def test_predict_needs_no_more_memory_for_ten_times_the_rows():
    model = FIXTURES / "version_1_mlp.partita"
    peaks = []
    for rows in (1, 200_000, 2_000_000):  # The first run may have to compile.
        name = save_file("age,income,plan,remark\n" + f"30,2.5,basic,{'x' * 100}\n" * rows)
        result = run_with_resource_limits("predict", model, name, "--out", "out.csv")
        assert f"Labeled {rows:,} rows" in result.stderr
        peaks.append(int(result.stdout))
    assert peaks[2] < 1.15 * peaks[1]


def test_the_documented_limits_match_the_constants():
    page = (ROOT / "docs" / "models.md").read_text("utf-8")
    section = page.partition("## Limits")[2].partition("\n## ")[0]
    assert dict(re.findall(r"^\| (.+) \| (\d.*) \|$", section, re.MULTILINE)) == {
        description: "; ".join(f"{value:,}" for value in values)
        for description, *values in [
            ("Columns, also after one-hot encoding", limits.MAX_COLUMNS),
            ("Columns of a sparse matrix", limits.MAX_SPARSE_COLUMNS),
            ("Cells of a table in memory", MAX_TABLE_CELLS),
            ("Characters in a line", MAX_LINE_LENGTH),
            ("Categories in a column", MAX_CATEGORIES),
            ("Clusters", limits.MAX_CLUSTERS),
            ("Weights in a network", limits.MAX_WEIGHTS),
            ("Weights in a population", limits.MAX_POPULATION_WEIGHTS),
            ("Runs in a study", MAX_STUDY_RUNS),
            ("Characters in a spec", MAX_SPEC_LENGTH),
            ("A model's unpacked bytes", MAX_MODEL_BYTES),
            (
                "xlsx output: rows, columns, characters in a cell",
                MAX_SHEET_ROWS,
                MAX_SHEET_COLUMNS,
                MAX_SHEET_TEXT,
            ),
        ]
    }
