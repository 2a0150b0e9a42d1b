"""Steering the clusters with what the user knows: one section for each target.

DATA holds tables (the customer tables) and real/extra.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd

import partita
from harness import build_parser, measure_interleaved, print_header, print_row, run_sections
from partita.tables import resolve_dataset
from partita_core.dataset import decode_columns
from quality_data import load_extra_tables
from steering_bounds import size_bounds
from steering_constraints import known_labels, pairs, time_ratios

CUSTOMER_TABLES = [
    "Mall_Customers.csv",
    "customers.csv",
    "mcdonalds.csv",
    "marketing_campaign.csv",
    "EastWestAirlines.xlsx",
    "rfm.parquet",
    "CC GENERAL.csv",
]


def load_customer_tables(directory):
    """Yield each table's name, and a DataFrame of the columns that `partita fit` would use."""
    for name in CUSTOMER_TABLES:
        table = resolve_dataset(str(directory / "tables" / name)).load()
        yield name, pd.DataFrame(decode_columns(table.X, table.columns))


def fit(X, n_clusters="auto", **options):
    return partita.NeuralClustering(n_clusters, random_state=0, **options).fit(X)


def compute_explained_variance(column, labels):
    """Return the fraction of a column's variance, or of its indicators', between the clusters."""
    values = column.to_frame() if column.dtype.kind == "f" else pd.get_dummies(column, dtype=float)
    means = values.groupby(labels).transform("mean").where(values.notna())
    return float(means.var().sum() / values.var().sum())


