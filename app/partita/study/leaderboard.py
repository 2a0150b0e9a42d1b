"""Ranks the methods of a stored study, for each dataset and k.

Scores of different objectives are not comparable. Optimizers are therefore ranked by score within
their objective, and all methods together by the study's external score or, without labels, by
stability across seeds and by the indices that no method optimized. Scores at different k are not
comparable either, so nothing is ranked by score where k is chosen.

Tied methods get the mean of their ranks, and a method with no finished run ranks last. Ranks are
undefined if no method finished a run.
"""

import itertools
import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from partita.tracking import schema
from partita.tracking.stored_study import StoredIndex, StoredStudy
from partita_core.metric import Metric
from partita_core.objective import Objective
from partita_numerics.arrays import Ints
from partita_numerics.rand_index import compute_ari

CLASSES_BASIS = "against the true classes"
NO_BASIS = "nothing: that needs two seeds, or an index in scores that no method optimises"
CHOSEN_K_NOTE = (
    "Scores at different k are not comparable. Where k is chosen, no method is ranked by score, "
    "and one whose seeds chose different k has no mean score."
)
SEPARATE_RANKING_NOTE = (
    "The problems whose k is chosen have other methods, so they count only in their own "
    "leaderboards and for the best index."
)

_COMPONENT_COLUMNS = ["objective", "optimizer", "architecture", "start", "baseline"]
_MAX_STABILITY_SEEDS = 10
_MAX_STABILITY_ROWS = 10_000


def build_leaderboard(study: StoredStudy) -> pd.DataFrame:
    """Return one row per dataset, k and method, best first. docs/studies.md lists the columns."""
    table = study.table.assign(contest=get_comparison_groups(study.table))
    if schema.FRONT_SCORE in table:  # Rank optimizers by the front, not its selected member.
        table["score"] = table[schema.FRONT_SCORE].fillna(table["score"])
    problems = table.groupby(["dataset", "k"], sort=False)
    return pd.concat([_rank_problem(study, runs) for _, runs in problems], ignore_index=True)


def is_k_chosen(table: pd.DataFrame) -> pd.Series:
    """Return, for each run or leaderboard row, whether k is "auto" or a range."""
    return table["k"].map(lambda k: isinstance(k, str)).astype(bool)


def is_ranked_by_classes(leaderboard: pd.DataFrame) -> pd.Series:
    """Return, for each leaderboard row, whether an external score determines its rank."""
    return leaderboard["basis"].str.endswith(CLASSES_BASIS)


