"""The estimator's methods for a Pareto front."""

from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from partita.fitting.front_selection import build_front_table, require_front, select_front_member
from partita.fitting.weighted_fit import compute_centers, get_source_labels
from partita_core.matrices import is_sparse
from partita_core.scaled_table import ScaledTable
from partita_core.training import TrainingResult
lazy from partita.interpretation.fit_plot import plot_front


class FrontMixin:
    """`select` and `plot_front` of `NeuralClustering`."""

    def select(self: Any, row: int) -> Any:
        """Return a copy of the estimator that predicts with another member of the Pareto front.

        Parameters
        ----------
        row : int
            A row of ``front_``. Negative values count from the end.

        Returns
        -------
        NeuralClustering
            The fitted copy. This estimator is unchanged.

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> model = partita.NeuralClustering(
        ...     3, objective=["db", "ch"], optimizer="nsga2", budget=200, random_state=0
        ... ).fit(load_iris().data)
        >>> model.select(0).selected_
        0
        """
        fit, estimator = select_front_member(self._front_fit, row), copy(self)
        estimator._set_model(fit.model)
        estimator._front_fit, estimator.labels_ = (
            fit,
            fit.model.get_ids(self._front_labels[require_front(fit).selected_index].astype(int)),
        )
        estimator.selected_ = require_front(fit).selected_index
        if estimator.selected_ != self.selected_:
            estimator.run_id_ = None
            estimator.__dict__.pop("cluster_centers_", None)
        if self._front_centers:
            estimator.cluster_centers_ = self._front_centers[estimator.selected_]
        return estimator

    def plot_front(self: Any, path: str | PathLike[str] | None = None) -> Figure:
        """Plot the Pareto front of a fit with several objectives.

        Parameters
        ----------
        path : str or path-like, optional
            If given, the figure is also saved there, in the format of the extension.

        Returns
        -------
        matplotlib.figure.Figure
            A curve for two objectives, and parallel coordinates for more.

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> model = partita.NeuralClustering(
        ...     3, objective=["db", "ch"], optimizer="nsga2", budget=200, random_state=0
        ... ).fit(load_iris().data)
        >>> model.plot_front().axes[0].get_xlabel()
        'db (lower is better)'
        """
        return plot_front(require_front(self._front_fit), Path(path) if path else None)

    def _set_front_attributes(self: Any, fit: TrainingResult, scaled: ScaledTable) -> None:
        front = fit.front
        self.history_ = (front or fit).history
        self.front_ = build_front_table(front) if front else None
        self.selected_ = front.selected_index if front else None
        self._front_fit = fit if front else None
        self._front_labels = [
            get_source_labels(
                scaled, m.labels, replace(fit.model, weights=m.weights, units=m.units)
            )
            for m in (front.members if front else [])
        ]
        # For sparse data, the dense centers of all members could need more memory than X.
        labelings = [] if is_sparse(scaled.raw) else self._front_labels
        self._front_centers = [compute_centers(scaled, labels.astype(int)) for labels in labelings]
