"""Generators of tables with well-separated clusters and one common data problem each.

The quick tests use one seed per generator, and benchmarks/quality.py uses many.
"""

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix


def is_recovered(truth, labels):
    """Return whether ARI ≥ 0.9 and each true cluster has a match of Jaccard index ≥ 0.7."""
    table = contingency_matrix(truth, labels)
    unions = table.sum(axis=0) + table.sum(axis=1, keepdims=True) - table
    return adjusted_rand_score(truth, labels) >= 0.9 and (table / unions).max(axis=1).min() >= 0.7


def make_labels(rng, k=None, rows=None):
    k = k or rng.integers(2, 7)
    rows = rows or int(k * np.exp(rng.uniform(np.log(80), np.log(900))))
    fractions = rng.uniform(1, 3, k)
    return rng.choice(k, rows, p=fractions / fractions.sum())


def make_blobs(rng, truth=None, columns=None):
    """Return unit-variance Gaussian clusters whose centers are at least 6.5 apart."""
    truth = make_labels(rng) if truth is None else truth
    centers = rng.random((truth.max() + 1, columns or rng.integers(2, 7)))
    while pdist(centers).min() < 0.3 * pdist(centers).max():
        centers = rng.random(centers.shape)
    centers *= rng.uniform(6.5, 9) / pdist(centers).min()
    X = centers[truth] + rng.normal(size=(len(truth), centers.shape[1]))
    return pd.DataFrame(X).add_prefix("x"), truth


def make_unrelated_flags(rng):
    table, truth = make_blobs(rng)
    for j in range(rng.integers(1, 5)):
        table[f"flag{j}"] = (rng.random(len(truth)) < rng.uniform(0.08, 0.5)).astype(int)
    return table, truth


def make_rare_flag(rng):
    table, truth = make_blobs(rng)
    return table.assign(complained=rng.random(len(truth)) < rng.uniform(0.005, 0.03)), truth


def make_unrelated_category(rng):
    table, truth = make_blobs(rng)
    regions = list("ABCDEFGHIJKL")[: rng.integers(3, 13)]
    return table.assign(region=rng.choice(regions, len(truth))), truth


def make_one_hot_columns(rng):
    table, truth = make_unrelated_category(rng)
    return pd.get_dummies(table, drop_first=rng.random() < 0.5, dtype=int), truth


def make_related_category(rng):
    table, truth = make_blobs(rng)
    plans = np.where(rng.random(len(truth)) < rng.uniform(0.3, 0.8), truth, rng.permutation(truth))
    return table.assign(plan=np.array(["free", "basic", "gold"])[plans % 3]), truth


def make_log_count(rng):
    table, truth = make_blobs(rng)
    return table.assign(returns=np.log1p(rng.poisson(rng.uniform(0.5, 5), len(truth)))), truth


def make_zero_inflated_column(rng):
    table, truth = make_blobs(rng)
    amounts = rng.lognormal(4, 1, len(truth)) * (rng.random(len(truth)) < rng.uniform(0.1, 0.6))
    return table.assign(refund=amounts.round(2)), truth


def make_missing_values(rng):
    truth = make_labels(rng, rng.integers(2, 5))
    separations = [rng.uniform(8, 12), *rng.uniform(3, 4, rng.integers(3, 6))]
    X = np.outer(truth, separations) + rng.normal(size=(len(truth), len(separations)))
    X[rng.random(len(X)) < rng.uniform(0.1, 0.4), 0] = np.nan
    X[rng.random(len(X)) < 0.03, 1] = np.nan
    return pd.DataFrame(X).add_prefix("x"), truth


def make_nearly_empty_column(rng):
    table, truth = make_blobs(rng)
    is_known = rng.random(len(truth)) < rng.uniform(0.02, 0.35)
    return table.assign(rating=np.where(is_known, rng.uniform(0, 200, len(truth)), np.nan)), truth


def make_mistyped_value(rng):
    truth = make_labels(rng, rng.integers(2, 6))
    income = 30_000 * (1 + truth) + rng.normal(0, 4_000, len(truth))
    mistyped_rows = rng.choice(len(truth), rng.integers(1, 3), replace=False)
    income[mistyped_rows] = rng.choice([9_999_999, 1e12, -999_999, 100 * income[mistyped_rows[0]]])
    noise = {f"age{j}": rng.normal(45, 10, len(truth)) for j in range(rng.integers(1, 4))}
    return pd.DataFrame({"income": income, **noise}), truth


def make_skewed_amounts(rng):
    truth = make_labels(rng, rng.integers(2, 5))
    level = rng.uniform(8, 12) ** truth
    amounts = {
        f"spend{j}": level * rng.lognormal(j + 2, 0.5, len(truth))
        for j in range(rng.integers(2, 4))
    }
    return pd.DataFrame({**amounts, "age": rng.normal(45, 12, len(truth))}), truth


def make_small_outlying_group(rng, rows=None):
    rows = rows or int(np.exp(rng.uniform(np.log(1_000), np.log(60_000))))
    table, truth = make_blobs(rng, make_labels(rng, rng.integers(2, 5), rows))
    direction = rng.normal(size=table.shape[1])
    distance = rng.uniform(2, 6) * np.linalg.norm(np.ptp(table, axis=0))
    outliers = table.mean().to_numpy() + distance * direction / np.linalg.norm(direction)
    outliers = pd.DataFrame(
        outliers + rng.normal(size=(rng.integers(10, 40), len(direction))), columns=table.columns
    )
    return pd.concat([table, outliers], ignore_index=True), np.append(
        truth, [truth.max() + 1] * len(outliers)
    )


