"""Loads the `datasets` entries of a study, and assigns each a unique name."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
lazy import pandas as pd

from partita.fitting.k_selection import parse_n_clusters
from partita.fitting.single_run import get_encoder_settings
from partita.storage.outputs import STANDARD_STREAM
from partita.study.shared_table import SharedTable, get_variant_key
from partita.study.study_file import StudySettings, as_list, expand_sweep
from partita.tables.datasets.file import File
from partita.tables.datasets.suite import Suite, is_suite
from partita.tables.encoder_settings import (
    EncoderSettings,
    create_encoder_settings,
    describe_encoders,
)
from partita.tables.frames import apply_encoders, to_frame, to_table
from partita.tables.reader.annotated_data import is_anndata
from partita.tables.sampling.loading import SamplingPolicy
from partita.tables.sources import is_table_directory, load_table
from partita.tables.weights import assign_feature_weights, check_sample_weight, name_feature_weights
from partita.tracking.command import PATH_OPTIONS, resolve_dataset_paths
from partita_core.dataset import Dataset, Table
from partita_core.errors import InputError
from partita_core.method import EncoderChoices, MethodConfig
from partita_core.scaler import Scaler
from partita_registry.registry import registry, resolve
from partita_registry.specs import parse_spec
lazy from partita.tables.constraints import attach_constraints

_SPEC_PATTERN = re.compile(r"\s*\w+\s*(\(.*\))?\s*", re.DOTALL)


class StudyDataset(NamedTuple):
    data: SharedTable
    k_values: list[int | str]
    """Integers, or strings that select k: "auto" or a range such as "2..8"."""
    dataset: Dataset | None
    """The source, with absolute paths. None for an in-memory table."""

    @property
    def fixed_k_values(self) -> list[int]:
        return [k for k in self.k_values if not isinstance(k, str)]


class _DatasetEntry(NamedTuple):
    source: Dataset | Table
    title: str | None = None
    k: Any = None
    feature_weights: Any = None


def load_datasets(
    settings: StudySettings,
    scaler: Scaler,
    directory: Path,
    encoders: EncoderChoices = (),
    methods: Iterable[MethodConfig] = (),
) -> list[StudyDataset]:
    """Load and validate the datasets. Relative paths are resolved against `directory`.

    Each is read with `encoders`, and once more for every other set of encoders in `methods`.
    """
    methods = list(methods)
    policy = SamplingPolicy.from_methods(methods)
    variants = {describe_encoders(encoders): create_encoder_settings(encoders)}
    for key, method in {get_variant_key(method): method for method in methods}.items():
        variants[key] = variants.get(key) or get_encoder_settings(method)
    entries = [entry for value in settings.datasets for entry in _expand_entry(value, directory)]
    entries = [item for entry in entries for item in _expand_suite(entry, directory)]
    name_counts = Counter(entry.title or _get_default_name(entry.source) for entry in entries)
    loaded: dict[str, StudyDataset] = {}
    for entry in entries:
        source, title = entry.source, entry.title
        name = title or _get_default_name(source)
        if name_counts[name] > 1 and isinstance(source, Dataset):
            name = f"{title} {source.to_spec()}" if title else source.to_spec()
        if name in loaded:
            raise InputError(f"Two datasets are called {name!r}. Set title on one, or remove it.")
        try:
            loaded[name] = _load_dataset(name, entry, settings, scaler, directory, variants, policy)
        except InputError as error:
            raise InputError(f"Dataset {name}: {error}") from None
    return list(loaded.values())


def _load_dataset(
    name: str,
    entry: _DatasetEntry,
    settings: StudySettings,
    scaler: Scaler,
    directory: Path,
    variants: dict[str, EncoderSettings],
    policy: SamplingPolicy,
) -> StudyDataset:
    source, k = entry.source, settings.k or entry.k
    for option in ("sample_weight", "known_labels", "must_link", "cannot_link"):
        source = _set_file_option(source, option, getattr(settings, option))
    weights = settings.feature_weights if entry.feature_weights is None else entry.feature_weights
    if not isinstance(weights, Mapping | None):
        raise InputError(f"feature_weights must be a table such as {{ Age = 3 }}, not {weights!r}.")
    if getattr(source, "path", None) == STANDARD_STREAM:
        raise InputError("standard input cannot be read again on resume, so give a file.")
    dataset = resolve_dataset_paths(source, directory) if isinstance(source, Dataset) else None
    cache: dict[Any, Any] = {}  # With it, an encoder is fitted once to a column.
    table, *others = [
        _read_source(dataset or source, weights, replace(encoders, cache=cache), policy)
        for encoders in variants.values()
    ]
    n_rows = np.shape(table.X)[0]
    for labels in (table.labels, *table.alternative_labels):
        if labels is not None and len(labels) != n_rows:
            raise InputError(f"it has {n_rows} rows but {len(labels)} labels.")
    data = SharedTable(name, table, scaler, dict(zip(list(variants)[1:], others, strict=True)))
    _ = data.reporting_table  # Building it checks the values.
    k_values = as_list(table.k if k is None else k)
    if k_values in ([None], []):
        raise InputError(
            'it declares no number of clusters. Set k for it or for the study, or k = "auto".'
        )
    return StudyDataset(data, list(map(_normalize_k, k_values)), dataset)


def _read_source(
    source: Dataset | Table, weights: Any, encoders: EncoderSettings, policy: SamplingPolicy
) -> Table:
    if isinstance(source, Dataset):
        table = given = load_table(source, weights, encoders, policy)
    else:
        table, given = _prepare_table(source, weights, encoders), source
    # A file has attached its own. Other sources only fill in the fields.
    inputs = given.known_labels, given.must_link, given.cannot_link
    if not table.constraints and any(value is not None for value in inputs):
        return attach_constraints(table, *inputs)
    return table


def _set_file_option(source: Dataset | Table, option: str, value: Any) -> Dataset | Table:
    """Return `source` with the study's `value` of a reader option, unless it has its own."""
    if value is None or getattr(source, option, None) is not None:
        return source
    if not isinstance(source, File):
        raise InputError(f"{option}={value!r} applies to a file, but this is no file.")
    return source.model_copy(update={option: str(value) if isinstance(value, Path) else value})


