"""Small tables with a column that needs an encoder."""

import numpy as np
import pandas as pd

TOPICS = [
    ["goal", "match", "league", "coach", "striker", "referee"],
    ["stock", "market", "bond", "profit", "investor", "dividend"],
    ["planet", "orbit", "galaxy", "comet", "telescope", "nebula"],
]


def make_vectors(width=64, row_count=240, seed=0, separation=1.0):
    """Return float32 vectors around three centers, and their classes."""
    rng = np.random.default_rng(seed)
    classes = np.arange(row_count) % 3
    centers = separation * rng.standard_normal((3, width)) * max(1, 12 / np.sqrt(width))
    return (centers[classes] + rng.standard_normal((row_count, width))).astype("f4"), classes


def make_vector_frame(width=64, row_count=240, seed=0):
    """Return a frame of clustered vectors and an unrelated number, and the classes."""
    vectors, classes = make_vectors(width, row_count, seed)
    noise = np.random.default_rng(seed + 1).normal(80, 10, row_count)
    return pd.DataFrame({"length": noise, "embedding": list(vectors)}), classes


def make_texts(row_count=150):
    """Return texts on three topics, of which the first has a unique word, and their classes."""
    rng, classes = np.random.default_rng(0), np.arange(row_count) % 3
    texts = [" ".join(rng.choice(TOPICS[topic], 8)) for topic in classes]
    return [f"{texts[0]} zebulon", *texts[1:]], classes
