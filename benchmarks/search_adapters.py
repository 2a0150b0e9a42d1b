"""The overhead of the DEAP and pymoo adapters, relative to the libraries alone.

Both sides run the same operators on a cheap sphere function, so the ratio is a worst case. The
plain DEAP script uses the adapter's fast clone function instead of `deepcopy`.
"""

import random
import time

import numpy as np
from deap import algorithms, base, creator, tools
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.algorithms.soo.nonconvex.pattern import PatternSearch
from pymoo.core.problem import Problem
from pymoo.optimize import minimize

from harness import print_header, print_row
from partita import Optimizer, SearchSpace
from partita_registry.registry import resolve

POPULATION, EVALUATIONS, REPEATS = 50, 1_000, 7

creator.create("Loss", base.Fitness, weights=(-1.0,))
creator.create("Genes", list, fitness=creator.Loss)


class SphereFunctions:
    def __init__(self, size, objective_count):
        self.size, self.objective_count, self.evaluations = size, objective_count, 0

    def __call__(self, weights):
        self.evaluations += len(weights)
        losses = np.column_stack(
            [((weights - i) ** 2).sum(axis=1) for i in range(self.objective_count)]
        )
        return losses if self.objective_count > 1 else losses[:, 0]


def clone_individual(individual):
    copy = creator.Genes(individual)
    copy.fitness.wvalues = individual.fitness.wvalues
    return copy


def make_toolbox():
    toolbox = base.Toolbox()
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", tools.cxBlend, alpha=0.5)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.1, indpb=0.1)
    toolbox.register("clone", clone_individual)
    return toolbox


def run_plain_deap(toolbox, spheres):
    random.seed(0)
    samples = np.random.default_rng(0).standard_normal((POPULATION, spheres.size))
    parents, children = [], [creator.Genes(genes) for genes in samples.tolist()]
    while spheres.evaluations < EVALUATIONS:
        unscored = [child for child in children if not child.fitness.valid]
        for child, loss in zip(unscored, spheres(np.array(unscored)).tolist(), strict=True):
            child.fitness.values = (loss,)
        parents = toolbox.select(children + parents, POPULATION)
        children = algorithms.varAnd(parents, toolbox, 0.9, 0.9)


def run_plain_pymoo(algorithm, spheres):
    class Weights(Problem):
        def _evaluate(self, X, out):
            out["F"] = spheres(X)

    problem = Weights(spheres.size, spheres.objective_count, xl=-3.0, xu=3.0)
    minimize(problem, algorithm, ("n_eval", EVALUATIONS), seed=1)


def run_adapter(optimizer, spheres):
    rng = np.random.default_rng(0)

    def draw(count):
        return rng.standard_normal((count, spheres.size), np.float32)

    space = SearchSpace(
        spheres.size, EVALUATIONS, rng, draw, None, False, False, spheres.objective_count, spheres
    )
    search = resolve(Optimizer, optimizer).begin(space)
    while spheres.evaluations < EVALUATIONS:
        search.tell(spheres(search.ask()), None)


def measure_microseconds(run, optimizer, size, objective_count):
    """Return the process CPU time per candidate, in microseconds."""
    spheres, start_time = SphereFunctions(size, objective_count), time.process_time()
    run(optimizer, spheres)
    return (time.process_time() - start_time) / spheres.evaluations * 1e6


def main():
    cases = [
        ("DEAP", run_plain_deap, make_toolbox(), 1),
        ("pymoo GA", run_plain_pymoo, GA(POPULATION), 1),
        ("pymoo DE", run_plain_pymoo, DE(POPULATION), 1),
        ("pymoo NSGA2", run_plain_pymoo, NSGA2(POPULATION), 2),
        ("pymoo PatternSearch", run_plain_pymoo, PatternSearch(), 1),
    ]
    print_header("µs per candidate", "Weights", "Library alone", "Adapted", "Ratio")
    for name, run_plain, optimizer, objective_count in cases:
        for size in (100, 1_000):
            pairs = [
                [
                    measure_microseconds(run, optimizer, size, objective_count)
                    for run in (run_plain, run_adapter)
                ]
                for _ in range(REPEATS)
            ]
            library_time, adapter_time = np.min(pairs, axis=0)
            print_row(name, size, library_time, adapter_time, f"{adapter_time / library_time:.2f}")


if __name__ == "__main__":
    main()
