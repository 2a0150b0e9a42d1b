"""The default method on images, gene data and text embeddings, against its peers."""

import multiprocessing
import random
import time
import warnings
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import cluster, decomposition, neighbors
from sklearn.metrics import adjusted_rand_score
lazy from evoc import EVoC
lazy from igraph import Graph
lazy from umap import UMAP

from harness import (
    build_parser,
    get_peak_megabytes,
    measure_seconds,
    print_header,
    print_row,
    run_sections,
)
from partita import NeuralClustering
from partita_plugins.default import auto_start, high_dimensional, linear_network
from partita_plugins.geometry import embedding
from partita_plugins.scalers import compression
from quality import fit_network, print_results
from quality_data import Problem, fit_k_means

SUBSAMPLE_COUNT = 5


def load_problems(directory, *families):
    for family in families:
        for path in sorted((directory / "real" / family).glob("*.npz")):
            with np.load(path) as arrays:
                yield Problem.of(path.stem, arrays["X"].astype(np.float32), arrays["y"])


def print_by_family(directory, measure):
    for family in ("wide", "text"):
        print(f"\n### {family}")
        print_results(list(load_problems(directory, family)), measure, 0)


def embed_with_umap(X):

    return UMAP(n_components=10, min_dist=0, random_state=0).fit_transform(X)


def fit_umap_k_means(X, k):
    return fit_k_means(embed_with_umap(X), k)


def fit_leiden(X):

    axes = decomposition.PCA(min(50, *X.shape), random_state=0).fit_transform(X)
    graph = Graph(np.transpose(neighbors.kneighbors_graph(axes, 15).nonzero()).tolist()).simplify()
    random.seed(0)
    return np.array(graph.community_leiden("modularity", n_iterations=-1).membership)


def fit_evoc(X):

    return EVoC(random_state=0).fit_predict(X)


def fit_partita(X, k="auto"):
    return NeuralClustering(k, random_state=0).fit_predict(X)


def compare_with_peers(problem, seed):
    X, k, layout = problem.X, problem.k, embed_with_umap(problem.X)
    results = {
        "Partita": fit_partita(X, k),
        "k-means": fit_k_means(X, k),
        "UMAP + k-means": fit_k_means(layout, k),
        "Partita, no k": fit_partita(X),
        "UMAP + HDBSCAN": cluster.HDBSCAN(10, copy=True).fit_predict(layout),
        "Leiden": fit_leiden(X),
        "EVoC": fit_evoc(X),
    }
    return {name: problem.ari(labels) for name, labels in results.items()}


def quality(directory):
    """ARI with k given, and with k not given. A peer's noise rows count as clusters of one."""
    print_by_family(directory, compare_with_peers)


