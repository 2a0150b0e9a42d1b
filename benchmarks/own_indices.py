"""Times a custom Davies-Bouldin index in its three forms against the built-in one."""

import time

import numpy as np

import partita
from harness import (
    UCI_CLUSTER_COUNTS,
    build_parser,
    load_standardized,
    print_header,
    print_row,
    run_sections,
)

BUDGETS = {"glass": 10_000, "segment": 10_000, "magic": 5_000}
ROUND_COUNT = 3


@partita.index(direction="min")
def db_from_clusters(clusters):
    sums = clusters.spreads[:, :, None] + clusters.spreads[:, None]
    return (sums / clusters.separations).max(axis=2).mean(axis=1)


def db_in_numpy(X, labels):
    cluster_rows = [X[labels == c] for c in range(labels.max() + 1)]
    centroids = np.array([rows.mean(axis=0) for rows in cluster_rows])
    offsets = [rows - centroid for rows, centroid in zip(cluster_rows, centroids, strict=True)]
    spreads = np.array([np.linalg.norm(rows, axis=1).mean() for rows in offsets])
    separations = np.linalg.norm(centroids[:, None] - centroids, axis=2)
    np.fill_diagonal(separations, np.inf)
    return ((spreads[:, None] + spreads) / separations).max(axis=1).mean()


@partita.index(direction="min", compile=True)
def db_compiled(X, labels):
    d, k = X.shape[1], labels.max() + 1
    sizes, centroids, spreads = np.zeros(k), np.zeros((k, d)), np.zeros(k)
    for i, c in enumerate(labels):
        sizes[c] += 1
        for j in range(d):
            centroids[c, j] += X[i, j]
    centroids /= sizes.reshape(k, 1)
    for i, c in enumerate(labels):
        square = 0.0
        for j in range(d):
            square += (X[i, j] - centroids[c, j]) ** 2
        spreads[c] += np.sqrt(square) / sizes[c]
    max_ratios = np.zeros(k)
    for a in range(k):
        for b in range(k):
            square = 0.0
            for j in range(d):
                square += (centroids[a, j] - centroids[b, j]) ** 2
            if a != b:
                max_ratios[a] = max(max_ratios[a], (spreads[a] + spreads[b]) / np.sqrt(square))
    return max_ratios.mean()


def time_fit(objective, X, k, budget):
    """Return the CPU seconds of all threads, the wall-clock seconds, and the score."""
    settings = {"optimizer": "de(population=50)", "architecture": "mlp(hidden=[16])"}
    settings |= {"start": "random", "patience": None, "budget": budget, "random_state": 0}
    model = partita.NeuralClustering(k, objective=objective, **settings)
    cpu_time, wall_time = time.process_time(), time.perf_counter()
    model.fit(X)
    return time.process_time() - cpu_time, time.perf_counter() - wall_time, model.score_


def compare_with_built_in(directory):
    """Fit time with de relative to db, as CPU / wall clock. The minimum of three rounds."""
    print_header("Data", "Evaluations", "`db`, CPU s", "On `clusters`", "Compiled", "Scores")
    for name in UCI_CLUSTER_COUNTS:
        X, _, k = load_standardized(name, directory)
        forms = ["db", db_from_clusters, db_compiled]
        for form in forms:
            time_fit(form, X, k, 100)
        rounds = [
            [time_fit(form, X, k, BUDGETS[name]) for form in forms] for _ in range(ROUND_COUNT)
        ]
        db, *others = best = np.min(rounds, axis=0)
        ratios = [f"{times[0] / db[0]:.2f} / {times[1] / db[1]:.2f}" for times in others]
        print_row(
            name, f"{BUDGETS[name]:,}", db[0], *ratios, ", ".join(f"{s:.4f}" for s in best[:, 2])
        )


def measure_function_time(directory):
    """The fraction of a fit's time that is spent inside a plain NumPy index."""
    durations = []

    @partita.index(direction="min")
    def timed_index(X, labels):
        start_time = time.perf_counter()
        value = db_in_numpy(X, labels)
        durations.append(time.perf_counter() - start_time)
        return value

    print_header("Data", "Evaluations", "Calls", "Seconds", "Inside", "Of the CPU time")
    for name in UCI_CLUSTER_COUNTS:
        X, _, k = load_standardized(name, directory)
        time_fit(timed_index, X, k, 10)
        durations.clear()
        cpu_time, wall_time, _ = time_fit(timed_index, X, k, BUDGETS[name])
        fractions = (f"{sum(durations) / total:.0%}" for total in (wall_time, cpu_time))
        print_row(name, f"{BUDGETS[name]:,}", f"{len(durations):,}", wall_time, *fractions)


SECTIONS = [compare_with_built_in, measure_function_time]

if __name__ == "__main__":
    run_sections(build_parser(__doc__), SECTIONS)
