"""A bounded cache of embeddings on disk, which the processes of a study share.

A hash of the model and the text gives an entry's key and the keystream that encrypts its vector.
So the file holds no text, and no embedding from which a text could be estimated.
"""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from filelock import FileLock

from partita_numerics.arrays import Floats

MAX_CACHE_BYTES = 2**30

_KEY_BYTES = 16
_LOCK_COUNT = 16  # Processes that embed different texts rarely wait for each other.
_BUSY_TIMEOUT_SECONDS = 60


class EmbeddingCache:
    """The entries of one version of a model."""

    def __init__(self, revision: str) -> None:
        self._revision, self._is_usable = revision, True

    def get_or_compute(self, embed: Callable[[list[str]], Floats], texts: list[str]) -> Floats:
        """Return the embeddings of distinct `texts`, calling `embed` for the uncached ones."""
        vectors: dict[str, Floats] = {}

        def compute_missing() -> list[str]:
            if missing := [text for text in texts if text not in vectors]:
                vectors.update(zip(missing, embed(missing), strict=True))
            return missing

        try:
            if self._is_usable:
                directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
                (directory := directory / "partita").mkdir(0o700, parents=True, exist_ok=True)
                # A process that needs the same texts waits here, and then finds them.
                lock = FileLock(directory / f"{self._hash(texts[0])[0] % _LOCK_COUNT}.lock")
                with lock, closing(_connect(directory / "embeddings.db")) as database:
                    vectors.update(self._read(database, texts))
                    self._write(database, {text: vectors[text] for text in compute_missing()})
        except (OSError, sqlite3.Error) as error:  # Such as a read-only or full disk.
            self._is_usable = False
            logging.getLogger(__name__).warning("Embeddings are not cached: %s.", error)
        compute_missing()
        return np.stack([vectors[text] for text in texts])

    def _read(self, database: sqlite3.Connection, texts: list[str]) -> dict[str, Floats]:
        by_key = {self._hash(text): text for text in texts}
        query = f"SELECT key, vector FROM embeddings WHERE key IN ({','.join('?' * len(by_key))})"
        return {
            by_key[key]: np.frombuffer(self._apply_keystream(by_key[key], vector), np.float32)
            for key, vector in database.execute(query, list(by_key))
        }

    def _write(self, database: sqlite3.Connection, vectors: dict[str, Floats]) -> None:
        """Add `vectors`. If the cache is then full, delete its oldest tenth."""
        entries = [
            (self._hash(text), self._apply_keystream(text, vector.tobytes()))
            for text, vector in vectors.items()
        ]
        with database:
            database.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", entries)
            (used_bytes,) = database.execute(
                "SELECT (page_count - freelist_count) * page_size "
                "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            ).fetchone()
            if entries and used_bytes > MAX_CACHE_BYTES:
                database.execute(
                    "DELETE FROM embeddings WHERE rowid IN (SELECT rowid FROM embeddings "
                    "ORDER BY rowid LIMIT max(?, (SELECT count(*) / 10 FROM embeddings)))",
                    [len(entries)],
                )

    def _hash(self, text: str, size: int = _KEY_BYTES) -> bytes:
        return hashlib.shake_256(f"{self._revision}\0{text}".encode()).digest(size)

    def _apply_keystream(self, text: str, data: bytes) -> bytes:
        """Encrypt or decrypt `data`."""
        keystream = self._hash(text, _KEY_BYTES + len(data))[_KEY_BYTES:]
        return (int.from_bytes(data) ^ int.from_bytes(keystream)).to_bytes(len(data))


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS)
    database.execute("CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector BLOB)")
    return database
