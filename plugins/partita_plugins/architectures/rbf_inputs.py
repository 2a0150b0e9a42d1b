"""The inputs of the trainable layers of an RBF network."""

from typing import NamedTuple

from partita_numerics.arrays import Floats, Ints


class RbfInputs(NamedTuple):
    """The outputs of the fixed first layer, with the radial activations in sparse form."""

    units: Ints
    """(rows, active): the indices of the centers nearest to each row."""
    activations: Floats
    """(rows, active); each row sums to one."""
    dense: Floats
    """(rows, units): the linear axes, then the posteriors of each Gaussian mixture."""
    coordinates: Floats
    """(rows, axes): the Gaussians' space: the learned embedding if any, else the linear axes."""


def apply_linear_layer(units: Ints, activations: Floats, dense: Floats, weights: Floats) -> Floats:
    """Return the layer's outputs. `weights` has one row per center, then one per dense unit."""
    outputs: Floats = dense @ weights[-dense.shape[1] :]
    for unit, activation in zip(units.T, activations.T, strict=True):
        outputs += activation[:, None] * weights[unit]
    return outputs
