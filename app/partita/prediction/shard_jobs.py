"""The labeling of one shard of a table, and its execution on Dask workers."""

import os
import socket
from collections import deque
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

import pyarrow as pa

from partita.prediction.labeler import Labeler, LabelTotals
from partita.tables.labeled_output import write_rows
from partita.tables.reader.configuration import ReaderOptions
from partita.tables.reader.partitioned import PartitionedTable
from partita.tables.reader.prediction_input import encode_rows
from partita.tables.rows import Block, RowStream
from partita.terminal.console import print_message
from partita_core.errors import InputError
from partita_core.model import FittedModel
from partita_core.model_components import list_components
lazy from partita.study.execution import JobFailure
lazy from partita.study.module_origins import compute_module_digest
lazy from partita.study.pools import JOBS_PER_WORKER, DaskPool
lazy from partita.study.serialization import JobPickler


@dataclass(frozen=True)
class ShardSettings:
    """What all shards share. It is sent to each worker once."""

    model: FittedModel
    details: bool
    options: ReaderOptions
    first_block: Block
    """That of the whole table, so that every shard infers the same decimal marks and columns."""
    name: str = "The model"


class ShardResult(NamedTuple):
    totals: LabelTotals
    notes: list[str]
    """The log messages about the shard's values."""
    output_notes: list[str]
    columns: bytes
    """The added columns as a compressed Arrow stream, unless the job has written its output."""


@dataclass(frozen=True)
class ShardJob:
    """Labels a shard. It is idempotent, because Dask repeats it if its worker dies."""

    settings: ShardSettings
    shard: PartitionedTable
    out: Path | None
    """The file for the labeled rows. With None, the result has the added columns."""

    @property
    def name(self) -> str:
        first_path, last_path = (self.shard.parts[i].options.path for i in (0, -1))
        return first_path if first_path == last_path else f"{first_path} to {last_path}"

    def run(self) -> ShardResult:
        self._require_shared_files()
        model, rows = self.settings.model, self.shard.open_all()
        rows.first_block = self.settings.first_block
        rows = encode_rows(rows, model.scaling.columns, model, self.settings.options)
        rows.notes.clear()  # Those about the whole table, which the client has too.
        labeler = Labeler(model, self.settings.details)
        try:
            if self.out:
                columns, output_notes = b"", write_rows(rows, labeler.label_block, self.out)
            else:
                columns, output_notes = _serialize_labels(rows, labeler), []
        except InputError as error:
            raise InputError(self.add_name(str(error))) from None
        notes = list(map(self.add_name, rows.notes))
        return ShardResult(labeler.get_totals(), notes, output_notes, columns)

    def add_name(self, message: str) -> str:
        """Name the shard in `message`, whose counts and row numbers refer to it."""
        return message if message.startswith(self.name) else f"{self.name}: {message}"

    def _require_shared_files(self) -> None:
        sizes = {part.options.path: part.file_size for part in self.shard.parts}
        problems = [
            f"cannot read {path}, or has another file there"
            for path, size in sizes.items()
            if not (os.access(path, os.R_OK) and Path(path).stat().st_size == size)
        ]
        if self.out and not self.out.parent.is_dir():
            problems.append(f"cannot write to {self.out.parent.parent}")
        if problems:
            raise InputError(
                f"The host {socket.gethostname()} {problems[0]}. Every worker needs the files at "
                "the same paths as the client, on a shared file system."
            )


def _serialize_labels(rows: RowStream, labeler: Labeler) -> bytes:
    batches = (pa.record_batch(labeler.label_block(block)) for block in rows.blocks)
    first_batch, sink = next(batches), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, first_batch.schema, options=options) as writer:
        for batch in chain([first_batch], batches):
            writer.write_batch(batch)
    return bytes(sink.getvalue())


def run_on_workers(
    settings: ShardSettings, jobs: Iterable[ShardJob], address: str
) -> Generator[ShardResult]:
    """Yield the results in order. Only a few jobs per worker are pending, which bounds memory."""
    for component in list_components(settings.model):
        compute_module_digest(type(component).__module__)  # The pool compares digested modules.
    compute_module_digest(__name__)
    pickler = JobPickler()
    pickler.pickle_shared(settings)
    with closing(DaskPool(address, "No output file was written.")) as pool:

        def get_result(job: ShardJob, future: Any) -> ShardResult:
            if isinstance(outcome := pool.get_outcome(future), JobFailure):
                reason = outcome.reason.removeprefix("InputError: ")
                raise InputError(f"A Dask worker failed on {job.add_name(reason)}")
            return cast(ShardResult, outcome.record)

        if not pool.worker_count:
            print_message("The cluster has no workers. Waiting for one to join.")
        pending: deque[tuple[ShardJob, Any]] = deque()
        for job in jobs:
            pending.append((job, pool.submit(*pickler.pickle_job(job), None)))
            while len(pending) > JOBS_PER_WORKER * max(pool.worker_count, 1):
                yield get_result(*pending.popleft())
        while pending:
            yield get_result(*pending.popleft())
