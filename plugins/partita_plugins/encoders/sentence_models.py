"""Finds and runs sentence-transformers models. Only `download_model` uses the network."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import huggingface_hub
lazy import torch
lazy from huggingface_hub import constants as hub_constants
lazy from huggingface_hub.errors import HFValidationError, RevisionResolutionError
lazy from sentence_transformers import SentenceTransformer
lazy from transformers.utils.logging import set_tqdm_hook

from partita_core.errors import InputError
from partita_numerics.arrays import Floats


class ModelSource(NamedTuple):
    """One version of a model."""

    location: str
    """An absolute directory, or a name on the Hub."""
    revision: str
    """The digest of the directory's files, or the commit on the Hub."""

    @property
    def is_directory(self) -> bool:
        return Path(self.location).is_absolute()


def find_source(model: str) -> ModelSource | None:
    """Return the local version of `model`, or None if it has not been downloaded."""
    if model and (directory := Path(model).expanduser()).is_dir():
        return ModelSource(str(directory.resolve()), _compute_digest(directory))
    try:
        return _resolve_on_hub(model, local_files_only=True)
    except HFValidationError:
        raise InputError(f"model={model!r} is no directory and no valid name on the Hub.") from None
    except RevisionResolutionError:
        return None


def download_model(model: str, device: str | None) -> ModelSource:
    """Load `model`, and download it first unless a complete copy is on this machine."""
    if source := find_source(model):
        try:
            load_model(source, device)
            return source
        except InputError:
            if source.is_directory:
                raise
    with _translate_errors(f"model={model!r} is no directory, and cannot be downloaded"):
        source = source or _resolve_on_hub(model, local_files_only=False)
        _create_model(source, "cpu", local_files_only=False)
    return source


def find_fitted_source(model: str, fitted: ModelSource) -> ModelSource:
    """Return the `fitted` version of `model`. A directory may have moved with the model file."""
    if not fitted.is_directory:
        return fitted
    directories = [d for d in (Path(fitted.location), Path(model).expanduser()) if d.is_dir()]
    for directory in directories:
        if _compute_digest(directory) == fitted.revision:
            return fitted._replace(location=str(directory.resolve()))
    if not directories:
        raise InputError(f"The model directory {fitted.location} does not exist.")
    raise InputError(
        f"The files in {directories[0]} have changed since the fit. Restore them, or fit again."
    )


def check_device(device: str | None) -> None:
    """Raise InputError unless PyTorch can use `device`."""
    with _translate_errors(f"device={device!r} is not available"):
        torch.zeros(1, device=device)


def embed_texts(source: ModelSource, device: str | None, texts: list[str]) -> Floats:
    """Return unit vectors, shape (n_texts, width), as float32."""
    model = load_model(source, device)
    # A multimodal model would fetch a plain string that is the URL of an image.
    inputs = texts if model.modalities == ["text"] else [{"text": text} for text in texts]
    embeddings = model.encode(inputs, normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(embeddings, np.float32)


@lru_cache(maxsize=2)
def load_model(source: ModelSource, device: str | None) -> Any:
    """Load a local model, on the CPU if it was fitted on a GPU that this machine lacks."""
    device = device if torch.accelerator.is_available() else "cpu"
    failure = f"The directory {source.location} has no usable model"
    if not source.is_directory:
        failure = (
            "Prediction downloads nothing. If you trust the model, download it with "
            f"sentence_transformers.SentenceTransformer({source.location!r}, "
            f"revision={source.revision!r}). It cannot be loaded from this machine"
        )
    with _translate_errors(failure):
        return _create_model(source, device, local_files_only=True)


def _create_model(source: ModelSource, device: str | None, *, local_files_only: bool) -> Any:
    hub_constants.HF_HUB_DISABLE_TELEMETRY = True  # It sends a request even for a local model.
    previous_hook = set_tqdm_hook(
        lambda bar, args, options: bar(*args, **options | {"disable": True})
    )
    try:
        return SentenceTransformer(
            source.location,
            device=device,
            revision=None if source.is_directory else source.revision,
            local_files_only=local_files_only,
            trust_remote_code=False,
        ).float()  # In half precision, an embedding depends measurably on its batch.
    finally:
        set_tqdm_hook(previous_hook)


def _resolve_on_hub(model: str, *, local_files_only: bool) -> ModelSource:
    hub_constants.HF_HUB_DISABLE_TELEMETRY = True
    name = model if "/" in model else f"sentence-transformers/{model}"
    revision = huggingface_hub.resolve_revision(
        name,
        cache_dir=os.environ.get("SENTENCE_TRANSFORMERS_HOME"),
        local_files_only=local_files_only,
    )
    return ModelSource(name, revision.resolved)


def _compute_digest(directory: Path) -> str:
    """Return a digest of the files in `directory`, except hidden ones and documentation."""
    if not any((directory / name).is_file() for name in ("modules.json", "config.json")):
        raise InputError(f"The directory {directory} has no modules.json or config.json.")
    digest = hashlib.sha256()
    for path in sorted(directory.rglob("*")):
        name = path.relative_to(directory)
        if path.is_file() and path.suffix != ".md" and not any(p[0] == "." for p in name.parts):
            status = path.stat()
            content = _hash_file(path.resolve(), status.st_size, status.st_ctime_ns)
            digest.update(name.as_posix().encode() + content)
    return digest.hexdigest()


@lru_cache(maxsize=256)
def _hash_file(path: Path, size: int, change_time: int) -> bytes:
    """Return the digest of a file. `size` and `change_time` invalidate the cached result."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@contextmanager
def _translate_errors(failure: str) -> Iterator[None]:
    """Convert any exception to InputError, as the libraries do not document which they raise."""
    try:
        yield
    except Exception as error:
        reason = " ".join(str(error).split())[:300].rstrip(".")
        raise InputError(f"{failure} ({type(error).__name__}: {reason}).") from error
