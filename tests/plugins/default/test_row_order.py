"""Above 10,000 rows, the default method samples. The order of the rows must still not matter."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import partita
from partita_numerics.row_sampling import RowSampler

ROW_COUNT = 12_000


def make_table(kind, rng):
    classes = rng.integers(3, size=ROW_COUNT)
    width = 80 if kind == "wide" else 4
    X = rng.normal(size=(ROW_COUNT, width)) + rng.normal(size=(3, width))[classes]
    if kind == "mixed":
        X[rng.random(X.shape) < 0.05] = np.nan
        X[:700] *= 30
        return (
            pd.DataFrame(X.round()).add_prefix("x").assign(plan=rng.choice(list("abc"), ROW_COUNT))
        )
    return pd.DataFrame(X).add_prefix("x")


@pytest.mark.parametrize("kind", ["overlapping", "mixed", "wide"])
def test_default_labels_ignore_the_order_of_rows_and_columns(kind):
    table = make_table(kind, np.random.default_rng(0))
    shuffled = table.sample(frac=1, random_state=0).iloc[:, ::-1]
    first, second = (partita.NeuralClustering(4, random_state=0).fit(X) for X in (table, shuffled))
    np.testing.assert_array_equal(first.labels_[shuffled.index], second.labels_)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_sample_of_few_distinct_rows_is_proportional_and_ignores_order(convert):
    rng = np.random.default_rng(0)
    X = np.eye(4)[np.repeat(np.arange(4), [6_000, 6_000, 2_000, 6_000])]
    first, second = (
        rows[RowSampler(convert(rows)).sample_indices(5_000)] for rows in (X, rng.permutation(X))
    )
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first.mean(axis=0), [0.3, 0.3, 0.1, 0.3], atol=0.02)
