"""Loads a package in a new process, and reports the libraries that Partita imported for it.

It runs as `python -m partita.deployment.load_check DIRECTORY REPORT_FILE`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from partita.study.module_origins import PARTITA_PACKAGES
from partita.tracking.pyfunc import load_predictor
from partita_core.encoded_column import EncodedColumn, get_encoded_columns
from partita_core.errors import InputError
from partita_numerics.source_digests import read_module_source


def check_package(directory: Path) -> list[str]:
    """Return the top-level modules that prediction uses. Raise InputError if loading fails."""
    with tempfile.TemporaryDirectory() as empty_directory:
        report_path = Path(empty_directory, "modules.txt")
        command = [sys.executable, "-P", "-m", __name__, directory.resolve(), report_path]
        result = subprocess.run(
            list(map(str, command)),
            cwd=empty_directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        if result.returncode:
            cause = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
            raise InputError(
                f"The packaged model does not load in a new process: {cause}\n"
                "A component may use only Python modules, the files of its distribution and the "
                "state that is saved in the model."
            )
        return report_path.read_text().split()


def _call_encoder(column: EncodedColumn) -> None:
    """Encode an arbitrary value, and raise only errors that show missing code or files."""
    shape = (1, len(column.sources)) if len(column.sources) > 1 else (1,)
    values = {"numbers": np.ones(shape), "arrow": pa.chunked_array([["1"]])}
    try:
        column.encode(values.get(column.encoding.value_type, np.full(shape, "1", object)))
    except Exception as error:
        if isinstance(error, ImportError | NameError | OSError):
            raise


def _list_used_modules() -> set[str]:
    """Return the loaded modules that Partita imports. A library's own imports may be optional."""
    loaded = set(sys.modules)
    return loaded & {
        imported.partition(".")[0]
        for name in loaded
        if name.partition(".")[0] in PARTITA_PACKAGES and (source := read_module_source(name))
        for imported in source.imports
    }


if __name__ == "__main__":
    for column in get_encoded_columns(load_predictor(sys.argv[1]).model.scaling.columns):
        _call_encoder(column)
    Path(sys.argv[2]).write_text("\n".join(_list_used_modules()))
