"""Topics as users see them: a model's keywords, with representative texts from their data."""

import re
from dataclasses import dataclass

import numpy as np

from partita.interpretation.representative_rows import rank_by_centrality
from partita_core.dataset import Table
from partita_core.model import ClusterId, FittedModel
from partita_core.terms import split_terms
from partita_numerics.arrays import Floats, Ints

KEYWORD_COUNT = 10
_TEXT_COUNT, _CANDIDATE_COUNT = 3, 30
_MAX_TEXT_LENGTH = 300


@dataclass(frozen=True)
class Topic:
    """A cluster of texts or, at a coarser level of the hierarchy, a union of clusters.

    Attributes
    ----------
    clusters : list
        The cluster IDs.
    size : int
        The row count.
    keywords : list of str
        Up to ten terms, best first.
    representative_texts : list of str
        Up to three texts from the data that was explained.

    Examples
    --------
    >>> import partita
    >>> texts = [f"{words} number {i}" for words in ("Apple pie", "Car engine") for i in range(20)]
    >>> model = partita.NeuralClustering(2, random_state=0).fit(texts)
    >>> model.explain(texts[:5], resamples=0).clusters[0].topic.keywords
    ['apple', 'pie']
    """

    clusters: list[ClusterId]
    size: int
    keywords: list[str]
    representative_texts: list[str]

    @property
    def heading(self) -> str:
        rows = f"{self.size:,} row{'s' * (self.size != 1)}"
        return f"Cluster{'s' * (len(self.clusters) > 1)} {self.format_clusters()}: {rows}"

    def format_clusters(self) -> str:
        return ", ".join(map(str, self.clusters))

    def format_keywords(self) -> str:
        return ", ".join(self.keywords) or "none"

    def format_texts(self, max_length: int = _MAX_TEXT_LENGTH) -> list[str]:
        """Return each representative text as one line of at most `max_length` characters."""
        lines = (" ".join(text.split()) for text in self.representative_texts)
        return [
            line if len(line) <= max_length else f"{line[: max_length - 3]}..." for line in lines
        ]

    def format_lines(self) -> list[str]:
        texts = [f"  - {text}" for text in self.format_texts()]
        return [
            f"Keywords: {self.format_keywords()}",
            *["Representative texts:"] * bool(texts),
            *texts,
        ]


def describe_topics(
    model: FittedModel, table: Table, labels: Ints, weight_sums: Floats | None = None
) -> dict[int, list[Topic]]:
    """Return the nonempty topics by level: the model's clusters first, then ever coarser ones.

    The result is empty for a model without keywords. `weight_sums` replace the row counts.
    """
    if model.topics is None:
        return {}
    tree, ids, topics = model.topics, model.cluster_ids, {}
    totals = np.bincount(labels) if weight_sums is None else weight_sums
    sizes = np.pad(totals, (0, len(ids) - len(totals)))
    for level in (len(ids), *reversed(tree.levels)):
        topics[level] = [
            Topic(
                ids[group].tolist(),
                round(sizes[group].sum()),
                keywords := tree.keywords[node][:KEYWORD_COUNT],
                _select_texts(model, table, rows, keywords),
            )
            for node, group in tree.cut(level).items()
            if len(rows := np.flatnonzero(np.isin(labels, group)))
        ]
    return topics


def has_only_texts(model: FittedModel) -> bool:
    """Return whether the model has keywords, and no feature but a text or its embedding.

    The columns of an embedding have names that differ only in a number.
    """
    names = (re.sub(r"\d+", "", column.name) for column in model.scaling.required_columns)
    return model.topics is not None and len(set(names)) == 1


def _select_texts(model: FittedModel, table: Table, rows: Ints, keywords: list[str]) -> list[str]:
    """Return distinct texts near the center of `rows`, by descending number of `keywords`."""
    if table.texts is None or not len(rows := rows[table.texts[rows].astype(bool)]):
        return []
    central_rows = rank_by_centrality(model, table, rows)[:_CANDIDATE_COUNT]
    texts = list(dict.fromkeys(table.texts[central_rows]))
    texts.sort(key=lambda text: -len(set(keywords).intersection(split_terms(text))))
    return texts[:_TEXT_COUNT]
