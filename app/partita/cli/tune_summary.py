"""The output of `partita tune`: its tables, and the convergence plot of the paper's appendix A."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from partita.report.figures import (
    GRAY,
    ReportFigure,
    add_legend,
    assign_line_styles,
    create_subplots,
    use_report_style,
)
from partita.report.significance import compute_significance
from partita.terminal.console import print_table
from partita.tuning.successive_halving import FINALIST_COUNT
from partita.tuning.trials import compute_snapshot_points
from partita.tuning.tuner import Confirmation, SettingResult, TuningResult


def _select_displayed_settings(tuning: TuningResult) -> Iterator[tuple[int, SettingResult]]:
    """Yield the five best settings and the untuned one, each with its rank."""
    for rank, setting in enumerate(tuning.ranking, 1):
        if rank <= FINALIST_COUNT or setting.spec == tuning.untuned:
            yield rank, setting


def _format_setting(tuning: TuningResult, setting: SettingResult) -> str:
    return setting.spec + " (untuned)" * (setting.spec == tuning.untuned)


def plot_best_settings(tuning: TuningResult) -> ReportFigure:
    """Return a plot of mean loss against evaluations for the displayed settings."""
    displayed = {
        f"{rank}. {_format_setting(tuning, setting)}": setting
        for rank, setting in _select_displayed_settings(tuning)
    }
    styles = assign_line_styles(displayed)
    with use_report_style():
        figure, [[axes]] = create_subplots(1, 1, (8, 3))
        for name, setting in displayed.items():
            if setting.spec == tuning.untuned:
                styles[name] = {"color": GRAY, "linestyle": "--"}
            points = compute_snapshot_points(tuning.budget)
            axes.plot(points, setting.losses.snapshots, marker="o", markersize=3, **styles[name])
        problem_count = len(tuning.ranking[0].losses.problems)
        axes.set(xlabel="Evaluations", ylabel=f"Mean loss over {problem_count} problems ↓")
        add_legend(figure, styles)
    return ReportFigure("top-five", "Convergence of the best settings.", figure)


def print_tuning(tuning: TuningResult) -> None:
    """Print the ranking and the confirmations. The last line is the best spec, for scripts."""
    rows = [
        (rank, _format_setting(tuning, setting), f"{setting.losses.mean:.4f}")
        for rank, setting in _select_displayed_settings(tuning)
    ]
    print_table(["Place", "Setting", "Loss"], rows, text_columns=2)
    print(f"\n{len(tuning.ranking)} settings solved {tuning.solved_count:,} problems in all.\n")
    if tuning.confirmations:
        header = ["Confirmation", "Verdict", "Winner", "Untuned", "Wins", "Losses", "p"]
        print_table(header, map(_format_confirmation, tuning.confirmations), text_columns=2)
    elif tuning.winner == tuning.untuned:
        print("No setting beat the untuned one.")
    else:
        print("The winner is not confirmed, and selection bias makes its loss optimistic.")
    print(f"\nWinner:\n{tuning.winner}")


def _format_confirmation(confirmation: Confirmation) -> list[str]:
    title, winner, untuned = confirmation
    comparison = compute_significance(
        -pd.DataFrame({"winner": winner.problems, "untuned": untuned.problems})
    )
    improvements = np.round(untuned.problems - winner.problems, 9)
    conclusion, p_value = "too few to tell", ""
    if comparison.p_values is not None:
        p_value = f"{comparison.p_values.iloc[0, 1]:.2g}"
        conclusion = "no clear difference"
        if comparison.significant_pairs:
            conclusion = "better" if comparison.significant_pairs[0][0] == "winner" else "worse"
    counts = [str((improvements > 0).sum()), str((improvements < 0).sum())]
    return [title, conclusion, f"{winner.mean:.4f}", f"{untuned.mean:.4f}", *counts, p_value]
