"""An index that is a plain function."""

import pickle

import cloudpickle
import numpy as np
import pytest
from sklearn import datasets

import partita
from partita_registry.registry import resolve

X, CLASSES = datasets.load_iris(return_X_y=True)


def fit_model(objective, **settings):
    defaults = {"optimizer": "de", "architecture": "mlp", "start": "random", "budget": 400}
    model = partita.NeuralClustering(3, objective=objective, random_state=0, **defaults | settings)
    return model.fit(X)


def spread(X, labels, power: float = 2.0):
    return sum((abs(X[labels == c] - X[labels == c].mean(0)) ** power).sum() for c in set(labels))


@pytest.fixture
def spread_index():
    return partita.index(direction="min")(spread)


@pytest.mark.parametrize("optimizer", ["gd", "ga", "ega", "de", "pso", "cmaes"])
def test_index_trains_with_every_optimizer(spread_index, optimizer):
    model = fit_model(spread_index, optimizer=optimizer, scale="none")
    assert model.score_ < model.start_score_
    assert model.score_ == pytest.approx(spread(X, model.labels_))


def test_index_resolves_by_name_with_options(spread_index):
    assert partita.score("spread(power=1)", X, CLASSES) == pytest.approx(spread(X, CLASSES, 1))
    with pytest.raises(partita.InputError, match="power='a'"):
        partita.score("spread(power='a')", X, CLASSES)


def test_index_can_be_pickled(spread_index):
    model = fit_model(spread_index)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)
    component = cloudpickle.loads(cloudpickle.dumps(resolve(partita.Objective, "spread(power=1)")))
    assert partita.score(component, X, CLASSES) == pytest.approx(spread(X, CLASSES, 1))


@pytest.mark.filterwarnings("error")
def test_redefinition_in_a_notebook_replaces_the_index():
    notebook = {"partita": partita, "__name__": "__main__"}
    for value in (1, 2):
        exec(f"@partita.index(direction='min')\ndef cell(X, labels): return {value}", notebook)
        assert partita.score("cell", X, CLASSES) == value


def test_index_cannot_shadow_a_built_in():
    @partita.index(direction="min")
    def db(X, labels):
        return -1

    with pytest.warns(partita.PluginWarning, match=f"module {__name__}.*in use .built in"):
        assert partita.score("db", X, CLASSES) > 0
    assert partita.score(db, X, CLASSES) == -1


def test_index_is_called_once_per_partition():
    partitions = []

    @partita.index(direction="min")
    def slow(X, labels):
        assert set(labels) == set(range(labels.max() + 1)) and labels.max() > 0
        partitions.append(frozenset(frozenset(np.flatnonzero(labels == c)) for c in set(labels)))
        return spread(X, labels)

    model = fit_model(slow, budget=3_000, patience=None)
    assert len(partitions) == len(set(partitions)) < model.n_evaluations_ * 0.8


def test_index_cannot_corrupt_the_data(spread_index):
    @partita.index(direction="min")
    def mutating_index(X, labels):
        value = spread(X, labels)
        X[:], labels[:] = 0, 0
        return value

    assert (
        fit_model(mutating_index, scale="none").history_
        == fit_model(spread_index, scale="none").history_
    )
    assert X.any()


@pytest.mark.parametrize("raises", [False, True])
def test_index_may_start_mutating_its_input_mid_search(spread_index, raises):
    calls = []

    @partita.index(direction="min")
    def late_mutation(X, labels):
        calls.append(X.any())
        if raises and not X.any():
            raise ZeroDivisionError
        value = spread(X, labels)
        if len(calls) > 70:
            X[:] = 0
        return value

    assert fit_model(late_mutation).history_ == fit_model(spread_index).history_
    assert len(calls) > 71 and all(calls)  # No call saw another call's modification.


def test_mutating_index_always_receives_the_original_rows():
    @partita.index(direction="min")
    def negating_index(rows, labels):
        assert np.array_equal(rows, X)
        rows *= -1
        return spread(rows, labels)

    fit_model(negating_index, scale="none")


@pytest.mark.parametrize(
    "function",
    [
        lambda data, assignment: spread(data, assignment),
        lambda X, y: spread(X, y),
        lambda points, clusters: spread(points, clusters),
        lambda X, labels, clusters=2: spread(X, labels, clusters),
        lambda *both: spread(*both),
        lambda labels, X: spread(X, labels),
        lambda labels, power=2: spread(X, labels, power),
    ],
)
def test_parameters_with_other_names_are_rows_and_labels(function):
    named = partita.index(direction="min", name="named")(function)
    assert partita.score(named, X, CLASSES) == pytest.approx(spread(X, CLASSES))


@pytest.mark.parametrize("function", [lambda cluster: 0, lambda X: 0, lambda *, clusters: 0])
def test_signature_without_inputs_is_rejected(function):
    with pytest.raises(partita.InputError, match="must begin with the parameters"):
        partita.index(direction="min", name="named")(function)


def test_index_can_take_memberships():
    @partita.index(direction="max")
    def crispness(X, memberships):
        memberships **= 2
        return memberships.sum() / len(X)

    model = fit_model(crispness)
    assert model.start_score_ < model.score_ < 1
    assert model.score_ == pytest.approx((model.predict_proba(X) ** 2).sum() / len(X))
    assert partita.score(crispness, X, CLASSES) == 1
    partita.check(crispness)


def test_index_exception_propagates_with_its_traceback():
    @partita.index(direction="min")
    def broken(X, labels):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine") as error_info:
        fit_model(broken)
    assert error_info.traceback[-1].name == "broken"


@pytest.mark.parametrize("invalid_value", [np.nan, -np.inf])
def test_nan_and_the_wrong_infinity_rank_last(invalid_value):
    @partita.index(direction="max")
    def partial_index(X, labels):
        return invalid_value if labels[0] != labels[-1] else -spread(X, labels)

    model = fit_model(partial_index)
    assert np.isfinite(model.score_)
    assert model.labels_[0] == model.labels_[-1]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("start", ["random", "auto"])
def test_index_without_finite_values_raises(value, start):
    @partita.index(direction="min")
    def non_finite(X, labels):
        return value

    with pytest.raises(partita.InputError, match="non_finite was not finite"):
        fit_model(non_finite, start=start)


def test_index_must_return_one_number():
    @partita.index(direction="min")
    def no_return(X, labels):
        return None

    with pytest.raises(partita.InputError, match="must return one number, not None"):
        fit_model(no_return)


def test_decorating_again_changes_the_direction():
    def size(X, labels):
        return np.bincount(labels).max()

    for direction in ("min", "max"):
        partita.index(direction=direction)(size)
        assert resolve(partita.Objective, "size").direction == direction


def test_an_array_may_be_a_default():
    weights = np.ones(4)

    @partita.index(direction="min")
    def weighted(X, labels, weights=weights):
        return spread(X * weights, labels)

    assert fit_model(weighted).model_.provenance["settings"]["objective"] == "weighted"


def test_an_index_may_be_annotated_with_names_that_are_undefined_at_run_time():
    @partita.index(direction="min")
    def annotated(X: Matrix, labels: Vector, factor: Scalar = 1) -> float:  # noqa: F821
        return factor * labels.sum()

    assert partita.score("annotated(factor=3)", np.eye(4), [0, 0, 1, 1]) == 6
