"""Particle swarm optimization, with pymoo's velocity rule applied to whole arrays."""

import numpy as np
lazy from pymoo.algorithms.soo.nonconvex.pso import pso_equation

from partita_core.component import option
from partita_core.optimizer import Search, SearchSpace
from partita_numerics.arrays import Floats
from partita_plugins.optimizers.population import PopulationOptimizer


class Pso(PopulationOptimizer):
    """Particle swarm with a global best, by pymoo's velocity rule."""

    inertia: float = option(0.85, "The fraction of velocity that is retained.", low=0, high=1)
    cognitive: float = option(1.5, "Acceleration toward a particle's own best.", low=0, high=4)
    social: float = option(1.5, "Acceleration toward the swarm's best.", low=0, high=4)
    max_velocity: float = option(0.2, "The largest step of a weight.", low=1e-6, tune=(0.02, 1))

    def begin(self, space: SearchSpace) -> Search:
        return _PsoSearch(self, space)


class _PsoSearch:
    def __init__(self, options: Pso, space: SearchSpace) -> None:
        self.options, self.rng = options, space.rng
        self.positions = space.draw(options.population)
        self.max_velocities = np.full(space.size, options.max_velocity, np.float32)
        self.velocities = self.max_velocities * (
            self.rng.random(self.positions.shape, np.float32) - 0.5
        )
        self.best_positions = self.positions.copy()
        self.to_beat = np.full(options.population, np.inf)

    def ask(self) -> Floats:
        return self.positions

    def tell(self, losses: Floats, gradients: Floats | None) -> None:
        options, is_improved = self.options, losses <= self.to_beat
        self.best_positions[is_improved], self.to_beat[is_improved] = (
            self.positions[is_improved],
            losses[is_improved],
        )
        self.positions, self.velocities = pso_equation(
            self.positions,
            self.best_positions,
            self.best_positions[self.to_beat.argmin()],
            self.velocities,
            self.max_velocities,
            options.inertia,
            options.cognitive,
            options.social,
            *self.rng.random((2, *self.positions.shape), np.float32),
            random_state=self.rng,
        )