def _normalize_k(value: Any) -> int | str:
    """Validate k and return its canonical form, which is part of run names and identities."""
    if isinstance(value, list | tuple | range):
        raise InputError(f'write a range to choose k from as text, such as "2..8", not {value!r}.')
    parsed = parse_n_clusters(value)
    if isinstance(parsed, int):
        return parsed
    return "auto" if parsed is None else f"{parsed[0]}..{parsed[-1]}"


def _prepare_table(table: Table, feature_weights: Any, encoders: EncoderSettings) -> Table:
    """Return the table with validated weights, and the columns of a DataFrame or AnnData."""
    weights = feature_weights if table.feature_weights is None else table.feature_weights
    data = table.X if is_anndata(table.X) else to_frame(table.X)
    if data is None:
        sample_weight = check_sample_weight(table.sample_weight, np.shape(table.X)[0])
        weights = name_feature_weights(weights, [column.name for column in table.columns])
        return assign_feature_weights(
            apply_encoders(replace(table, sample_weight=sample_weight), encoders), weights
        )
    is_renamed = table.features != Table(data).features and len(table.features) == data.shape[1]
    if is_renamed and isinstance(data, pd.DataFrame):
        data = data.set_axis(table.features, axis=1)
    return replace(
        to_table(data, weights, table.sample_weight, encoders),
        labels=table.labels,
        k=table.k,
        alternative_labels=table.alternative_labels,
    )


def _expand_entry(value: Any, directory: Path) -> Iterator[_DatasetEntry]:
    if isinstance(value, Table):
        yield _DatasetEntry(value)
    elif isinstance(value, Path) or (isinstance(value, str) and _is_file_path(value, directory)):
        yield from _expand_entry({"path": str(value)}, directory)
    elif not isinstance(value, Mapping):
        yield _DatasetEntry(resolve(Dataset, value))
    else:
        for options in expand_sweep(dict(value)):
            weights = options.pop("feature_weights", None)
            yield _parse_entry_options(options)._replace(feature_weights=weights)


def _expand_suite(entry: _DatasetEntry, directory: Path) -> list[_DatasetEntry]:
    """Return an entry for each set if `entry` is a suite or only its path, or else `entry`."""
    source = entry.source
    if (
        isinstance(source, File)
        and source.model_fields_set <= {"path", "k"}
        and is_suite(source.path, directory)
    ):
        entry = entry._replace(source=Suite(path=source.path), k=entry.k or source.k)
    if not isinstance(entry.source, Suite):
        return [entry]
    sets = cast(Suite, resolve_dataset_paths(entry.source, directory)).list_sets()
    if entry.title and len(sets) > 1:
        return [entry._replace(source=item, title=f"{entry.title} {item.title}") for item in sets]
    return [entry._replace(source=item, title=entry.title or item.title) for item in sets]


def _is_file_path(text: str, directory: Path) -> bool:
    if not _SPEC_PATTERN.fullmatch(text):
        return True
    return len(text) < 200 and (
        (directory / text).is_file()
        or is_suite(text, directory)
        or is_table_directory(text, directory)
    )


def _parse_entry_options(options: dict[str, Any]) -> _DatasetEntry:
    title = options.pop("title", None)
    if "path" in options:
        options["path"] = str(options["path"])
        registered = registry.find("dataset", str(options.get("name")))
        if not (
            registered and "path" in registered.component_class.model_fields
        ):  # Then `name` is the file's title.
            title, options["name"] = title or options.get("name"), "file"
    title = None if title is None else str(title)
    if isinstance(options.get("table"), Table):
        return _DatasetEntry(options["table"], title, options.get("k"))
    if not isinstance(spec := options.pop("name", None), str):
        raise InputError(f"The dataset {options!r} needs a path or a name.")
    name, spec_options = parse_spec(spec)
    entry = registry.find("dataset", name)
    has_k_option = (
        entry
        and "k" in entry.component_class.model_fields
        and not isinstance(options.get("k"), list | str)
    )
    k = None if has_k_option else options.pop("k", None)
    return _DatasetEntry(
        cast(Dataset, registry.build("dataset", name, spec_options | options)), title, k
    )


def _get_default_name(source: Dataset | Table) -> str:
    """Return a file's name without its extension, or a spec without its path options."""
    if isinstance(source, Table):
        return "data"
    if isinstance(path := getattr(source, "path", None), str):
        literal = next((part for part in reversed(Path(path).parts) if "*" not in part), "")
        return Path(literal.removesuffix(".gz")).stem or path
    fields = type(source).model_fields
    default_paths = {name: fields[name].default for name in PATH_OPTIONS if name in fields}
    return source.model_copy(update=default_paths).to_spec()
