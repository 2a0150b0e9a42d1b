"""Guarantees of the training loop that hold for all components."""

import itertools
import os
import pickle
import random
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_info, threadpool_limits

import partita
from partita.fitting.single_run import execute_run, make_method, scale_table
from partita_core.optimizer import GradientSettings
from partita_numerics.kernels import compute_losses
from partita_numerics.threads import limit_library_threads
from partita_plugins.default.min_size import enforce_min_size

IRIS = scale(datasets.load_iris().data)
WINE = scale(datasets.load_wine().data)
CANCER = scale(datasets.load_breast_cancer().data)
OBJECTIVES = ["entropy", "max_entropy", "sd", "db", "dunn"]
OPTIMIZERS = ["gd", "ga", "ega", "de", "pso", "cmaes"]
ARCHITECTURES = ["mlp", "sigmoid_mlp", "linear"]
SIGNS = {"entropy": -1, "max_entropy": -1, "sd": 1, "db": 1, "dunn": -1}


def fit_model(X=IRIS, k=3, **settings):
    defaults = {"objective": "db", "optimizer": "de", "architecture": "mlp", "start": "random"}
    defaults |= {"budget": 400, "random_state": 0}
    return partita.NeuralClustering(k, **defaults | settings).fit(X)


def get_sort_key(step, objective):
    return step.shortfall, SIGNS[objective] * step.score


@pytest.mark.filterwarnings("ignore::partita.ClusteringWarning")
@pytest.mark.parametrize(
    ("objective", "optimizer", "architecture"),
    list(itertools.product(OBJECTIVES, OPTIMIZERS, ARCHITECTURES)),
)
def test_every_combination_trains(objective, optimizer, architecture):
    components = {"objective": objective, "optimizer": optimizer, "architecture": architecture}
    model = fit_model(WINE, 4, **components, budget=1_000)
    assert get_sort_key(model.history_[-1], objective) < get_sort_key(model.history_[0], objective)
    assert (model.history_[0].score, model.history_[-1].score) == (model.start_score_, model.score_)
    assert np.array_equal(model.predict(WINE), model.labels_)
    assert np.array_equal(model.predict_proba(WINE).argmax(1), model.labels_)
    if "entropy" not in objective:
        assert model.score_ == pytest.approx(partita.score(objective, WINE, model.labels_), 1e-9)


@pytest.mark.parametrize("optimizer", ["gd", "de"])
@pytest.mark.parametrize(
    "objective",
    [
        "ch",
        "silhouette",
        "s_dbw",
        "gdunn",
        "wcnn",
        "dunn_nn",
        "ncut",
        "sum(terms=['entropy', 'ncut'])",
    ],
)
def test_the_other_objectives_train(objective, optimizer):
    model = fit_model(WINE, 4, objective=objective, optimizer=optimizer, budget=1_000)
    assert model.n_clusters_ == 4
    assert len(model.history_) > 2