def feature_weights(directory):
    """The variance of a column that the clusters explain, by its weight.

    For Recency it is that of the values. For the other tables it is the mean over up to four
    evenly spaced columns, with k = 4, and that of the ranks, since most amounts are skewed.
    """
    weights, tables = (None, 1.5, 2, 3, 5), dict(load_customer_tables(directory))

    def measure(frame, column, k):
        models = (fit(frame, k, feature_weights=w and {column.name: w}) for w in weights)
        return [compute_explained_variance(column, model.labels_) for model in models]

    print_header("Column", "No weight", *map(str, weights[1:]), "Lowest at 3", "Largest decrease")
    for k in ("auto", 3, 4, 5):
        rfm = tables["rfm.parquet"]
        print_row(f"Recency, k = {k}", *measure(rfm, rfm["Recency"], k), "", "")
    for name, frame in tables.items():
        columns = [frame[name] for name in frame.columns[:: -(-frame.shape[1] // 4)]]
        columns = [column.rank() if column.dtype.kind == "f" else column for column in columns]
        fractions = np.array([measure(frame, column, 4) for column in columns])
        lowest, decrease = (
            fractions[:, weights.index(3)].min(),
            abs(np.diff(fractions).min(initial=0)),
        )
        print_row(name, *fractions.mean(axis=0).tolist(), float(lowest), float(decrease))


def sample_weights(directory):
    """With k = 4: the agreement of weights 0 to 4 with repeated rows, and CPU time ratios."""
    print_header(
        "Table", "ARI with repeated rows", "Time: weights 0 to 2", "fractional", "features"
    )
    for name, frame in load_customer_tables(directory):
        rng, model = np.random.default_rng(0), partita.NeuralClustering(4, random_state=0)
        counts = rng.integers(0, 5, len(frame))
        expected = fit(frame.loc[frame.index.repeat(counts)], 4).predict(frame)
        ari = partita.compare_labels(
            "ari", expected, model.fit_predict(frame, sample_weight=counts)
        )
        plain, *seconds = measure_interleaved(
            partial(model.fit, frame),
            partial(model.fit, frame, sample_weight=rng.integers(0, 3, len(frame))),
            partial(model.fit, frame, sample_weight=rng.uniform(0, 2, len(frame))),
            partial(fit, frame, 4, feature_weights={0: 3}),
            rounds=3,
            clock=time.process_time,
        )
        print_row(name, ari, *(value / plain for value in seconds))


def split_periods(frame):
    """Return the first and the last 90% of the rows."""
    return frame[: len(frame) * 9 // 10], frame[len(frame) // 10 :]


def refit(directory):
    """The fraction of a table's last 90% that keeps its ID from a model of the first 90%.

    Each figure is the lowest over a first fit with k = 3, 4, 5, 6 and 8. With k + 1 and k - 1, the
    rows of the one cluster that is split or merged are not counted.
    """
    print_header(
        "Table",
        "Without start",
        "Same k",
        "k not given",
        "k + 1",
        "k - 1",
        "Both k chosen",
        "db + de",
        "ch + de",
    )
    for name, frame in load_customer_tables(directory):
        first, last = split_periods(frame)

        def measure_kept(previous, n_clusters, last=last, **options):
            model, previous_ids = fit(last, n_clusters, **options), previous.predict(last)
            is_kept = model.labels_ == previous_ids
            if n_clusters in ("auto", previous.n_clusters_):
                return is_kept.mean()
            return is_kept[previous_ids != np.bincount(previous_ids[~is_kept]).argmax()].mean()

        results = []
        for k in (3, 4, 5, 6, 8):
            previous = fit(first, k)
            refits = [
                measure_kept(previous, other_k, start=previous)
                for other_k in (k, "auto", k + 1, k - 1)
            ]
            results.append([measure_kept(previous, k), *refits])
        others = [measure_kept(previous := fit(first), "auto", start=previous)]
        for objective in ("db", "ch"):
            options = {"objective": objective, "optimizer": "de", "budget": 2_000}
            others.append(
                measure_kept(previous := fit(first, 4, **options), 4, start=previous, **options)
            )
        print_row(name, *(f"{value:.1%}" for value in [*np.min(results, axis=0), *others]))


def changed_groups(directory):
    """Refits without k after one change to the last 90% of a table, from k = 4 on the first 90%.

    The new group is a copy of 5% of the rows, shrunk to a fifth of their spread, and moved by six
    standard deviations in three numeric columns. A vanished group is a cluster whose rows are
    removed. Columns are removed one at a time, and compared with the IDs from all columns.
    """
    print_header(
        "Table",
        "New group: Jaccard similarity",
        "Other rows kept",
        "Vanished groups named",
        "Kept without a column: mean",
        "Kept with a new column",
    )
    for name, frame in load_customer_tables(directory):
        first, last = split_periods(frame)
        previous, rng = fit(first, 4), np.random.default_rng(0)
        ids = previous.predict(last)
        group, numbers = last.sample(frac=0.05, random_state=0), last.select_dtypes("number")
        group[list(numbers)] = numbers.median() + (group[list(numbers)] - numbers.median()) / 5
        moved = numbers.nunique().nlargest(3).index
        group[moved] += 6 * numbers[moved].std()
        model = fit(pd.concat([last, group]), start=previous)
        is_new, is_member = (
            np.isin(model.labels_, model.new_clusters_),
            np.arange(len(model.labels_)) >= len(last),
        )
        vanished = [fit(last[ids != c], start=previous).vanished_clusters_ == [c] for c in range(4)]
        reduced = [fit(last.drop(columns=column), start=previous) for column in last.columns[:8]]
        extended = fit(last.assign(added=rng.normal(ids % 2)), start=previous)
        print_row(
            name,
            (is_new & is_member).sum() / (is_new | is_member).sum(),
            f"{np.mean(model.labels_[: len(last)] == ids):.1%}",
            f"{sum(vanished)} of 4",
            f"{np.mean([other.labels_ == ids for other in reduced]):.1%}",
            f"{np.mean(extended.labels_ == ids):.1%}",
        )


def alternatives(directory):
    """The best ARI among five alternatives on real/extra, and their time over that of a plain fit.

    The selection was designed on every second table, from the first in alphabetical order.
    """
    rows = []
    for problem in load_extra_tables(directory):
        if not rows:  # Loads the kernels.
            fit(problem.X, problem.k).find_alternatives(problem.X)
        times = [time.perf_counter()]
        model = fit(problem.X, problem.k)
        times.append(time.perf_counter())
        scores = [problem.ari(other.labels_) for other in model.find_alternatives(problem.X)]
        times.append(time.perf_counter())
        rows.append([scores[0], max(scores[:3]), max(scores), len(scores), *np.diff(times)])
    print_header(
        "Tables",
        "Default",
        "Best of 3",
        "Best of 5",
        "Gain",
        "Mean count",
        "Time ratio: total",
        "highest",
    )
    for title, selection in {
        "design": np.s_[::2],
        "held out": np.s_[1::2],
        "all": np.s_[:],
    }.items():
        results = np.array(rows)[selection]
        default, three, five, count, fit_seconds, seconds = results.mean(axis=0).tolist()
        highest_ratio = float((results[:, -1] / results[:, -2]).max())
        print_row(
            f"{len(results)} {title}",
            default,
            three,
            five,
            five - default,
            count,
            seconds / fit_seconds,
            highest_ratio,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_sections(
        build_parser(__doc__),
        [
            feature_weights,
            sample_weights,
            size_bounds,
            known_labels,
            pairs,
            refit,
            changed_groups,
            alternatives,
            time_ratios,
        ],
    )
