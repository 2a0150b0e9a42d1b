"""The section "Options": scores against a numeric option. Swept options are always plotted."""

import re
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from partita.report import figures
from partita.report.figures import LineStyles
from partita.report.panel_grid import Panel, PanelGrid
from partita.report.study_results import StudyResults
from partita.study.leaderboard import is_k_chosen
from partita.tracking.schema import format_index_key
from partita_core.errors import InputError
from partita_registry.specs import format_metric_key

_ROLES = ["objective", "optimizer", "architecture", "start", "baseline", "scale", "choose_by"]
_SETTINGS = ["k", "metric", "budget", "patience", "search", "max_rows"]
_SETTINGS += ["min_cluster_size", "max_cluster_size", "encoders"]
_SCORE_TITLES = {
    "score": "Score",
    "start_score": "Starting score",
    "seconds": "Seconds",
    "evaluations": "Evaluations",
    "chosen_k": "Chosen k",
    "n_clusters": "Clusters found",
    "smallest_cluster": "Smallest cluster",
    "noise_share": "Noise fraction",
}
_MAX_LINES, _MAX_ROWS, _MAX_AUTOMATIC_PLOTS = 12, 6, 4


def build_sweep_section(results: StudyResults, plot_specs: Sequence[str]) -> Iterator[PanelGrid]:
    """Yield the plots in `plot_specs`, such as "purity,score:hidden", and the default plots."""
    runs = _expand_list_options(results.runs)
    runs.loc[is_k_chosen(runs), ["score", "start_score"]] = np.nan  # Not comparable across k.
    options = [name for name in _list_options(runs) if _select_numeric(runs[name]).notna().any()]
    scores = _SCORE_TITLES | {
        score.column: score.heading for score in results.study.external_scores
    }
    scores |= {index.column: index.spec for index in results.study.indices}
    scores = {name: title for name, title in scores.items() if runs[name].notna().any()}
    plots = [_parse_plot_spec(plot_spec, scores, options) for plot_spec in plot_specs]
    numeric = runs.assign(k=_select_numeric(runs["k"]))
    if default_scores := [name for name in (results.rank_by.column, "score") if name in scores]:
        excluded = {"dataset.seed", *(option for _, option in plots)}
        swept = [name for name in options if name not in excluded and _is_swept(numeric, name)]
        plots += [(default_scores, option) for option in swept[:_MAX_AUTOMATIC_PLOTS]]
    for names, option in plots:
        yield _build_sweep_plot(results, runs, {name: scores[name] for name in names}, option)


def _is_swept(runs: pd.DataFrame, option: str) -> bool:
    return _count_distinct_values(runs.dropna(subset=option), option) >= 3


def _parse_plot_spec(
    plot_spec: str, scores: dict[str, str], options: list[str]
) -> tuple[list[str], str]:
    score_list, colon, option = plot_spec.rpartition(":")
    if not colon:
        raise InputError(f"A plot must be SCORE:OPTION, such as ari:k, got {plot_spec!r}.")
    names = [name.strip() for name in score_list.split(",")]
    keys = ((name, format_index_key(name), format_metric_key("external", name)) for name in names)
    names = [next(filter(scores.__contains__, candidates), "") for candidates in keys]
    if not set(names) <= set(scores):
        raise InputError(f"The study cannot plot {score_list!r}. Choose from: {', '.join(scores)}.")
    if option.strip() in options:  # `k` is a whole name, and also the end of `dataset.k`.
        return names, option.strip()
    matches = [name for name in options if option.strip() == name.partition(".")[2]]
    if len(matches) != 1:
        choices = ", ".join(matches or options)
        raise InputError(f"Option {option!r} is unknown or ambiguous. Choose from: {choices}.")
    return names, matches[0]


def _list_options(runs: pd.DataFrame) -> list[str]:
    columns = (name for name in runs if name.partition(".")[0] in (*_ROLES, "dataset"))
    options = [name for name in columns if "." in name and not name.endswith(".name")]
    return [*options, *(name for name in _SETTINGS if name in runs)]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _format_option(value: Any) -> str:
    return f"{value:g}" if _is_number(value) else str(value)


def _select_numeric(column: pd.Series) -> pd.Series:
    return column.astype(object).where(column.map(_is_number)).astype(float)


def _expand_list_options(runs: pd.DataFrame) -> pd.DataFrame:
    """Replace each list option, such as hidden=[16, 16], by its first item, count and ratios."""

    def expand_value(value: Any) -> tuple[Any, Any, Any]:
        if not (isinstance(value, list) and value and all(map(_is_number, value))):
            return str(value) if isinstance(value, list | dict) else value, None, None
        ratios = ":".join(f"{item / (value[0] or 1):.3g}" for item in value)
        return value[0], len(value), ratios if len(set(value)) > 1 else None

    runs = runs.copy()
    for name in _list_options(runs):
        if runs[name].map(lambda value: isinstance(value, list | dict)).any():
            expanded = pd.DataFrame(map(expand_value, runs[name]), runs.index, dtype=object)
            runs[[name, f"{name}.count", f"{name}.ratios"]] = expanded
    return runs


