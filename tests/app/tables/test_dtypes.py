"""Typed columns of DataFrames and Parquet files keep their meaning."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import partita
from partita import ColumnWarning, InputError
from partita.tables import frames
from partita.tables.frames import encode_frame, to_table
from support.tables import FAST_FIT_ARGUMENTS, load_table

SECONDS = np.arange(40) * 7 % 40 + 3_600 * (np.arange(40) % 2)
NOISE = np.random.default_rng(0).normal(size=40)


def make_durations(unit):
    durations = SECONDS.astype("timedelta64[s]").astype(f"timedelta64[{unit}]")
    return pd.DataFrame({"wait": durations, "x": NOISE})


def fit_model(X):
    method = {"objective": "entropy", "architecture": "mlp", "start": "kmeans", "budget": 1}
    return partita.NeuralClustering(2, random_state=0, **method).fit(X)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_durations_are_seconds_in_fit_and_predict(unit):
    frame = make_durations(unit)
    frame.to_parquet("table.parquet")
    for table in (to_table(frame), load_table("table.parquet")):
        assert table.X[:, 0].tolist() == SECONDS.tolist()
    model = fit_model(make_durations("s")).model_
    assert encode_frame(frame, model)[:, 0].tolist() == SECONDS.tolist()


def test_an_array_of_durations_is_in_seconds():
    seconds = np.column_stack([SECONDS, SECONDS[::-1]]).astype("timedelta64[s]")
    model = fit_model(seconds)
    assert np.array_equal(model.predict(seconds.astype("timedelta64[us]")), model.labels_)


def test_predict_converts_durations_and_writes_them_unchanged(command):
    make_durations("s").to_parquet("train.parquet")
    make_durations("us").to_parquet("new.parquet")
    command("fit", "train.parquet", *FAST_FIT_ARGUMENTS, "--save", "model", "--out", "fit.parquet")
    command("predict", "model", "new.parquet", "--out", "predicted.parquet")
    predicted = pd.read_parquet("predicted.parquet")
    assert predicted["cluster"].equals(pd.read_parquet("fit.parquet")["cluster"])
    assert predicted["wait"].equals(make_durations("us")["wait"])


def test_a_model_of_release_0_2_still_reads_durations_as_tick_counts():
    model = fit_model(make_durations("s")).model_
    config = {key: value for key, value in model.reader_config.items() if key != "durations"}
    with pytest.warns(ColumnWarning, match="does not store the unit of 'wait'"):
        features = encode_frame(make_durations("ms"), replace(model, reader_config=config))
    assert features[:, 0].tolist() == (1_000 * SECONDS).tolist()


@pytest.mark.parametrize(
    "values", [make_durations("s")["wait"], pd.period_range("2020-01", periods=40, freq="M")]
)
def test_a_temporal_column_cannot_replace_plain_numbers(values):
    frame = pd.DataFrame({"wait": SECONDS, "x": NOISE})
    with pytest.raises(InputError, match="fitted on plain numbers in the column 'wait'"):
        fit_model(frame).predict(frame.assign(wait=values))


@pytest.mark.parametrize("dtype", ["period[M]", "period[Y]", "period[D]", "category"])
def test_a_period_is_a_date(dtype):
    periods = pd.Series(pd.PeriodIndex(["2020-01", "2023-05"] * 20, freq="M")).astype(dtype)
    assert to_table(pd.DataFrame({"p": periods, "x": NOISE})).excluded_columns == {"p": "date"}


def test_a_parquet_period_is_a_date_before_pandas_registers_the_type():
    periods = pd.PeriodIndex(["2020-01", "2023-05"] * 20, freq="M")
    pd.DataFrame({"p": periods, "x": NOISE}).to_parquet("table.parquet")
    code = (
        "from partita.tables import resolve_dataset; "
        "print(resolve_dataset('table.parquet').load().excluded_columns)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'p': 'date'}\n"


def test_an_ordered_categorical_of_numbers_is_numeric_in_every_source():
    frame = pd.DataFrame({"score": pd.qcut(NOISE, 4, labels=[4, 3, 2, 1]), "x": NOISE})
    frame.to_parquet("table.parquet")
    tables = (
        to_table(frame),
        load_table("table.parquet"),
        to_table(pd.read_parquet("table.parquet")),
    )
    for table in tables:
        assert np.array_equal(table.X, frame.astype(float))


def make_numeric_frame():
    return pd.DataFrame(
        {
            "index": SECONDS,
            "x": NOISE.astype("f4"),
            "count": pd.array([None, *SECONDS[1:] % 9], "Int64"),
            "flag": NOISE > 0,
            "sparse": pd.arrays.SparseArray(np.maximum(NOISE, 0), fill_value=0),
            "customer_id": SECONDS + 5,
            "constant": 1,
            "empty": np.nan,
            "order_date": 20240101 + SECONDS % 9,
        }
    )


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.filterwarnings("ignore::partita.ColumnWarning")
def test_numeric_frame_fast_path_matches_the_general_reader(has_header, monkeypatch):
    frame = make_numeric_frame()
    frame = frame if has_header else frame.set_axis(range(frame.shape[1]), axis=1)
    model = fit_model(frame).model_

    def read_outputs():
        encoded = [encode_frame(frame[1:], model, read_unused=flag) for flag in (False, True)]
        return vars(to_table(frame)), encoded

    with monkeypatch.context() as patch:
        patch.setattr(frames, "read_frame", lambda _: pytest.fail("The general reader ran."))
        actual = read_outputs()
    monkeypatch.setattr(frames, "read_numeric_frame", lambda _: None)
    monkeypatch.setattr(frames, "encode_numeric_frame", lambda *_, **__: None)
    np.testing.assert_equal(actual, read_outputs())


def test_infinity_in_a_numeric_frame_raises():
    with pytest.raises(InputError, match="'x' contains infinity, first in row 2"):
        to_table(pd.DataFrame({"x": [0.5, np.inf]}))


def test_numeric_dtypes_next_to_text_are_not_converted_to_text():
    values = np.resize(np.array([0.1, 0.7], "f4"), 40)
    columns = {
        "ordered": pd.Categorical(values, ordered=True),
        "sparse": pd.arrays.SparseArray(values),
        "text": ["a", "b"] * 20,
    }
    assert to_table(pd.DataFrame(columns)).X[:, :2].T.tolist() == [values.tolist()] * 2


def test_unused_and_interval_categories():
    bins = pd.cut(NOISE, [-9, 0, 9, 99])
    table = to_table(pd.DataFrame({"bin": bins, "x": NOISE}))
    assert sorted(table.X[:, :-1].sum(axis=0)) == sorted(bins.value_counts().iloc[:2])


def test_categorical_values_are_not_parsed():
    values = ["1", "1.0", "?", "NA", "True", "true"]
    frame = pd.DataFrame({"c": pd.Categorical([*values, None] * 5), "x": NOISE[:35]})
    frame.to_parquet("table.parquet")
    for table in (to_table(frame), load_table("table.parquet")):
        assert table.columns[0].categories == values
        assert table.X[:, :-1].sum(axis=0).tolist() == [5] * 6
    encoded = encode_frame(frame.astype({"c": "str"}).iloc[2:4], fit_model(frame).model_)
    assert encoded[:, 2:4].tolist() == [[1, 0], [0, 1]]
    assert "c=?" not in load_table("table.parquet", na="?").features


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a", "a", "b"], ["a", "a_2", "b"]),
        (["a", 7, 2.5], ["a", "7", "2.5"]),
        ([1, "1", ("b", 2)], ["1", "1_2", "('b', 2)"]),
        ([0, 1, 0], ["0", "1", "0_2"]),
    ],
)
def test_repeated_and_mixed_type_column_names(names, expected):
    frame = pd.DataFrame(np.column_stack([SECONDS, NOISE, NOISE**2]), columns=names)
    model = fit_model(frame)
    assert model.model_.features == expected
    assert np.array_equal(model.predict(frame), model.labels_)
    assert expected[0] in str(model.explain(frame, resamples=0))
    assert partita.score("db", frame, model.labels_) > 0
