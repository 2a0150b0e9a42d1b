"""Component options as nested scikit-learn parameters, and options that hold objects."""

import functools
import subprocess
import sys
import threading
from enum import Enum
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.cluster import Birch
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA, KernelPCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import partita
from partita import InputError, NeuralClustering
from partita.study.identity import IdentityHasher
from partita_core.descriptions import describe_object
from partita_plugins.architectures.perceptrons import Linear
from partita_plugins.objectives.weighted_sum import Sum
from partita_plugins.optimizers.de import De
from partita_registry.registry import resolve

pytestmark = pytest.mark.filterwarnings("ignore::partita.ClusteringWarning")

X, SPECIES = load_iris(return_X_y=True)
FAST_SETTINGS = {"objective": "entropy", "architecture": "linear", "start": "kmeans", "budget": 3}


class FunctionScaler(partita.Scaler):
    function: Any = np.sqrt

    def transform(self, state, X):
        return self.function(X)


class AnnotatedLinear(Linear):
    note: Any = None


class TextStateScaler(partita.Scaler):
    def fit(self, X, columns):
        return {"names": np.array([column.name for column in columns])}

    def transform(self, state, X):
        return X


class ObjectOption(partita.Objective):
    direction = "min"
    payload: Any = None

    def score(self, prepared, output):
        raise AssertionError("training began")


class Payload:
    def __init__(self, value):
        self.value, self.itself = value, self


def test_get_params_lists_the_options_of_specs_objects_and_estimators():
    model = NeuralClustering(
        optimizer=De(population=7),
        architecture="mlp(hidden=[3])",
        start="mixture(start='kmeans(restarts=2)')",
        scale=make_pipeline(PCA(2)),
    )
    params = model.get_params()
    assert (params["optimizer__population"], list(params["architecture__hidden"])) == (7, [3])
    assert (params["start__start__restarts"], params["scale__pca__n_components"]) == (2, 2)
    assert not any("__" in name for name in model.get_params(deep=False))
    copy = clone(model).set_params(**params)
    assert (copy.optimizer, copy.architecture, copy.start) == (
        model.optimizer,
        model.architecture,
        model.start,
    )
    assert "optimizer" in NeuralClustering(optimizer="nothing(").get_params()


def test_set_params_changes_a_copy_and_keeps_a_spec_a_spec():
    @partita.index(direction="min")
    def spread(X, labels, power: float = 2.0):
        return 0

    birch, optimizer = Birch(), De(population=7)
    model = NeuralClustering(objective=spread, optimizer=optimizer, start=birch, scale="pca")
    model.set_params(
        objective__power=1,
        optimizer__population=np.int64(9),
        start__threshold=0.2,
        scale__components=2,
        architecture="mlp",
        architecture__hidden=[4],
    )
    assert (birch.threshold, optimizer.population) == (0.5, 7)
    model = clone(model)
    assert (model.start.threshold, model.optimizer.population, model.objective.power) == (0.2, 9, 1)
    assert (model.scale, model.architecture) == ("pca(components=2)", "mlp(hidden=[4])")
    model.set_params(start="mixture", start__start="kmeans", start__start__restarts=3)
    assert model.start == "mixture(start='kmeans(restarts=3)')"
    model.set_params(scale="sklearn(estimator='make_pipeline(PCA())')", scale__pca__n_components=2)
    assert model.scale == "sklearn(estimator='make_pipeline(PCA(n_components=2))')"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"optimizer__size": 3}, "no option 'size'. Choose from"),
        ({"optimizer": "de", "optimizer__population": 1}, "greater than or equal to 4"),
        ({"architecture__hidden": [3]}, "name the architecture first"),
        ({"start": Birch(), "start__size": 3}, "Invalid parameter 'size'"),
        ({"nothing__size": 3}, "Invalid parameter 'nothing'"),
    ],
)
def test_invalid_nested_option_is_rejected(change, message):
    with pytest.raises(ValueError, match=message):
        NeuralClustering().set_params(**change)


def test_a_grid_search_reaches_nested_options():
    def record_settings(model, X, y):
        stored = model.model_.provenance["settings"]
        records.append((stored["optimizer"], stored["start"], model.model_.network.n_features))
        return model.model_.network.n_features

    records, settings = [], FAST_SETTINGS | {"optimizer": "de", "start": Birch(), "scale": PCA()}
    grid = {"optimizer__population": [5], "start__threshold": [0.3], "scale__n_components": [1, 2]}
    folds = [(np.arange(0, 150, 2), np.arange(1, 150, 2))]
    search = GridSearchCV(NeuralClustering(3, **settings), grid, scoring=record_settings, cv=folds)
    assert search.fit(X, SPECIES).best_estimator_.scale.n_components == 2
    start = "sklearn(estimator='Birch', threshold=0.3)"
    assert records == [("de(population=5)", start, 1), ("de(population=5)", start, 2)]