def _count_distinct_values(runs: pd.DataFrame, option: str) -> int:
    """Return the maximum number of distinct values of `option` per component or per dataset."""
    role, dot, _ = option.partition(".")
    groups = runs[f"{role}.name"] if dot else runs["dataset"]
    values = runs[option].map(str)
    return int(max(values.groupby(groups).nunique(), default=0))


def build_line_names(runs: pd.DataFrame, option: str) -> pd.Series:
    """Return each run's legend label: what varies besides `option`, the dataset and the seed."""
    label_columns = []
    for role in _ROLES:
        names = runs.get(f"{role}.name")
        if names is not None and names.nunique(dropna=False) > 1:
            label_columns.append(names)
    for other in _list_options(runs):
        is_excluded = other == option or other.startswith("dataset.")
        if not is_excluded and _count_distinct_values(runs, other) > 1:
            name = other.partition(".")[2] or other
            label_columns.append(name + "=" + runs[other].dropna().map(_format_option))
    table = pd.DataFrame(dict(enumerate(label_columns)), runs.index, dtype=object)
    return pd.Series([", ".join(filter(pd.notna, row)) for row in table.to_numpy()], runs.index)


def _build_sweep_plot(
    results: StudyResults, runs: pd.DataFrame, scores: dict[str, str], option: str
) -> PanelGrid:
    runs = runs.assign(x=_select_numeric(runs[option])).dropna(subset="x")
    # Each value of a dataset option is a separate dataset, so those datasets share a panel.
    is_dataset_option = option.startswith("dataset.") or (
        option == "k" and _count_distinct_values(runs, "k") == 1
    )
    runs["panel"] = runs.get("dataset.name" if is_dataset_option else "dataset", "data")
    runs["line"] = build_line_names(runs, option)
    is_swept = runs.groupby("line")["x"].transform("nunique") > 1
    runs = runs[is_swept] if is_swept.any() else runs
    all_panels, lines = list(runs["panel"].fillna("data").unique()), runs["line"].unique()
    plotted_datasets = dict(results.plotted_problems)
    shown_panels = [name for name in all_panels if name in plotted_datasets] or all_panels[:4]
    styles = figures.assign_line_styles(lines[:_MAX_LINES])
    runs = runs[runs["line"].isin(styles)]
    rows = [row for score in scores.items() for row in _split_by_objective(runs, *score)]
    rows = rows or [(name, title, runs) for name, title in scores.items()]

    def build_panel(name: str, score: str, score_runs: pd.DataFrame) -> Panel:
        def draw_panel(axes: Axes) -> None:
            _draw_lines(axes, score_runs[score_runs["panel"] == name], score, styles)
            _set_x_ticks(axes, sorted(set(runs.loc[runs["panel"] == name, "x"])))
            axes.set_xlabel(figures.wrap_label(option))

        return Panel(name, draw_panel)

    grid = [
        (title, [build_panel(name, score, score_runs) for name in shown_panels])
        for score, title, score_runs in rows[:_MAX_ROWS]
    ]
    averaged_over = "seeds and data sets" if is_dataset_option else "seeds"
    caption = f"Against {option}: the mean over {averaged_over}, ± one standard deviation."
    caption += figures.describe_truncation(len(shown_panels), len(all_panels), "data sets")
    caption += figures.describe_truncation(_MAX_LINES, len(lines), "lines")
    caption += figures.describe_truncation(_MAX_ROWS, len(rows), "scores")
    name = re.sub(r"[^A-Za-z0-9_]+", "-", f"{' '.join(scores)} against {option}")[:100]
    size = figures.get_line_plot_size(min(len(shown_panels), 2))  # Leaves room for eight ticks.
    return PanelGrid(name, caption, grid, size, styles if len(styles) > 1 else {})


def _split_by_objective(
    runs: pd.DataFrame, score: str, title: str
) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield (score, title, runs) per row of panels. Scores of different objectives are split."""
    if score not in ("score", "start_score"):
        yield score, title, runs
    elif "objective.name" in runs:
        for name, group in runs[~is_k_chosen(runs)].groupby("objective.name", sort=False):
            arrow = figures.get_direction_arrow(group["direction"].iloc[0])
            yield score, f"{title}: {name} {arrow}", group


def _draw_lines(axes: Axes, runs: pd.DataFrame, score: str, styles: LineStyles) -> None:
    for line, group in runs.groupby("line", sort=False):
        values = group.groupby("x")[score]
        mean, deviation, style = values.mean(), values.std(), styles[line]
        axes.plot(mean.index, mean, marker="o", markersize=3.5, linewidth=1.5, **style)
        axes.fill_between(
            mean.index, mean - deviation, mean + deviation, color=style["color"], alpha=0.12, lw=0
        )
    axes.yaxis.set_major_locator(figures.create_tick_locator(5))


def _set_x_ticks(axes: Axes, values: list[float]) -> None:
    steps = np.diff(values)
    if len(steps) > 1 and values[0] > 0 and steps[-1] >= 4 * steps[0]:
        figures.use_log_x(axes)
    if len(values) <= 8:
        axes.set_xticks(values, [f"{value:g}" for value in values])
