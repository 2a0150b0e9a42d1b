"""Gradient descent."""

from typing import Literal

import numpy as np

from partita_core.component import option
from partita_core.optimizer import GradientSettings, Optimizer, Search, SearchSpace
from partita_numerics.arrays import Floats
lazy from partita_numerics.adam import apply_adam_step


class Gd(Optimizer):
    """Gradient descent, with an analytic gradient if available and an estimate otherwise."""

    wants_gradient = True

    method: Literal["adam", "momentum", "plain"] = option("adam", "The update rule.")
    learning_rate: float = option(0.03, "The step size.", low=0, high=1_000, tune=(0.003, 0.3))
    momentum: float = option(0.9, "Decay of the mean gradient.", low=0, high=0.999)
    batch_size: int | None = option(
        None, "Rows per gradient, for objectives that allow minibatches.", low=1, tune=False
    )
    draws: int = option(
        500,
        "A random start is the best of this many samples, capped at a tenth of the budget.",
        low=1,
        tune=(1, 1_000),
    )
    restart: int | None = option(
        40,
        "Restart after this many steps without improvement; None disables it.",
        low=1,
        tune=False,
    )
    pairs: int = option(
        8, "Antithetic pairs per estimated gradient.", low=1, high=500, tune=(2, 32)
    )
    sigma: float = option(0.1, "The scale of the perturbations.", low=1e-6, tune=(0.01, 0.5))

    def get_gradient_settings(self) -> GradientSettings:
        return GradientSettings(self.batch_size, self.pairs, self.sigma)

    def begin(self, space: SearchSpace) -> Search:
        return _GdSearch(self, space)


class _GdSearch:
    def __init__(self, options: Gd, space: SearchSpace) -> None:
        self.options, self.space = options, space
        self.draws = 1 if space.is_warm_start else min(options.draws, space.budget // 10)
        self._restart()

    def _restart(self) -> None:
        space = self.space
        start = space.draw_best(self.draws) if self.draws > 1 else space.draw(1)[0]
        self.weights = start.astype(np.float64)
        self.moments = np.zeros((2, space.size))
        self.step_count, self.stalled_steps = 0, 0
        self.best_loss = self.previous_loss = np.inf

    def ask(self) -> Floats:
        return self.weights[None]

    def tell(self, losses: Floats, gradients: Floats | None) -> None:
        assert gradients is not None
        self._update_weights(gradients[0])
        loss = float(losses[0])
        if loss < self.best_loss - 1e-4 * abs(loss):
            self.best_loss, self.stalled_steps = loss, 0
        elif loss != self.previous_loss or self.options.batch_size is None:  # An epoch is one step.
            self.stalled_steps += 1
        self.previous_loss = loss
        if self.stalled_steps == self.options.restart:
            self._restart()

    def _update_weights(self, gradient: Floats) -> None:
        rate, decay = self.options.learning_rate, self.options.momentum
        if self.options.method == "adam":
            self.step_count += 1
            # The tiny epsilon makes the update independent of the scale of the loss.
            apply_adam_step(
                self.weights, self.moments, gradient, self.step_count, rate, decay, 0.999, 1e-30
            )
            return
        if self.options.method == "momentum":
            gradient = self.moments[0] = decay * self.moments[0] + gradient
        self.weights -= rate * gradient