def make_objects():
    def make_adder(amount):
        return lambda X: X + amount

    return [
        *(
            make_adder(1),
            make_adder(2),
            lambda X: X + 1,
            np.log,
            np.exp,
            Payload,
            Payload(1).__init__,
        ),
        *(functools.partial(round, ndigits=digits) for digits in (1, 2)),
        *(Payload(value) for value in (1, 2, {"a", "b", "c"}, X, X + 1, np.random.default_rng(0))),
        *([Payload(1)], {"key": Payload(1)}, np.array([Payload(3)])),
    ]


def test_a_spec_describes_objects_by_content_and_never_by_address():
    components = [ObjectOption(payload=payload) for payload in make_objects()]
    specs = [component.to_spec() for component in components]
    assert specs == [ObjectOption(payload=payload).to_spec() for payload in make_objects()]
    assert len(set(specs)) == len(specs) and all(
        component.get_object_options() for component in components
    )
    assert "0x" not in str([specs, [component.get_options() for component in components]])
    assert ObjectOption(payload=threading.Lock()).to_spec() == "objectoption(payload=<lock>)"
    nested = Sum(terms=[components[0]])
    assert specs[0] in nested.to_spec() and nested.get_object_options()
    with pytest.raises(InputError, match="only describes the object <lambda #"):
        resolve(partita.Objective, specs[0])


def test_a_description_is_the_same_in_another_process():
    cloudpickle.register_pickle_by_value(module := sys.modules[__name__])
    try:
        serialized = cloudpickle.dumps(make_objects())
    finally:
        cloudpickle.unregister_pickle_by_value(module)
    code = "import sys, pickle; from partita_core.component import to_literal\n"
    code += "print(to_literal(pickle.load(sys.stdin.buffer)))"
    child_output = subprocess.check_output([sys.executable, "-c", code], input=serialized).decode()
    assert child_output.strip() == str(
        ObjectOption(payload=make_objects()).get_options()["payload"]
    )


def test_paths_choices_and_sets_are_literals():
    component = ObjectOption(
        payload=[Path("a"), Enum("Side", {"left": "l"}).left, {2, 1}, {"b": (np.int8(1),)}]
    )
    assert (
        component.to_spec() == "objectoption(payload=['a', 'l', [1, 2], {'b': [1]}])"
        and not component.get_object_options()
    )


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (
            {"scale": FunctionScaler(function=np.log)},
            "option function is <log #.*default in a subclass",
        ),
        ({"architecture": AnnotatedLinear(note=[Payload(1)])}, r"option note is \[<Payload #"),
        ({"scale": TextStateScaler()}, "state 'names' is not a numeric array"),
        ({"scale": KernelPCA(2)}, "KernelPCA keeps training rows"),
    ],
)
def test_unserializable_component_is_rejected_before_a_tracked_run(setting, message):
    with pytest.raises(InputError, match=message):
        NeuralClustering(
            3, track=True, **FAST_SETTINGS | setting | {"objective": ObjectOption()}
        ).fit(X)
    assert not list(Path().iterdir())
    with pytest.raises(InputError):
        NeuralClustering(3, **FAST_SETTINGS | setting).fit(X).save("model")


def test_default_and_training_only_object_options_can_be_saved():
    @partita.index(direction="min")
    def spread(X, labels, measure=None):
        return max(measure(X[labels == c]) for c in set(labels))

    objective = {"name": "spread", "measure": lambda rows: rows.std()}
    settings = FAST_SETTINGS | {"objective": objective, "scale": partita.register(FunctionScaler)}
    model = NeuralClustering(3, **settings).fit(X)
    model.save("model")
    loaded = partita.load("model")
    assert np.array_equal(loaded.predict(X), model.labels_)
    assert loaded.objective.startswith("spread(measure=<lambda #")


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("optimizer", Payload(1), r"not this Payload\.$"),
        ("optimizer", lambda: 0, r"not <lambda>\.$"),
        ("objective", lambda: 0, r"@partita.index or, if it takes tensors, with @partita.loss\.$"),
        ("objective", De(), r"not de\. That is an optimizer\.$"),
    ],
)
def test_error_for_an_unsupported_object_gives_only_applicable_advice(setting, value, message):
    with pytest.raises(InputError, match=message):
        NeuralClustering(3, **{setting: value}).fit(X)


def test_partials_of_one_function_differ_even_if_they_bear_its_name():
    one, two = (update_wrapper(partial(round, ndigits=digits), round) for digits in (1, 2))
    assert describe_object(one) != describe_object(two)
    assert IdentityHasher().compute_key(one) != IdentityHasher().compute_key(two)
