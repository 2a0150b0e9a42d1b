"""Packages in a real model registry, and served from a new virtual environment."""

import json
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest

import partita
from partita.tracking.connection import connect
from partita.tracking.store_uri import resolve_tracking_uri
from partita_registry.registry import registry
from support.deployment import PROTOTYPES, QUICK_FIT, make_customers, post_request, serve_model
from support.paths import ROOT
from support.processes import (
    create_store,
    find_free_port,
    run_partita,
    run_python,
    start_mlflow_server,
    write_file,
)

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::partita.ColumnWarning")]

FRAME = make_customers()


def fit_with_plugin(frame, **settings):
    registry.load_file(write_file("parts.py", PROTOTYPES))
    return partita.NeuralClustering(3, architecture="prototypes", **QUICK_FIT, **settings).fit(
        frame
    )


@pytest.mark.parametrize("has_server", [False, True])
def test_versions_and_aliases_of_packaged_and_tracked_models(has_server, monkeypatch):
    create_store()
    FRAME.to_csv("rows.csv", index=False)
    port = find_free_port()
    if has_server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    with start_mlflow_server(port) if has_server else nullcontext():
        model = fit_with_plugin(FRAME, track=True)
        expected = model.labels_.tolist()
        assert model.package(register="segments") == "models:/segments/1"
        client = connect(resolve_tracking_uri())
        assert client.get_model_version("segments", "1").run_id == model.run_id_
        client.create_model_version("segments", f"runs:/{model.run_id_}/model", model.run_id_)
        client.set_registered_model_alias("segments", "champion", "1")
        for reference in ("/1", "/2", "/latest", "@champion"):
            assert partita.load(f"models:/segments{reference}").predict(FRAME).tolist() == expected

        Path("parts.py").unlink()
        arguments = ["predict", "models:/segments@champion", "rows.csv", "--out", "labeled.csv"]
        error = run_partita(*arguments).stderr
        assert "models:/segments@champion needs the architecture" in error
        assert "--trust-code" in error
        assert run_partita(*arguments, "--trust-code").returncode == 0
        assert pd.read_csv("labeled.csv")["cluster"].tolist() == expected
        run_python(
            f"""
            import mlflow, pandas, partita
            model = mlflow.pyfunc.load_model("models:/segments@champion")
            assert model.predict(pandas.read_csv("rows.csv")).tolist() == {expected}
            """
        )


def test_a_new_environment_serves_the_package():
    model = fit_with_plugin(FRAME)
    model.package("package")
    Path("parts.py").unlink()
    uv = shutil.which("uv") or ROOT / ".uv/bin/uv"
    scripts = Path("environment/bin").absolute()
    for arguments in (
        ["venv", "--python", sys.executable, "environment"],
        ["pip", "install", "--python", scripts / "python", "-r", "package/requirements.txt"],
    ):
        subprocess.run([uv, "--quiet", *arguments], check=True)
    assert not list(Path("environment").glob("lib/*/site-packages/*partita*"))

    with serve_model(Path("package"), scripts) as port:
        records = json.loads(FRAME.to_json(orient="records", date_format="iso"))
        for body in (
            {"dataframe_records": records},
            {"dataframe_split": json.loads(FRAME.to_json(orient="split", date_format="iso"))},
            {"inputs": records},
        ):
            assert post_request(port, json.dumps(body).encode()) == model.labels_.tolist()
        assert (
            post_request(port, FRAME.to_csv(index=False).encode(), "text/csv")
            == model.labels_.tolist()
        )
        body = {"dataframe_records": records[3:4], "params": {"details": True}}
        pd.testing.assert_frame_equal(
            pd.DataFrame(post_request(port, json.dumps(body).encode()), [3]),
            model.predict(FRAME[3:4], details=True),
        )
