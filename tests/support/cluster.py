"""A real Dask scheduler with two workers, as the fixture `cluster`."""

import subprocess
import sys
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from support.processes import find_free_port, start_process, wait_until

DASK = [sys.executable, "-P", "-m", "dask"]
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster(NamedTuple):
    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@pytest.fixture
def cluster(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("cluster"), find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start_dask(name, *arguments):
            command = [*DASK, *arguments, *ON_LOOPBACK]
            return stack.enter_context(
                start_process(command, directory / f"{name}.log", cwd=directory)
            )

        scheduler = start_dask("scheduler", "scheduler", "--port", str(port))
        # A worker with a nanny is a daemon process. One without is not restarted when it is killed.
        workers = [
            start_dask(nanny, "worker", address, "--nthreads", "1", nanny)
            for nanny in ("--no-nanny", "--nanny")
        ]
        wait_until(lambda: (directory / "scheduler.log").read_text().count("Register worker") == 2)
        yield Cluster(address, scheduler, workers)
