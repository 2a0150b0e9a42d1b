"""Runs a pymoo `Algorithm` through its `ask` and `tell` interface."""

from copy import deepcopy
from typing import Any

import numpy as np
from pymoo.core.individual import Individual
from pymoo.core.problem import Problem
from pymoo.termination.max_eval import MaximumFunctionCallTermination

from partita_core.optimizer import SearchSpace
from partita_numerics.arrays import Floats
from partita_plugins.optimizers.pymoo_rng import seed_pymoo
from partita_plugins.optimizers.reference_points import count_reference_columns

_BOUNDS_SAMPLE_COUNT = 20
_MIN_STEP_CANDIDATES = 50  # Keeps `patience` meaningful for algorithms with one candidate per step.
_MAX_EMPTY_STEPS = 100  # Consecutive steps without candidates, after which the algorithm restarts.


class _WeightProblem(Problem):  # type: ignore[misc]
    """The weights as a pymoo problem. Losses include the cluster size penalty.

    pymoo's own constraints are not used, because some of its algorithms reject them.
    """

    def __init__(self, space: SearchSpace, column_count: int, low: Floats, high: Floats) -> None:
        super().__init__(space.size, column_count, xl=low, xu=high)
        self.space, self.remaining_budget = space, space.budget
        self.pending_losses: Floats | None = None
        """The losses passed to `tell`. If None, `_evaluate` scores the candidates itself."""

    def _evaluate(self, X: Floats, out: dict[str, Floats]) -> None:
        losses = self.space.score(X) if self.pending_losses is None else self.pending_losses
        out["F"] = losses if self.n_obj == self.space.n_objectives else losses.repeat(self.n_obj)
        self.pending_losses = None
        self.remaining_budget -= len(X)

    def __deepcopy__(self, memo: Any) -> _WeightProblem:
        """Return `self`, so that `save_history` copies the algorithm but not the run's state."""
        return self


class PymooSearch:
    """Runs a copy of the algorithm with the run's initial weights and seed; restarts if it ends."""

    candidates: Any
    """A Population, or a single Individual."""

    def __init__(self, algorithm: Any, column_count: int, reach: float, space: SearchSpace) -> None:
        if (directions := getattr(algorithm, "ref_dirs", None)) is not None:
            description = f"The reference directions of {type(algorithm).__name__}"
            column_count = count_reference_columns(directions, space.n_objectives, description)
        self.template, self.space = algorithm, space
        self.spare_samples = samples = space.draw(_BOUNDS_SAMPLE_COUNT).astype(float)
        margin = reach * (np.sqrt(np.mean(samples**2)) or 1)
        bounds = samples.min(axis=0) - margin, samples.max(axis=0) + margin
        self.problem = _WeightProblem(space, column_count, *bounds)
        with seed_pymoo(space.rng):
            self._restart()

    def ask(self) -> Floats:
        weights: Floats = np.atleast_2d(self.candidates.get("X"))
        return weights

    def tell(self, losses: Floats, gradients: Floats | None) -> None:
        """Advance the algorithm. Small steps are batched here, because seeding has a fixed cost."""
        self.problem.pending_losses = losses
        with seed_pymoo(self.space.rng):
            candidate_count = 0
            while candidate_count < _MIN_STEP_CANDIDATES:
                self.algorithm.evaluator.eval(
                    self.problem, self.candidates, skip_already_evaluated=False
                )
                self.algorithm.tell(infills=self.candidates)
                if self.problem.remaining_budget <= 0:  # Another generation would never be scored.
                    return
                candidate_count += self._request_candidates()

    def _request_candidates(self) -> int:
        """Ask the algorithm for candidates, restarting it if needed, and return their count."""
        algorithm = self.algorithm
        for _ in range(_MAX_EMPTY_STEPS):
            if not algorithm.has_next():
                break
            self.candidates = algorithm.ask()
            if isinstance(self.candidates, Individual):
                return 1
            if self.candidates is not None and len(self.candidates):
                return len(self.candidates)
            algorithm.tell()
        self._restart()
        return len(self.candidates)

    def finish(self) -> None:
        if self.algorithm.has_next():  # Otherwise pymoo has already called `finalize`.
            with seed_pymoo(self.space.rng):
                self.algorithm.finalize()

    def _restart(self) -> None:
        space, self.algorithm = self.space, deepcopy(self.template)
        # For algorithms with a schedule; the training loop terminates before this criterion.
        termination = MaximumFunctionCallTermination(space.budget + _MIN_STEP_CANDIDATES)
        seed = int(space.rng.integers(1, 2**31))  # CMA-ES treats 0 as unseeded.
        self.algorithm.setup(self.problem, termination=termination, seed=seed)
        self.candidates = self.algorithm.ask()
        count = len(self.candidates)
        if count > len(self.spare_samples):
            self.spare_samples = np.vstack(
                [self.spare_samples, space.draw(count - len(self.spare_samples))]
            )
        self.candidates.set("X", self.spare_samples[:count].clip(*self.problem.bounds()))
        self.spare_samples = self.spare_samples[count:]
