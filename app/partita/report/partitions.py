"""The section "Best partitions": scatter plots of clusters on the stored projection."""

from collections.abc import Iterator
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from partita.report.figures import COLORS, PHONE_WIDTH_INCHES
from partita.report.panel_grid import Panel, PanelGrid
from partita.report.study_results import StudyResults, format_problem, select_problem
from partita.study.leaderboard import get_best_run_ids, is_k_chosen
from partita_core.errors import format_names
from partita_core.limits import MAX_CLUSTERS, MIN_ANONYMOUS_ROWS
from partita_numerics.arrays import Floats, Ints
from partita_numerics.label_matching import align_labels

_LIGHT_COLORS = [
    matplotlib.colors.to_hex(matplotlib.colormaps["tab20"](i)) for i in range(1, 20, 2)
]
PALETTE = ["#c9ccd1", *COLORS, *_LIGHT_COLORS]
"""The first color is for noise."""


def build_partitions_section(results: StudyResults) -> Iterator[PanelGrid | str]:
    projections = {name: results.get_projection(name) for name, _ in results.plotted_problems}
    missing = [name for name, points in projections.items() if points is None]
    if len(missing) == len(projections):
        yield "This study stored no projection, so its partitions cannot be drawn."
        return
    runs, rows, is_complete = results.runs.set_index("run_id"), [], True
    for problem in results.plotted_problems:
        if (points := projections[problem[0]]) is None:
            continue
        partitions = [("True classes", points["truth"].to_numpy())] if "truth" in points else []
        for run_id in get_best_run_ids(select_problem(results.leaderboard, problem)):
            run = runs.loc[run_id]
            value = run[results.rank_by.column]
            suffix = "" if np.isnan(value) else f", {results.rank_by.title} {value:.2f}"
            if (labels := results.get_point_labels(problem[0], run_id)) is None:
                is_complete = False
            else:
                partitions.append((run["method"] + suffix, labels))
        if panels := [
            Panel(title, partial(_draw_scatter, points, align_colors(labels, partitions[0][1])))
            for title, labels in partitions
        ]:
            rows.append((format_problem(problem), panels))
    if missing:
        yield f"No projection is stored for {format_names(missing)}, so its panels are omitted."
    if not is_complete:
        yield "Some partitions cannot be drawn until the study is run to completion."
    caption = (
        "The best run of each objective by its own score, and the best baseline, in leaderboard "
        "order. The axes are the first two principal components, so clusters that are separate "
        f"in the data may overlap here. Noise is gray.{results.truncation_note}"
    )
    if is_k_chosen(results.leaderboard).any():
        caption += " Where k is chosen, the objective's highest-ranked method is shown."
    if averaged := [name for name, xy in projections.items() if xy is not None and "rows" in xy]:
        caption += (
            f" For {format_names(averaged)}, each dot is an average of {MIN_ANONYMOUS_ROWS} or "
            "more rows, colored by their majority label."
        )
    if rows:
        size = (PHONE_WIDTH_INCHES / 2, 1.5)
        yield PanelGrid("partitions", caption, rows, size)


def align_colors(labels: Ints, reference: Ints) -> Ints:
    """Return `labels` renumbered so that their colors match those of `reference`."""
    k = int(max(labels.max(), reference.max())) + 1
    return align_labels(labels, reference, k) if 0 < k <= MAX_CLUSTERS else labels


def get_palette_indices(labels: Ints) -> Ints:
    """Return the index into `PALETTE` of each label."""
    return np.where(labels < 0, 0, 1 + labels % (len(PALETTE) - 1))


def compute_marker_areas(points: pd.DataFrame) -> Floats:
    """Return each point's marker area in square points, proportional to its row count."""
    weights = points["rows"].to_numpy() if "rows" in points else np.ones(len(points))
    areas: Floats = np.minimum(weights * np.clip(1_500 / weights.sum(), 2.5, 10), 120)
    return areas


def _draw_scatter(points: pd.DataFrame, labels: Ints, axes: Axes) -> None:
    colors, areas = np.array(PALETTE)[get_palette_indices(labels)], compute_marker_areas(points)
    axes.scatter(points["x"], points["y"], areas, colors, lw=0, alpha=0.85, rasterized=True)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#d9dce1")
