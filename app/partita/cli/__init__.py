"""The `partita` command. Its modules import heavy libraries lazily, so `--help` is fast."""

import atexit
import errno
import gc
import os
import sys
from contextlib import suppress

import typer

from partita.cli import (
    benchmark_command,
    check_command,
    export_command,
    fit_command,
    generate_command,
    package_command,
    plugins_command,
    predict_command,
    report_command,
    run_command,
    score_command,
    tune_command,
    ui_command,
)
from partita.storage.outputs import exit_on_signals
from partita.terminal.console import install_warning_printer
from partita.terminal.streams import escape_standard_streams
from partita_core.errors import InputError, MissingExtraError
from partita_numerics.errors import JitDisabledError

_DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

app = typer.Typer(
    help="Train neural networks to cluster rows, and compare the runs in MLflow.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("fit")(fit_command.fit_table)
app.command("predict")(predict_command.predict_labels)
app.command("package")(package_command.package_stored_model)
app.command("export")(export_command.export_model)
app.command("run")(run_command.run_study)
app.command("benchmark")(benchmark_command.run_benchmark)
app.command("report")(report_command.write_study_report)
app.command("ui")(ui_command.start_ui)
app.command("score")(score_command.score_table)
app.command("plugins")(plugins_command.list_components)
app.command("check")(check_command.check_component)
app.command("generate")(generate_command.generate_datasets)
app.command("tune")(tune_command.tune_optimizer)


def _freeze_objects() -> None:
    # Triton, which sentence-transformers imports, would report frozen objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    """Run the command line. Invalid input and a full disk give a message and exit status 2."""
    # The libraries allocate about a million long-lived objects. Garbage collection passes over
    # them, including the one at exit, would take a fifth of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(_freeze_objects)
    install_warning_printer()
    with escape_standard_streams():
        try:
            with exit_on_signals():  # So that temporary copies of the rows are removed.
                app(prog_name="partita")
        except (InputError, JitDisabledError, MissingExtraError) as error:
            _exit_with_error(str(error))
        except OSError as error:
            if error.errno not in _DISK_FULL_ERRORS:
                raise
            _exit_with_error(f"Cannot write {error.filename or 'the output'}: {error.strerror}.")


def _exit_with_error(message: str) -> None:
    with suppress(OSError):  # Standard error may be redirected to the full disk.
        print(f"Error: {message}", file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python would flush again at exit, and change the exit status to 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(2)
