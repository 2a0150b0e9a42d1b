"""The default scaler. docs/scaling.md explains its rules."""

from typing import ClassVar

import numpy as np

from partita_core.component import option
from partita_core.data_view import FeatureInfo
from partita_core.dataset import Column, get_column_indices, get_encoded_mask
from partita_core.metric import Metric
from partita_core.objective import Objective
from partita_core.scaler import Scaler, ScalerState
from partita_core.weighting import Weighting
from partita_numerics.arrays import Floats
from partita_numerics.row_sampling import RowSampler
from partita_plugins.scalers.plain import NoScaling, Standard, Unit
lazy from partita_plugins.scalers.column_analysis import fit_columnwise_transform
lazy from partita_plugins.scalers.columnwise_transform import ColumnwiseTransform, Treatment
lazy from partita_plugins.scalers.compression import Compression, fit_compression
lazy from partita_plugins.scalers.dependence import find_noise_features


class Auto(Scaler):
    """Handles skew, outliers and irrelevant columns; `standard` for non-default objectives."""

    takes_missing: ClassVar[bool] = True
    imputation_description: ClassVar[str] = "from the rest of the row"
    takes_compact: ClassVar[bool] = True
    is_centered: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True
    applies_weights: ClassVar[bool] = True

    always: bool = option(False, "Apply it with every objective and baseline.", tune=False)

    def select_for_objective(self, objective: Objective | None) -> Scaler:
        """Fall back to `standard`, on which published values of validity indices are based."""
        return self if self.always or (objective and objective.adaptive_scaling) else Standard()

    def select_for_metric(self, metric: Metric) -> Scaler:
        """Keep what the metric measures: the origin for cosine, and the units for a function."""
        if self.always or metric.is_euclidean:
            return self
        if metric.function:
            return NoScaling()
        return Unit() if metric.name == "cosine" else Standard()

    def fit(self, X: Floats, columns: list[Column]) -> ScalerState:
        return self.fit_weighted(X, columns, Weighting.make_uniform(X.shape[1]))

    def fit_weighted(self, X: Floats, columns: list[Column], weighting: Weighting) -> ScalerState:
        sampler = weighting.row_sampler or RowSampler(X)
        is_encoded = get_encoded_mask(columns)
        is_noise = np.zeros(X.shape[1], bool)
        is_noise[~is_encoded] = find_noise_features(
            X[:, ~is_encoded] if is_encoded.any() else X, sampler
        )
        is_columnwise = (is_noise | is_encoded).any() or any(c.categories for c in columns)
        compression = None if is_columnwise else fit_compression(X, weighting, sampler)
        return (
            compression or fit_columnwise_transform(X, columns, is_noise, weighting, sampler)
        )._asdict()

    def transform(self, state: ScalerState, X: Floats) -> Floats:
        return (Compression if "axes" in state else ColumnwiseTransform)(**state).transform(X)

    def get_feature_info(self, state: ScalerState, X: Floats, columns: list[Column]) -> FeatureInfo:
        if "axes" in state:
            return FeatureInfo(np.arange(state["axes"].shape[1] + 1), is_compressed=True)
        columnwise = ColumnwiseTransform(**state)
        is_unknown = columnwise.find_unknown_values(X)
        return FeatureInfo(columnwise.groups, is_unknown if is_unknown.any() else None)

    def find_unused_columns(self, state: ScalerState, columns: list[Column]) -> list[str]:
        is_unused = np.ones(len(columns), bool)
        is_unused[get_column_indices(columns)[state["sources"]]] = False
        if "treatments" in state:  # A table of constants gets one placeholder feature.
            is_unused |= (state["treatments"] & (Treatment.CONSTANT | Treatment.NEARLY_EMPTY)) > 0
        return [columns[j].name for j in np.flatnonzero(is_unused)]

    def describe_transforms(
        self, state: ScalerState, columns: list[Column]
    ) -> dict[str, list[str]]:
        if "axes" in state:
            used = set(state["sources"].tolist())
            action = Compression(**state).describe_steps()
            return {
                action: [column.name for j, column in enumerate(columns) if j in used],
                "not used, as nearly constant or nearly empty": [
                    column.name for j, column in enumerate(columns) if j not in used
                ],
            }
        return {
            description: [columns[j].name for j in np.flatnonzero(state["treatments"] & treatment)]
            for treatment, description in Treatment.get_descriptions().items()
        }
