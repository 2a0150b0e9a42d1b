"""Fits guided by known labels or pairs, on real/extra, beside classifiers and PCKMeans.

Each table is cut to at most 1,500 rows, and each figure is a mean over two draws of constraints.
The method was designed on every second table, from the first in alphabetical order, and on
real/numeric and real/mixed.
"""

import time
from functools import partial

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

import partita
from harness import measure_interleaved, print_header, print_row
from quality_data import Problem, fit_k_means, load_extra_tables

MAX_ROWS, DRAWS, PAIR_COUNT = 1_500, (0, 1), 100
SELECTIONS = {"design": np.s_[::2], "held out": np.s_[1::2], "all": np.s_[:]}
PCKMEANS_WEIGHTS = (1, 3, 10, 100)  # Relative to the total variance.


def load_problems(directory):
    for index, problem in enumerate(load_extra_tables(directory)):
        if not index:  # Loads the kernels.
            time_fit(problem, cannot_link=[(0, 1)])
        rows = np.sort(np.random.default_rng(0).permutation(len(problem.X))[:MAX_ROWS])
        yield Problem.of(problem.name, problem.X.iloc[rows], problem.labelings[0][rows])


def time_fit(problem, **constraints):
    """Return the labels of the default method, the fraction of constraints met, and CPU seconds."""
    start_time = time.process_time()
    model = partita.NeuralClustering(problem.k, random_state=0).fit(problem.X, **constraints)
    seconds, counts = time.process_time() - start_time, model.constraints_.values()
    total = sum(item["total"] for item in counts)
    return model.labels_, sum(item["satisfied"] for item in counts) / max(total, 1), seconds


