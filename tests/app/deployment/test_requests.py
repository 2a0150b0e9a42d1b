"""Requests to a tracked model, through the handler of MLflow's scoring server."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
lazy import mlflow.pyfunc
lazy from mlflow.exceptions import MlflowException
lazy from mlflow.pyfunc.scoring_server import invocations

from partita import NeuralClustering
from support.deployment import QUICK_FIT
from support.processes import create_store
from support.texts import make_texts

pytestmark = pytest.mark.filterwarnings("ignore::partita.ColumnWarning")

TEXTS, GROUPS = make_texts(90)


def fit_and_serve(X, known_labels=None, **settings):
    """Return a tracked estimator, its MLflow model, and a function that posts JSON to that."""
    create_store()
    model = NeuralClustering(3, track=True, **QUICK_FIT, **settings)
    model.fit(X, known_labels=known_labels)
    (path,) = Path("mlruns").rglob("MLmodel")
    served = mlflow.pyfunc.load_model(str(path.parent))

    def post_json(**body):
        schema = served.metadata.get_input_schema()
        response = invocations(json.dumps(body), "application/json", served, schema).response
        return json.loads(response)["predictions"]

    return model, served, post_json


def test_encoded_columns_are_sent_as_json():
    noise = np.random.default_rng(0).normal(size=(len(GROUPS), 4))
    frame = pd.DataFrame(
        {
            "review": TEXTS,
            "embedding": list(noise + 4 * np.eye(4)[GROUPS]),
            "tags": [["a", "b"], ["c"], ["a", "d"]] * 30,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(300 * GROUPS, "D"),
            "lat": 20 * GROUPS + noise[:, 0].round(3),
            "lon": noise[:, 1].round(3),
        }
    )
    frame.loc[4, :] = None
    encoders = {"review": "tfidf", "embedding": "vector", "tags": "multilabel"}
    encoders |= {"joined": "datetime", ("lat", "lon"): "geographic"}
    model, served, post_json = fit_and_serve(frame, encoders=encoders)
    assert served.metadata.get_input_schema().input_names() == list(frame)
    records = json.loads(frame.to_json(orient="records", date_format="iso"))
    for rows in (slice(None), slice(4, 5), slice(5, 6)):
        details = post_json(dataframe_records=records[rows], params={"details": True})
        expected = model.predict(frame[rows], details=True).reset_index(drop=True)
        pd.testing.assert_frame_equal(pd.DataFrame(details), expected)


def test_a_list_of_texts_gets_a_named_cluster_each():
    known_labels = ["print", "ship", "eat"] * 10 + [None] * 60
    model, served, post_json = fit_and_serve(pd.DataFrame({"review": TEXTS}), known_labels)
    assert served.metadata.get_output_schema().input_types()[0].name == "string"
    assert post_json(inputs=TEXTS) == post_json(inputs={"review": TEXTS}) == model.labels_.tolist()


def test_an_array_is_encoded_and_an_error_reaches_the_client():
    X = np.column_stack([8.0 * GROUPS, np.sin(np.arange(90))])
    model, _, post_json = fit_and_serve(X, encoders={0: "cyclic(period=24)"})
    assert post_json(inputs=X.tolist()) == model.labels_.tolist()
    with pytest.raises(MlflowException, match="takes 2 columns") as error:
        post_json(inputs=[[1, 2, 3]])
    assert error.value.get_http_status_code() == 400
