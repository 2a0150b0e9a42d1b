"""Shows the progress of jobs: a bar on a terminal, and periodic log lines otherwise."""

import time
from datetime import timedelta

from rich import progress

from partita.terminal.console import make_console

_LOG_INTERVAL_SECONDS = 10


class ProgressDisplay:
    def __init__(self, quiet: bool) -> None:
        self._console = make_console(stderr=True)
        self._console.quiet = quiet
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[time_left]}"),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=quiet or not (self._console.is_terminal or self._console.is_jupyter),
        )

    def log_message(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def start(self, title: str, total: int) -> None:
        self._title, self._finished_count, self._job_count = title, 0, total
        self._total_seconds, self._last_log_time = 0.0, time.monotonic()
        self._task = self._bar.add_task(title, total=total, time_left="")
        self._bar.start()

    def advance(self, seconds: float, worker_count: int) -> None:
        """Count a finished job. The estimate uses job times, which exclude compilation."""
        self._finished_count += 1
        self._total_seconds += seconds
        pending_count = self._job_count - self._finished_count
        jobs_per_worker = pending_count / max(min(worker_count, pending_count), 1)
        mean_seconds = self._total_seconds / self._finished_count
        time_left = f"{timedelta(seconds=round(jobs_per_worker * mean_seconds))} left"
        self._bar.update(self._task, advance=1, time_left=time_left)
        now = time.monotonic()
        if self._bar.disable and now - self._last_log_time > _LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            self.log_message(f"{self._title} {self._finished_count}/{self._job_count}, {time_left}")

    def stop(self) -> None:
        if not self._bar.disable:
            self._bar.stop()
        self._bar.remove_task(self._task)
