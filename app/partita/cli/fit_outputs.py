"""The outputs of `partita fit`: its files, its summary and its MLflow runs."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from partita.cli import fit_summary
from partita.cli.fit_progress import show_compilation_progress
from partita.fit_workflow import FitWorkflow
from partita.fitting.single_run import RunResult
from partita.fitting.weighted_fit import get_source_labels
from partita.model_sources import is_model
from partita.storage.outputs import check_outputs
from partita.tables import check_dataset_outputs, check_table_output, get_input_path, write_labeled
from partita.tables.datasets.file import File
from partita.tables.sampling.loading import SampledTable, count_source_rows
from partita.terminal.console import print_message
from partita_core.dataset import Dataset, Table
from partita_core.errors import InputError
from partita_core.external_score import ExternalScore
from partita_core.scaled_table import ScaledTable
lazy from partita.cli.fit_alternatives import AlternativeFinder, Segmentation, print_alternatives
lazy from partita.cli.fit_explanation import explain_run, measure_run_stability
lazy from partita.cli.fit_report import write_report
lazy from partita.fitting.alternatives import parse_k_values
lazy from partita.interpretation.explanation import Explanation
lazy from partita.interpretation.fit_plot import check_plot_path, plot_fit
lazy from partita.prediction.stream_labeler import LabelCounts, StreamLabeler
lazy from partita.storage.model_file import write_model


@dataclass(frozen=True, kw_only=True)
class FitOutputs:
    """The options of `partita fit` that apply after training."""

    dataset: Dataset
    out: Path | None
    save: Path | None
    plot: Path | None
    report_path: Path | None
    explain: bool
    resamples: int
    alternatives: int | None
    alternative_k: str | None
    use_alternative: int
    scores: Sequence[ExternalScore]
    track: bool
    projection: bool | Literal["rows"]
    json: bool

    @property
    def uses_alternatives(self) -> bool:
        return bool(self.alternatives or self.use_alternative or self.report_path)

    @property
    def dataset_name(self) -> str:
        path = get_input_path(self.dataset)
        return (Path(path).name or path) if path else self.dataset.to_spec()

    def check_options(self, start: str, plugins: Sequence[Path]) -> None:
        """Raise InputError for conflicting options and unwritable paths, before any work."""
        if self.alternative_k is not None:
            if not self.uses_alternatives:
                raise InputError(
                    "--alternative-k requires --alternatives, --use-alternative or --report."
                )
            parse_k_values(self.alternative_k, 1)
        paths = self.out, self.plot, self.report_path
        check_dataset_outputs(self.dataset, self.save, *paths, inputs=plugins)
        if is_model(start):  # Only --save may replace it.
            check_outputs(*paths, inputs=[start])
        if self.plot:
            check_plot_path(self.plot)
        if self.json and str(self.out) == "-":
            raise InputError("--json and --out - cannot both write to standard output.")
        check_table_output(self.out)

    def check_table(self, table: Table) -> None:
        """Raise InputError if an output cannot be produced for `table`."""
        if self.scores and table.labels is None:
            spec = self.scores[0].to_spec()
            raise InputError(f"--score {spec} needs true classes. Pass --label COLUMN.")
        check_table_output(self.out, count_source_rows(table))

    def write_all(self, workflow: FitWorkflow, command: str) -> None:
        """Produce each output of the trained `workflow`, which `command` reproduces."""
        result, scaled, segmentations = workflow.result, workflow.scaled, []
        if self.uses_alternatives:
            finder = AlternativeFinder(result, scaled, command)
            with show_compilation_progress():
                segmentations = finder.find_requested(
                    self.alternatives,
                    self.alternative_k,
                    self.use_alternative,
                    has_report=bool(self.report_path),
                )
            _, result, _, _, command = segmentations[self.use_alternative]
        if self.save:
            write_model(result.fit.model, self.save)
        counts = self._label_rows(result, scaled)
        if self.plot:
            plot_fit(scaled, result.fit, result.evidence, self.plot)
        with show_compilation_progress():
            summary = fit_summary.summarize_run(result, scaled, self.scores, counts)
        explanation = None
        if self.explain or self.report_path:
            stability = measure_run_stability(summary, self.resamples)
            explanation = explain_run(summary, stability, self.dataset)
            if self.report_path:
                contents = summary, explanation, stability, segmentations, finder.find_neighbors()
                write_report(self.report_path, self.dataset_name, *contents)
        listed = segmentations[: self.alternatives or 0]
        if not self.json:
            self._print_summary(summary, explanation, listed)
        run_ids = self._log_runs(workflow, summary, command, listed) if self.track else {}
        if self.json:
            entries = [item.to_json() | {"run_id": run_ids.get(i)} for i, item in enumerate(listed)]
            run_id = run_ids.get(self.use_alternative)
            fit_summary.print_summary_json(summary, run_id, explanation, entries)

    def _label_rows(self, result: RunResult, scaled: ScaledTable) -> LabelCounts | None:
        """Write any `out`. If the run is on a sample, return the counts of all rows."""
        model, table = result.fit.model, scaled.source
        if isinstance(table, SampledTable) and isinstance(self.dataset, File):
            labeler = StreamLabeler(self.dataset, model, table.total_row_count)
            print_message(*labeler.label_rows(self.out))
            return labeler.get_counts()
        if self.out:
            ids = model.get_ids(get_source_labels(scaled, result.fit.labels, model))
            print_message(*write_labeled(self.dataset, table, ids, self.out))
        return None

    def _print_summary(
        self,
        summary: fit_summary.FitSummary,
        explanation: Explanation | None,
        listed: list[Segmentation],
    ) -> None:
        with redirect_stdout(sys.stderr if str(self.out) == "-" else sys.stdout):
            fit_summary.print_summary(summary, explanation if self.explain else None)
            if listed:
                print_alternatives(listed)

    def _log_runs(
        self,
        workflow: FitWorkflow,
        summary: fit_summary.FitSummary,
        command: str,
        listed: list[Segmentation],
    ) -> dict[int, Any]:
        """Log the `listed` alternatives, then the run of `summary`. Return the IDs by index."""
        summarize = partial(
            fit_summary.summarize_run, scaled=summary.scaled, extra_scores=self.scores
        )
        runs = {
            index: (summarize(other.run), other.command)
            for index, other in enumerate(listed)
            if index != self.use_alternative
        }
        runs[self.use_alternative] = summary, command
        return {
            index: workflow.log_run(
                run_summary.run,
                alternative=index,
                scores=fit_summary.compute_metrics(run_summary),
                command=run_command,
                dataset=self.dataset_name,
                projection=self.projection,
                public=self.dataset.rows_are_public,
            )
            for index, (run_summary, run_command) in runs.items()
        }
