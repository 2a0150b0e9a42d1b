"""Polars inputs give the results of their pandas equivalents."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import partita

pytestmark = pytest.mark.filterwarnings(
    "error::polars.exceptions.PerformanceWarning", "ignore::partita.ColumnWarning"
)

POINTS, GROUPS = make_blobs(90, 4, centers=3, cluster_std=0.5, random_state=0)
COLUMNS = {
    "age": [None, *POINTS[1:, 0]],
    "plan": np.array(["basic", "plus", "pro"])[GROUPS].tolist(),
    "embedding": POINTS[:, 1:].tolist(),
}


def fit_model(X):
    return partita.NeuralClustering(3, random_state=0).fit(X)


@pytest.mark.parametrize("list_type", [pl.List(pl.Float64), pl.Array(pl.Float64, 3)])
@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.lazy])
def test_frames_equal_pandas(convert, list_type):
    types = {"embedding": list_type, "plan": pl.Categorical}
    X, reference = convert(pl.DataFrame(COLUMNS).cast(types)), pd.DataFrame(COLUMNS)
    model, expected = fit_model(X), fit_model(reference)
    assert model.model_.features == expected.model_.features
    assert model.model_.scaling.columns[2].encoder.name == "vector"
    assert model.predict(X).tolist() == model.labels_.tolist() == expected.labels_.tolist()
    assert model.score(X) == expected.score(reference)
    assert str(model.explain(X, resamples=0)) == str(expected.explain(reference, resamples=0))
    assert partita.score("db", X, pl.Series(GROUPS)) == partita.score("db", reference, GROUPS)


def test_each_call_runs_a_query_once():
    calls = []
    query = pl.LazyFrame(COLUMNS).map_batches(lambda frame: calls.append(1) or frame)
    model = fit_model(query)
    model.predict(query, details=True)
    model.score(query)
    model.explain(query, resamples=0)
    model.compute_transitions(model, query)
    assert len(calls) == 5


@pytest.mark.parametrize("series_type", [pl.Series, pd.Series])
@pytest.mark.parametrize("name", ["plan", "embedding"])
def test_a_series_is_one_column(series_type, name):
    X = series_type(name=name, **{"values" if series_type is pl.Series else "data": COLUMNS[name]})
    model = fit_model(X)
    assert list(model.columns_) == [name]
    assert adjusted_rand_score(GROUPS, model.predict(X)) == 1


def test_a_study_takes_a_lazy_frame():
    datasets = [
        {"table": partita.Table(frame_type(COLUMNS), k=3), "title": frame_type.__name__}
        for frame_type in (pl.LazyFrame, pd.DataFrame)
    ]
    study = partita.Study(name="polars", datasets=datasets, baselines=[], seeds=[0])
    actual, expected = study.run(jobs=1)["score"]
    assert actual == expected


def test_polars_and_anndata_are_not_imported():
    code = (
        "import sys, pandas, partita; X = pandas.DataFrame({'a': [1.5, 2, 8, 9]});"
        "partita.profile_clusters(X, [0, 0, 1, 1]); partita.NeuralClustering;"
        "assert not {'polars', 'anndata', 'h5py'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
