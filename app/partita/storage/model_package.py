"""Reads the directory of an MLflow model, whose plugins run only on request."""

import sys
from collections.abc import Iterator
from pathlib import Path

from partita.storage.model_file import read_model
from partita_core.encoded_column import EncodedColumn, get_encoded_columns
from partita_core.errors import InputError
from partita_core.model import FittedModel
from partita_registry.registry import registry

MODEL_FILE = "model.partita"
CODE_DIRECTORY = "code"
"""A copy of Partita, which MLflow adds to `sys.path`."""
PLUGINS_DIRECTORY = "plugins"
"""Users' modules and distributions, and all other files that need the user's trust."""
PLUGIN_FILES_DIRECTORY = "plugin-files"
"""Within `PLUGINS_DIRECTORY`, the files that are loaded as with --plugin."""


def read_package(directory: Path, *, trust_code: bool) -> FittedModel:
    """Return the model in `directory`. With `trust_code`, its plugins provide its components."""
    plugins_directory = (directory / PLUGINS_DIRECTORY).resolve()
    if not plugins_directory.is_dir():
        return read_model(directory / MODEL_FILE)
    if not trust_code:
        try:
            return read_model(directory / MODEL_FILE)
        except InputError as error:
            raise InputError(
                f"{error} The package contains plugins. If you trust it, run them with "
                "--trust-code (trust_code=True)."
            ) from None
    sys.path.insert(0, str(plugins_directory))
    with registry.isolate():  # The caller, or another model, may use the same component names.
        for path in sorted(plugins_directory.glob(f"{PLUGIN_FILES_DIRECTORY}/*.py")):
            registry.load_file(path)
        try:
            model = read_model(directory / MODEL_FILE)
        except InputError as error:
            raise InputError(" ".join([*registry.problems, str(error)])) from None
    for column, files_directory in iter_encoder_directories(model, plugins_directory):
        if files_directory.is_dir():
            column.state.update(column.encoder.open_files(column.state, files_directory))
    return model


def iter_encoder_directories(
    model: FittedModel, plugins_directory: Path
) -> Iterator[tuple[EncodedColumn, Path]]:
    """Yield each encoded column, and the directory for the files that its encoder reads."""
    for index, column in enumerate(get_encoded_columns(model.scaling.columns)):
        yield column, plugins_directory / "encoder-files" / str(index)