@pytest.mark.slow
@pytest.mark.parametrize(("X", "k"), [(WINE, 3), (CANCER, 2)], ids=["wine", "cancer"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("objective", ["db", "sd", "dunn"])
def test_default_min_size_prevents_outlier_clusters(X, k, objective, optimizer):
    model = partita.NeuralClustering(k, objective=objective, optimizer=optimizer, random_state=0)
    sizes = np.bincount(model.fit_predict(X))
    assert len(sizes) == k
    assert sizes.min() >= len(X) / k / 10


def test_outliers_form_a_cluster_without_a_min_size():
    assert np.bincount(fit_model(CANCER, 2, min_cluster_size=1, budget=3_000).labels_).min() < 10


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("objective", ["entropy", "db", "dunn"])
def test_final_loss_never_exceeds_the_initial_loss(objective, optimizer):
    model = fit_model(WINE, objective=objective, optimizer=optimizer, start="kmeans", budget=200)
    assert get_sort_key(model.history_[-1], objective) <= get_sort_key(model.history_[0], objective)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_pretraining_reproduces_the_baseline_partition(architecture):
    model = fit_model(WINE, architecture=architecture, start="kmeans", budget=1)
    kmeans = KMeans(3, n_init=50, random_state=0).fit_predict(WINE)
    assert adjusted_rand_score(kmeans, model.labels_) > 0.97
    assert model.score_ == model.start_score_


@pytest.mark.filterwarnings("ignore::partita.ClusteringWarning")
@pytest.mark.parametrize("optimizer", [*OPTIMIZERS, "deap", "pymoo", "nsga2"])
@pytest.mark.parametrize("budget", [1, 2, 19, 410])
def test_the_budget_is_spent_and_never_exceeded(optimizer, budget):
    calls = []

    class CountingObjective(partita.Objective):
        direction = "min"
        needs = "memberships"  # Otherwise a candidate with an empty cluster need not be scored.

        def score(self, prepared, output):
            return float(output.labels.std())

        def score_batch(self, prepared, outputs):
            calls.append(len(outputs.labels))
            return outputs.labels.std(axis=1)

    spec = optimizer if optimizer == "gd" else f"{optimizer}(population=20)"
    settings = {"budget": budget, "patience": None, "min_cluster_size": 0}
    model = fit_model(objective=CountingObjective(), optimizer=spec, **settings)
    assert sum(calls) == model.n_evaluations_ == budget


@pytest.mark.parametrize(
    ("objective", "optimizer", "gradient"),
    [
        ("entropy", "gd", "analytic"),
        ("entropy", "gd(batch_size=32)", "analytic"),
        ("entropy", "gd(method='momentum')", "analytic"),
        ("entropy", "gd(method='plain', learning_rate=0.5)", "analytic"),
        ("db", "gd", "stand-in"),
        ("dunn", "gd", "estimated"),
        ("entropy", "ga", "none"),
    ],
)
def test_a_run_records_its_gradient(objective, optimizer, gradient):
    model = fit_model(CANCER, objective=objective, optimizer=optimizer, budget=411, patience=None)
    assert (model.gradient_, model.n_evaluations_) == (gradient, 411)
    assert model.history_[-2].evaluations > 60  # It still improved after the initial samples.


def test_early_stopping_ends_a_stalled_run():
    assert fit_model(budget=100_000, patience=5).n_evaluations_ < 5_000


def test_early_stopping_waits_for_an_explicit_min_cluster_size():
    settings = {"start": "kmeans", "optimizer": "gd", "patience": 1, "budget": 10_000}
    with_outlier = np.vstack([WINE, WINE.mean(axis=0) + 30 * WINE.std(axis=0)])
    model = fit_model(with_outlier, 4, scale="standard", min_cluster_size=8, **settings)
    assert model.history_[0].shortfall > 0
    assert np.bincount(model.labels_).min() >= 8
    assert model.n_evaluations_ < 10_000  # Then it stops as usual.


@pytest.mark.parametrize(("X", "k", "min_size"), [(WINE, 4, 40), (IRIS, 6, 22), (CANCER, 4, 128)])
def test_default_method_satisfies_a_min_size_that_all_initial_partitions_violate(X, k, min_size):
    unconstrained, constrained = (
        partita.NeuralClustering(k, min_cluster_size=size, random_state=0).fit(X).labels_
        for size in ("auto", min_size)
    )
    assert (
        np.bincount(unconstrained).min() < min_size <= np.bincount(constrained, minlength=k).min()
    )


def test_undersized_cluster_takes_the_nearest_surplus_rows():
    rows = np.array([[0.0], [1], [2], [3], [4], [7], [8], [9], [10]])
    labels = np.array([0, 0, 0, 0, 0, 1, 2, 2, 2])
    filled = enforce_min_size(rows, np.ones(9), labels, 3, 3)
    assert filled.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_losses_order_by_violation_then_score_with_nan_last():
    scores = np.array([-np.inf, -1e300, 1e-300, 2e-300, 1e300, -np.inf, 5.0, np.inf, np.nan])
    losses = compute_losses(scores, 1, np.array([0, 0, 0, 0, 0, 1, 10**6, 0, 1]))
    assert np.isfinite(losses).all()
    assert (np.diff(losses) > 0).all()


def test_fewer_than_k_clusters_warns_and_gives_consecutive_labels():
    with pytest.warns(partita.ClusteringWarning, match="Found only . of the 12 clusters"):
        model = fit_model(k=12, architecture="sigmoid_mlp(hidden=[1])", budget=20)
    assert set(model.labels_) == set(range(model.n_clusters_))
    assert model.predict_proba(IRIS).shape == (150, model.n_clusters_)
    assert model.predict(IRIS * -50).max() < model.n_clusters_


def test_one_cluster_is_the_trivial_model():
    model = fit_model(k=1)
    assert not model.labels_.any() and not model.predict(IRIS + 1).any()


def test_training_on_a_sample_labels_all_rows():
    X, classes = datasets.make_blobs(5_000, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    model = fit_model(X, max_rows=300)
    assert model.n_training_rows_ == 300
    assert adjusted_rand_score(classes, model.labels_) > 0.95


@pytest.mark.parametrize("factor", [1e-150, 1e150])
def test_labels_are_invariant_to_the_data_magnitude(factor):
    defaults, scaled = (
        fit_model(IRIS * f, scale="none") for f in (1, 2.0 ** round(np.log2(factor)))
    )
    assert np.array_equal(defaults.labels_, scaled.labels_)


SEEDED_RUNS = """
import hashlib, partita
from sklearn.datasets import load_digits
X = load_digits().data
for objective, optimizer, start in [
    ("db", "de", "random"), ("sd", "ga", "kmeans"), ("dunn", "ega", "random"),
    ("entropy", "gd", "auto"), ("entropy", "pso", "gmm"), ("silhouette", "cmaes", "random"),
]:
    model = partita.NeuralClustering(
        5, objective=objective, optimizer=optimizer, architecture="mlp", start=start,
        budget=250, random_state=0,
    ).fit(X)
    print(hashlib.sha256(model.labels_).hexdigest(), model.score_)
"""


@pytest.mark.slow
def test_seeded_results_are_independent_of_process_and_thread_count():
    def run(threads):
        names = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONHASHSEED"]
        environment = os.environ | dict.fromkeys(names, threads)
        return subprocess.check_output([sys.executable, "-c", SEEDED_RUNS], env=environment)

    assert run("1") == run("3")


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_global_generators_are_untouched(optimizer):
    def get_rng_state():
        return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002

    before = get_rng_state()
    fit_model(objective="sd", optimizer=optimizer, start="auto", random_state=None, budget=200)
    assert get_rng_state() == before


def test_infinite_optimum_is_a_valid_score():
    X, classes = datasets.make_blobs(300, centers=[[0, 0], [40, 0], [0, 40]], random_state=0)
    model = partita.NeuralClustering(3, objective="dunn_nn", random_state=0).fit(X)
    assert model.score_ == np.inf
    assert adjusted_rand_score(classes, model.labels_) == 1


def test_rounding_error_in_a_constant_column_is_not_amplified():
    fractions = np.random.default_rng(0).dirichlet([1, 1, 1, 1], 200)
    total = fractions.sum(axis=1, keepdims=True)
    assert len(np.unique(total)) > 1
    assert (
        np.abs(scale_table(make_method(scale="standard"), partita.Table(total)).view.X).max()
        < 1e-12
    )


class ShortBatch(partita.Objective):
    direction = "min"

    def score(self, prepared, output):
        return 0.0

    def score_batch(self, prepared, outputs):
        return np.zeros(1)


class CountsFromOne(partita.Baseline):
    def partition(self, task):
        task.loss(1 + np.arange(task.data.n_rows) % task.k)


class TooWide(partita.Architecture):
    def initial_weights(self, network, X, count, rng):
        return np.ones((count, 1))

    def forward(self, network, weights, inputs):
        return [inputs]


@pytest.mark.parametrize(
    ("component", "message"),
    [
        ({"objective": ShortBatch()}, "one number per candidate"),
        ({"start": CountsFromOne()}, "from 0 to 2"),
        ({"architecture": TooWide()}, r"shape \(n_rows, n_clusters\)"),
    ],
)
def test_invalid_component_output_is_rejected_before_any_kernel(component, message):
    with pytest.raises(partita.InputError, match=message):
        fit_model(**component)


def test_overlapping_fits_restore_the_blas_thread_count():
    def get_blas_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first, second = limit_library_threads(), limit_library_threads()
    with threadpool_limits(2):
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        second.__exit__(None, None, None)
        assert get_blas_thread_counts() == {2}


class RecordingOptimizer(partita.Optimizer):
    """Asks for one vector, then for a step from it in both directions along its gradient."""

    wants_gradient = True
    batch_size: int | None = None

    def get_gradient_settings(self):
        return GradientSettings(self.batch_size)

    def begin(self, space):
        RECORDED.clear()
        RECORDED["exact"] = space.exact_gradient
        center = space.draw(2)[1:]  # The first draw already meets the size bounds.

        class Search:
            def ask(self):
                if "gradient" not in RECORDED:
                    return center
                step = 1e-3 * RECORDED["gradient"] / np.linalg.norm(RECORDED["gradient"])
                return np.vstack([center + step, center - step])

            def tell(self, losses, gradients):
                RECORDED.setdefault("gradient", gradients[0])
                RECORDED["losses"] = losses

        return Search()


RECORDED = {}


@pytest.mark.filterwarnings("ignore::partita.ClusteringWarning")
@pytest.mark.parametrize("min_size", [0, 50])
@pytest.mark.parametrize("objective", ["entropy", "entropy(decay=20)", "sum(terms=['entropy'])"])
def test_analytic_gradient_matches_the_reported_loss(objective, min_size):
    settings = {"budget": 4, "min_cluster_size": min_size, "search": "pure"}
    fit_model(objective=objective, optimizer=RecordingOptimizer(), **settings)
    above, below = RECORDED["losses"]
    assert RECORDED["exact"]
    assert (above > 1_000) == (min_size > 0)
    assert (above - below) / 2e-3 == pytest.approx(np.linalg.norm(RECORDED["gradient"]), rel=0.01)


@pytest.mark.parametrize(
    ("objective", "batch_size"), [("db", None), ("dunn", None), ("entropy", 32)]
)
def test_approximate_gradients_are_flagged_as_inexact(objective, batch_size):
    fit_model(
        objective=objective,
        optimizer=RecordingOptimizer(batch_size=batch_size),
        budget=1,
        start="kmeans",
    )
    assert RECORDED["exact"] is False


def test_the_partitions_scored_for_the_start_are_counted():
    calls = []

    class CountingObjective(partita.Objective):
        direction = "min"

        def score(self, prepared, output):
            calls.append(output.labels)
            return float(output.labels.std())

        def score_batch(self, prepared, outputs):
            return outputs.labels.std(axis=1)

    model = fit_model(objective=CountingObjective(), start="auto", budget=1)
    # One more call gives the exact score of the result.
    assert model.n_start_evaluations_ == len(calls) - 1 > 1
    assert fit_model(objective="entropy", start="auto", budget=1).n_start_evaluations_ > 1
    assert fit_model(start="kmeans", budget=1).n_start_evaluations_ == 0


def test_reported_time_excludes_compilation():
    @partita.index(direction="min")
    def compiling(X, labels):
        with global_compiler_lock:  # Numba holds it while it compiles.
            time.sleep(1)
        return 1.0

    def measure_seconds(objective):
        method = make_method(objective, start="kmeans", budget=1)
        return execute_run(method, scale_table(method, partita.Table(IRIS)), 3, 0).seconds

    measure_seconds("db")  # The libraries are imported.
    assert 0 < measure_seconds(compiling) < 1


@pytest.mark.parametrize("objective", ["dunn", "db"])
def test_all_singleton_partition_has_a_nan_score(objective):
    model = fit_model(IRIS[::50], objective=objective, start="kmeans")
    assert model.n_clusters_ == 3
    assert np.isnan(model.score_)


def test_sampling_index_is_reproducible_and_restores_global_generators():
    @partita.index(direction="max")
    def sampled(X, labels):
        return silhouette_score(X, labels, sample_size=60) + random.random() / 100

    before = pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
    first = fit_model(objective=sampled, budget=60)
    assert before == pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
    random.random(), np.random.random()  # noqa: NPY002
    assert fit_model(objective=sampled, budget=60).history_ == first.history_
    assert partita.score(sampled, IRIS, first.labels_) == pytest.approx(first.score_)


def test_index_that_starts_sampling_after_its_first_call_is_reproducible():
    def fit_with_late_sampling():
        call_count = itertools.count()

        @partita.index(direction="min")
        def late_sampling(X, labels):
            noise = random.random() if next(call_count) > 10 else 1
            return X[labels == labels[0]].var() + noise

        return fit_model(objective=late_sampling, budget=100).history_

    state = random.getstate()
    expected = fit_with_late_sampling()
    assert random.getstate() == state
    random.random()
    assert fit_with_late_sampling() == expected


def test_an_index_may_wait_for_threads_that_score_another():
    spread = partita.index(direction="min", name="spread")(lambda X, labels: X[labels == 0].var())

    @partita.index(direction="min")
    def threaded_index(X, labels):
        results = []

        def score():
            results.append(partita.score(spread, X, labels))

        (thread := threading.Thread(target=score, daemon=True)).start()
        thread.join(60)
        return results[0]

    labels = np.arange(150) % 2
    assert partita.score(threaded_index, IRIS, labels) == pytest.approx(IRIS[::2].var())


def test_one_function_can_be_registered_under_two_names():
    def spread(X, labels, power: float = 1.0):
        return sum(X[labels == c].var() for c in set(labels)) ** power

    minimized = partita.index(direction="min", name="least")(spread)
    maximized = partita.index(direction="max", name="most")(spread)
    low, high = (fit_model(objective=index, budget=200) for index in (minimized, maximized))
    assert low.score_ < low.start_score_ and high.score_ > high.start_score_
    assert fit_model(objective="most(power=1)", budget=200).history_ == high.history_
