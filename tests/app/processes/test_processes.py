"""Child processes and their groups, tested with real processes."""

import os
import pickle
import re
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from partita.processes import child_groups
from partita.processes.child_process import ChildFailure, ChildProcess, ChildTimeout
from support.processes import has_exited, read_lines, start_process, wait_until, write_file

ALARM = "from partita.processes.child_process import set_alarm; set_alarm(0.05)\n"


@pytest.fixture
def child():
    with closing(ChildProcess()) as process:
        yield process


def test_large_messages_and_printing_do_not_corrupt_the_pipes(child):
    payload = os.urandom(3_000_000)
    assert child.call(print, "text") is None
    assert child.call(bytes, payload) == payload
    with pytest.raises(ChildFailure, match="EOFError"):
        child.call(pickle.loads, b"")
    assert child.call(abs, -1) == 1


def test_an_alarm_terminates_a_call_that_holds_the_gil_and_no_later_call(child):
    with pytest.raises(ChildTimeout) as timeout:
        child.call(exec, ALARM + "import re; re.search('(a+)+$', 'a' * 80 + 'b')", {})
    assert "in search" in timeout.value.details
    child.call(exec, ALARM, {})
    assert child.call(time.sleep, 0.1) is None


def test_an_exit_with_the_alarm_status_is_not_a_timeout(child):
    with pytest.raises(ChildFailure, match=re.escape("exited with status 1.")):
        child.call(os._exit, 1)


def test_a_child_imports_nothing_from_the_working_directory(child, monkeypatch):
    monkeypatch.setattr(sys, "path", [directory for directory in sys.path if directory])
    write_file("queue.py", "raise SystemExit(9)")
    assert child.call(abs, -1) == 1


@pytest.mark.parametrize(
    "statement",
    [
        "print(os.getpid(), flush=True); time.sleep(600)",
        # PyDLL holds the GIL from before the output until the C call returns.
        "c = ctypes.PyDLL(None); c.system(b'echo $PPID; sleep 600')",
        "os.system('echo $$; exec sleep 600')",
    ],
    ids=["sleeping", "holding_the_gil", "grandchild"],
)
def test_a_busy_child_exits_when_its_parent_is_killed(statement):
    script = f"""
        from partita.processes.child_process import ChildProcess
        code = "import ctypes, os, time; {statement}"
        ChildProcess().call(exec, code)
    """
    with start_process([sys.executable, write_file("parent.py", script)], "log") as parent:
        orphan = psutil.Process(int(wait_until(lambda: read_lines("log"))[0]))
        parent.send_signal(signal.SIGKILL)
        wait_until(lambda: has_exited(orphan))


def test_a_child_outlives_the_thread_that_started_it(child):
    with ThreadPoolExecutor() as threads:
        process_id = threads.submit(child.call, os.getpid).result()
    assert child.call(os.getpid) == process_id


def test_a_group_reuses_idle_children_and_starts_none_once_stopped(tmp_path):
    group = str(tmp_path)
    with child_groups.acquire_child(group) as first, child_groups.acquire_child(group) as unstarted:
        assert first is not unstarted
    with child_groups.acquire_child(group) as reused, ThreadPoolExecutor() as threads:
        assert reused is first
        busy = threads.submit(
            first.call, exec, "import time; open('started', 'w'); time.sleep(600)"
        )
        wait_until(Path("started").exists)
        child_groups.stop_group(group)
        assert "signal 9" in str(busy.exception())
    with pytest.raises(ChildFailure, match="stopped"):
        unstarted.call(abs, -1)
    with pytest.raises(ChildFailure, match="stopped"), child_groups.acquire_child(group):
        pass
