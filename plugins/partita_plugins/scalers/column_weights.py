"""Weights the columns of the `auto` scaler by their evidence of clusters and their redundancy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partita_numerics.arrays import Floats, Ints
from partita_plugins.scalers import dependence, relevance
from partita_plugins.scalers.columnwise_transform import Treatment
from partita_plugins.scalers.encoded_relevance import summarize_encoded_column

MAX_DISCRETE_VALUES = 20
_MAX_COMPARED_COLUMNS = 200  # Pairwise tests are quadratic, and one column of many matters little.
_IRRELEVANT_WEIGHT = 0.25  # For a continuous column with no evidence of clusters.
_MIN_EXPECTED_COOCCURRENCES = 3  # With fewer, two flags may be mutually exclusive by chance.


class FeatureType(NamedTuple):
    """The properties of a feature's distribution that affect its weight."""

    is_indicator: bool = False
    is_rating: bool = False
    """Whether its values are three or more consecutive integers."""
    has_outlier_group: bool = False
    is_required: bool = False
    """Whether the user named the column, so that it is neither irrelevant nor derived."""
    is_encoded: bool = False


class _ColumnSummary(NamedTuple):
    values: Floats
    """Numeric values or category codes, with NaN where missing."""
    levels: Ints
    """A few discrete levels, with -1 where missing."""
    type: FeatureType


def group_one_hot_flags(values: Floats, groups: Ints, flags: list[int]) -> Ints:
    """Return `groups` with each set of mutually exclusive `flags` merged into one group.

    The columns of a one-hot encoding depend on each other, which is no evidence of clusters.
    """
    if len(flags) > _MAX_COMPARED_COLUMNS:
        return groups
    groups, is_set, row_count = groups.copy(), values[:, flags] > 0, len(values)
    cooccurrences = is_set.T.astype(np.float32) @ is_set
    sizes = cooccurrences.diagonal()
    exclusive_sets: list[list[int]] = []
    for j in np.argsort(-sizes, kind="stable"):
        for members in exclusive_sets:
            is_testable = sizes[j] * sizes[members].sum() >= _MIN_EXPECTED_COOCCURRENCES * row_count
            if is_testable and not cooccurrences[j, members].any():
                members.append(j)
                break
        else:
            exclusive_sets.append([j])
    for members in exclusive_sets:
        # Two rare flags may be mutually exclusive by chance.
        if len(members) > 2 or sizes[members].sum() > row_count / 3:
            groups[np.take(flags, members)] = groups[flags[members[0]]]
    return groups


def compute_feature_weights(
    values: Floats, groups: Ints, types: list[FeatureType], order: Ints
) -> tuple[Floats, Ints]:
    """Return each feature's weight, and the `Treatment` that explains a reduced weight.

    `values` has shape (n_rows, n_features), with NaN where missing. Features with the same entry
    in `groups` encode one column. `order` is the canonical order of the features.
    """
    members = [order[groups[order] == group] for group in dict.fromkeys(groups[order])]
    weights, reasons = np.ones(len(groups)), np.zeros(len(groups), np.int64)
    if 1 < len(members) <= _MAX_COMPARED_COLUMNS:
        results = _compute_column_weights(
            [_summarize_column(values[:, indices], types[indices[0]]) for indices in members]
        )
        for indices, weight, reason in zip(members, *results, strict=True):
            weights[indices], reasons[indices] = weight, reason
    for group in np.unique(groups[[feature.is_indicator for feature in types]]):
        weights[groups == group] *= _compute_indicator_weight(values[:, groups == group])
    return weights, reasons


def _summarize_column(features: Floats, feature_type: FeatureType) -> _ColumnSummary:
    """Return one value and one level per row, for the tests of relevance."""
    if feature_type.is_encoded and features.shape[1] > 1:
        values, levels, is_multimodal = summarize_encoded_column(features)
        return _ColumnSummary(
            values, levels, feature_type._replace(has_outlier_group=is_multimodal)
        )
    values = _collapse_indicators(features)
    if not feature_type.is_indicator:
        return _ColumnSummary(values, relevance.discretize_column(values), feature_type)
    levels = np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])
    return _ColumnSummary(values, levels, feature_type)