def score_subsamples(problem, **settings):
    """Return the mean ARI over several 90% subsamples, as one fit's varies by about 0.05."""
    scores = []
    for seed in range(SUBSAMPLE_COUNT):
        count = len(problem.X)
        rows = np.random.default_rng(seed).permutation(count)[: count * 9 // 10]
        scores.append(problem.ari(fit_network(problem, seed, rows, **settings).labels_, rows))
    return np.mean(scores)


def weight(directory):
    """The compactness weight of `clarity`, with leave-one-data-set-out selection."""
    sets, results = list(load_problems(directory, "wide", "text")), {}
    for value in (0, 0.1, 0.2, 0.3, 0.5):
        with patch.object(high_dimensional, "COMPACTNESS_WEIGHT", value):
            results[value] = [score_subsamples(problem) for problem in sets]
    print_out_of_fold(directory, results)


def constants(directory):
    """The whitening exponent, offset feature and boundary linearization, selected likewise."""
    sets, results = list(load_problems(directory, "wide", "text")), {}
    boundaries = {
        "linearized": high_dimensional.linearize_boundaries,
        "unchanged": lambda _, labels, k: labels,
    }
    for whitening, offset, boundary in product((0, 0.3, 0.5), (0.1, 0.5), boundaries):
        with (
            patch.multiple(compression, _WHITENING_EXPONENT=whitening, _OFFSET_FEATURE=offset),
            patch.object(auto_start, "linearize_boundaries", boundaries[boundary]),
        ):
            results[f"{whitening}, {offset}, {boundary}"] = [
                score_subsamples(problem) for problem in sets
            ]
    print_out_of_fold(directory, results)


def print_out_of_fold(directory, results):
    table = pd.DataFrame(results)
    table["out of fold"] = [table.loc[i, table.drop(index=i).mean().idxmax()] for i in table.index]
    count = len(list(load_problems(directory, "wide")))
    print_header("Family", *map(str, table.columns))
    print_row("wide", *table[:count].mean())
    print_row("text", *table[count:].mean())


def training(directory):
    """What training adds to the default, and what `neighbour_entropy` adds to k-means."""

    def measure(problem, seed):
        from_k_means = {"objective": "neighbour_entropy", "start": "kmeans"}
        with patch.object(embedding, "EPOCHS", 0), patch.object(linear_network, "STEPS", 0):
            untrained = score_subsamples(problem, budget=1)
        return {
            "default": score_subsamples(problem),
            "no gradient step anywhere": untrained,
            "k-means start": score_subsamples(problem, **from_k_means, budget=1),
            "neighbour_entropy + gd": score_subsamples(problem, **from_k_means),
        }

    print_by_family(directory, measure)


def new_rows(directory):
    """Five folds, on the sets of 1,000 rows or more."""

    def measure(problem, seed):
        folds, results = np.random.default_rng(seed).permutation(len(problem.X)) % 5, []
        for fold in range(5):
            fitted, new = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            model = fit_network(problem, seed, fitted)
            results.append(
                [
                    problem.ari(model.labels_, fitted),
                    problem.ari(model.predict(problem.X[new]), new),
                ]
            )
        return dict(zip(["fitted 80%", "new 20%"], np.mean(results, axis=0), strict=True))

    print_results(
        [
            problem
            for problem in load_problems(directory, "wide", "text")
            if len(problem.X) >= 1_000
        ],
        measure,
        0,
    )


def speed(directory):
    """Seconds on the sets of 1,000 rows or more."""
    large, times = (
        [
            problem
            for problem in load_problems(directory, "wide", "text")
            if len(problem.X) >= 1_000
        ],
        [],
    )
    for X in (large[0].X, large[1].X[:4_500]):  # UMAP compiles other code from 4,096 rows on.
        fit_partita(X), embed_with_umap(X)
    print_header("Set", "Partita", "k chosen", "KMeans(n_init=10)", "UMAP + k-means")
    for problem in large:
        runs = [
            (fit_partita, problem.k),
            (fit_partita, "auto"),
            (fit_k_means, problem.k),
            (fit_umap_k_means, problem.k),
        ]
        times.append([measure_seconds(method, problem.X, k) for method, k in runs])
        print_row(problem.name, *times[-1])
    print_row("**geometric mean**", *gmean(times).tolist())


def make_topics(rows, columns=384, k=50):
    """Return unit-norm rows in clusters of unequal sizes, each with its own low-rank covariance."""
    rng = np.random.default_rng(0)
    truth = rng.choice(k, rows, p=rng.dirichlet(np.full(k, 3)))
    X = rng.standard_normal((rows, columns), np.float32)
    for topic in range(k):
        members, directions = np.flatnonzero(truth == topic), rng.normal(0, 0.25, (8, columns))
        X[members] += rng.normal(0, 0.45, columns) + rng.normal(size=(len(members), 8)) @ directions
    X /= np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]
    return X, truth


def measure_large_fit(method):
    warnings.simplefilter("ignore")
    X, truth = make_topics(200_000)
    method(X[:12_000])
    start_time = time.perf_counter()
    labels = method(X)
    seconds, peak = time.perf_counter() - start_time, get_peak_megabytes()
    separate = np.where(labels < 0, labels.max() + 1 + np.arange(len(labels)), labels)
    return seconds, adjusted_rand_score(truth, separate), peak, peak / (X.nbytes / 2**20)


def large(_):
    """200,000 × 384 in float32, with k not given. The peak is that of the whole process."""
    print_header("Method", "Seconds", "ARI", "Peak MB", "Times the data")
    for method in (fit_partita, fit_evoc):
        with multiprocessing.get_context("spawn").Pool(1) as process:
            print_row(
                method.__name__.removeprefix("fit_"), *process.apply(measure_large_fit, (method,))
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_sections(
        build_parser(__doc__), [quality, weight, constants, training, new_rows, speed, large]
    )
