"""Computes the columns that `partita predict` adds, and totals that can be merged."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from partita.monitoring.drift import DriftCounts, DriftDetector, predict_details
from partita.tables.labeled_output import AddedColumns
from partita.tables.rows import Block
from partita_core.model import FittedModel


class LabelTotals(NamedTuple):
    sizes: Counter[Any]
    """The row count of each cluster ID."""
    drift_counts: DriftCounts | None


class Labeler:
    """Labels encoded blocks, and accumulates the cluster sizes and the drift statistics."""

    def __init__(self, model: FittedModel, details: bool) -> None:
        self.model, self.details = model, details
        self.sizes = Counter(dict.fromkeys(model.cluster_ids.tolist(), 0))
        self.drift = DriftDetector(model) if model.reference else None

    def label_block(self, block: Block) -> AddedColumns:
        X: Any = block.X
        columns = (
            predict_details(self.model, X)._asdict()
            if self.details
            else {"cluster": self.model.get_ids(self.model.predict(X))}
        )
        ids = columns.pop("cluster")
        self.sizes.update(dict(zip(*np.unique_counts(ids), strict=True)))
        if self.drift:
            self.drift.add(X)
        return {"cluster": ids} | {name: values.round(3) for name, values in columns.items()}

    def get_totals(self) -> LabelTotals:
        return LabelTotals(self.sizes, self.drift.counts if self.drift else None)

    def add_totals(self, totals: LabelTotals) -> None:
        """Add the totals of the rows that another labeler has labeled."""
        self.sizes.update(totals.sizes)
        if self.drift and totals.drift_counts:
            self.drift.add_counts(totals.drift_counts)
