"""Calls functions in a child Python process, and reports its timeouts and crashes as exceptions.

The pools of `multiprocessing`, loky (3.7) and Pebble (5.2) are unsuitable:

- None can start inside a Dask worker, which is a daemon process.
- Their workers outlive a parent that is killed.
- Pebble's timeout cannot be paused while kernels compile, and loky has no timeout.
- Pebble and `multiprocessing` rerun a script that has no main guard. loky's workers crash if the
  working directory has a `random.py`, and report their exit status only in a message.
"""

import faulthandler
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any
lazy import fcntl  # Unavailable on Windows.

_IDLE_TIMEOUT_SECONDS = 600  # An unused child on a long-lived worker then exits.
_TRUNCATION_ERRORS = (EOFError, pickle.UnpicklingError)

_reply_pipe: IO[bytes] | None = None


class ChildFailure(Exception):
    """The function raised, or the process exited. `details` holds the traceback."""

    def __init__(self, reason: str, details: str = "") -> None:
        super().__init__(reason)
        self.details = details


class ChildTimeout(ChildFailure):
    """The alarm that the function set with `set_alarm` expired."""


class ChildProcess:
    """A process that starts on first use, restarts after a crash and exits with its parent."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = dict(environment or {})
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed, self._lock = False, threading.Lock()
        self._parent_pipe: IO[bytes] | None = None

    def call[ResultT](self, function: Callable[..., ResultT], *arguments: Any) -> ResultT:
        """Return `function(*arguments)`, evaluated in the child. Not thread-safe."""
        process: Any = self._ensure_started()
        with suppress(OSError):  # If the child has exited, reading the reply reports it.
            _send_message(process.stdin, pickle.dumps((function, arguments)))
        if process.stdout.peek()[:1] not in (pickle.PROTO, b""):  # Only the alarm writes text.
            stack = process.stdout.read().decode(errors="replace")
            process.wait()
            raise ChildTimeout("The call exceeded its time limit.", stack)
        try:
            reply = pickle.load(process.stdout)
        except _TRUNCATION_ERRORS:
            raise ChildFailure(
                f"The child process {_describe_exit_status(process.wait())}."
            ) from None
        result: ResultT
        result, failure = pickle.loads(reply)
        if failure:
            raise ChildFailure(*failure)
        return result

    def close(self) -> None:
        """Kill the child. The call in progress and all later calls raise `ChildFailure`."""
        with self._lock:
            self._is_closed = True
        if self._parent_pipe:
            self._parent_pipe.close()
        if self._process:
            self._process.kill()
            self._process.wait()

    def _ensure_started(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_closed:
                raise ChildFailure("The child process was stopped.")
            if self._process is None or self._process.poll() is not None:
                search_path = os.pathsep.join(map(os.path.abspath, sys.path))
                if self._parent_pipe:
                    self._parent_pipe.close()
                read_end, write_end = os.pipe()
                self._parent_pipe = os.fdopen(write_end, "wb")
                with os.fdopen(read_end, "rb"):
                    self._process = subprocess.Popen(
                        [
                            sys.executable,
                            "-P",
                            "-c",
                            f"import {__name__} as child; child.serve_requests()",
                        ],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        env={**os.environ, "PYTHONPATH": search_path, **self._environment},
                        start_new_session=True,  # Only the parent receives Ctrl-C.
                        pass_fds=[read_end] if sys.platform == "linux" else [],
                    )
                    _kill_group_on_close(read_end, self._process.pid)
            return self._process


def _kill_group_on_close(read_end: int, process_group: int) -> None:
    """Have Linux send SIGKILL to `process_group` when the pipe's write end is closed.

    That includes the parent's death, and needs no Python code in a child whose C call holds the
    GIL. PR_SET_PDEATHSIG would also fire when the thread that started the child exits.
    """
    if sys.platform == "linux":
        fcntl.fcntl(read_end, fcntl.F_SETOWN, -process_group)
        fcntl.fcntl(read_end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(read_end, fcntl.F_SETFL, os.O_ASYNC)


def set_alarm(seconds: float | None) -> None:
    """Terminate this child after `seconds`, even inside compiled code. None cancels the alarm."""
    faulthandler.cancel_dump_traceback_later()
    if seconds is not None and _reply_pipe is not None:
        faulthandler.dump_traceback_later(max(seconds, 1e-3), file=_reply_pipe, exit=True)


def serve_requests() -> None:
    """Run the child's request loop until the parent exits or the idle timeout expires."""
    global _reply_pipe
    # Use duplicates of the pipes, so that the function's own I/O cannot corrupt the protocol.
    request_pipe, _reply_pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_requests() -> None:
        with suppress(*_TRUNCATION_ERRORS):
            while True:
                requests.put(pickle.load(request_pipe))
        os._exit(0)  # The parent has exited.

    threading.Thread(target=read_requests, daemon=True).start()
    with suppress(queue.Empty, BrokenPipeError):
        while True:
            _send_message(_reply_pipe, _handle_request(requests.get(timeout=_IDLE_TIMEOUT_SECONDS)))
    os._exit(0)


def _handle_request(request: bytes) -> bytes:
    try:
        function, arguments = pickle.loads(request)
        return pickle.dumps((function(*arguments), None))
    except BaseException as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        return pickle.dumps((None, (reason, traceback.format_exc())))
    finally:
        set_alarm(None)
        sys.stdout.flush()


def _send_message(pipe: IO[bytes], message: bytes) -> None:
    """Pickle `message` again, so that an invalid payload cannot desynchronize the pipe."""
    pickle.dump(message, pipe)
    pipe.flush()


def _describe_exit_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
