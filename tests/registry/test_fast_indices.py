"""Indices that take `clusters`, and compiled indices."""

import threading

import cloudpickle
import numba
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import datasets

import partita
from partita_numerics.pairwise_array import PairwiseArray
from partita_registry.registry import resolve
from support import reference_indices
from support.processes import create_store, write_file

IRIS, CLASSES = datasets.load_iris(return_X_y=True)
X = 1_000 + 37 * IRIS  # The kernels see other units than the index does.
# Labels for k=5 with no empty cluster, and with different subsets of clusters empty.
BATCH = np.array([np.arange(150) * 5 // 150, CLASSES + 2, CLASSES * 2, CLASSES * 0, CLASSES % 2])


def custom_db(clusters):
    sums = clusters.spreads[:, :, None] + clusters.spreads[:, None]
    return (sums / clusters.separations).max(axis=2).mean(axis=1)


def custom_xie_beni(clusters, power: float = 2):
    within = clusters.squares.sum(axis=1) / clusters.sizes.sum(axis=1)
    return within / np.min(clusters.separations**power, axis=(1, 2))


def custom_pbm(clusters):
    farthest = clusters.separations.max(axis=(1, 2))
    whole = clusters.n_rows * clusters.whole.spreads[0]
    return (farthest / (clusters.sizes * clusters.spreads).sum(axis=1) * whole / clusters.k) ** 2


def loop_inertia(X, labels, powers=(2.0,)):
    """Return the inertia, modifying both arguments in place."""
    sizes = np.bincount(labels)
    centroids = np.zeros((len(sizes), X.shape[1]))
    for i, c in enumerate(labels):
        for j in range(X.shape[1]):
            centroids[c, j] += X[i, j] / sizes[c]
    total = 0.0
    for i, c in enumerate(labels):
        for j in range(X.shape[1]):
            X[i, j] -= centroids[c, j]
            total += abs(X[i, j]) ** powers[0]
        labels[i] = 0
    return total


def inertia(X, labels):
    return sum(A.var(0).sum() * len(A) for A in reference_indices.split_clusters(X, labels))


def declare_index(function, **settings):
    return partita.index(direction="min", **settings)(function)


FORMS = [(custom_db, {}, reference_indices.compute_db), (loop_inertia, {"compile": True}, inertia)]


@pytest.fixture(params=FORMS, ids=["clusters", "compiled"])
def form(request):
    """Return a registered index and its reference implementation."""
    function, settings, reference = request.param
    return declare_index(function, **settings), reference


def fit_model(objective, rows=X, k=3, **settings):
    defaults = {"optimizer": "de", "architecture": "mlp", "start": "random", "budget": 400}
    defaults |= {"scale": "none", "random_state": 0}
    return partita.NeuralClustering(k, objective=objective, **defaults | settings).fit(rows)


def score_batch_and_exact(function, outputs):
    """Return the float32 batch scores and the exact scores."""
    objective = resolve(partita.Objective, function)
    prepared = objective.prepare(partita.DataView(X), 5)
    exact = [objective.score(prepared, outputs[i]) for i in range(len(outputs.labels))]
    return objective.score_batch(prepared, outputs), exact


@pytest.mark.parametrize(
    ("function", "settings", "reference"),
    [
        *FORMS,
        (custom_xie_beni, {}, reference_indices.compute_xie_beni),
        (custom_pbm, {}, reference_indices.compute_pbm),
    ],
)
def test_formula_is_correct_with_empty_clusters(function, settings, reference):
    batch, exact = score_batch_and_exact(declare_index(function, **settings), partita.Output(BATCH))
    expected = [reference(X, labels) if labels.any() else np.nan for labels in BATCH]
    assert batch == pytest.approx(expected, rel=1e-5, nan_ok=True)
    assert exact == pytest.approx(expected, rel=1e-10, nan_ok=True)


def test_every_array_is_in_the_units_of_the_rows():
    @declare_index
    def check_statistics(X, labels, clusters):
        for i, custom in enumerate(labels):
            cluster_rows = [X[custom == c] for c in range(clusters.k)]
            centroids = np.array([A.mean(0) for A in cluster_rows])
            expected = {
                "sizes": list(map(len, cluster_rows)),
                "centroids": centroids,
                "spreads": list(map(reference_indices.compute_spread, cluster_rows)),
                "squares": [A.var(0).sum() * len(A) for A in cluster_rows],
                "variances": [A.var(0) for A in cluster_rows],
                "separations": cdist(centroids, centroids) + np.diag([np.nan] * clusters.k),
            }
            for name, values in expected.items():
                np.testing.assert_allclose(np.asarray(getattr(clusters, name)[i]), values, 1e-5)
                assert not getattr(clusters, name).flags.writeable
        np.testing.assert_allclose(clusters.whole.variances, [[X.var(0)]])
        return np.full(len(labels), clusters.k)

    np.testing.assert_equal(
        score_batch_and_exact(check_statistics, partita.Output(BATCH)), [[5, 3, 3, np.nan, 2]] * 2
    )


@pytest.mark.parametrize("name", ["min", "max", "sum", "prod", "mean", "std", "argmin", "argmax"])
@pytest.mark.parametrize("axis", [None, 1, 2, -1, (1, 2)])
def test_reductions_skip_the_diagonal(name, axis):
    values = np.random.default_rng(0).normal(size=(3, 4, 4))
    masked = np.ma.array(values, mask=np.tile(np.eye(4), (3, 1, 1)))
    pairs = masked.filled(np.nan).view(PairwiseArray)
    axis = 2 if name.startswith("arg") and axis == (1, 2) else axis
    expected = getattr(2 * masked, name)(axis=axis)
    assert getattr(2 * pairs, name)(axis=axis) == pytest.approx(np.asarray(expected))
    assert getattr(np, name)(2 * pairs, axis=axis) == pytest.approx(np.asarray(expected))


def test_membership_columns_match_compacted_labels():
    def assigned_membership(labels, memberships):
        return memberships[0, labels[0]] + memberships.shape[1]

    def batch_membership(clusters, memberships):
        first = np.take_along_axis(memberships[:, 0], clusters.labels[:, :1], axis=1)
        return first[:, 0] + clusters.k

    outputs = partita.Output(BATCH, 0.1 + 0.5 * np.eye(5)[BATCH])
    expected = [5 + 0.6, 3 + 0.6 / 0.8, 3 + 0.6 / 0.8, np.nan, 2 + 0.6 / 0.7]
    for function, compile in [
        (assigned_membership, False),
        (assigned_membership, True),
        (batch_membership, False),
    ]:
        actual = score_batch_and_exact(declare_index(function, compile=compile), outputs)
        np.testing.assert_allclose(actual, [expected] * 2)


@pytest.mark.parametrize("optimizer", ["gd", "ga", "ega", "de", "pso", "cmaes"])
def test_index_trains_with_every_optimizer(form, optimizer):
    model = fit_model(form[0], optimizer=optimizer)
    assert model.score_ < model.start_score_
    assert model.score_ == pytest.approx(form[1](X, model.labels_))


def test_index_passes_contract_checks_and_serializes(form):
    function, reference = form
    partita.check(function)
    component = cloudpickle.loads(cloudpickle.dumps(resolve(partita.Objective, function)))
    assert partita.score(component, X, CLASSES) == pytest.approx(reference(X, CLASSES))


def test_history_is_independent_of_thread_count(form, monkeypatch):
    rows, histories = datasets.make_blobs(3_000, 8, centers=9, random_state=0)[0], []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        histories.append(fit_model(form[0], rows, 9, budget=300).history_)
    assert histories[0] == histories[1]


def test_a_plain_index_stays_on_one_thread_while_the_network_uses_two(monkeypatch):
    rows = datasets.make_blobs(3_000, 8, centers=9, random_state=0)[0]
    histories, callers = [], set()

    @partita.index(direction="min")
    def record_thread(X, labels):
        callers.add(threading.get_ident())
        return np.abs(X[:, 0] - labels).mean()

    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        histories.append(fit_model(record_thread, rows, 9, budget=300).history_)
    assert histories[0] == histories[1]
    assert callers == {threading.get_ident()}


def test_options_are_passed_to_the_function():
    declare_index(custom_xie_beni), declare_index(loop_inertia, compile=True)
    assert partita.score("custom_xie_beni(power=1)", [[0], [2], [10], [12]], [0, 0, 1, 1]) == 0.1
    assert partita.score("loop_inertia(powers=[0.0])", X, CLASSES) == X.size


def test_index_works_as_sum_term_and_k_criterion():
    declare_index(custom_db)
    custom, built_in = (
        fit_model(f"sum(terms=[{name!r}, 'entropy'])") for name in ("custom_db", "db")
    )
    assert custom.score_ == pytest.approx(built_in.score_)
    custom, built_in = (fit_model("ch", k="2..4", choose_by=name) for name in ("custom_db", "db"))
    assert custom.evidence_.values == pytest.approx(built_in.evidence_.values)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda clusters: clusters.spreads.max(), r"each candidate.*shape \(1,\), not \d"),
        (lambda clusters: clusters.spreads, r"each candidate.*not the shape \(1, 3\)"),
        (lambda clusters: None, "each candidate.*not None"),
        (lambda X, clusters: X[clusters == 0].std(), "name the parameter `labels`"),
        (lambda X, clusters: len(set(clusters)), "name the parameter `labels`"),
    ],
)
def test_misuse_of_clusters_raises_a_specific_error(function, message):
    with pytest.raises(partita.InputError, match=message):
        partita.score(declare_index(function, name="wrong"), X, CLASSES)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda X, labels: reference_indices.compute_db(X, labels),
            r"(?s)cannot compile the index wrong.*db",
        ),
        (lambda X, labels: labels, "must return one number, not array"),
        (lambda clusters: 0, "Remove compile=True"),
    ],
)
def test_uncompilable_function_is_rejected(function, message):
    with pytest.raises(partita.InputError, match=message):
        fit_model(declare_index(function, name="wrong", compile=True))


