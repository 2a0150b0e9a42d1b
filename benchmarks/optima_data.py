"""Published optima of validity indices on the suite (Gagolewski, Bartoszuk and Cena, 2021)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from partita import Table, score
from partita.tables.datasets.suite import Suite


class Optimum(NamedTuple):
    name: str
    X: np.ndarray
    k: int
    index: str
    min_cluster_size: int
    published: float


class PublishedPartitions(NamedTuple):
    name: str
    table: Table
    partitions: pd.DataFrame
    """A column of labels from 0 for each index."""


def load_set(directory, name):
    """Return the suite's set `name`, without the columns that have no variance."""
    table = Suite(path=directory / "suite" / name).load()
    return replace(table, X=table.X[:, table.X.std(axis=0) > 0], features=[], columns=[])


def load_published_partitions(directory):
    """Return the optima at the declared k, for each set of the suite that has them."""
    sets = []
    for dataset in Suite(path=directory / "suite").list_sets():
        table = load_set(directory, dataset.title)
        if (path := directory / "optima" / f"{dataset.title}.result{table.k}.gz").exists():
            sets.append(PublishedPartitions(dataset.title, table, pd.read_csv(path) - 1))
    return sets


def load_optima(directory):
    """Return an `Optimum` for each set and index."""
    optima = []
    for name, rows in pd.read_csv(directory / "optima" / "values.csv").groupby("name"):
        X = load_set(directory, name).X
        values = rows[["k", "index", "min_cluster_size", "published"]]
        optima += [Optimum(name, X, *row) for row in values.itertuples(index=False)]
    return optima


def load_other_optima(directory, max_rows=5_000):
    """Return the same for the pairs of a set and a k that `values.csv` omits.

    The optimum is the best value among all published partitions that meet the minimum size.
    """
    listed, optima = load_optima(directory), []
    min_sizes = {optimum.index: optimum.min_cluster_size for optimum in listed}
    for path in sorted((directory / "optima").glob("*/*.gz")):
        name, k = path.relative_to(directory / "optima").with_suffix("").as_posix().split(".result")
        X, k = load_set(directory, name).X, int(k)
        if len(X) > max_rows or any((name, k) == (other.name, other.k) for other in listed):
            continue
        partitions = np.unique(pd.read_csv(path).dropna(axis=1).to_numpy(int).T - 1, axis=0)
        for index, min_size in min_sizes.items():
            feasible = [
                row for row in partitions if np.bincount(row, minlength=k).min() >= min_size
            ]
            best = (min if index == "db" else max)(score(index, X, row) for row in feasible)
            optima.append(Optimum(name, X, k, index, min_size, best))
    return optima
