"""The Adam update (Kingma and Ba, 2015)."""

import numpy as np

from partita_numerics.arrays import Floats
from partita_numerics.jit import kernel


@kernel
def apply_adam_step(
    weights: Floats,
    moments: Floats,
    gradient: Floats,
    step: int,
    learning_rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> None:
    """Update `weights`, shape (n,), and `moments`, shape (2, n), in place. `step` starts at 1."""
    learning_rate *= np.sqrt(1 - beta2 ** np.float64(step)) / (1 - beta1 ** np.float64(step))
    means, squares = moments[0], moments[1]
    for i in range(len(weights)):
        derivative = np.float64(gradient[i])
        means[i] = beta1 * means[i] + (1 - beta1) * derivative
        squares[i] = beta2 * squares[i] + (1 - beta2) * derivative * derivative
        weights[i] -= learning_rate * means[i] / (np.sqrt(squares[i]) + epsilon)
