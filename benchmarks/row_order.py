"""The default method on tables of over 10,000 rows, sampled by content and by position.

    python benchmarks/row_order.py DATA

The tables are magic, and the numeric tables, enlarged to 20,000 rows by resampling with
noise. Each is fitted as it is and shuffled.
"""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import partita
from harness import build_parser, print_header, print_row
from partita_numerics import row_sampling

ROW_COUNT, RELATIVE_NOISE = 20_000, 0.1


def iter_tables(directory):
    table = pd.read_csv(directory / "uci" / "magic.csv")
    yield "magic", table.drop(columns="label").to_numpy(float), table["label"].to_numpy()
    rng = np.random.default_rng(0)
    for path in sorted((directory / "real" / "numeric").glob("*.parquet")):
        table = pd.read_parquet(path).sample(ROW_COUNT, replace=True, random_state=0)
        classes, X = table.pop("label").to_numpy(), table.to_numpy(float)
        yield path.stem, X + RELATIVE_NOISE * np.nanstd(X, 0) * rng.normal(size=X.shape), classes


def fit_twice(X, classes):
    """Return the mean ARI of two orders of the rows, the ARI between them, and the CPU seconds."""
    order, start_time = np.random.default_rng(1).permutation(len(X)), time.process_time()
    model = partita.NeuralClustering(len(set(classes)), random_state=0)
    first, second = model.fit_predict(X)[order], model.fit_predict(X[order])
    seconds = (time.process_time() - start_time) / 2
    ari = np.mean([adjusted_rand_score(classes[order], labels) for labels in (first, second)])
    return float(ari), adjusted_rand_score(first, second), seconds


def main():
    warnings.simplefilter("ignore")
    tables = list(iter_tables(build_parser(__doc__).parse_args().data))
    fit_twice(*tables[0][1:])  # Loads the kernels.
    measures = ("ARI", "agreement", "CPU s")
    print_header(
        "Table", *(f"By {kind}: {name}" for kind in ("content", "position") for name in measures)
    )
    results = []
    for name, X, classes in tables:
        results.append([])
        for limit in (10_000, np.inf):
            row_sampling._MAX_POSITIONAL_ROWS = limit
            results[-1] += fit_twice(X, classes)
        print_row(name, *results[-1])
    print_row("Mean", *np.mean(results, axis=0))


if __name__ == "__main__":
    main()
