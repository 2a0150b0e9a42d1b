"""The estimator's method that packages it."""

from os import PathLike
from typing import Any

from sklearn.utils.validation import check_is_fitted

lazy from partita.deployment.package import package_model


class PackagingMixin:
    """`package` of `NeuralClustering`."""

    def package(
        self: Any, path: str | PathLike[str] | None = None, *, register: str | None = None
    ) -> str:
        """Write an MLflow model that contains Partita and the plugins that prediction uses.

        MLflow loads and serves it in an environment that has only its pinned requirements.

        Parameters
        ----------
        path : str or path-like, optional
            The directory to create. It must not exist, or be empty.
        register : str, optional
            A name in MLflow's model registry, to which the package is added as a new version.

        Returns
        -------
        str
            ``"models:/NAME/VERSION"`` if the package was registered, and otherwise `path`.

        Raises
        ------
        InputError
            If a component cannot be packaged, or the package does not load in a new process.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> model = partita.NeuralClustering(3, random_state=0).fit(load_iris().data)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     partita.load(model.package(pathlib.Path(directory, "iris"))).n_clusters_
        3
        """
        check_is_fitted(self, "model_")
        return package_model(self.model_, path, register, getattr(self, "run_id_", None))
