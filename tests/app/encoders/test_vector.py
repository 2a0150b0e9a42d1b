"""The `vector` encoder, and the sources of its cells."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score

import partita
from partita.tables.frames import to_table
from support.encoded_tables import make_vector_frame, make_vectors
from support.tables import load_table

VECTORS = np.array([[0.5, -1.25, 3], [2, 0, 1e-3], [4, 5.5, -6]] * 4)
CELL_FORMATS = {
    "array": lambda row: row,
    "list": lambda row: row.tolist(),
    "tuple": lambda row: tuple(row.tolist()),
    "json": lambda row: json.dumps(row.tolist()),
    "numpy text": str,
    "postgresql": lambda row: "{" + ",".join(map(str, row)) + "}",
}


@pytest.mark.parametrize("convert", CELL_FORMATS.values(), ids=CELL_FORMATS)
def test_cells_are_vectors_by_default_in_a_frame_and_its_files(convert):
    cells = [*map(convert, VECTORS), None]
    frame = pd.DataFrame({"x": np.linspace(0, 1, 13), "v": pd.Series(cells, dtype=object)})
    frame.to_parquet("table.parquet")
    frame.to_csv("table.csv", index=False)
    for table in to_table(frame), load_table("table.parquet"), load_table("table.csv"):
        assert table.features == ["x", "v[0]", "v[1]", "v[2]"]
        np.testing.assert_array_equal(table.X[:, 1:], [*VECTORS, [np.nan] * 3])


def test_a_fixed_size_float32_column_stays_float32_across_blocks():
    vectors, _ = make_vectors(row_count=9_000)
    cells = pa.FixedSizeListArray.from_arrays(vectors.ravel(), 64)
    pq.write_table(pa.table({"v": cells}), "table.parquet", row_group_size=1_000)
    X = load_table("table.parquet").X
    assert X.dtype == np.float32 and np.array_equal(X, vectors)


def test_empty_lists_and_null_items_are_missing():
    frame = pd.DataFrame({"v": ["[1.5, 2]", "[]", "[3, null]", "NA", "[nan, 4]"]})
    expected = [[1.5, 2], [np.nan] * 2, [3, np.nan], [np.nan] * 2, [np.nan, 4]]
    np.testing.assert_array_equal(to_table(frame).X, expected)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([0.5, 1.5], "column 'v': Row 13 has 2 numbers, but the column's vectors have 3"),
        ([0.5, np.inf, 1], "column 'v': It returned infinity for row 13"),
    ],
)
def test_a_bad_cell_is_named(cell, message):
    with pytest.raises(partita.InputError, match=message):
        to_table(pd.DataFrame({"v": [*VECTORS.tolist(), cell]}))


def test_vectors_may_begin_below_many_missing_cells():
    frame = pd.DataFrame({"v": [None] * 2_000 + VECTORS.tolist(), "empty": None})
    table = to_table(frame)
    assert np.array_equal(table.X[2_000:], VECTORS) and table.excluded_columns == {"empty": "empty"}


def test_intervals_and_lists_of_ids_are_no_vectors():
    ids = [[1, 2, 3][: i % 3 + 1] for i in range(30)]
    frame = pd.DataFrame({"bin": ["(0, 5]", "(5, 9]"] * 15, "ids": ids})
    columns = to_table(frame).columns
    assert columns[0].categories == ["(0, 5]", "(5, 9]"]
    assert not any(column.is_encoded and column.encoder.name == "vector" for column in columns)


@pytest.mark.parametrize("n_clusters", [3, "auto"])
@pytest.mark.parametrize("width", [8, 64, 384])
def test_the_clusters_of_vectors_are_found_beside_an_unrelated_column(width, n_clusters):
    frame, classes = make_vector_frame(width)
    model = partita.NeuralClustering(n_clusters, random_state=0).fit(frame)
    assert adjusted_rand_score(classes, model.labels_) > 0.95


@pytest.mark.parametrize("scale", ["auto", "standard", "unit", "pca"])
def test_a_sole_wide_column_equals_its_matrix(scale):
    vectors, _ = make_vectors(separation=0.2)
    expected = partita.NeuralClustering(3, scale=scale, random_state=0).fit(vectors)
    model = partita.NeuralClustering(3, scale=scale, encoders={"v": "vector"}, random_state=0)
    model.fit(pd.DataFrame({"v": list(vectors)}))
    assert model.score_ == expected.score_ and np.array_equal(model.labels_, expected.labels_)
    assert list(model.columns_) == ["v"]


def test_the_command_line_writes_the_cells_back_and_predicts_from_them(command):
    frame, classes = make_vector_frame()
    frame.assign(truth=classes).to_parquet("table.parquet")
    options = "--label", "truth", "--no-track", "--save", "model.partita", "--report", "fit.html"
    output = command("fit", "table.parquet", *options, "--out", "out.parquet", "--resamples", 2)
    assert "embedding=like cluster 0" in output.out and "embedding[" not in output.out
    output = command("fit", "table.parquet", *options[:3], "--json", "--explain", "--resamples", 0)
    assert json.loads(output.out)["features"] == list(frame) and "embedding[" not in output.out
    assert "embedding[" not in Path("fit.html").read_text()
    written = pd.read_parquet("out.parquet")
    assert np.array_equal(np.stack(written["embedding"]), np.stack(frame["embedding"]))
    frame.assign(embedding=frame["embedding"].map(np.ndarray.tolist)).to_csv("new.csv")
    command("predict", "model.partita", "new.csv", "--out", "predicted.csv")
    assert pd.read_csv("predicted.csv")["cluster"].equals(written["cluster"])
