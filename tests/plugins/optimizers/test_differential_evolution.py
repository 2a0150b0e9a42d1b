"""The differential evolution kernels, and skipping candidates by `to_beat`."""

import numpy as np
import pytest
from pymoo.operators.crossover.dex import de_differential
from sklearn.datasets import load_wine

import partita
from partita_plugins.optimizers.de import De
from partita_plugins.optimizers.pso import Pso

POPULATION_SIZE, WEIGHT_COUNT = 6, 2_001


def generate_first_trials(**options):
    """Return the members, of which index 2 is the best, their trials, and the search."""
    rng = np.random.default_rng(0)
    members = rng.normal(size=(POPULATION_SIZE, WEIGHT_COUNT)).astype(np.float32)
    space = partita.SearchSpace(WEIGHT_COUNT, 100, rng, lambda _: members.copy(), None)
    search = De(population=POPULATION_SIZE, **options).begin(space)
    search.tell(np.abs(np.arange(POPULATION_SIZE) - 2.0), None)
    return members, search.ask(), search


@pytest.mark.parametrize("base", ["best", "rand"])
def test_donor_matches_pymoo_and_excludes_the_target(base):
    members, trials, _ = generate_first_trials(base=base, f=0.6, cr=1)
    triples = np.array(list(np.ndindex(POPULATION_SIZE, POPULATION_SIZE, POPULATION_SIZE))).T
    donors = de_differential(members[triples], 0.6, jitter=False, random_state=None)
    for target, trial in enumerate(trials):
        matches = triples.T[np.abs(donors - trial).max(axis=1) < 1e-5].tolist()
        assert len(matches) == 1
        first, *partners = matches[0]
        assert len({target, *partners}) == 3
        assert first == 2 if base == "best" else first not in {target, *partners}


@pytest.mark.parametrize("cr", [0, 0.3, 0.95])
def test_crossover_matches_cr_and_changes_at_least_one_weight(cr):
    members, trials, _ = generate_first_trials(cr=cr)
    changed = trials != members
    assert changed.mean() == pytest.approx(cr, abs=0.015)
    assert changed.any(axis=1).all()


def test_a_trial_replaces_its_target_unless_it_is_worse():
    members, trials, search = generate_first_trials()
    search.tell(np.ones(POPULATION_SIZE), None)
    assert search.to_beat.tolist() == [1, 1, 0, 1, 1, 1]
    assert np.array_equal(search.members, np.vstack([trials[:2], members[2], trials[3:]]))


@pytest.mark.parametrize("optimizer", [De, Pso])
def test_skipping_infeasible_candidates_saves_scores_and_keeps_the_result(optimizer):
    scored_counts = []

    @partita.index(direction="min")
    def spread(clusters):
        scored_counts[-1] += len(clusters.sizes)
        return clusters.spreads.sum(axis=1)

    class WithoutThresholds(optimizer):
        def begin(self, space):
            search = super().begin(space)
            return type("MinimalSearch", (), {"ask": search.ask, "tell": search.tell})()

    models = []
    for component in (optimizer(), WithoutThresholds()):
        scored_counts.append(0)
        settings = {"start": "random", "budget": 1_000, "min_cluster_size": 20, "random_state": 0}
        model = partita.NeuralClustering(5, objective=spread, optimizer=component, **settings)
        models.append(model.fit(load_wine().data))
    assert np.array_equal(*(model.model_.weights for model in models))
    assert scored_counts[0] < 0.9 * scored_counts[1]
