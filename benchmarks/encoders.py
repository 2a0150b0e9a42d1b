"""The quality and the speed of clustering a column of vectors."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import partita
from harness import build_parser, measure_seconds, run_sections
from partita.tables import resolve_dataset
from partita.tables.frames import to_table

DRAW_COUNT = 10


def make_vectors(rng, row_count, width, k):
    """Return unit-variance vectors around k centers that are about 10 apart, and their classes."""
    classes = rng.integers(k, size=row_count)
    centers = np.linalg.qr(rng.standard_normal((width, k)))[0].T * 7
    return (centers[classes] + rng.standard_normal((row_count, width))).astype("f4"), classes


def is_right(table, classes):
    """Return whether the ARI is at least 0.9 with k given, and with k selected."""
    models = (partita.NeuralClustering(k, random_state=0) for k in (len(set(classes)), "auto"))
    return all(adjusted_rand_score(classes, model.fit_predict(table)) >= 0.9 for model in models)


def quality(directory):
    """Draws of 500 rows with an ARI of at least 0.9, both with k given and with k selected."""
    table = pd.read_parquet(directory / "cases" / "embedding_cells.parquet")
    print(f"\nembedding_cells: {is_right(table.drop(columns='truth'), table['truth'])}\n")
    print("| Width | Clusters in the vectors | Clusters in two other columns |\n|---|---|---|")
    for width in (8, 64, 384):
        counts = np.zeros(2, int)
        for seed in range(DRAW_COUNT):
            rng = np.random.default_rng([seed, width])
            vectors, classes = make_vectors(rng, 500, width, k := rng.integers(2, 6))
            signal = pd.DataFrame({"length": rng.poisson(80, 500), "v": list(vectors)})
            angles = 2 * np.pi * classes / k
            points = 8 * np.c_[np.cos(angles), np.sin(angles)] + rng.standard_normal((500, 2))
            noise = pd.DataFrame(points, columns=["x", "y"])
            noise["v"] = list(rng.standard_normal((500, width)))
            counts += [is_right(signal, classes), is_right(noise, classes)]
        print(f"| {width} | {counts[0]} of {DRAW_COUNT} | {counts[1]} of {DRAW_COUNT} |")


def speed(_):
    """Seconds for 100,000 vectors of 384 float32 numbers, with k = 8."""
    vectors, _ = make_vectors(np.random.default_rng(0), 100_000, 384, 8)
    frame, model = pd.DataFrame({"v": list(vectors)}), partita.NeuralClustering(8, random_state=0)
    model.fit(frame[:5_000])
    with tempfile.TemporaryDirectory() as directory:
        frame.to_parquet(path := Path(directory, "vectors.parquet"))
        steps = {
            "Read a DataFrame": lambda: to_table(frame),
            "Read Parquet": resolve_dataset(str(path)).load,
            "Fit the matrix": lambda: model.fit(vectors),
            "Fit the column": lambda: model.fit(frame),
        }
        print("\n| Step | Seconds |\n|---|---|")
        for title, step in steps.items():
            print(f"| {title} | {measure_seconds(step):.2f} |")


if __name__ == "__main__":
    run_sections(build_parser(__doc__), [quality, speed])
