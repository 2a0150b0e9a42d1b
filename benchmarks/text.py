"""Raw text: the encoders `tfidf` and `sentence` against k-means, and the memory of `tfidf`."""

import contextlib
import multiprocessing
import string
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score

import partita
from harness import build_parser, get_peak_megabytes, print_header, print_row, run_sections
from partita.cli import main
from partita_plugins.encoders import Sentence, Tfidf

SETS = ["agnews", "stackoverflow", "googlenews"]
SEEDS = range(3)
LARGE_ROW_COUNT, TOPIC_COUNT = 200_000, 20


def encode_texts(encoder, texts):
    return encoder.transform(encoder.fit(texts), texts)


def compare_with_kmeans(data, spec, vectorizers):
    """Print the mean ARI over seeds, with k given. k-means has ten initializations."""
    print_header("Set", "k", "Partita", *(f"k-means, {name}" for name in vectorizers), "Lead")
    results = []
    for name in SETS:
        table = pd.read_parquet(data / "texts" / f"{name}.parquet")
        k, options = table.label.nunique(), {"encoders": {"text": spec}}
        fits = [(partita.NeuralClustering(k, **options), table[["text"]])]
        fits += [(KMeans(k, n_init=10), f(table.text.to_numpy())) for f in vectorizers.values()]
        scores = np.zeros(len(fits))
        for index, (model, X) in enumerate(fits):
            for seed in SEEDS:
                labels = model.set_params(random_state=seed).fit(X).labels_
                scores[index] += adjusted_rand_score(table.label, labels) / len(SEEDS)
        results.append([*scores, scores[0] - scores[1:].max()])
        print_row(name, k, *results[-1])
    print_row("Mean", "", *np.mean(results, axis=0))


def tfidf(data):
    """The lead is over each set's best k-means. googlenews had no part in choosing the recipe."""
    vectorizers = {
        "TfidfVectorizer": TfidfVectorizer().fit_transform,
        "without stop and rare words": TfidfVectorizer(
            stop_words="english", min_df=2
        ).fit_transform,
        "the encoder's matrix": lambda texts: encode_texts(Tfidf(), texts),
    }
    compare_with_kmeans(data, "tfidf", vectorizers)


def sentence(data):
    """all-MiniLM-L6-v2."""
    compare_with_kmeans(
        data, "sentence", {"same embeddings": lambda t: encode_texts(Sentence(), t)}
    )


def make_large_table():
    """Return texts of 6 to 19 words of 100,000, a third of them typical of the text's topic."""
    rng = np.random.default_rng(0)
    letters = rng.choice(list(string.ascii_lowercase), (100_000, 9))
    words = np.array(["".join(row[: rng.integers(4, 10)]) for row in letters], object)
    topics = rng.integers(TOPIC_COUNT, size=LARGE_ROW_COUNT)
    frequencies = 1 / np.arange(3, len(words) + 3)
    ranks = rng.choice(len(words), (len(topics), 19), p=frequencies / frequencies.sum())
    ranks[:, ::3] = (ranks[:, ::3] + 4_000 * (1 + topics[:, None])) % len(words)
    texts = [" ".join(row[: rng.integers(6, 20)]) for row in words[ranks]]
    numbers = rng.normal(size=(len(topics), 2)) + np.c_[topics % 4, topics // 4]
    return pd.DataFrame({"text": texts, "x": numbers[:, 0], "y": numbers[:, 1]})


def run_python(columns):
    table = pd.read_csv("texts.csv", usecols=columns)
    model = partita.NeuralClustering(encoders={"text": "tfidf"}).fit(table)
    str(model.explain(table))
    assert (model.predict(table) == model.labels_).all()


def run_commands(columns):
    fit = ["fit", "texts.csv", "--columns", ",".join(columns), "--save", "model.partita"]
    for arguments in (fit, ["predict", "model.partita", "texts.csv", "--out", "labeled.csv"]):
        sys.argv[1:] = arguments
        try:
            main()
        except SystemExit as exit_request:
            assert not exit_request.code


def measure_run(function, columns):
    start = time.perf_counter()
    with Path("stdout.txt").open("w") as output, contextlib.redirect_stdout(output):
        function(columns)
    return time.perf_counter() - start, get_peak_megabytes()


def memory(data):
    """200,000 generated texts with k not given: fit, summary and predict in one process."""
    print_header("Interface", "Columns", "Seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        make_large_table().to_csv("texts.csv", index=False)
        for name, function in {"Python": run_python, "Command line": run_commands}.items():
            for columns in (["text"], ["text", "x", "y"]):
                with multiprocessing.get_context("spawn").Pool(1) as process:
                    measurements = process.apply(measure_run, (function, columns))
                print_row(name, ", ".join(columns), *measurements)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_sections(build_parser(__doc__), [tfidf, memory], optional=[sentence])
