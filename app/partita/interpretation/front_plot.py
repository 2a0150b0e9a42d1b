"""Plots of a Pareto front: a curve for two objectives, parallel coordinates for more."""

import numpy as np
from matplotlib.axes import Axes

from partita_core.multi_objective import ParetoFront
from partita_numerics.arrays import Floats

_MAX_ANNOTATIONS = 12  # More labels would overlap.


def draw_front(axes: Axes, front: ParetoFront) -> None:
    """Draw `front` on `axes`, with the selected member highlighted."""
    values, count = np.array([member.values for member in front.members]), len(front.members)
    if len(front.objectives) == 2:
        _draw_curve(axes, front, values)
    else:
        _draw_parallel_coordinates(axes, front, values)
    axes.set_title(
        f"Front of {count} network{'s' * (count > 1)}: row {front.selected_index} chosen"
    )
    axes.spines[["top", "right"]].set_visible(False)


def _draw_curve(axes: Axes, front: ParetoFront, values: Floats) -> None:
    axes.plot(*values.T, "o-", color="0.4", ms=4, lw=0.6)
    axes.plot(*values[front.selected_index], "o", color="tab:red", ms=9)
    rows = np.linspace(0, len(values) - 1, _MAX_ANNOTATIONS).round().astype(int)
    for row in {*rows.tolist(), front.selected_index}:
        x, y = values[row]
        axes.annotate(str(row), (x, y), xytext=(5, 4), textcoords="offset points", size=7)
    x_label, y_label = (
        f"{objective.to_spec()} ({'lower' if objective.direction == 'min' else 'higher'} is better)"
        for objective in front.objectives
    )
    axes.set(xlabel=x_label, ylabel=y_label)


def _draw_parallel_coordinates(axes: Axes, front: ParetoFront, values: Floats) -> None:
    scores = np.ma.masked_invalid(values * [-objective.sign for objective in front.objectives])
    heights = (1 - (scores.max(axis=0) - scores) / np.ma.ptp(scores, axis=0)).filled(1)
    axes.plot(heights.T, ".-", color="0.4", lw=0.6, alpha=0.6)
    axes.plot(heights[front.selected_index], "o-", color="tab:red", lw=2)
    names = [
        f"{objective.to_spec()}\n{column.min():.3g} to {column.max():.3g}"
        for objective, column in zip(front.objectives, values.T, strict=True)
    ]
    axes.set_xticks(range(len(names)), names, size=7)
    axes.set_yticks([0, 1], ["worst", "best"])
