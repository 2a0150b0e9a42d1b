"""The radial basis function (RBF) network."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from partita_core.architecture import Architecture, Network
from partita_core.baseline import ClusteringTask
from partita_core.component import option
from partita_core.errors import InputError
from partita_core.objective import Output, RequiredOutput
from partita_numerics.arrays import Floats, Ints
from partita_numerics.threads import map_in_threads
from partita_plugins.architectures.rbf_inputs import RbfInputs, apply_linear_layer
lazy from partita_numerics.mixture_kernels import (
    apply_truncated_softmax,
    compute_mahalanobis,
    compute_responsibilities,
)
lazy from partita_plugins.architectures.rbf_estimation import fit_layers, fit_output_layer
lazy from partita_plugins.architectures.rbf_kernels import (
    compute_activations,
    compute_logits,
    select_certain_labels,
    sum_by_center,
)

_BLOCK_ROWS = 128  # A block's products with the centers fit in the CPU cache.
_ROUNDING_MARGIN = 1e-6


class Rbf(Architecture):
    """RBF units on fixed centers, plus linear and Gaussian units; fits boundaries of any shape.

    A row activates its nearest centers. Activations decrease with distance and reach zero at the
    first inactive center, so memberships are continuous. The Gaussian units are fitted to the
    initial clusters and extend smooth boundaries into sparse regions. The weights are a matrix with
    one row per unit and one column per cluster.

    On high-dimensional data, a layer between the radial and the Gaussian units computes a
    16-dimensional embedding, learned from the neighbor graph.
    """

    thread_safe: ClassVar[bool] = True

    centres: int = option(
        400,
        "The maximum number of centers, capped at a third of the row count.",
        low=1,
        high=4000,
        tune=(20, 800),
    )
    active: int = option(
        8, "The number of centers that a row activates.", low=1, high=64, tune=(2, 16)
    )

    def fit_state(self, task: ClusteringTask, start: Ints | None) -> dict[str, Floats]:
        return fit_layers(self, self.centres, task, start)

    def initial_weights(
        self, network: Network, X: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """Return weights that assign each center to the nearest of k random centers."""
        centers, k = network.state["centres"], network.n_clusters
        weights = np.zeros((count, _count_units(network), k))
        norms = (centers**2).sum(axis=1)
        for matrix in weights:
            seed_indices = rng.choice(len(centers), k, replace=k > len(centers))
            similarities = 2 * centers @ centers[seed_indices].T - norms[seed_indices]
            similarities -= similarities.mean(axis=1, keepdims=True)
            matrix[: len(centers)] = similarities / (similarities.std() or 1)
        return (weights + rng.normal(0, 0.01, weights.shape)).reshape(count, -1)

    def encode(self, network: Network, X: Floats) -> RbfInputs:
        _count_units(network)
        state, rows = network.state, np.asarray(X, np.float64)
        coordinates: Floats = rows @ state["axes"]
        units, activations = self._activate_centers(state["centres"], rows)
        linear = coordinates / np.sqrt(coordinates.shape[1])
        if "embedding" in state:
            coordinates = apply_linear_layer(units, activations, linear, state["embedding"])
        dense = np.hstack([linear, _compute_posteriors(network, coordinates).T])
        return RbfInputs(units, activations, np.ascontiguousarray(dense), coordinates)

    def predict_labels(self, network: Network, weights: Floats, X: Floats, units: Ints) -> Ints:
        """Search for the nearest centers only where the radial units can change the label.

        A row's activations sum to one, so their term lies between the extremes of their weights.
        Ties within rounding are left to `forward`.
        """
        state = network.state
        if "embedding" in state:
            return super().predict_labels(network, weights, X, units)
        matrix = weights.reshape(_count_units(network), network.n_clusters)[:, units]
        columns = state["axes"].T @ X.T
        radial, linear, gaussian = np.split(
            matrix, np.cumsum([len(state["centres"]), len(columns)])
        )
        logits = (linear.T / np.sqrt(len(linear))) @ columns
        if "means" in state:
            logits += gaussian.T @ _estimate_posteriors(state, columns)
        result = select_certain_labels(
            logits, radial.min(axis=0) - _ROUNDING_MARGIN, radial.max(axis=0)
        )
        rows = np.flatnonzero(result < 0)
        labels, terms = np.empty(len(rows), np.int32), np.empty((len(rows), len(units)))
        activations = self._activate_centers(state["centres"], X[rows])
        compute_logits(*activations, np.empty((len(rows), 0)), radial.copy(), labels, terms)
        logits, zeros = np.add(logits[:, rows], terms.T, order="C"), np.zeros(len(units))
        result[rows] = select_certain_labels(logits, zeros - _ROUNDING_MARGIN, zeros)
        if len(ties := np.flatnonzero(result < 0)):
            result[ties] = super().predict_labels(network, weights, X[ties], units)
        return result

    def forward(self, network: Network, weights: Floats, inputs: RbfInputs) -> list[Floats]:
        logits = self._compute_logits(network, weights, inputs, network.n_clusters)[1]
        memberships = np.exp(logits, out=logits)
        memberships /= memberships.sum(axis=1, keepdims=True)
        return [memberships.astype(weights.dtype, copy=False)]

    def forward_batch(
        self, network: Network, weights: Floats, inputs: RbfInputs, needs: RequiredOutput
    ) -> Output:
        if needs != "labels":
            return super().forward_batch(network, weights, inputs, needs)
        return Output(
            np.array([self._compute_logits(network, vector, inputs, 0)[0] for vector in weights])
        )

    def backward(
        self,
        network: Network,
        weights: Floats,
        inputs: RbfInputs,
        layers: Sequence[Floats],
        gradients: Sequence[Floats | None],
    ) -> Floats:
        P, dP = layers[-1], gradients[-1]
        if dP is None:
            return np.zeros_like(weights)
        logit_gradient = P * (dP - np.einsum("ij,ij->i", P, dP)[:, None])
        logit_gradient = np.array(logit_gradient, np.float64, order="C")
        radial = sum_by_center(
            inputs.units, inputs.activations, logit_gradient, len(network.state["centres"])
        )
        return np.vstack([radial, inputs.dense.T @ logit_gradient]).ravel().astype(weights.dtype)

    def represent(self, network: Network, weights: Floats, inputs: RbfInputs) -> Floats:
        return inputs.coordinates

    def imitate(self, network: Network, task: ClusteringTask, labels: Ints) -> Floats:
        return fit_output_layer(self, network, task, labels)

    def refit(self, network: Network, task: ClusteringTask, labels: Ints) -> Floats:
        return fit_output_layer(self, network, task, labels, exact=True)

    def _activate_centers(self, centers: Floats, rows: Floats) -> tuple[Ints, Floats]:
        """Return the nearest centers of each row, and their activations."""
        shape, norms = (len(rows), min(self.active, len(centers))), (centers**2).sum(axis=1)
        units, activations = np.empty(shape, np.int32), np.empty(shape)

        def activate_block(block_start: int) -> None:
            block = slice(block_start, block_start + _BLOCK_ROWS)
            compute_activations(rows[block] @ centers.T, norms, units[block], activations[block])

        map_in_threads(activate_block, range(0, len(rows), _BLOCK_ROWS), serial=len(rows) < 1_000)
        return units, activations

    def _compute_logits(
        self, network: Network, weights: Floats, inputs: RbfInputs, logit_count: int
    ) -> tuple[Ints, Floats]:
        """Return the labels, and the first `logit_count` logits of each row."""
        unit_count = len(network.state["centres"]) + inputs.dense.shape[1]
        labels = np.empty(len(inputs.units), np.int32)
        logits = np.empty((len(inputs.units), logit_count))
        matrix = weights.astype(np.float64).reshape(unit_count, network.n_clusters)
        compute_logits(inputs.units, inputs.activations, inputs.dense, matrix, labels, logits)
        return labels, logits


def _compute_posteriors(network: Network, coordinates: Floats) -> Floats:
    """Return the outputs of the Gaussian units, shape (n_units, n_rows)."""
    state, columns = network.state, np.array(coordinates.T, order="C")
    posteriors, ones = [columns[:0]], np.ones(len(coordinates))
    for factors, peaks in zip(state.get("factors", ()), state.get("peaks", ()), strict=True):
        distances = compute_mahalanobis(columns, np.array(state["means"]), np.array(factors))
        posteriors.append(compute_responsibilities(peaks[:, None] - distances / 2, ones)[0])
    return np.vstack(posteriors)


def _estimate_posteriors(state: dict[str, Floats], columns: Floats) -> Floats:
    """Return `_compute_posteriors` of `columns.T`, up to rounding errors, in less time.

    If the Gaussians share their covariance, the differences of their log densities are linear.
    """
    means, k = np.array(state["means"]), len(state["means"])
    log_densities = np.empty((2, k, columns.shape[1]))
    for factors, peaks, out in zip(state["factors"], state["peaks"], log_densities, strict=True):
        if (factors == factors[0]).all():
            whitening = np.linalg.inv(np.tril(factors[0]))
            center = means.mean(axis=0)
            offsets = (means - center) @ whitening.T
            np.matmul(coefficients := offsets @ whitening, columns, out=out)
            out += (peaks - coefficients @ center - (offsets**2).sum(axis=1) / 2)[:, None]
        else:
            np.multiply(compute_mahalanobis(columns, means, np.array(factors)), -0.5, out=out)
            out += peaks[:, None]
        apply_truncated_softmax(out)
    return log_densities.reshape(2 * k, -1)


def _count_units(network: Network) -> int:
    """Return the number of inputs of the output layer, after validating the state's shapes.

    The state may come from a model file, and the kernels do not check bounds.
    """
    state, d, k = network.state, network.n_features, network.n_clusters
    center_count, axis_count = len(state["centres"]), state["axes"].shape[-1]
    expected: dict[str, tuple[int, ...]] = {"centres": (center_count, d), "axes": (d, axis_count)}
    width = state["embedding"].shape[-1] if "embedding" in state else axis_count
    if "embedding" in state:
        expected["embedding"] = center_count + axis_count, width
    if len(state) > len(expected):
        expected |= {"means": (k, width), "factors": (2, k, width, width), "peaks": (2, k)}
    actual = {name: array.shape for name, array in state.items()}
    if center_count == 0 or actual != expected:
        raise InputError(
            f"The rbf state has invalid array shapes {actual}; expected {expected}, with at least "
            "one center."
        )
    return center_count + int(axis_count) + 2 * k * ("means" in state)
