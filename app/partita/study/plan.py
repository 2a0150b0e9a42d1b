"""Expands a study's settings into run configurations, and validates them before any run starts."""

import itertools
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from partita.fitting import defaults
from partita.fitting.k_selection import get_criterion, parse_n_clusters
from partita.fitting.k_selection_by_index import DEFAULT_K_RANGE
from partita.fitting.nested_components import is_built_in, iter_nested_components
from partita.scoring.external_scores import get_built_in_scores
from partita.storage.model_file import require_storable
from partita.study.dataset_entries import StudyDataset, load_datasets
from partita.study.identity import IdentityHasher
from partita.study.method_grid import TitledMethod, build_titled_methods
from partita.study.module_origins import is_user_module
from partita.study.reported_scores import ReportedScore, build_reported_scores, is_external_score
from partita.study.run_config import ReportedIndex, RunConfig, make_comparable
from partita.study.study_file import (
    MAX_STUDY_RUNS,
    StudySettings,
    resolve_components,
    resolve_encoder_axis,
)
from partita.tables import get_input_path
from partita.tracking import schema
from partita.tracking.command import PATH_OPTIONS, format_fit_command
from partita.tracking.record_builder import GUIDED_SUFFIX, get_component_params
from partita_core.component import Component, contains_object
from partita_core.constraint_projection import require_separable
from partita_core.data_view import DataView
from partita_core.errors import InputError
from partita_core.limits import MAX_CLUSTERS, require_within
from partita_core.metric import EUCLIDEAN, Metric
from partita_core.objective import Objective
from partita_core.scaler import Scaler
from partita_registry.discovery import FILE_MODULE_PREFIX
from partita_registry.registry import registry

MAX_BATCH_LABELS = 20_000_000  # The number of stored labels that are held in memory at once.
_SHARED_MODULES = [
    "partita.fitting.single_run",
    "partita.scoring.scores",
    "partita.scoring.external_scores",
]


