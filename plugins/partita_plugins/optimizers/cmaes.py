"""CMA-ES, from Hansen's `cma` package."""

import numpy as np
lazy from cma import CMAEvolutionStrategy

from partita_core.component import option
from partita_core.optimizer import Search, SearchSpace
from partita_numerics.arrays import Floats
from partita_plugins.optimizers.population import PopulationOptimizer

_MAX_FULL_COVARIANCE_WEIGHTS = 50  # A typical budget cannot estimate a larger matrix.
_MAX_INITIAL_SAMPLES = 500


class Cmaes(PopulationOptimizer):
    """Covariance matrix adaptation (cma), with a diagonal covariance above 50 weights."""

    sigma: float = option(0.1, "The initial step size.", low=1e-6, tune=(0.01, 1))

    def begin(self, space: SearchSpace) -> Search:
        return _CmaesSearch(self, space)


class _CmaesSearch:
    def __init__(self, options: Cmaes, space: SearchSpace) -> None:
        self.options, self.space = options, space
        self._restart(use_best_sample=not space.is_warm_start)

    def _restart(self, *, use_best_sample: bool) -> None:
        """Create a new strategy, centered on one initial sample or on the best of many."""
        space = self.space
        mean = (
            space.draw_best(min(_MAX_INITIAL_SAMPLES, space.budget // 10))
            if use_best_sample
            else space.draw(1)[0]
        )
        settings = {
            "popsize": self.options.population,
            "CMA_diagonal": space.size > _MAX_FULL_COVARIANCE_WEIGHTS,
            "CMA_mirrors": 0,
            # With a seed, or without `randn`, cma would use NumPy's global generator.
            "seed": np.nan,
            "randn": lambda *shape: space.rng.standard_normal(shape),
            "verbose": -9,
        }
        self.strategy = CMAEvolutionStrategy(mean.astype(float), self.options.sigma, settings)

    def ask(self) -> Floats:
        self.candidates = self.strategy.ask()
        return np.array(self.candidates)

    def tell(self, losses: Floats, gradients: Floats | None) -> None:
        if losses.min() == losses.max():  # A plateau gives no ranking to adapt to.
            self._restart(use_best_sample=True)
        else:
            self.strategy.tell(self.candidates, losses.tolist())
