"""The section "Convergence": the best score so far against evaluations, over seeds."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from partita.report import figures
from partita.report.figures import LineStyles
from partita.report.panel_grid import Panel, PanelGrid
from partita.report.study_results import (
    StudyResults,
    format_problem,
    get_name_within_group,
    select_problem,
)
from partita.study.leaderboard import get_encoders, get_objective_names, is_k_chosen
from partita.tracking.schema import format_index_key
from partita_numerics.arrays import Floats

_MAX_OBJECTIVES, _MAX_LINES = 6, 10
_BASELINE_STYLE: dict[str, Any] = {"color": figures.GRAY, "linestyle": (0, (2, 2)), "lw": 1.2}


def build_convergence_section(results: StudyResults) -> Iterator[PanelGrid]:
    # Scores at different chosen k are not comparable.
    runs = results.runs[(results.runs["evaluations"] > 1) & ~is_k_chosen(results.runs)]
    if runs.empty:
        return
    runs = runs.assign(line=list(map(get_name_within_group, runs.itertuples())))
    groups, lines = runs["contest"].unique(), runs["line"].unique()
    styles = figures.assign_line_styles(lines[:_MAX_LINES])
    legend = dict(styles)
    # Baselines are scored under the study's first scaler and encoders, which they also use first.
    table = results.study.table
    preprocessing = table["scale"].astype(str) + get_encoders(table).astype(str)
    baseline_preprocessing = list(preprocessing[table["baseline"].notna()].head(1))
    rows: dict[str, list[Panel]] = {}
    for problem, group in product(results.plotted_problems, groups[:_MAX_OBJECTIVES]):
        group_runs = select_problem(runs[runs["contest"] == group], problem)
        if group_runs.empty:
            continue
        first_run, baseline_score = group_runs.iloc[0], np.nan
        if preprocessing[first_run.name] in baseline_preprocessing:
            leaderboard = select_problem(results.leaderboard, problem)
            baseline_score = _find_best_baseline_score(leaderboard, first_run)
        if np.isfinite(baseline_score):
            legend["best baseline"] = _BASELINE_STYLE
        title = f"{group} {figures.get_direction_arrow(first_run['direction'])}"
        draw = partial(_draw_curves, results, group_runs, styles, baseline_score)
        rows.setdefault(format_problem(problem), []).append(Panel(title, draw))
    caption = (
        "The best score so far: the median and interquartile range over seeds. The arrow shows "
        "the better direction. A line begins once the minimum cluster size is met."
        + " Runs whose k is chosen are left out." * bool(is_k_chosen(results.runs).any())
        + results.truncation_note
        + figures.describe_truncation(_MAX_OBJECTIVES, len(groups), "objectives")
        + figures.describe_truncation(_MAX_LINES, len(lines), "lines")
    )
    size = figures.get_line_plot_size(len(groups))
    if rows:
        yield PanelGrid("convergence", caption, list(rows.items()), size, legend)


def _draw_curves(
    results: StudyResults, runs: pd.DataFrame, styles: LineStyles, baseline_score: float, axes: Axes
) -> None:
    max_evaluations = runs["evaluations"].max()
    for line, line_runs in runs[runs["line"].isin(styles)].groupby("line", sort=False):
        x, (lower, median, upper) = compute_quartile_curves(results, line_runs, max_evaluations)
        axes.plot(x, median, linewidth=1.5, **styles[line])
        axes.fill_between(x, lower, upper, color=styles[line]["color"], alpha=0.15, lw=0)
    if np.isfinite(baseline_score):
        axes.axhline(baseline_score, zorder=1.5, **_BASELINE_STYLE)
    axes.xaxis.set_major_locator(figures.create_tick_locator(3))
    axes.yaxis.set_major_locator(figures.create_tick_locator(5))
    axes.set_xlabel("Evaluations")


def compute_quartile_curves(
    results: StudyResults, runs: pd.DataFrame, max_evaluations: float
) -> tuple[Floats, Floats]:
    """Return a grid of evaluation counts, and the quartiles of the best score, shape (3, n).

    A quartile is NaN until enough of `runs` meet the minimum cluster size.
    """
    # Skip the first 5%, whose poor scores would dominate the y-axis.
    x = np.linspace(max(1, max_evaluations / 20), max_evaluations, 120)
    sentinel = np.finfo(float).max / 4 * (1 if runs["direction"].iloc[0] == "min" else -1)
    curves = []
    for run_id in runs["run_id"]:
        evaluations, scores = results.get_curve(run_id)
        curves.append(np.r_[sentinel, scores][np.searchsorted(evaluations, x, side="right")])
    quartiles = np.quantile(curves, [0.25, 0.5, 0.75], axis=0)
    return x, np.where(np.abs(quartiles) < abs(sentinel) / 8, quartiles, np.nan)


def _find_best_baseline_score(leaderboard: pd.DataFrame, run: pd.Series) -> float:
    """Return the best value of the objective of `run` among feasible baselines without noise."""
    is_feasible = leaderboard["under_floor"] + leaderboard["noise_share"] == 0
    baselines = leaderboard[leaderboard["baseline"].notna() & is_feasible]
    scores = baselines.get(
        format_index_key(get_objective_names(run.to_frame().T).iloc[0]), pd.Series(dtype=float)
    )
    return float(scores.agg(run["direction"]))
