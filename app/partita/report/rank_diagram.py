"""Demšar's critical difference diagram, drawn by scikit-posthocs and sized to fit a phone."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
lazy from scikit_posthocs import critical_difference_diagram

from partita.report import figures
from partita.report.significance import Comparison

_MAX_METHODS = 40
_LABEL_MARGIN = 0.25  # In ranks
_CROSSBAR_INCHES = 0.1


def build_rank_diagram(
    name: str, title: str, all_ranks: pd.Series, comparison: Comparison
) -> figures.ReportFigure:
    """Return the diagram of `all_ranks`, the methods' mean ranks in ascending order."""
    ranks = all_ranks.head(_MAX_METHODS)
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    artists = critical_difference_diagram(
        ranks,
        build_crossbar_matrix(list(ranks.index), comparison),
        ax=axes,
        left_only=True,
        text_h_margin=_LABEL_MARGIN,
        label_props={"fontsize": 8.5},
        marker_props={"color": figures.COLORS[0], "s": 16, "clip_on": False},
        elbow_props={"color": figures.GRAY, "linewidth": 0.8},
        crossbar_props={"marker": "o", "markersize": 3.5, "linewidth": 1.5},
    )
    # Set the labels here, since the library neither wraps them nor keeps the order of ties.
    labels = [f"{figures.wrap_label(method, 24)} ({rank:.1f}) " for method, rank in ranks.items()]
    for artist, label in zip(artists["labels"], labels, strict=True):
        artist.set(text=label, color="black")

    # The library gives crossbars and labels one y unit each. A label needs more height.
    n_levels = -artists["labels"][0].get_position()[1] - 1
    label_inches = 0.06 + 0.15 * max(label.count("\n") + 1 for label in labels)
    y_units = np.array([-n_levels - len(ranks) - 0.5, -n_levels, 0])
    y_inches = np.cumsum([0, (len(ranks) + 0.5) * label_inches, n_levels * _CROSSBAR_INCHES + 1e-6])
    scale = (lambda y: np.interp(y, y_units, y_inches), lambda y: np.interp(y, y_inches, y_units))
    axes.set_yscale("function", functions=scale)
    axes.set(xlim=(ranks.min() - _LABEL_MARGIN, ranks.max() + _LABEL_MARGIN), ylim=(y_units[0], 0))
    axes.spines["top"].set_visible(True)
    axes.grid(False)
    axes.xaxis.set_major_locator(figures.create_tick_locator(4))
    axes.xaxis.set(label_text="Mean rank ↓", label_position="top")
    figure.set_size_inches(figures.PHONE_WIDTH_INCHES, 0.9 + y_inches[-1])
    figure.suptitle(figures.wrap_label(title, 44), fontsize=9.5)

    caption = f"{comparison.summary} The ranks are the leaderboard's."
    if artists["crossbars"]:
        caption += " Methods joined by a bar are not shown to differ."
    caption += figures.describe_truncation(len(ranks), len(all_ranks), "methods")
    return figures.ReportFigure(name, caption, figure)


def build_crossbar_matrix(methods: list[str], comparison: Comparison) -> pd.DataFrame:
    """Return 1 for the pairs of `methods` that a crossbar may join, and 0 for the others.

    A crossbar spans all methods ranked between its ends, so no pair of those may differ.
    Methods that were not tested are joined to none.
    """
    matrix = pd.DataFrame(0.0, methods, methods)
    if comparison.p_values is not None:
        tested = [method for method in methods if method in comparison.p_values]
        indices = {method: index for index, method in enumerate(tested)}
        is_joined = np.ones((len(tested), len(tested)))
        for better, worse, _ in comparison.significant_pairs:
            if better in indices and worse in indices:
                first, last = sorted([indices[better], indices[worse]])
                is_joined[: first + 1, last:] = is_joined[last:, : first + 1] = 0
        matrix.loc[tested, tested] = is_joined
    return matrix
