"""DEAP's operators and pymoo's algorithms as optimizers."""

import functools
import pickle
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from deap import base, tools
from pymoo.algorithms.moo.dnsga2 import DNSGA2
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.algorithms.moo.rnsga2 import RNSGA2
from pymoo.algorithms.soo.nonconvex.cmaes import CMAES
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.mutation import Mutation
from pymoo.operators.control import EvolutionaryParameterControl
from pymoo.operators.mutation.pm import PM
from pymoo.problems import get_problem
from sklearn.datasets import load_iris

import partita
from partita_plugins.optimizers.deap_ga import OPERATORS
from partita_plugins.optimizers.pymoo_algorithms import ALGORITHMS
from partita_registry.registry import resolve

IRIS = load_iris().data
pytestmark = pytest.mark.filterwarnings("ignore::partita.ClusteringWarning")


def fit_model(optimizer, **settings):
    defaults = {"objective": "db", "architecture": "linear", "start": "random", "budget": 150}
    defaults |= {"patience": None, "random_state": 0}
    return partita.NeuralClustering(4, optimizer=optimizer, **defaults | settings).fit(IRIS)


def make_toolbox(sigma=0.1, **overrides):
    toolbox = base.Toolbox()
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", tools.cxBlend, alpha=0.5)
    toolbox.register("mutate", tools.mutGaussian, mu=0.0, sigma=sigma, indpb=0.1)
    for role, operator in overrides.items():
        toolbox.register(role, operator)
    return toolbox


def get_global_rng_state():
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002


def advance_global_rngs():
    random.gauss(), np.random.normal()  # noqa: NPY002  Each leaves a second value in its cache.


def add_noise(individual):
    individual[random.randrange(len(individual))] += np.random.normal()  # noqa: NPY002
    return (individual,)


class NoiseMutation(Mutation):
    def _do(self, problem, X, **keywords):
        return np.array([add_noise(row.copy())[0] for row in X]).clip(*problem.bounds())


NAMED_OPTIMIZERS = [
    *(f"deap(population=20, {role}='{name}')" for role in OPERATORS for name in OPERATORS[role]),
    *(
        f"pymoo(algorithm='{n}'{', population=12' * bool(ALGORITHMS[n].size_argument)})"
        for n in ALGORITHMS
    ),
    "nsga2(population=20)",
]
OPTIMIZER_OBJECTS = {
    "toolbox": make_toolbox(mutate=add_noise),
    "global generators": GA(20, mutation=NoiseMutation()),
    "unseeded generators": DE(20, control=EvolutionaryParameterControl),
    "ends early": CMAES(maxfevals=20),
    "scores by itself": DNSGA2(pop_size=20),
    "keeps its history": NSGA2(20, save_history=True),
    "three directions": NSGA3(np.eye(3), pop_size=20),
}


@pytest.mark.parametrize("optimizer", [*NAMED_OPTIMIZERS, *OPTIMIZER_OBJECTS])
def test_fit_is_reproducible_within_budget_and_without_side_effects(optimizer):
    scored_weights = []

    class RecordingObjective(partita.Objective):
        direction, needs = "max", "layers"

        def score(self, prepared, output):
            return float(output.memberships.max(axis=1).mean())

        def score_batch(self, prepared, outputs):
            scored_weights.extend(outputs.weights.tolist())
            return outputs.memberships.max(axis=2).mean(axis=1)

    optimizer = OPTIMIZER_OBJECTS.get(optimizer, optimizer)
    serialized = cloudpickle.dumps(optimizer)
    for seed in (0, 0, 1):
        advance_global_rngs()
        before = get_global_rng_state()
        model = fit_model(optimizer, objective=RecordingObjective(), random_state=seed)
        assert get_global_rng_state() == before and cloudpickle.dumps(optimizer) == serialized
        assert model.n_evaluations_ == 150
    assert len(scored_weights) == 450
    assert scored_weights[:150] == scored_weights[150:300] != scored_weights[300:]


@pytest.mark.parametrize("optimizer", ["deap", GA(mutation=NoiseMutation())], ids=["deap", "pymoo"])
def test_global_rng_sequence_of_user_code_is_preserved(optimizer):
    samples = []

    class SamplingObjective(partita.Objective):  # A decorated function would be seeded.
        direction = "min"

        def score(self, prepared, output):
            samples.append(random.random())
            return output.labels.std()

    random.seed(5)
    fit_model(optimizer, objective=SamplingObjective(), budget=300)
    expected_rng = random.Random(5)
    assert len(samples) > 50
    assert samples == [expected_rng.random() for _ in samples]


