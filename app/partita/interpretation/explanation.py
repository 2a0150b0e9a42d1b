"""The result of `NeuralClustering.explain`: profiles, rules, representative rows and stability."""

import textwrap
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from partita.interpretation.contrasts import FeatureContrasts
from partita.interpretation.encoded_columns import read_reduced_sources
from partita.interpretation.number_format import format_values
from partita.interpretation.profiles import TRAIT_LEGEND, ClusterProfile, build_profiles
from partita.interpretation.representative_rows import (
    decode_rows,
    find_identifier,
    find_representative_rows,
    format_rows,
)
from partita.interpretation.rules import Rule, fit_rule
from partita.interpretation.stability import Stability, rate_stability
from partita.interpretation.topics import Topic, describe_topics, has_only_texts
from partita.interpretation.unused_columns import drop_absent_columns
from partita_core.dataset import Table
from partita_core.encoder import DecodedFeature
from partita_core.model import FittedModel
from partita_numerics.arrays import Floats, Ints
from partita_numerics.threads import map_in_threads

_MAX_TRAITS = 5
_MAX_DISPLAYED_FEATURES, _MAX_DISPLAYED_COLUMNS = 25, 8

_TEMPLATES = Environment(
    loader=PackageLoader("partita", "interpretation"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class ClusterExplanation(ClusterProfile):
    """A cluster's profile, with its rule, stability and representative rows."""

    rule: Rule
    stability: float | None
    """The mean Jaccard similarity with refits on resamples, or None if it was not measured."""
    typical_rows: pd.DataFrame
    is_unimodal: bool
    """Whether the data have a single density mode, which the clusters subdivide."""
    topic: Topic | None
    """The keywords and representative texts, if the model has keywords."""

    @property
    def heading(self) -> str:
        rows = f"{self.size:,} row{'s' * (self.size != 1)}"
        return f"Cluster {self.cluster}: {rows} ({self.share:.1%})"

    @property
    def stability_description(self) -> str | None:
        if self.stability is None:
            return None
        rating = "not a distinct group" if self.is_unimodal else rate_stability(self.stability)
        return f"{rating} (Jaccard similarity {self.stability:.2f} with fits on resamples)"


@dataclass(frozen=True, repr=False)
class Explanation:
    """An explanation of all clusters. It prints as text, and renders as HTML in a notebook."""

    clusters: list[ClusterExplanation]
    medians: pd.DataFrame
    """Shape (n_features, n_clusters), by descending contrast. For 0/1 features it holds means."""
    binary_features: frozenset[str]
    """The names of the 0/1 features, such as categories."""
    signed_contrasts: pd.DataFrame
    """Shaped like `medians`: -1 if a cluster has the lowest values, and 1 if it has the highest."""
    displayed_columns: list[Any]
    """The columns of the representative rows that the text form shows."""
    warning: str | None
    """A message if the data have fewer density modes than there are clusters."""
    summary: str | None
    """A sentence on how clear and how stable the clusters are, if stability was measured."""
    feature_count: int
    """The number of features, of which `medians` has about 300 at most."""
    identifier: Any
    """The column of the representative rows that identifies them, or None."""
    decoded_features: dict[str, DecodedFeature | None]
    """For each row of `medians`, the kind of value if it is decoded. Dates are days since 1970."""
    coarser_levels: dict[int, list[Topic]]
    """For texts, the topics at each coarser level of the hierarchy, by their number."""
    shows_features: bool
    """False if the features are only those of a text, so that the topics replace them."""

    def format_rows(
        self, cluster: ClusterExplanation, *, all_columns: bool = False
    ) -> pd.DataFrame:
        """Return the representative rows of `cluster`, after a column that identifies them."""
        columns = list(cluster.typical_rows) if all_columns else self.displayed_columns
        return format_rows(cluster.typical_rows, columns, self.identifier)

    def format_medians(self, max_rows: int | None = _MAX_DISPLAYED_FEATURES) -> pd.DataFrame:
        """Return the first `max_rows` rows of `medians`, formatted as strings."""
        medians = self.medians[:max_rows]
        lines = [
            format_values(row.to_numpy(), name in self.binary_features, self.decoded_features[name])
            for name, row in medians.iterrows()
        ]
        return pd.DataFrame(lines, medians.index, medians.columns)

    def to_json(self) -> list[dict[str, Any]]:
        """Return one JSON-compatible dictionary per cluster."""
        return [
            {
                "cluster": cluster.cluster,
                "rule": {"text": str(cluster.rule), **asdict(cluster.rule)},
                "stability": cluster.stability,
                "typical_rows": cluster.typical_rows.index.tolist(),
                "medians": self.medians[cluster.cluster].to_dict(),
            }
            for cluster in self.clusters
        ]

    def __repr__(self) -> str:
        sections = list(filter(None, [self.summary, self.warning and f"Warning: {self.warning}"]))
        for cluster in self.clusters:
            sections.append(_format_section(cluster.heading, self._format_cluster(cluster)))
        for level, topics in self.coarser_levels.items():
            sections.append(f"Coarser level: {level} topics")
            sections += (_format_section(topic.heading, topic.format_lines()) for topic in topics)
        if not self.shows_features:
            return "\n\n".join(sections)
        table = self.format_medians().to_string()
        sections.append(f"Medians and proportions by cluster, by descending contrast:\n{table}")
        if (omitted_count := self.feature_count - _MAX_DISPLAYED_FEATURES) > 0:
            sections[-1] += (
                f"\n... and {omitted_count:,} more features. "
                f"The attribute medians, --json and --report have {len(self.medians):,}."
            )
        return "\n\n".join([*sections, TRAIT_LEGEND])

    def _format_cluster(self, cluster: ClusterExplanation) -> list[str]:
        topic = cluster.topic.format_lines() if cluster.topic else []
        stability = [f"Stability: {text}."] if (text := cluster.stability_description) else []
        if not self.shows_features:
            return topic + stability
        representative_rows = self.format_rows(cluster).to_string(
            index=False, max_colwidth=24, float_format="{:.7g}".format
        )
        return [
            *topic,
            f"Distinguishing features: {'; '.join(map(str, cluster.traits)) or 'none'}",
            f"Rule: {cluster.rule}",
            f"      {cluster.rule.quality_description}",
            *stability,
            "Typical rows:",
            textwrap.indent(representative_rows, "  "),
        ]

    def _repr_html_(self) -> str:
        return _TEMPLATES.get_template("explanation.html").render(
            explanation=self, legend=TRAIT_LEGEND, visible_count=_MAX_DISPLAYED_FEATURES
        )


def _format_section(heading: str, lines: list[str]) -> str:
    return f"{heading}\n" + textwrap.indent("\n".join(lines), "  ")


def explain_clusters(
    model: FittedModel,
    table: Table,
    labels: Ints,
    stability: Stability | None,
    source: Any = None,
    weight_sums: Floats | None = None,
) -> Explanation:
    """Return the explanation of `labels`.

    If `source` is the DataFrame that `table` was read from, representative rows are taken from it.
    `weight_sums` are the cluster sizes of a table whose rows were repeated by sample weights.
    """
    source_values = table.source_values
    if source is not None:
        source_values = read_reduced_sources(table, source, model.reader_config.get("na", []))
    present = replace(drop_absent_columns(model, table), source_values=source_values)
    contrasts = FeatureContrasts(present, labels, model.cluster_ids.tolist())
    order = contrasts.rank_features()
    top_columns = list(dict.fromkeys(contrasts.columns[j].name for j in order))[
        :_MAX_DISPLAYED_COLUMNS
    ]
    clusters, profiles = (
        [],
        build_profiles(contrasts, _MAX_TRAITS, model.cluster_ids.tolist(), weight_sums),
    )
    cluster_labels = np.flatnonzero(contrasts.sizes).tolist()
    rules = map_in_threads(lambda label: fit_rule(contrasts, label), cluster_labels)
    levels = describe_topics(model, table, labels, weight_sums)
    topics = {topic.clusters[0]: topic for topic in levels.pop(len(model.units), [])}
    for label, profile, rule in zip(cluster_labels, profiles, rules, strict=True):
        members = contrasts.row_indices[contrasts.labels == label]
        rows = find_representative_rows(model, table, members)
        clusters.append(
            ClusterExplanation(
                **vars(profile),
                rule=rule,
                topic=topics.get(profile.cluster),
                stability=None if stability is None else float(stability.jaccard_means[label]),
                is_unimodal=stability is not None
                and stability.separation.mode_count == 1 < len(profiles),
                typical_rows=decode_rows(table, rows, top_columns)
                if source is None
                else source.iloc[table.get_source_indices(rows)],
            )
        )
    ids, names = (
        [cluster.cluster for cluster in clusters],
        [contrasts.names[j] for j in order],
    )
    medians = np.array([contrasts.compute_medians(j) for j in order])
    signed_contrasts = (contrasts.upper_excess - contrasts.lower_excess).T[order]
    source_names = {str(name).strip(): name for name in clusters[0].typical_rows.columns}
    return Explanation(
        clusters,
        pd.DataFrame(medians[:, cluster_labels], names, ids),
        frozenset(np.array(contrasts.names)[contrasts.is_binary].tolist()),
        pd.DataFrame(signed_contrasts[:, cluster_labels], names, ids),
        [source_names[name] for name in top_columns if name in source_names]
        or list(source_names.values())[:_MAX_DISPLAYED_COLUMNS],
        stability.separation.warning if stability else None,
        stability.summarize(cluster_labels) if stability else None,
        contrasts.feature_count,
        None if source is None else find_identifier(source, table),
        dict(zip(contrasts.names, contrasts.decoded, strict=True)),
        levels,
        not has_only_texts(model),
    )
