"""A baseline that learns nothing. Its purity is the share of the largest class."""

import numpy as np

import partita


class Majority(partita.Baseline):
    """Puts every row into one cluster."""

    def partition(self, task):
        return np.zeros(task.data.n_rows, int)