def _compute_column_weights(summaries: list[_ColumnSummary]) -> tuple[Floats, Ints]:
    """Return each column's weight and `Treatment`. Derived columns get a weight of zero."""
    columns, _, types = map(list, zip(*summaries, strict=True))
    max_value_count = min(MAX_DISCRETE_VALUES, len(columns[0]) // 5)
    is_discrete = np.array(
        [
            feature.is_indicator
            or (len(np.unique(column)) <= max_value_count and not feature.has_outlier_group)
            for feature, column in zip(types, columns, strict=True)
        ]
    )
    weights, reasons = np.zeros(len(columns)), np.full(len(columns), Treatment.DERIVED)
    is_required = np.array([feature.is_required for feature in types])
    kept = np.flatnonzero(is_required | ~dependence.find_derived_columns(columns, is_discrete))
    weights[kept], reasons[kept] = _compute_relevance_weights(
        [summaries[j] for j in kept], is_discrete[kept]
    )
    return weights, reasons


def _compute_relevance_weights(
    summaries: list[_ColumnSummary], is_discrete: NDArray[np.bool_]
) -> tuple[Floats, Ints]:
    """Return each column's weight and `Treatment`, given that no column is derived.

    A discrete column with no evidence of clusters would only split them, so its weight is zero.
    """
    columns, levels, types = map(list, zip(*summaries, strict=True))
    information, copy_counts = relevance.compute_associations(levels)
    is_multimodal = np.array([feature.has_outlier_group for feature in types])
    if not is_discrete.all():
        # A category and its parent, such as a city and its region, are related by definition.
        for child, parent in np.argwhere((information > 0.5) & np.outer(is_discrete, is_discrete)):
            is_finer = np.ptp(levels[child]) > np.ptp(levels[parent])
            if is_finer and dependence.is_function_of(columns[parent], levels[child]):
                information[child, parent] = information[parent, child] = 0
    is_relevant = is_multimodal | (information.sum(axis=1) > relevance.MIN_INFORMATION)
    adjacency = information > relevance.MIN_INFORMATION
    for j in np.flatnonzero(~is_relevant):
        is_relevant[j] = relevance.has_density_dip(columns[j])
    block_sizes = np.ones(len(columns))  # A unimodal block counts as one irrelevant column.
    for block in dependence.find_unimodal_blocks(columns, is_discrete, adjacency):
        is_relevant[block], block_sizes[block] = is_multimodal[block], len(block)
    is_relevant |= [feature.is_encoded and feature.is_required for feature in types]
    if not is_relevant.any():
        # The levels of a rating come from rounding; those of other discrete columns are modes.
        has_modes = is_discrete & ~np.array([feature.is_rating for feature in types])
        is_relevant = has_modes if has_modes.any() else is_discrete == is_discrete.all()
    is_relevant |= [feature.is_required for feature in types]
    # If all columns are discrete, dropping some may leave fewer distinct rows than n_clusters.
    is_dropped = ~is_relevant & is_discrete & ~is_discrete.all()
    # Redundant columns share one unit of variance.
    weights = np.select(
        [is_dropped, is_relevant], [0, copy_counts**-0.5], _IRRELEVANT_WEIGHT / np.sqrt(block_sizes)
    )
    conditions = [is_dropped, ~is_relevant, weights < 0.8]
    return weights, np.select(
        conditions, [Treatment.UNRELATED, Treatment.DOWN_WEIGHTED, Treatment.REDUNDANT]
    )


def _collapse_indicators(values: Floats) -> Floats:
    """Return one column of numeric values or category codes, with NaN where missing."""
    if values.shape[1] == 1:
        return values[:, 0]
    is_set = np.column_stack([values > 0, ~np.isnan(values).any(axis=1)])
    return np.where(is_set[:, -1], is_set.argmax(axis=1), np.nan)


def _compute_indicator_weight(values: Floats) -> float:
    """Return the geometric mean of the weights for a mismatch distance of 2 and for unit variance.

    The first would underweight a rare category, and the second would let it dominate the clusters.
    """
    mismatch_weight = 2.0 if values.shape[1] == 1 else np.sqrt(2)
    known = values[~np.isnan(values).any(axis=1)]
    variance = known.var(axis=0).sum() if len(known) else 0
    return float(np.sqrt(mismatch_weight / np.sqrt(max(variance, 0.01))))
