"""The estimator's methods that relate it to other models: alternatives and a previous model."""

import warnings
from copy import copy
from itertools import islice
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
lazy import pandas as pd

from partita.fit_workflow import FitWorkflow
from partita.model_sources import is_model, resolve_start
from partita.tables.frames import to_frame, to_pandas
from partita_core.errors import ClusteringWarning, InputError
from partita_core.method import require_count
from partita_core.model import FittedModel
lazy from partita.fitting.alternatives import MAX_ARI, iter_alternatives
lazy from partita.fitting.division import describe_division
lazy from partita.fitting.previous_model import encode_for_previous, encode_with_removed_columns
lazy from partita.fitting.transitions import Transitions
lazy from partita.tables.frames import to_table


class SteeringMixin:
    """`find_alternatives` and `compute_transitions` of `NeuralClustering`."""

    def find_alternatives(
        self: Any,
        X: ArrayLike,
        count: int = 5,
        *,
        n_clusters: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> list[Any]:
        """Return segmentations of X that are clear, and differ from each other.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Unscaled rows, usually the training data.
        count : int, default=5
            The length of the list. If the data support fewer, `ClusteringWarning` is emitted.
        n_clusters : int, range or str, optional
            The alternatives' numbers of clusters, such as ``range(3, 7)``. By default
            ``n_clusters_``.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights. By default those of `fit`, if X is the training data.

        Returns
        -------
        list of NeuralClustering
            Fitted estimators, this one first. Each gets a ``description_`` that names the columns
            that it divides by. Their cluster IDs match this estimator's as far as possible.

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import load_wine
        >>> X = load_wine(as_frame=True).data
        >>> models = partita.NeuralClustering(3, random_state=0).fit(X).find_alternatives(X, 3)
        >>> len(models), models[1].description_.startswith("Divides by")
        (3, True)
        """
        check_is_fitted(self, "model_")
        require_count("count", count, 1)
        table, labels = self._label_table(to_pandas(X), sample_weight)
        table.reader_config = self.model_.reader_config
        method = self._build_method(without_model=True)
        workflow = FitWorkflow(method, table, **self._get_tracking_options())
        labels = workflow.scaled.repeat_values(labels)
        runs = iter_alternatives(method, workflow.scaled, self.model_, labels, n_clusters)
        self.description_, estimators = describe_division(workflow.scaled, labels), [self]
        for index, run in enumerate(islice(runs, count - 1), 1):
            estimators.append(estimator := copy(self))
            estimator.n_clusters = run.k
            estimator._set_result(run, workflow.scaled)
            estimator._is_stored = self._is_stored
            estimator.run_id_ = workflow.log_run(run, alternative=index)
        if len(estimators) < count:
            message = (
                f"Found only {len(estimators)} of count={count} segmentations whose adjusted Rand "
                f"index with each other is below {MAX_ARI}. Try a range as n_clusters."
            )
            warnings.warn(message, ClusteringWarning, stacklevel=2)
        return estimators

    def compute_transitions(self: Any, previous_model: Any, X: ArrayLike) -> pd.DataFrame:
        """Count the rows of X by their cluster in a previous model and in this one.

        Parameters
        ----------
        previous_model : NeuralClustering, str or path-like
            A fitted estimator, its file or its MLflow URI.
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Unscaled rows. Columns that only the previous model uses are imputed if X lacks them.

        Returns
        -------
        DataFrame of shape (n_previous_clusters, n_clusters)
            The index ``previous`` and the columns ``current`` hold the cluster IDs.

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import make_blobs
        >>> X, _ = make_blobs(200, centers=[[0, 0], [9, 9]], random_state=0)
        >>> previous = partita.NeuralClustering(2, random_state=0).fit(X[:100])
        >>> model = partita.NeuralClustering(start=previous, random_state=0).fit(X)
        >>> model.compute_transitions(previous, X).to_numpy()
        array([[100,   0],
               [  0, 100]])
        """
        check_is_fitted(self, "model_")
        if not is_model(previous_model):
            raise InputError(
                "previous_model must be a fitted NeuralClustering, a model file or an MLflow URI, "
                f"not {previous_model!r:.80}."
            )
        previous, frame = resolve_start(previous_model).model, to_frame(X := to_pandas(X))
        if frame is not None and previous.reader_config.get("has_header", True):
            rows = encode_with_removed_columns(previous, frame)[0]
        else:
            rows = encode_for_previous(previous, to_table(X)).X
        labels = self.model_.predict(self._encode_features(X, self.model_))
        return Transitions.count(previous, previous.predict(rows), self.model_, labels).to_frame()

    def _set_steering_attributes(self, model: FittedModel) -> None:
        self.cluster_ids_, ids = model.cluster_ids, model.cluster_ids.tolist()
        previous_ids = model.provenance.get("previous_ids", ids)
        self.new_clusters_ = [cluster for cluster in ids if cluster not in previous_ids]
        self.vanished_clusters_ = [cluster for cluster in previous_ids if cluster not in ids]
        self.constraints_ = model.provenance.get("constraints", {})
        vars(self).pop("description_", None)
        if description := model.provenance.get("description"):
            self.description_ = description

    def __sklearn_clone__(self: Any) -> Any:
        """Return an unfitted copy whose `start` stays fitted, unlike other nested estimators."""
        if not is_model(self.start):
            return BaseEstimator.__sklearn_clone__(self)
        template = copy(self)
        template.start = None
        return BaseEstimator.__sklearn_clone__(template).set_params(start=self.start)
