"""Encoders as an axis of studies, and as a setting of the tuner."""

import shlex

import numpy as np
import pytest

import partita
from partita.report import Report
from partita.tuning import tune
from support.encoded_tables import make_vector_frame
from support.processes import create_store, list_mlflow_runs, write_file

PLUGIN = """
from pathlib import Path
import numpy as np
import partita

@partita.encoder()
def head(values, count: int = 8):
    with Path("calls.txt").open("a") as file:
        print(count, file=file)
    return np.array(list(values))[:, :count]
"""
STUDY = """
datasets = [{ path = "table.parquet", label = "truth", k = 3 }]
plugins = ["plugin.py"]
objectives = ["db"]
optimizers = ["de"]
baselines = ["kmeans"]
budget = 60
feature_weights = { length = 0.2 }
seeds = 2
encoders = [
    "auto",
    { embedding = "none" },
    { embedding = { name = "head", sweep = { count = [2, 8] } } },
]
"""
ENCODERS = ["auto", "embedding=none", "embedding=head(count=2)", "embedding=head"]


@pytest.fixture(autouse=True)
def write_inputs():
    frame, classes = make_vector_frame()
    frame.assign(truth=classes).to_parquet("table.parquet")
    write_file("plugin.py", PLUGIN)


def get_run_keys(**keys):
    dataset = {"path": "table.parquet", "label": "truth", "k": 3}
    keys = {"objectives": ["db"], "baselines": ["kmeans"], "seeds": 1, **keys}
    study = partita.Study(name="study", datasets=[dataset], plugins="plugin.py", **keys)
    return [config.key for config in study.plan.run_configs]


def test_each_entry_is_run_tracked_ranked_and_reproducible(command, tmp_path):
    create_store()
    write_file("study.toml", STUDY)
    study = partita.Study.from_file("study.toml")
    table = study.run(jobs=1, quiet=True)
    assert set(table["status"]) == {"finished"} and len(table) == 16
    assert (tmp_path / "calls.txt").read_text().split() == ["2", "8"]

    leaderboard = study.leaderboard().set_index("method")
    ari = [leaderboard.loc[f"kmeans, encoders: {text}", "ari"] for text in ENCODERS]
    assert ari[0] > 0.9 > 0.1 > ari[1]
    assert set(leaderboard["contest"].dropna()) == {f"db, encoders: {text}" for text in ENCODERS}
    assert "embedding=head(count=2)" in Report(study.stored).html

    runs = {run.info.run_id: run.data for run in list_mlflow_runs("study")}
    row = table[table["method"] == "db + de + mlp, encoders: embedding=head(count=2)"].iloc[0]
    assert runs[row["run_id"]].params["encoders"] == "embedding=head(count=2)"
    arguments = shlex.split(row["command"])[1:]
    command(*arguments, "--no-track", "--save", "model.partita")
    assert partita.load("model.partita").score_ == pytest.approx(row["score"])


def test_a_run_keeps_its_identity_beside_other_entries():
    default, head = get_run_keys(), get_run_keys(encoders={"embedding": "head"})
    assert not set(default) & set(head)
    assert set(get_run_keys(encoders=[{"embedding": "head"}, "auto"])) == {*default, *head}
    assert set(head) < set(get_run_keys(encoders={"embedding": ["head(count=2)", "head"]}))


def test_a_column_is_encoded_once_for_entries_that_share_its_encoder(tmp_path):
    entries = [{"embedding": "head"}, {"embedding": "head", "length": "vector"}]
    assert len(set(get_run_keys(encoders=entries, include=[{"encoders": "auto"}]))) == 5
    assert (tmp_path / "calls.txt").read_text().split() == ["8"]


@pytest.mark.parametrize(
    ("encoders", "message"),
    [
        ({"embeding": "vector"}, "Dataset table: encoders: there is no column 'embeding'"),
        ({"embedding": "vektor"}, "Unknown encoder 'vektor'"),
        ({"embedding": []}, "empty list"),
        ("vector", "encoders must map columns to encoders"),
    ],
)
def test_bad_entries_are_rejected_before_any_run(encoders, message):
    with pytest.raises(partita.InputError, match=message):
        get_run_keys(encoders=encoders)


def test_a_frame_and_a_built_in_dataset_take_encoders():
    frame, classes = make_vector_frame()
    entries = {"embedding": [None, "vector"]}
    dataset = partita.Table(frame, labels=classes, k=3)
    plan = partita.Study(name="study", datasets=[dataset], encoders=entries, seeds=1).plan
    widths = [config.data.get_scaled(config.method).raw.shape[1] for config in plan.run_configs]
    assert widths == [1, 66]
    plan = partita.Study(name="study", datasets=["iris"], encoders={"1": "vector"}, seeds=1).plan
    table = plan.datasets[0].data.table
    assert table.columns[0].is_encoded and np.array_equal(table.X[0], [5.1, 3.5, 1.4, 0.2])


@pytest.mark.slow
def test_the_tuner_reads_its_data_with_the_encoders(tmp_path):
    create_store()
    keys = {"settings": 2, "problems": 2, "budget": 100, "fresh": 0, "jobs": 1, "quiet": True}
    calls = []

    @partita.encoder()
    def first(values):
        calls.append(len(values))
        return np.array(list(values))[:, :2]

    data = ["file(path='table.parquet', label='truth', k=3)"]
    result = tune("de", objectives=["db"], data=data, encoders={"embedding": first}, **keys)
    assert len(result.ranking) == 2 and calls == [240]