def make_flag_defined_groups(rng):
    truth = make_labels(rng, rng.choice([2, 2, 3]))
    noise = pd.DataFrame(rng.normal(size=(len(truth), rng.integers(1, 7)))).add_prefix("noise")
    return noise.assign(dose=100 * truth), truth


def make_yes_no_survey(rng):
    truth, questions = make_labels(rng, rng.integers(2, 6)), rng.integers(15, 31)
    prototypes = rng.random((truth.max() + 1, questions)) < 0.5
    while pdist(prototypes, "cityblock").min() < 8:
        prototypes = rng.random(prototypes.shape) < 0.5
    answers = prototypes[truth] ^ (rng.random((len(truth), questions)) < rng.uniform(0.05, 0.13))
    return pd.DataFrame(np.where(answers, "Yes", "No")).add_prefix("q"), truth


def make_customers(rng):
    truth = make_labels(rng, rng.integers(3, 5), rng.integers(1_000, 8_000))
    rows, segments = len(truth), rng.permutation(4)[truth]
    table = pd.DataFrame(
        {
            "customer_id": 10_000 + rng.permutation(rows),
            "spend": np.array([40, 400, 1_000, 4_000])[segments] * rng.lognormal(0, 0.35, rows),
            "orders": rng.poisson(np.array([2, 6, 30, 42])[segments]),
            "age": rng.normal(np.array([24, 58, 30, 50])[segments], 5).round(),
            "returns": rng.poisson(0.7, rows),
            "plan": np.array(["free", "basic", "plus", "gold"])[
                np.where(rng.random(rows) < 0.7, segments, rng.integers(4, size=rows))
            ],
            "region": rng.choice(["north", "south", "east", "west"], rows),
        }
    )
    table.loc[rng.random(rows) < 0.03, "age"] = np.nan
    table.loc[rng.choice(rows, rng.integers(1, 8)), "spend"] = 9_999_999
    return table, truth


def make_many_groups(rng):
    columns, k = rng.integers(2, 5), rng.integers(40, 151)
    side = int(np.ceil(k ** (1 / columns)))
    grid_points = np.unravel_index(rng.choice(side**columns, k, replace=False), [side] * columns)
    truth = np.repeat(np.arange(k), rng.integers(12, 30))
    X = rng.uniform(10, 14) * np.transpose(grid_points)[truth] + rng.normal(
        size=(len(truth), columns)
    )
    return pd.DataFrame(X).add_prefix("x"), truth


def make_binned_copies(rng):
    table, truth = make_blobs(rng)
    bin_column = rng.choice([pd.cut, pd.qcut])
    scores = table.apply(bin_column, args=(rng.integers(3, 8),), labels=False) + 1
    return table.join(scores.add_suffix("_score")).assign(total=scores.sum(axis=1)), truth


def make_nested_categories(rng):
    table, truth = make_blobs(rng)
    cities = pd.Series(rng.integers(rng.integers(6, 25), size=len(truth)))
    regions = cities % rng.integers(2, 5)
    return table.assign(city=cities.map("city {}".format), region=regions.map("r{}".format)), truth


def make_correlated_block(rng):
    table, truth = make_blobs(rng)
    shape = len(truth), rng.integers(3, 30)
    block = rng.normal(size=(len(truth), 1)) + rng.normal(0, rng.uniform(0.2, 0.8), shape)
    return table.join(pd.DataFrame(100 + 10 * block).add_prefix("size")), truth


def make_noise_columns(rng):
    table, truth = make_blobs(rng)
    shape = len(truth), int(np.exp(rng.uniform(np.log(10), np.log(400))))
    noise = rng.normal(size=shape) * 10 ** rng.uniform(-1, rng.uniform(-1, 2), shape[1])
    return table.join(pd.DataFrame(noise).add_prefix("noise")), truth


def make_time_series_rows(rng):
    truth, times = make_labels(rng), np.linspace(0, 1, rng.integers(60, 200))
    peaks = (truth[:, None] + 1) / (truth.max() + 2)
    curves = 0.3 + np.exp(-(((times - peaks) / 0.06) ** 2) / 2)
    amplitudes = rng.lognormal(0, rng.uniform(0.2, 0.9), (len(truth), 1))
    return pd.DataFrame(amplitudes * curves * rng.lognormal(0, 0.15, curves.shape)), truth


def make_outliers_in_zero_column(rng):
    row_count = int(np.exp(rng.uniform(np.log(2_000), np.log(150_000))))
    table, truth = make_blobs(rng, make_labels(rng, rng.integers(2, 6), row_count))
    outliers = rng.choice(row_count, rng.integers(15, 60), replace=False)
    table["fraud"], truth[outliers] = 0.0, truth.max() + 1
    table.loc[outliers, "fraud"] = rng.normal(500, rng.uniform(1, 50), len(outliers))
    return table, truth


KINDS = [
    *(
        make_unrelated_flags,
        make_rare_flag,
        make_unrelated_category,
        make_one_hot_columns,
        make_related_category,
    ),
    *(
        make_log_count,
        make_zero_inflated_column,
        make_missing_values,
        make_nearly_empty_column,
        make_mistyped_value,
        make_skewed_amounts,
    ),
    *(
        make_small_outlying_group,
        make_flag_defined_groups,
        make_yes_no_survey,
        make_customers,
        make_many_groups,
    ),
    *(
        make_binned_copies,
        make_nested_categories,
        make_correlated_block,
        make_noise_columns,
        make_time_series_rows,
    ),
    make_outliers_in_zero_column,
]
