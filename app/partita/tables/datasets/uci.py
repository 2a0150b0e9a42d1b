"""The six UCI tables of the max-entropy paper (Xiao and Zhu, arXiv 1506.03623).

Each declares the paper's k. For the wines that is less than the number of grades in the data.
"""

import os
from pathlib import Path
from typing import ClassVar

from partita.tables.datasets.file import File
from partita.tables.datasets.openml import download_table
from partita_core.component import option
from partita_core.dataset import Dataset, Table
from partita_core.errors import InputError

_DIRECTORY_VARIABLE = "PARTITA_UCI"


class _UciDataset(Dataset):
    rows_are_public = True
    openml_id: ClassVar[int]
    shape: ClassVar[tuple[int, int]]
    paper_k: ClassVar[int]

    folder: str | None = option(
        None, f"The directory of its CSV file. Default: ${_DIRECTORY_VARIABLE}, or else OpenML."
    )

    def load(self) -> Table:
        row_count, column_count = self.shape
        file_name = f"{self.name.replace('_', '-')}.csv"
        file_description = (
            f"{file_name} with a header, {column_count} feature columns and then the class"
        )
        if directory := self.folder or os.environ.get(_DIRECTORY_VARIABLE):
            path = Path(directory).expanduser() / file_name
            if not path.is_file():
                raise InputError(
                    f"There is no file {path}. The directory must contain {file_description}."
                )
            table, source = File(path=str(path), label=-1).load(), str(path)
        else:
            hint = (
                f"To work offline, save {file_description}, and pass its directory: "
                f"{self.name}(folder='...'), or {_DIRECTORY_VARIABLE} in the environment."
            )
            table, source = download_table(self.openml_id, None, hint), "OpenML's table"
        if (actual_count := len(table.columns) + len(table.excluded_columns)) != column_count:
            raise InputError(
                f"{source} has {actual_count} feature columns, but {self.name} has {column_count}."
            )
        if len(table.X) != row_count:
            table.notes.append(
                f"{source} has {len(table.X):,} rows; the original has {row_count:,}."
            )
        table.k = self.paper_k
        return table


class Glass(_UciDataset):
    """Glass identification (B. German; UCI): 214 rows, 9 columns, 6 types."""

    openml_id, shape, paper_k = 41, (214, 9), 6


class Banknote(_UciDataset):
    """Banknote authentication (V. Lohweg; UCI): 1,372 rows, 4 columns, 2 classes."""

    openml_id, shape, paper_k = 1462, (1_372, 4), 2


class WineWhite(_UciDataset):
    """White wine quality (Cortez et al.; UCI): 4,898 rows, 11 columns, 7 grades, k = 5."""

    name = "wine_white"
    openml_id, shape, paper_k = 40498, (4_898, 11), 5


class WineRed(_UciDataset):
    """Red wine quality (Cortez et al.; UCI): 1,599 rows, 11 columns, 6 grades, k = 4."""

    name = "wine_red"
    openml_id, shape, paper_k = 40691, (1_599, 11), 4


class Segment(_UciDataset):
    """Image segmentation (Vision Group, UMass; UCI): 2,310 rows, 19 columns, 7 classes."""

    openml_id, shape, paper_k = 36, (2_310, 19), 7


class Magic(_UciDataset):
    """MAGIC gamma telescope (R. K. Bock; UCI): 19,020 rows, 10 columns, 2 classes."""

    openml_id, shape, paper_k = 1120, (19_020, 10), 2
