"""Agreement of the exported SQL with its model, on rows that neither was fitted to.

    python benchmarks/sql_export.py DATA [--only customers shapes speed]

The model and the statement get two thirds of a table, and DuckDB runs the statement on the rest.
"""

import time
import warnings

import duckdb
import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs, make_circles, make_moons

import partita
from harness import build_parser, print_header, print_row, run_sections

TUNING_TABLES = ("Mall_Customers.csv", "CC GENERAL.csv", "marketing_campaign.csv")
HELD_OUT_TABLES = ("customers.csv", "EastWestAirlines.xlsx", "rfm.parquet", "mcdonalds.csv")
CLUSTER_COUNTS = ("auto", 3, 5, 8)


def read_frame(path):
    if path.suffix == ".xlsx":
        return max(pd.read_excel(path, None, engine="calamine").values(), key=len)
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig")


def measure_export(frame, n_clusters, **settings):
    """Return k, the agreement on the new rows in percent, and the statement's line count."""
    frame = frame.sample(frac=1, random_state=0)
    training, new = frame[: len(frame) * 2 // 3], frame[len(frame) * 2 // 3 :]
    model = partita.NeuralClustering(n_clusters, random_state=0, **settings).fit(training)
    statement = model.export_sql(training, table="new", dialect="duckdb")
    with duckdb.connect() as database:
        database.register("new", new)
        labels = database.sql(statement).df()["cluster"].to_numpy()
    return model.n_clusters_, 100 * np.mean(labels == model.predict(new)), statement.count("\n") + 1


def customers(directory):
    """Percent agreement (k, lines of SQL) on the customer tables."""
    print_header("Table", *(f"k={k}" for k in CLUSTER_COUNTS), "Mean")
    for title, names in (("tuning", TUNING_TABLES), ("held-out", HELD_OUT_TABLES)):
        means = []
        for name in names:
            frame = read_frame(directory / "tables" / name)
            results = [measure_export(frame, k) for k in CLUSTER_COUNTS]
            means.append(np.mean([agreement for _, agreement, _ in results]))
            cells = (f"{agreement:.1f} ({k}, {lines})" for k, agreement, lines in results)
            print_row(name, *cells, f"{means[-1]:.1f}")
        print_row(f"Mean of the {title} tables", *[""] * len(results), f"{np.mean(means):.1f}")


def shapes(directory):
    """Non-convex clusters, without scaling."""
    sets = {
        "moons": (make_moons(1500, noise=0.06, random_state=0)[0], 2),
        "circles": (make_circles(1500, noise=0.05, factor=0.5, random_state=0)[0], 2),
    }
    for name in ("sipu/spiral", "sipu/compound", "fcps/chainlink", "wut/mk2", "wut/smile"):
        path = directory / "suite" / name
        k = int(np.loadtxt(f"{path}.labels0.gz").max())
        sets[name] = np.loadtxt(f"{path}.data.gz"), k
    print_header("Set", "k", "Agreement, %", "Lines")
    for name, (X, k) in sets.items():
        k, agreement, lines = measure_export(pd.DataFrame(X).add_prefix("x"), k, scale="none")
        print_row(name, k, f"{agreement:.1f}", lines)


def speed(directory):
    """Seconds for export_sql, with 8 overlapping clusters."""
    print_header("Rows", "Columns", "Seconds")
    for shape in ((1_000, 16), (100_000, 16), (3_000_000, 16), (20_000, 384)):
        X = make_blobs(*shape, centers=8, cluster_std=6, random_state=0)[0]
        model = partita.NeuralClustering(8, random_state=0).fit(X[:5_000])
        start = time.perf_counter()
        model.export_sql(X)
        print_row(f"{shape[0]:,}", shape[1], time.perf_counter() - start)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_sections(build_parser(__doc__), [customers, shapes, speed])