def test_compiled_index_checks_array_bounds():
    out_of_bounds = numba.njit(lambda X, labels: X[len(X), 0])
    with pytest.raises(IndexError):
        partita.score(declare_index(out_of_bounds, name="out_of_bounds", compile=True), X, CLASSES)


PLUGIN = """
import partita

@partita.index(direction="min")
def widest(clusters):
    return clusters.spreads.max(axis=1)

@partita.index(direction="max", compile=True)
def first_membership(memberships):
    return memberships[0].max()
"""


@pytest.mark.slow
def test_study_tracks_both_forms_and_reruns_the_modified_index():
    create_store()
    lines = ['datasets = ["iris"]', 'objectives = ["widest", "first_membership"]', "baselines = []"]
    lines += ['optimizers = ["de"]', "seeds = 1", "budget = 200", 'plugins = ["parts.py"]']

    def run(plugin):
        write_file("parts.py", plugin)
        table = partita.Study.from_file(write_file("s.toml", "\n".join(lines))).run(
            jobs=1, quiet=True
        )
        assert set(table["status"]) == {"finished"}
        return table.set_index("objective")

    before, after = run(PLUGIN), run(PLUGIN.replace("[0].max()", "[1].max()"))
    assert before["score"]["widest"] == pytest.approx(before["index_widest"]["widest"])
    assert (before["run_id"] == after["run_id"]).to_dict() == {
        "widest": True,
        "first_membership": False,
    }
