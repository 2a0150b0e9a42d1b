"""Labels a data set, and writes it to one file or to a directory with a file per shard."""

import os
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from partita.prediction.labeler import Labeler
from partita.prediction.shard_jobs import ShardJob, ShardResult, ShardSettings, run_on_workers
from partita.storage.outputs import write_directory_atomically
from partita.tables.datasets.file import File
from partita.tables.file_listing import is_multi_file
from partita.tables.frames import encode_table
from partita.tables.labeled_output import AddedColumns, write_rows
from partita.tables.reader.partitioned import PartitionedTable, limit_file_notes, open_table
from partita.tables.reader.prediction_input import encode_rows
from partita.tables.rows import Block, RowStream
from partita_core.dataset import Dataset
from partita_core.errors import InputError


def is_directory_output(out: str) -> bool:
    return out.endswith(("/", os.sep))


def label_dataset(dataset: Dataset, labeler: Labeler, out: str, scheduler: str | None) -> list[str]:
    """Write the labeled rows to `out`, and return log messages. `labeler` receives the totals."""
    model = labeler.model
    if scheduler is not None or is_directory_output(out):
        return _ShardedPrediction(dataset, labeler, scheduler).write(out)
    if isinstance(dataset, File):
        rows = open_table(dataset, model.scaling.required_names)
        rows = encode_rows(rows, model.scaling.columns, model, dataset)
    else:
        rows = encode_table(dataset.load(), model)
    output_notes = write_rows(rows, labeler.label_block, out)
    return [*rows.notes, *output_notes]


class _ShardedPrediction:
    """Runs a job for each shard, here or on the workers of `scheduler`, and merges the results."""

    def __init__(self, dataset: Dataset, labeler: Labeler, scheduler: str | None) -> None:
        if not isinstance(dataset, File) or not (
            is_multi_file(dataset.path) or Path(dataset.path).is_file()
        ):
            raise InputError(
                "With --scheduler or an output directory, DATA must be an existing file, a "
                "directory or a glob pattern."
            )
        self._labeler, self._scheduler, model = labeler, scheduler, labeler.model
        options = dataset.model_copy(update={"path": str(Path(dataset.path).absolute())})
        self._table = PartitionedTable.inspect(options, model.scaling.required_names)
        self._rows = self._table.open_all()
        first_block = self._rows.first_block
        self._settings = ShardSettings(model, labeler.details, options, first_block)
        # This reports missing columns before any job runs, and finds the output's decimal mark.
        sample = replace(self._rows, blocks=iter([first_block]), notes=[])
        self._rows.decimal = encode_rows(sample, model.scaling.columns, model, options).decimal
        self._table_notes = [*self._table.metadata.notes, *sample.notes]
        self._shard_notes: list[str] = []

    def write(self, out: str) -> list[str]:
        if is_directory_output(out):
            with (
                write_directory_atomically(out) as directory,
                closing(self._run_jobs(directory)) as results,
            ):
                for result in results:
                    output_notes = result.output_notes
                for path in directory.glob(".*"):  # A killed worker leaves its temporary file.
                    path.unlink()
        else:
            with closing(self._run_jobs(None)) as results:
                output_notes = _write_with_labels(self._rows, results, out)
        return [*self._table_notes, *limit_file_notes(self._shard_notes), *output_notes]

    def _run_jobs(self, directory: Path | None) -> Generator[ShardResult]:
        """Yield each shard's result in row order. With `directory`, the jobs write files there."""
        suffix = ".parquet" if self._table.metadata.row_group_sizes else ".csv"
        jobs = (
            ShardJob(self._settings, shard, directory and directory / f"part-{index:05}{suffix}")
            for index, shard in enumerate(self._table.split_shards())
        )
        results = (
            (job.run() for job in jobs)
            if self._scheduler is None
            else run_on_workers(self._settings, jobs, self._scheduler)
        )
        with closing(results):
            for result in results:
                self._labeler.add_totals(result.totals)
                self._shard_notes += result.notes
                yield result


def _write_with_labels(rows: RowStream, results: Iterable[ShardResult], out: str) -> list[str]:
    """Write each block of `rows` with the columns that a worker computed for it."""
    batches = (batch for result in results for batch in pa.ipc.open_stream(result.columns))

    def take_columns(block: Block) -> AddedColumns:
        batch = next(batches, None)
        if batch is None or batch.num_rows != block.n_rows:
            raise InputError("The input files changed while they were labeled.")
        return dict(zip(batch.schema.names, batch.columns, strict=True))

    return write_rows(rows, take_columns, out)
