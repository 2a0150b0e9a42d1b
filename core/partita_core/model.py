"""The fitted model: the single float64 path from rows to labels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita_core.architecture import Architecture, Network
from partita_core.centering import Centering
from partita_core.dataset import get_feature_names
from partita_core.errors import InputError
from partita_core.matrices import is_sparse
from partita_core.scaled_table import FittedScaler, reject_infinity
from partita_core.topic_tree import TopicTree
from partita_numerics.arrays import Floats, Ints
from partita_numerics.threads import limit_library_threads, map_in_threads

_BLOCK_ROWS = 4_096
_MAX_INPUT = 1e100  # Scaled values are clipped here, so that no sum inside a network overflows.

type ClusterId = int | str


@dataclass(frozen=True)
class FittedModel:
    """A trained network with its fitted scaler. It stores no rows and needs no objective."""

    architecture: Architecture
    network: Network
    weights: Floats
    scaling: FittedScaler
    centering: Centering
    units: Ints
    """The output unit of each label. Units to which no training row was assigned are omitted."""
    reader_config: dict[str, Any] = field(default_factory=dict)
    """How to find the columns in a new table: see `Table.reader_config`."""
    provenance: dict[str, Any] = field(default_factory=dict)
    """How the model was trained, as JSON."""
    reference: dict[str, NDArray[Any]] = field(default_factory=dict)
    """A summary of the training rows, from which anomaly scores are computed."""
    unit_ids: tuple[ClusterId, ...] = ()
    """The cluster ID of each output unit: all numbers, or all names. Empty if IDs equal labels."""
    topics: TopicTree | None = None
    """The clusters' keywords, if the training data had texts."""

    @property
    def cluster_ids(self) -> NDArray[Any]:
        """The ID that users see for each label. Labels are consecutive, and IDs need not be."""
        if not self.unit_ids:
            return np.arange(len(self.units))
        dtype = object if isinstance(self.unit_ids[0], str) else np.int64
        return np.array(self.unit_ids, dtype)[self.units]

    def get_ids(self, labels: Ints) -> NDArray[Any]:
        """Return the cluster ID of each of `labels`."""
        return self.cluster_ids[labels] if self.unit_ids else labels

    @property
    def features(self) -> list[str]:
        """The names of the values in a row that `predict` takes."""
        return get_feature_names(self.scaling.columns)

    def predict(self, X: Floats, *, is_scaled: bool = False) -> Ints:
        """Return the label of each row. With `is_scaled`, X has already passed the scaler."""

        def label_rows(_: Floats, rows: Floats) -> Ints:
            return self.architecture.predict_labels(self.network, self.weights, rows, self.units)

        return self.map_blocks(np.empty(X.shape[0], np.int64), X, label_rows, is_scaled)

    def predict_proba(self, X: Floats, *, is_scaled: bool = False) -> Floats:
        """Return the memberships, shape (n_rows, n_labels), normalized over `units`."""

        def normalize(inputs: Any) -> Floats:
            memberships = self.architecture.forward(self.network, self.weights, inputs)[-1]
            block = memberships[:, self.units] + np.finfo(float).tiny
            probabilities: Floats = block / block.sum(axis=1, keepdims=True)
            return probabilities

        return self._map_inputs(np.empty((X.shape[0], len(self.units))), X, normalize, is_scaled)

    def transform(self, X: Floats) -> Floats:
        """Return the network's representation of the rows."""
        return self._map_inputs(
            np.empty((X.shape[0], self.n_output_features)), X, self._represent, False
        )

    @property
    def n_output_features(self) -> int:
        """The number of columns that `transform` returns."""
        inputs = self.architecture.encode(self.network, np.zeros((1, self.network.n_features)))
        return int(self._represent(inputs).shape[1])

    def _represent(self, inputs: Any) -> Floats:
        return self.architecture.represent(self.network, self.weights, inputs)

    def _map_inputs(
        self, out: NDArray[Any], X: Floats, compute: Callable[[Any], Any], is_scaled: bool
    ) -> NDArray[Any]:
        def encode_and_compute(_: Floats, rows: Floats) -> Any:
            return compute(self.architecture.encode(self.network, rows))

        return self.map_blocks(out, X, encode_and_compute, is_scaled)

    def map_blocks(
        self,
        out: NDArray[Any],
        X: Floats,
        compute: Callable[[Floats, Floats], Any],
        is_scaled: bool = False,
    ) -> NDArray[Any]:
        """Fill `out` with `compute(input_rows, normalized_rows)`, in blocks to bound memory."""
        width = self.network.n_features if is_scaled else len(self.scaling.medians)
        if X.ndim != 2 or X.shape[1] != width:
            raise InputError(
                f"The model takes rows of {width} features, but the data have shape {X.shape}."
            )

        def process_block(offset: int) -> None:
            block = X[offset : offset + _BLOCK_ROWS]
            if np.isinf(block.data if is_sparse(block) else block).any():
                reject_infinity(X)
            rows = block if is_scaled else self.scaling(block)
            if rows.shape[1] != self.network.n_features:  # Compiled passes check no bounds.
                raise InputError("The scaler's output width differs from the network's n_features.")
            out[offset : offset + _BLOCK_ROWS] = compute(
                block, self.centering(rows).clip(-_MAX_INPUT, _MAX_INPUT)
            )

        is_safe = self.architecture.thread_safe and (is_scaled or self.scaling.scaler.thread_safe)
        with limit_library_threads(for_training=False):
            map_in_threads(process_block, range(0, X.shape[0], _BLOCK_ROWS), serial=not is_safe)
        return out
