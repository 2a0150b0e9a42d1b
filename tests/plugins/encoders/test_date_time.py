"""The `datetime` and `cyclic` encoders."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from partita import InputError
from partita_plugins.encoders.cyclic import Cyclic
from partita_plugins.encoders.date_time import Datetime
from support.tables import load_table, read_content, save_workbook

DAY = "2024-03-15"
SPELLINGS = {
    DAY: [
        *("2024-03-15", "2024/3/15", "20240315", "15.03.2024", "3/15/2024", "3/15/24", "45366"),
        *("15 Mar 2024", "15-Mar-24", "March 15th, 2024", "Friday, March 15, 2024", "15MAR2024"),
        *("15. März 2024", "15 de marzo de 2024", "2024年3月15日", " 2024-03-15 ", "1710460800"),
    ],
    f"{DAY} 14:30": [
        *("2024-03-15T14:30", "2024-03-15 14:30:00.000", "3/15/2024 2:30 PM", "1710513000000"),
        *("Mar 15, 2024 at 2:30pm", "15/03/2024 14h30", "Fri, 15 Mar 2024 14:30:00 GMT"),
        *("2024-03-15T14:30:00Z", "15/03/2024, 14:30", "20240315T143000"),
    ],
    f"{DAY} 00:05": ["3/15/2024 12:05 a.m."],
    f"{DAY} 15:00": ["15 March 2024 3 pm"],
    "2024-04-01": ["2024-04", "04/2024", "April 2024", "Apr-24", "2024Q2", "Q2 2024", "202404"],
    "1999-01-01": ["1999", "1/1/99"],
    "1970-01-01 09:15": ["9:15", "09:15:00"],
}


def to_days(*times):
    return (pd.to_datetime(list(times), format="ISO8601") - pd.Timestamp(0)) / pd.Timedelta(days=1)


def encode(training, new=None, **options):
    encoder, cells = Datetime(**options), pa.chunked_array([pa.array(training)])
    new_cells = cells if new is None else pa.chunked_array([pa.array(new)])
    return encoder.transform(encoder.fit(cells), new_cells)[:, 0]


def assert_times(actual, *expected):
    np.testing.assert_allclose(actual, to_days(*expected), rtol=0, atol=1e-8)


@pytest.mark.parametrize(("expected", "cells"), SPELLINGS.items())
def test_spellings(expected, cells):
    assert_times([encode([cell])[0] for cell in cells], *[expected] * len(cells))


@pytest.mark.parametrize(
    "cells",
    [
        [datetime.date(2024, 3, 15), None],
        pd.Series([DAY, None], dtype="M8[s]"),
        pd.Series([DAY, None], dtype="M8[ns]").dt.tz_localize("Asia/Tokyo"),
        pd.Series([DAY, None], dtype="period[D]"),
        [20240315, None],
        [1710460800.0, None],
    ],
)
def test_typed_columns(cells):
    assert_times(encode(cells), DAY, None)


def test_one_date_decides_the_order_for_training_and_prediction():
    assert_times(encode(["01/02/2024", "13/02/2024"], ["03/04/2024"]), "2024-04-03")
    assert_times(encode(["01/02/2024", "02/13/2024"], ["03/04/2024"]), "2024-03-04")
    assert_times(encode(["31/01/24", "15/02/24"]), "2024-01-31", "2024-02-15")
    assert_times(encode(["24-01-31", "24-02-15"], order="ymd"), "2024-01-31", "2024-02-15")
    assert_times(encode(["01/02/2024"], order="mdy"), "2024-01-02")


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (["01/02/2024", "03/04/2024"], None, r"'01/02/2024' is ambiguous.*order='dmy'"),
        (["24-01-31", "24-02-15"], None, "'24-01-31' is ambiguous"),
        ([DAY], ["01/02/2024"], "'01/02/2024' is ambiguous"),
        (["13/02/2024", "02/13/2024"], None, "differ in the order of day and month"),
        (["13/02/2024"], ["02/13/2024"], "'02/13/2024' is not a date or time in the order 'dmy'"),
        ([DAY, "soon"], None, "'soon' is not a date"),
        ([DAY], ["2024-02-30"], "'2024-02-30' is not a date"),
        ([DAY], ["2024-03-15 10:00 XYZ"], "is not a date"),
        ([1.5, 2.5], None, "'1.5' is not a date"),
        ([None], None, "no dates"),
    ],
)
def test_errors_name_the_cell(training, new, message):
    with pytest.raises(InputError, match=message):
        encode(training, new)


def test_instants_are_converted_to_the_zone_of_training():
    berlin = pd.Series([f"{DAY} 14:30"], dtype="M8[us]").dt.tz_localize("Europe/Berlin")
    texts = [
        f"{DAY} {time}" for time in ("13:30Z", "19:00+05:30", "9:30 EDT", "08:30 -0500", "14:30")
    ]
    assert_times(encode(berlin, texts), *[f"{DAY} 14:30"] * 5)
    assert_times(encode(berlin, berlin.dt.tz_convert("Asia/Tokyo")), f"{DAY} 14:30")
    assert_times(encode([DAY], berlin), f"{DAY} 14:30")


def test_a_date_is_a_feature_only_if_it_is_named():
    dates = pd.date_range("2024-01-10", periods=12)
    frame = pd.DataFrame({"day": dates, "x": np.arange(12) / 7, "code": ["1.2.10", "2.0.11"] * 6})
    frame.to_parquet("table.parquet")
    frame.to_csv("table.csv", index=False, date_format="%d.%m.%Y")
    save_workbook(data=[list(frame), *frame.to_numpy().tolist()])
    frame.to_csv("compact.csv", index=False, date_format="%Y%m%d")
    for path in "compact.csv", "table.parquet", "table.csv", "table.xlsx":
        assert load_table(path).excluded_columns["day"] == "date"
        table = load_table(path, columns=["day", "code"])
        assert_times(table.X[:, 0], *dates.astype(str))
        assert table.columns[1].categories == ["1.2.10", "2.0.11"]
    assert read_content("day,x\n1/2/24,1\n1/3/24,2\n", columns=["x"]).features == ["x"]


def test_cyclic_distances_are_chords_of_a_circle():
    hours = np.array([23, 1, 3, 25, -1, np.nan])
    points = Cyclic(period=24).transform({}, hours)
    chord = 24 / np.pi * np.sin(np.pi * 2 / 24)
    distances = np.linalg.norm(points - points[1], axis=1)
    np.testing.assert_allclose(distances, [chord, 0, chord, 0, chord, np.nan], atol=1e-12)


@pytest.mark.parametrize(
    "cell",
    [
        "23:30",
        "11:30 pm",
        "01/02/2024 23:30",
        datetime.time(23, 30),
        pd.Timestamp(f"{DAY} 23:30+09:00"),
    ],
)
def test_cyclic_reads_the_local_time_of_day(cell):
    encoder = Cyclic(period=24)
    actual = encoder.transform({}, np.array([cell, None], object))
    np.testing.assert_allclose(actual, encoder.transform({}, np.array([23.5, np.nan])), atol=1e-6)


def test_cyclic_rejects_other_text():
    with pytest.raises(InputError, match="takes numbers, or times of day with period=24"):
        Cyclic(period=7).fit(np.array(["Monday"], object))
