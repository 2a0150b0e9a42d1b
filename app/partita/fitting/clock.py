"""A clock that pauses while Numba compiles or loads a kernel.

Otherwise the first run in a process would appear slow, and could exceed its time limit.
"""

import threading
import time
from typing import Any

from numba.core import event

from partita.processes.child_process import set_alarm


class _ExecutionClock(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self._depth, self._paused_at, self._paused_seconds = 0, 0.0, 0.0
        self._deadline: float | None = None
        self._lock = threading.RLock()  # Every thread that waits for a kernel emits events.

    def now(self) -> float:
        """Return a monotonic time in seconds that excludes compilation."""
        with self._lock:
            return (self._paused_at if self._depth else time.perf_counter()) - self._paused_seconds

    def set_timeout(self, seconds: float | None) -> None:
        """Terminate this child process after `seconds` on this clock. None cancels the timeout."""
        self._deadline = None if seconds is None else self.now() + seconds
        set_alarm(seconds)

    def on_start(self, _: Any) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._paused_at = time.perf_counter()
                if self._deadline is not None:
                    set_alarm(None)

    def on_end(self, _: Any) -> None:
        with self._lock:
            if self._depth == 0:  # Another thread was compiling before this clock existed.
                return
            self._depth -= 1
            if self._depth == 0:
                self._paused_seconds += time.perf_counter() - self._paused_at
                if self._deadline is not None:
                    set_alarm(self._deadline - self.now())


clock = _ExecutionClock()
event.register("numba:compiler_lock", clock)