def test_global_rngs_and_pymoo_are_restored_after_an_error():
    def raise_key_error(*_, **__):
        random.random(), np.random.random()  # noqa: NPY002
        raise KeyError("broken")

    before = get_global_rng_state()
    with pytest.raises(partita.InputError, match="deap failed: 'broken'"):
        fit_model(make_toolbox(mutate=raise_key_error))
    with pytest.raises(KeyError, match="broken"):
        fit_model(GA(20, mutation=raise_key_error))
    assert get_global_rng_state() == before and sys.modules["pymoo.util"].np is np


def test_concurrent_fits_are_reproducible():
    def fit_weights(optimizer):
        return fit_model(optimizer, budget=600).model_.weights.tolist()

    optimizers = ["deap", OPTIMIZER_OBJECTS["global generators"]] * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_weights, optimizers)) == list(map(fit_weights, optimizers))


def test_toolbox_and_equivalent_spec_give_the_same_weights():
    toolbox = make_toolbox(sigma=0.3)
    toolbox.register("map", threading.Lock().acquire)  # Unused entries need not be copyable.
    from_spec, from_toolbox, other = map(
        fit_model, ["deap(mutate='mutGaussian(sigma=0.3)')", toolbox, make_toolbox()]
    )
    assert np.array_equal(from_spec.model_.weights, from_toolbox.model_.weights)
    assert not np.array_equal(other.model_.weights, from_toolbox.model_.weights)


@pytest.mark.parametrize("select", ["selRoulette", "selStochasticUniversalSampling", "selBest"])
def test_selection_favors_low_losses(select):
    partita.check(f"deap(select='{select}', mutate='mutGaussian(indpb=0.5)')")


@pytest.mark.parametrize("optimizer", ["deap", "nsga2", "pymoo(algorithm='es')", NSGA2()])
def test_first_candidates_are_the_initial_weights(optimizer):
    initial_weights = np.random.default_rng(0).normal(size=(200, 6)).astype(np.float32)
    rows = iter(initial_weights)

    def draw(count):
        return np.array([next(rows) for _ in range(count)])

    space = partita.SearchSpace(6, 100, np.random.default_rng(0), draw, None)
    assert np.array_equal(
        resolve(partita.Optimizer, optimizer).begin(space).ask()[:5], initial_weights[:5]
    )


def make_decorated_toolbox(sigma):
    def wrap(function):
        return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))

    toolbox = make_toolbox(sigma)
    toolbox.decorate("mutate", wrap)
    return toolbox


def build_specs():
    objects = [
        *(
            make_toolbox(0.1),
            make_toolbox(0.2),
            make_decorated_toolbox(0.1),
            make_decorated_toolbox(0.2),
        ),
        *(
            make_toolbox(mutate=lambda genes: (genes,)),
            make_toolbox(mutate=lambda genes: (genes[::-1],)),
        ),
        *(GA(20), GA(21), NSGA2(20), GA(20, mutation=PM(eta=5)), DE(CR=0.5), DE(CR=0.6)),
    ]
    return [resolve(partita.Optimizer, optimizer).to_spec() for optimizer in objects]


@pytest.mark.slow
def test_specs_differ_when_settings_do_and_are_the_same_in_another_process():
    assert len(set(build_specs())) == len(build_specs()) and "0x" not in str(build_specs())
    assert build_specs()[0].startswith("deap(toolbox=<Toolbox #")
    code = f"import runpy; print(runpy.run_path({__file__!r})['build_specs']())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(
        build_specs()
    )