@dataclass(frozen=True)
class StudyPlan:
    """The validated datasets, runs and reported indices of a study."""

    datasets: list[StudyDataset]
    run_configs: list[RunConfig]
    indices: list[ReportedIndex]
    optimized_names: set[str]
    """The names of the objectives, of the indices that choose k, and of the terms inside them."""
    components: list[Component]
    files: list[Path]
    """The plugin files and data files that the study reads."""
    external_scores: list[ReportedScore]
    """The first ranks the methods."""
    metrics: list[Metric]

    def get_custom_scores(self, config: RunConfig) -> list[ReportedScore]:
        """Return the external scores that a `ScoringJob` adds to the run of `config`."""
        is_labeled = config.data.table.labels is not None
        return [score for score in self.external_scores if score.digest and is_labeled]

    @property
    def batch_size(self) -> int:
        """The number of runs whose labels may be held in memory at once."""
        max_row_count = max(entry.data.table.X.shape[0] for entry in self.datasets)
        return max(1, MAX_BATCH_LABELS // max_row_count)


def build_plan(settings: StudySettings, directory: Path) -> StudyPlan:
    """Load the plugins and datasets, and return the plan. Paths are relative to `directory`."""
    plugins = [directory / Path(file).expanduser() for file in settings.plugins]
    for file in plugins:
        registry.load_file(file)
    scalers = resolve_components(Scaler, settings.scale)
    encoders = resolve_encoder_axis(settings.encoders)
    methods = build_titled_methods(settings, scalers, encoders, directory)
    if not methods:
        raise InputError("The study has nothing to run: an axis is empty, and so are baselines.")
    hasher = IdentityHasher()
    objectives = [titled.method.objective for titled in methods if not titled.baseline]
    criteria = [titled.criterion for titled in methods if titled.criterion]
    metrics = list(dict.fromkeys(titled.method.metric for titled in methods))
    indices = _build_reported_indices(settings, objectives + criteria, scalers[0], metrics, hasher)
    if encoders[0]:  # All runs are scored on the columns as the first entry encodes them.
        indices = [i._replace(digest=hasher.compute_key(i.digest, encoders[0])) for i in indices]
    scores = build_reported_scores(settings, hasher)
    datasets = load_datasets(
        settings, scalers[0], directory, encoders[0], [titled.method for titled in methods]
    )
    requested = [item.score for item in scores if item.is_requested]
    if requested and all(entry.data.table.labels is None for entry in datasets):
        raise InputError(
            f"The score {requested[0].to_spec()} needs true classes, but no dataset has a label."
        )
    if any(isinstance(k, str) for entry in datasets for k in entry.k_values):
        objectives += criteria
    indices = [_include_largest_k(index, datasets, hasher) for index in indices]
    configs = _build_run_configs(
        datasets, methods, settings.seeds, indices, hasher, plugins, directory
    )
    optimized_names = {
        component.name
        for objective in objectives
        for component in iter_nested_components(objective)
    }
    components = [component for titled in methods for component in _get_components(titled)]
    components += scalers + [index.objective for index in indices] + requested
    table_paths = [
        Path(path) for _, _, source in datasets if source and (path := get_input_path(source))
    ]
    return StudyPlan(
        datasets,
        configs,
        indices,
        optimized_names,
        components,
        plugins + table_paths,
        scores,
        metrics,
    )


def _build_reported_indices(
    settings: StudySettings,
    objectives: list[Objective],
    scaler: Scaler,
    metrics: list[Metric],
    hasher: IdentityHasher,
) -> list[ReportedIndex]:
    """Return each index once for each of `metrics` that it supports."""
    entries = itertools.filterfalse(is_external_score, settings.scores)
    requested = resolve_components(Objective, list(entries))
    for objective in requested if EUCLIDEAN not in metrics else []:
        metrics[0].require_support(objective)
    listed = resolve_components(Objective, [*defaults.REPORTED_INDICES]) + requested
    if layer_indices := [index for index in listed if index.needs == "layers"]:
        raise InputError(
            f"{layer_indices[0].to_spec()} cannot be in scores: it needs a network's layers."
        )
    indices: dict[str, ReportedIndex] = {}
    listed += [objective for objective in objectives if objective.needs == "labels"]
    for metric, objective in itertools.product(metrics, listed):
        if not metric.is_supported(objective):
            continue
        variant = scaler.select_for_metric(metric).select_for_objective(None)
        column = schema.format_index_key(metric.qualify(objective.to_spec()))
        index = ReportedIndex(
            column, objective, hasher.compute_key(objective, variant, metric), metric
        )
        if indices.setdefault(index.column, index).digest != index.digest:
            raise InputError(f"Two different indices are called {objective.to_spec()}. Rename one.")
    return list(indices.values())


def _include_largest_k(
    index: ReportedIndex, datasets: list[StudyDataset], hasher: IdentityHasher
) -> ReportedIndex:
    """Add each dataset's largest k to the digest of an index whose values depend on it."""
    if not index.objective.overrides(Objective, "comparable_up_to"):
        return index
    largest = {
        entry.data.name: max(entry.fixed_k_values)
        for entry in datasets
        if len(entry.fixed_k_values) > 1
    }
    return index._replace(digest=hasher.compute_key(index.digest, sorted(largest.items())))


def _build_run_configs(
    datasets: list[StudyDataset],
    methods: list[TitledMethod],
    seeds: list[int],
    indices: list[ReportedIndex],
    hasher: IdentityHasher,
    plugins: list[Path],
    directory: Path,
) -> list[RunConfig]:
    """Return the runs ordered by dataset, so that workers reuse cached graphs and trees."""
    # User indices run in separate jobs, so that their timeouts and crashes fail no training run.
    built_in_indices = tuple(
        index for index in indices if is_built_in(index.objective) and not index.metric.function
    )
    shared_digests = [hasher.get_module_digest(module) for module in _SHARED_MODULES]
    shared_digests.append(hasher.compute_key(get_built_in_scores()))
    digested = [
        (hasher.compute_key(shared_digests, titled.dependencies), titled) for titled in methods
    ]

    @cache
    def get_unique_methods(is_chosen: bool) -> dict[str, TitledMethod]:
        return _deduplicate_methods(
            [
                _adapt_to_chosen_k(*pair, hasher) if is_chosen else _adapt_to_fixed_k(*pair)
                for pair in digested
            ]
        )

    method_count = sum(
        len(get_unique_methods(isinstance(k, str))) for entry in datasets for k in entry.k_values
    )
    require_within(MAX_STUDY_RUNS, method_count * len(seeds), "runs in a study")
    configs: dict[str, RunConfig] = {}
    for entry in datasets:
        data, k_values, dataset = entry
        params = get_component_params("dataset", dataset) if dataset else {}
        for option in PATH_OPTIONS:
            params.pop(f"dataset.{option}", None)
        pairs = [
            (k, pair) for k in k_values for pair in get_unique_methods(isinstance(k, str)).items()
        ]
        for k, (digest, titled) in pairs:
            min_k, max_k = _get_k_bounds(entry, k)
            try:
                scaled = data.get_scaled(titled.method, titled.baseline)
                titled.method.check(scaled.view, min_k)
                if titled.criterion:
                    titled.method.metric.require_support(titled.criterion)
                if not titled.baseline:
                    require_separable(scaled, MAX_CLUSTERS if isinstance(k, str) else k)
                    require_storable(titled.method.architecture, scaled.scaling, tracked=True)
            except InputError as error:
                raise InputError(f"Dataset {data.name}: {error}") from None
            has_command = (
                dataset
                and not (titled.baseline or titled.method.metric.function)
                and _is_resolvable_by_name([dataset, *_get_components(titled)])
            )
            method = titled.method if titled.baseline else make_comparable(titled.method, k, max_k)
            if method != titled.method:
                digest = hasher.compute_key(digest, method.objective)
            variant = data.get_variant(method)
            for seed in seeds:
                key, command = hasher.compute_key(variant.key, digest, k, seed), None
                if dataset and has_command:
                    command = format_fit_command(
                        dataset,
                        method,
                        k,
                        seed,
                        plugins,
                        choose_by=titled.choose_by,
                        directory=directory,
                        feature_weights=variant.table.feature_weights,
                    )
                is_guided = bool(data.table.constraints) and not titled.baseline
                title = titled.title + GUIDED_SUFFIX * is_guided
                method_fields = title, titled.method, titled.baseline, titled.criterion
                configs[key] = RunConfig(
                    key, data, k, seed, *method_fields, built_in_indices, params, command, max_k
                )
    return list(configs.values())


def _adapt_to_fixed_k(digest: str, titled: TitledMethod) -> tuple[str, TitledMethod]:
    return digest, titled._replace(criterion=None)


def _adapt_to_chosen_k(
    digest: str, titled: TitledMethod, hasher: IdentityHasher
) -> tuple[str, TitledMethod]:
    """Add the effective selection criterion to the digest, and use the title for chosen k."""
    digest = hasher.compute_key(
        digest, titled.choose_by, get_criterion(titled.method, titled.criterion)
    )
    return digest, titled._replace(title=titled.chosen_k_title)


def _deduplicate_methods(digested: list[tuple[str, TitledMethod]]) -> dict[str, TitledMethod]:
    """Return the methods by digest. A duplicate runs once, under its last title."""
    titles: dict[str, str] = {}
    for digest, titled in digested:
        if titles.setdefault(titled.title, digest) != digest:
            raise InputError(
                f"Two different methods are called {titled.title!r}. Rename one, or list them "
                "under include, each with a title."
            )
    return dict(digested)


def _get_k_bounds(dataset: StudyDataset, k: int | str) -> tuple[int, int]:
    """Return the smallest k that must be feasible, and the largest k for comparable indices."""
    parsed = parse_n_clusters(k)
    if isinstance(parsed, int):
        return parsed, max(dataset.fixed_k_values)
    k_values = parsed or DEFAULT_K_RANGE
    max_k = dataset.data.reporting_table.view.shared(DataView.count_distinct_rows, k_values[-1])
    return k_values[0] if parsed else min(k_values[0], max_k), max_k


def _get_components(titled: TitledMethod) -> list[Component]:
    method = titled.method
    required = [method.objective, method.optimizer, method.architecture, method.scaler]
    optional = [method.start, titled.baseline, titled.criterion, *dict(method.encoders).values()]
    return [*required, *filter(None, optional)]


def _is_resolvable_by_name(components: list[Component]) -> bool:
    """Return whether a command can name the components, unlike those of a script or notebook."""
    if contains_object(components):
        return False
    modules = {type(component).__module__ for component in iter_nested_components(components)}
    return all(name.startswith(FILE_MODULE_PREFIX) or not is_user_module(name) for name in modules)
