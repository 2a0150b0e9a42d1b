"""Compares validity indices as objectives, for selecting a partition and for selecting k.

In each use an index selects some runs, and its score is their mean external score. The true classes
play no role in the selection: an index that ties between runs gets their mean.
"""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np
import pandas as pd

from partita.report.index_agreement import compute_mean_correlations
from partita.report.report_table import ReportTable
from partita.report.study_results import PROBLEM_COLUMNS, StudyResults
from partita.study.leaderboard import get_encoders, get_objective_names, is_k_chosen

MEAN_RUN, BEST_RUN = "the mean run", "the best by the labels"
REFERENCES = [MEAN_RUN, BEST_RUN]


class IndexUse(Enum):
    """A use of a validity index, with its column title and the runs that its score covers."""

    OBJECTIVE = "As objective", "of the runs that optimized the index"
    SELECT_PARTITION = "Among partitions", "of the run that it ranks first in a problem"
    SELECT_K = "Among k", "at the k that it ranks first, for each method and seed"
    CHOOSE_BY = "As choose_by", "of the runs whose k it chose"

    def __init__(self, title: str, description: str) -> None:
        self.title, self.description = title, description


TRUE_K_TITLES = {IndexUse.SELECT_K: "True k", IndexUse.CHOOSE_BY: "True k, chosen"}


class IndexEvaluation(NamedTuple):
    """The performance of all indices in one `IndexUse`."""

    scores: pd.DataFrame
    """The mean external score by dataset (rows), and by index or reference (columns)."""
    true_k_fraction: pd.Series
    """By index or reference, the fraction of selected runs with one cluster per class."""
    has_missing: bool
    """Whether an index has no result on some dataset, where it gets the missing score."""
    is_balanced: bool = True
    """Whether all indices were run with the same other components."""


IndexEvaluations = dict[IndexUse, IndexEvaluation]


def evaluate_indices(results: StudyResults) -> IndexEvaluations:
    """Return the evaluation of each use for which the study has runs."""
    runs, evaluations = results.labeled_runs, {}
    if len(networks := runs.dropna(subset="objective")):
        networks = networks.assign(objective=get_objective_names(networks))
        networks["encoders"] = get_encoders(networks)
        settings = [name for name in ("optimizer", "start", "scale", "budget") if name in runs]
        settings += ["encoders"] * ("encoders" in runs)
        evaluations[IndexUse.OBJECTIVE] = _evaluate_as_component(
            results, networks, "objective", PROBLEM_COLUMNS, settings
        )
    seed_keys = ["dataset", "method", "seed"]
    for use, candidates, keys in [
        (IndexUse.SELECT_PARTITION, runs, PROBLEM_COLUMNS),
        (IndexUse.SELECT_K, runs[~is_k_chosen(runs)], seed_keys),
    ]:
        candidates = candidates[candidates.groupby(keys)["seed"].transform("size") > 1]
        if results.scored_indices and len(candidates):
            evaluations[use] = _evaluate_as_selector(results, candidates, keys)
    if len(auto_k_runs := runs[is_k_chosen(runs)]):
        methods = [
            run.method.removesuffix(f", choose_by={run.choose_by}")
            for run in auto_k_runs.itertuples()
        ]
        evaluations[IndexUse.CHOOSE_BY] = _evaluate_as_component(
            results, auto_k_runs.assign(method=methods), "choose_by", [*seed_keys, "k"], ["method"]
        )
    return evaluations


def _evaluate_as_selector(
    results: StudyResults, runs: pd.DataFrame, keys: list[str]
) -> IndexEvaluation:
    """Evaluate each index on the runs that it ranks first within the groups of `keys`."""
    masks = {}
    for index in results.scored_indices:
        sign = 1 if index.direction == "max" else -1
        masks[index.spec] = _mark_best(runs, sign * runs[index.column], keys)
    return _evaluate_selections(results, runs, masks, keys)


def _evaluate_as_component(
    results: StudyResults, runs: pd.DataFrame, role: str, keys: list[str], settings: list[str]
) -> IndexEvaluation:
    """Evaluate each index on the runs that have it in the column `role`."""
    masks = {spec: runs[role] == spec for spec in runs[role].unique()}
    values = runs[settings].astype(str)
    is_balanced = bool((values.groupby(runs[role]).nunique() == values.nunique()).all(axis=None))
    return _evaluate_selections(results, runs, masks, keys)._replace(is_balanced=is_balanced)


def _mark_best(runs: pd.DataFrame, scores: pd.Series, keys: list[str]) -> pd.Series:
    """Return a mask of the runs with their group's highest score, up to rounding error."""
    best_scores = scores.groupby([runs[name] for name in keys]).transform("max")
    return pd.Series(np.isclose(scores, best_scores, rtol=1e-9, atol=0), runs.index)


def _evaluate_selections(
    results: StudyResults, runs: pd.DataFrame, masks: dict[str, pd.Series], keys: list[str]
) -> IndexEvaluation:
    datasets = results.study.datasets
    values = runs[results.rank_by.column]
    is_best = _mark_best(runs, results.rank_by.sign * values, keys)
    selected = pd.DataFrame(masks | {MEAN_RUN: True, BEST_RUN: is_best})

    def average_by_dataset(values: pd.Series) -> pd.DataFrame:
        means = selected.apply(values.where).groupby([runs[name] for name in keys]).mean()
        # Datasets with the same digest count once, as in the comparison of methods.
        return means.groupby([datasets[key[0]].digest for key in means.index]).mean()

    scores = average_by_dataset(values)
    class_counts = runs["dataset"].map(lambda name: datasets[name].classes).astype(float)
    has_true_k = (runs["n_clusters"] == class_counts).astype(float)
    true_k_fraction = average_by_dataset(has_true_k).fillna(0).mean()
    if class_counts.isna().any():  # Release 0.1 did not store the number of classes.
        true_k_fraction[:] = np.nan
    has_missing = bool(scores.isna().any(axis=None))
    return IndexEvaluation(scores.fillna(results.missing_score), true_k_fraction, has_missing)


def build_best_index_section(
    results: StudyResults, evaluations: IndexEvaluations
) -> Iterator[ReportTable]:
    if not evaluations:
        return
    columns, has_correlations, has_true_k = {}, False, False
    score = results.rank_by
    sentences = [f"Mean {score.title}, with each data set counting once."]
    for use, evaluation in evaluations.items():
        columns[use.title] = evaluation.scores.mean()
        sentences.append(f"“{use.title}”: {use.description}.")
        if use is IndexUse.SELECT_PARTITION:
            columns["Mean ρ"] = correlations = compute_mean_correlations(results)
            has_correlations = correlations.notna().any()
        if use in TRUE_K_TITLES:
            columns[TRUE_K_TITLES[use]] = evaluation.true_k_fraction
            has_true_k |= evaluation.true_k_fraction.notna().any()
    table = pd.DataFrame(columns).dropna(axis=1, how="all")
    score_titles = [use.title for use in evaluations]
    ascending = [score.sign < 0 and name in score_titles for name in table]
    indices = table.drop(REFERENCES).sort_values(list(table), ascending=ascending).index
    table = table.loc[[*indices, *REFERENCES]].rename_axis("Index").reset_index()
    if has_correlations:
        sentences.append(f"ρ is Spearman's, between the index and {score.title}.")
    if has_true_k:
        sentences.append("“True k” is the fraction of those runs with one cluster per true class.")
    if any(evaluation.has_missing for evaluation in evaluations.values()):
        sentences.append(
            f"An index counts as {results.missing_score:.3g} on a data set where it has no result."
        )
    yield ReportTable("best-index", " ".join(sentences), table)
