"""scikit-learn objects in studies: on workers, resumed, tracked, and reproduced by a command."""

import shlex
import threading
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import AgglomerativeClustering, Birch
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA, KernelPCA
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

import partita
from support.processes import create_store, list_mlflow_runs, write_file

pytestmark = pytest.mark.slow

IRIS = load_iris(as_frame=True)
BASE_SETTINGS = {
    "name": "s",
    "datasets": ["iris"],
    "objectives": ["entropy"],
    "seeds": 1,
    "budget": 3,
}


def make_study(power):
    custom = make_pipeline(FunctionTransformer(lambda X: X**power), Birch(threshold=0.1))
    unsaved = {"name": "sklearn", "estimator": KernelPCA(2), "store": "nothing"}
    return partita.Study(
        **BASE_SETTINGS,
        starts=[AgglomerativeClustering(linkage="average"), custom],
        baselines=[Birch(threshold=0.1)],
        include=[{"objective": "entropy", "start": "random", "scale": unsaved}],
        scale=make_pipeline(MinMaxScaler((0, 2)), PCA(2)),
    )


def test_a_study_of_objects_runs_resumes_and_is_reproducible(command):
    create_store()
    first = make_study(2)
    table = first.run(jobs=1, quiet=True)
    assert list(table["status"]) == ["finished"] * 4
    named, custom, unsaved, baseline = (
        table[table["method"].str.contains(word)].iloc[0]
        for word in ("average", "lambda", "KernelPCA", "^sklearn")
    )
    rows = PCA(2).fit_transform(MinMaxScaler((0, 2)).fit_transform(IRIS.data))
    expected = Birch(threshold=0.1, n_clusters=3).fit_predict(rows)
    assert ari(first.stored.labels(baseline.run_id), expected) == 1

    labels = first.stored.labels(named.run_id)
    assert np.array_equal(partita.load(f"runs:/{named.run_id}").predict(IRIS.data), labels)
    command(*shlex.split(named.command)[1:], "--no-track", "--out", "again.csv")
    assert np.array_equal(pd.read_csv("again.csv")["cluster"], labels)
    runs = {run.info.run_id: run.data for run in list_mlflow_runs("s")}
    assert runs[named.run_id].params["start.linkage"] == "average"
    assert pd.isna(custom.command) and " at 0x" not in str(list(runs.values()))
    assert "No model is stored" in str(runs[unsaved.run_id].tags)

    changed = make_study(3).run(jobs=1, quiet=True)
    assert set(table["run_id"]) - set(changed["run_id"]) == {custom.run_id}


def test_a_study_file_sweeps_an_estimators_parameters():
    text = """
        datasets = ["iris"]
        objectives = []
        baselines = [{ name = "sklearn", estimator = "DBSCAN", sweep = { eps = [0.3, 0.6] } }]
        scale = "sklearn(estimator='KernelPCA')"  # A baseline saves no model.
        seeds = 1
    """
    cells = partita.Study.from_file(write_file("study.toml", text)).plan.run_configs
    assert [cell.baseline.estimator.eps for cell in cells] == [0.3, 0.6]


class Keeper(partita.Baseline):
    held: Any = None

    def partition(self, task):
        raise AssertionError("it ran")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"scale": KernelPCA(2)}, "keeps training rows.*store='nothing'"),
        ({"starts": [Keeper(held=threading.Lock())]}, "keeper cannot be sent.*lock.*Create"),
        ({"baselines": [Birch(threshold=threading.Lock())]}, "cannot be copied.*lock"),
    ],
)
def test_unsaveable_or_unserializable_components_are_rejected_up_front(setting, message):
    with pytest.raises(partita.InputError, match=message):
        partita.Study(**BASE_SETTINGS | setting).run()
    assert not list(Path().iterdir())
