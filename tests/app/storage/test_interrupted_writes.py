"""Cleanup of temporary files when a process receives a signal."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from partita.storage.outputs import write_atomically
from support.processes import PARTITA_COMMAND, TIMEOUT_SECONDS, start_process, wait_until

WRITER_SCRIPT = """
import time
from partita.storage.outputs import write_atomically
with write_atomically("out/rows.csv") as temporary_path:
    temporary_path.write_text("half")
    print("writing", flush=True)
    time.sleep(1_000)
"""


def interrupt_write(signal_number):
    Path("out").mkdir()
    Path("out/rows.csv").write_text("old")
    with start_process([sys.executable, "-c", WRITER_SCRIPT], "log") as writer:
        wait_until(lambda: "writing" in Path("log").read_text())
        with write_atomically("out/rows.csv") as temporary_path:
            temporary_path.write_text("old")
        assert len(list(Path("out").iterdir())) == 2  # The live writer's file is kept.
        writer.send_signal(signal_number)
        return writer.wait(TIMEOUT_SECONDS)


def read_output_files():
    return {path.name: path.read_text() for path in Path("out").iterdir()}


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_temporary_file(signal_number):
    assert interrupt_write(signal_number) == 128 + signal_number
    assert read_output_files() == {"rows.csv": "old"}


def test_the_next_write_removes_the_temporary_file_of_a_killed_process():
    interrupt_write(signal.SIGKILL)
    with write_atomically("out/rows.csv") as temporary_path:
        temporary_path.write_text("new")
    assert read_output_files() == {"rows.csv": "new"}
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_terminated_command_removes_its_copy_of_piped_rows():
    Path("out").mkdir()
    environment = {**os.environ, "TMPDIR": str(Path("out").absolute())}
    with start_process(
        [*PARTITA_COMMAND, "fit", "-"], "log", stdin=subprocess.PIPE, env=environment
    ) as fit:
        fit.stdin.write(b"a,b\n" + b"1,2\n" * 100_000)
        fit.stdin.flush()
        wait_until(lambda: any(read_output_files().values()))
        fit.terminate()
        fit.stdin.close()
        assert fit.wait(TIMEOUT_SECONDS) == 128 + signal.SIGTERM
    assert not read_output_files()
