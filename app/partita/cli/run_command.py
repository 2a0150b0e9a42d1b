"""`partita run`: runs a study."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from partita.cli.options import PluginFiles, SchedulerAddress
from partita.cli.report_command import publish_report
from partita.storage.outputs import STANDARD_STREAM, check_outputs
from partita.terminal.console import print_message
lazy from partita.cli.run_summary import print_leaderboard, write_table
lazy from partita.report import Report
lazy from partita.study.study import Study
lazy from partita.tables.file_listing import check_outputs_outside

JobCount = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Parallel runs. By default one per core.")
]


def run_study(
    file: Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The study file.")],
    jobs: JobCount = None,
    scheduler: SchedulerAddress = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write a row per run. - prints them.")
    ] = None,
    plugin: PluginFiles = None,
    report: Annotated[bool, typer.Option(help="Write STUDY-report.html at the end.")] = True,
) -> None:
    """Run a grid of combinations and rank them. Run it again to resume.

    Exits with 1 if any run failed.
    """
    study = Study.from_file(file, plugins=plugin or [])
    check_outputs(out, inputs=[file, *study.plan.files])
    for path in study.plan.files:
        check_outputs_outside(str(path), out)
    with explain_interruption():
        table = study.run(jobs=jobs, scheduler=scheduler)
    if out:
        write_table(table, out)
    if str(out) != STANDARD_STREAM:
        print_leaderboard(study.leaderboard(), table, study.stored.rank_by)
    print_message("\n`partita ui` shows the runs in MLflow.")
    if report:
        print_message(f"Report: {publish_report(Report(study.stored))}")
    if failed_count := (table["status"] != "finished").sum():
        print_message(
            f"{failed_count} of {len(table)} runs failed. Rerun the command to retry them."
        )
        raise typer.Exit(1)


@contextmanager
def explain_interruption() -> Iterator[None]:
    """Print how to resume if the block is interrupted with Ctrl-C."""
    try:
        yield
    except KeyboardInterrupt:
        print_message("Stopped. Finished runs are kept. Rerun the command to resume.")
        raise
