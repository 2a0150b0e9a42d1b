import json
import zipfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

import partita
from partita import InputError, NeuralClustering
from support.topics import PAIR_WORDS, STOP_WORDS, TOPIC_WORDS, make_topic_table

pytestmark = pytest.mark.filterwarnings("ignore::partita.ClusteringWarning")
TABLE, TOPICS = make_topic_table()


class Hashed(partita.Encoder):
    takes = "text"

    def transform(self, state, values):
        return HashingVectorizer(n_features=512, alternate_sign=False).transform(values)


def fit(frame=TABLE, n_clusters=4, sample_weight=None, **settings):
    model = NeuralClustering(n_clusters, random_state=0, **settings)
    return model.fit(frame, sample_weight=sample_weight)


def assert_keywords_describe_labels(model, texts):
    """Each keyword is at least twice as frequent in its cluster as in the other rows."""
    keywords = model.get_keywords()
    assert list(keywords) == model.cluster_ids_.tolist()
    assert any(keywords.values())
    for cluster, terms in keywords.items():
        is_member = model.labels_ == cluster
        for term in terms:
            has_term = np.array([term in text.split() for text in texts])
            assert has_term[is_member].mean() >= 2 * has_term[~is_member].mean()
            assert has_term[is_member].any()


def read_model_text(model):
    model.save("model.partita")
    with zipfile.ZipFile("model.partita") as archive:
        return archive.read("model.json").decode()


@pytest.mark.parametrize("form", ["tfidf", "own", "vector", "columns"])
@pytest.mark.filterwarnings("error::partita.ColumnWarning")
def test_each_cluster_gets_the_words_of_its_topic(form):
    columns = pd.DataFrame(np.stack(TABLE["embedding"])).add_prefix("x").assign(text=TABLE["text"])
    frame = {"vector": TABLE, "columns": columns}.get(form, TABLE[["text"]])
    model = fit(frame, encoders={"text": Hashed()} if form == "own" else None)

    keywords, explanation = model.get_keywords(5), model.explain(frame, resamples=0)

    for topic, words in enumerate(TOPIC_WORDS):
        cluster = Counter(model.labels_[topic == TOPICS]).most_common(1)[0][0]
        assert sorted(keywords[cluster]) == sorted(words)
        texts = explanation.clusters[cluster].topic.representative_texts
        assert len(set(texts) & set(TABLE["text"][topic == TOPICS])) == 3
        assert texts[0] in str(explanation)
    assert "Rule" not in str(explanation)


def test_stop_words_of_another_language_are_no_keywords():
    terms = [term for terms in fit().get_keywords(100).values() for term in terms]
    assert len(terms) > 20
    assert set(terms).isdisjoint(STOP_WORDS)


