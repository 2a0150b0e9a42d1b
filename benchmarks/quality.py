"""The default method's adjusted Rand index against its peers, with one configuration."""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import quality_data as data
from harness import print_header, print_row
from partita import NeuralClustering
from partita.fitting.single_run import make_method, run_baseline, scale_table
from partita.tables.frames import to_table
from quality_data import (
    PEERS,
    PEERS_WITHOUT_K,
    load_classic_tables,
    load_mixed_tables,
    load_numeric_tables,
    load_suite,
)

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import nuisances

DRAW_COUNT = 20


def fit_network(problem, seed, rows=None, **settings):
    settings = {"n_clusters": problem.k, "scale": problem.scale, **settings}
    return NeuralClustering(random_state=seed, **settings).fit(
        problem.X if rows is None else problem.X.take(rows, axis=0)
    )


def score_default(problem, seed, **settings):
    return problem.ari(fit_network(problem, seed, **settings).labels_)


def score_baseline(problem, seed, spec):
    method = make_method(start=spec, scale=problem.scale)
    view = scale_table(method, to_table(problem.X)).view
    return problem.ari(run_baseline(method.start, method, view, problem.k, seed))


def compare_with_peers(problem, seed):
    peers = {
        name: problem.ari(peer(problem.peer_matrix, problem.k)) for name, peer in PEERS.items()
    }
    partita_ari = score_default(problem, seed)
    return {
        "Partita": partita_ari,
        **peers,
        "trails k-means by 0.1": float(partita_ari < peers["k-means"] - 0.1),
    }


def compare_with_auto_scaling(problem, seed):
    return compare_with_peers(problem, seed) | {
        "Partita, scale auto": score_default(problem, seed, scale="auto")
    }


def compare_without_k(problem, seed):
    peers = {name: problem.ari(peer(problem.peer_matrix)) for name, peer in PEERS_WITHOUT_K.items()}
    model = fit_network(problem, seed, n_clusters="auto")
    return {
        "Partita": problem.ari(model.labels_),
        **peers,
        "Partita's k is right": float(model.n_clusters_ == problem.k),
        "called clear": float(model.evidence_.clear),
    }


def score_held_out_rows(problem, seed):
    order = np.random.default_rng(seed).permutation(len(problem.X))
    fitted, new = np.split(order, [int(0.8 * len(order))])
    model = fit_network(problem, seed, fitted)
    return {
        "fitted 80%": problem.ari(model.labels_, fitted),
        "new 20%": problem.ari(model.predict(problem.X.take(new, axis=0)), new),
    }


def score_ablations(problem, seed):
    return {
        "auto's partition": score_baseline(problem, seed, "auto"),
        "network fitted to it": score_default(problem, seed, budget=1),
        "after training": score_default(problem, seed),
        "network fitted to k-means": score_default(problem, seed, start="kmeans", budget=1),
        "trained from k-means": score_default(problem, seed, start="kmeans"),
        "trained from random": score_default(problem, seed, start="random"),
    }


def score_baselines(problem, seed):
    specs = ["kmeans", "gmm", "ward", "spectral", "hdbscan", "mst", "mixture", "linkage", "modes"]
    return {spec: score_baseline(problem, seed, spec) for spec in specs}


def load_suite_with_small_k(directory):
    return (problem for problem in load_suite(directory) if problem.k <= 12)


SECTIONS = {
    "real": (compare_with_peers, [load_numeric_tables, load_mixed_tables, load_classic_tables]),
    "suite": (compare_with_auto_scaling, [load_suite]),
    "generated": (
        compare_with_peers,
        [data.generate_shape_problems, data.generate_gaussian_problems],
    ),
    "choose-k": (
        compare_without_k,
        [load_suite_with_small_k, load_numeric_tables, load_mixed_tables, load_classic_tables],
    ),
    "new-rows": (score_held_out_rows, [load_suite, load_numeric_tables, load_mixed_tables]),
    "ablation": (score_ablations, [load_suite, load_numeric_tables, load_mixed_tables]),
    "baselines": (score_baselines, [load_suite, load_numeric_tables, load_mixed_tables]),
}


def print_results(problems, measure, seed):
    results = pd.DataFrame([measure(item, seed) for item in problems], [p.name for p in problems])
    print_header("Set", *results.columns)
    format_scores = partial(map, "{:.3f}".format)
    for name, values in results.iterrows():
        print_row(name, *format_scores(values))
    print_row(f"**mean** ({len(results)} sets)", *format_scores(results.mean()))
    return results


def print_nuisance_results(directory, seed):
    def check_recovery(table, truth):
        k = len(set(truth))
        partitions = [
            NeuralClustering(n_clusters, random_state=seed).fit_predict(table)
            for n_clusters in (k, "auto")
        ]
        peer = data.fit_k_means(
            data.Problem.of(
                "", table.drop(columns="customer_id", errors="ignore"), truth
            ).peer_matrix,
            k,
        )
        return np.array(
            [nuisances.is_recovered(truth, labels) for labels in (*partitions, peer)], int
        )

    print("\n## nuisances: how many are right")
    print_header("Table", "Draws", "k given", "k chosen", "k-means, k given")
    for path in sorted((directory / "nuisances").glob("*.csv")):
        if "truth" in (table := pd.read_csv(path)):
            print_row(path.name, 1, *check_recovery(table, table.pop("truth")))
    for kind in nuisances.KINDS:
        draws = (kind(np.random.default_rng([seed, 1_000 + draw])) for draw in range(DRAW_COUNT))
        print_row(kind.__name__, DRAW_COUNT, *sum(check_recovery(*draw) for draw in draws))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that docs/figures.md describes")
    parser.add_argument(
        "--only", nargs="+", choices=[*SECTIONS, "nuisances"], default=[*SECTIONS, "nuisances"]
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for section in arguments.only:
        if section == "nuisances":
            print_nuisance_results(arguments.data, arguments.seed)
            continue
        measure, sources = SECTIONS[section]
        for source in sources:
            print(f"\n## {section}: {source.__name__}")
            print_results(list(source(arguments.data)), measure, arguments.seed)


if __name__ == "__main__":
    main()
