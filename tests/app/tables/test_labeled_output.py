"""`--out` writes the input rows unchanged, with their cluster labels."""

import datetime
import gzip
import io
import os
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from partita import InputError
from partita.storage.outputs import check_outputs, escape_formula, write_atomically
from partita.tables import resolve_dataset, write_labeled
from support.tables import FAST_FIT_ARGUMENTS, save_file, save_workbook

GERMAN_CSV = 'Nr;Größe;Ort\r\n0001;1,50;"a;b"\r\n0002;;NA\r\n0003;-2,5E0; Köln \r\n'
LABELED_CSV = 'Nr;Größe;Ort;cluster\r\n0001;1,50;"a;b";0\r\n0002;;NA;1\r\n0003;-2,5E0; Köln ;2\r\n'


def write_output(name, out="out.csv", **options):
    dataset = resolve_dataset(name, **options)
    table = dataset.load()
    write_labeled(dataset, table, np.arange(len(table.X)), out)
    return Path(out)


def read_cells(path):
    return list(openpyxl.load_workbook(path).active.iter_rows())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_cells_and_conventions_are_kept(encoding):
    name = save_file(GERMAN_CSV + "0004;7;x\r\n", encoding=encoding)
    assert write_output(name).read_bytes() == (LABELED_CSV + "0004;7;x;3\r\n").encode(encoding)


def test_detected_encoding_preserves_every_byte():
    content = "город,x\nМосква,1.5\nТверь,2.5\n".encode("cp1251")
    lines = write_output(save_file(content)).read_bytes().splitlines()
    assert [line.rpartition(b",")[0] for line in lines] == content.splitlines()


def test_output_suffix_determines_the_format():
    name = save_file(GERMAN_CSV)
    assert gzip.decompress(write_output(name, "out.csv.gz").read_bytes()).decode() == LABELED_CSV
    assert write_output(name, "out.tsv").read_text("utf-8").splitlines()[1] == "0001\t1,50\ta;b\t0"
    assert pd.read_parquet(write_output(name, "out.parquet"))["Nr"].tolist() == [
        "0001",
        "0002",
        "0003",
    ]
    assert [cell.value for cell in read_cells(write_output(name, "out.xlsx"))[1]] == [
        "0001",
        1.5,
        "a;b",
        0,
    ]
    assert (
        write_output(save_file("sep=;\r\n" + GERMAN_CSV)).read_bytes().decode()
        == "sep=;\r\n" + LABELED_CSV
    )
    spaced = write_output(save_file("5  2.5\n7  1.5\n")).read_text()
    assert spaced == "column_1,column_2,cluster\n5,2.5,0\n7,1.5,1\n"


FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "-1+2", "\t=1"]
NON_FORMULAS = ["-5", "+5", "-1,5", "-1.5e-3", "-12%", "-", "-inf", "a=b", "\t5"]


def test_only_text_that_starts_like_a_formula_is_escaped():
    texts = FORMULAS + NON_FORMULAS
    expected = [f"'{text}" for text in FORMULAS] + NON_FORMULAS
    assert list(map(escape_formula, texts)) == expected
    pd.DataFrame({"=name": texts, "x": np.linspace(-1, 1, len(texts))}).to_parquet("in.parquet")
    written = pd.read_csv(write_output("in.parquet"), dtype=str, na_filter=False)
    assert written["'=name"].tolist() == expected
    column = [row[0] for row in read_cells(write_output("in.parquet", "out.xlsx"))]
    assert [cell.value for cell in column[: 1 + len(FORMULAS)]] == ["=name", *FORMULAS]
    assert "f" not in {cell.data_type for cell in column}


def test_a_workbook_keeps_its_values_and_formats():
    day = datetime.datetime(2020, 1, 31)
    rows = [["code", "text", "day", "share"], [1, "007", day, 0.25], [2, "12", day, 0.5]]
    workbook = openpyxl.load_workbook(save_workbook(Data=rows))
    workbook.active["A2"].number_format, workbook.active["D2"].number_format = "0000", "0%"
    workbook.save("table.xlsx")
    written = read_cells(write_output("table.xlsx", "out.xlsx"))
    assert [[cell.value for cell in row[:-1]] for row in written] == rows
    assert (written[1][0].number_format, written[1][3].number_format) == ("0000", "0%")
    assert (
        write_output("table.xlsx").read_text("utf-8-sig").splitlines()[1]
        == "0001,007,2020-01-31,0.25,0"
    )


def test_an_existing_cluster_column_is_kept(command):
    output = command(
        "fit", save_file("x,cluster\n1.5,a\n9.5,b\n"), *FAST_FIT_ARGUMENTS, "--out", "out.csv"
    )
    written = pd.read_csv("out.csv")
    assert written["cluster"].tolist() == ["a", "b"] and set(written["cluster_2"]) == {0, 1}
    assert "the new one is 'cluster_2'" in output.err


def test_standard_streams_and_datasets(command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"id,x\n01,1.5\n02,9.5\n")))
    lines = command("fit", "-", *FAST_FIT_ARGUMENTS, "--out", "-").out.splitlines()
    assert [line.rpartition(",")[0] for line in lines] == ["id,x", "01,1.5", "02,9.5"]
    command("fit", "iris", *FAST_FIT_ARGUMENTS, "--out", "iris.csv")
    written = pd.read_csv("iris.csv")
    assert written.shape == (150, 6) and list(written.columns[-2:]) == ["label", "cluster"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "table.csv"], "would replace an input"),
        (["--save", "link.csv"], "would replace an input"),
        (["--out", "a.csv", "--save", "./a.csv"], "Two outputs"),
        (["--out", "nowhere/out.csv"], "no directory nowhere"),
        (["--save", "."], "it is a directory"),
        (["--out", "out.xls"], "Use .csv"),
        (["--out", "x" * 300], "Cannot write"),
    ],
)
def test_invalid_output_paths_are_rejected_before_training(
    arguments, message, command, monkeypatch
):
    monkeypatch.setattr(
        "partita.fit_workflow.execute_run", lambda *_, **__: pytest.fail("it trained")
    )
    os.link(save_file(GERMAN_CSV), "link.csv")
    assert message in command("fit", "table.csv", *FAST_FIT_ARGUMENTS, *arguments, status=2).err
    assert Path("table.csv").read_bytes() == GERMAN_CSV.encode()


def test_a_failed_write_leaves_the_old_file_and_nothing_else():
    old = Path(save_file("old", "out.csv"))
    with pytest.raises(InputError, match="No space"), write_atomically(old) as temporary_path:
        temporary_path.write_text("half")
        raise OSError(28, "No space left on device")
    assert list(Path().iterdir()) == [old] and old.read_text() == "old"


@pytest.mark.parametrize("rows", [2, 4])
def test_input_with_a_changed_row_count_raises(rows):
    dataset = resolve_dataset(save_file(GERMAN_CSV))
    with pytest.raises(InputError, match="changed"):
        write_labeled(dataset, dataset.load(), np.zeros(rows, int), "out.csv")
    assert not Path("out.csv").exists()


def test_checking_a_path_creates_nothing():
    check_outputs("out.csv", None, "-", inputs=[None, "in.csv"])
    assert not list(Path().iterdir())
