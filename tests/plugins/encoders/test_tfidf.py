import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score

import partita
from partita_plugins.encoders import Tfidf
from support.tables import load_table
from support.texts import make_texts


def test_weights_equal_those_of_scikit_learn():
    texts, _ = make_texts()
    encoder, reference = Tfidf(prefix_length=0), TfidfVectorizer(min_df=5, stop_words="english")
    state = encoder.fit(texts[:100])
    weights = encoder.transform(state, texts)
    expected = reference.fit(texts[:100]).transform(texts)
    assert encoder.get_feature_names(state) == list(reference.get_feature_names_out())
    np.testing.assert_allclose(weights.toarray(), expected.toarray(), atol=1e-6)


def test_a_prefix_relates_forms_that_are_each_rare():
    texts = ["printer", "printers", "printing", "printed", "prints", "parcel"]
    assert Tfidf().fit(texts)["terms"].tolist() == ["prin*"]


def test_max_terms_keeps_the_most_frequent():
    texts = ["apple pear plum"] * 5 + ["plum pear", "plum"]
    assert Tfidf(max_terms=2, prefix_length=0).fit(texts)["terms"].tolist() == ["pear", "plum"]


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, lambda t: pd.DataFrame({"a": t})])
def test_texts_are_clustered_and_predicted(convert):
    texts, topics = make_texts()
    model = partita.NeuralClustering().fit(convert(texts))
    assert adjusted_rand_score(topics, model.labels_) == 1
    model.save("model.partita")
    loaded = partita.load("model.partita")
    np.testing.assert_array_equal(loaded.predict(texts), model.labels_)
    assert loaded.predict(["The INK and the toner!"]) == model.labels_[topics == 0][0]


@pytest.mark.parametrize("words_per_topic", [3, 8, 14, 40])
@pytest.mark.parametrize(("first_letter", "separator"), [("а", " "), ("क", " "), ("一", "")])
def test_other_scripts_and_small_vocabularies(first_letter, separator, words_per_topic):
    rng, topics = np.random.default_rng(0), np.arange(180) % 3
    letters = rng.integers(20 if separator else 2_000, size=(3, words_per_topic, 3))
    words = np.array(
        [["".join(map(chr, w)) for w in topic] for topic in letters + ord(first_letter)]
    )
    texts = [separator.join(rng.choice(words[topic], 8)) for topic in topics]
    assert adjusted_rand_score(topics, partita.NeuralClustering(3).fit(texts).labels_) > 0.95


def test_missing_and_unknown_texts_share_a_cluster():
    texts, topics = make_texts()
    model = partita.NeuralClustering(3).fit([None, "", " ", "?!", "zzz", *texts])
    assert len({*model.labels_[:5], *model.predict(["", None, "123"])}) == 1
    assert adjusted_rand_score(topics, model.labels_[5:]) == 1


def test_too_few_texts_raise():
    with pytest.raises(partita.InputError, match=r"No term occurs in 5 or more .* sentence"):
        partita.NeuralClustering(2).fit(["it jams all day long", "my parcel came very late"] * 2)


def test_a_model_stores_no_rare_term():
    texts, _ = make_texts()
    texts[:4] = [f"{text} zebulon" for text in texts[:4]]
    partita.NeuralClustering(3).fit(texts, sample_weight=np.full(len(texts), 5)).save("m.partita")
    with zipfile.ZipFile("m.partita") as archive:
        content = b"".join(map(archive.read, archive.namelist())).replace(b"\0", b"")
    assert b"toner" in content and b"zebu" not in content


def test_text_is_a_feature_only_if_it_is_named_or_alone():
    texts, topics = make_texts()
    table = pd.DataFrame({"id": range(len(texts)), "review": texts, "stars": topics / 2})
    table["level"] = np.take(
        ["I neither agree nor disagree", "I agree with that fully"], topics % 2
    )
    table.to_csv("table.csv", index=False)
    default = load_table("table.csv")
    assert "review" in default.excluded_columns
    assert "name it in --columns" in "".join(default.notes)
    named = load_table("table.csv", columns=["review", "stars", "level"])
    assert [column.is_encoded for column in named.columns] == [True, False, False]
    assert sparse.issparse(load_table("table.csv", drop=["stars", "level"]).X)


def test_the_command_line_labels_a_file_of_sentences(command):
    texts, topics = make_texts()
    Path("texts.txt").write_text("\n".join(texts))
    command("fit", "texts.txt", "--no-track", "--save", "model.partita")
    command("predict", "model.partita", "texts.txt", "--out", "labeled.csv")
    labeled = pd.read_csv("labeled.csv")
    assert labeled.iloc[:, 0].tolist() == texts
    assert adjusted_rand_score(topics, labeled.cluster) == 1
