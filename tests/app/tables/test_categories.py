"""Which values are distinct categories, and how infrequent ones are pooled."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import partita
from partita import InputError
from partita.tables.frames import encode_frame, to_table
from support.tables import read_content

FREQUENT = ["clerk"] * 20 + ["nurse"] * 20
SINGLETONS = [f"astronaut {letter}" for letter in "abcde"]


def make_frame(values):
    return pd.DataFrame({"c": values, "x": np.random.default_rng(0).normal(size=len(values))})


def read_column(values, **options):
    return read_content(make_frame(values).to_csv(index=False), **options)


def fit_model(frame, **options):
    method = {"objective": "entropy", "architecture": "mlp", "start": "kmeans", "budget": 1}
    return partita.NeuralClustering(2, random_state=0, **method, **options).fit(frame)


@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        (SINGLETONS, {"clerk": 20, "nurse": 20, "(infrequent)": 5}),
        (SINGLETONS[:4], {"clerk": 20, "nurse": 20}),
        (["pilot"] * 4, {"clerk": 20, "nurse": 20}),
        (["pilot"] * 5, {"clerk": 20, "nurse": 20, "pilot": 5}),
        (["(infrequent)"] * 5 + ["pilot"], {"clerk": 20, "nurse": 20, "(infrequent)": 6}),
    ],
)
def test_every_indicator_has_at_least_five_rows(extra, expected, dtype):
    table = to_table(make_frame(pd.Series(FREQUENT + extra, dtype=dtype)))
    assert dict(zip(table.columns[0].categories, table.X.sum(axis=0), strict=False)) == expected


@pytest.mark.parametrize("options", [{}, {"categorical": "c"}])
def test_a_column_with_one_frequent_value_and_one_exception_is_excluded(options):
    assert read_column(["no"] * 30 + ["yes"], **options).features == ["x"]


@pytest.mark.parametrize("scale", ["auto", "standard", "none"])
@pytest.mark.parametrize("singleton_count", [1, 5])
def test_a_model_stores_no_infrequent_value(scale, singleton_count):
    frame = make_frame(FREQUENT + SINGLETONS[:singleton_count])
    fit_model(frame, scale=scale).save("model.partita")
    with zipfile.ZipFile("model.partita") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"astronaut" not in content


@pytest.mark.parametrize("singleton_count", [1, 5])
def test_infrequent_training_rows_get_the_same_features_in_predict(singleton_count, recwarn):
    frame = make_frame(FREQUENT + SINGLETONS[:singleton_count])
    model = fit_model(frame, scale="standard").model_
    recwarn.clear()
    assert np.array_equal(encode_frame(frame, model), to_table(frame).X)
    assert np.array_equal(encode_frame(frame.tail(1), model), to_table(frame).X[-1:])
    assert not recwarn.list
    with pytest.warns(partita.ColumnWarning, match="such as 'pilot'.*: 5"):
        encode_frame(make_frame(["pilot"] * 5), model)


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["Yes", "yes", "YES", "No", "no", "NO"], [30, 30]),
        (["Yes", "No", "no"], [20, 10]),
        (["M", "m", "F", "f"], [20, 20]),
        (["NY", "ny", "CA"], [10, 20]),
        (["iPhone", "iphone", "Pixel"], [20, 10]),
        (["AA", "Aa", "aa"], [10, 10, 10]),
        (["AA", "Aa", "aa", "unknown"], [10, 10, 10, 10]),
        (["AABB", "AaBb", "aabb"], [10, 10, 10]),
        (["A/A", "A/a", "a/a"], [10, 10, 10]),
        (["T", "t"], [10, 10]),
    ],
)
def test_letter_case_is_ignored_in_words_but_not_in_symbols(spellings, expected):
    assert read_column(spellings * 10).X[:, :-1].sum(axis=0).tolist() == expected


@pytest.mark.parametrize("symbols", [["A", "a", "B", "b"], ["kW", "MW", "mW"]])
def test_ambiguous_letter_case_is_an_error_unless_the_column_is_declared(symbols):
    with pytest.raises(InputError, match=r"'c'.*differ only in letter case.*--categorical"):
        read_column(symbols * 10)
    assert read_column(symbols * 10, categorical="c").columns[0].categories == symbols
    assert to_table(make_frame(pd.Categorical(symbols * 10))).columns[0].categories == symbols


def test_genotypes_stay_distinct_in_predict():
    frame = make_frame(["AA", "Aa", "aa"] * 10)
    model = fit_model(frame, scale="standard").model_
    assert encode_frame(frame.iloc[[2]], model)[0, :3].tolist() == [0, 0, 1]


@pytest.mark.parametrize("codes", [["3.1", "3.10", "3.9"], ["01", "1", "2"]])
def test_leading_and_trailing_zeros_distinguish_values(codes):
    assert read_column(codes * 5, label="c").labels.tolist() == codes * 5
    assert read_column(codes * 5, categorical="c").columns[0].categories == codes


def test_integer_categories_match_the_same_values_written_as_floats():
    assert read_column(["1", "1.0", "-1"], label="c").labels.tolist() == [1, 1, -1]
    model = fit_model(make_frame(pd.Categorical(["01", "02"] * 5)), scale="standard").model_
    assert encode_frame(make_frame([2.0, 1.0]), model)[:, :2].tolist() == [[0, 1], [1, 0]]
