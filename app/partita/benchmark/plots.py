"""The figures of a benchmark's report."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from partita.benchmark.tables import (
    EXPERIMENTS,
    TINY_CLUSTER_FRACTION,
    BenchmarkTables,
    Experiment,
    WorstOptimum,
)
from partita.report import figures
from partita.report.panel_grid import Panel, PanelGrid
from partita.report.partitions import PALETTE, align_colors, get_palette_indices
from partita.report.rank_diagram import build_rank_diagram
from partita.report.significance import compute_significance
from partita.tracking.projection import compute_points, resolve_projection_detail
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_numerics.arrays import Floats, Ints

_INDEX_COLOR, _RIVAL_COLOR = figures.COLORS[1], "#a9c7dd"
_HIGHLIGHT, _LIGHT_BLUE = "#f6a868", "#d3e5f2"  # Behind text
_PANEL_INCHES, _ROW_INCHES = figures.EXPORT_WIDTH_INCHES / 2, 0.16


def plot_standing(tables: BenchmarkTables) -> PanelGrid:
    panels = [Panel(item.title, partial(_draw_bars, tables, item)) for item in EXPERIMENTS]
    size = figures.EXPORT_WIDTH_INCHES / 3, 0.1 + _ROW_INCHES * len(tables.summary)
    caption = "Each index's success rates, and the ARI of its optima, averaged over the data sets."
    return PanelGrid("standing", caption, [("", panels)], size)


def _draw_bars(tables: BenchmarkTables, experiment: Experiment, axes: Axes) -> None:
    """Draw a bar per index behind its name, which leaves room for three panels on a page."""
    means = tables.summary[experiment.column].sort_values(ascending=False, kind="stable")
    for position, (name, mean) in enumerate(means.items()):
        color, weight = (_HIGHLIGHT, "bold") if name == tables.index else (_LIGHT_BLUE, "normal")
        axes.barh(position, max(mean, 0) / max(means.max(), 0.01), 0.88, color=color)
        style = {"va": "center_baseline", "fontsize": 8, "weight": weight}
        axes.text(0.02, position, figures.wrap_label(name, 18, 1), style)
        axes.text(1.28, position, experiment.format_value(mean), style, ha="right")
    axes.set(xlim=(0, 1.36), ylim=(len(means) - 0.5, -0.5))
    axes.set_axis_off()


def plot_factors(tables: BenchmarkTables) -> PanelGrid:
    panels = [Panel(item.title, partial(_draw_levels, tables, item)) for item in EXPERIMENTS]
    level_count = len(tables.factors.groupby(["factor", "level"]))
    legend = {
        name: {"color": color, "linestyle": "", "marker": "o"}
        for name, color in ((tables.index, _INDEX_COLOR), ("Each rival", _RIVAL_COLOR))
    }
    caption = "The mean outcome on the data sets at each level of a factor."
    size = _PANEL_INCHES, 0.5 + _ROW_INCHES * level_count
    return PanelGrid("factors", caption, [("", panels)], size, legend)


def _draw_levels(tables: BenchmarkTables, experiment: Experiment, axes: Axes) -> None:
    rows = tables.factors[tables.factors["experiment"] == experiment.column]
    positions, levels = pd.factorize(rows["factor"] + " = " + rows["level"])
    is_own = (rows["index"] == tables.index).to_numpy()
    for mask, area, color in ((~is_own, 14, _RIVAL_COLOR), (is_own, 30, _INDEX_COLOR)):
        axes.scatter(rows["value"][mask], positions[mask], area, color, linewidths=0)
    axes.set_yticks(range(len(levels)), [figures.wrap_label(level, 24, 1) for level in levels])
    axes.set(xlim=(-0.05, 1.05), ylim=(len(levels) - 0.5, -0.5), xticks=[0, 0.5, 1])
    axes.set_xlabel(experiment.measure[0].upper() + experiment.measure[1:])
    axes.tick_params(axis="y", length=0)


def plot_ranks(tables: BenchmarkTables, experiment: Experiment) -> figures.ReportFigure:
    comparison = compute_significance(tables.outcomes[experiment.column])
    name = f"ranks-{experiment.column}"
    diagram = build_rank_diagram(name, experiment.title, comparison.ranks, comparison)
    for label in diagram.figure.axes[0].texts:
        if label.get_text().startswith(f"{figures.wrap_label(tables.index, 24)} ("):
            label.set(color=_INDEX_COLOR, weight="bold")
    return replace(diagram, caption=comparison.summary)


def plot_drift(tables: BenchmarkTables) -> PanelGrid:
    values = tables.null_values.rename(columns="{} dimensions".format)
    styles = figures.assign_line_styles(values)

    def draw_curves(axes: Axes) -> None:
        for name, style in styles.items():
            axes.plot(values[name], marker=".", **style)
        axes.set(xlabel="k", ylabel=f"Value {figures.get_direction_arrow(tables.direction)}")

    caption = f"{tables.index} on partitions of uniform rows, which have no clusters."
    return PanelGrid(
        "drift", caption, [("", [Panel("", draw_curves)])], (_PANEL_INCHES, 2.2), styles
    )


def plot_worst_optimum(worst: WorstOptimum) -> PanelGrid | str:
    data, source = worst.dataset.data, worst.dataset.source
    view = data.reporting_table.view
    detail = resolve_projection_detail(True, public=bool(source and source.rows_are_public))
    if not detail or (points := compute_points(view, detail)) is None:
        return f"The worst optimum is on {data.name}, which has no projection to draw."
    classes = np.asarray(data.table.labels)
    partitions = [("True classes", classes)] + [
        (f"Optimum of {spec}, ARI {ari:z.2f}", align_colors(labels, classes))
        for spec, ari, labels in worst.optima
    ]
    panels = [
        Panel(
            title, partial(_draw_clusters, points.coordinates, points.get_majority_labels(labels))
        )
        for title, labels in partitions
    ]
    sizes = ", ".join(f"{size:,}" for size in sorted(np.bincount(worst.optima[0][2]))[::-1][:25])
    caption = (
        f"{data.name}, where the optimum of {worst.optima[0][0]} is farthest below the best "
        f"rival's in ARI. Its cluster sizes are {sizes}. Noise is gray, and tiny clusters are "
        "circled."
    )
    if view.n_features > 2:
        caption += f" The axes are the first two principal components of {view.n_features}."
    if detail == "averages":
        caption += f" Each dot is an average of {MIN_ANONYMOUS_ROWS} or more rows."
    return PanelGrid("worst-optimum", caption, [("", panels)], (_PANEL_INCHES, 2.3))


def _draw_clusters(coordinates: Floats, labels: Ints, axes: Axes) -> None:
    colors = np.array(PALETTE)[get_palette_indices(labels)]
    x, y = coordinates.T
    axes.scatter(x, y, np.clip(3_000 / len(labels), 3, 14), colors, linewidths=0)
    sizes = np.bincount(labels + 1)
    is_tiny = (labels >= 0) & (sizes[labels + 1] < TINY_CLUSTER_FRACTION * sizes[1:].mean())
    axes.scatter(x[is_tiny], y[is_tiny], 70, "none", edgecolors="black", linewidths=0.8)
    axes.set(xticks=[], yticks=[])
    axes.set_aspect("equal", "datalim")
    axes.spines[:].set(visible=True, color="#d9dce1")
