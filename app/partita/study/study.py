"""`partita.Study`: a grid of methods, run in parallel and tracked in MLflow."""

import time
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from partita.fitting.nested_components import is_built_in
from partita.scoring.external_scores import describe_unscored_rows, get_score_title
from partita.study.leaderboard import build_leaderboard
from partita.study.plan import StudyPlan, build_plan
from partita.study.run_config import ScoringJob
from partita.study.runner import JobRunner
from partita.study.study_file import StudySettings, as_list, read_study_file, validate_keys
from partita.study.study_projections import (
    DatasetProjection,
    build_figure_updates,
    build_projections,
    enable_figures,
    store_clusters,
)
from partita.study.verification import invalidate_stale_runs
from partita.tables.class_labels import count_classes
from partita.tables.scaling_summary import describe_imputation
from partita.tracking import schema, stored_study
from partita.tracking.projection import ProjectionDetail, resolve_projection_detail
from partita.tracking.record_builder import build_index_key
from partita.tracking.store import TrackedExperiment, check_experiment_name, translate_store_errors
from partita.tracking.store_uri import resolve_tracking_uri
from partita.tracking.study_summary import save_study_summary


class Study:
    """A grid of clustering methods that is run on datasets, over values of k and seeds.

    The constructor loads the datasets and plugins, and validates every run's configuration.

    Parameters
    ----------
    directory : str or path-like, default="."
        The directory against which relative paths are resolved.
    **keys
        The keys of a study file, such as ``name``, ``datasets``, ``objectives``, ``optimizers``,
        ``baselines``, ``encoders``, ``metric``, ``k``, ``seeds`` and ``rank_by``. Components may
        also be objects or decorated functions, and a dataset may be a `partita.Table`.

    Raises
    ------
    InputError
        If a key, a component or a dataset is invalid.

    Examples
    --------
    >>> import partita
    >>> study = partita.Study(
    ...     name="demo", datasets=["iris"], objectives=["db"], optimizers=["de"],
    ...     baselines=["kmeans"], seeds=2, budget=100,
    ... )
    >>> study.run(jobs=1, quiet=True)["status"].tolist()
    ['finished', 'finished', 'finished', 'finished']
    >>> len(study.leaderboard())
    2
    """

    def __init__(self, directory: str | PathLike[str] = ".", /, **keys: Any) -> None:
        self.settings = validate_keys(StudySettings, keys, "A study")
        self.name, self.directory = self.settings.name, Path(directory).absolute()
        check_experiment_name(self.name)
        self.plan: StudyPlan = build_plan(self.settings, self.directory)
        self._is_plan_current = True
        self._stored: stored_study.StoredStudy | None = None

    @classmethod
    def from_file(cls, path: str | PathLike[str], *, plugins: Iterable[str | Path] = ()) -> Self:
        """Load a study from a TOML file.

        Parameters
        ----------
        path : str or path-like
            The study file. Its stem is the default ``name``, and paths in it are relative to it.
        plugins : iterable of str or Path, default=()
            Plugin files to load in addition to the file's own.

        Returns
        -------
        Study

        Examples
        --------
        >>> from pathlib import Path
        >>> import partita
        >>> _ = Path("flowers.toml").write_text('datasets = ["iris"]')
        >>> partita.Study.from_file("flowers.toml").name
        'flowers'
        """
        path = Path(path)
        keys = {"name": path.stem, **read_study_file(path)}
        extra_plugins = [Path(plugin).absolute() for plugin in plugins]
        return cls(
            path.parent, **keys | {"plugins": as_list(keys.get("plugins", [])) + extra_plugins}
        )

    def run(
        self, *, jobs: int | None = None, scheduler: str | None = None, quiet: bool = False
    ) -> pd.DataFrame:
        """Execute the runs that are missing, failed or stale in the MLflow store.

        Parameters
        ----------
        jobs : int, optional
            The number of local worker processes. The default is one per core.
        scheduler : str, optional
            The address of a Dask scheduler to use instead of local processes.
        quiet : bool, default=False
            Whether to suppress progress and log messages.

        Returns
        -------
        pandas.DataFrame
            One row per run. A failed run raises no exception: its ``status`` is ``"failed"``,
            and ``error`` has the reason.

        Examples
        --------
        >>> import partita
        >>> keys = {"objectives": [], "baselines": ["kmeans"], "seeds": 1}
        >>> table = partita.Study(name="baselines", datasets=["iris"], **keys).run(quiet=True)
        >>> table["method"].tolist()
        ['kmeans']
        """
        if not self._is_plan_current:  # Data or code may have been edited since the last call.
            self.plan = build_plan(self.settings, self.directory)
        self._is_plan_current, plan = False, self.plan
        projections = build_projections(plan.datasets, self.settings.projection)
        allowed_detail = resolve_projection_detail(self.settings.projection, public=False)
        runner = JobRunner(
            self.name,
            jobs=jobs,
            scheduler=scheduler,
            time_limit=self.settings.time_limit,
            quiet=quiet,
            on_open=partial(_save_summary, plan, projections, time.time(), allowed_detail),
        )
        for component in [*plan.components, *plan.metrics]:
            runner.pickler.pickle_shared(component)  # Reject an unpicklable component early.
        for data, _, _ in plan.datasets:
            scaled = data.reporting_table
            notes = [
                *scaled.table.notes,
                *describe_imputation(scaled.missing_counts, scaled.scaling.scaler),
            ]
            for note in [*notes, *describe_unscored_rows(scaled.table)]:
                runner.log_message(f"{data.name}: {note}")
        is_k_chosen = any(isinstance(config.k, str) for config in plan.run_configs)
        if self.settings.choose_by != ["auto"] and not is_k_chosen:
            runner.log_message('choose_by has no effect, since every k is fixed. Try k = "auto".')
        with runner:
            runner.mark_current(keys := {config.key for config in plan.run_configs})
            with invalidate_stale_runs(plan, runner):
                runner.mark_current(keys)  # Retires the runs that were found to be stale.
                runner.run(configs := enable_figures(plan.run_configs, projections))
            scoring_jobs = _iter_scoring_jobs(plan, runner)
            while batch := list(islice(scoring_jobs, plan.batch_size)):
                runner.run(batch, "Scoring stored labels")
            _log_index_errors(plan, runner)
            with translate_store_errors(resolve_tracking_uri()):
                self._stored = stored_study.StoredStudy(
                    runner.experiment, list(runner.stored_runs.values())
                )
            runner.update_runs(build_figure_updates(self._stored, configs, runner.stored_runs))
            store_clusters(self._stored, projections)
        return self._stored.table.copy()

    @property
    def stored(self) -> stored_study.StoredStudy:
        """The stored study, with its table of runs, curves, labels and projections."""
        return self._stored or stored_study.open_study(self.name)

    def leaderboard(self) -> pd.DataFrame:
        """Rank the stored methods on each dataset and k.

        Returns
        -------
        pandas.DataFrame
            One row per dataset, k and method, best first, with ``rank`` and means over seeds.
        """
        return build_leaderboard(self.stored)


