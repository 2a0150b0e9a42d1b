"""The data of a run on its way to the store, and its file format in the outbox."""

import io
import json
import time
import uuid
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from partita.tracking.schema import VERSION

_FIELDS_MEMBER = "record.json"
_FILES_PREFIX = "files/"


@dataclass
class OutboxRecord:
    """A run, or an update to a stored run, that is yet to be written to the store.

    A record is plain data, so any process can create one. The field names are the keys of
    record.json in the outbox files of released versions, and must not change.
    """

    name: str
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    """Metric series as (evaluations, value) pairs. No name may also be in `metrics`."""
    tags: dict[str, str] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    rows: int | None = None
    columns: list[str] = field(default_factory=list)
    """The input columns of the model's signature."""
    has_named_clusters: bool = False
    """Whether the output of the model's signature is a string."""
    error: str | None = None
    """The error message of a failed run."""
    seconds: float = 0.0
    ended: float = field(default_factory=time.time)
    amends: str | None = None
    """The ID of the stored run to update. In an update, an empty file deletes that artifact."""
    experiment: str | None = None
    experiment_id: str | None = None
    """With `experiment`, the destination if the outbox is shared by several experiments."""
    schema: int = VERSION
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The idempotency key: a retry completes an interrupted write instead of duplicating it."""

    def serialize(self) -> bytes:
        """Return the record as a ZIP archive."""
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            fields = {name: value for name, value in vars(self).items() if name != "files"}
            archive.writestr(_FIELDS_MEMBER, json.dumps(fields, default=_to_json_value))
            for name, content in self.files.items():
                archive.writestr(_FILES_PREFIX + name, content)
        return buffer.getvalue()

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a record from an outbox file."""
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.startswith(_FILES_PREFIX)]
            files = {name.removeprefix(_FILES_PREFIX): archive.read(name) for name in names}
            fields: dict[str, Any] = {"schema": 2, **json.loads(archive.read(_FIELDS_MEMBER))}
            return cls(**fields, files=files)


def _to_json_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
