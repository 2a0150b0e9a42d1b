"""Which columns become features, and how they are imputed and encoded."""

import json

import numpy as np
import pandas as pd
import pytest

from partita import InputError
from partita.tables.frames import to_table
from support.tables import (
    FAST_FIT_ARGUMENTS,
    impute_missing,
    join_notes,
    load_table,
    read_content,
    save_file,
)

PEOPLE = """\
,CustomerID,code,name,born,date,same,void,age,pay,kind,cluster
0,17,0040,Al,2020-01-31,43861,1,,30,1.5,a,0
1,12,0007,Bo,2021-02-01,44228,1,,41,NA,b,1
2,12,0913,Cy,2019-12-24,43823,,,-200,2.5,a,1
3,95,0008,Di,2018-05-06,43226,1,,52,9.5,,0
"""


def test_excluded_columns_are_logged_with_their_reasons(command):
    table = read_content(PEOPLE)
    assert table.features == ["age", "pay"]
    assert table.excluded_columns == {
        "column_1": "row number",
        "CustomerID": "id",
        "code": "id",
        "name": "text",
        "born": "date",
        "date": "date",
        "same": "constant",
        "void": "empty",
        "kind": "fewer than two categories with 5 rows",
        "cluster": "earlier clusters",
    }
    output = command("fit", "table.csv", *FAST_FIT_ARGUMENTS, "--json")
    assert json.loads(output.out)["left_out"] == list(table.excluded_columns)
    assert all(
        f"{name} ({reason})" in output.err for name, reason in table.excluded_columns.items()
    )


def test_measurements_that_resemble_ids_are_kept():
    table = read_content("acid,year,month,humid\n5,2001,01,70\n9,2002,07,40\n7,2003,12,55\n")
    assert table.excluded_columns == {}


CODES = [310, 25, 310, 47, 25, 118] * 5
SALARIES = np.random.default_rng(0).integers(38_000, 48_000, 30)


@pytest.mark.parametrize(
    ("names", "values", "expected"),
    [
        (["cod_city", "COD_CITY", "storeCode", "postal code", "code"], CODES, "id"),
        (["lines_of_code", "code_size", "COD", "cod_mg_l", "barcodes"], CODES, None),
        (["severity_code"], [1, 2, 3] * 10, None),
        (["country_code"], ["DE", "FR"] * 15, None),
        (
            ["Cluster", "cluster_label", "kmeans_cluster", "kmeans_labels"],
            CODES,
            "earlier clusters",
        ),
        (["cluster_name", "ClusterName", "cluster_2"], ["big", "small"] * 15, "earlier clusters"),
        (["cluster_size", "berries_per_cluster", "n_clusters"], CODES, None),
        (["gehalt", "response_time", "steps_per_day", "sales_to_date", "on_hand"], SALARIES, None),
        (["date_of_birth", "hire_date", "customer_since", "last_updated"], SALARIES, "date"),
    ],
)
def test_the_name_decides_the_role_of_codes_clusters_and_dates(names, values, expected):
    frame = pd.DataFrame({"x": np.arange(30) / 7} | dict.fromkeys(names, values))
    assert read_content(frame.to_csv(index=False)).excluded_columns == dict.fromkeys(
        names * bool(expected), expected
    )


@pytest.mark.parametrize(
    "index",
    [
        [*range(15), *range(60, 75)],
        [*range(15), *range(15)],
        np.random.default_rng(0).permutation(500)[:30],
        pd.MultiIndex.from_product([range(5), range(6)]),
    ],
    ids=["filtered", "concatenated", "sampled", "two levels"],
)
def test_saved_pandas_index_is_excluded(index):
    frame = pd.DataFrame(make_two_clusters(30, 2), index, ["a", "b"])
    assert read_content(frame.to_csv()).features == ["a", "b"]
    assert read_content(frame.reset_index().to_csv(index=False)).features == ["a", "b"]
    assert read_content(pd.read_csv(save_file(frame.to_csv())).to_csv()).features == ["a", "b"]


def test_missing_values_are_imputed_and_counted(command):
    table = read_content(PEOPLE, na=[-200], drop="kind")
    assert impute_missing(table).tolist() == [[30, 1.5], [41, 2.5], [41, 2.5], [52, 9.5]]
    assert (
        "Filled 2 missing cells with the median: age (1), pay (1)"
        in command("fit", "table.csv", *FAST_FIT_ARGUMENTS, "--na", "-200").err
    )


@pytest.mark.parametrize(
    ("cell", "na"), [("-200,0", "-200"), ("unknown", "Unknown"), ("-999", "-200,-999")]
)
def test_missing_value_markers_match_after_normalization(cell, na):
    table = read_content(f"a;b\n1,5;2\n{cell};3\n2,5;7\n", na=na)
    assert np.isnan(table.X[1, 0]) and "contains text" not in join_notes(table)


def test_text_in_a_numeric_column_is_logged():
    table = read_content("a,b\n1.5,2\n<0.5,3\n2.5,7\n")
    assert impute_missing(table)[:, 0].tolist() == [1.5, 2, 2.5]
    assert "'a' contains text in 1 of 3 rows, first '<0.5' in row 2" in join_notes(table)
    assert read_content("a,b\nx,2\n1,3\ny,7\n").excluded_columns == {
        "a": "text in 2 rows, numbers in 1"
    }


