"""Baseline scripts: a stock optimizer, one NumPy forward pass per candidate, and an index."""

import random

import numpy as np
from deap import algorithms, base, creator, tools
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.core.problem import ElementwiseProblem
from pymoo.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.metrics import davies_bouldin_score

HIDDEN, POPULATION, PENALTY = 16, 50, 1e6


def make_sklearn_db(X):
    return lambda labels: davies_bouldin_score(X, labels)


def make_numpy_db(X):
    def compute_index(labels):
        members = (labels == np.unique(labels)[:, None]).astype(float)
        sizes = members.sum(axis=1)
        centroids = members @ X / sizes[:, None]
        offsets = X - members.T @ centroids
        spreads = members @ np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) / sizes
        separations = cdist(centroids, centroids)
        np.fill_diagonal(separations, np.inf)
        return ((spreads[:, None] + spreads) / separations).max(axis=1).mean()

    return compute_index


def make_numpy_dunn(X):
    distances = cdist(X, X)

    def compute_index(labels):
        is_same_cluster = labels[:, None] == labels
        return -distances[~is_same_cluster].min() / distances[is_same_cluster].max()

    return compute_index


class Loss:
    """Scores the labels of one weight vector with an index, and counts the calls."""

    def __init__(self, X, k, index):
        self.X, self.k, self.index = X, k, index(X)
        self.size = (X.shape[1] + 1) * HIDDEN + (HIDDEN + 1) * k
        self.calls = 0

    def __call__(self, weights):
        d = self.X.shape[1]
        first, second = np.split(weights, [(d + 1) * HIDDEN])
        first, second = first.reshape(d + 1, HIDDEN), second.reshape(HIDDEN + 1, self.k)
        labels = (np.tanh(self.X @ first[:-1] + first[-1]) @ second[:-1] + second[-1]).argmax(1)
        self.calls += 1
        return self.index(labels) if labels.min() < labels.max() else PENALTY


def run_pymoo_de(loss, evaluations):
    class Problem(ElementwiseProblem):
        def _evaluate(self, x, out, *args, **kwargs):
            out["F"] = loss(x)

    problem = Problem(n_var=loss.size, n_obj=1, xl=-1.0, xu=1.0)
    minimize(problem, DE(pop_size=POPULATION), ("n_eval", evaluations), seed=1)


creator.create("Minimum", base.Fitness, weights=(-1.0,))
creator.create("Individual", list, fitness=creator.Minimum)


def run_deap_ga(loss, evaluations):
    random.seed(1)
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda individual: (loss(np.array(individual)),))
    toolbox.register("mate", tools.cxBlend, alpha=0.5)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.1, indpb=0.1)
    toolbox.register("select", tools.selTournament, tournsize=3)
    population = [
        creator.Individual(random.uniform(-1, 1) for _ in range(loss.size))
        for _ in range(POPULATION)
    ]
    generations = evaluations // POPULATION - 1
    algorithms.eaSimple(population, toolbox, 0.9, 1.0, generations, verbose=False)