def _save_summary(
    plan: StudyPlan,
    projections: dict[str, DatasetProjection],
    start_time: float,
    allowed_detail: ProjectionDetail | None,
    experiment: TrackedExperiment,
) -> None:
    """Store the study's manifest and projections in its summary run."""
    datasets = [
        stored_study.StoredDataset(
            data.name,
            data.table.X.shape[0],
            len(data.table.features),
            data.table.labels is not None,
            data.reporting_table.digest,
            projections[data.name].file if data.name in projections else None,
            None if data.table.labels is None else count_classes(data.table.labels),
        )
        for data, _, _ in plan.datasets
    ]
    indices = [
        stored_study.StoredIndex(
            index.column,
            index.name,
            index.objective.direction,
            index.objective.name in plan.optimized_names,
            index.digest,
            all(metric.is_supported(index.objective) for metric in plan.metrics),
        )
        for index in plan.indices
    ]
    scores = [
        stored_study.StoredScore(
            column, score.to_spec(), get_score_title(score), score.direction, is_requested, digest
        )
        for column, score, digest, is_requested in plan.external_scores
    ]
    configs = ({"key": config.key, **config.get_params()} for config in plan.run_configs)
    files = {projection.file: projection.content for projection in projections.values()}
    metrics = _list_view_metrics(plan)
    save_study_summary(
        experiment, configs, datasets, indices, scores, metrics, files, start_time, allowed_detail
    )


def _list_view_metrics(plan: StudyPlan) -> list[str]:
    """Return the metric keys of the user's own indices, and of the requested external scores."""
    problems = dict.fromkeys((config.data, config.largest_k) for config in plan.run_configs)
    keys = [
        build_index_key(index.objective.comparable_up_to(max(largest_k, 2)), data.reporting_table)
        for index in plan.indices
        if not is_built_in(index.objective)
        for data, largest_k in problems
    ]
    keys += [score.column for score in plan.external_scores if score.is_requested]
    return list(dict.fromkeys(keys))


def _iter_scoring_jobs(plan: StudyPlan, runner: JobRunner) -> Iterator[ScoringJob]:
    """Yield a job for each finished run that has a missing or outdated index or external score."""
    stored, experiment = runner.stored_runs, runner.experiment
    runs = [(config, run) for config in plan.run_configs if (run := stored.get(config.key))]
    finished = [(config, run) for config, run in runs if run.status == schema.RunStatus.FINISHED]
    # An objective that failed in all of its own runs would only fail again on the others.
    failed_specs = {config.method.objective.to_spec() for config, _ in runs if not config.baseline}
    failed_specs -= {
        config.method.objective.to_spec() for config, _ in finished if not config.baseline
    }
    usable = [index for index in plan.indices if index.objective.to_spec() not in failed_specs]
    for config, run in finished:
        outdated = [
            index
            for index in usable
            if run.tags.get(schema.INDEX_CODE_PREFIX + index.column) != index.digest
        ]
        scores = tuple(
            score
            for score in plan.get_custom_scores(config)
            if run.tags.get(schema.INDEX_CODE_PREFIX + score.column) != score.digest
        )
        if outdated or scores:
            with translate_store_errors(experiment.uri):
                labels = stored_study.read_labels(experiment, run)
            name = config.build_initial_record().name
            key, indices = f"scoring {run.id}", tuple(outdated)
            k = int(run.metrics.get("chosen_k", config.k))
            yield ScoringJob(
                key, name, run.id, config.data, labels, indices, config.largest_k, scores, k
            )


def _log_index_errors(plan: StudyPlan, runner: JobRunner) -> None:
    stored = runner.stored_runs
    runs = [stored[config.key] for config in plan.run_configs if config.key in stored]
    names = {index.column: index.name for index in plan.indices}
    names |= {item.column: item.score.to_spec() for item in plan.external_scores}
    for column, name in names.items():
        notes = (run.tags.get(schema.INDEX_NOTE_PREFIX + column) for run in runs)
        if errors := [note for note in notes if note and note != schema.SAMPLED_NOTE]:
            runner.log_message(
                f"Warning: {name} could not score {len(errors)} runs: {errors[0]:.300}"
            )
