"""Resuming a study after a plugin's input file or a library has changed."""

from pathlib import Path

import pandas as pd
import pytest

import partita
from partita.study import runner, verification
from partita.study.pools import LocalPool
from partita.tracking import open_study
from support.processes import create_store, write_file

pytestmark = pytest.mark.slow

PLUGIN = """
import os
from pathlib import Path
import numpy as np
import partita

def read_factor():
    return float(Path("factor.txt").read_text())

def compute_spread(X, labels):
    return max(X[labels == c].std() for c in set(labels))

@partita.index(direction="min")
def weighted(X, labels):
    return read_factor() * compute_spread(X, labels)

class WeightDecay(partita.Objective):
    direction, needs = "min", "layers"
    def score(self, prepared, output):
        return read_factor() * float((output.weights ** 2).sum())

@partita.index(direction="min")
def target_k(X, labels):
    return abs(len(set(labels)) - 1 - read_factor())

@partita.index(direction="min")
def per_call(X, labels):
    return compute_spread(X, labels) + np.random.default_rng().random()

@partita.index(direction="min")
def per_process(X, labels):
    return compute_spread(X, labels) + os.getpid()
"""


@pytest.fixture(autouse=True)
def project():
    create_store()
    write_file("plugin.py", PLUGIN)
    write_file("factor.txt", "1")


def run_study(**keys):
    defaults = {"optimizers": ["de"], "architectures": ["linear"], "baselines": ["kmeans"]}
    defaults |= {"seeds": 1, "budget": 60, "plugins": ["plugin.py"], "projection": False}
    return partita.Study(name="s", datasets=["iris"], **defaults | keys).run(jobs=1)


def list_repeated(before, after):
    return (before["run_id"] != after["run_id"]).tolist()


def test_a_changed_file_repeats_the_runs_that_it_affects_and_rescores_the_others():
    keys = {"objectives": ["weighted", "weightdecay", "db"], "max_rows": 100}
    before = run_study(**keys)
    pd.testing.assert_frame_equal(run_study(**keys), before)
    write_file("factor.txt", "2")
    after = run_study(**keys)
    assert list_repeated(before, after) == [True, True, False, False]
    assert after["score"][:2].tolist() == pytest.approx((2 * before["score"][:2]).tolist())
    assert after["index_weighted"].tolist() == pytest.approx(list(2 * before["index_weighted"]))
    pd.testing.assert_frame_equal(open_study("s").table, after)
    runs = map(open_study("s").experiment.client.get_run, before["run_id"])
    assert [run.data.tags["partita.current"] for run in runs] == ["false", "false", "true", "true"]
    pd.testing.assert_frame_equal(run_study(**keys), after)


def test_a_changed_file_repeats_the_choice_of_k():
    keys = {"objectives": [], "k": "2..4", "choose_by": "target_k"}
    assert run_study(**keys)["chosen_k"].tolist() == [2]
    write_file("factor.txt", "3")
    assert run_study(**keys)["chosen_k"].tolist() == [4]


def test_nondeterministic_indices_repeat_no_run(capsys):
    before = run_study(objectives=["per_call", "per_process"])
    pd.testing.assert_frame_equal(run_study(objectives=["per_call", "per_process"]), before)
    assert "kept unverified: index_per_call, index_per_process, per_" in capsys.readouterr().err


def test_runs_that_cannot_be_rescored_are_kept(capsys):
    before = run_study(objectives=["weighted"])
    Path("factor.txt").unlink()
    pd.testing.assert_frame_equal(run_study(objectives=["weighted"]), before)
    assert "could not be rescored" in capsys.readouterr().err


def test_built_in_components_are_rescored_once_after_a_library_upgrade(monkeypatch):
    keys = {"objectives": ["db", "ch", "entropy", "clarity", ["db", "ch"]], "k": [2, 3]}
    before = run_study(**keys)
    # As if the previous libraries had computed another score.
    open_study("s").experiment.client.log_metric(before["run_id"][0], "score", 123.0)
    for module in (verification, runner):
        monkeypatch.setattr(module, "get_library_digest", lambda: "upgraded")
    after = run_study(**keys)
    expected = (before["objective"] == "db") | before["baseline"].notna()
    assert list_repeated(before, after) == expected.tolist()
    assert after["score"].equals(before["score"])
    monkeypatch.delattr(LocalPool, "submit")
    pd.testing.assert_frame_equal(run_study(**keys), after)