def draw_known_rows(problem, count, seed):
    """Return `count` rows of each class, or half of a class with fewer than twice as many."""
    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(problem.labelings[0] == label) for label in range(1, problem.k + 1)]
    return np.concatenate([rng.permutation(m)[: min(count, max(len(m) // 2, 1))] for m in members])


def draw_pairs(problem, seed):
    """Return random pairs of rows, and whether each is in one class."""
    rng, truth = np.random.default_rng(seed), problem.labelings[0]
    drawn = np.array([rng.choice(len(truth), 2, replace=False) for _ in range(PAIR_COUNT)])
    return drawn, truth[drawn[:, 0]] == truth[drawn[:, 1]]


def predict_with_classifiers(problem, rows):
    X, truth = problem.peer_matrix, problem.labelings[0]
    partial = np.where(np.isin(np.arange(len(X)), rows), truth, -1)
    return [
        LogisticRegression(max_iter=500).fit(X[rows], truth[rows]).predict(X),
        ExtraTreesClassifier(random_state=0).fit(X[rows], truth[rows]).predict(X),
        LabelSpreading("knn", n_neighbors=10, alpha=0.8).fit(X, partial).transduction_,
    ]


def print_results(title, results):
    """Print the means of `results`, whose last two values are the guided and the plain time."""
    for name, selection in SELECTIONS.items():
        table = np.array(results)[selection].mean(axis=1)
        *means, seconds, plain_seconds = table.mean(axis=0).tolist()
        highest_ratio = float((table[:, -2] / table[:, -1]).max())
        print_row(f"{title}{len(table)} {name}", *means, seconds / plain_seconds, highest_ratio)


def known_labels(directory):
    """The ARI on the other rows, with 2, 5 and 20 known rows of each class."""
    results = {2: [], 5: [], 20: []}
    for problem in load_problems(directory):
        truth = problem.labelings[0]
        plain_labels, _, plain_seconds = time_fit(problem)
        for count, tables in results.items():
            tables.append([])
            for seed in DRAWS:
                rows = draw_known_rows(problem, count, seed)
                is_other = ~np.isin(np.arange(len(truth)), rows)
                labels, met, seconds = time_fit(problem, known_labels=np.where(is_other, -1, truth))
                labelings = [plain_labels, *predict_with_classifiers(problem, rows), labels]
                scores = [problem.ari(other[is_other], is_other) for other in labelings]
                tables[-1].append([*scores, met, seconds, plain_seconds])
    peers = "Logistic regression", "Extra trees", "Label spreading"
    print_header("Tables", "Unguided", *peers, "Guided", "Labels met", "Time ratio", "highest")
    for count, tables in results.items():
        print_results(f"{count} rows, ", tables)


def fit_pckmeans(X, k, pairs, is_linked, weight, restarts=10):
    """PCKMeans (Basu, Banerjee and Mooney, 2004): k-means with a cost for each violated pair."""
    partners = {row: [] for row in np.unique(pairs)}
    for (first, second), sign in zip(pairs, np.where(is_linked, -1, 1), strict=True):
        partners[first].append((second, sign))
        partners[second].append((first, sign))
    cost, results = weight * X.var(axis=0).sum(), []
    for seed in range(restarts):
        centers, previous = kmeans_plusplus(X, k, random_state=seed)[0], None
        for _ in range(50):
            distances = (centers**2).sum(axis=1) - 2 * X @ centers.T
            labels = distances.argmin(axis=1)
            if previous is not None:
                labels[list(partners)] = previous[list(partners)]
            for row, links in partners.items():
                costs = distances[row].copy()
                for other, sign in links:
                    costs[labels[other]] += sign * cost
                labels[row] = costs.argmin()
            if np.array_equal(labels, previous):
                break
            for cluster in np.unique(previous := labels):
                centers[cluster] = X[labels == cluster].mean(axis=0)
        violation = ((labels[pairs[:, 0]] == labels[pairs[:, 1]]) != is_linked).sum()
        results.append((((X - centers[labels]) ** 2).sum() + cost * violation, labels))
    return min(results, key=lambda result: result[0])[1]


def pairs(directory):
    """The ARI on all rows with 100 random pairs. PCKMeans is the best of ten restarts."""
    results = []
    for problem in load_problems(directory):
        plain_labels, _, plain_seconds = time_fit(problem)
        results.append([])
        for seed in DRAWS:
            (drawn, is_linked), X = draw_pairs(problem, seed), problem.peer_matrix
            labels, met, seconds = time_fit(
                problem, must_link=drawn[is_linked], cannot_link=drawn[~is_linked]
            )
            peers = [fit_pckmeans(X, problem.k, drawn, is_linked, w) for w in PCKMEANS_WEIGHTS]
            labelings = [fit_k_means(X, problem.k), *peers, plain_labels, labels]
            results[-1].append([*map(problem.ari, labelings), met, seconds, plain_seconds])
    peers = [f"PCKMeans, w = {weight}" for weight in PCKMEANS_WEIGHTS]
    print_header(
        "Tables", "k-means", *peers, "Unguided", "Guided", "Pairs met", "Time ratio", "highest"
    )
    print_results("", results)


def measure_time_ratios(problem):
    """Return the seconds of a plain fit, of two guided ones, and of five alternatives."""
    X, truth, (drawn, is_linked) = problem.X, problem.labelings[0], draw_pairs(problem, 0)
    is_known = np.isin(np.arange(len(truth)), draw_known_rows(problem, 5, 0))

    def fit(**constraints):
        return partita.NeuralClustering(problem.k, random_state=0).fit(X, **constraints)

    return measure_interleaved(
        fit,
        partial(fit, known_labels=np.where(is_known, truth, -1)),
        partial(fit, must_link=drawn[is_linked], cannot_link=drawn[~is_linked]),
        partial(fit().find_alternatives, X),
        rounds=2,
    )


def time_ratios(directory):
    """Wall-clock time over that of a plain fit, on every fourth table, from the second, uncut."""
    problems = list(load_extra_tables(directory))[1::4]
    plain, *others = np.array(list(map(measure_time_ratios, problems))).T
    print_header(f"{len(problems)} tables", "Time ratio: total", "median", "highest")
    titles = "5 known rows a class", f"{PAIR_COUNT} pairs", "5 alternatives"
    for title, seconds in zip(titles, others, strict=True):
        ratios = np.quantile(seconds / plain, [0.5, 1]).tolist()
        print_row(title, float(seconds.sum() / plain.sum()), *ratios)
