"""The encoder `sentence`, with the real all-MiniLM-L6-v2."""

import os
import shutil
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pexpect
import pytest
from sklearn.metrics import adjusted_rand_score
lazy from sentence_transformers import SentenceTransformer

import partita
from partita_plugins.encoders import Sentence
from support.processes import PARTITA_COMMAND, TIMEOUT_SECONDS, run_partita, run_python, write_file
from support.tables import FAST_FIT_ARGUMENTS
from support.texts import make_texts

TEXTS, TOPICS = make_texts(60)


@pytest.fixture(autouse=True)
def isolate_embedding_cache(monkeypatch, tmp_path):
    """Move Partita's cache, but not the Hub's, which has the same default parent."""
    hub_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", str(hub_home)))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def reference():
    return SentenceTransformer(Sentence().model)


def fit_texts(spec="sentence"):
    return partita.NeuralClustering(3, encoders={0: spec}).fit(TEXTS)


def test_a_missing_extra_is_reported_before_the_file_is_read(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    error = command("fit", "absent.csv", "--encode", "text=sentence", status=2).err
    assert "pip install sentence-transformers" in error and "'.[sentence]'" in error


@pytest.mark.torch
@pytest.mark.parametrize("cache", [True, False])
def test_embeddings_equal_those_of_the_library(reference, cache):
    encoder, texts = Sentence(cache=cache), [*TEXTS[:9], TEXTS[0], None, " "]
    encoder.check_available()
    embeddings = encoder.transform(encoder.fit(texts), texts)
    np.testing.assert_allclose(embeddings[:10], reference.encode(texts[:10]), atol=1e-5)
    assert np.isnan(embeddings[10:]).all()
    assert Path("cache/partita").exists() == cache


@pytest.mark.torch
def test_the_contract_holds():
    partita.check("sentence")


@pytest.mark.torch
def test_a_saved_model_labels_texts_in_any_batch():
    model = fit_texts("sentence(cache=False)")
    assert adjusted_rand_score(TOPICS, model.labels_) == 1
    model.save("model.partita")
    loaded = partita.load("model.partita")
    assert [loaded.predict([text])[0] for text in TEXTS] == model.labels_.tolist()
    labels = loaded.predict(["A delicious pizza", "My package never arrived", None])
    assert labels[:2].tolist() == model.labels_[[2, 1]].tolist()


@pytest.mark.torch
def test_a_directory_may_move_but_not_change(reference, monkeypatch):
    reference.save("project/embedder")
    monkeypatch.chdir("project")
    model = fit_texts("sentence(model='embedder')")
    monkeypatch.chdir("..")
    np.testing.assert_array_equal(model.predict(TEXTS), model.labels_)
    shutil.move("project/embedder", "embedder")
    np.testing.assert_array_equal(model.predict(TEXTS), model.labels_)
    next(reference.parameters()).data[7] += 1
    reference.save("embedder")
    with pytest.raises(partita.InputError, match="have changed since the fit"):
        model.predict(TEXTS)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("model='./absent'", "is no directory"),
        ("model='.'", "has no modules.json"),
        ("model='broken'", "has no usable model"),
        ("device='cuda:99'", "device='cuda:99' is not available"),
    ],
)
def test_an_unusable_option_is_reported_before_the_file_is_read(options, message, command):
    write_file("broken/config.json", "{}")
    error = command("fit", "absent.csv", "--encode", f"text=sentence({options})", status=2).err
    assert message in error


@pytest.mark.torch
def test_only_a_fit_contacts_the_hub(tmp_path):
    fit_texts().save("model.partita")
    user_agents = []

    class EmptyHub(BaseHTTPRequestHandler):
        def do_GET(self):
            user_agents.append(self.headers["User-Agent"])
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), EmptyHub) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        environment = os.environ | {"HF_ENDPOINT": endpoint, "HF_HUB_CACHE": str(tmp_path / "hub")}
        script = """
            import sys, pytest, partita
            model = partita.load("model.partita")
            assert "torch" not in sys.modules
            with pytest.raises(partita.InputError, match="Prediction downloads nothing"):
                model.predict(["A text that is not cached"])
        """
        run_python(script, env=environment)
        assert not user_agents
        result = run_partita("fit", "absent.csv", "--encode", "text=sentence", env=environment)
        server.shutdown()
    assert result.returncode == 2 and "cannot be downloaded" in result.stderr
    assert user_agents and "torch" not in "".join(user_agents)  # A field of the telemetry.


@pytest.mark.torch
def test_a_terminal_shows_a_progress_bar():
    write_file("texts.txt", "\n".join(make_texts(300)[0]))
    arguments = ["fit", "texts.txt", "--encode", "1=sentence", *FAST_FIT_ARGUMENTS]
    environment = os.environ | {"TERM": "xterm"}
    command = [*PARTITA_COMMAND, *arguments]
    with pexpect.spawn(command[0], command[1:], env=environment, timeout=TIMEOUT_SECONDS) as shell:
        output = shell.read().decode()
    assert "Embedding 300 texts" in output and shell.exitstatus == 0
    assert "\\x1b" not in output and "leaked" not in output


@pytest.mark.torch
def test_a_study_on_two_workers_embeds_each_text_once():
    pd.DataFrame({"text": TEXTS * 2}).to_csv("texts.csv", index=False)
    plugin = """
        from sentence_transformers import SentenceTransformer

        def encode(self, texts, encode=SentenceTransformer.encode, **options):
            with open("embedded.txt", "a") as log:
                log.writelines(f"{text}\\n" for text in texts)
            return encode(self, texts, **options)

        SentenceTransformer.encode = encode
    """
    write_file("recorder.py", plugin)
    study = """
        name = "texts"
        plugins = ["recorder.py"]
        datasets = [{ path = "texts.csv", k = 3 }]
        encoders = [{ text = "sentence" }]
        objectives = ["clarity"]
        baselines = ["kmeans"]
        seeds = 2
    """
    result = run_partita("run", write_file("study.toml", study), "--jobs", 2)
    assert result.returncode == 0, result.stderr
    assert sorted(Path("embedded.txt").read_text().splitlines()) == sorted([".", *TEXTS])
