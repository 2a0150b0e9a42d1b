"""Searches partitions directly: local searches from diverse starts, with successive halving."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.kmeans import fit_kmeans
from partita_numerics.label_proposals import (
    MOVE_PROBABILITIES,
    NO_MOVE,
    REJECTED,
    RELATIVE_TOLERANCE,
    accept_children,
    propose_children,
    select_new_children,
)
from partita_numerics.linkage_order import compute_linkage_order
from partita_numerics.threads import map_in_threads, split_range

_BATCH_SIZE = 144
_PARENT_COUNTS = (12, 6, 3, 2, 1)  # In each stage. All divide `_BATCH_SIZE`.
_LLOYD_STEPS = 15
_HASH_TABLE_SIZE = 16_381
_ADAPTIVE_FRACTION = 0.6  # Of the moves, which are selected by their recent success rates.
_DECAY = 0.8
# A batch is proposed in chunks, whose count does not depend on the number of threads.
_ROWS_PER_CHUNK, _MAX_CHUNKS = 400, 2


class LabelSearch:
    """Minimizes a loss over the partitions of `X` into `k` clusters.

    ``evaluate(labels, count)`` returns the losses of `labels`, shape (n_partitions, n_rows), and
    charges `count` evaluations, which include the repeated and the infeasible candidates.
    ``sample_start(cluster_count)`` returns a random initial partition. Some moves follow a
    minimum spanning tree of at most `max_tree_rows` rows.
    """

    def __init__(
        self,
        X: Floats,
        k: int,
        min_size: int,
        evaluate: Callable[[Ints, int], Floats],
        rng: np.random.Generator,
        sample_start: Callable[[int], Ints],
        max_tree_rows: int,
    ) -> None:
        self._sample_start, self._k, self._evaluate, self._rng = sample_start, k, evaluate, rng
        columns = np.array(X.T, np.float32, order="C")
        tree = compute_linkage_order(X, max_tree_rows, rng)
        hash_factors = rng.integers(2**32, size=len(X), dtype=np.uint32)
        self._constants: tuple[Any, ...] = columns, tree, k, min_size, hash_factors
        spans = split_range(_BATCH_SIZE, min(len(X) // _ROWS_PER_CHUNK, _MAX_CHUNKS))
        generators = rng, *map(np.random.default_rng, rng.integers(2**63, size=len(spans) - 1))
        self._chunks = [
            (generator, span.start, span.stop)
            for generator, span in zip(generators, spans, strict=True)
        ]
        self._trials, self._successes = np.zeros((2, NO_MOVE + 1))

    def run(
        self, labels: Ints, step_count: int, budget: int, *, may_stop: bool = False
    ) -> tuple[Ints, float]:
        """Return the best partition and its loss, starting from `labels` and from others.

        The stages share `step_count` steps. The last goes on while it improves, within `budget`.
        With `may_stop`, a stage that does not lower the best loss is the last.
        """
        max_steps = (budget - _PARENT_COUNTS[0]) // _BATCH_SIZE
        stage_steps = max(min(step_count, max_steps) // len(_PARENT_COUNTS), 1)
        # A start with fewer than k clusters is completed with small groups of outliers.
        counts = np.resize([self._k, *self._rng.permutation(self._k) + 1], _PARENT_COUNTS[0] - 1)
        starts = [self._sample_start(int(count)) for count in counts]
        parents = np.array([labels, *starts], np.int32)
        losses = self._evaluate(parents, len(parents))
        for count in _PARENT_COUNTS:
            kept = _select_distinct(losses, count)
            parents, losses = parents[kept], losses[kept]
            reference = losses[0]
            max_steps -= self._improve(parents, losses, stage_steps, max_steps)
            if may_stop and not is_improvement(float(losses.min()), reference):
                break
        return parents[losses.argmin()], float(losses.min())

    def _improve(self, parents: Ints, losses: Floats, step_count: int, max_steps: int) -> int:
        """Update `parents` and `losses` in place, and return the number of steps taken."""
        shape = len(parents), _BATCH_SIZE // len(parents)
        children, move_indices = np.empty((*shape, parents.shape[1]), np.int32), np.full(shape, -1)
        digests, is_useful = np.empty(shape, np.int64), np.empty(shape, bool)
        hash_table, step, last_step = np.full(_HASH_TABLE_SIZE, REJECTED), 0, step_count
        while step < min(last_step, max_steps):
            step, previous_loss = step + 1, losses[0]
            self._propose(self._compute_probabilities(), parents, children, move_indices, digests)
            select_new_children(digests.ravel(), hash_table, is_useful.ravel())
            child_losses = np.full(shape, np.inf)
            child_losses[is_useful] = self._evaluate(children[is_useful], _BATCH_SIZE)
            trials = np.bincount(move_indices.ravel(), minlength=NO_MOVE + 1)
            self._trials, self._successes = _DECAY * self._trials + trials, _DECAY * self._successes
            ranking = child_losses.argsort(axis=1, kind="stable")
            accept_children(
                parents, losses, children, ranking, child_losses, move_indices, self._successes
            )
            if len(parents) == 1 and is_improvement(losses[0], previous_loss):
                last_step = max(last_step, step + step_count // 2)
        return step

    def _propose(self, *arguments: Any) -> None:
        calls: list[Any] = [(*self._constants, *arguments, *chunk) for chunk in self._chunks]
        map_in_threads(lambda call: propose_children(*call), calls)

    def _compute_probabilities(self) -> Floats:
        # The prior is one success in 100 trials.
        weights = MOVE_PROBABILITIES * ((self._successes + 0.1) / (self._trials + 10))[:NO_MOVE]
        probabilities: Floats = (1 - _ADAPTIVE_FRACTION) * MOVE_PROBABILITIES
        probabilities += _ADAPTIVE_FRACTION / weights.sum() * weights
        return probabilities


def _select_distinct(losses: Floats, count: int) -> Ints:
    """Return the indices of the `count` lowest losses. Repeats, probably one partition, go last."""
    order = np.argsort(losses, kind="stable")
    is_repeat = [False, *(not is_improvement(*pair) for pair in pairwise(losses[order]))]
    return order[np.argsort(is_repeat, kind="stable")[:count]]


def is_improvement(loss: float, reference: float) -> bool:
    """Return whether `loss` is below `reference` by more than float32 rounding."""
    return loss < reference - RELATIVE_TOLERANCE * abs(reference)


def sample_partition(X: Floats, k: int, rng: np.random.Generator) -> Ints:
    """Return the labels of one short run of k-means from random centers."""
    return fit_kmeans(X, np.ones(len(X)), k, rng, restarts=1, steps=_LLOYD_STEPS, trials=2)[0]
