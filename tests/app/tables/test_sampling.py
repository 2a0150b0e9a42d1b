"""The sample of a large table. The sizes are scaled down, so that 60,000 rows are large."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score

import partita
from partita.tables import load_table, resolve_dataset
from partita.tables.reader import column_values
from partita.tables.sampling import loading, sampler
from partita.tables.sampling.loading import SampledTable, SamplingPolicy

ROW_COUNT, SAMPLE_ROWS = 60_000, 2_000


@pytest.fixture(autouse=True)
def reduce_sizes(monkeypatch):
    monkeypatch.setattr(loading, "SAMPLE_ROWS", SAMPLE_ROWS)
    monkeypatch.setattr(sampler, "_PILOT_ROWS", 1_000)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    classes = rng.choice(3, ROW_COUNT, p=[0.5, 0.3, 0.2])
    values = rng.normal(size=(ROW_COUNT, 3)) + 9 * np.eye(3)[classes]
    return pd.DataFrame(values, columns=["x", "y", "z"]).assign(truth=classes)


def write_files(frame, directory="data", file_count=3, suffix="parquet"):
    Path(directory).mkdir()
    for index, rows in enumerate(np.array_split(np.arange(len(frame)), file_count)):
        getattr(frame.iloc[rows], f"to_{suffix}")(f"{directory}/{index}.{suffix}", index=False)
    return directory


def load_sample(path, **options):
    table = load_table(resolve_dataset(path, **options), None, None, SamplingPolicy())
    assert isinstance(table, SampledTable)
    return table


def sample_frame(frame, **options):
    table = load_sample(write_files(frame), **options)
    return pd.DataFrame(table.X, columns=table.features)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("decimals", [0, 3])
def test_sample_ignores_order_files_and_labels(frame, suffix, decimals):
    frame = frame.round(decimals).assign(plan=np.where(frame.index < 9, "rare", "common"))
    frame.loc[100:130, "x"] += 80
    frame.loc[200:900, "y"] = np.nan
    first = load_sample(write_files(frame, "first", 1, suffix), label="truth")
    shuffled = frame.sample(frac=1, random_state=0).assign(truth=np.arange(ROW_COUNT) % 7)
    shuffled = shuffled.sort_values("plan").iloc[:, ::-1]
    second = load_sample(write_files(shuffled, "second", 7, suffix), label="truth")
    assert first.features == ["x", "y", "z", "plan=common", "plan=rare"]
    np.testing.assert_array_equal(first.X, second.X[:, [4, 3, 2, 0, 1]])
    np.testing.assert_array_equal(first.X[:, :3], frame.iloc[first.file_indices, :3])


@pytest.mark.parametrize("distinct_fraction", [0, 0.4])
def test_duplicated_rows_keep_their_proportions(frame, distinct_fraction):
    rng = np.random.default_rng(1)
    is_repeated = rng.random(ROW_COUNT) >= distinct_fraction
    frame.loc[is_repeated, ["x", "y", "z"]] = 9 * np.eye(3)[frame.truth[is_repeated]]
    frame["truth"] = rng.random(ROW_COUNT) < 0.25
    table = load_sample(write_files(frame), label="truth")
    expected = (frame[["x", "y", "z"]] == 9).mean()
    np.testing.assert_allclose((table.X == 9).mean(axis=0), expected, atol=0.01)
    assert (table.labels[table.X[:, 0] == 9] == "true").mean() == pytest.approx(0.25, abs=0.02)


def test_rare_categories_flags_and_outlier_groups_are_included(frame):
    frame["plan"], frame["flag"] = "basic", 0
    frame.loc[ROW_COUNT - 6 :, "plan"], frame.loc[:6, "flag"] = "gold", 1
    frame.loc[100:111, ["x", "y", "z"]] = np.random.default_rng(1).normal(9, 1, (12, 3))
    frame.loc[200:214, "z"] -= 200
    sample = sample_frame(frame, drop="truth")
    assert (sample["plan=gold"].sum(), sample.flag.sum()) == (6, 7)
    assert (sample[["x", "y", "z"]] > 6).all(axis=1).sum() >= 8  # Within each column's range.
    assert (sample.z < -100).sum() >= 8
    assert len(sample) < 1.03 * SAMPLE_ROWS


def test_heavy_tails_are_not_oversampled():
    values = np.random.default_rng(0).lognormal(size=(ROW_COUNT, 4))
    sample = sample_frame(pd.DataFrame(values, columns=list("abcd")))
    assert len(sample) == SAMPLE_ROWS
    np.testing.assert_allclose(sample.mean(), values.mean(axis=0), rtol=0.1)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_row_numbers_and_sorted_keys_are_not_features(frame, suffix):
    frame = frame.assign(
        n=frame.index + 1, customerid=frame.index * 3, note=frame.x.astype(str) + "?x"
    )
    table = load_sample(write_files(frame, suffix=suffix), label="truth")
    assert table.features == ["x", "y", "z"]


def test_messages_give_row_numbers_of_the_whole_table(frame):
    frame.loc[50_000:, "x"] = np.inf
    with pytest.raises(partita.InputError, match=r"infinity, first in row 5\d,\d{3}\."):
        load_sample(write_files(frame))


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_fit_labels_and_scores_all_rows(command, frame, suffix):
    frame.loc[::10, "truth"] = 0
    write_files(frame, suffix=suffix)
    arguments = ["-k", 3, "--label", "truth", "--no-track", "--json", "--out", "out.csv"]
    summary = json.loads(command("fit", "data", *arguments, "--save", "model.partita").out)
    output = pd.read_csv("out.csv")
    pd.testing.assert_frame_equal(output.drop(columns="cluster"), frame)
    assert output.cluster.tolist() == partita.load("model.partita").predict(frame).tolist()
    assert (summary["rows"], summary["sample_rows"]) == (ROW_COUNT, SAMPLE_ROWS)
    assert summary["sizes"] == np.bincount(output.cluster).tolist()
    assert summary["ari"] == pytest.approx(adjusted_rand_score(frame.truth, output.cluster))


def test_explanation_identifies_rows_of_the_whole_table(command, frame):
    frame.assign(user_id=[f"u{index}" for index in frame.index]).to_parquet("data.parquet")
    arguments = ["-k", 3, "--drop", "truth", "--no-track", "--explain", "--resamples", 0]
    output = command("fit", "data.parquet", *arguments, "--report", "report.html").out
    assert "60,000 rows" in output
    assert "a sample of 2,000" in Path("report.html").read_text()
    examples = [line.split() for line in output.splitlines() if line.lstrip()[:1] == "u"]
    examples = [cells for cells in examples if cells[0][1:].isdecimal()]
    assert len(examples) == 9
    for name, *values in examples:
        assert (
            np.abs(frame.iloc[int(name[1:]), :3].to_numpy(float)[:, None] - float(values[0])).min()
            < 0.1
        )


@pytest.mark.parametrize(
    ("arguments", "setting"),
    [
        (["--max-rows", "none"], "max_rows=None"),
        (["--max-cluster-size", "0.6"], "max_cluster_size"),
        (["--min-cluster-size", "50"], "min_cluster_size"),
        (["--sample-weight", "truth"], "sample_weight"),
        (["--known-labels", "truth"], "known_labels"),
    ],
)
def test_a_setting_that_needs_all_rows_is_named_if_they_do_not_fit(
    command, frame, monkeypatch, arguments, setting
):
    monkeypatch.setattr(column_values, "MAX_TABLE_CELLS", 50_000)
    error = command("fit", write_files(frame), "--no-track", *arguments, status=2).err
    assert f"{setting} needs all rows of data in memory" in error


def test_size_bounds_hold_on_all_rows(command, frame):
    arguments = ["-k", 3, "--drop", "truth", "--no-track", "--json", "--max-cluster-size", 0.45]
    summary = json.loads(command("fit", write_files(frame), *arguments).out)
    assert sum(summary["sizes"]) == ROW_COUNT
    assert max(summary["sizes"]) <= 0.45 * ROW_COUNT


def test_score_says_that_it_samples_unless_exact(command, frame):
    arguments = [
        "score",
        write_files(frame),
        "--label",
        "truth",
        "--index",
        "db",
        "--scale",
        "none",
    ]
    expected = partita.score("db", frame[["x", "y", "z"]], frame.truth)
    sampled, exact = command(*arguments, "--json"), command(*arguments, "--json", "--exact")
    assert "Computed on a sample" in sampled.err
    assert json.loads(sampled.out)["db"] == pytest.approx(expected, rel=0.05)
    assert json.loads(exact.out)["db"] == pytest.approx(expected)


def test_estimator_takes_a_path(frame):
    frame = frame.drop(columns="truth")
    model = partita.NeuralClustering(3, random_state=0).fit(Path(write_files(frame)))
    assert model.n_training_rows_ == SAMPLE_ROWS
    assert model.labels_.tolist() == model.predict(frame).tolist()
    assert model.predict("data/*.parquet").tolist() == model.labels_.tolist()
    details = model.predict("data", details=True)
    pd.testing.assert_frame_equal(details, model.predict(frame, details=True))
    assert model.score("data") == pytest.approx(model.score(frame), abs=0.02)
    frame[:300].to_csv("small.csv", index=False)
    assert model.score("small.csv") == pytest.approx(model.score(frame[:300]))
    with pytest.raises(partita.InputError, match="sample_weight needs X in memory"):
        model.fit("data", sample_weight=np.ones(ROW_COUNT))
    with pytest.raises(partita.InputError, match="X is the path 'data'"):
        model.explain("data")


def test_estimator_takes_reader_options_in_a_spec(frame):
    write_files(frame.astype({"truth": str}), suffix="csv")
    model = partita.NeuralClustering(3, feature_weights={0: 2}, random_state=0)
    model.fit("file(path='data', drop='truth')")
    assert model.model_.scaling.column_weights == {"x": 2}
    assert adjusted_rand_score(frame.truth, model.labels_) > 0.99


def test_string_views_and_lists_are_sampled(frame):
    table = pa.table(frame[["x", "y"]]).append_column(
        "v", pa.array(list(frame[["z", "x"]].to_numpy()))
    )
    plans = pa.array(np.where(frame.truth, "a", "b"), pa.string_view())
    pq.write_table(table.append_column("plan", plans), "data.parquet")
    sample = load_sample("data.parquet")
    np.testing.assert_array_equal(sample.X[:, 2], frame.z[sample.file_indices])
    assert sample.features[-2:] == ["plan=a", "plan=b"]


@pytest.mark.parametrize(("max_rows", "row_count"), [("auto", SAMPLE_ROWS), ("none", ROW_COUNT)])
@pytest.mark.parametrize("entry", ["data", {"path": "data/*.parquet"}])
def test_a_study_takes_a_directory_or_a_pattern(frame, tmp_path, entry, max_rows, row_count):
    write_files(frame.drop(columns="truth"))
    study = partita.Study(tmp_path, name="study", datasets=[entry], k=3, max_rows=max_rows)
    ((data, *_),) = study.plan.datasets
    assert (data.name, len(data.table.X)) == ("data", row_count)


def test_fit_labels_a_file_without_a_header(command, frame):
    frame.to_csv("data.csv", header=False)
    command("fit", "data.csv", "-k", 3, "--label", -1, "--no-track", "--out", "out.csv")
    assert adjusted_rand_score(frame.truth, pd.read_csv("out.csv").cluster) > 0.99