@pytest.mark.parametrize("n_clusters", [4, "auto"])
def test_a_loaded_model_has_the_keywords_of_each_level(n_clusters):
    model = fit(n_clusters=n_clusters)
    model.save("model.partita")
    loaded = partita.load("model.partita")

    assert loaded.get_keywords() == model.get_keywords()
    assert loaded.topic_levels_ == [2, 4]
    for pair, words in enumerate(PAIR_WORDS):
        clusters = tuple(np.unique(model.labels_[pair == TOPICS // 2]).tolist())
        assert set(words) < set(loaded.get_keywords(20, level=2)[clusters])
    assert [topic.size for topic in loaded.explain(TABLE, resamples=0).coarser_levels[2]] == [
        80,
        80,
    ]


def test_the_text_beside_an_embedding_is_not_needed_after_the_fit():
    model, embeddings = fit(), TABLE[["embedding"]]
    np.testing.assert_array_equal(model.predict(embeddings), model.labels_)
    topic = model.explain(embeddings, resamples=0).clusters[0].topic
    assert (topic.keywords, topic.representative_texts) == (model.get_keywords()[0], [])


def test_a_few_new_texts_are_explained_by_the_stored_keywords():
    model = fit(TABLE["text"].tolist())
    new = TABLE["text"][model.labels_ == 3][:1]
    (cluster,) = model.explain(new, resamples=0).clusters
    assert cluster.topic.keywords == model.get_keywords()[3]
    assert cluster.topic.representative_texts == new.tolist()


def test_texts_without_a_shared_term_give_empty_lists():
    texts = [f"a{i} b{i} c{i} d{i}" for i in range(len(TABLE))]
    assert fit(TABLE.assign(text=texts)).get_keywords() == {0: [], 1: [], 2: [], 3: []}


def test_of_several_columns_beside_an_embedding_the_longest_is_the_text():
    authors = [f"Ann Smith{i}" for i in range(len(TABLE))]
    with pytest.warns(partita.ColumnWarning, match="author"):
        model = fit(TABLE.assign(author=authors)[["author", "text", "embedding"]])
    assert model.get_keywords() == fit().get_keywords()


def test_the_order_of_rows_and_missing_texts_do_not_change_the_keywords():
    extra = TABLE[::8].assign(text=[None, ""] * 10, embedding=TABLE["embedding"][::8] + 0.01)
    shuffled = pd.concat([TABLE, extra]).sample(frac=1, random_state=0)
    assert sorted(fit(shuffled).get_keywords().values()) == sorted(fit().get_keywords().values())


def test_weights_count_in_the_ranking():
    weights = np.where(TABLE["text"].str.contains("plum"), 1, 4)
    model = fit(sample_weight=weights)
    assert model.get_keywords(5)[model.labels_[0]][-1] == "plum"


def test_alternatives_pareto_members_and_refits_have_their_own_keywords():
    model = fit(n_clusters=2)
    alternatives = model.find_alternatives(TABLE, 3, n_clusters=range(3, 5))
    front = fit(n_clusters=6, objective=["db", "ch"], optimizer="nsga2", budget=400, start="random")
    members = [front.select(row) for row in range(len(front.front_))]
    renamed = TABLE.assign(text=TABLE["text"].str.replace("market", "bazaar"))

    assert len(alternatives) == 3
    assert len({str(member.get_keywords()) for member in members}) > 1
    for other in (*alternatives, *members):
        assert_keywords_describe_labels(other, TABLE["text"])
    assert_keywords_describe_labels(fit(renamed, 2, start=model), renamed["text"])


@pytest.mark.parametrize("copies", ["four_texts", "duplicates", "weight", "zero_weights"])
def test_a_term_of_fewer_than_five_texts_is_not_stored(copies):
    frame, weights = TABLE.copy(), np.ones(len(TABLE), int)
    frame.loc[:4, "text"] += " frequent"
    frame.loc[: {"four_texts": 3, "zero_weights": 8}.get(copies, 0), "text"] += " secret"
    if copies == "duplicates":
        frame, weights = pd.concat([frame, *[frame[:1]] * 9]), None
    elif copies == "weight":
        weights[0] = 10
    elif copies == "zero_weights":
        frame.loc[9:13, "text"] += " frequent"
        weights[4:9] = 0

    stored = read_model_text(fit(frame, sample_weight=weights))

    assert "frequent" in stored
    assert "secret" not in stored
    assert not any(text in stored for text in frame["text"])


def test_a_cluster_of_fewer_than_five_rows_has_no_keywords():
    outliers = TABLE[:3].assign(embedding=[np.full(64, 50.0 + i) for i in range(3)])
    model = fit(pd.concat([TABLE, outliers]), 5, objective="ch", min_cluster_size=1, budget=1)
    assert np.count_nonzero(model.labels_ == model.labels_[-1]) == 3
    assert model.get_keywords()[model.labels_[-1]] == []


@pytest.mark.filterwarnings("ignore::partita.ColumnWarning")
def test_a_model_without_texts_has_no_keywords():
    beside_numbers = pd.DataFrame({"x": TOPICS + np.linspace(0, 0.1, 160), "text": TABLE["text"]})
    for frame in (TABLE[["embedding"]], beside_numbers):
        with pytest.raises(InputError, match="no text column"):
            (model := fit(frame)).get_keywords()
        assert "apple" not in read_model_text(model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"count": 0}, "count"), ({"level": "2"}, "level"), ({"level": 5}, "exceeds the model's 4")],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        fit().get_keywords(**arguments)


def test_a_model_file_with_an_invalid_tree_is_rejected():
    manifest = json.loads(read_model_text(fit()))
    manifest["topics"][1][0] = [0, 0]
    with zipfile.ZipFile("model.partita") as source, zipfile.ZipFile("bad.partita", "w") as target:
        for name in source.namelist():
            target.writestr(
                name, json.dumps(manifest) if name == "model.json" else source.read(name)
            )
    with pytest.raises(InputError, match="invalid topics"):
        partita.load("bad.partita")
