"""The read-only view of a data set that all components of a run, and all runs of a study, share."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partita_core.centering import Centering
from partita_core.dataset import Table
from partita_core.limits import MAX_MATRIX_ROWS, require_within
from partita_core.matrices import to_float_matrix
from partita_core.metric import (
    MAX_FUNCTION_ROWS,
    PRECOMPUTED,
    encode_gower,
    resolve_metric,
    to_unit_vectors,
)
from partita_numerics.arrays import Floats, Ints, as_read_only
from partita_numerics.constraints import Constraints
from partita_numerics.layouts import Precision
from partita_numerics.row_sampling import RowSampler
lazy from partita_numerics.kd_tree import KDTree, Neighbors
lazy from partita_numerics.metric_space import MetricSpace

_NORMS = ("euclidean", "manhattan")  # Their distances follow any shift and scale of the rows.


class FeatureInfo(NamedTuple):
    """The relation between a scaler's output features and the source columns.

    Examples
    --------
    One numeric column, and one categorical column with two indicators:

    >>> import numpy as np
    >>> import partita
    >>> partita.FeatureInfo(columns=np.array([0, 1, 1])).is_compressed
    False
    """

    columns: Ints
    """A group number per feature. The indicators of one categorical column share theirs."""
    imputed_mask: NDArray[np.bool_] | None = None
    """Shape (n_rows, n_features): True where a value was imputed. None if no value was."""
    is_compressed: bool = False
    """Whether the features are a low-dimensional projection of the columns."""
    emphasis: float = 0.0
    """How far the user's feature weights are from equal, from 0 to 1. Partita sets it."""
    is_text: bool = False
    """Whether the features represent one column of texts. Partita sets it."""
    has_sparse_terms: bool = False
    """Whether those texts were encoded as a sparse matrix. Partita sets it."""


class CacheMixin:
    """Caches the results of functions of the instance."""

    @cached_property
    def _cache(self) -> dict[Hashable, Any]:
        return {}

    def shared[SharedT](self, compute: Callable[..., SharedT], *arguments: Any) -> SharedT:
        """Call ``compute(self, *arguments)`` once, and return the cached result afterwards.

        Parameters
        ----------
        compute : callable
            A function of this object, such as one that builds a neighbor graph.
        *arguments
            Further hashable arguments.

        Returns
        -------
        object
            The result of `compute`.
        """
        key = (compute, arguments)
        if key not in self._cache:
            self._cache[key] = compute(self, *arguments)
        result: SharedT = self._cache[key]
        return result


