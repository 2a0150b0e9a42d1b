"""Kuiper's statistic of each feature, between each cluster and the remaining rows.

The statistic is rank-based, so it is robust to heavy tails and outliers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from partita.interpretation.decoded_values import center_cycle, wrap_values
from partita.interpretation.encoded_columns import is_decodable, summarize_encoded_columns
from partita_core.dataset import Table, get_category_mask, get_column_indices, take_values
from partita_core.errors import InputError
from partita_core.matrices import is_sparse, to_dense
from partita_core.model import ClusterId
from partita_numerics.arrays import Floats, Ints
from partita_numerics.row_sampling import sample_row_indices
from partita_numerics.threads import map_in_threads

_MAX_FEATURES, _MAX_VALUES = 300, 2_000_000
_MIN_ROWS, _MAX_ROWS = 10_000, 100_000
_BIN_COUNT = 64
_MIN_CONTRAST = 0.2  # The minimum effect size that is reported.
_KUIPER_CRITICAL_VALUE = 1.75  # At the 5% level, to be divided by the root of the sample size.


class FeatureContrasts:
    """One-vs-rest contrasts for each cluster and feature.

    A contrast is Kuiper's statistic: the maximum, over value ranges or categories, of the
    cluster's fraction of rows in the range minus the other rows' fraction. 1 is perfect
    separation. Large tables are reduced to a weighted stratified sample and preselected features.
    `ids` has each label's cluster ID, for the description of encoded columns.
    """

    def __init__(self, table: Table, labels: Ints, ids: Sequence[ClusterId] = ()) -> None:
        n_rows, feature_count = table.X.shape
        if labels.shape != (n_rows,):
            raise InputError(
                f"X and labels differ in length: {n_rows} rows but {labels.size} labels."
            )
        max_label = max(n_rows, len(ids)) - 1
        if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() > max_label:
            raise InputError(
                f"labels must be integers from 0 to {max_label}. Remove noise rows (-1) first."
            )
        self.sizes = np.bincount(labels)
        max_rows = np.clip(_MAX_VALUES // min(feature_count, _MAX_FEATURES), _MIN_ROWS, _MAX_ROWS)
        self.row_indices, self.weights = sample_stratified(labels, int(max_rows))
        self.labels = labels[self.row_indices]
        sample = Table(table.X[self.row_indices], table.features, columns=table.columns)
        sample.source_values = {
            column.name: take_values(table.source_values[column.name], self.row_indices)
            for column in table.columns
            if column.name in table.source_values and is_decodable(column)
        }
        table, decoded = summarize_encoded_columns(sample, self.labels, ids)
        X: Any = table.X
        self.feature_count = feature_count = X.shape[1]
        selected = (
            _preselect_features(X, self.labels)
            if feature_count > _MAX_FEATURES
            else np.arange(feature_count)
        )
        X = to_dense(X[:, selected])
        self.values: Floats = np.ascontiguousarray(X.T)
        """Shape (n_features, n_sampled_rows)."""
        self.column_indices = get_column_indices(table.columns)[selected]
        self.names = [table.features[j] for j in selected]
        self.decoded = list(map(decoded.get, self.names))
        """For each feature, its description if it is decoded from an encoder's output, or None."""
        self.columns = [table.columns[index] for index in self.column_indices]
        is_category = get_category_mask(table.columns)[selected]
        self.is_binary = ((self.values == 0) | (self.values == 1) | np.isnan(self.values)).all(
            axis=1
        )
        """Whether each feature is 0/1, and is therefore summarized by its mean, not its median."""
        self.sort_orders = map_in_threads(_argsort_non_missing, list(self.values))
        """For each feature, the indices of the rows with a value, in ascending order of value."""
        excesses = map_in_threads(self._compute_excesses, range(len(self.values)))
        # Shape (n_clusters, n_features): the one-sided statistics, for values above and below.
        self.upper_excess, self.lower_excess = np.transpose(excesses, (1, 2, 0))
        # A category counts only for the clusters in which it is overrepresented.
        self.statistics: Floats = self.upper_excess + self.lower_excess * ~is_category

    def select_features(self, cluster: int) -> Ints:
        """Return the significant features of `cluster`, at most one per column, strongest first."""
        order = np.argsort(-self.statistics[cluster].round(9), kind="stable")
        order = order[np.sort(np.unique(self.column_indices[order], return_index=True)[1])]
        size = int(np.count_nonzero(self.labels == cluster))
        critical_value = _KUIPER_CRITICAL_VALUE * np.sqrt(
            1 / size + 1 / max(len(self.labels) - size, 1)
        )
        selected: Ints = order[
            self.statistics[cluster, order] >= np.clip(critical_value, _MIN_CONTRAST, 0.9)
        ]
        return selected

    def rank_features(self) -> Ints:
        """Return all feature indices by descending contrast, summed over the clusters."""
        return np.argsort(
            -(self.upper_excess + self.lower_excess).sum(axis=0).round(9), kind="stable"
        )

    def sort_values(self, feature: int, cluster: int) -> tuple[Floats, Ints]:
        """Return the feature's values and its sort order. A cycle is cut opposite `cluster`."""
        values, decoded = self.values[feature], self.decoded[feature]
        if not (decoded and decoded.cycle):
            return values, self.sort_orders[feature]
        values = center_cycle(values, values[self.labels == cluster], decoded.cycle[1])
        return values, _argsort_non_missing(values)

    def compute_medians(self, feature: int) -> Floats:
        """Return each cluster's median (mean for a 0/1 feature), or NaN if it has no value."""
        is_present = ~np.isnan(self.values[feature])
        values, labels = self.values[feature, is_present], self.labels[is_present]
        groups = np.split(
            values[np.argsort(labels, kind="stable")],
            np.cumsum(np.bincount(labels, minlength=len(self.sizes)))[:-1],
        )
        aggregate = np.mean if self.is_binary[feature] else np.median
        if (decoded := self.decoded[feature]) and decoded.cycle:
            groups = [center_cycle(group, group, decoded.cycle[1]) for group in groups]
        medians = [aggregate(group) if len(group) else np.nan for group in groups]
        return wrap_values(np.array(medians, np.float64), decoded)

    def _compute_excesses(self, feature: int) -> tuple[Floats, Floats]:
        order, k = self.sort_orders[feature], len(self.sizes)
        if len(order) == 0:
            return np.zeros(k), np.zeros(k)
        sorted_values = self.values[feature, order]
        edges = np.unique(
            sorted_values[np.linspace(0, len(sorted_values) - 1, _BIN_COUNT).astype(int)]
        )
        bin_indices = self.labels[order] * len(edges) + np.searchsorted(edges, sorted_values)
        cluster_counts = (
            np.bincount(bin_indices, self.weights[order], k * len(edges))
            .reshape(k, -1)
            .cumsum(axis=1)
        )
        other_counts = cluster_counts.sum(axis=0) - cluster_counts
        with np.errstate(invalid="ignore"):  # If one side has no values, the contrast is 0.
            cdf_differences = np.nan_to_num(
                cluster_counts / cluster_counts[:, -1:] - other_counts / other_counts[:, -1:]
            )
        return -cdf_differences.min(axis=1), cdf_differences.max(axis=1)


