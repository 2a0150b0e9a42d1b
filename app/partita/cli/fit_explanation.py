"""`partita fit --explain`: the explanation of a run, with the identifiers of the input file."""

from dataclasses import replace

import numpy as np
import pandas as pd

from partita.cli.fit_summary import FitSummary
from partita.interpretation.explanation import Explanation, explain_clusters
from partita.interpretation.representative_rows import is_identifier
from partita.interpretation.stability import Stability, measure_stability
from partita.tables.datasets.file import File
from partita.tables.reader.column_roles import ExclusionReason
from partita.tables.reader.partitioned import open_table
from partita.tables.sampling.loading import SampledTable, count_source_rows
from partita.terminal.console import make_console, print_message
from partita_core.dataset import Dataset, Table
from partita_core.errors import InputError

_MAX_CANDIDATES = 5
_IDENTIFYING_REASONS = (
    ExclusionReason.IDENTIFIER,
    ExclusionReason.ROW_NUMBER,
    ExclusionReason.INDEX,
    ExclusionReason.TEXT,
    ExclusionReason.DROPPED,
    ExclusionReason.NOT_SELECTED,
)


def measure_run_stability(summary: FitSummary, resamples: int) -> Stability | None:
    """Return the run's stability, or None if `resamples` is 0 or a refit fails."""
    if not resamples:
        return None
    run = summary.run
    with make_console(stderr=True).status("") as status:

        def show_progress(resample_index: int) -> None:
            status.update(f"Measuring stability: fit {resample_index + 1} of {resamples}")

        try:
            return measure_stability(
                run.method,
                summary.scaled.table,
                run.fit.model,
                run.fit.labels,
                resamples,
                show_progress,
            )
        except InputError as error:  # The run itself succeeded, and must still be tracked.
            print_message(f"Warning: stability was not measured. {error}")
            return None


def explain_run(summary: FitSummary, stability: Stability | None, dataset: Dataset) -> Explanation:
    """Return the run's explanation. Its representative rows have their identifier, if any."""
    fit, table = summary.run.fit, summary.scaled.table
    explanation = explain_clusters(fit.model, table, fit.labels, stability, None, summary.sizes)
    if isinstance(table, SampledTable):
        for rows in (cluster.typical_rows for cluster in explanation.clusters):
            rows.index = pd.Index(table.file_indices[rows.index], name=rows.index.name)
    if (
        not isinstance(dataset, File)
        or (values := _read_identifiers(dataset, summary.scaled.source)) is None
    ):
        return explanation
    for cluster in explanation.clusters:
        cluster.typical_rows.insert(0, values.name, values[cluster.typical_rows.index])
    return replace(explanation, identifier=values.name)


def _read_identifiers(file: File, table: Table) -> pd.Series | None:
    """Return an excluded column of `file` whose values are nearly all distinct, or None."""
    excluded = table.excluded_columns
    names = [
        name for reason in _IDENTIFYING_REASONS for name in excluded if excluded[name] == reason
    ]
    if not names:
        return None
    rows = open_table(file)
    indices = [rows.names.index(name) for name in names[:_MAX_CANDIDATES] if name in rows.names]
    row_indices = np.unique(table.file_indices) if isinstance(table, SampledTable) else None
    blocks, offset = [], 0
    for block in rows.blocks:
        start, offset = offset, offset + block.n_rows
        if row_indices is not None:
            block = block.take(row_indices[(start <= row_indices) & (row_indices < offset)] - start)
        blocks.append([block.columns[j].to_pandas() for j in indices])
    for j, parts in zip(indices, zip(*blocks, strict=True), strict=True):
        values = pd.concat(parts, ignore_index=True).rename(rows.names[j])
        if offset == count_source_rows(table) and is_identifier(values):
            return values if row_indices is None else values.set_axis(row_indices)
    return None
