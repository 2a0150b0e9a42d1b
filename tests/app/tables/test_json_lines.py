"""JSON Lines as input and as output."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import partita
from partita.tables.reader import json_lines
from support.tables import FAST_FIT_ARGUMENTS, load_table, save_file

RECORDS = [
    {
        "id": f"{row:04}",
        "spend": row % 2 * 50 + row / 8,
        "plan": ["basic", "été"][row % 2],
        "embedding": [row % 2 + row / 100, 0.5, -row / 50],
    }
    for row in range(40)
]


def save_records(records, name="rows.jsonl", encoding="utf-8", newline="\n"):
    lines = (json.dumps(record, ensure_ascii=False) + newline for record in records)
    content = "".join(lines).encode(encoding)
    return save_file(gzip.compress(content) if name.endswith(".gz") else content, name)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"name": "rows.ndjson.gz"},
        {"encoding": "utf-8-sig", "newline": "\r\n\r\n"},
        {"encoding": "utf-16"},
    ],
)
def test_the_table_equals_that_of_parquet(options):
    pd.DataFrame(RECORDS).to_parquet("rows.parquet")
    table, expected = load_table(save_records(RECORDS, **options)), load_table("rows.parquet")
    assert table.features == expected.features
    assert np.array_equal(table.X, expected.X)
    assert table.columns[-1].encoder.name == "vector"


@pytest.mark.parametrize("block_characters", [1, 10**6])
def test_keys_and_types_may_vary_between_lines(monkeypatch, block_characters):
    monkeypatch.setattr(json_lines, "_BLOCK_CHARACTERS", block_characters)
    records = [
        {"a": 1, "b": None, "user": None},
        {"b": 7, "a": 2.5, "user": {"age": 30}},
        {},
        {"a": float("nan"), "b": "n/a", "user": {"age": 41}, "late": 10**20},
        {"a": -4, "b": "9.5", "late": 3},
    ]
    table = load_table(save_records(records))
    expected = {
        "a": [1, 2.5, None, None, -4],
        "b": [None, 7, None, None, 9.5],
        "user.age": [None, 30, None, 41, None],
        "late": [None, None, None, 1e20, 3],
    }
    actual = pd.DataFrame(table.X, columns=table.features)
    pd.testing.assert_frame_equal(actual, pd.DataFrame(expected))


@pytest.mark.parametrize(
    "line", ['{"a": 1', '{"a": 1} {"a": 2}', "[1]", "null", "{'a': 1}", '{"a": 1},']
)
def test_a_malformed_line_is_named(monkeypatch, line):
    monkeypatch.setattr(json_lines, "_BLOCK_CHARACTERS", 20)
    path = save_file('{"a": 0}\n' * 5 + f"\n{line}\n", "rows.jsonl")
    with pytest.raises(partita.InputError, match=r"rows\.jsonl: Line 7 is not one JSON object"):
        load_table(path)


def test_a_leading_comment_is_named_or_skipped():
    path = save_file("# Exported today\n" + Path(save_records(RECORDS)).read_text("utf-8"))
    with pytest.raises(partita.InputError, match="Line 1 is not one JSON object"):
        load_table(path)
    assert len(load_table(path, skip=1).X) == len(RECORDS)


def test_output_lines_only_get_the_cluster(command):
    records = [*RECORDS, {"spend": "n/a", "extra": {"tags": [1, "a"]}}, {}]
    path = save_records(records)
    command("fit", path, *FAST_FIT_ARGUMENTS, "--save", "model", "--out", "out.jsonl.gz")
    written = gzip.decompress(Path("out.jsonl.gz").read_bytes()).decode()
    labeled = list(map(json.loads, written.splitlines()))
    labels = [record.pop("cluster") for record in labeled]
    assert labeled == records
    assert labels[:40] == labels[:2] * 20 and labels[0] != labels[1]
    assert command("predict", "model", path).out == written
    command("predict", "model", path, "--out", "out.parquet")
    assert pd.read_parquet("out.parquet")["cluster"].tolist() == labels
    assert (
        "silhouette"
        in command("score", "out.jsonl.gz", "--label", "cluster", "--index", "silhouette").out
    )


@pytest.mark.parametrize("source", ["rows.csv", "rows.parquet"])
def test_other_formats_become_json_lines(command, source):
    frame = pd.DataFrame(RECORDS).drop(columns="embedding")
    frame.loc[0, ["spend", "plan"]] = None
    frame.to_csv("rows.csv", index=False)
    frame.to_parquet("rows.parquet")
    command("fit", source, *FAST_FIT_ARGUMENTS, "--out", "out.ndjson")
    first, second, *_ = map(json.loads, Path("out.ndjson").read_text("utf-8").splitlines())
    assert first == {"id": "0000", "spend": None, "plan": None, "cluster": first["cluster"]}
    assert second == {"id": "0001", "spend": 50.125, "plan": "été", "cluster": second["cluster"]}


def test_a_directory_of_files():
    Path("parts").mkdir()
    save_records(RECORDS[:25], "parts/1.jsonl")
    save_records(RECORDS[25:], "parts/2.jsonl.gz")
    save_file("Not a table.", "parts/README")
    assert np.array_equal(load_table("parts").X, load_table(save_records(RECORDS)).X)
