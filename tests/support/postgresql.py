"""A PostgreSQL server for one test module."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.processes import TIMEOUT_SECONDS, find_free_port, start_process, wait_until, write_file


@pytest.fixture(scope="module")
def postgresql():
    initdb_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [
        shutil.which("initdb")
    ]
    assert initdb_paths[-1], "Install PostgreSQL, as .ci/run does."
    bin_directory, port = Path(initdb_paths[-1]).parent, str(find_free_port())
    owner = {"user": "postgres"} if os.getuid() == 0 else {}  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as directory:
        if owner:
            shutil.chown(directory, **owner)
        data, password = f"{directory}/data", write_file(f"{directory}/password", "secret")
        init_command = [
            bin_directory / "initdb",
            data,
            "-U",
            "me",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
        ]
        init_command += ["--pwfile", password, "--no-locale", "--no-sync"]
        subprocess.run(init_command, check=True, cwd=directory, **owner)
        server_command = [
            bin_directory / "postgres",
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            "",
            "-F",
        ]
        with start_process(
            server_command, log := Path(directory, "log"), cwd=directory, **owner
        ) as database:
            wait_until(lambda: "ready to accept" in log.read_text() or database.poll() is not None)
            assert database.poll() is None, log.read_text()
            yield f"postgresql://me:secret@127.0.0.1:{port}/postgres"
            database.send_signal(signal.SIGINT)
            database.wait(TIMEOUT_SECONDS)
