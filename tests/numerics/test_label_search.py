import itertools
from functools import partial

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from partita_numerics.label_search import LabelSearch, sample_partition
from partita_numerics.linkage_order import compute_linkage_order
from partita_numerics.row_selection import EXCLUDED, find_by_rank, find_threshold

X = np.random.default_rng(0).normal(size=(60, 3))


def test_ranks_match_a_sort():
    keys = np.float32([*X[:, 0], 0, 0, 1e30, -1e30, EXCLUDED])
    for rank, expected in enumerate(np.sort(keys)[:-1], 1):
        assert keys[find_by_rank(keys, rank)] == expected
        assert np.array_equal(keys <= find_threshold(keys, rank), keys <= expected)
    assert find_threshold(keys, len(keys)) < EXCLUDED


def test_single_linkage_components_are_contiguous():
    tree, merges = compute_linkage_order(X, len(X), np.random.default_rng(0)), linkage(X, "single")
    assert np.sort(tree.lengths[1:-1]) == pytest.approx(merges[:, 2], rel=1e-5)
    assert tree.neighbor_distances == pytest.approx(np.sort(cdist(X, X))[:, 1], rel=1e-5)
    for count in (2, 7, 30):
        labels = fcluster(merges, count, "maxclust")[tree.rows]
        assert np.count_nonzero(np.diff(labels)) == count - 1


def test_a_sampled_tree_keeps_separated_groups_contiguous():
    groups = np.arange(120) % 3
    tree = compute_linkage_order(
        np.vstack([X, X]) + 50 * groups[:, None], 20, np.random.default_rng(0)
    )
    assert sorted(tree.rows) == list(range(120))
    assert (tree.parents[1:] < np.arange(1, 120)).all()
    assert np.array_equal(np.diff(groups[tree.rows]) != 0, tree.lengths[1:-1] > 20)


def test_the_search_finds_the_enumerated_minimum_and_keeps_duplicates_together():
    rows, counts = np.vstack([X[:8], X[:2]]), []
    distances = cdist(rows, rows)

    def compute_losses(labels):
        is_same = labels[:, :, None] == labels[:, None]
        has_empty_cluster = [len(set(row)) < 3 for row in labels]
        return (distances * is_same).sum(axis=(1, 2)) + 1e3 * np.array(has_empty_cluster)

    def evaluate(labels, count):
        assert len(labels) <= count
        assert np.array_equal(labels[:, :2], labels[:, 8:])
        counts.append(count)
        return compute_losses(labels)

    partitions = np.array([(*row, *row[:2]) for row in itertools.product(range(3), repeat=8)])
    rng = np.random.default_rng(0)
    search = LabelSearch(rows, 3, 1, evaluate, rng, lambda k: sample_partition(rows, k, rng), 10)
    labels, loss = search.run(np.zeros(10, np.int32), 30, 3_000)
    assert (
        loss == compute_losses(labels[None])[0] == pytest.approx(compute_losses(partitions).min())
    )
    assert sum(counts) <= 3_000


def test_the_search_does_not_depend_on_the_number_of_threads(monkeypatch):
    rows, results = np.random.default_rng(0).normal(size=(1_000, 3)), []
    for thread_count in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        rng = np.random.default_rng(0)
        sample_start = partial(sample_partition, rows, rng=rng)
        search = LabelSearch(
            rows, 3, 5, lambda labels, _: labels @ rows[:, 0], rng, sample_start, 99
        )
        results.append(search.run(sample_start(3), 10, 2_000))
    assert np.array_equal(results[0][0], results[1][0])
    assert results[0][1] < 0
