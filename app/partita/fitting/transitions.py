"""The movement of rows between the clusters of a previous model and those of a current one."""

from dataclasses import dataclass

import numpy as np
lazy import pandas as pd

from partita_core.model import ClusterId, FittedModel
from partita_numerics.arrays import Ints
from partita_numerics.label_matching import count_overlaps


@dataclass(frozen=True)
class Transitions:
    """The row counts by previous and current cluster."""

    counts: Ints
    """Shape (n_previous_clusters, n_clusters)."""
    previous_ids: list[ClusterId]
    current_ids: list[ClusterId]

    @classmethod
    def count(
        cls, previous: FittedModel, previous_labels: Ints, current: FittedModel, labels: Ints
    ) -> Transitions:
        previous_ids, current_ids = previous.cluster_ids.tolist(), current.cluster_ids.tolist()
        counts = count_overlaps(previous_labels, labels, (len(previous_ids), len(current_ids)))
        return cls(counts, previous_ids, current_ids)

    @property
    def new_clusters(self) -> list[ClusterId]:
        return [cluster for cluster in self.current_ids if cluster not in self.previous_ids]

    @property
    def vanished_clusters(self) -> list[ClusterId]:
        return [cluster for cluster in self.previous_ids if cluster not in self.current_ids]

    @property
    def kept_fraction(self) -> float:
        """The fraction of the rows whose cluster ID is the same under both models."""
        is_same = np.equal.outer(
            *(np.array(ids, object) for ids in (self.previous_ids, self.current_ids))
        )
        return float(self.counts[is_same].sum() / self.counts.sum())

    @property
    def description(self) -> str:
        """Sentences on how many rows moved, and on the new and the vanished clusters."""
        row_count = int(self.counts.sum())
        moved_count = round((1 - self.kept_fraction) * row_count)
        changes = {"New": self.new_clusters, "Vanished": self.vanished_clusters}
        return " ".join(
            [
                f"{self.kept_fraction:.1%} of the rows keep their cluster; {moved_count:,} moved.",
                *(
                    f"{title} cluster{'s' * (len(ids) > 1)}: {', '.join(map(str, ids))}."
                    for title, ids in changes.items()
                    if ids
                ),
            ]
        )

    def to_frame(self) -> pd.DataFrame:
        index = pd.Index(self.previous_ids, name="previous")
        return pd.DataFrame(self.counts, index, pd.Index(self.current_ids, name="current"))