def test_options_can_be_set_on_an_adapted_object():
    model = partita.NeuralClustering(optimizer=make_toolbox(0.3)).set_params(
        optimizer__population=8
    )
    by_name = "deap(population=8, mutate='mutGaussian(sigma=0.3)')"
    assert fit_model(model.optimizer).history_ == fit_model(by_name).history_


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        ("deap(mate='cxOrdered')", "choose from cxBlend"),
        ("deap(select='selTournament(size=2)')", "takes tournsize, not size"),
        ("deap(select='selTournament(tournsize=2.5)')", "a number such as 3"),
        ("deap(select='selTournament(tournsize=0)')", "deap failed"),
        ("deap(toolbox='mine')", "Toolbox"),
        (base.Toolbox(), "has no select"),
        (make_toolbox(mate=tools.cxMessyOnePoint), "genes, but the network has 20 weights"),
        ({"name": "deap", "toolbox": make_toolbox(), "mate": "cxOnePoint"}, "not both"),
        ("pymoo(algorithm='nsga')", "nsga2"),
        ("pymoo(algorithm='nelder_mead', population=9)", "does not apply"),
        (GA().setup(get_problem("sphere")), "already set up"),
        (GA(callback=threading.Lock()), "cannot be copied"),
        (NSGA3(np.eye(3)), "for 3 objectives, but there are 2"),
        (RNSGA2(np.array([[0.6, 240]])), "reference points would not be in the units"),
        (GA, r"try an instance, GA\(\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_invalid_optimizer_error_names_the_cause(optimizer, message):
    with pytest.raises(partita.InputError, match=message):
        fit_model(optimizer, objective=["db", "ch"])


@pytest.mark.parametrize("termination", ["budget", "stalled", "error"])
def test_a_search_is_finished_once(termination):
    calls = []

    class Search:
        def __init__(self, space):
            self.ask = lambda: space.draw(10)

        def tell(self, losses, gradients):
            calls.append("tell")
            if termination == "error":
                raise KeyboardInterrupt

        def finish(self):
            calls.append("finish")

    class FinishingOptimizer(partita.Optimizer):
        def begin(self, space):
            return Search(space)

    if termination == "error":
        with pytest.raises(KeyboardInterrupt):
            fit_model(FinishingOptimizer())
    else:
        model = fit_model(FinishingOptimizer(), patience=1 if termination == "stalled" else None)
        assert (model.n_evaluations_ < 150) == (termination == "stalled")
    assert calls.index("finish") == len(calls) - 1 > 0


def test_pymoo_finalizes_its_algorithm():
    calls = []

    class RecordingGA(GA):
        def _finalize(self):
            calls.append(self.n_iter)

    fit_model(RecordingGA(20))
    assert len(calls) == 1


def test_pymoo_is_not_advanced_past_the_budget():
    infill_iterations, received_losses = [], []

    class RecordingGA(GA):
        def _infill(self):
            infill_iterations.append(self.n_iter)
            return super()._infill()

        def _advance(self, infills=None, **overrides):
            received_losses.extend(infills.get("F")[:, 0])
            return super()._advance(infills, **overrides)

    # One initial network, the initial population and four generations.
    assert fit_model(RecordingGA(20), budget=101).n_evaluations_ == 101
    assert len(infill_iterations) == 4 and len(received_losses) == 80


class MinimizedIndividual(list):
    """An individual with a minimized fitness, like a typical `creator.Individual`."""

    class Fitness(base.Fitness):
        weights = (-1.0,)

    def __init__(self, genes):
        super().__init__(genes)
        self.fitness = self.Fitness()


@pytest.mark.parametrize("individual_type", [MinimizedIndividual, None])
def test_an_operator_may_return_a_new_individual(individual_type):
    def mutate_in_place(individual):
        return tools.mutGaussian(individual, 0.0, 0.1, 0.1)

    def mutate_to_new_individual(individual):
        return ((individual_type or type(individual))(mutate_in_place(individual)[0]),)

    expected, actual = (
        fit_model(make_toolbox(mutate=operator), budget=600)
        for operator in (mutate_in_place, mutate_to_new_individual)
    )
    assert actual.history_ == expected.history_


@pytest.mark.parametrize(("pareto", "expected_length"), [(None, 1), (True, 2)])
def test_custom_selection_can_receive_one_fitness_per_objective(pareto, expected_length):
    fitness_lengths = set()

    def select(population, count):
        fitness_lengths.update(len(individual.fitness.values) for individual in population)
        return tools.selNSGA2(population, count)

    optimizer = {"name": "deap", "toolbox": make_toolbox(select=select), "pareto": pareto}
    fit_model(optimizer, objective=["db", "ch"])
    assert fitness_lengths == {expected_length}


def test_pareto_selection_is_detected_by_identity_and_not_by_name():
    @functools.wraps(tools.selNSGA2)
    def wrapper(population, count):
        return tools.selNSGA2(population, count)

    def selNSGA2(population, count):
        return tools.selBest(population, count)

    assert resolve(partita.Optimizer, make_toolbox(select=wrapper)).multi_objective
    assert not resolve(partita.Optimizer, make_toolbox(select=selNSGA2)).multi_objective


@pytest.mark.parametrize("with_memory", [False, True])
def test_nsga3_objective_count_must_be_one_or_match_its_reference_points(with_memory):
    points = tools.uniform_reference_points(3, 4)
    select = functools.partial(tools.selNSGA3, ref_points=points)
    toolbox = make_toolbox(select=tools.selNSGA3WithMemory(points) if with_memory else select)
    model = fit_model(toolbox, budget=600)
    assert model.score_ < model.start_score_
    with pytest.raises(partita.InputError, match="for 3 objectives, but there are 2"):
        fit_model(toolbox, objective=["db", "ch"])


def test_explain_without_the_optimizer_object_suggests_zero_resamples():
    fit_model(GA(20)).save("model")
    with pytest.raises(partita.InputError, match="resamples=0"):
        partita.load("model").explain(IRIS)
    assert "Cluster 0" in str(partita.load("model").explain(IRIS, resamples=0))
