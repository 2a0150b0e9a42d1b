"""How often `de` reaches the published optima of four indices, and what that costs."""

import time
import warnings

import pandas as pd

import partita
from harness import build_parser, print_header, print_row, run_sections
from optima_data import load_optima, load_other_optima

INDICES = ["ch", "dunn", "silhouette", "db"]
TOLERANCE = 1e-3


def fit_optimum(optimum, **settings):
    """Return the relative gap to the published value, the CPU seconds and the evaluations."""
    model = partita.NeuralClustering(
        optimum.k,
        objective=optimum.index,
        scale="none",
        min_cluster_size=optimum.min_cluster_size,
        **{"optimizer": "de", "random_state": 0} | settings,
    )
    start_time = time.process_time()
    with warnings.catch_warnings(action="ignore", category=partita.ClusteringWarning):
        model.fit(optimum.X)
    seconds = time.process_time() - start_time
    gap = (model.score_ / optimum.published - 1) * (1 if optimum.index == "db" else -1)
    return gap if model.n_clusters_ == optimum.k else float("inf"), seconds, model.n_evaluations_


def compare_searches(directory, searches=("pure", "hybrid"), **settings):
    """Print the fraction of optima that each search reaches, and the ratios of their times."""
    design = load_optima(directory)
    groups = {"design": design, "held out": load_other_optima(directory)}
    for optimum in design[: len(INDICES)]:  # Compiles the kernels.
        fit_optimum(optimum)
    runs = pd.DataFrame(
        [
            (search, group, f"{optimum.name}, k = {optimum.k}", optimum.index, *result)
            for group, optima in groups.items()
            for optimum in optima
            for search in searches
            for result in [fit_optimum(optimum, search=search, **settings)]
        ],
        columns=["search", "sets", "name", "index", "gap", "seconds", "evaluations"],
    )
    runs["reached"] = runs["gap"] <= TOLERANCE
    print_header("Search", "Sets", *INDICES, "Mean", "Evaluations", "CPU seconds")
    for keys, group in runs.groupby(["search", "sets"]):
        fractions = group.groupby("index")["reached"].mean()[INDICES]
        percentages = (f"{value:.0%}" for value in [*fractions, fractions.mean()])
        print_row(*keys, *percentages, group["evaluations"].mean(), group["seconds"].sum())
    if "pure" in searches:
        seconds = runs.pivot(index=["index", "name"], columns="search", values="seconds")
        print_header("Time of hybrid over pure", "Median", "Maximum")
        for index, ratios in (seconds["hybrid"] / seconds["pure"]).groupby("index"):
            print_row(index, ratios.median(), ratios.max())
    print_header("Missed by hybrid", "Index", "Gap")
    for _, run in runs.query("search == 'hybrid' and not reached").iterrows():
        print_row(run["name"], run["index"], f"{run['gap']:.2%}")


def default_settings(directory):
    """`de` with default settings, seed 0."""
    compare_searches(directory)


def large_budget(directory):
    """`de` with budget=100_000 and patience=None, seed 0."""
    compare_searches(directory, ["hybrid"], budget=100_000, patience=None)


def default_optimizer(directory):
    """`gd` with default settings, seed 0."""
    compare_searches(directory, optimizer="gd")


if __name__ == "__main__":
    run_sections(build_parser(__doc__), [default_settings, large_budget, default_optimizer])
