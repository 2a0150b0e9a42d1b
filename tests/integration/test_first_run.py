"""The first run after installing, when no kernel is cached."""

import os
import re
import subprocess
import sys

import pexpect
import pytest

from partita import Objective
from partita_registry.registry import registry, resolve

pytestmark = pytest.mark.slow

KERNEL_LIST = registry.get_kernel_list(resolve(Objective, "clarity"))
FIT_SCRIPT = """
import sys
from numba.core import event
from partita.cli import main
from partita.fitting.precompilation import format_signature

sys.argv = ["partita", "fit", "--no-track", *sys.argv[1:]]
with event.install_recorder("numba:compile") as recorder, open("compiled.txt", "a") as file:
    try:
        main()
    finally:
        depth = 0
        for _, record in recorder.buffer:
            depth += 1 if record.is_start else -1
            if record.is_end and depth == 0:
                print(format_signature(record.data["dispatcher"], record.data["args"]), file=file)
"""


def read_listed_signatures():
    return [line for line in KERNEL_LIST.read_text().splitlines() if not line.startswith("#")]


def run_fit(cache_directory, *arguments, threads):
    """Return the process result, and the signatures that the main process compiled."""
    settings = {"NUMBA_CACHE_DIR": str(cache_directory), "OMP_NUM_THREADS": str(threads)}
    command = [sys.executable, "-c", FIT_SCRIPT, *arguments]
    output = subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)
    lines = (cache_directory.parent / "compiled.txt").read_text().splitlines()
    (cache_directory.parent / "compiled.txt").unlink()
    return output, [line for line in lines if line.startswith("partita_")]


def test_the_kernel_list_matches_a_default_fit_and_child_processes_compile_part_of_it(
    tmp_path, command
):
    command("generate", "-k", 4, "--dimensions", 14, "--size", 700, "--out", "table.csv")
    serial, compiled = run_fit(tmp_path / "serial", "table.csv", threads=1)
    compiled += run_fit(tmp_path / "serial", "iris", threads=1)[1]
    assert set(compiled) == set(read_listed_signatures()), "\n".join(
        ["The list should be:", *compiled]
    )

    parallel, compiled_by_parent = run_fit(tmp_path / "parallel", "table.csv", threads=2)
    assert parallel.stdout == serial.stdout
    assert parallel.stderr.count(b"Compiling") == 1
    assert compiled_by_parent[0] == read_listed_signatures()[0]
    assert len(list((tmp_path / "parallel").rglob("*.nbc"))) > len(compiled_by_parent)


def read_progress_display(tmp_path, threads):
    """Return each displayed count with its kernel name. The display refreshes at 10 Hz."""
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "OMP_NUM_THREADS": str(threads), "TERM": "xterm"}
    arguments = ["-m", "partita", "fit", "iris", "--no-track"]
    with pexpect.spawn(sys.executable, arguments, env=os.environ | settings, timeout=300) as shell:
        screen = shell.read().decode()
    assert re.search("Training.*3 clusters in 150 rows", screen, re.DOTALL)
    displayed = re.findall(
        rf"Compiling.*?kernel (\d+) of {len(read_listed_signatures())}: (\w+)", screen
    )
    return [(int(count), name) for count, name in dict.fromkeys(displayed)]


def test_a_terminal_counts_the_kernels_as_they_compile(tmp_path):
    displayed = read_progress_display(tmp_path, threads=1)
    assert displayed[0] == (1, "rescale")
    counts = [count for count, _ in displayed]
    assert counts == sorted(set(counts))  # Iris uses the kernels in another order than the list.
    assert 10 <= counts[-1] <= len(read_listed_signatures())


def test_the_count_is_monotonic_with_child_processes(tmp_path):
    """A child may finish some kernels before the run rrecordes its first."""
    displayed = read_progress_display(tmp_path, threads=2)
    assert displayed[0][1] == "rescale"
    counts = [count for count, _ in displayed]
    assert counts == sorted(counts)
    assert counts[0] < counts[-1] <= len(read_listed_signatures())
