"""A single run: method construction, scaling, training and provenance."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from partita.fitting import defaults
from partita.fitting.k_selection import choose_k
from partita.fitting.previous_model import PreviousModel
from partita.monitoring.training_reference import fit_reference
from partita.tables.encoder_settings import (
    EncoderSettings,
    create_encoder_settings,
    format_encoders,
    resolve_encoders,
)
from partita.version import __version__
from partita_core.architecture import Architecture
from partita_core.baseline import Baseline
from partita_core.data_view import DataView
from partita_core.dataset import Table
from partita_core.errors import InputError
from partita_core.evidence import Evidence, StatusCallback
from partita_core.method import MethodConfig, make_task, require_count
from partita_core.metric import resolve_metric
from partita_core.objective import Objective
from partita_core.optimizer import Optimizer
from partita_core.scaled_table import ScaledTable, select_scaler
from partita_core.scaler import Scaler
from partita_core.scorer import Scorer
from partita_core.size_limits import is_fraction
from partita_core.training import ProgressCallback, TrainingResult, train
from partita_numerics.arrays import Ints
from partita_numerics.threads import limit_library_threads
from partita_registry.registry import resolve
from partita_registry.specs import is_keyword
lazy from partita.fitting.clock import clock
lazy from partita.fitting.guided_fit import finish_guided_fit
lazy from partita.fitting.guided_k import adjust_k
lazy from partita.fitting.precompilation import precompile_kernels
lazy from partita.fitting.refit import Refit
lazy from partita.fitting.transitions import Transitions
lazy from partita.topics.keywords import attach_topics


@dataclass(frozen=True)
class RunResult:
    """A training result, with the method, k and seed that reproduce it."""

    method: MethodConfig
    k: int
    seed: int
    fit: TrainingResult
    seconds: float
    """Wall-clock time, excluding the compilation and loading of kernels."""
    evidence: Evidence | None = None
    """The support for each k, if k was selected."""
    transitions: Transitions | None = None
    """The rows by previous and current cluster, if the run started from a model."""
    refit_warnings: tuple[str, ...] = ()
    constraint_warning: str = ""

    @property
    def warnings(self) -> list[str]:
        """The warning messages of a refit, of k selection, of training and of constraints."""
        messages = *self.refit_warnings, self.evidence and self.evidence.warning, self.fit.warning
        return [text for text in (*messages, self.constraint_warning) if text]


def make_method(
    objective: Any = defaults.OBJECTIVE,
    optimizer: Any = defaults.OPTIMIZER,
    architecture: Any = defaults.ARCHITECTURE,
    start: Any = defaults.START,
    budget: int = defaults.BUDGET,
    patience: Any = defaults.PATIENCE,
    min_cluster_size: Any = "auto",
    max_rows: Any = "auto",
    scale: Any = defaults.SCALE,
    search: Any = "auto",
    metric: Any = defaults.METRIC,
    max_cluster_size: Any = None,
    encoders: Any = None,
) -> MethodConfig:
    """Return a validated method from components given as specs or as objects."""
    objective = resolve(Objective, objective)
    if is_keyword(architecture, "auto"):
        is_non_convex = objective.any_shape
        architecture = (
            defaults.ARCHITECTURE_FOR_ANY_SHAPE
            if is_non_convex
            else defaults.ARCHITECTURE_FOR_COMPACT_CLUSTERS
        )
    start = _resolve_start(start)
    if is_keyword(patience, "auto"):
        patience = defaults.PATIENCE_FROM_BASELINE if start else defaults.PATIENCE_FROM_RANDOM
        is_trained = isinstance(start, PreviousModel) or (
            start and start.to_spec() == defaults.START
        )
        if is_trained and objective.to_spec() == defaults.OBJECTIVE:
            patience = defaults.PATIENCE_FOR_DEFAULT_METHOD
    require_count("patience", patience, 1, None, "auto")
    return MethodConfig(
        objective,
        resolve(Optimizer, optimizer),
        resolve(Architecture, architecture),
        resolve(Scaler, scale),
        start,
        budget,
        patience,
        min_cluster_size,
        max_rows,
        _resolve_search(search, objective, start),
        resolve_metric(metric),
        max_cluster_size,
        resolve_encoders(encoders),
    )


def _resolve_search(
    search: Any, objective: Objective, start: Baseline | None
) -> Literal["hybrid", "pure"]:
    is_auto = is_keyword(search, "auto")
    # The default objective is made to select among smooth partitions, not to be maximized.
    # Restarts would abandon the clusters of a previous model.
    is_local = objective.name == defaults.OBJECTIVE or isinstance(start, PreviousModel)
    if is_keyword(search, "pure") or (is_auto and is_local):
        return "pure"
    if is_auto or is_keyword(search, "hybrid"):
        return "hybrid"
    raise InputError(f"search must be 'auto', 'hybrid' or 'pure', not {search!r}.")


def _resolve_start(start: Any) -> Baseline | None:
    if is_keyword(start, "random"):
        return None
    try:
        return resolve(Baseline, start)
    except InputError as error:
        raise InputError(
            f"{error} start must be a baseline or random, or a model: fitted, a file or a URI."
        ) from None


def get_method_settings(method: MethodConfig) -> dict[str, Any]:
    """Return the literal arguments of `make_method` that reproduce `method`."""
    limits = ["budget", "patience", "min_cluster_size", "max_rows", "search"]
    limits += ["max_cluster_size"] * (method.max_cluster_size is not None)
    return {
        "objective": method.objective.to_spec(),
        "optimizer": method.optimizer.to_spec(),
        "architecture": method.architecture.to_spec(),
        "scale": method.scaler.to_spec(),
        **({} if method.metric.is_euclidean else {"metric": method.metric.name}),
        **({"encoders": format_encoders(method.encoders)} if method.encoders else {}),
        "start": method.start.to_spec() if method.start else "random",
        **{name: _to_literal(getattr(method, name)) for name in limits},
    }


def _to_literal(value: Any) -> Any:
    if isinstance(value, str | None):
        return value
    return float(value) if is_fraction(value) else int(value)


def get_encoder_settings(method: MethodConfig) -> EncoderSettings:
    """Return the method's encoders, and those of a model in `start`. Raise if one cannot run."""
    start = method.start
    columns = start.model.scaling.columns if isinstance(start, PreviousModel) else []
    return create_encoder_settings(method.encoders, columns)


