"""The algorithms of the baselines and of `clarity`, against reference implementations."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score as ari

import partita
from partita import DataView, Output, Scaler, Table
from partita.fitting.single_run import make_method, run_baseline
from partita_core.scaled_table import ScaledTable
from partita_numerics import graph_kernels
from partita_numerics.merge_kernels import compute_persistence
from partita_numerics.mixture_kernels import compute_responsibilities
from partita_plugins.default.clarity import Clarity
from partita_plugins.geometry import SAMPLE_ROWS, hierarchies
from partita_plugins.geometry.mixtures import get_gaussian_space
from partita_plugins.geometry.sample import get_sample
from partita_plugins.geometry.sample_graph import build_neighbor_graph
from partita_registry.registry import resolve

SAMPLED = ["mst", "modes", "spectral", "linkage", "mixture", "auto"]


def run_spec(spec, X, k, **method):
    method = make_method(start=spec, **method)
    return run_baseline(method.start, method, DataView(X), k, 0)


def make_sample(X, scale="none"):
    return get_sample(ScaledTable(Table(X), resolve(Scaler, scale)).view)


def make_noise(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def run_reference_genie(X, k, limit):
    tree = minimum_spanning_tree(cdist(X, X)).tocoo()
    edges = [(a, b) for _, a, b in sorted(zip(tree.data, tree.row, tree.col, strict=True))]
    labels = np.arange(len(X))
    while len(set(labels)) > k:
        size = np.bincount(labels)
        sizes = size[size > 0]
        gini = sum(abs(a - b) for a, b in combinations(sizes, 2)) / ((len(sizes) - 1) * len(X))
        a, b = next(e for e in edges if gini <= limit or sizes.min() in size[labels[list(e)]])
        edges.remove((a, b))
        labels[labels == labels[a]] = labels[b]
    return labels


@pytest.mark.parametrize("gini", [0.0, 0.11, 0.31, 0.61])
@pytest.mark.parametrize("k", [2, 7])
def test_mst_matches_reference_genie(gini, k):
    X = make_noise(70, 2, k) ** 3
    assert ari(run_spec(f"mst(gini={gini})", X, k), run_reference_genie(X, k, gini)) == 1


def test_mst_without_a_limit_is_single_linkage():
    X = make_noise(200, 3)
    assert ari(run_spec("mst(gini=1)", X, 9), fcluster(linkage(X, "single"), 9, "maxclust")) == 1


def test_reachability_tree_matches_dense_minimum_spanning_tree():
    points = make_sample(make_noise(150, 2) ** 3)
    distances = cdist(points.rows, points.rows)
    core_distances = np.sort(distances)[:, 6]
    mutual = np.maximum(distances, np.maximum.outer(core_distances, core_distances))
    edges = hierarchies.compute_gini_merges(points, 1.0, 6)
    assert mutual[*edges.T].sum() == pytest.approx(minimum_spanning_tree(mutual).sum())


def test_persistence_on_a_path_graph():
    density, tree = np.array([5.0, 1, 3, 2.5]), np.array([[2, 3], [0, 1], [1, 2]])
    saddles = density[tree].min(axis=1)
    assert compute_persistence(tree, saddles, density, False).tolist() == [0, 0, 2]
    assert compute_persistence(tree, saddles, density, True).tolist() == [0, 0, 3.5]


def test_prominence_on_a_path_graph():
    neighbors, density = np.array([[1], [2], [1], [2], [3]]), np.array([8.0, 2, 4, 8, 1])
    actual = graph_kernels.compute_prominences(neighbors, density, np.array([0, 0, 1, 1, 1]), 2)
    assert actual == pytest.approx([0.75 / 2, (0.5 + 0.75) / 3])


def test_reciprocal_merging_matches_sequential_average_linkage():
    graph = build_neighbor_graph(make_sample(make_noise(40, 2)), 10, "local")
    W, groups = graph.matrix.toarray(), [[row] for row in range(40)]
    while len(groups) > 10:
        a, b = max(
            combinations(groups, 2),
            key=lambda pair: W[np.ix_(*pair)].sum() / W[pair[0]].sum() / W[pair[1]].sum(),
        )
        groups.remove(b)
        a += b
    actual = graph._coarsen(2).groups
    assert sorted(map(sorted, groups)) == [np.flatnonzero(actual == g).tolist() for g in range(10)]


@pytest.mark.parametrize("weighting", ["local", "mutual", "global"])
def test_refined_cut_is_a_local_minimum(weighting):
    graph = build_neighbor_graph(make_sample(make_noise(60, 2)), 8, weighting)
    W, labels = graph.matrix.toarray(), graph.cut_by_merging(3)

    def compute_cut_ratios(labels):
        return [W[labels == c][:, labels != c].sum() / W[labels == c].sum() for c in range(3)]

    assert (W == W.T).all()
    assert graph.compute_cut_ratios(labels, 3) == pytest.approx(compute_cut_ratios(labels))
    for row, other in zip(*np.nonzero(W), strict=True):
        moved = np.where(np.arange(60) == row, labels[other], labels)
        assert sum(compute_cut_ratios(moved)) >= sum(compute_cut_ratios(labels)) - 1e-9


def test_gaussian_densities_match_scipy_with_repeated_rows():
    X = make_noise(90, 7) @ make_noise(7, 7, 1)
    points = make_sample(np.vstack([X, X[:30]]))
    space, labels = get_gaussian_space(points), np.arange(90) % 3
    rows, row_labels = space.rows[points.inverse], labels[points.inverse]
    groups = [rows[row_labels == c] for c in range(3)]
    scatters = [np.cov(group.T, bias=True) * len(group) for group in groups]
    pooled, regularization = sum(scatters) / 120, np.diag(space.min_variance)
    full, tied = (space.compute_log_densities(labels, 3, kind) for kind in ("full", "tied"))
    for c, group in enumerate(groups):
        shrunk = (scatters[c] + 7 * np.diag(np.diag(pooled))) / (len(group) + 7)
        for actual, covariance in [(full[c], shrunk), (tied[c], pooled)]:
            expected = stats.multivariate_normal(group.mean(axis=0), covariance + regularization)
            assert actual == pytest.approx(expected.logpdf(space.rows) + np.log(len(group) / 120))
    mean = logsumexp(full, axis=0)[points.inverse].mean()
    assert compute_responsibilities(full, points.counts)[1] == pytest.approx(mean)


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_the_entropy_estimate_is_near_that_of_a_gaussian(scale):
    space = get_gaussian_space(make_sample(make_noise(3000, 2) * [1, 50], scale))
    assert space.entropy == pytest.approx(np.log(2 * np.pi * np.e), abs=0.05)


@pytest.mark.parametrize(("k", "columns"), [(4, 9), (40, 2)])
def test_kmeans_inertia_is_at_most_scikit_learns(k, columns):
    X, _ = make_blobs(1200, columns, centers=k, cluster_std=0.5 * columns**2 / 4, random_state=0)
    labels = run_spec("kmeans", X, k)
    inertia = sum(((X[labels == c] - X[labels == c].mean(axis=0)) ** 2).sum() for c in range(k))
    assert inertia <= 1.001 * KMeans(k, n_init=10, random_state=0).fit(X).inertia_


@pytest.mark.parametrize("spec", ["mst", "modes", "spectral", "linkage", "hdbscan", "auto"])
def test_nonconvex_clusters_are_recovered(spec):
    X, truth = make_circles(600, noise=0.04, factor=0.4, random_state=0)
    assert ari(truth, run_spec(spec, X, 2)) > 0.98


def test_student_mixture_is_robust_to_outliers():
    X, truth = make_blobs(300, centers=[[0, 0], [5, 0]], random_state=0)
    X = np.vstack([X, 15 * make_noise(25, 2)])
    assert ari(truth, run_spec("mixture(start='mst(gini=0.1)', tails=3)", X, 2)[:300]) > 0.9
    assert ari(truth, run_spec("mixture(start='mst(gini=0.1)')", X, 2)[:300]) < 0.5


@pytest.mark.parametrize("spec", SAMPLED)
def test_k_near_the_number_of_distinct_rows(spec):
    X = np.repeat(make_noise(4, 2), 9, axis=0)
    for k in (1, 3, 4):
        labels = run_spec(spec, X, k).reshape(4, 9)
        assert len(np.unique(labels)) == k
        assert (labels == labels[:, :1]).all()


def test_unsampled_rows_get_their_neighbors_label():
    X, truth = make_moons(2 * SAMPLE_ROWS, noise=0.04, random_state=0)
    assert ari(truth, run_spec("mst", X, 2)) == 1


def test_auto_selects_by_the_objective_by_default():
    X, truth = make_moons(300, noise=0.05, random_state=0)
    ch_labels = run_spec("auto", X, 2, objective="ch")
    assert partita.score("ch", X, ch_labels) >= 0.999 * partita.score(
        "ch", X, run_spec("kmeans", X, 2)
    )
    assert ari(truth, ch_labels) < 0.5
    assert ari(truth, run_spec("auto(judge='clarity')", X, 2, objective="ch")) == 1
    assert ari(truth, run_spec("auto", X, 2, objective="entropy")) == 1
    assert ari(truth, run_spec("auto(candidates=['kmeans', 'ward'])", X, 2)) < 0.7


def test_clarity_is_invariant_to_relabeling_row_order_and_scale():
    X, truth = make_blobs(200, 3, cluster_std=2, random_state=0)
    order = np.random.default_rng(0).permutation(200)
    score = partita.score("clarity", X, truth)
    assert partita.score("clarity", X[order], (2 - truth)[order]) == pytest.approx(score, rel=1e-3)
    assert partita.score("clarity", 1024 * X, truth) == pytest.approx(score)
    assert partita.score("clarity", X, truth[order]) < score / 10


def test_surrogate_gradient_matches_finite_differences():
    X, labels = make_blobs(60, 2, cluster_std=2, random_state=0)
    rng, clarity = np.random.default_rng(0), Clarity()
    prepared, soft = clarity.prepare(DataView(X), 3), rng.dirichlet(np.ones(3), 60)
    step = 1e-6 * rng.normal(size=soft.shape)
    before, center, after = (
        clarity.gradient(prepared, Output(labels, soft + sign * step)) for sign in (-1, 0, 1)
    )
    assert after.value - before.value == pytest.approx(
        2 * (center.memberships * step).sum(), rel=1e-5
    )
