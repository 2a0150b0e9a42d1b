"""The linear, multilayer perceptron and sigmoid architectures."""

from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, PositiveInt

from partita_core.architecture import Network
from partita_core.component import option
from partita_core.limits import MAX_WEIGHTS, require_within
from partita_numerics.arrays import Floats
from partita_plugins.architectures.dense import Activation, Dense

Widths = Annotated[
    tuple[PositiveInt, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, int) else value),
]


class Linear(Dense):
    """A softmax layer without hidden layers: decision boundaries are hyperplanes."""


class _MultilayerDense(Dense):
    hidden: Widths = option((16,), "Units in each hidden layer, such as [16, 8].")

    def get_widths(self, network: Network) -> list[int]:
        return [network.n_features, *self.hidden, network.n_clusters]


class Mlp(_MultilayerDense):
    """A multilayer perceptron of any depth, with a softmax output."""

    activation: Activation = option("tanh", "The hidden units' activation.")

    def get_activation(self) -> Activation:
        return self.activation


class SigmoidMlp(_MultilayerDense):
    """Xiao and Zhu's network: sigmoid units throughout; the smallest output gives the label."""

    name = "sigmoid_mlp"
    complement = True

    def get_activation(self) -> Activation:
        return "sigmoid"

    def initial_weights(
        self, network: Network, X: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """Return Gaussian weights, as in the paper, scaled by each unit's fan-in."""
        layers = [(inputs + 1, units) for inputs, units in pairwise(self.get_widths(network))]
        sizes = [inputs * units for inputs, units in layers]
        require_within(MAX_WEIGHTS, sum(sizes), "weights")
        deviations = np.repeat([2 / np.sqrt(inputs) for inputs, _ in layers], sizes)
        weights: Floats = deviations * rng.standard_normal((count, len(deviations)))
        return weights