def _argsort_non_missing(values: Floats) -> Ints:
    return np.argsort(values)[: np.count_nonzero(~np.isnan(values))]  # NaN sorts last.


def sample_stratified(labels: Ints, max_rows: int) -> tuple[Ints, Floats]:
    """Return row indices and their inverse sampling weights.

    Beyond `max_rows`, each cluster gets an equal quota, so that small clusters are represented.
    """
    if len(labels) <= max_rows:
        return np.arange(len(labels)), np.ones(len(labels))
    sizes = np.bincount(labels)
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    rows_per_cluster = max(max_rows // int(np.count_nonzero(sizes)), 1)
    sampled_rows = np.sort(
        np.concatenate([rows[sample_row_indices(len(rows), rows_per_cluster)] for rows in members])
    )
    sampled_labels = labels[sampled_rows]
    return sampled_rows, sizes[sampled_labels] / np.bincount(sampled_labels)[sampled_labels]


def _preselect_features(X: Any, labels: Ints) -> Ints:
    """Return the features whose standardized mean in some cluster deviates most from zero."""
    sizes = np.bincount(labels)
    members = csr_array((1 / sizes[labels], (labels, np.arange(len(labels)))))
    X = X if is_sparse(X) else np.nan_to_num(X)
    overall_means = X.mean(axis=0)
    deviations = np.sqrt(np.maximum((X * X).mean(axis=0) - overall_means**2, 0))
    deviations = deviations.astype(np.float64) + 1e-300  # In float32, the offset would be zero.
    count, selected = max(_MAX_FEATURES // len(sizes), 3), []
    for cluster in np.flatnonzero(sizes):
        means = members[[cluster]] @ X
        offsets = np.abs(to_dense(means)[0] - overall_means)
        selected.append(np.argpartition(-offsets / deviations, count)[:count])
    return np.unique(selected)