@pytest.mark.parametrize("source", ["csv", "parquet", "frame"])
@pytest.mark.parametrize(
    ("head", "tail", "tail_count", "expected"),
    [
        (["0", "1"], ["low", "high"], 4_000, ["0", "1", "high", "low"]),
        (["1", "2"], ["3 or more"], 300, ["1", "2", "3 or more"]),
        ([None], ["low", "high"], 300, ["high", "low"]),
        (["0", "1"], ["error"], 2, None),
    ],
)
def test_categories_do_not_depend_on_row_order(head, tail, tail_count, expected, source):
    values = [*np.resize(head, 3_000).tolist(), *np.resize(tail, tail_count).tolist()]
    frame = pd.DataFrame({"x": np.arange(len(values)) / 8, "c": values})
    readers = {
        "csv": lambda frame: read_content(frame.to_csv(index=False)),
        "parquet": lambda frame: read_content(frame.to_parquet(index=False)),
        "frame": to_table,
    }
    shuffled_frame = frame.sample(frac=1, random_state=0)
    table, shuffled = map(readers[source], (frame, shuffled_frame))
    assert table.columns == shuffled.columns == [("x", None), ("c", expected)]
    np.testing.assert_array_equal(table.X[shuffled_frame.index], shuffled.X)


def test_columns_drop_and_categorical():
    assert read_content(PEOPLE, columns=["same,customer_id"]).features == ["CustomerID", "same"]
    assert read_content(PEOPLE, drop="age").excluded_columns["age"] == "dropped"
    table = read_content(PEOPLE + PEOPLE.partition("\n")[2] * 4, columns=[9], categorical=["kind"])
    assert table.features == ["age", "kind=a", "kind=b"]
    assert table.X[:, 1:].tolist() == [[1, 0], [0, 1], [1, 0], [0, 0]] * 5
    assert read_content('"a,b",c\n5,2\n7,1\n', drop="a,b").features == ["c"]


def test_a_table_of_text_alone_can_be_encoded():
    table = read_content("colour,size\n" + "red,S\nblue,L\nred ,L\n" * 5, categorical="colour,size")
    assert table.X.tolist() == [[0, 1, 0, 1], [1, 0, 1, 0], [0, 1, 1, 0]] * 5


@pytest.mark.parametrize("label", ["age", "AGE", 9, "9", -4])
def test_the_label_is_never_a_feature(label):
    table = read_content(PEOPLE, label=label, columns="age,pay")
    assert (table.features, table.labels.tolist()) == (["pay"], [30, 41, -200, 52])


def test_a_missing_label_is_none():
    assert read_content(PEOPLE, label="kind").labels.tolist() == ["a", "b", "a", None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "knid"}, "no column 'knid'. Did you mean 'kind'"),
        ({"label": 0}, "from 1 to 12"),
        ({"label": "void"}, "empty"),
        ({"columns": "void"}, "'void' cannot be a feature"),
        ({"drop": "kind", "categorical": "kind"}, "both"),
        ({"drop": "age,pay,kind"}, "No column can be a feature"),
    ],
)
def test_invalid_column_selection_raises(options, message):
    with pytest.raises(InputError, match=message):
        read_content(PEOPLE, **options)


def test_parquet_types():
    frame = pd.DataFrame(
        {
            "f": np.array([0.5, -999.9, 1.5], "f4"),
            "i": pd.array([4, None, 8], "Int64"),
            "b": [True, False, True],
            "t": pd.date_range("2020-01-01", periods=3),
            "c": pd.Categorical(["1", "2", "1"]),
        },
        index=[7, 3, 9],
    )
    pd.concat([frame] * 5).assign(l=[{"i": i} for i in range(15)]).to_parquet("table.parquet")
    table = load_table("table.parquet", na=-999.9)
    assert (
        impute_missing(table).tolist()
        == [[0.5, 4, 1, 1, 0], [1, 6, 0, 0, 1], [1.5, 8, 1, 1, 0]] * 5
    )
    assert table.excluded_columns == {
        "t": "date",
        "l": "text",
        "__index_level_0__": "the index",
    }


def make_two_clusters(row_count, column_count):
    rng = np.random.default_rng(0)
    return rng.normal(size=(row_count, column_count)) + 20 * (np.arange(row_count) % 2)[:, None]


@pytest.mark.parametrize(
    "X",
    [
        make_two_clusters(40, 3) * 1e150,
        make_two_clusters(40, 3) * 1e-150,
        make_two_clusters(40, 2) * [1e150, 1e-150],
        make_two_clusters(40, 3).astype("f4"),
        make_two_clusters(40, 3).astype(int),
        make_two_clusters(40, 3) > 10,
        make_two_clusters(40, 1),
        make_two_clusters(6, 50),
        np.tile(make_two_clusters(2, 3), (200, 1)),
    ],
    ids=["huge", "tiny", "both", "f4", "int", "bool", "one column", "wide", "repeats"],
)
@pytest.mark.parametrize("scale", ["standard", "none"])
def test_extreme_tables_are_clustered_correctly(X, scale, command):
    pd.DataFrame(X).add_prefix("x").to_csv("table.csv", index=False)
    command(
        "fit",
        "table.csv",
        *FAST_FIT_ARGUMENTS,
        "--scale",
        scale,
        "--out",
        "fit.csv",
        "--save",
        "model",
    )
    labels = pd.read_csv("fit.csv")["cluster"].to_numpy()
    assert labels[0] != labels[1] and np.array_equal(labels, np.resize(labels[:2], len(X)))
    command("predict", "model", "table.csv", "--out", "again.csv")
    assert np.array_equal(pd.read_csv("again.csv")["cluster"], labels)
