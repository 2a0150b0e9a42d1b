"""Projects a table onto its first two principal components, for the stored plots.

With detail "rows", the columns are row, x, y and, with reference labels, truth. Together with a
model's scaling this can reconstruct the rows, so it is used only for public data or on request.

With detail "averages", each line is the mean of a group of neighbors: x, y, the count `rows`,
and the majority class (truth) or cluster. Group membership is not stored, because the stored
labels would then locate each row.
"""

import os
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd
lazy from sklearn.tree import DecisionTreeRegressor
lazy from sklearn.utils.extmath import randomized_svd

from partita.tables.class_labels import encode_classes
from partita_core.data_view import DataView
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_numerics.arrays import Floats, Ints

ProjectionDetail = Literal["averages", "rows"]

_MAX_PROJECTED_ROWS = 2_000
_GRID_RESOLUTION = 1_000  # Points in the same cell of this grid count as duplicates.


class ProjectedPoints(NamedTuple):
    """The points of a projection: single rows, or averages of rows."""

    coordinates: Floats
    """Shape (n_points, 2)."""
    row_indices: Ints
    """The indices of the projected rows."""
    point_indices: Ints
    """The point of each projected row. Never stored for averages."""

    def get_majority_labels(self, labels: Ints) -> Ints:
        """Return the most frequent label among each point's rows."""
        values, codes = np.unique(labels[self.row_indices], return_inverse=True)
        counts = np.zeros((len(self.coordinates), len(values)), np.int16)
        np.add.at(counts, (self.point_indices, codes), 1)
        majority_labels: Ints = values[counts.argmax(axis=1)]
        return majority_labels


def resolve_projection_detail(
    requested: bool | Literal["rows"], *, public: bool
) -> ProjectionDetail | None:
    """Return the detail that may be stored, or None. An opt-out overrides any request."""
    if not requested or _is_flag_set("PARTITA_NO_PROJECTION"):
        return None
    allows_rows = public or requested == "rows" or _is_flag_set("PARTITA_PROJECT_ROWS")
    return "rows" if allows_rows else "averages"


def serialize_projection(
    data: DataView,
    detail: ProjectionDetail,
    truth: NDArray[Any] | None = None,
    clusters: Mapping[str, Ints] | None = None,
) -> bytes | None:
    """Return the projection as CSV, or None if there are too few distinct rows to average.

    Averages get a column for each partition in `clusters`. With detail "rows", the column `row`
    indexes the stored labels instead.
    """
    if (points := data.shared(compute_points, detail)) is None:
        return None
    columns: dict[str, Any] = {"x": points.coordinates[:, 0], "y": points.coordinates[:, 1]}
    label_columns = {} if truth is None else {"truth": encode_classes(truth)}
    if detail == "rows":
        columns = {"row": points.row_indices, **columns}
    else:
        columns["rows"] = np.bincount(points.point_indices)
        label_columns |= clusters or {}
    columns |= {name: points.get_majority_labels(labels) for name, labels in label_columns.items()}
    text: str = pd.DataFrame(columns).to_csv(index=False, float_format="%.3f")
    return text.encode()


def compute_points(data: DataView, detail: ProjectionDetail) -> ProjectedPoints | None:
    """Return the projected points, or None if there are too few distinct rows to average."""
    row_indices, coordinates = data.shared(_project_sample)
    if detail == "rows":
        return ProjectedPoints(coordinates, row_indices, np.arange(len(row_indices)))
    return _average_neighbors(row_indices, coordinates)


def _project_sample(data: DataView) -> tuple[Ints, Floats]:
    """Return the indices of a row sample and their coordinates, shape (n_sampled, 2)."""
    view, row_indices = data.sample(_MAX_PROJECTED_ROWS)
    centered = view.X_normalized - view.X_normalized.mean(axis=0)
    if data.n_features > 2:
        left_vectors, singular_values, _ = randomized_svd(centered, 2, random_state=0)
        centered = left_vectors * singular_values
    return row_indices, np.pad(centered, ((0, 0), (0, 2 - centered.shape[1])))


def _average_neighbors(row_indices: Ints, coordinates: Floats) -> ProjectedPoints | None:
    """Return the means of groups of at least `MIN_ANONYMOUS_ROWS` distinct neighboring points."""
    if len(coordinates) < 2 * MIN_ANONYMOUS_ROWS:
        return None
    # Clip and deduplicate: an outlier or a repeated row would dominate its average.
    low, high = np.sort(coordinates, axis=0)[[MIN_ANONYMOUS_ROWS - 1, -MIN_ANONYMOUS_ROWS]]
    step = (high - low).max() / _GRID_RESOLUTION or 1.0
    grid_points = np.round((coordinates.clip(low, high) - low) / step)
    distinct, distinct_indices = np.unique(grid_points, axis=0, return_inverse=True)
    if len(distinct) < 2 * MIN_ANONYMOUS_ROWS:
        return None
    # A regression tree from the points to themselves splits at gaps, so its leaves are compact.
    tree = DecisionTreeRegressor(min_samples_leaf=MIN_ANONYMOUS_ROWS, random_state=0)
    _, groups = np.unique(tree.fit(distinct, distinct).apply(distinct), return_inverse=True)
    means = [np.bincount(groups, axis) / np.bincount(groups) for axis in distinct.T]
    return ProjectedPoints(
        low + step * np.column_stack(means), row_indices, groups[distinct_indices]
    )


def _is_flag_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")
