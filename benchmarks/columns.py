"""Tables with units, tags, locations, dates, hours or vectors: how many are right, and speed.

    python benchmarks/columns.py DATA [--only cases draws speed]

A table is right at an ARI of 0.9, if each true group shares 70% of its union with one cluster.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from harness import build_parser, measure_interleaved, print_header, print_row, run_sections
from partita import ColumnWarning, NeuralClustering
from partita.tables.encoder_settings import create_encoder_settings, resolve_encoders
from partita.tables.frames import to_table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.column_cases import GENERATORS, get_encoders
from support.nuisances import is_recovered

CASES = ["currency_codes", "cyclic_hour", "embedding_cells", "event_dates"]
CASES += ["longitude_across_180", "multi_valued_tags", "units_in_cells"]
HELD_OUT_SEEDS = range(1_000, 1_020)  # Development used seeds below 100.
ROW_COUNT = 1_000_000


def check_recovery(table, truth):
    """Return whether the fit is right with k given, and with k chosen."""
    models = (
        NeuralClustering(k, encoders=get_encoders(table), random_state=0)
        for k in (len(set(truth)), "auto")
    )
    return np.array([is_recovered(truth, model.fit_predict(table)) for model in models], int)


def cases(directory):
    """The tables after public bug reports. 1 is right."""
    print_header("Table", "k given", "k chosen")
    for name in CASES:
        table = pd.read_parquet(directory / "cases" / f"{name}.parquet")
        print_row(name, *check_recovery(table, table.pop("truth")))


def draws(directory):
    """Generated tables with other sizes, k and columns: how many are right."""
    print_header("Generator", "Draws", "k given", "k chosen")
    for generator in GENERATORS:
        tables = (generator(np.random.default_rng(seed)) for seed in HELD_OUT_SEEDS)
        counts = sum(check_recovery(*table) for table in tables)
        print_row(generator.__name__, len(HELD_OUT_SEEDS), *counts)


def make_large_columns():
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(3e8, size=ROW_COUNT), "s")
    tags = ["tag" + pd.Series(rng.integers(40, size=ROW_COUNT)).astype(str) for _ in range(4)]
    latitudes, longitudes = rng.normal([-17, 178], 2, (ROW_COUNT, 2)).T
    return {
        "unit": {"mass": pd.Series(rng.uniform(40, 9e3, ROW_COUNT).round(2)).astype(str) + " kg"},
        "multilabel, 4 of 40 tags": {"tags": tags[0].str.cat(tags[1:], "|")},
        "geographic": {"latitude": latitudes, "longitude": longitudes},
        "datetime, typed": {"time": times},
        "datetime, text": {"time": times.strftime("%d/%m/%Y %H:%M:%S")},
        "cyclic": {"hour": rng.uniform(0, 24, ROW_COUNT)},
    }


def speed(directory):
    """CPU seconds to read a million rows of a DataFrame: parse, fit the encoder, and encode."""
    print_header("Column", "Seconds")
    for title, columns in make_large_columns().items():
        table = pd.DataFrame(columns)

        def read_table(table=table):
            to_table(table, encoders=create_encoder_settings(resolve_encoders(get_encoders(table))))

        print_row(title, *measure_interleaved(read_table, rounds=2, clock=time.process_time))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ColumnWarning)
    run_sections(build_parser(__doc__), [cases, draws, speed])
