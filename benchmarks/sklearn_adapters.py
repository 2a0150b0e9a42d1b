"""Measures the overhead of the scikit-learn adapters. The target is at most 10%.

Calls are interleaved on one thread, and each figure is the minimum CPU time over the rounds.
"""

import time

import numpy as np
from sklearn.base import clone
from sklearn.cluster import HDBSCAN, AgglomerativeClustering, Birch, KMeans
from sklearn.decomposition import PCA, KernelPCA
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, RobustScaler, StandardScaler

from harness import make_scaled_blobs, measure_interleaved, print_header, print_row
from partita import Baseline, ClusteringTask, DataView, Scaler, Table
from partita_core.scaled_table import ScaledTable
from partita_numerics.threads import limit_library_threads
from partita_registry.registry import resolve

K, COLUMNS, ROUNDS = 5, 16, 5
CLUSTERERS = [
    (KMeans(K, random_state=0), 150),
    (KMeans(K, random_state=0), 50_000),
    (GaussianMixture(K, random_state=0), 10_000),
    (Birch(n_clusters=K), 2_000),
    (AgglomerativeClustering(K), 2_000),
    (HDBSCAN(copy=True), 2_000),
    (make_pipeline(PCA(4), KMeans(K, random_state=0)), 50_000),
]
TRANSFORMERS = [
    (StandardScaler(), 150),
    (StandardScaler(), 50_000),
    (PCA(4), 50_000),
    (QuantileTransformer(random_state=0), 10_000),
    (KernelPCA(4, kernel="rbf", random_state=0), 1_000),
    (make_pipeline(RobustScaler(), PCA(4)), 50_000),
]


def measure_min_milliseconds(*functions):
    return 1000 * np.array(measure_interleaved(*functions, rounds=ROUNDS, clock=time.process_time))


def format_name(estimator):
    steps = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
    return " + ".join(type(step).__name__ for step in steps)


def time_clusterer(estimator, row_count):
    X, component, reference = (
        make_scaled_blobs(row_count, COLUMNS, K)[0],
        resolve(Baseline, estimator),
        clone(estimator),
    )
    task = ClusteringTask(DataView(X), K, np.random.default_rng(0), 1, len)
    direct_time, adapter_time = measure_min_milliseconds(
        lambda: reference.fit_predict(X), lambda: component.partition(task)
    )
    print_row(
        format_name(estimator),
        f"{row_count:,}",
        direct_time,
        adapter_time,
        f"{adapter_time / direct_time - 1:+.0%}",
    )


def time_transformer(estimator, row_count):
    X, component, reference = (
        make_scaled_blobs(row_count, COLUMNS, K)[0],
        resolve(Scaler, estimator),
        clone(estimator),
    )
    table = Table(X)
    direct_time, adapter_time, total_time = measure_min_milliseconds(
        lambda: reference.fit(X).transform(X),
        lambda: component.transform(component.fit(X, table.columns), X),
        lambda: ScaledTable(table, component),
    )
    print_row(
        format_name(estimator),
        f"{row_count:,}",
        direct_time,
        adapter_time,
        f"{adapter_time / direct_time - 1:+.0%}",
        total_time,
    )


if __name__ == "__main__":
    with limit_library_threads():
        print_header("Clusterer", "Rows", "fit_predict, ms", "Adapter, ms", "Overhead")
        for case in CLUSTERERS:
            time_clusterer(*case)
        print_header(
            *("Transformer", "Rows", "fit and transform, ms", "Adapter, ms", "Overhead"),
            "With the checks that every scaler gets, ms",
        )
        for case in TRANSFORMERS:
            time_transformer(*case)
