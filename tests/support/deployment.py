"""A table, plugins and a model server for the tests of packages and of batch prediction."""

import json
import os
import urllib.request
from contextlib import contextmanager

import numpy as np
import pandas as pd

from support.processes import find_free_port, is_listening, start_process, wait_until, write_file

PROTOTYPES = """
import numpy as np
import partita

class Prototypes(partita.Architecture):
    def initial_weights(self, network, X, count, rng):
        return X[rng.integers(len(X), size=(count, network.n_clusters))].reshape(count, -1)

    def forward(self, network, weights, inputs):
        distances = ((inputs[:, None] - weights.reshape(network.n_clusters, -1)) ** 2).sum(axis=2)
        exponentials = np.exp(distances.min(axis=1, keepdims=True) - distances)
        return [exponentials / exponentials.sum(axis=1, keepdims=True)]
"""
QUICK_FIT = {"objective": "db", "start": "random", "budget": 100, "random_state": 0}


def make_customers(row_count=150, seed=0):
    """Return three groups in a float, an integer and a categorical column, with missing values."""
    rng = np.random.default_rng(seed)
    group = np.arange(row_count) % 3
    frame = pd.DataFrame(
        {
            "spend": (rng.normal(size=row_count) + 8 * group).round(2),
            "visits": rng.integers(10, size=row_count) + 20 * (group == 1),
            "plan": np.array(["basic", "plus", "pro"])[group],
        }
    )
    frame.loc[3::40, "spend"] = np.nan
    frame.loc[5::40, "plan"] = None
    return frame


def write_distribution(name, modules, requirements=(), *, is_plugin=False):
    """Install `modules`, given by path, into site-packages in the working directory."""
    info = f"{name}-1.0.dist-info"
    lines = [f"Name: {name}", "Version: 1.0", *(f"Requires-Dist: {r}" for r in requirements)]
    files = {**modules, f"{info}/METADATA": "\n".join(["Metadata-Version: 2.4", *lines, ""])}
    if is_plugin:
        files[f"{info}/entry_points.txt"] = f"[partita]\n{name} = {name}\n"
    else:
        files[f"{info}/direct_url.json"] = '{"url": "file:///source", "dir_info": {}}'
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in files)
    for path, text in files.items():
        write_file(f"site-packages/{path}", text)


@contextmanager
def serve_model(package, scripts):
    """Run `mlflow models serve` from the environment's directory `scripts`, and yield its port."""
    port, log = find_free_port(), package.with_name("serve.log")
    command = [scripts / "mlflow", "models", "serve", "--model-uri", package]
    command += ["--env-manager", "local", "--host", "127.0.0.1", "--port", str(port)]
    environment = {**os.environ, "PATH": os.pathsep.join([str(scripts), os.defpath])}
    environment |= {"MLFLOW_ALLOW_PICKLE_DESERIALIZATION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    with start_process(command, log, env=environment) as server:
        wait_until(lambda: is_listening(port) or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        yield port


def post_request(port, body, content_type="application/json"):
    url, opener = f"http://127.0.0.1:{port}/invocations", urllib.request.ProxyHandler({})
    request = urllib.request.Request(url, body, {"Content-Type": content_type})
    with urllib.request.build_opener(opener).open(request) as response:
        return json.load(response)["predictions"]
