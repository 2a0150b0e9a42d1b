"""Directories and glob patterns of files as one table."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import partita
from partita.tables.datasets.file import File
from partita.tables.reader import partitioned
from support.tables import load_table, save_file


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 2)) + 9 * (np.arange(300) % 3)[:, None]
    regions = np.repeat(["east/1", "north", "west"], 100)
    return pd.DataFrame(values, columns=["x", "y"]).assign(region=regions)


@pytest.fixture
def model(frame):
    model = partita.NeuralClustering(3, random_state=0).fit(frame)
    model.save("model.partita")
    return model


def write_files(directory, suffix="parquet", **frames):
    Path(directory).mkdir(exist_ok=True, parents=True)
    for name, part in frames.items():
        getattr(part, f"to_{suffix}")(f"{directory}/{name}.{suffix}", index=False)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("source", ["data", "data/", "data/part*", "dat?", "**/part*.{}"])
def test_predict_labels_all_files_in_natural_order(command, frame, model, suffix, source):
    reordered = frame[100:299][["region", "y", "x"]]
    write_files("data", suffix, part1=frame[:100], part2=reordered, part10=frame[299:])
    write_files("data", suffix, part3=frame[:0])
    write_files("data/_temporary", suffix, part4=frame)
    write_files("data/mlruns", suffix, part5=frame)
    for name in ("_SUCCESS", ".part1.crc", "part1.crc", "README.md"):
        save_file("other content", f"data/{name}")
    command("predict", "model.partita", source.format(suffix), "--out", "out.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), frame.assign(cluster=model.labels_))


def test_partition_keys_are_columns(command, frame, model):
    frame["year"] = pd.array([2024, None] * 150)
    pq.write_to_dataset(pa.table(frame), "data", partition_cols=["region", "year"])
    command("predict", "model.partita", "data", "--out", "out.parquet")
    actual = pd.read_parquet("out.parquet").sort_values("x", ignore_index=True)
    expected = frame.assign(cluster=model.labels_).sort_values("x", ignore_index=True)
    pd.testing.assert_frame_equal(actual, expected.astype({"year": float}))
    assert set(load_table("data/region=west").excluded_columns) == {"region", "year"}


def test_partition_keys_of_csv_files_are_columns(command, frame, model):
    for region, part in frame[100:].groupby("region"):
        write_files(f"data/region={region}", "csv", part=part[["x", "y"]])
    command("predict", "model.partita", "data", "--out", "out.csv")
    assert pd.read_csv("out.csv").cluster.tolist() == model.labels_[100:].tolist()


@pytest.mark.parametrize("missing", [None, np.nan])
def test_null_columns_and_wider_types_are_one_schema(frame, missing):
    integers = frame.assign(x=frame.x.astype("int32"), region=frame.region.astype("category"))
    write_files("data", a=frame.assign(region=missing), b=integers, c=frame.assign(y=None))
    table = load_table("data")
    assert table.features == ["x", "y", "region=east/1", "region=north", "region=west"]
    assert table.X[:, 0].tolist() == [*frame.x, *integers.x, *frame.x]
    assert np.isnan(table.X[:, 1]).sum() == 300
    assert table.X[:, 2:].sum(axis=1).tolist() == [0] * 300 + [1] * 600


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda part: part.drop(columns="y"), "only the first has 'y'"),
        (lambda part: part.assign(z=1), "only the second has 'z'"),
        (lambda part: part.assign(x=["a", "b"] * 150), "the column 'x' "),
    ],
)
def test_different_schemas_name_both_files(command, frame, model, suffix, change, message):
    write_files("data", suffix, a=frame, b=frame, c=change(frame))
    error = command("predict", "model.partita", "data", "--out", "out.csv", status=2).err
    assert f"data/a.{suffix} and data/c.{suffix} have different schemas: {message}" in error


def test_mixed_formats_name_both_files(frame):
    write_files("data", "csv", a=frame)
    write_files("data", "parquet", b=frame)
    with pytest.raises(partita.InputError, match=r"data/a\.csv and data/b\.parquet"):
        load_table("data")


def test_a_bad_file_in_the_middle_leaves_the_previous_output(command, frame, model, monkeypatch):
    monkeypatch.setattr(partitioned, "_MIN_BLOCK_CELLS", 1)
    write_files("data", "csv", a=frame, b=pd.concat([frame] * 300), c=frame)
    with Path("data/b.csv").open("a") as file:
        file.write("1,2,3,4,5\n1,2,west\n")
    save_file("previous", "out.csv")
    error = command("predict", "model.partita", "data", "--out", "out.csv", status=2).err
    assert "data/b.csv: Line 90002 has 5 cells" in error
    assert Path("out.csv").read_text() == "previous"
    assert not list(Path().glob(".partita*"))


@pytest.mark.parametrize("source", ["data", "data/*.parquet", "d*"])
@pytest.mark.parametrize("out", ["data/a.parquet", "data/../data/new.parquet"])
def test_an_output_that_would_be_input_is_rejected(command, frame, model, source, out):
    write_files("data", a=frame)
    error = command("predict", "model.partita", source, "--out", out, status=2).err
    assert "would be read as part of the input" in error
    command("predict", "model.partita", source, "--out", "data/_labels.parquet")
    assert len(load_table(source).X) == 300


def test_literal_names_may_have_glob_characters(frame):
    write_files("data[1]", "csv", **{"a[1]": frame, "a1": frame[:50]})
    row_counts = [len(load_table(f"data[1]{name}").X) for name in ("/a[1].csv", "", "/a?.csv")]
    assert row_counts == [300, 350, 50]


@pytest.mark.parametrize(
    ("source", "message"),
    [("data", "no table in the directory"), ("data/*.csv", "no file"), ("delta", "Delta table")],
)
def test_sources_without_a_table_are_rejected(source, message):
    Path("data").mkdir()
    Path("delta/_delta_log").mkdir(parents=True)
    with pytest.raises(partita.InputError, match=message):
        load_table(source)


def test_parts_are_independent_and_cover_all_rows(frame, monkeypatch):
    monkeypatch.setattr(partitioned, "_PART_ROWS", 100)
    frame.to_parquet("data.parquet", row_group_size=70)
    table = partitioned.PartitionedTable.inspect(File(path="data.parquet"))
    table = pickle.loads(pickle.dumps(table))
    columns = [table.open_part(part).first_block.columns[0].to_pylist() for part in table.parts]
    assert columns == [frame.x[start : start + 140].tolist() for start in (0, 140, 280)]
