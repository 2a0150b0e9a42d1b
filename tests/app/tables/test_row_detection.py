"""The reader neither loses nor invents rows, and no result depends on a prefix of the file."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from partita import InputError
from partita.tables.reader import file_formats
from support.tables import FAST_FIT_ARGUMENTS, join_notes, read_content, save_file


def format_rows(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def create_rows(count):
    values = np.random.default_rng(0).integers(10, 90, (count, 2))
    return [[f"shop {i}", *pair] for i, pair in enumerate(values.tolist())]


def format_sorted_table(last_cells, separator=";"):
    cells = [50 + i // 10 for i in range(3_000)] + last_cells
    return format_rows([["sales", "age"], *([c, i % 60] for i, c in enumerate(cells))], separator)


@pytest.mark.parametrize("cell", ["5.005", "5,005", "5.000"])
def test_late_ambiguous_number_raises(cell):
    with pytest.raises(InputError, match=f"'{cell}' has an ambiguous decimal mark"):
        read_content(format_sorted_table([cell] * 200))


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["5.005", "7.000,5"], 5005), (["5,005", "7,5"], 5.005), (["5.005", "7.25"], 5.005)],
)
def test_last_row_decides_the_decimal_mark(cells, expected, separator):
    table = read_content(format_sorted_table([cells[0]] * 100 + cells[1:], separator))
    assert table.X[3_000, 0] == expected


def test_late_contradiction_raises_only_with_ambiguous_cells():
    with pytest.raises(InputError, match=r"'5\.000' has an ambiguous .* '7\.000,5' contradicts"):
        read_content(format_sorted_table(["5.000"] * 200 + ['"7.000,5"'], ","))
    assert read_content(format_sorted_table(['"7,5"'], ",")).X[-1, 0] == 7.5


def test_predict_checks_every_row_for_ambiguous_numbers(command):
    command(
        "fit",
        save_file("sales;age\n5;20\n7;21\n900;60\n950;64\n"),
        *FAST_FIT_ARGUMENTS,
        "--save",
        "m.partita",
    )
    name = save_file(format_sorted_table(["5.005"] * 200), "new.csv")
    assert "--decimal" in command("predict", "m.partita", name, "--out", "out.csv", status=2).err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("count", [1, 2, 30])
@pytest.mark.parametrize(
    "cells", [("<0.1", "<0.1"), ("<0.1", ">500"), ("ND", "BDL"), ("pending", "pending")]
)
@pytest.mark.parametrize("first_column", [0, 1])
def test_leading_rows_with_text_for_numbers_are_data(count, cells, first_column):
    rows = [["name", "a", "b"], *([f"p{i}", *cells] for i in range(count)), *create_rows(60)]
    table = read_content(format_rows(row[first_column:] for row in rows))
    assert (len(table.X), table.reader_config["header"][-2:]) == (count + 60, ["a", "b"])


@pytest.mark.parametrize("row_count", [30, 900])
@pytest.mark.parametrize("first_row", [["p0", "pending", "absent"], ["", "pending", "absent"]])
@pytest.mark.parametrize("cells", [("pending", "absent"), ("absent", "pending"), (5, "absent")])
@pytest.mark.parametrize("options", [{}, {"skip": 0}, {"header": True}])
def test_first_row_is_data_if_its_text_recurs(row_count, first_row, cells, options):
    rows = [["name", "a", "b"], first_row, *create_rows(row_count), ["q", *cells], ["z", 1, 2]]
    table = read_content(format_rows(rows), **options)
    assert (table.features, len(table.X)) == (["a", "b"], row_count + 3)


def test_unit_row_is_skipped_if_its_text_does_not_recur():
    rows = [["name", "a", "b"], ["", "bpm", "mmHg"], *create_rows(30), ["q", "pending", 5]]
    table = read_content(format_rows(rows))
    assert (table.features, len(table.X)) == (["a", "b"], 31)


def test_censored_rows_without_a_header_and_at_the_end():
    censored = [[f"p{i}", f"<0.{i + 1}", "<2"] for i in range(5)]
    assert len(read_content(format_rows([*censored, *create_rows(40), ["", "<0.1", ""]])).X) == 46


def test_header_may_name_ranges():
    table = read_content(format_rows([["town", "<18", ">65"], *create_rows(9)]))
    assert (table.features, len(table.X)) == (["<18", ">65"], 9)


def test_header_that_recurs_with_another_first_name_is_a_header():
    rows = [["shop", "a", "b"], *create_rows(9), ["stall", "a", "b"], *create_rows(9)]
    assert read_content(format_rows(rows)).reader_config["header"] == ["shop", "a", "b"]


def test_many_leading_rows_of_distinct_text_raise():
    rows = [["name", "a", "b"], *([f"p{i}", f"lost {i}", f"see {i}"] for i in range(6))]
    content = format_rows(rows + create_rows(40))
    with pytest.raises(InputError, match="may be titles or rows of data"):
        read_content(content)
    assert len(read_content(content, skip=0, header=True).X) == 46


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (1, 2, 0)])
@pytest.mark.parametrize("indices", [(5, 6), (5, 20), (600, 640)])
def test_ditto_marks_raise(order, indices):
    rows = [["name", "a", "b"], *create_rows(900)]
    for index in indices:
        rows[index][0] = '"'
    with pytest.raises(InputError, match=f"quote on line {indices[0] + 1} joins"):
        read_content(format_rows([row[j] for j in order] for row in rows))


def test_adjacent_ditto_marks_raise():
    with pytest.raises(InputError, match="quote on line 3 joins"):
        read_content('town,shop,a,b\nx,y,1,2\n",",3,4\nu,v,5,9\n')


@pytest.mark.parametrize("cell", ["Main St, 5\nParis", "\nfirst, second\n", "a, b\nc, d\ne, f"])
def test_multiline_cells_are_not_ditto_marks(cell):
    frame = pd.DataFrame({"address": ["x", cell, "y", "z"], "a": [1.5, 2.5, 7, 9]})
    assert read_content(frame.to_csv(index=False)).X[:, 0].tolist() == [1.5, 2.5, 7, 9]


def sum_rows(rows):
    return ["", *np.sum([row[1:] for row in rows], axis=0).tolist()]


@pytest.mark.parametrize("group_sizes", [(12, 12, 1), (2, 3, 4), (700, 11_000, 5)])
def test_unlabeled_subtotals_are_skipped(group_sizes):
    rows = create_rows(sum(group_sizes))
    rows[-3][0] = ""  # An ordinary row may lack its label too.
    report, start = [["shop", "a", "b"]], 0
    for size in group_sizes:
        report += [*rows[start : start + size], sum_rows(rows[start : start + size])]
        start += size
    content = format_rows([*report, sum_rows(rows)])
    table = read_content(content)
    assert table.X.tolist() == [row[1:] for row in rows]
    assert "subtotals without a label: 4" in join_notes(table)
    assert len(read_content(content, footer=0).X) == len(rows) + 4


def test_rows_with_a_missing_label_are_kept():
    rng = np.random.default_rng(0)
    for _ in range(20):
        frame = pd.DataFrame(rng.integers(0, 4, (60, 2)), columns=["a", "b"])
        frame.insert(0, "group", rng.choice(["x", "y", ""], 60))
        assert len(read_content(frame.to_csv(index=False)).X) == 60


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1254", ["müşteri", "şehir"]),
        ("cp1252", ["Größe", "Länge"]),
        ("cp1252", ["°C", "age"]),
        ("cp1252", ["Tmin °C", "Tmax °C"]),
        ("cp1252", ["in_°C", "out_°C"]),
        ("cp949", ["연봉", "나이"]),
        ("cp1250", ["wysokość", "długość"]),
        ("cp1251", ["рост", "вес"]),
        ("shift_jis", ["身長", "体重"]),
        ("utf-32-le", ["a", "é"]),
    ],
)
def test_encoding_is_detected_in_a_table_of_numbers(encoding, names):
    content = format_rows([names, *(row[1:] for row in create_rows(300))])
    assert read_content(content.encode(encoding)).features == names


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_first_accent_after_16_megabytes(encoding):
    content = "a,note,city\n" + f"1.5,{'x' * 2_000},Bern\n" * 8_500 + "2.5,x,Zürich\n"
    table = read_content(gzip.compress(content.encode(encoding), 1), label="city")
    assert table.labels[-1] == "Zürich"


@pytest.mark.parametrize("chunk_bytes", range(70, 76))
def test_encoding_sample_does_not_split_characters(chunk_bytes, monkeypatch):
    monkeypatch.setattr(file_formats, "_CHUNK_BYTES", chunk_bytes)
    table = read_content("a,city\r" + "1.5,東京都\r2.5,大阪府\r" * 30, label="city")
    assert set(table.labels) == {"東京都", "大阪府"}
