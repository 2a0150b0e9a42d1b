"""Scalers that apply the same transform to every feature, including one-hot indicators."""

from typing import ClassVar

import numpy as np
lazy from sklearn.decomposition import PCA

from partita_core.centering import Centering, compute_mean_and_std
from partita_core.component import option
from partita_core.data_view import FeatureInfo
from partita_core.dataset import Column, get_column_indices, get_encoded_mask, get_feature_slices
from partita_core.errors import InputError
from partita_core.limits import MAX_COLUMNS
from partita_core.scaler import Scaler, ScalerState
from partita_core.weighting import Weighting
from partita_numerics.arrays import Floats
from partita_numerics.row_sampling import RowSampler
lazy from partita_numerics.disclosure import fit_nondisclosing_axes

_GAUSSIAN_IQR = 1.349  # In standard deviations.
_SAMPLE_ROWS = 100_000


def _get_encoded_slices(columns: list[Column]) -> list[slice]:
    pairs = zip(columns, get_feature_slices(columns), strict=True)
    return [features for column, features in pairs if column.is_encoded]


class _UniformScaler(Scaler):
    thread_safe: ClassVar[bool] = True
    action: ClassVar[str]

    def get_feature_info(
        self, state: ScalerState, X: Floats, columns: list[Column]
    ) -> FeatureInfo | None:
        is_missing = np.isnan(X)
        return FeatureInfo(get_column_indices(columns), is_missing if is_missing.any() else None)

    def describe_transforms(
        self, state: ScalerState, columns: list[Column]
    ) -> dict[str, list[str]]:
        return {
            self.action: [column.name for column in columns if column.categories is None],
            f"a 0/1 feature for each category, {self.action}": [
                column.name for column in columns if column.categories is not None
            ],
        }


class NoScaling(_UniformScaler):
    """No scaling; for columns that share a unit, such as coordinates."""

    name = "none"
    action: ClassVar[str] = "used unscaled"

    def transform(self, state: ScalerState, X: Floats) -> Floats:
        return X


class Standard(_UniformScaler):
    """Standardizes each feature to a mean of zero and a standard deviation of one."""

    is_centered: ClassVar[bool] = True
    action: ClassVar[str] = "standardised"

    def fit(self, X: Floats, columns: list[Column]) -> ScalerState:
        mean, deviation = compute_mean_and_std(X)
        for features in _get_encoded_slices(columns):  # One scale keeps the distances' ratios.
            deviation[features] = np.sqrt(np.mean(deviation[features] ** 2))
        # A column that varies only by rounding error must stay constant.
        is_constant = deviation <= 1e-15 * np.abs(mean)
        deviation[is_constant] = np.maximum(np.abs(mean[is_constant]), 1)
        return {"shift": mean, "scale": deviation}

    def transform(self, state: ScalerState, X: Floats) -> Floats:
        if not state["shift"].shape == state["scale"].shape == X.shape[1:]:
            raise InputError(
                f"The scaler {self.name} has shift and scale of shapes {state['shift'].shape} "
                f"and {state['scale'].shape}, but X has {X.shape[1]} features."
            )
        return Centering(state["shift"], state["scale"])(X)


class Robust(Standard):
    """Scales by the median and the interquartile range, which are robust to outliers."""

    is_centered: ClassVar[bool] = False
    action: ClassVar[str] = "scaled by median and quartiles"

    def fit(self, X: Floats, columns: list[Column]) -> ScalerState:
        sample = _sample_rows(X)
        low, median, high = np.quantile(sample, [0.25, 0.5, 0.75], axis=0)
        # The quartiles of a rare flag coincide.
        deviation = super().fit(X, columns)["scale"]
        spread = np.where(high > low, (high - low) / _GAUSSIAN_IQR, deviation)
        spread = np.where(get_encoded_mask(columns), deviation, spread)
        return {"shift": median, "scale": spread}


class Unit(_UniformScaler):
    """Normalizes each row to unit length, so that distances follow cosine similarity."""

    action: ClassVar[str] = "divided by the row's length"
    applies_weights: ClassVar[bool] = True

    def fit_weighted(self, X: Floats, columns: list[Column], weighting: Weighting) -> ScalerState:
        return {"factors": weighting.factors / weighting.factors.max()}

    def transform(self, state: ScalerState, X: Floats) -> Floats:
        X = X * state["factors"] if "factors" in state else X
        # Divide by the largest magnitude first, so that the norm cannot overflow.
        rows = X / np.maximum(np.abs(X).max(axis=1, keepdims=True), np.finfo(float).tiny)
        directions: Floats = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
        return directions


class Pca(_UniformScaler):
    """Projects the rows onto the leading principal components."""

    action: ClassVar[str] = "projected onto principal components"
    applies_weights: ClassVar[bool] = True

    components: int | None = option(
        None, "Number of components; None uses `variance`.", low=1, high=MAX_COLUMNS, tune=False
    )
    variance: float = option(0.95, "Fraction of the variance to keep.", low=0, high=1)
    standardise: bool = option(True, "Standardize the features first.")
    whiten: bool = option(False, "Give every component the same variance.")

    def fit(self, X: Floats, columns: list[Column]) -> ScalerState:
        return self.fit_weighted(X, columns, Weighting.make_uniform(X.shape[1]))

    def fit_weighted(self, X: Floats, columns: list[Column], weighting: Weighting) -> ScalerState:
        if self.whiten and (weighting.factors != 1).any():
            raise InputError(
                f"The scaler {self.to_spec()} would undo feature_weights by whitening, and the "
                "weight of one column that an encoder's features share."
            )
        state = Standard().fit(X, columns) if self.standardise else vars(Centering.fit(X))
        unit, state["scale"] = state["scale"][0], state["scale"] / weighting.factors
        rows = Standard().transform(state, _sample_rows(X))
        if not rows.any():
            return {**state, "axes": np.eye(X.shape[1], 1)}

        def fit_axes(centered: Floats) -> Floats:
            if not centered.any():
                return np.eye(X.shape[1], 1)
            pca = PCA(self.components and min(self.components, *centered.shape), random_state=0)
            variance_ratios = pca.fit(centered).explained_variance_ratio_
            component_count = int((variance_ratios > 1e-12).sum())
            if self.components is None:
                last_index = int(variance_ratios.cumsum().searchsorted(self.variance))
                component_count = min(component_count, last_index + 1)
            if len(centered) <= X.shape[1]:  # More axes would span the rows themselves.
                component_count = min(component_count, max(len(centered) // 2, 1))
            return np.asarray(pca.components_[:component_count].T)

        axes = fit_nondisclosing_axes(rows - rows.mean(axis=0), fit_axes, weighting.has_copies)
        if self.whiten:
            deviations = (rows @ axes).std(axis=0, ddof=1)
            axes = axes / np.where(deviations > 0, deviations, 1)
        elif not self.standardise:
            axes = axes * unit
        return {**state, "axes": axes}

    def transform(self, state: ScalerState, X: Floats) -> Floats:
        components: Floats = Standard().transform(state, X) @ state["axes"]
        return components

    def get_feature_info(self, state: ScalerState, X: Floats, columns: list[Column]) -> None:
        return None


def _sample_rows(X: Floats) -> Floats:
    return X if len(X) <= _SAMPLE_ROWS else X[RowSampler(X).sample_indices(_SAMPLE_ROWS)]
