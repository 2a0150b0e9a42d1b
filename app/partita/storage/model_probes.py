"""Outputs for synthetic rows, which show on loading whether a component has changed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita.storage.encoder_storage import (
    Arrays,
)
from partita_core.errors import InputError
from partita_core.model import FittedModel


def compute_probes(model: FittedModel) -> Arrays:
    """Return the network's and the scaler's outputs for synthetic rows, to verify on loading."""
    shift, scale, medians = model.centering.shift, model.centering.scale, model.scaling.medians
    rows_near_median = (
        medians
        + np.where(medians == 0, 1, medians) * np.abs(_make_synthetic_rows(len(medians))) / 2
    )
    try:
        scaled = model.scaling(rows_near_median[:2])
    except InputError:  # An encoder may reject values that were not in the training data.
        scaled = np.empty(0)
    return {
        "probe": model.predict_proba(
            shift + scale * _make_synthetic_rows(len(shift)), is_scaled=True
        ),
        "scaler_probe": scaled,
    }


def find_changed_component(model: FittedModel, arrays: Arrays, version: int) -> str | None:
    """Return the kind and name of a component whose outputs differ from the stored probes."""
    architecture = f"architecture {model.architecture.name!r}"
    # The weight count is checked first, because compiled kernels do not check bounds.
    rows, rng = _make_synthetic_rows(model.network.n_features), np.random.default_rng(0)
    weight_count = model.architecture.initial_weights(model.network, rows, 1, rng).shape[1]
    if weight_count != len(model.weights):
        return architecture
    probes = compute_probes(model)
    if not np.allclose(probes["probe"], arrays["probe"], 0, 1e-4, True):
        return architecture
    if version > 1:
        actual, expected = probes["scaler_probe"], arrays["scaler_probe"]
        if actual.shape != expected.shape or not np.allclose(actual, expected, 1e-6, 1e-6):
            return f"scaler {model.scaling.scaler.name!r}"
    return None


def _make_synthetic_rows(width: int) -> NDArray[Any]:
    return np.sin(np.arange(8.0 * width) ** 2).reshape(8, -1)
