"""How clearly density dips separate the clusters of a partition."""

from typing import NamedTuple

import numpy as np

from partita.fitting.default_partitions import compute_default_partition, find_density_modes
from partita_core.evidence import Evidence
from partita_core.method import MethodConfig
from partita_core.scaled_table import ScaledTable
from partita_numerics.arrays import Ints
from partita_numerics.label_matching import count_overlaps

_MIN_INTACT_FRACTION = 0.9


class Separation(NamedTuple):
    """The density modes of the data, in relation to a partition."""

    evidence: Evidence
    """The default criterion's support for each k, from one upwards."""
    cluster_count: int
    follows_modes: bool
    """Whether there are enough modes, and nearly all rows of each are in one cluster."""

    @property
    def mode_count(self) -> int:
        return self.evidence.k

    @property
    def description(self) -> str:
        """A clause that says how clear the clusters are."""
        modes, clusters = self.mode_count, self.cluster_count
        if clusters == 1:
            return "There is one cluster" + f" for {modes:,} separate groups" * (modes > 1)
        subject = f"The {clusters:,} clusters are"
        if modes == 1:
            return f"{subject} not clearly separated (they divide one continuous group)"
        if modes < clusters:
            return f"{subject} only partly separated (the data have {modes:,} separate groups)"
        if not self.follows_modes:
            return f"{subject} not clearly separated (they cut across {modes:,} separate groups)"
        return f"{subject} clearly separated" + f" (the data have {modes:,} separate groups)" * (
            modes > clusters
        )

    @property
    def warning(self) -> str | None:
        """A message if the data have fewer density modes than there are clusters."""
        if self.mode_count >= self.cluster_count:
            return None
        if self.mode_count == 1:
            return (
                "The data show no clear clusters: they have a single density mode. The "
                f"{self.cluster_count:,} clusters subdivide it, even if they are stable."
            )
        return (
            f"Density dips separate only {self.mode_count:,} groups, so some of the "
            f"{self.cluster_count:,} clusters subdivide one group, even if they are stable."
        )


def measure_separation(method: MethodConfig, scaled: ScaledTable, labels: Ints) -> Separation:
    """Count the density modes of `scaled`, and compare them with the clusters of `labels`."""
    evidence = find_density_modes(method, scaled)
    cluster_count, follows_modes = int(np.count_nonzero(np.bincount(labels))), False
    if evidence.k >= cluster_count > 1:
        modes = compute_default_partition(scaled.view, evidence.k)
        overlaps = count_overlaps(modes, labels, (evidence.k, labels.max() + 1))
        follows_modes = int(overlaps.max(axis=1).sum()) >= _MIN_INTACT_FRACTION * len(labels)
    return Separation(evidence, cluster_count, follows_modes)
