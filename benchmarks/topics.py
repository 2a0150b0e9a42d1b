"""Topics beside BERTopic on the same embeddings, and the cost of keywords.

python benchmarks/topics.py DATA --peer-python PYTHON --cache DIRECTORY [--only SECTION]

PYTHON is an interpreter with BERTopic and PyArrow. The directory keeps the embeddings, as NAME.npy,
and BERTopic's results, as NAME.json. Delete the latter to run BERTopic again.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import adjusted_rand_score

import partita
from harness import build_parser, measure_seconds, print_header, print_row, run_sections
from partita.fitting.single_run import execute_run, make_method, scale_table
from partita.tables.frames import to_table
from partita.topics.keywords import attach_topics
from partita_core.terms import split_terms

NAMES = ("stackoverflow", "agnews", "googlenews")
PEER_RUNS = 3  # BERTopic's defaults set no seed.

parser = build_parser(__doc__)
parser.add_argument("--peer-python", default=sys.executable)
parser.add_argument("--cache", type=Path, required=True)


def load_texts(directory, name):
    """Return a table with `text` and its all-MiniLM-L6-v2 `embedding`, and the classes."""
    frame = pd.read_parquet(directory / "texts" / f"{name}.parquet")
    if not (path := parser.parse_known_args()[0].cache / f"{name}.npy").exists():
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, model.encode(frame["text"].tolist()))
    return frame[["text"]].assign(embedding=list(np.load(path))), frame["label"].to_numpy()


def load_peer_runs(frame, name):
    arguments = parser.parse_known_args()[0]
    if not (path := arguments.cache / f"{name}.json").exists():
        with tempfile.TemporaryDirectory() as directory:
            frame.to_parquet(source := Path(directory, "input.parquet"))
            script = Path(__file__).with_name("topics_peer.py")
            subprocess.run(
                [arguments.peer_python, script, source, path, str(PEER_RUNS)], check=True
            )
    return json.loads(path.read_text())


def compute_npmi(texts, keyword_lists):
    """Return the mean over topics of the mean NPMI of keyword pairs, by co-occurrence in a text.

    A pair that never co-occurs counts as -1. A text has the tokens of both methods' tokenizers.
    """

    def split_both_ways(text):
        peer_text = re.sub(r"[^a-z0-9 ]", "", re.sub(r"[\n\t]", " ", text.lower()))
        return peer_text.split() + split_terms(text)

    vectorizer = CountVectorizer(analyzer=split_both_ways, binary=True)
    occurrences, means = vectorizer.fit_transform(texts).tocsc(), []
    for terms in (terms for terms in keyword_lists if len(terms) > 1):
        columns = occurrences[:, [vectorizer.vocabulary_[term] for term in terms]]
        joint = (columns.T @ columns).toarray() / len(texts)
        i, j = np.triu_indices(len(terms), 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            npmi = np.log(joint[i, j] / joint[i, i] / joint[j, j]) / -np.log(joint[i, j])
        means.append(np.where(joint[i, j] > 0, npmi, -1).mean())
    return float(np.mean(means))


def fit_topics(frame):
    return partita.NeuralClustering(random_state=0).fit(frame)


def score_peer_run(run, texts, classes):
    labels = np.array(run["labels"])
    singletons = np.where(labels < 0, len(labels) + np.arange(len(labels)), labels)
    return (
        labels.max() + 1,
        adjusted_rand_score(classes, singletons),
        adjusted_rand_score(classes, run["reassigned"]),
        compute_npmi(texts, run["keywords"]),
        np.mean(list(map(len, run["keywords"]))),
        run["seconds"],
        run["cpu_seconds"],
    )


def bertopic(directory):
    """k is not given. BERTopic: the mean of three warm runs, with its outliers as singletons."""
    titles = "k", "ARI", "ARI, outliers reassigned", "NPMI", "Keywords", "Seconds", "CPU seconds"
    print_header("Texts", "Method", *titles)
    results = {"Partita": [], "BERTopic": []}
    for name in NAMES:
        frame, classes = load_texts(directory, name)
        runs = [score_peer_run(run, frame["text"], classes) for run in load_peer_runs(frame, name)]
        results["BERTopic"].append(np.mean(runs, axis=0).tolist())
        fit_topics(frame)  # Loads the kernels.
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        keywords = (model := fit_topics(frame)).get_keywords().values()
        times = time.perf_counter() - wall_start, time.process_time() - cpu_start
        ari = adjusted_rand_score(classes, model.labels_)
        coherence = compute_npmi(frame["text"], keywords), np.mean(list(map(len, keywords)))
        results["Partita"].append([model.n_clusters_, ari, ari, *coherence, *times])
        for method, rows in results.items():
            print_row(name, method, *rows[-1])
    for method, rows in results.items():
        print_row("Mean", method, *np.mean(rows, axis=0).tolist())


def cluster_count(directory):
    """k and ARI with the criterion for texts, the general one on the embeddings, and `tfidf`."""
    print_header("Texts", "Classes", "k", "ARI", "General: k", "ARI", "`tfidf`: k", "ARI")
    for name in NAMES:
        frame, classes = load_texts(directory, name)
        cells = []
        for model in map(fit_topics, (frame, frame[["embedding"]], frame[["text"]])):
            cells += model.n_clusters_, adjusted_rand_score(classes, model.labels_)
        print_row(name, len(set(classes)), *cells)


def keyword_time(directory):
    """The keywords of 20 clusters in 200,000 texts, each of which joins two titles of one class."""
    frame, rng = (
        pd.read_parquet(directory / "texts/stackoverflow.parquet"),
        np.random.default_rng(0),
    )
    groups = [rng.choice(texts, (10_000, 2)) for _, texts in frame.groupby("label")["text"]]
    table = to_table(pd.DataFrame({"text": list(map(" ".join, np.vstack(groups)))}))
    scaled = scale_table(method := make_method(), table)
    texts, table.texts = table.texts, None
    fit, table.texts = execute_run(method, scaled, 20, 0).fit, texts
    print_header("First model, with tokenization (s)", "Each further model (s)")
    attach = partial(attach_topics, fit, scaled)
    print_row(measure_seconds(attach, repeat=1), measure_seconds(attach))


if __name__ == "__main__":
    warnings.simplefilter("ignore", partita.ClusteringWarning)
    run_sections(parser, [bertopic, cluster_count, keyword_time])
