"""The `file` dataset, through which `fit`, `predict`, `score` and studies read files."""

from collections.abc import Sequence

from partita.tables.encoder_settings import EncoderSettings
from partita.tables.reader.configuration import ReaderOptions
from partita_core.dataset import Table
from partita_core.errors import InputError
lazy from partita.tables.constraints import attach_constraints
lazy from partita.tables.reader.pair_files import read_pairs
lazy from partita.tables.reader.partitioned import open_table
lazy from partita.tables.reader.training_input import read_table
lazy from partita.tables.sampling.loading import SamplingPolicy, load_rows


class File(ReaderOptions):
    """A table in a file, such as CSV, a workbook or Parquet, or in a directory or glob of files."""

    def load(
        self,
        required: Sequence[str] = (),
        encoders: EncoderSettings | None = None,
        sampling: SamplingPolicy | None = None,
    ) -> Table:
        """Read the table, or with `sampling` a sample if it is large.

        No guess excludes the `required` columns.
        """
        try:
            table = (
                read_table(open_table(self), self, required=required, encoders=encoders)
                if sampling is None
                else load_rows(self, required, encoders, sampling)
            )
        except MemoryError:
            raise InputError(
                f"{self.path} does not fit into memory. Fit on a sample of its rows, and label "
                "all rows with `partita predict`."
            ) from None
        if self.known_labels is None and self.must_link is None and self.cannot_link is None:
            return table
        must, cannot = (
            None if path is None else read_pairs(File(path=path))
            for path in (self.must_link, self.cannot_link)
        )
        return attach_constraints(table, table.known_labels, must, cannot)
