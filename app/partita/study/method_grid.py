"""Expands the axes, the includes and the baselines of a study into methods with titles."""

import itertools
import math
from pathlib import Path
from typing import Any, NamedTuple

from partita.fitting.k_selection import resolve_criterion
from partita.fitting.single_run import make_method
from partita.model_sources import resolve_start
from partita.study.study_file import (
    MAX_STUDY_RUNS,
    IncludeEntry,
    StudySettings,
    TrainingLimits,
    as_list,
    resolve_components,
    resolve_encoder_axis,
    validate_keys,
)
from partita.tables.encoder_settings import describe_encoders
from partita.tracking.record_builder import format_method_name
from partita_core.architecture import Architecture
from partita_core.baseline import Baseline
from partita_core.component import Component
from partita_core.errors import InputError
from partita_core.limits import require_within
from partita_core.method import EncoderChoices, MethodConfig
from partita_core.metric import EUCLIDEAN, resolve_metric
from partita_core.objective import Objective
from partita_core.optimizer import Optimizer
from partita_core.scaler import Scaler
from partita_registry.specs import is_keyword

_SIZE_AXES = ("min_cluster_size", "max_cluster_size")


class TitledMethod(NamedTuple):
    """A method or a baseline, with its display title."""

    title: str
    method: MethodConfig
    baseline: Baseline | None = None
    criterion: Objective | None = None
    """The index that selects k, or None for "auto". It is unused where k is fixed."""
    chosen_k_title: str = ""

    @property
    def choose_by(self) -> str:
        return self.criterion.to_spec() if self.criterion else "auto"

    @property
    def dependencies(self) -> Any:
        """The values that determine its results. A baseline uses only part of the method."""
        method = self.method
        if self.baseline:
            return (
                self.baseline,
                method.objective,
                method.scaler,
                method.metric,
                method.min_cluster_size,
                *filter(None, [method.max_cluster_size, method.encoders]),
            )
        return method


def build_titled_methods(
    settings: StudySettings, scalers: list[Scaler], encoders: list[EncoderChoices], directory: Path
) -> list[TitledMethod]:
    """Return the grid's methods, the `include` entries and the baselines, once per criterion."""
    limits = {name: getattr(settings, name) for name in TrainingLimits.model_fields}
    methods: list[TitledMethod] = []

    def format_title(name: str, method: MethodConfig) -> str:
        has_default_scaler = len(scalers) == 1 and method.scaler == scalers[0]
        name += _format_size_bounds(method, limits)
        if [method.encoders] != encoders:
            name += f", encoders: {describe_encoders(method.encoders)}"
        return name if has_default_scaler else f"{name}, scale={method.scaler.to_spec()}"

    def add_method(titled: TitledMethod, criteria: list[Objective | None]) -> None:
        require_within(MAX_STUDY_RUNS, len(methods) + len(criteria), "methods in a study")
        methods.extend(titled._replace(criterion=criterion) for criterion in criteria)

    criteria = _resolve_criteria(settings.choose_by)
    metrics = list(map(resolve_metric, settings.metric))
    axes = [settings.objectives, settings.optimizers, settings.architectures, settings.starts]
    for method in _expand_grid(axes, scalers, encoders, metrics, limits, directory):
        title = format_title(format_method_name(method), method)
        add_method(TitledMethod(title, method), criteria)
    for keys in settings.include:
        entry = validate_keys(IncludeEntry, keys, "An entry of include")
        overrides = {name: getattr(entry, name) for name in limits if name in keys}
        suffix = "".join(
            f", {name}={value}"
            for name, value in overrides.items()
            if value != limits[name] and name not in _SIZE_AXES
        )
        axes = [*map(as_list, (entry.objective, entry.optimizer, entry.architecture, entry.start))]
        scale = scalers[0] if entry.scale is None else entry.scale
        entry_scalers = resolve_components(Scaler, as_list(scale))
        entry_criteria = _resolve_criteria(entry.choose_by)
        entry_metrics = entry.metric or metrics[:1]
        entry_encoders = resolve_encoder_axis(entry.encoders) or encoders[:1]
        for method in _expand_grid(
            axes, entry_scalers, entry_encoders, entry_metrics, limits | overrides, directory
        ):
            size_suffix = _format_size_bounds(method, limits | overrides)
            fixed_title = entry.title + size_suffix if entry.title else ""
            title = fixed_title or format_title(format_method_name(method) + suffix, method)
            fixed_title *= len(entry_criteria) == 1
            add_method(TitledMethod(title, method, chosen_k_title=fixed_title), entry_criteria)
    baselines = resolve_components(Baseline, settings.baselines)
    size_axes = [limits[name] for name in _SIZE_AXES]
    for baseline, scaler, choices, metric, *sizes in itertools.product(
        baselines, scalers, encoders, metrics, *size_axes
    ):
        if EUCLIDEAN in metrics and not metric.is_supported(baseline):
            continue  # It runs once, with Euclidean distance.
        metric.require_support(baseline)
        bounds = dict(zip(_SIZE_AXES, sizes, strict=True))
        method = make_method(
            start="random", scale=scaler, metric=metric, encoders=dict(choices), **bounds
        )
        title = format_title(metric.qualify(baseline.to_spec()), method)
        add_method(TitledMethod(title, method, baseline), criteria)
    has_multiple_criteria = len({titled.choose_by for titled in methods}) > 1
    return [
        titled._replace(
            chosen_k_title=titled.chosen_k_title
            or titled.title + f", choose_by={titled.choose_by}" * has_multiple_criteria
        )
        for titled in methods
    ]


def _format_size_bounds(method: MethodConfig, limits: dict[str, Any]) -> str:
    """Return a title's suffix, with each size bound that is not the only value in `limits`."""
    values = {name: getattr(method, name) for name in _SIZE_AXES}
    return "".join(f", {name}={value}" for name, value in values.items() if [value] != limits[name])


def _resolve_criteria(entries: list[Any]) -> list[Objective | None]:
    try:
        return list(map(resolve_criterion, _resolve_axis(Objective, entries, "auto")))
    except InputError as error:
        raise InputError(f"choose_by: {error}") from None


def _expand_grid(
    entries: list[list[Any]],
    scalers: list[Scaler],
    encoders: list[EncoderChoices],
    metrics: list[Any],
    limits: dict[str, Any],
    directory: Path,
) -> list[MethodConfig]:
    objectives, optimizers, architectures, starts = entries
    axes: list[list[Any]] = [
        list(map(dict, encoders)),
        scalers,
        metrics,
        resolve_components(Objective, objectives),
        resolve_components(Optimizer, optimizers),
        _resolve_axis(Architecture, architectures, "auto"),
        _resolve_axis(Baseline, [resolve_start(start, directory) for start in starts], "random"),
        *(limits[name] for name in _SIZE_AXES),
    ]
    require_within(MAX_STUDY_RUNS, math.prod(map(len, axes)), "methods in a study")
    names = ["encoders", "scale", "metric", "objective", "optimizer", "architecture", "start"]
    names += _SIZE_AXES
    combinations = (dict(zip(names, values, strict=True)) for values in itertools.product(*axes))
    return [make_method(**limits | combination) for combination in combinations]


def _resolve_axis(base: type[Component], entries: list[Any], keyword: str) -> list[Any]:
    resolved = [
        [keyword] if is_keyword(entry, keyword) else resolve_components(base, [entry])
        for entry in entries
    ]
    return list(itertools.chain(*resolved))
