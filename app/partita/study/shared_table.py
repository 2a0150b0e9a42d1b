"""A dataset that is shared by many jobs."""

from functools import cached_property
from typing import Any

from partita.fitting.previous_model import PreviousModel
from partita.fitting.weighted_fit import inherit_feature_weights
from partita.study.identity import compute_identity
from partita.tables.class_labels import encode_classes
from partita.tables.encoder_settings import describe_encoders
from partita_core.baseline import Baseline
from partita_core.dataset import Table
from partita_core.method import MethodConfig
from partita_core.metric import EUCLIDEAN, Metric
from partita_core.objective import Objective
from partita_core.scaled_table import ScaledTable, select_scaler
from partita_core.scaler import Scaler
lazy from partita.tables.constraints import get_constraint_params


def get_variant_key(method: MethodConfig) -> str:
    """Return text that is equal for methods with the same encoders, given or inherited."""
    start = f" from {method.start.to_spec()}" if isinstance(method.start, PreviousModel) else ""
    return describe_encoders(method.encoders) + start


class SharedTable:
    """A named table that is sent to each worker once, and caches its scaled versions there."""

    def __init__(
        self, name: str, table: Table, scaler: Scaler, variants: dict[str, Table] | None = None
    ) -> None:
        """`variants` has the same rows under other encoders, by `get_variant_key`."""
        self.name, self.table, self.scaler = name, table, scaler
        self._variants = {
            key: SharedTable(name, variant, scaler) for key, variant in (variants or {}).items()
        }
        self._scaled: dict[tuple[type, str, Metric, str], ScaledTable] = {}

    def get_variant(self, method: MethodConfig) -> SharedTable:
        """Return the table as the encoders of `method` have read it."""
        return self._variants.get(get_variant_key(method), self)

    def get_scaled(self, method: MethodConfig, baseline: Baseline | None = None) -> ScaledTable:
        """Return the table scaled for `method`, or for `baseline` if there is one."""
        variant = self.get_variant(method)
        table, objective = inherit_feature_weights(method, variant.table), method.objective
        return variant._apply_scaler(
            table, method.scaler, None if baseline else objective, method.metric
        )

    def _apply_scaler(
        self, table: Table, scaler: Scaler, objective: Objective | None, metric: Metric
    ) -> ScaledTable:
        scaler = select_scaler(table, scaler, objective, metric)
        key = type(scaler), scaler.to_spec(), metric, repr(table.feature_weights)
        if key not in self._scaled:
            self._scaled[key] = ScaledTable(table, scaler, metric)
        return self._scaled[key]

    def get_reporting_table(self, metric: Metric) -> ScaledTable:
        """Return the scaled table on which the indices of all runs are reported in `metric`."""
        return self._apply_scaler(self.table, self.scaler, None, metric)

    @property
    def reporting_table(self) -> ScaledTable:
        """The reporting table for Euclidean distance, which figures also show."""
        return self.get_reporting_table(EUCLIDEAN)

    @cached_property
    def key(self) -> str:
        """A digest of the content and of all metadata that a run stores about the table."""
        table = self.table
        labelings = [] if table.labels is None else [table.labels, *table.alternative_labels]
        classes = list(map(encode_classes, labelings))
        columns = [tuple(column) for column in table.columns]
        content: tuple[Any, ...] = self.reporting_table.digest, table.category_codes, classes
        if (weights := table.get_column_weights()) or table.sample_weight is not None:
            content += (weights, table.sample_weight, self.reporting_table.unweighted.digest)
        if table.constraints:
            content += (get_constraint_params(table),)
        if table.texts is not None:
            content += (table.texts.tolist(),)
        return compute_identity(self.name, *content, columns, table.reader_config)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the table without its cached derived data."""
        variants = {key: variant.table for key, variant in self._variants.items()}
        return SharedTable, (self.name, self.table, self.scaler, variants)
