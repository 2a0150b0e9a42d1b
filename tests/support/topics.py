"""Texts on four topics, which form two pairs."""

import numpy as np
import pandas as pd

TOPIC_WORDS = [
    ["apple", "pear", "plum", "cherry", "grape"],
    ["carrot", "onion", "leek", "turnip", "radish"],
    ["violin", "cello", "viola", "harp", "guitar"],
    ["flute", "oboe", "trumpet", "horn", "tuba"],
]
PAIR_WORDS = [["market", "fresh", "harvest"], ["concert", "loud", "orchestra"]]
STOP_WORDS = ["der", "die", "und"]


def make_topic_table(rows_per_topic=40, width=64):
    """Return a table with the columns text and embedding, and each row's topic."""
    rng, topics = np.random.default_rng(0), np.repeat(np.arange(4), rows_per_topic)
    texts = [
        " ".join(
            [
                *rng.choice(STOP_WORDS, 2, replace=False),
                *rng.choice(TOPIC_WORDS[topic], 4, replace=False),
                rng.choice(PAIR_WORDS[topic // 2]),
            ]
        )
        for topic in topics
    ]
    centers = rng.normal(size=(4, width)) + 3 * rng.normal(size=(2, width)).repeat(2, axis=0)
    embeddings = centers[topics] + 0.5 * rng.normal(size=(len(topics), width))
    return pd.DataFrame({"text": texts, "embedding": list(embeddings)}), topics
