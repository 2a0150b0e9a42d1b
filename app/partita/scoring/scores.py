"""Internal validity indices of existing labels."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from partita_core.data_view import DataView
from partita_core.dataset import Table
from partita_core.errors import InputError
from partita_core.limits import MAX_CLUSTERS, MAX_MATRIX_ROWS, require_within
from partita_core.matrices import to_float_matrix
from partita_core.metric import EUCLIDEAN, PRECOMPUTED, Metric, resolve_metric
from partita_core.model import FittedModel
from partita_core.objective import Objective
from partita_core.scaled_table import ScaledTable, select_scaler
from partita_core.scaler import Scaler
from partita_core.scorer import score_labels
from partita_numerics.arrays import Floats, Ints
from partita_numerics.row_sampling import RowSampler
from partita_numerics.threads import split_range
from partita_registry.registry import resolve
from partita_registry.specs import is_keyword
lazy from partita.scoring.label_kernels import encode_small_integers
lazy from partita.tables.encoder_settings import create_encoder_settings, resolve_data_encoders
lazy from partita.tables.frames import to_frame, to_table, warn_about_excluded_columns

_MAX_SILHOUETTE_ROWS = 10_000
_ROUNDING_TOLERANCE = 1e-6  # Relative to the largest distance, for matrices computed in float32.


def score(
    objective: Any,
    X: ArrayLike,
    labels: ArrayLike,
    scale: Any = "none",
    *,
    metric: Any = "euclidean",
    encoders: Any = None,
    feature_weights: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the exact value of an objective for existing labels, on all rows.

    Only an index function that takes ``distances`` is sampled, above its ``max_rows``.

    Parameters
    ----------
    objective : str, Objective or decorated function
        For example ``"db"`` or ``"gdunn(between=3, within=2)"``.
    X : array-like or DataFrame of shape (n_rows, n_columns)
        The data. It may contain text and missing values.
    labels : array-like of shape (n_rows,)
        Numbers or strings. Rows labeled -1 are noise, and are excluded.
    scale : str or Scaler, default="none"
        The scaler to fit to X first. With a fit's `scale`, the result equals its ``score_``.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "cosine", "gower", or a function of two rows. With "precomputed",
        X is the symmetric matrix of distances, shape (n_rows, n_rows).
    encoders : dict, optional
        An encoder by column name or index, as for `NeuralClustering`.
    feature_weights : dict or array-like, optional
        A weight by column name or index, as for `NeuralClustering`.
    sample_weight : array-like of shape (n_rows,), optional
        A whole weight equals repeating the row. Other weights are approximated by resampling.

    Returns
    -------
    float
        The value, in the objective's own direction.

    Examples
    --------
    >>> import partita
    >>> from sklearn.datasets import load_iris
    >>> X, species = load_iris(return_X_y=True)
    >>> round(partita.score("db", X, species), 3)
    0.751
    >>> round(partita.score("silhouette", X, species, metric="cosine"), 3)
    0.722
    """
    objective = resolve(Objective, objective)
    metric = PRECOMPUTED if is_keyword(metric, PRECOMPUTED.name) else resolve_metric(metric)
    metric.require_support(objective)
    scaler, codes = resolve(Scaler, scale), encode_labels(labels)
    if feature_weights is None and sample_weight is None and encoders is None:
        data = _build_view(X, scaler, objective, metric)
        _require_equal_length(data.n_rows, codes)
    else:
        for name, value in {"feature_weights": feature_weights, "encoders": encoders}.items():
            if metric == PRECOMPUTED and value is not None:
                raise InputError(f"{name} cannot be applied to metric=precomputed.")
        source = to_float_matrix(X, compact=True) if (frame := to_frame(X)) is None else frame
        settings = create_encoder_settings(resolve_data_encoders(encoders, source))
        table = to_table(source, feature_weights, sample_weight, settings)
        warn_about_excluded_columns(table, metric)
        _require_equal_length(table.X.shape[0], codes)
        data, rows = _build_weighted_view(table, scaler, objective, metric)
        codes = encode_labels(codes[rows])
    require_multiple_clusters(codes)
    return score_labels(objective, data, codes)


def _require_equal_length(row_count: int, codes: Ints) -> None:
    if len(codes) != row_count:
        raise InputError(
            f"X and labels differ in length: {row_count} rows but {len(codes)} labels."
        )


