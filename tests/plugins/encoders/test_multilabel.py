"""The `multilabel` encoder."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.preprocessing import MultiLabelBinarizer

from partita import InputError
from partita.tables.frames import to_table
from partita_plugins.encoders.multilabel import Multilabel
from support.tables import read_content

RNG = np.random.default_rng(0)
GENRES = ["folk", "hip hop", "jazz", "pop", "rock"]
LISTS = [RNG.choice(GENRES, RNG.integers(1, 4), replace=False).tolist() for _ in range(60)]
INDICATORS = MultiLabelBinarizer().fit_transform(LISTS)


def create_frame(cells):
    return pd.DataFrame({"tags": cells, "x": np.sqrt(np.arange(len(cells)))})


def to_cells(values):
    return pa.chunked_array([pa.array(values)])


@pytest.mark.parametrize(
    "join",
    [
        "|".join,
        " | ".join,
        ";".join,
        ", ".join,
        list,
        repr,
        json.dumps,
        lambda x: ",".join(sorted(x)),
    ],
)
def test_tags_are_found_in_frames_and_files(join):
    frame = create_frame(list(map(join, LISTS)))
    for table in to_table(frame), read_content(frame.to_csv(index=False)):
        assert table.features == [*(f"tags={genre}" for genre in GENRES), "x"]
        np.testing.assert_array_equal(table.X[:, :-1], INDICATORS)


@pytest.mark.parametrize(
    "values",
    [
        ["Austin, TX", "Dallas, TX", "Miami, FL", "Tampa, FL"],
        ["Yes, always", "Yes, sometimes", "No", "No, never"],
        ["0|0", "0|1", "1|1"],
        ["Jan 5, 2024", "Jan 6, 2024", "Jan 5, 2023"],
    ],
)
def test_compound_values_are_no_tags(values):
    assert not to_table(create_frame(values * 15)).columns[0].is_encoded


def test_rare_tags_are_not_stored_and_spellings_are_merged():
    cells = ["Rock|pop"] * 4 + ["rock|POP|pop"] + ["secret|secret|Secret"] * 4
    state = Multilabel().fit(to_cells(cells))
    assert state["tags"].tolist() == ["pop", "Rock"]


def test_new_rows_with_missing_unknown_and_differently_separated_tags():
    encoder = Multilabel()
    state = encoder.fit(to_cells(LISTS))
    features = encoder.transform(state, to_cells(["ROCK; folk", "ska|jazz", "ska", None]))
    expected = [[1, 0, 0, 0, 1], [0, 0, 1, 0, 0], [np.nan] * 5, [np.nan] * 5]
    np.testing.assert_array_equal(features, expected)
    assert np.isnan(encoder.transform(state, to_cells([None]))).all()
    assert encoder.transform(state, to_cells([[], ["pop"]])).sum(axis=1).tolist() == [0, 1]


def test_a_tag_may_contain_another_separator():
    cells = to_cells(["Food, drink|Travel", "Travel"] * 5)
    state = Multilabel().fit(cells)
    assert state["tags"].tolist() == ["Food, drink", "Travel"]
    assert Multilabel().transform(state, cells)[0].tolist() == [1, 1]


def test_the_separator_option():
    cells = to_cells([f"a/b{i}" for i in range(9)])
    assert Multilabel(separator="/").fit(cells)["tags"].tolist() == ["a"]
    with pytest.raises(InputError, match="No tag occurs in 5 rows"):
        Multilabel().fit(cells)


def test_many_tags_stay_sparse():
    cells = to_cells([f"t{i % 200}|t{(i + 1) % 200}" for i in range(1_000)])
    features = Multilabel().transform(Multilabel().fit(cells), cells)
    assert (features.shape, features.nnz) == ((1_000, 200), 2_000)
