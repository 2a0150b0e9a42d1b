"""Converts a run's training history to a CSV artifact and to a metric series for the UI."""

import math

import numpy as np

from partita_core.evaluation import HistoryPoint

_MAX_HISTORY_POINTS = 80
_STEPS_PER_DECADE = (10, 15, 20, 30, 40, 50, 70)


def serialize_history(history: list[HistoryPoint]) -> bytes:
    """Return `history` as CSV, downsampled to `_MAX_HISTORY_POINTS` so that reports stay fast."""
    if len(history) > _MAX_HISTORY_POINTS:
        evaluations = [step.evaluations for step in history]
        # Sample a linear and a logarithmic grid, and spread the other points over the history.
        grid = [
            space(1, evaluations[-1], _MAX_HISTORY_POINTS // 3)
            for space in (np.linspace, np.geomspace)
        ]
        grid_indices = np.unique(
            np.searchsorted(evaluations, np.concatenate(grid), side="right") - 1
        )
        improvement_indices = np.linspace(
            0, len(history) - 1, _MAX_HISTORY_POINTS - len(grid_indices)
        ).astype(int)
        history = [history[index] for index in np.union1d(grid_indices, improvement_indices)]
    lines = (
        f"{evaluations},{float(score)!r},{violation}\n" for evaluations, score, violation in history
    )
    return "".join(["evaluations,score,shortfall\n", *lines]).encode()


def build_score_curve(history: list[HistoryPoint], budget: int) -> list[tuple[int, float]]:
    """Return (step, best score) pairs at steps common to all runs: the UI averages by step.

    A run that stopped early keeps its score up to `budget`. Steps at which the best partition
    violates the minimum cluster size are omitted.
    """
    if not history:  # One cluster needs no training.
        return []
    common_steps = {
        mantissa * 10**power // 10
        for power in range(len(str(budget)))
        for mantissa in _STEPS_PER_DECADE
    }
    steps = [*sorted(step for step in common_steps if step < budget), budget]
    indices = np.searchsorted([step.evaluations for step in history], steps, side="right") - 1
    best_points = [(step, history[i]) for step, i in zip(steps, indices, strict=True) if i >= 0]
    final_score = history[-1].score  # In float64. The loop's scores of that partition are rounded.
    return [
        (step, final_score if math.isclose(score, final_score, rel_tol=1e-5) else score)
        for step, (_, score, violation) in best_points
        if not violation and not math.isnan(score)
    ]
