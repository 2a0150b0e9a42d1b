"""The optimizer interface: proposes weight vectors and receives their losses, but no data."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np

from partita_core.component import Component, ComponentKind
from partita_numerics.arrays import Floats


def _raise_missing_score(weights: Floats) -> Floats:
    raise NotImplementedError("This SearchSpace was created without the argument `score`.")


@dataclass(frozen=True)
class SearchSpace:
    """The optimization problem, as `Optimizer.begin` receives it.

    Examples
    --------
    >>> import numpy as np
    >>> import partita
    >>> rng = np.random.default_rng(0)
    >>> def draw(count):
    ...     return rng.standard_normal((count, 8))
    >>> space = partita.SearchSpace(8, 100, rng, draw, draw_best=lambda count: draw(1)[0])
    >>> space.draw(5).shape
    (5, 8)
    """

    size: int
    """The length of a weight vector."""
    budget: int
    """The number of evaluations that are available."""
    rng: np.random.Generator
    """The only source of randomness."""
    draw: Callable[[int], Floats]
    """``draw(count)`` samples initial vectors, shape (count, size), first the run's own start."""
    draw_best: Callable[[int], Floats]
    """``draw_best(count)`` evaluates `count` samples within the budget, and returns the best."""
    is_warm_start: bool = False
    """Whether the initial weights were pretrained on a baseline. Samples then lie around them."""
    exact_gradient: bool = False
    """Whether `tell` receives the gradient of the loss that it receives, as a line search needs.

    Otherwise a gradient is an approximate direction of arbitrary length: it belongs to a surrogate
    or a minibatch, or it is estimated from ranks.
    """
    n_objectives: int = 1
    """The number of loss columns. It exceeds 1 only for a `multi_objective` optimizer."""
    score: Callable[[Floats], Floats] = _raise_missing_score
    """``score(weights)`` returns losses immediately, for a library that cannot wait for `tell`.

    It counts against the budget. Candidates beyond the budget get the worst loss.
    """


class Search(Protocol):
    """The state of one run of an optimizer. Any object with `ask` and `tell` qualifies.

    The optional members are declared by the protocols `SupportsFinish` and `SupportsToBeat`.

    Examples
    --------
    >>> import partita
    >>> class RandomSearch(partita.Search):
    ...     def __init__(self, space):
    ...         self.space = space
    ...     def ask(self):
    ...         return self.space.draw(10)
    ...     def tell(self, losses, gradients):
    ...         pass
    """

    def ask(self) -> Floats:
        """Propose the next candidates.

        Returns
        -------
        ndarray of shape (n_candidates, size)
        """

    def tell(self, losses: Floats, gradients: Floats | None) -> None:
        """Receive the evaluation of the candidates from the last `ask`.

        Parameters
        ----------
        losses : ndarray of shape (n_candidates,) or (n_candidates, n_objectives)
            Finite values; lower is better. With minibatches, the losses last measured on all rows.
        gradients : ndarray of shape (n_candidates, size) or None
            None unless the optimizer sets `wants_gradient`.

        Notes
        -----
        With `SearchSpace.exact_gradient`, both belong to one function, also below the minimum
        cluster size. There the loss is discontinuous where a row enters or leaves an undersized
        cluster, and the gradient is valid between the discontinuities.
        """


@runtime_checkable
class SupportsFinish(Protocol):
    """A search that holds resources."""

    def finish(self) -> None:
        """Release the resources. It is called once when the run ends, also after an error."""


@runtime_checkable
class SupportsToBeat(Protocol):
    """A search that discards each candidate whose loss exceeds a threshold."""

    to_beat: Floats
    """An earlier loss for each candidate. If its violation alone exceeds it, it is not scored."""


@dataclass(frozen=True)
class GradientSettings:
    """How the loop computes gradients for an optimizer that sets `wants_gradient`.

    Examples
    --------
    >>> import partita
    >>> partita.GradientSettings(batch_size=256)
    GradientSettings(batch_size=256, pairs=16, sigma=0.1)
    """

    batch_size: int | None = None
    """The number of rows per gradient, for objectives that support minibatches."""
    pairs: int = 16
    """The number of antithetic pairs per estimated gradient."""
    sigma: float = 0.1
    """The standard deviation of the perturbations."""


class Optimizer(Component):
    """An ask-and-tell algorithm that searches for weights. Only `begin` is required.

    Examples
    --------
    >>> import partita
    >>> class Descent:
    ...     def __init__(self, weights, rate):
    ...         self.weights, self.rate = weights, rate
    ...     def ask(self):
    ...         return self.weights
    ...     def tell(self, losses, gradients):
    ...         self.weights = self.weights - self.rate * gradients
    >>> class Sgd(partita.Optimizer):
    ...     wants_gradient = True
    ...     rate: float = partita.option(0.1, "The learning rate.", low=0)
    ...     def begin(self, space):
    ...         return Descent(space.draw(1), self.rate)
    >>> partita.check(Sgd)
    """

    kind: ClassVar[ComponentKind] = "optimizer"
    wants_gradient: ClassVar[bool] = False
    """Whether `Search.tell` receives gradients."""
    multi_objective: ClassVar[bool] = False
    """Whether it takes one loss per term of a multi-objective, instead of the loss of their sum."""

    @abstractmethod
    def begin(self, space: SearchSpace) -> Search:
        """Start a run.

        Parameters
        ----------
        space : SearchSpace
            The problem. All randomness must come from ``space.rng``.

        Returns
        -------
        Search
            The state of the run.
        """

    def get_gradient_settings(self) -> GradientSettings:
        """Return the settings with which the loop computes gradients for this optimizer."""
        return GradientSettings()


@contextmanager
def open_search(optimizer: Optimizer, space: SearchSpace) -> Iterator[Search]:
    """Begin a search, and finish it on exit."""
    search = optimizer.begin(space)
    try:
        yield search
    finally:
        if isinstance(search, SupportsFinish):
            search.finish()