def select_comparable_problems(leaderboard: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the problems that have the same methods, for mean ranks."""
    is_chosen, methods = is_k_chosen(leaderboard), leaderboard["method"]
    has_same_methods = is_chosen.all() or set(methods[is_chosen]) == set(methods[~is_chosen])
    return leaderboard if has_same_methods else leaderboard[~is_chosen]


def get_comparison_groups(table: pd.DataFrame) -> pd.Series:
    """Return each run's comparison group: its objective, metric and, if several, preprocessing."""
    groups = objectives = get_objective_names(table)
    for prefix, values in [(", encoders: ", get_encoders(table)), (", scale=", table["scale"])]:
        has_multiple = values.groupby(objectives).transform("nunique") > 1
        groups = groups.mask(has_multiple, groups.astype(str) + prefix + values.astype(str))
    return groups


def get_encoders(table: pd.DataFrame) -> pd.Series:
    """Return each run's encoders as text, which is "auto" where none were chosen."""
    return table.reindex(columns=["encoders"])["encoders"].astype(object).fillna("auto")


def get_objective_names(table: pd.DataFrame) -> pd.Series:
    """Return each run's objective, followed by its metric unless that is Euclidean."""
    if "metric" not in table:  # Up to release 0.2, distance was always Euclidean.
        return table["objective"]
    names = [
        Metric(metric).qualify(spec) if pd.notna(spec) else spec
        for spec, metric in zip(table["objective"], table["metric"], strict=True)
    ]
    return pd.Series(names, table.index, table["objective"].dtype)


def compute_overall_ranking(
    leaderboard: pd.DataFrame, score_columns: Iterable[str] = ("ari",)
) -> pd.DataFrame:
    """Return each method's means over the datasets and values of k, best first.

    A method ranks last on a problem where none of its runs finished, so failures cannot help it.
    """
    ranks = leaderboard.groupby(["dataset", "k", "contest"], dropna=False)["objective_rank"]
    last_ranks = ranks.transform("size").where(ranks.transform("count") > 0)
    leaderboard = leaderboard.assign(
        objective_rank=leaderboard["objective_rank"].fillna(last_ranks)
    )
    means = leaderboard.groupby("method", sort=False).agg(
        **{name: (name, "first") for name in (*_COMPONENT_COLUMNS, "contest")},
        **{name: (name, "mean") for name in ("rank", "objective_rank", *score_columns, "seconds")},
        evaluations=("evaluations", "mean"),
        **{name: (name, "sum") for name in ("runs", "finished", "under_floor")},
    )
    return means.sort_values("rank", kind="stable").reset_index()


def get_best_run_ids(leaderboard: pd.DataFrame) -> list[str]:
    """Return the best run of each comparison group and of the baselines, for one problem."""
    finished = leaderboard[leaderboard["finished"] > 0]
    by_rank = finished.sort_values("objective_rank", kind="stable")
    best = by_rank.drop_duplicates("contest").sort_index()  # All baselines form one group.
    return list(best["best_run"])


def abbreviate_method_names(leaderboard: pd.DataFrame) -> dict[str, str]:
    """Map method names to names without the architecture, if all networks have the same one."""
    architectures = leaderboard["architecture"].dropna().unique()
    names = {
        name: name.replace(f" + {architectures[0]}", "")
        for name in leaderboard["method"]
        if len(architectures) == 1
    }
    return names if len(set(names.values())) == len(names) else {}


def _rank_problem(study: StoredStudy, runs: pd.DataFrame) -> pd.DataFrame:
    dataset = study.datasets[runs["dataset"].iloc[0]]
    k_values = runs["chosen_k"] if is_k_chosen(runs).any() else runs["k"].astype(float)
    # A baseline has no objective, so it gets the largest minimum cluster size of any network.
    strictest_sizes = {
        k: _get_strictest_min_size(values, dataset.rows, k) for k, values in runs.groupby(k_values)
    }
    min_sizes = runs["floor"].fillna(k_values.map(strictest_sizes))
    has_empty_cluster = (runs["n_clusters"] < k_values) & (min_sizes > 0)
    is_outside = (runs["smallest_cluster"] < min_sizes) | (
        runs["largest_cluster"] > runs["max_size"]
    )
    runs = runs.assign(is_infeasible=is_outside | has_empty_cluster)
    leaderboard = _aggregate_seeds(runs, study)
    leaderboard["objective_rank"] = _rank_within_objectives(leaderboard)
    if dataset.labelled:
        score = study.rank_by
        losses = -score.sign * leaderboard[score.column]
        leaderboard["basis"] = f"{'lowest ' * (score.sign < 0)}mean {score.title} {CLASSES_BASIS}"
        leaderboard[["stability", "index_rank"]] = np.nan
    else:
        # Isolating outliers is stable and scores well on most indices, so cluster size comes first.
        losses = _rank_feasible_first(leaderboard, _rank_without_labels(study, runs, leaderboard))
    ranks = _rank_losses(losses[leaderboard["finished"] > 0])
    leaderboard["rank"] = ranks.reindex(
        leaderboard.index, fill_value=len(leaderboard) if len(ranks) else np.nan
    )
    return leaderboard.sort_values("rank", kind="stable")


def _rank_losses(losses: pd.Series) -> pd.Series:
    """Rank from 1 for the lowest loss, after rounding so that equal partitions tie."""
    return losses.map(lambda loss: float(f"{loss:.9g}")).astype(float).rank(na_option="bottom")


def _get_strictest_min_size(runs: pd.DataFrame, n_rows: int, k: float) -> float:
    if runs["floor"].notna().any():
        return float(runs["floor"].max())
    configured = runs["min_cluster_size"].iloc[0]
    default_size = math.ceil(Objective.floor_share * n_rows / k)
    return default_size if configured == "auto" else float(configured)


def _aggregate_seeds(runs: pd.DataFrame, study: StoredStudy) -> pd.DataFrame:
    """Return one row per method, aggregated over its runs on one problem."""
    finished = runs[runs["status"] == "finished"]
    seeds = finished.groupby("method")
    leaderboard = runs.drop_duplicates("method").set_index("method", drop=False)
    leaderboard = leaderboard[["dataset", "k", "method", *_COMPONENT_COLUMNS, "contest"]]
    columns = {
        "runs": runs["method"].value_counts(),
        "finished": seeds.size().reindex(leaderboard.index, fill_value=0),
        "under_floor": seeds["is_infeasible"].sum().reindex(leaderboard.index, fill_value=0),
    }
    for name in ("score", *(score.column for score in study.external_scores)):
        columns |= {name: seeds[name].mean(), f"{name}_sd": seeds[name].std()}
    for name in ("score", "score_sd"):
        columns[name] = columns[name].mask(seeds["chosen_k"].nunique() > 1)
    counts = "evaluations", "chosen_k", "n_clusters", "noise_share"
    for name in (*counts, *(index.column for index in study.indices)):
        columns[name] = seeds[name].mean()
    columns["seconds"] = seeds["seconds"].median()  # A dataset's first run also preprocesses it.
    sampled = seeds["sampled"].agg(lambda values: " ".join(sorted(set(" ".join(values).split()))))
    columns["sampled"] = sampled.reindex(leaderboard.index, fill_value="")
    # Select the best seed as training does: by feasibility, then score, never by true labels.
    losses = finished["score"].mask(finished["direction"] == "max", -finished["score"])
    # Scores are comparable only at equal k, so the most frequent k comes first, then the smallest.
    negative_counts = -finished.groupby(["method", "chosen_k"], dropna=False)["method"].transform(
        "size"
    )
    candidates = finished.assign(loss=losses, negative_count=negative_counts)
    best = candidates.sort_values(["is_infeasible", "negative_count", "chosen_k", "loss"]).groupby(
        "method"
    )
    columns |= {"direction": best["direction"].first(), "best_run": best["run_id"].first()}
    return leaderboard.assign(**columns).reset_index(drop=True)


def _rank_within_objectives(leaderboard: pd.DataFrame) -> pd.Series:
    ranks = pd.Series(np.nan, leaderboard.index)
    scored = leaderboard[leaderboard["score"].notna() & ~is_k_chosen(leaderboard)]
    for _, group in scored.groupby("contest"):
        losses = group["score"].where(group["direction"] == "min", -group["score"])
        ranks[group.index] = _rank_feasible_first(group, losses)
    return ranks


def _rank_feasible_first(leaderboard: pd.DataFrame, losses: pd.Series) -> pd.Series:
    """Rank by the fraction of runs that violate the size bounds, then by `losses`."""
    violation_ranks = (leaderboard["under_floor"] / leaderboard["finished"]).rank(method="dense")
    return (violation_ranks * (len(leaderboard) + 1) + _rank_losses(losses)).rank()


def _rank_without_labels(
    study: StoredStudy, runs: pd.DataFrame, leaderboard: pd.DataFrame
) -> pd.Series:
    """Add the columns stability, index_rank and basis, and return the combined mean rank."""
    nontrivial = runs[(runs["status"] == "finished") & (runs["n_clusters"] > 1)]
    run_ids = nontrivial.groupby("method")["run_id"].agg(list)
    leaderboard["stability"] = [
        _compute_stability(study, run_ids.get(name, [])) for name in leaderboard["method"]
    ]
    held_out = [
        i
        for i in study.indices
        if i.covers_all_metrics and not i.optimised and leaderboard[i.column].notna().any()
    ]
    ranks = {
        index.column: _rank_losses(
            leaderboard[index.column] * (1 if index.direction == "min" else -1)
        )
        for index in held_out
    }
    leaderboard["index_rank"] = pd.DataFrame(ranks, leaderboard.index).mean(axis=1)
    criteria = {}
    if leaderboard["stability"].notna().any():
        criteria["stability over seeds"] = _rank_losses(-leaderboard["stability"])
    if held_out:
        names = (i.spec + " (sampled)" * _is_sampled(leaderboard, i) for i in held_out)
        criteria[f"mean rank on {', '.join(names)}, which no method optimised"] = leaderboard[
            "index_rank"
        ].rank()
    leaderboard["basis"] = " and ".join(criteria) or NO_BASIS
    return pd.DataFrame(criteria, leaderboard.index).mean(axis=1)


def _is_sampled(leaderboard: pd.DataFrame, index: StoredIndex) -> bool:
    return any(index.column in names.split() for names in leaderboard["sampled"])


def _compute_stability(study: StoredStudy, run_ids: list[str]) -> float:
    """Return the mean pairwise ARI between the partitions of different seeds."""
    if len(run_ids) < 2:
        return math.nan
    partitions = [_sample_labels(study.labels(run_id)) for run_id in run_ids[:_MAX_STABILITY_SEEDS]]
    return float(np.mean([compute_ari(*pair) for pair in itertools.combinations(partitions, 2)]))


def _sample_labels(labels: Ints) -> Ints:
    """Return the labels of a fixed sample of rows, with each noise row as a singleton cluster."""
    if len(labels) > _MAX_STABILITY_ROWS:
        labels = np.random.default_rng(0).choice(labels, _MAX_STABILITY_ROWS, replace=False)
    return np.where(labels < 0, -1 - np.arange(len(labels)), labels)
