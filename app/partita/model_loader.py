"""`partita.load`: loads a model from a file or from MLflow."""

from partita.model_sources import load_model
from partita.storage.outputs import AnyPath
from partita_core.errors import InputError
lazy from partita.estimator import NeuralClustering


def load(source: AnyPath, *, trust_code: bool = False) -> NeuralClustering:
    """Load a fitted estimator from a model file, an MLflow run or MLflow's model registry.

    Nothing is unpickled. The estimator matches a DataFrame's columns by name, and imputes,
    encodes and scales them as in training.

    Parameters
    ----------
    source : str or path-like
        The path of a model file or a package, ``"runs:/RUN_ID"``, ``"models:/NAME/VERSION"``,
        ``"models:/NAME/latest"`` or ``"models:/NAME@ALIAS"``.
    trust_code : bool, default=False
        Whether to run the plugins that a packaged model contains. Otherwise none of its code runs.

    Returns
    -------
    NeuralClustering
        The fitted estimator. It has no per-row training results, such as ``labels_``.

    Raises
    ------
    InputError
        If the file is missing or corrupted, or its architecture or scaler is not installed.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import partita
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(90, centers=[[0, 0], [9, 9]], random_state=0)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "blobs.partita")
    ...     partita.NeuralClustering(2, random_state=0).fit(X).save(path)
    ...     model = partita.load(path)
    >>> model.predict(X).shape
    (90,)
    """
    model = load_model(source, trust_code=trust_code)
    try:
        return NeuralClustering.from_model(model)
    except (KeyError, TypeError) as error:
        raise InputError(f"{source} is corrupted: its provenance is invalid ({error}).") from None
