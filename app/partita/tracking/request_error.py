"""The error for invalid input to a model that MLflow has loaded."""

from mlflow.exceptions import MlflowException

from partita_core.errors import InputError


class RequestError(MlflowException, InputError):
    """MLflow's scoring server sends the client the message of its own exceptions only."""
