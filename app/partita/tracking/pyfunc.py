"""The loader module for `mlflow.pyfunc.load_model`. It unpickles nothing.

Stored models refer to this module by name, so it must not be renamed.
"""

import sys
from pathlib import Path
from typing import Any

lazy import pandas as pd
lazy from mlflow.protos.databricks_pb2 import BAD_REQUEST

lazy from partita.monitoring.drift import predict_details
lazy from partita.storage.model_package import read_package
lazy from partita.tables.frames import encode_frame, to_frame
lazy from partita.tracking.request_error import RequestError
lazy from partita_core.encoded_column import get_encoded_columns
lazy from partita_core.errors import InputError
lazy from partita_core.matrices import to_float_matrix
lazy from partita_core.model import FittedModel


class Predictor:
    """The object whose `predict` MLflow calls."""

    def __init__(self, model: FittedModel) -> None:
        self.model = model

    def predict(self, X: Any, params: dict[str, Any] | None = None) -> Any:
        """Return the cluster IDs or, with the parameter `details`, a DataFrame with the scores."""
        try:
            frame = self._convert_to_frame(X)
            rows = (
                to_float_matrix(X, compact=True)
                if frame is None
                else encode_frame(frame, self.model)
            )
            if params and params["details"]:
                index = getattr(frame, "index", None)
                return pd.DataFrame(predict_details(self.model, rows)._asdict(), index)
            return self.model.get_ids(self.model.predict(rows))
        except InputError as error:
            raise RequestError(str(error), BAD_REQUEST) from None

    def _convert_to_frame(self, X: Any) -> Any | None:
        """Return the request as a DataFrame, or None if it is a matrix of the model's features."""
        frame = pd.DataFrame(X) if isinstance(X, dict) else to_frame(X)
        encoded = get_encoded_columns(self.model.scaling.columns)
        if frame is None:
            return pd.DataFrame(X) if encoded else None
        # MLflow turns columns that are all lists of strings into one row of lists.
        is_wrapped = len(frame) == 1 and all(isinstance(cell, list) for cell in frame.iloc[0])
        list_column_count = sum(
            column.encoding.value_type in ("arrow", "auto") for column in encoded
        )
        if is_wrapped and list_column_count < len(self.model.scaling.required_columns):
            return frame.explode(list(frame), ignore_index=True)
        return frame


def load_predictor(path: str) -> Predictor:
    """Load the model file or package at `path`, and compile the kernels that a request needs."""
    directory = Path(path) if Path(path).is_dir() else Path(path).parent
    code_directory = (directory / "code").resolve()
    if not Path(__file__).resolve().is_relative_to(code_directory):
        # Partita was imported before MLflow added the package's copy. They must not be mixed.
        sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != code_directory]
    model = read_package(directory, trust_code=True)
    model.predict(model.scaling.medians[None])
    return Predictor(model)


_load_pyfunc = load_predictor
