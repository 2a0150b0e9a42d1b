"""Cluster profiles: sizes and distinguishing features, in the data's original units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from partita.interpretation.contrasts import FeatureContrasts
from partita.interpretation.decoded_values import wrap_values
from partita.interpretation.number_format import format_values
from partita.tables.frames import to_frame, to_table
from partita_core.dataset import Table
from partita_core.encoder import DecodedFeature
from partita_core.errors import InputError
from partita_core.model import ClusterId
from partita_numerics.arrays import Floats

_ONE_SIDED_RATIO = 2  # Of the one-sided statistics, for the level "high" or "low".
TRAIT_LEGEND = (
    "Parentheses compare a cluster's median or proportion with that of the other rows. "
    '"Mostly" covers the middle 80% of a cluster.'
)


@dataclass(frozen=True)
class DistinguishingFeature:
    """A feature whose distribution in one cluster differs from that in the other rows."""

    feature: str
    mean: float
    """The mean within the cluster."""
    others: float
    """The mean of all other rows."""
    is_share: bool
    """Whether the feature is 0/1, such as a category, so that its mean is a fraction of rows."""
    median: float
    others_median: float
    level: Literal["high", "low", "mixed"]
    """It is "mixed" if the cluster lies between the other rows, or on both sides of them, and for
    a coordinate, a date or a cyclic value."""
    contrast: float
    """Kuiper's statistic, from 0 to 1."""
    quartiles: tuple[float, float]
    """The first and third quartiles within the cluster."""
    central_range: tuple[float, float]
    """The values between which at least the middle 80% of the cluster lie."""
    decoded: DecodedFeature | None = None
    """The kind of value, if the feature is a tag, a coordinate, a date or cyclic."""

    def __str__(self) -> str:
        if self.is_share:
            return f"{self.feature} ({self.mean:z.0%} vs {self.others:z.0%})"
        if self.level == "mixed":
            bounds = format_values(np.array(self.central_range), decoded=self.decoded)
            return f"{self.feature} mostly {' to '.join(dict.fromkeys(bounds))}"
        cluster_value, other_value, prefix = self.median, self.others_median, ""
        if (cluster_value - other_value) * (
            1 if self.level == "high" else -1
        ) <= 0:  # The medians are tied, as in mostly zero data.
            cluster_value, other_value, prefix = self.mean, self.others, "mean "
        values = " vs ".join(format_values(np.array([cluster_value, other_value])))
        return f"{self.level} {self.feature} ({prefix}{values})"


@dataclass(frozen=True)
class ClusterProfile:
    """A cluster's ID, row count, fraction of all rows, and distinguishing features."""

    cluster: ClusterId
    size: int
    share: float
    traits: list[DistinguishingFeature]
    """In descending order of contrast."""


def profile_clusters(
    X: ArrayLike, labels: ArrayLike, features: Sequence[str] | None = None, max_traits: int = 3
) -> list[ClusterProfile]:
    """Describe each cluster by its size and its distinguishing features.

    Features are ranked by Kuiper's statistic between the cluster and all other rows.

    Parameters
    ----------
    X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
        The unscaled data. It may contain text and missing values.
    labels : array-like of int, shape (n_rows,)
        Cluster labels from 0, from any clustering method. Remove noise rows first.
    features : sequence of str, optional
        Column names, which replace those of `X`.
    max_traits : int, default=3
        The maximum number of distinguishing features per cluster.

    Returns
    -------
    list of ClusterProfile
        One per nonempty cluster, with the attributes ``cluster``, ``size``, ``share`` (its
        fraction of the rows) and ``traits`` (its distinguishing features).

    Examples
    --------
    >>> import partita
    >>> X = [[2001], [2003], [2020], [2022], [2024]]
    >>> profile = partita.profile_clusters(X, [0, 0, 1, 1, 1], features=["year"])[0]
    >>> profile.size, str(profile.traits[0])
    (2, 'low year (2002 vs 2022)')
    """
    frame = to_frame(X)
    if features is None:
        return build_profiles(FeatureContrasts(to_table(X), np.asarray(labels)), max_traits)
    names, column_count = list(map(str, features)), np.shape(X)[-1]
    if len(names) != column_count:
        raise InputError(f"X has {column_count} columns, but features has {len(names)} names.")
    table = (
        Table(to_table(X).X, names) if frame is None else to_table(frame.set_axis(names, axis=1))
    )
    return build_profiles(FeatureContrasts(table, np.asarray(labels)), max_traits)


def build_profiles(
    contrasts: FeatureContrasts,
    max_traits: int = 3,
    ids: Sequence[ClusterId] = (),
    weight_sums: Floats | None = None,
) -> list[ClusterProfile]:
    """Return a profile for each nonempty cluster. `ids` has each label's ID, if they differ.

    `weight_sums` replace the row counts as the sizes.
    """
    sizes = (contrasts.sizes if weight_sums is None else weight_sums).tolist()
    return [
        ClusterProfile(
            ids[cluster] if ids else cluster,
            round(size),
            size / sum(sizes),
            [
                _summarize_feature(contrasts, cluster, j)
                for j in contrasts.select_features(cluster)[:max_traits]
            ],
        )
        for cluster, size in enumerate(sizes)
        if size and cluster in contrasts.labels
    ]


def _summarize_feature(
    contrasts: FeatureContrasts, cluster: int, feature: int
) -> DistinguishingFeature:
    (values, order), decoded = contrasts.sort_values(feature, cluster), contrasts.decoded[feature]
    values, weights = values[order].astype(float), contrasts.weights[order]
    is_member = contrasts.labels[order] == cluster
    magnitude = np.abs(values).max()  # Sums of the unscaled values could overflow.
    mean, others = (
        np.average(values[mask] / magnitude, weights=weights[mask])
        for mask in (is_member, ~is_member)
    )
    upper = contrasts.upper_excess[cluster, feature]
    lower = contrasts.lower_excess[cluster, feature]
    is_one_sided = max(upper, lower) >= _ONE_SIDED_RATIO * min(upper, lower)
    is_one_sided &= not decoded or decoded.tag is not None
    members = values[is_member]
    statistics = np.r_[
        mean * magnitude,
        others * magnitude,
        _compute_weighted_median(values[~is_member], weights[~is_member]),
        np.quantile(members, [0.25, 0.5, 0.75]),
        np.quantile(members, 0.1, method="lower"),
        np.quantile(members, 0.9, method="higher"),
    ]
    mean, others, others_median, low, median, high, first, last = wrap_values(
        statistics, decoded
    ).tolist()
    return DistinguishingFeature(
        contrasts.names[feature],
        mean,
        others,
        bool(contrasts.is_binary[feature]),
        median,
        others_median,
        ("high" if upper > lower else "low") if is_one_sided else "mixed",
        float(contrasts.statistics[cluster, feature]),
        (low, high),
        (first, last),
        decoded,
    )


def _compute_weighted_median(sorted_values: Floats, weights: Floats) -> float:
    """Return the weighted median, as the midpoint of two values if the weight splits evenly."""
    cumulative_fractions = np.cumsum(weights) / weights.sum()
    below, above = sorted_values[np.searchsorted(cumulative_fractions, [0.5 - 1e-9, 0.5 + 1e-9])]
    return float(below / 2 + above / 2)
