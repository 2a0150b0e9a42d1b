import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_score

from partita.fitting.single_run import make_method, scale_table
from partita.tables.frames import to_table
from partita_plugins.default.text_levels import TextLevelScorer
from partita_plugins.geometry.embedding import compute_neighbor_pairs
from partita_plugins.geometry.sample import get_sample
from support.texts import make_texts
from support.topics import make_topic_table

TABLE, TOPICS = make_topic_table()
TEXTS, TEXT_TOPICS = make_texts()


@pytest.mark.parametrize(
    ("frame", "topics", "offset"),
    [(TABLE, TOPICS, 0), (pd.DataFrame({"text": TEXTS}), TEXT_TOPICS, 1)],
    ids=["embeddings", "sparse terms"],
)
def test_the_score_is_the_silhouette_times_the_modularity_of_eight_steps(frame, topics, offset):
    sample = get_sample(scale_table(make_method(), to_table(frame)).view)
    labels = topics[sample.indices]
    cluster_count = topics.max() + 2
    labels[:10] = cluster_count - 1  # A cluster that random walks leave.
    pairs = sample.shared(compute_neighbor_pairs).toarray().astype(float)
    degrees = pairs.sum(axis=1)
    walks = degrees[:, None] * np.linalg.matrix_power(pairs / degrees[:, None], 8)
    modularity = (walks - np.outer(degrees, degrees))[labels[:, None] == labels].sum()

    score = TextLevelScorer(sample, np.arange(len(sample))).score_labels(labels, cluster_count)

    silhouette = silhouette_score(sample.rows, labels, metric="sqeuclidean")
    assert score == pytest.approx((offset + silhouette) * modularity, rel=1e-4)


def test_only_a_sole_column_with_texts_gets_the_criterion():
    frames = TABLE, TABLE[["text"]], TABLE[["embedding"]], TABLE.assign(x=np.sin(np.arange(160)))
    views = [scale_table(make_method(), to_table(frame)).view for frame in frames]
    assert [view.feature_info.is_text for view in views] == [True, True, False, False]
