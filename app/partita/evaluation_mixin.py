"""The estimator's methods that score and explain its clusters on given rows."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from partita.fitting import defaults
from partita.fitting.weighted_fit import sum_weights
from partita.monitoring.training_reference import compute_anomaly_scores
from partita.path_input import is_path, reject_row_inputs
from partita.scoring.scores import compute_silhouette
from partita.tables.frames import (
    to_frame,
    to_pandas,
)
from partita.tables.reader.annotated_data import is_anndata
from partita.tables.weights import check_sample_weight
from partita_core.dataset import Table
from partita_core.errors import InputError
from partita_core.matrices import to_float_matrix
from partita_core.method import require_count
from partita_core.metric import resolve_metric
from partita_numerics.arrays import Floats, Ints
lazy from partita.interpretation.explanation import Explanation, explain_clusters
lazy from partita.interpretation.stability import measure_stability
lazy from partita.interpretation.unused_columns import restore_unused_categories
lazy from partita.tables.reader.text_columns import read_frame_texts


class EvaluationMixin:
    """`score`, `score_samples` and `explain` of `NeuralClustering`."""

    def score_samples(self: Any, X: ArrayLike) -> Floats:
        """Return the negated anomaly score of each row, so that outliers have low values.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Unscaled rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            A value below -1 is more anomalous than 99% of the training rows.

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = partita.NeuralClustering(3, random_state=0).fit(X)
        >>> model.score_samples([[5.0, 3.4, 1.5, 0.2], [50.0, 3.4, 1.5, 0.2]]) < -1
        array([False,  True])
        """
        check_is_fitted(self, "model_")
        scores: Floats = self._map_features(X, partial(compute_anomaly_scores, self.model_))
        return -scores

    def score(
        self: Any, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the silhouette of the predicted clusters in `metric`, on at most 10,000 rows.

        Unlike ``score_``, it is comparable across objectives and numbers of clusters.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Unscaled rows.
        y : ignored
            Present for compatibility with scikit-learn.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights, as in `fit`.

        Returns
        -------
        float
            From -1 to 1, where higher is better. It is -1 if all rows are in one cluster.

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = partita.NeuralClustering(3, random_state=0).fit(X)
        >>> model.score(X) > 0.3
        True
        """
        check_is_fitted(self, "model_")
        if is_path(X):
            reject_row_inputs(sample_weight=sample_weight)
        table = (
            self._sample_path(X) if is_path(X) else self._build_table(to_pandas(X), sample_weight)
        )
        return compute_silhouette(self.model_, table, resolve_metric(self.metric))

    def explain(
        self: Any,
        X: ArrayLike,
        *,
        resamples: int = defaults.RESAMPLES,
        sample_weight: ArrayLike | None = None,
    ) -> Explanation:
        """Describe each cluster by its features, a rule, representative rows and its stability.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Unscaled rows, usually the training data.
        resamples : int, default=10
            The number of refits that measure stability, each on about 63% of X. 0 skips them.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights. By default those of `fit`, if X is the training data.

        Returns
        -------
        Explanation
            It has ``clusters``, ``medians`` and ``warning``. It prints as text, and renders as
            HTML in a notebook.

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = partita.NeuralClustering(3, random_state=0).fit(X)
        >>> model.explain(X, resamples=0).medians.shape
        (4, 3)
        """
        check_is_fitted(self, "model_")
        require_count("resamples", resamples, 0)
        table, labels = self._label_table(X := to_pandas(X), sample_weight)
        weight_sums = sum_weights(table.sample_weight, labels)
        table = replace(table, labels=labels).repeat_rows()
        labels = np.asarray(table.labels)
        try:
            method = self._build_method(without_model=True) if resamples else None
        except InputError as error:  # A loaded model's objective or optimizer may not be installed.
            raise InputError(f"{error} Or pass resamples=0, which needs no refits.") from None
        stability = (
            measure_stability(method, table, self.model_, labels, resamples) if method else None
        )
        result = explain_clusters(self.model_, table, labels, stability, to_frame(X), weight_sums)
        for cluster in result.clusters if is_anndata(X) else ():
            cluster.typical_rows.index = cast(Any, X).obs_names[cluster.typical_rows.index]
        return result

    def _build_table(self: Any, X: ArrayLike, sample_weight: ArrayLike | None = None) -> Table:
        """Return X as a table of the model's features, including the unused ones that X has."""
        model, frame = self.model_, to_frame(X)
        if self._is_stored and frame is not None:
            model = restore_unused_categories(model, frame)
        rows = to_float_matrix(self._encode_features(X, model, read_unused=True), compact=True)
        return Table(
            rows,
            columns=model.scaling.columns,
            sample_weight=check_sample_weight(sample_weight, rows.shape[0]),
            feature_weights=model.scaling.column_weights,
        )

    def _label_table(
        self: Any, X: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Table, Ints]:
        """Return the table of X and its labels. Training rows keep their per-row inputs."""
        table = self._build_table(X, sample_weight)
        if self.model_.topics and (frame := to_frame(X)) is not None:
            table.texts = read_frame_texts(frame, self.model_)
        labels = self.model_.predict(table.X)
        if self._row_inputs and np.array_equal(self.model_.get_ids(labels), self.labels_):
            given: dict[str, Any] = (
                {} if sample_weight is None else {"sample_weight": table.sample_weight}
            )
            table = replace(table, **self._row_inputs | given)
        return table, labels
