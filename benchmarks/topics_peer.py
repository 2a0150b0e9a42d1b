"""Runs BERTopic with its defaults for topics.py, in an environment that need not have Partita.

Usage: topics_peer.py INPUT.parquet OUTPUT.json REPEAT. The input has `text` and `embedding`.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from bertopic import BERTopic


def run_bertopic(texts, embeddings):
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    model = BERTopic()
    labels, _ = model.fit_transform(texts, embeddings)
    seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    topics = [terms for topic, terms in model.get_topics().items() if topic >= 0]
    reassigned = labels
    if -1 in labels:
        reassigned = model.reduce_outliers(
            texts, labels, strategy="embeddings", embeddings=embeddings
        )
    return {
        "labels": list(map(int, labels)),
        "reassigned": list(map(int, reassigned)),
        "keywords": [[term for term, _ in terms if term] for terms in topics],
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
    }


if __name__ == "__main__":
    frame = pd.read_parquet(sys.argv[1])
    inputs = frame["text"].tolist(), np.stack(frame["embedding"])
    run_bertopic(*inputs)  # Compiles UMAP's kernels.
    runs = [run_bertopic(*inputs) for _ in range(int(sys.argv[3]))]
    Path(sys.argv[2]).write_text(json.dumps(runs))
