"""The artifact labels.csv, whose column `cluster` has a run's label for each row.

The MLflow UI previews a CSV file as a table only if it has a second column. That column numbers
only the rows that the UI shows, since numbering a million rows would quadruple the file's size.
"""

import io

import numpy as np

from partita_numerics.arrays import Ints

_PREVIEW_ROWS = 500


def serialize_labels(labels: Ints, file_indices: Ints | None = None) -> bytes:
    """Return the file. For a sample, the second column has `file_indices` for every row."""
    if file_indices is not None:
        lines = map("{},{}\n".format, labels.tolist(), file_indices.tolist(), strict=True)
        return "".join(["cluster,source_row\n", *lines]).encode()
    previewed = (f"{label},{row}\n" for row, label in enumerate(labels[:_PREVIEW_ROWS].tolist()))
    remaining = ",\n".join([*map(str, labels[_PREVIEW_ROWS:].tolist()), ""])
    return "".join(["cluster,preview_row\n", *previewed, remaining]).encode()


def parse_labels(content: bytes) -> Ints:
    """Return the first column, which is the only one in the files of release 0.2 and earlier."""
    return np.loadtxt(io.BytesIO(content), np.int64, delimiter=",", skiprows=1, usecols=0, ndmin=1)
