"""The progress display of `partita fit`."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as rich

from partita.fitting.precompilation import monitor_compilation
from partita.terminal.console import make_console
from partita_core.evaluation import HistoryPoint
from partita_core.evidence import StatusCallback
from partita_core.training import ProgressCallback


@contextmanager
def show_compilation_progress(*, persistent: bool = False) -> Iterator[rich.Progress]:
    """Yield a progress display with a task for the kernel that is compiling, if any.

    A `persistent` display remains after the context, and is also written to a non-terminal.
    """
    columns = [
        rich.TextColumn("{task.fields[stage]}"),
        rich.BarColumn(30),
        rich.TextColumn("{task.description}", markup=False),
        rich.TimeElapsedColumn(),
    ]
    console = make_console(stderr=True)
    is_disabled = not (persistent or console.is_interactive)
    bar = rich.Progress(
        *columns,
        console=console,
        redirect_stdout=False,
        transient=not persistent,
        disable=is_disabled,
    )
    task = bar.add_task("", total=None, visible=False, stage="Compiling")

    def update_compilation(kernel: str | None, count: tuple[int, int] | None) -> None:
        text = f"kernel {count[0] + 1} of {count[1]}: {kernel}" if count else kernel
        completed, bar.tasks[task].total = count or (0, None)
        bar.update(task, completed=completed, description=text, visible=kernel is not None)

    with monitor_compilation(update_compilation):
        if is_disabled:  # Rich would print an empty line.
            yield bar
        else:
            with bar:
                yield bar


@contextmanager
def show_training_progress(
    objective: str, budget: int
) -> Iterator[tuple[ProgressCallback, StatusCallback]]:
    """Yield the callbacks that display the progress of training and of k selection."""
    with show_compilation_progress(persistent=True) as bar:
        selection_task = bar.add_task("", total=None, visible=False, stage="Choosing k")
        training_task = bar.add_task("initializing the network", total=None, stage="Starting")

        def update_status(text: str) -> None:
            bar.update(selection_task, description=text, visible=True)
            bar.update(training_task, visible=False)

        def update_training(point: HistoryPoint) -> None:
            text = f"{point.evaluations:,} evaluations {objective} {point.score:.4g}"
            bar.update(selection_task, total=1, completed=1)
            bar.update(training_task, stage="Training", description=text, visible=True)
            bar.update(training_task, total=budget, completed=point.evaluations)

        try:
            yield update_training, update_status
        finally:  # Show an early-stopped run as complete, and hide a run that never started.
            evaluation_count = bar.tasks[training_task].completed
            bar.update(training_task, total=evaluation_count, visible=evaluation_count > 0)
