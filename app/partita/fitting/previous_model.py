"""A fitted model as the `start` of a fit, and its input on a table whose columns may differ."""

import warnings
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from partita_core.baseline import Baseline, ClusteringTask
from partita_core.dataset import Table, get_source_names
from partita_core.errors import ColumnWarning, InputError
from partita_core.matrices import is_sparse, to_float_matrix
from partita_core.model import FittedModel
from partita_numerics.arrays import Floats, Ints
lazy from partita.tables.column_names import NameIndex
lazy from partita.tables.datasets.file import File
lazy from partita.tables.frames import decode_table, encode_frame
lazy from partita.tables.reader.annotated_data import create_variable_selector

RUN_PREFIX, REGISTRY_PREFIX = "runs:/", "models:/"


class PreviousModel(Baseline):
    """A fitted model whose clusters a fit continues. `execute_run` applies it to unscaled rows."""

    name: ClassVar[str] = "model"
    euclidean_only: ClassVar[bool] = False

    source: str
    """The model's file or URI, or a `Description` if it exists only in memory."""
    _model: FittedModel

    @classmethod
    def wrap(cls, model: FittedModel, source: str) -> PreviousModel:
        start = cls.model_construct(source=source)
        start._model = model
        return start

    @property
    def model(self) -> FittedModel:
        return self._model

    def to_spec(self) -> str:
        return str(self.source)

    def locate(self, directory: Path) -> str:
        """Return `source` with a relative path resolved against `directory`."""
        is_path = not self.source.startswith((RUN_PREFIX, REGISTRY_PREFIX, "<"))
        return str(directory / Path(self.source).expanduser()) if is_path else self.source

    def partition(self, task: ClusteringTask) -> Ints:
        raise InputError(f"The model {self.source} can only be the start of a fit.")


class PreviousInput(NamedTuple):
    """A table's rows as the input of an earlier model."""

    X: Floats
    added_columns: list[str]
    removed_columns: list[str]
    """The columns that the model uses and the table lacks. They are missing values in `X`."""


def encode_for_previous(model: FittedModel, table: Table) -> PreviousInput:
    """Return `table` as input for `model`. Columns are matched by name if both have a header."""
    columns = model.scaling.columns
    if table.columns == columns:
        return PreviousInput(to_float_matrix(table.X, compact=True), [], [])
    previous_names, names = get_source_names(columns), get_source_names(table.columns)
    if not all(source.reader_config.get("has_header", True) for source in (model, table)):
        if len(names) != len(previous_names):
            raise InputError(
                f"The previous model has {len(previous_names)} columns, and the data have "
                f"{len(names)}. To match added or removed columns, both need column names."
            )
        names = previous_names
    if is_sparse(table.X) and not table.source_values:
        select = create_variable_selector(names, model, File(path=""), [])
        added = sorted(set(names) - set(previous_names))
        return PreviousInput(select(table.X), added, [])
    frame, known_names = decode_table(table).set_axis(names, axis=1), NameIndex(previous_names)
    added = [name for name in names if known_names.find_index(name) is None]
    with warnings.catch_warnings(action="ignore", category=ColumnWarning):
        X, removed = encode_with_removed_columns(model, frame)
    return PreviousInput(X, added, removed)


def encode_with_removed_columns(model: FittedModel, frame: Any) -> tuple[Floats, list[str]]:
    """Return the input of `model` for `frame`, and the names of the columns that it lacks."""
    names, required = NameIndex(list(map(str, frame.columns))), model.scaling.required_names
    removed = [name for name in required if names.find_index(name) is None]
    if removed and len(removed) == len(required):
        raise InputError(
            f"The data have none of the previous model's columns, such as {removed[0]!r}."
        )
    return encode_frame(frame.assign(**dict.fromkeys(removed, np.nan)), model), removed
