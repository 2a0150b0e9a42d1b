"""The scikit-learn estimator."""

import warnings
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, validate_data
lazy import pandas as pd

from partita.deployment.estimator_mixin import PackagingMixin
from partita.evaluation_mixin import EvaluationMixin
from partita.fit_workflow import FitWorkflow
from partita.fitting import defaults
from partita.fitting.k_selection import resolve_criterion
from partita.fitting.nested_options import NestedOptionsMixin
from partita.fitting.single_run import RunResult, get_encoder_settings, make_method
from partita.fitting.weighted_fit import compute_centers, get_source_labels
from partita.front_mixin import FrontMixin
from partita.model_sources import resolve_start
from partita.path_input import PathInputMixin, is_path, reject_row_inputs
from partita.sql.mixin import SqlExportMixin
from partita.steering import SteeringMixin
from partita.tables.encoder_settings import resolve_data_encoders
from partita.tables.frames import (
    encode_anndata,
    encode_frame,
    get_row_index,
    normalize_column_names,
    to_frame,
    to_pandas,
    to_table,
    warn_about_excluded_columns,
)
from partita.tables.reader.annotated_data import get_variable_names, is_anndata
from partita.tables.scaling_summary import describe_columns
from partita.topics.estimator_mixin import TopicsMixin
from partita_core.dataset import Table, get_source_names
from partita_core.encoded_column import get_encoded_columns
from partita_core.errors import DriftWarning, InputError
from partita_core.matrices import is_sparse
from partita_core.method import MethodConfig
from partita_core.model import FittedModel
from partita_core.scaled_table import ScaledTable
from partita_core.training import TrainingResult
from partita_numerics.arrays import Floats
from partita_registry.specs import is_keyword
lazy from partita.monitoring.drift import DriftDetector, predict_details
lazy from partita.storage.model_file import write_model
lazy from partita.tables.constraints import attach_constraints

# The fields of the training table that `explain` and `find_alternatives` restore.
_ROW_INPUTS = ("sample_weight", "known_labels", "must_link", "cannot_link", "constraints")


