"""Baselines whose clusters are concentrated around a center."""

from dataclasses import replace
from typing import Literal

import numpy as np

from partita_core.baseline import Baseline, ClusteringTask
from partita_core.component import option
from partita_numerics.arrays import Ints
from partita_plugins.baselines.sampled import SampledBaseline
from partita_plugins.geometry import SAMPLE_ROWS
lazy from partita_numerics.kmeans import find_nearest_centers, fit_kmeans
lazy from partita_plugins.geometry.mixtures import fit_default_mixture, get_gaussian_space
lazy from partita_plugins.geometry.sample import Sample
lazy from partita_plugins.geometry.subsample import get_subsample

_MAX_SWAPS = 50
_K_MEANS_ROWS = 100_000


class Kmeans(Baseline):
    """k-means: the best of several k-means++ restarts, refined by swapping centers."""

    restarts: int = option(10, "Number of initializations.", low=1, high=1000, tune=(1, 20))

    def partition(self, task: ClusteringTask) -> Ints:
        sample, k = task.data.sample(_K_MEANS_ROWS)[0], task.k
        swap_count, weights = min(self.restarts * k // 5, _MAX_SWAPS), np.ones(sample.n_rows)
        labels, centers = fit_kmeans(
            sample.X_normalized, weights, k, task.rng, self.restarts, swap_count
        )
        return (
            labels if sample is task.data else find_nearest_centers(task.data.X_normalized, centers)
        )


class Mixture(SampledBaseline):
    """A regularized Gaussian or Student's t mixture, invariant to the columns' scales."""

    covariance: Literal["full", "tied"] = option("full", "One matrix per cluster, or a shared one.")
    tails: float | None = option(
        None, "Student's degrees of freedom, for outliers; None is Gaussian.", low=1, tune=False
    )
    start: Baseline | None = option(
        None, "The initial partition; None is k-means with a fixed seed.", tune=False
    )

    def partition_sample(self, sample: Sample, task: ClusteringTask) -> Ints:
        if self.start is None:
            return sample.shared(fit_default_mixture, task.k, self.covariance, self.tails).labels
        subsample = get_subsample(task.data, SAMPLE_ROWS)[0]
        initial_labels = self.start.partition(replace(task, data=subsample))[sample.indices]
        return (
            get_gaussian_space(sample)
            .fit(initial_labels, task.k, self.covariance, self.tails)
            .labels
        )
