"""The schema of a study file, and the resolution of its component entries."""

import itertools
import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from partita.fitting import defaults
from partita.tables.encoder_settings import resolve_encoders
from partita_core.component import Component
from partita_core.encoder import Encoder
from partita_core.errors import InputError, describe_validation_error, format_suggestion
from partita_core.limits import require_within
from partita_core.method import EncoderChoices
from partita_registry.registry import registry, resolve
from partita_registry.specs import is_keyword, parse_spec

MAX_STUDY_RUNS = 100_000
MAX_SECONDS = 10_000_000


def as_list(value: Any) -> list[Any]:
    """Return a list, tuple or range as a list, and any other value as a list of one item."""
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _expand_seeds(value: Any) -> Any:
    if isinstance(value, int) and not isinstance(value, bool):
        require_within(MAX_STUDY_RUNS, value, "seeds")
        return list(range(value))
    return as_list(value)


Axis = Annotated[list[Any], BeforeValidator(as_list)]
# TOML has no null. `Method` checks these values.
Limit = Annotated[
    Any, BeforeValidator(lambda value: None if str(value).lower() == "none" else value)
]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class TrainingLimits(_StrictModel):
    """The limits that a study sets for all runs, and that an `include` entry may override."""

    budget: Limit = defaults.BUDGET
    patience: Limit = None
    search: Any = "auto"
    max_rows: Limit = "auto"
    min_cluster_size: Axis = Field(["auto"], min_length=1)
    max_cluster_size: Annotated[list[Limit], BeforeValidator(as_list)] = Field([None], min_length=1)


class IncludeEntry(TrainingLimits):
    """A single method outside the grid. Omitted components are the estimator's defaults."""

    title: str | None = Field(None, min_length=1)
    objective: Any = defaults.OBJECTIVE
    optimizer: Any = defaults.OPTIMIZER
    architecture: Any = defaults.ARCHITECTURE
    start: Any = defaults.START
    encoders: Axis = []
    """Empty selects the study's first entry."""
    scale: Any = None
    """None selects the study's first scaler."""
    metric: Axis = []
    """Empty selects the study's first metric."""
    choose_by: Axis = Field(["auto"], min_length=1)


class StudySettings(TrainingLimits):
    """The top-level keys of a study file."""

    name: str
    datasets: Axis = Field(min_length=1)
    objectives: Axis = [defaults.OBJECTIVE]
    optimizers: Axis = [defaults.OPTIMIZER]
    architectures: Axis = [defaults.ARCHITECTURE]
    starts: Axis = ["random"]
    baselines: Axis = []
    include: Axis = []
    k: Axis = []
    feature_weights: Any = None
    sample_weight: str | int | None = None
    known_labels: str | int | None = None
    must_link: str | Path | None = None
    cannot_link: str | Path | None = None
    choose_by: Axis = Field(["auto"], min_length=1)
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], BeforeValidator(_expand_seeds)] = Field(
        [0, 1, 2, 3, 4], min_length=1
    )
    encoders: Axis = Field(["auto"], min_length=1)
    scale: Axis = Field([defaults.SCALE], min_length=1)
    metric: Axis = Field([defaults.METRIC], min_length=1)
    time_limit: float | None = Field(None, gt=0, le=MAX_SECONDS)
    scores: Axis = []
    rank_by: Any = defaults.RANK_BY
    plugins: Annotated[list[str | Path], BeforeValidator(as_list)] = []
    projection: bool | Literal["rows"] = True


def read_study_file(path: Path) -> dict[str, Any]:
    """Parse the TOML file at `path`, or raise `InputError`."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the study file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, which TOML requires. Convert it.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def validate_keys[KeysT: BaseModel](model: type[KeysT], values: Any, location: str) -> KeysT:
    """Return `values` as an instance of `model`, or raise `InputError` that names the key."""
    if not isinstance(values, Mapping):
        raise InputError(f"{location} must be a table such as {{ key = value }}, not {values!r}.")
    valid_keys = sorted(model.model_fields)
    for key in (key for key in values if key not in valid_keys):
        suggestion = format_suggestion(key, valid_keys)
        raise InputError(
            f"{location} has no key {key!r}.{suggestion} Choose from: {', '.join(valid_keys)}."
        )
    try:
        return model.model_validate(dict(values))
    except ValidationError as error:
        key, reason = describe_validation_error(error)
        if key not in values:
            raise InputError(f"{location} needs the key {key}.") from None
        if key == "seeds":
            reason += ". Give a count, or a list of seeds"
        if key == "projection":
            reason = 'Give true, false or "rows"'
        raise InputError(f"Bad value {key} = {values[key]!r:.200}: {reason}.") from None


def resolve_components[PartT: Component](base: type[PartT], entries: list[Any]) -> list[PartT]:
    """Return the components for entries that are specs, objects or tables with a sweep."""
    components: list[PartT] = []
    for entry in entries:
        if not isinstance(entry, Mapping):
            components.append(resolve(base, entry))
            continue
        options = dict(entry)
        if not isinstance(spec := options.pop("name", None), str):
            raise InputError(f'The {base.kind} {entry!r} needs a name, as in name = "…".')
        name, spec_options = parse_spec(spec)
        built = (
            registry.build(base.kind, name, spec_options | variant)
            for variant in expand_sweep(options)
        )
        components += cast(list[PartT], list(built))
    return components


def resolve_encoder_axis(entries: list[Any]) -> list[EncoderChoices]:
    """Return the choices of entries that are "auto", or map columns to one or more encoders."""
    axis: list[EncoderChoices] = []
    for entry in entries:
        if is_keyword(entry, "auto") or not isinstance(entry, Mapping):
            axis.append(resolve_encoders(None if is_keyword(entry, "auto") else entry))
            continue
        options = [
            [encoder for item in as_list(value) for encoder in _expand_encoder(item)]
            for value in entry.values()
        ]
        if not all(options):
            raise InputError(f"encoders: a column of {entry!r:.200} has an empty list.")
        require_within(MAX_STUDY_RUNS, math.prod(map(len, options)), "combinations of encoders")
        combinations = itertools.product(*options)
        axis += [resolve_encoders(dict(zip(entry, row, strict=True))) for row in combinations]
    return axis


def _expand_encoder(entry: Any) -> list[Any]:
    return resolve_components(Encoder, [entry]) if isinstance(entry, Mapping) else [entry]


def expand_sweep(options: dict[str, Any]) -> list[dict[str, Any]]:
    """Return one copy of `options` for each combination of the values under "sweep"."""
    fixed = dict(options)
    sweep = fixed.pop("sweep", {})
    if not isinstance(sweep, Mapping) or not all(
        isinstance(values, list | tuple | range) and values for values in sweep.values()
    ):
        raise InputError(f"sweep must map each option to a list of values, not {sweep!r}.")
    if duplicates := sorted(fixed.keys() & sweep.keys()):
        raise InputError(f"The option {duplicates[0]} is both fixed and swept.")
    require_within(MAX_STUDY_RUNS, math.prod(map(len, sweep.values())), "combinations in a sweep")
    combinations = itertools.product(*sweep.values())
    return [fixed | dict(zip(sweep, values, strict=True)) for values in combinations]
