"""The encoder of sentence-transformers models, which needs the extra `sentence`."""

import sys
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
lazy from rich.console import Console
lazy from rich.progress import Progress

from partita_core.component import option
from partita_core.encoder import Encoder, EncoderState, ValueType
from partita_core.errors import InputError, require_extra
from partita_numerics.arrays import Floats
lazy from partita_plugins.encoders import sentence_models
lazy from partita_plugins.encoders.embedding_cache import EmbeddingCache

_CHUNK_TEXTS = 256


class Sentence(Encoder):
    """Embeddings by a sentence-transformers model, which is downloaded on first use."""

    takes: ClassVar[ValueType] = "text"
    content = "free_text"

    model: str = option(
        "sentence-transformers/all-MiniLM-L6-v2", "A name on the Hugging Face Hub, or a directory."
    )
    device: str | None = option(None, "A PyTorch device. By default a GPU, if there is one.")
    cache: bool = option(True, "Keep the embeddings in the user's cache directory.", tune=False)

    def check_available(self) -> None:
        _require_library()
        sentence_models.check_device(self.device)
        sentence_models.download_model(self.model, self.device)

    def fit(self, values: Any) -> EncoderState:
        _require_library()
        if not any(text and text.strip() for text in values):
            raise InputError("It has no text.")
        if (source := sentence_models.find_source(self.model)) is None:
            source = sentence_models.download_model(self.model, self.device)
        width = self._embed_texts(source, ["."]).shape[1]
        return {name: np.array(v) for name, v in (source._asdict() | {"width": width}).items()}

    def transform(self, state: EncoderState, values: Any) -> Floats:
        source = self._find_source(state)
        # Texts of similar length need little padding, and the order of the rows has no effect.
        texts = sorted(
            {text for text in values if text and text.strip()}, key=lambda t: (len(t), t)
        )
        missing = np.full((1, int(state["width"])), np.nan, np.float32)
        embeddings = np.vstack([self._embed_texts(source, texts), missing]) if texts else missing
        indices = {text: index for index, text in enumerate(texts)}
        return embeddings[[indices.get(text, -1) for text in values]]

    def write_files(self, state: EncoderState, directory: Path) -> None:
        model = sentence_models.load_model(self._find_source(state), self.device)
        model.save(str(directory), create_model_card=False)

    def open_files(self, state: EncoderState, directory: Path) -> EncoderState:
        entries = {"package_directory": np.array(str(directory))}
        sentence_models.load_model(self._find_source(state | entries), self.device)
        return entries

    def _find_source(self, state: EncoderState) -> sentence_models.ModelSource:
        """Return the copy in a package, if this machine has it, or else the fitted model."""
        _require_library()
        fitted = sentence_models.ModelSource(str(state["location"]), str(state["revision"]))
        if (directory := str(state.get("package_directory", ""))) and Path(directory).is_dir():
            return fitted._replace(location=directory)
        return sentence_models.find_fitted_source(self.model, fitted)

    def _embed_texts(self, source: sentence_models.ModelSource, texts: list[str]) -> Floats:
        """Return shape (n_texts, width). The model is loaded only if a text is not cached."""
        embed = partial(sentence_models.embed_texts, source, self.device)
        is_visible = len(texts) > _CHUNK_TEXTS and bool(sys.stderr and sys.stderr.isatty())
        progress = Progress(
            console=Console(file=sys.__stderr__),  # The command line's stream escapes ANSI codes.
            transient=True,
            redirect_stdout=False,
            disable=not is_visible,
        )
        chunks = [texts[i : i + _CHUNK_TEXTS] for i in range(0, len(texts), _CHUNK_TEXTS)]
        if self.cache:
            embed = partial(EmbeddingCache(source.revision).get_or_compute, embed)
        with progress:
            tracked = progress.track(chunks, description=f"Embedding {len(texts):,} texts")
            return np.vstack([embed(chunk) for chunk in tracked])


def _require_library() -> None:
    require_extra(
        "sentence", "sentence-transformers", "The encoder sentence", module="sentence_transformers"
    )
