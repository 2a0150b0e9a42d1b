from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from partita_plugins.encoders import embedding_cache
from partita_plugins.encoders.embedding_cache import EmbeddingCache

DATABASE = Path("cache/partita/embeddings.db")


class RecordingModel:
    def __init__(self):
        self.texts = []

    def __call__(self, texts):
        self.texts += texts
        return np.array([np.arange(384) + len(text) for text in texts], np.float32)


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return RecordingModel()


def test_entries_are_keyed_by_model_and_text(model):
    EmbeddingCache("one").get_or_compute(model, ["a", "bb"])
    vectors = EmbeddingCache("one").get_or_compute(model, ["ccc", "bb", "a"])
    assert (vectors[:, 0].tolist(), model.texts) == ([3, 2, 1], ["a", "bb", "ccc"])
    EmbeddingCache("two").get_or_compute(model, ["a"])
    assert model.texts == ["a", "bb", "ccc", "a"]


def test_concurrent_callers_embed_once(model):
    texts = [f"text {i}" for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: EmbeddingCache("one").get_or_compute(model, texts), range(4)))
    assert model.texts == texts


def test_the_file_has_no_text_and_no_plain_vector(model):
    (vector,) = EmbeddingCache("one").get_or_compute(model, ["secret diagnosis"])
    content = DATABASE.read_bytes()
    assert b"secret" not in content and vector[:4].tobytes() not in content


def test_the_oldest_entries_are_evicted(model, monkeypatch):
    monkeypatch.setattr(embedding_cache, "MAX_CACHE_BYTES", 200_000)
    cache = EmbeddingCache("one")
    for chunk in range(50):
        cache.get_or_compute(model, [f"{chunk} {i}" for i in range(10)])
    assert DATABASE.stat().st_size < 300_000
    model.texts.clear()
    cache.get_or_compute(model, ["0 0", "49 9"])
    assert model.texts == ["0 0"]


def test_a_damaged_cache_is_bypassed(model, caplog):
    DATABASE.parent.mkdir(parents=True)
    DATABASE.write_text("not a database" * 100)
    assert EmbeddingCache("one").get_or_compute(model, ["abc"])[0, 0] == 3
    assert "not cached" in caplog.text