class DataView(CacheMixin):
    """Read-only rows, with a cache of what components derive from them.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        The scaled rows.
    centering : Centering, optional
        The map from `X` to `X_normalized`. By default it is fitted to `X`.
    feature_info : FeatureInfo, optional
        The scaler's description of the features.
    metric : str or callable, default="euclidean"
        The distance between rows: "euclidean", "manhattan", "cosine", "gower" or a function.
    metric_input : ndarray, optional
        What the metric reads instead of `X`: the encoded source columns for "gower", or the
        matrix of distances for "precomputed" or a function.
    constraints : Constraints, optional
        The known labels and pairs of a guided fit, which the training loop enforces.

    Attributes
    ----------
    n_rows, n_features : int
        The shape of `X`.
    X_native : ndarray of shape (n_rows, n_features)
        `X` in its original precision. Indexing it avoids a float64 copy of all rows.
    length_scale : float
        The ratio of distances in `X` to distances in `X_normalized`.
    metric : Metric
        Its `name` identifies it, and `is_euclidean` tells whether `X` alone gives the distances.
    distance_scale : float
        The ratio of distances in the metric to those of `get_space` and `get_neighbors`. It is a
        power of two that keeps float32 kernels in range.

    Examples
    --------
    >>> import partita
    >>> data = partita.DataView([[96.0], [104.0]])
    >>> data.X_normalized.ravel(), data.length_scale
    (array([-1.,  1.]), 4.0)
    >>> partita.DataView([[0, 0], [3, 4]], metric="manhattan").distances
    array([[0., 7.],
           [7., 0.]])
    """

    def __init__(
        self,
        X: Any,
        centering: Centering | None = None,
        feature_info: FeatureInfo | None = None,
        metric: Any = "euclidean",
        metric_input: Floats | None = None,
        constraints: Constraints | None = None,
    ) -> None:
        self.X_native = to_float_matrix(
            X, compact=isinstance(X, np.ndarray) and X.dtype == np.float32
        )
        self.n_rows, self.n_features = self.X_native.shape
        self.constraints, self.row_sampler = constraints, RowSampler(self.X_native)
        self.centering = centering or Centering.fit(self.X)
        self.length_scale = float(self.centering.scale[0])
        self.feature_info = feature_info or FeatureInfo(np.arange(self.n_features))
        self.metric, self._metric_input = resolve_metric(metric), metric_input
        if self.metric.name == "gower" and metric_input is None:
            self._metric_input = encode_gower(Table(self.X))
        self.distance_scale = self.length_scale if self.metric.name in _NORMS else 1.0

    @cached_property
    def X(self) -> Floats:
        """The scaled rows in float64, shape (n_rows, n_features). Objectives score these."""
        return to_float_matrix(self.X_native)

    @cached_property
    def X_normalized(self) -> Floats:
        """`X` centered and divided by `length_scale`, for networks and float32 kernels."""
        return as_read_only(self.centering(self.X_native))

    @cached_property
    def distances(self) -> Floats:
        """All distances in the metric, shape (n_rows, n_rows), read-only."""
        if self._metric_input is not None and self.metric.name != "gower":
            return as_read_only(self._metric_input)
        require_within(MAX_MATRIX_ROWS, self.n_rows, "rows of a distance matrix")
        if self.metric.function:
            return as_read_only(self.metric.call_function(self.X))
        return as_read_only(self.compute_distances(np.arange(self.n_rows)))

    def compute_distances(self, rows: Ints, columns: Ints | None = None) -> Floats:
        """Compute a block of the distance matrix in the metric, without storing the matrix.

        Parameters
        ----------
        rows : ndarray of int
            Row indices.
        columns : ndarray of int, optional
            The indices of the rows to measure the distance to. By default, all rows.

        Returns
        -------
        ndarray of shape (n_selected_rows, n_selected_columns)
        """
        indices = np.arange(self.n_rows)  # Indexing it checks the bounds, which kernels do not.
        if self.metric.function and not self._has_matrix:
            targets = self.X if columns is None else as_read_only(self.X[columns])
            return self.metric.call_function(as_read_only(self.X[rows]), targets)
        distances = self.get_space().compute_distances(indices[rows], columns)
        distances *= self.distance_scale
        return distances

    @property
    def _has_matrix(self) -> bool:
        """Whether distances are read from `distances`, so that a function sees each pair once."""
        if self.metric.function:
            return self.n_rows <= MAX_FUNCTION_ROWS or "distances" in vars(self)
        return self.metric == PRECOMPUTED

    def get_neighbors(self, count: int) -> Neighbors:
        """Return the cached, exact nearest neighbors of each row in the metric, nearest first.

        Parameters
        ----------
        count : int
            The number of neighbors. It is reduced to `n_rows - 1` if it is larger.

        Returns
        -------
        rows, distances : ndarray of shape (n_rows, count)
            The indices, and the distances divided by `distance_scale`.
        """
        return self.shared(_find_neighbors, min(count, self.n_rows - 1))

    def get_space(self, precision: Precision = np.float64) -> MetricSpace:
        """Return the cached rows in the form from which kernels compute distances in the metric."""
        return self.shared(DataView._build_space, precision)

    def _build_space(self, precision: Precision) -> MetricSpace:
        name = PRECOMPUTED.name if self.metric.function else self.metric.name
        if name == PRECOMPUTED.name:
            rows = self.distances
        elif self._metric_input is not None:
            rows = self._metric_input
            name = "weighted_gower" if self.feature_info.emphasis else name
        else:
            rows = self.X_normalized if name in _NORMS else to_unit_vectors(self.X)
        return MetricSpace.build(name, rows.astype(precision, copy=False))

    def take(self, rows: Ints) -> DataView:
        """Return a view of the rows with the indices `rows`, with the same centering and metric."""
        mask = self.feature_info.imputed_mask
        feature_info = self.feature_info._replace(imputed_mask=None if mask is None else mask[rows])
        source = None
        if self._has_matrix:
            source = self.distances[np.ix_(rows, rows)]
        elif self._metric_input is not None and not self.metric.function:
            source = self._metric_input[rows]
        X, constraints = self.X_native[rows], self.constraints and self.constraints.take(rows)
        return DataView(X, self.centering, feature_info, self.metric, source, constraints)

    def take_sample(self, rows: Ints) -> tuple[DataView, Ints]:
        """Return the view and the indices of the sample `rows`, with the constrained rows in it."""
        rows = self.constraints.add_to_sample(rows) if self.constraints else rows
        return self.take(rows), rows

    def as_euclidean(self) -> DataView:
        """Return the cached view of the same rows with Euclidean distance, as networks see them."""
        return self if self.metric.is_euclidean else self.shared(_drop_metric)

    def sample(self, limit: int | None) -> tuple[DataView, Ints]:
        """Return a view of at most `limit` rows, and their indices. The sample is deterministic."""
        if limit is None or self.n_rows <= limit:
            return self, np.arange(self.n_rows)
        return self.shared(_take_sample, limit)

    def count_distinct_rows(self, max_count: int) -> int:
        """Return the number of distinct rows, or `max_count` if there are more."""
        unique_rows: set[bytes] = set()
        for row in self.X_native:
            unique_rows.add((row + 0.0).tobytes())  # Adding zero turns -0.0 into 0.0.
            if len(unique_rows) == max_count:
                break
        return len(unique_rows)


def build_kd_tree(data: DataView) -> KDTree:
    """Return the k-d tree of `data.X_normalized`. Call it through `data.shared`."""
    return KDTree(data.X_normalized)


def _find_neighbors(data: DataView, count: int) -> Neighbors:
    index = data.shared(build_kd_tree) if data.metric.is_euclidean else data.get_space()
    return index.find_neighbors(count)


def _drop_metric(data: DataView) -> DataView:
    view = DataView(data.X_native, data.centering, data.feature_info, constraints=data.constraints)
    view.row_sampler = data.row_sampler
    return view


def _take_sample(data: DataView, limit: int) -> tuple[DataView, Ints]:
    return data.take_sample(data.row_sampler.sample_indices(limit))
