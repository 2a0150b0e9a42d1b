"""`partita fit --alternatives` and `--use-alternative`, and the alternatives of `--report`."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from partita.fitting.alternatives import MAX_ARI, iter_alternatives
from partita.fitting.division import describe_division
from partita.fitting.single_run import RunResult
from partita.interpretation.topics import KEYWORD_COUNT
from partita.terminal.console import print_message, print_table
from partita_core.data_view import DataView
from partita_core.errors import InputError
from partita_core.scaled_table import ScaledTable
from partita_numerics.rand_index import compute_ari

SHORT_KEYWORD_COUNT = 4
_REPORT_COUNT = 4


class Segmentation(NamedTuple):
    """The fit that the other options define, which has the index 0, or an alternative to it."""

    index_in_list: int
    run: RunResult
    description: str
    ari: float
    """The adjusted Rand index with segmentation 0."""
    command: str

    @property
    def sizes(self) -> dict[Any, int]:
        """The row count of each cluster, by ID."""
        return dict(zip(self.run.fit.model.cluster_ids.tolist(), self.run.fit.sizes, strict=True))

    def get_keywords(self, count: int) -> dict[Any, list[str]]:
        """Return `count` keywords of each cluster by ID, or nothing if the data have no texts."""
        tree = self.run.fit.model.topics
        return {
            cluster: tree.keywords[label][:count]
            for label, cluster in enumerate(self.sizes)
            if tree
        }

    def to_json(self) -> dict[str, Any]:
        keywords = list(self.get_keywords(KEYWORD_COUNT).values())
        return {
            "alternative": self.index_in_list,
            "description": self.description,
            "n_clusters": len(self.sizes),
            "cluster_ids": list(self.sizes),
            "sizes": list(self.sizes.values()),
            **({"keywords": keywords} if keywords else {}),
            "ari_with_first": self.ari,
            "command": self.command,
        }


@dataclass(frozen=True)
class AlternativeFinder:
    """Finds the alternatives to a run, each with the command that reproduces it."""

    run: RunResult
    scaled: ScaledTable
    command: str

    def find_requested(
        self, count: int | None, n_clusters: str | None, selected_index: int, *, has_report: bool
    ) -> list[Segmentation]:
        """Return the run and its alternatives: `count`, or more to include `selected_index`."""
        required_count = max(count or _REPORT_COUNT * has_report, selected_index + 1)
        segmentations = list(islice(self._iter_segmentations(n_clusters), required_count))
        message = (
            f"Found only {len(segmentations)} segmentations whose adjusted Rand index with each "
            f"other is below {MAX_ARI}. Try a range as --alternative-k."
        )
        if selected_index >= len(segmentations):
            raise InputError(f"--use-alternative {selected_index} does not exist. {message}")
        if len(segmentations) < (count or 0):
            print_message(f"Warning: {message}")
        return segmentations

    def find_neighbors(self) -> list[Segmentation]:
        """Return the best segmentations with one cluster less and with one more, if feasible."""
        k, view = len(self.run.fit.sizes), self.scaled.view
        return [
            segmentation
            for other_k in (k - 1, k + 1)
            if other_k > 1 and _is_feasible(self.run, view, other_k)
            for segmentation in islice(self._iter_segmentations(str(other_k)), 1, 2)
        ]

    def _iter_segmentations(self, n_clusters: str | None) -> Iterator[Segmentation]:
        fit = self.run.fit
        yield Segmentation(0, self.run, describe_division(self.scaled, fit.labels), 1, self.command)
        k_option = f" --alternative-k {''.join(n_clusters.split())}" if n_clusters else ""
        runs = iter_alternatives(self.run.method, self.scaled, fit.model, fit.labels, n_clusters)
        for index, run in enumerate(runs, 1):
            description, ari = (
                run.fit.model.provenance["description"],
                compute_ari(fit.labels, run.fit.labels),
            )
            command = f"{self.command}{k_option} --use-alternative {index}"
            yield Segmentation(index, run, description, ari, command)


def _is_feasible(run: RunResult, view: DataView, k: int) -> bool:
    try:
        run.method.check(view, k)
    except InputError:
        return False
    return True


def print_alternatives(segmentations: list[Segmentation]) -> None:
    rows = [
        (
            segmentation.index_in_list,
            "\n".join(
                [
                    segmentation.description,
                    *(
                        f"  {cluster}: {', '.join(terms)}"
                        for cluster, terms in segmentation.get_keywords(SHORT_KEYWORD_COUNT).items()
                    ),
                ]
            ),
            ", ".join(f"{size:,}" for size in segmentation.sizes.values()),
            len(segmentation.sizes),
            f"{segmentation.ari:z.2f}",
        )
        for segmentation in segmentations
    ]
    print()
    print_table(
        ["Alternative", "Description", "Cluster sizes", "k", "ARI with 0"], rows, text_columns=3
    )
    print(
        "To explain, save or write an alternative, add --use-alternative N. These reproduce each:"
    )
    for segmentation in segmentations[1:]:
        print(f"  {segmentation.command}")