def _build_weighted_view(
    table: Table, scaler: Scaler, objective: Objective, metric: Metric
) -> tuple[DataView, Ints]:
    """Return the view of the repeated rows, and their indices in `table`."""
    repeated = table.repeat_rows(is_stored=False)
    rows = repeated.get_source_indices(np.arange(repeated.X.shape[0]))
    if metric == PRECOMPUTED:
        require_within(MAX_MATRIX_ROWS, len(rows), "weighted rows of a distance matrix")
        return _build_view(table.X, scaler, objective, metric).take(rows), rows
    return ScaledTable(repeated, select_scaler(table, scaler, objective, metric), metric).view, rows


def _build_view(X: ArrayLike, scaler: Scaler, objective: Objective, metric: Metric) -> DataView:
    if metric == PRECOMPUTED:
        if scaler.name != "none":
            raise InputError(f"scale={scaler.to_spec()} cannot be applied to metric=precomputed.")
        return _build_precomputed_view(to_float_matrix(X))
    if scaler.name == "none" and isinstance(X, np.ndarray):
        with suppress(InputError):  # Skips the scan for missing values, which is slow.
            return DataView(X, metric=metric)
    warn_about_excluded_columns(table := to_table(X), metric)
    return ScaledTable(table, select_scaler(table, scaler, objective, metric), metric).view


def _build_precomputed_view(distances: Floats) -> DataView:
    """Return a view of the validated `distances`, whose only feature is the row number."""
    prefix, row_count = "With metric=precomputed, X must", len(distances)
    if distances.shape != (row_count, row_count):
        raise InputError(f"{prefix} be a square matrix, but has shape {distances.shape}.")
    max_distance = distances.max()
    tolerance = _ROUNDING_TOLERANCE * max_distance
    if not (np.isfinite(max_distance) and distances.min() >= -tolerance):
        raise InputError(f"{prefix} contain only finite distances >= 0.")
    if distances.diagonal().max() > tolerance:
        raise InputError(f"{prefix} have zeros on its diagonal. Convert similarities to distances.")
    for block in split_range(row_count, row_count // 256):
        if np.abs(distances[block] - distances[:, block].T).max() > tolerance:
            raise InputError(f"{prefix} be symmetric.")
    return DataView(np.arange(row_count)[:, None], metric=PRECOMPUTED, metric_input=distances)


def require_multiple_clusters(codes: Ints) -> None:
    """Raise InputError unless `codes` has between 2 and MAX_CLUSTERS clusters."""
    if (count := codes.max(initial=0) + 1) < 2:
        raise InputError(f"An index needs at least two clusters, but labels has {count}.")
    require_within(MAX_CLUSTERS, int(count), "clusters")


def encode_labels(labels: ArrayLike) -> Ints:
    """Return consecutive integer codes from 0 for labels of any type. Noise (-1) stays -1."""
    values = np.asarray(labels)
    if values.ndim != 1:
        raise InputError(f"labels must be one-dimensional, but has shape {values.shape}.")
    if values.dtype.kind == "i":
        codes = np.empty(len(values), np.int32)
        if encode_small_integers(values.astype(np.int64), codes):
            return codes
    if pd.isna(values).any():
        raise InputError(f"The label of row {pd.isna(values).argmax()} is missing.")
    codes = np.full(len(values), -1, np.int32)
    is_clustered = values != -1
    codes[is_clustered] = pd.factorize(values[is_clustered])[0]
    return codes


class IndexValue(NamedTuple):
    """An index value, and whether it was computed on a sample of the rows."""

    value: float
    is_sampled: bool


def compute_index_value(
    objective: Objective, data: DataView, labels: Ints, *, exact: bool = False
) -> IndexValue:
    """Return the index value, on at most `objective.max_rows` rows unless `exact`.

    The value is NaN if there is only one cluster.
    """
    view, rows = data.sample(None if exact else data.metric.limit_rows(objective.max_rows))
    codes = encode_labels(labels[rows])
    value = score_labels(objective, view, codes) if codes.max() >= 1 else np.nan
    return IndexValue(value, view is not data)


def compute_silhouette(model: FittedModel, table: Table, metric: Metric = EUCLIDEAN) -> float:
    """Return the silhouette of the model's predictions, under objective-independent scaling."""
    table = table.repeat_rows(is_stored=False)
    rows = RowSampler(table.X).sample_indices(_MAX_SILHOUETTE_ROWS)
    table, scaling = table.take(rows), model.scaling
    scaler = select_scaler(table, scaling.scaler, None, metric)
    if scaler == scaling.scaler and metric.name != "gower":
        data = DataView(scaling(table.X), metric=metric)
    else:
        data = ScaledTable(table, scaler, metric).view
    value, _ = compute_index_value(resolve(Objective, "silhouette"), data, model.predict(table.X))
    return -1.0 if np.isnan(value) else value
