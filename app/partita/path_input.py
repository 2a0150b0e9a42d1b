"""Lets the estimator take the path of a file, of a directory or of a glob pattern as X."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from os import PathLike, fspath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import validate_data
lazy import pandas as pd
lazy from scipy import sparse

from partita.fitting.single_run import get_encoder_settings
from partita.tables import load_table
from partita.tables.datasets.file import File
from partita.tables.encoder_settings import resolve_data_encoders
from partita.tables.frames import warn_about_column
from partita.tables.sampling.loading import SampledTable, SamplingPolicy
from partita.tables.weights import name_feature_weights
from partita_core.dataset import Dataset, Table
from partita_core.errors import InputError
from partita_core.method import MethodConfig
from partita_core.multi_objective import MultiObjective
from partita_numerics.arrays import Floats
from partita_registry.registry import resolve
lazy from partita.prediction.stream_labeler import StreamLabeler
lazy from partita.tables.reader.partitioned import open_table
lazy from partita.tables.reader.prediction_input import encode_rows
lazy from partita.tables.rows import prefetch_blocks
lazy from partita.tables.sampling.loading import open_uniform_sample


def is_path(X: Any) -> bool:
    return isinstance(X, str | PathLike)


def reject_row_inputs(**row_inputs: Any) -> None:
    """Raise InputError if any of `row_inputs` is given, since they index rows in memory."""
    for name, value in row_inputs.items():
        if value is not None:
            raise InputError(f"{name} needs X in memory, but X is a path. Pass a DataFrame.")


def _resolve_file(path: Any) -> File:
    """Return the `file` dataset for a path, or for a spec such as "file(path='a', drop='id')"."""
    text = fspath(path)
    file = resolve(Dataset, text) if text.startswith("file(") else None
    return file if isinstance(file, File) else File(path=text)


class PathInputMixin:
    """The private methods with which `NeuralClustering` reads a path."""

    def _load_path(self: Any, path: Any, method: MethodConfig) -> tuple[MethodConfig, Table]:
        """Return `method` with its encoders, and the table at `path` or a sample of it."""
        file = _resolve_file(path)
        header = pd.DataFrame(columns=open_table(file).names)
        validate_data(self, header, skip_check_array=True)
        method = replace(method, encoders=resolve_data_encoders(self.encoders, header))
        weights = name_feature_weights(self.feature_weights, list(header), header.columns)
        policy = SamplingPolicy.from_methods([method])
        if isinstance(method.objective, MultiObjective):  # `select` needs each member's labels.
            policy = policy._replace(exclusive_setting="A Pareto front")
        return method, load_table(file, weights, get_encoder_settings(method), policy)

    def _label_path(self: Any, path: Any, table: Table) -> dict[str, float]:
        """If `table` is a sample, label all rows at `path`. Return the changed metrics."""
        if not isinstance(table, SampledTable):
            return {}
        labeler = StreamLabeler(_resolve_file(path), self.model_, table.total_row_count)
        labels = [ids.astype(np.int16) for _, ids in labeler.iter_labels()]
        self.labels_ = self.model_.cluster_ids[np.concatenate(labels)]
        return labeler.get_counts().size_metrics

    def _sample_path(self: Any, path: Any) -> Table:
        """Return the model's features for a uniform sample of the rows at `path`."""
        file, scaling = _resolve_file(path), self.model_.scaling
        rows = open_uniform_sample(open_table(file, scaling.required_names), file)
        rows = encode_rows(rows, scaling.columns, self.model_, file, read_unused=True)
        blocks: list[Any] = [block.X for block in rows.blocks]
        X = (sparse.vstack if sparse.issparse(blocks[0]) else np.vstack)(blocks)
        return Table(X, columns=scaling.columns, feature_weights=scaling.column_weights)

    def _iter_feature_blocks(self: Any, X: Any) -> Iterator[Any]:
        """Yield the model's input for X: at once or, for a path, block by block."""
        if not is_path(X):
            yield self._encode_features(X, self.model_)
            return
        file, scaling = _resolve_file(X), self.model_.scaling
        rows = open_table(file, scaling.required_names)
        rows = encode_rows(rows, scaling.columns, self.model_, file)
        yield from (block.X for block in prefetch_blocks(rows.blocks))
        for note in rows.notes:
            warn_about_column(note)

    def _map_features(self, X: Any, compute: Callable[[Floats], NDArray[Any]]) -> NDArray[Any]:
        """Return the rows of `compute(features)` for all blocks of X."""
        results = [*map(compute, self._iter_feature_blocks(X))]
        return results[0] if len(results) == 1 else np.concatenate(results)