class NeuralClustering(
    NestedOptionsMixin,
    PathInputMixin,
    FrontMixin,
    EvaluationMixin,
    SteeringMixin,
    TopicsMixin,
    SqlExportMixin,
    PackagingMixin,
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """Cluster rows with a neural network that is trained to optimize an objective.

    Each component is a spec string such as ``"de(population=60)"``, or an object.
    ``partita plugins`` lists the components and their options. ``set_params`` also sets those
    options, as in ``optimizer__population``.

    Parameters
    ----------
    n_clusters : int, "auto", range or str, default="auto"
        The number of clusters. With "auto", or a range such as ``"2..12"`` or ``range(2, 13)``,
        the estimator selects it, and warns if the data show no clusters.
    choose_by : "auto" or objective, default="auto"
        The criterion that selects among several values of `n_clusters`. "auto" counts density
        modes. An index such as "ch" scores one fit per k, from 2 to 12 if `n_clusters` is "auto".
    objective : str, Objective, decorated function or list, default="clarity"
        What training optimizes. A function is decorated with `partita.index` or `partita.loss`.
        A list gives a Pareto front, which the optimizer "nsga2" searches for.
    optimizer : str, Optimizer, pymoo Algorithm or DEAP Toolbox, default="gd"
        How the weights are optimized.
    architecture : str, Architecture or decorated function, default="auto"
        "auto" is "rbf" for objectives that support non-convex clusters, and otherwise "mlp".
        A function is decorated with `partita.network`.
    start : str, Baseline, scikit-learn clusterer, fitted estimator or path, default="auto"
        The baseline whose labels the network is pretrained on, or "random" for random weights.
        A fitted `NeuralClustering`, its file or its MLflow URI is refitted: its cluster IDs are
        kept, and so is its number of clusters unless groups have appeared or vanished.
    budget : int, default=10000
        The maximum number of evaluations. One evaluation is the score of one candidate, or one
        gradient, over the training rows.
    patience : int, "auto" or None, default="auto"
        Stop after this many optimizer steps without improvement. "auto" is 30, or 150 from random
        weights, or 1 for the default objective and start. None disables early stopping. A run
        that violates a lone `min_cluster_size` does not stop early.
    search : {"auto", "hybrid", "pure"}, default="auto"
        "pure" runs the optimizer alone. "hybrid" escapes its local optima by restarts and by moves
        in label space. "auto" is "pure" for the default objective or a refit, else "hybrid".
    encoders : dict, optional
        An encoder by column name or index from 0, such as ``{"review": "tfidf"}``: a spec, an
        `Encoder`, a scikit-learn transformer, or None to turn a default encoder off. A tuple names
        several columns. An encoded column counts as one, however many features it yields.
    scale : str, Scaler or scikit-learn transformer, default="auto"
        The preprocessing: "auto", "standard", "none", "robust", "unit" or "pca". With the default
        objective, "auto" also transforms skewed columns, limits outliers and down-weights
        irrelevant columns. With any other objective it standardizes.
    metric : str or callable, default="euclidean"
        The distance between rows: "euclidean", "manhattan", "cosine", "gower", or a function of
        two rows. An objective or start that is defined only for Euclidean distance raises an
        error. With ``scale="auto"``, "cosine" and a function see the original values.
    feature_weights : dict or array-like, optional
        Weights by column name or index from 0, or one per column. Each multiplies the scaled
        column; others have weight 1, and 0 excludes a column. A weighted column is never treated
        as irrelevant. None keeps those of a model in `start`.
    min_cluster_size : int, float or "auto", default="auto"
        The minimum size of a cluster: a row count, or a fraction of the rows. "auto" uses the
        objective's default, which is a tenth of n/k for indices that reward isolating outliers.
        0 acts as 1, except in a pure search of an objective that needs more than labels.
    max_cluster_size : int, float or None, default=None
        The maximum size of a cluster: a row count, or a fraction of the rows. Both bounds apply to
        all rows of `fit`, and to the selection of k.
    max_rows : int, "auto" or None, default="auto"
        Train on a sample of this many rows, then label all rows. "auto" uses the objective's limit.
    random_state : int, Generator, RandomState or None, default=None
        The same integer gives the same labels. NumPy's global generator is never used.
    track : bool or str, default=False
        True, or the name of an experiment, logs the run to MLflow.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        The cluster ID of each row.
    cluster_ids_ : ndarray of shape (n_clusters,)
        The IDs, in the order of ``cluster_centers_`` and `predict_proba`. They are 0 to
        ``n_clusters_ - 1``, except that a refit or an alternative can skip some.
    new_clusters_, vanished_clusters_ : list
        The IDs that only this model has, and those that only the model in `start` has.
    constraints_ : dict
        For each of `known_labels`, `must_link` and `cannot_link` that `fit` was given, the
        ``total`` number and the number ``satisfied``. A shortfall emits `ClusteringWarning`.
    n_clusters_ : int
        The number of nonempty clusters. `ClusteringWarning` is emitted if it is below the request.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Cluster means in the original units. Each category is a feature that holds its proportion.
        ``model_.features`` has the feature names.
    score_ : float
        The objective's value for the trained network on the scaled training rows, in the
        objective's own direction.
    start_score_ : float
        The same value for the initial network.
    n_evaluations_ : int
        The number of evaluations that training used.
    n_start_evaluations_ : int
        The number of partitions scored during initialization, which `budget` does not count.
    n_training_rows_ : int
        The number of rows that the network was trained on.
    history_ : list of (evaluations, score, shortfall)
        The best candidate's score and constraint violation at the start, after each improvement
        and at the end. With several objectives, the score is the front's hypervolume.
    front_ : DataFrame or None
        With several objectives, one column per objective and one row per non-dominated network.
    selected_ : int or None
        The row of ``front_`` that this estimator predicts with.
    gradient_ : {"none", "analytic", "stand-in", "estimated"}
        The kind of gradient that the optimizer received. "stand-in" is that of a surrogate.
    evidence_ : Evidence or None
        If k was selected: the ``support`` for each k, and whether the clusters are ``clear``.
    topic_levels_ : list of int
        For texts, the numbers of groups at the levels of the hierarchy: see `get_keywords`.
    columns_ : dict
        For each column name, its preprocessing or the reason for its exclusion.
    model_ : FittedModel
        The network and its fitted scaler.
    run_id_ : str or None
        The MLflow run ID, if the fit was tracked.

    Examples
    --------
    >>> import partita
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(150, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    >>> model = partita.NeuralClustering(random_state=0).fit(X)
    >>> model.n_clusters_, model.labels_.shape
    (3, (150,))
    """

    _front_fit: TrainingResult | None = None
    _row_inputs: dict[str, Any] | None = None

    def __init__(
        self,
        n_clusters: Any = defaults.N_CLUSTERS,
        *,
        choose_by: Any = "auto",
        objective: Any = defaults.OBJECTIVE,
        optimizer: Any = defaults.OPTIMIZER,
        architecture: Any = defaults.ARCHITECTURE,
        start: Any = defaults.START,
        budget: int = defaults.BUDGET,
        patience: int | str | None = defaults.PATIENCE,
        search: str = "auto",
        encoders: Any = None,
        scale: Any = defaults.SCALE,
        metric: Any = defaults.METRIC,
        feature_weights: Any = None,
        min_cluster_size: float | str = "auto",
        max_cluster_size: float | None = None,
        max_rows: int | str | None = "auto",
        random_state: Any = None,
        track: bool | str = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.choose_by = choose_by
        self.objective = objective
        self.optimizer = optimizer
        self.architecture = architecture
        self.start = start
        self.budget = budget
        self.patience = patience
        self.search = search
        self.encoders = encoders
        self.scale = scale
        self.metric = metric
        self.feature_weights = feature_weights
        self.min_cluster_size = min_cluster_size
        self.max_cluster_size = max_cluster_size
        self.max_rows = max_rows
        self.random_state = random_state
        self.track = track

    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        known_labels: ArrayLike | None = None,
        must_link: ArrayLike | None = None,
        cannot_link: ArrayLike | None = None,
    ) -> Self:
        """Train the network on X.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or AnnData of shape (n_rows, n_columns)
            The unscaled data. It may contain text and missing values. A Polars LazyFrame is
            collected. The path of a file, a directory or a glob pattern is streamed: a large table
            is fitted on a sample, and all of its rows are labeled.
        y : ignored
            Present for compatibility with scikit-learn.
        sample_weight : array-like of shape (n_rows,), optional
            A whole weight equals repeating the row, and a row of weight 0 is only labeled. Other
            weights are scaled to a mean of 1, and approximated by resampling.
        known_labels : array-like of shape (n_rows,), optional
            The name of each row's cluster, as text or an integer, and None or NaN where it is
            unknown. If no value is missing, -1 means unknown. The clusters take these names.
        must_link, cannot_link : array-like of shape (n_pairs, 2), optional
            Pairs of row positions, from 0, that must or must not share a cluster.

        Returns
        -------
        self : NeuralClustering
            The fitted estimator.

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = partita.NeuralClustering(3, random_state=0).fit(X)
        >>> model.n_clusters_
        3
        """
        method = self._build_method()
        criterion = resolve_criterion(self.choose_by)
        guidance = {
            "known_labels": known_labels,
            "must_link": must_link,
            "cannot_link": cannot_link,
        }
        if is_path(X):
            reject_row_inputs(sample_weight=sample_weight, **guidance)
            method, table = self._load_path(X, method)
        else:
            method, table = self._convert_data(X, method, sample_weight)
        if any(value is not None for value in guidance.values()):
            table = attach_constraints(table, known_labels, must_link, cannot_link)
        warn_about_excluded_columns(table, method.metric)
        workflow = FitWorkflow(method, table, **self._get_tracking_options())
        result = workflow.train(self.n_clusters, self._resolve_seed(), criterion=criterion)
        self._set_result(result, workflow.scaled)
        self.run_id_ = workflow.log_run(scores=self._label_path(X, table))
        workflow.emit_warnings()
        return self

    def _convert_data(
        self, X: ArrayLike, method: MethodConfig, sample_weight: ArrayLike | None
    ) -> tuple[MethodConfig, Table]:
        """Return `method` with its encoders, and the training table of in-memory data."""
        if is_anndata(X := to_pandas(X)):
            data, self.feature_names_in_ = X, np.array(get_variable_names(X), object)
            self.n_features_in_ = len(self.feature_names_in_)
        elif (data := to_frame(X)) is None:
            data = self._validate_array(X, reset=True)
        else:
            validate_data(self, normalize_column_names(data), skip_check_array=True)
        method = replace(method, encoders=resolve_data_encoders(self.encoders, data))
        table = to_table(data, self.feature_weights, sample_weight, get_encoder_settings(method))
        return method, table

    def predict(self, X: ArrayLike, *, details: bool = False) -> Any:
        """Return the cluster of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Unscaled rows. A DataFrame's columns are matched by name. A path is streamed.
        details : bool, default=False
            Whether to add each row's membership probability and anomaly score, and to emit
            `DriftWarning` if the distribution of X differs from that of the training data.

        Returns
        -------
        ndarray of shape (n_rows,) or DataFrame
            The labels or, with `details`, the columns ``cluster``, ``confidence`` and
            ``strangeness`` (the anomaly score).

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = partita.NeuralClustering(3, random_state=0).fit(X)
        >>> bool((model.predict(X) == model.labels_).all())
        True
        >>> list(model.predict(X, details=True))
        ['cluster', 'confidence', 'strangeness']
        """
        check_is_fitted(self, "model_")
        model = self.model_
        if not details:
            return self._map_features(X, lambda rows: model.get_ids(model.predict(rows)))
        drift, frames = DriftDetector(model), []
        for rows in self._iter_feature_blocks(X):
            drift.add(rows)
            frames.append(pd.DataFrame(predict_details(model, rows)._asdict(), get_row_index(X)))
        if warning := drift.get_warning():
            warnings.warn(warning, DriftWarning, stacklevel=2)
        return pd.concat(frames, ignore_index=is_path(X))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each row's membership probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Unscaled rows.

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
            Each row sums to 1.

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = partita.NeuralClustering(3, random_state=0).fit(X)
        >>> model.predict_proba(X).shape
        (150, 3)
        """
        check_is_fitted(self, "model_")
        return self._map_features(X, self.model_.predict_proba)

    def transform(self, X: ArrayLike) -> Floats:
        """Return the network's learned representation of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Unscaled rows.

        Returns
        -------
        ndarray of shape (n_rows, n_output_features)
            For high-dimensional data, the default method gives a 16-dimensional embedding.

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = partita.NeuralClustering(3, random_state=0).fit(X)
        >>> len(model.transform(X))
        150
        """
        check_is_fitted(self, "model_")
        return self._map_features(X, self.model_.transform)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model atomically to one file, which `partita.load` reads.

        Parameters
        ----------
        path : str or path-like
            The file to create or replace.

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = partita.NeuralClustering(3, random_state=0).fit(X)
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     model.save(pathlib.Path(directory, "iris.partita"))
        """
        check_is_fitted(self, "model_")
        write_model(self.model_, path)

    @classmethod
    def from_model(cls, model: FittedModel) -> Self:
        """Wrap a stored model in an estimator, as `partita.load` does.

        Parameters
        ----------
        model : FittedModel
            A model with its provenance.

        Returns
        -------
        NeuralClustering
            A fitted estimator. Its components are specs, which only a refit resolves.

        Examples
        --------
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = partita.NeuralClustering(3, random_state=0).fit(X)
        >>> partita.NeuralClustering.from_model(model.model_).n_clusters_
        3
        """
        estimator = cls(**{"search": "pure"} | model.provenance["settings"])
        estimator.feature_weights = dict(model.scaling.column_weights) or None
        estimator._set_model(model, is_stored=True)
        parts = (c.sources if c.is_encoded else c.features for c in model.scaling.columns)
        names = [name for part in parts for name in part]
        estimator.n_features_in_ = len(names)
        if model.reader_config.get("has_header", True) or model.reader_config.get("header"):
            estimator.feature_names_in_ = np.array(names, object)
        return estimator

    def _get_tracking_options(self) -> dict[str, Any]:
        experiment = self.track if isinstance(self.track, str) else None
        return {"tracked": bool(self.track), "experiment": experiment}

    def _set_result(self, result: RunResult, scaled: ScaledTable) -> None:
        fit = result.fit
        self._set_model(fit.model)
        labels = get_source_labels(scaled, fit.labels, fit.model)
        self.labels_ = fit.model.get_ids(labels)
        inputs = {name: getattr(scaled.source, name) for name in _ROW_INPUTS}
        self._row_inputs = {name: value for name, value in inputs.items() if value is not None}
        self.cluster_centers_ = compute_centers(scaled, labels)
        self.columns_ = describe_columns(scaled)
        self.n_start_evaluations_ = fit.n_start_evaluations
        self.n_training_rows_ = fit.n_training_rows
        self._set_front_attributes(fit, scaled)
        self.gradient_ = fit.gradient
        self.evidence_ = result.evidence

    def _build_method(self, *, without_model: bool = False) -> MethodConfig:
        """Return the method. With `without_model`, the default replaces a model as its start."""
        is_omitted = without_model and "previous_ids" in self.model_.provenance
        return make_method(
            self.objective,
            self.optimizer,
            self.architecture,
            defaults.START if is_omitted else resolve_start(self.start),
            self.budget,
            self.patience,
            self.min_cluster_size,
            self.max_rows,
            self.scale,
            self.search,
            self.metric,
            self.max_cluster_size,
        )

    @property
    def _n_features_out(self) -> int:
        """The number of columns of `transform`, from which scikit-learn derives their names."""
        return self.model_.n_output_features

    def _set_model(self, model: FittedModel, *, is_stored: bool = False) -> None:
        self.model_ = model
        self._is_stored = is_stored
        self.n_clusters_ = len(model.units)
        self._set_steering_attributes(model)
        self.score_: float = model.provenance["score"]
        self.start_score_: float = model.provenance["start_score"]
        self.n_evaluations_: int = model.provenance["evaluations"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.sparse = is_keyword(self.scale, "auto")
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def _encode_features(
        self, X: ArrayLike, model: FittedModel, *, read_unused: bool = False
    ) -> Floats:
        """Return the features of X for `model`. A DataFrame's columns are matched by name."""
        if is_anndata(X):
            return encode_anndata(X, model)
        if (frame := to_frame(X)) is None:
            rows = self._validate_array(X, reset=False)
            columns, header = model.scaling.columns, model.reader_config.get("header")
            if self._is_stored or not header:  # The array has only the model's own columns.
                header = get_encoded_columns(columns) and get_source_names(columns)
            if is_sparse(rows) or not header:
                return rows
            frame = pd.DataFrame(rows, columns=header)
        return encode_frame(frame, model, read_unused=read_unused)

    def _validate_array(self, X: ArrayLike, *, reset: bool) -> Floats:
        if is_path(X):
            raise InputError(f"This method needs X in memory, but X is the path {str(X)!r}.")
        # Infinity is left to the core, whose error message gives the row and the column.
        fits_float32 = np.can_cast(getattr(X, "dtype", np.float64), np.float32)
        dtypes = np.float32 if fits_float32 and not is_sparse(X) else [np.float64, np.float32]
        array: Floats = validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=dtypes, ensure_all_finite=False
        )
        return array

    def _resolve_seed(self) -> Any:
        """Return an integer seed that reproduces this run, drawing one if necessary."""
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31, dtype=np.int64))
        if isinstance(self.random_state, np.random.Generator | None):
            return int(np.random.default_rng(self.random_state).integers(2**31))
        return self.random_state