def scale_table(method: MethodConfig, table: Table) -> ScaledTable:
    """Fit the method's scaler to `table`, and start compiling kernels in the background."""
    precompile_kernels(method.objective)
    scaler = select_scaler(table, method.scaler, method.objective, method.metric)
    return ScaledTable(table, scaler, method.metric)


def execute_run(
    method: MethodConfig,
    scaled: ScaledTable,
    n_clusters: Any,
    seed: int,
    *,
    criterion: Objective | None = None,
    progress: ProgressCallback | None = None,
    report: StatusCallback = lambda _: None,
) -> RunResult:
    """Select k if necessary, and train from the method's start, which may be a model."""

    require_count("The seed", seed, 0)
    start_time = clock.now()

    refit = (
        Refit(method, scaled, method.start.model)
        if isinstance(method.start, PreviousModel)
        else None
    )
    if refit and criterion is None:
        n_clusters = refit.select_k(n_clusters)

    def train_with_k(k: int) -> TrainingResult:
        if refit:
            return refit.train(k, seed, progress)
        return train(method, scaled, k, np.random.default_rng(seed), progress)

    k, evidence, fit = choose_k(
        method,
        scaled,
        n_clusters,
        criterion,
        train_with_k,
        report,
        adjust_k if scaled.view.constraints else None,
    )
    run = finish_run(method, scaled, k, seed, fit, clock.now() - start_time, evidence)
    if not refit:
        return run
    fit = run.fit
    transitions = Transitions.count(refit.previous, refit.previous_labels, fit.model, fit.labels)
    return replace(run, transitions=transitions, refit_warnings=tuple(refit.get_warnings(k)))


def finish_run(
    method: MethodConfig,
    scaled: ScaledTable,
    k: int,
    seed: int,
    fit: TrainingResult,
    seconds: float,
    evidence: Evidence | None = None,
) -> RunResult:
    """Attach the provenance, reference, reader configuration and keywords to `fit.model`."""
    fit, warning = finish_guided_fit(fit, scaled) if scaled.source.constraints else (fit, "")
    if scaled.table.texts is not None:
        fit = attach_topics(fit, scaled, evidence.levels if evidence else [])
    provenance = fit.model.provenance | {
        "partita": __version__,
        "settings": {
            **get_method_settings(method),
            "n_clusters": k,
            "random_state": int(seed),
        },
        "rows": scaled.view.n_rows,
        "score": fit.score,
        "start_score": fit.start_score,
        "evaluations": fit.n_evaluations,
    }
    with limit_library_threads(for_training=False):
        reference = scaled.shared(fit_reference)._asdict()
    reader_config = scaled.table.reader_config
    model = replace(
        fit.model, reader_config=reader_config, provenance=provenance, reference=reference
    )
    return RunResult(
        method,
        k,
        int(seed),
        replace(fit, model=model),
        seconds,
        evidence,
        constraint_warning=warning,
    )


def run_baseline(
    baseline: Baseline, method: MethodConfig, data: DataView, k: int, seed: int
) -> Ints:
    """Return a baseline's labels: consecutive from 0, and -1 for noise.

    `method` supplies the size bounds, and the objective that a baseline may select by.
    """
    data.metric.require_support(baseline)
    method.check(data, k)
    scorer = Scorer(method.objective, data, k)
    task = make_task(
        scorer, method.compute_size_bounds(data.n_rows, k), np.random.default_rng(seed)
    )
    with limit_library_threads():
        labels = np.asarray(baseline.partition(task))
    return np.where(labels < 0, -1, np.searchsorted(np.unique(labels[labels >= 0]), labels))
