"""Validates feature weights and sample weights, and attaches them to a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from partita.tables.column_names import NameIndex, create_name_resolver
from partita_core.dataset import Table, get_source_names
from partita_core.errors import InputError
from partita_numerics.arrays import Floats

_MIN_FEATURE_WEIGHT, _MAX_FEATURE_WEIGHT = 1e-6, 1e6  # Their squares must fit float32.

type FeatureWeights = dict[str, float]


def check_sample_weight(weights: Any, row_count: int, name: str = "sample_weight") -> Floats | None:
    """Return `weights` as a new float array, or None for None. A number applies to every row."""
    if weights is None:
        return None
    try:
        values = np.full(row_count, weights) if isinstance(weights, Real) else np.asarray(weights)
        values = values.astype(np.float64)
    except TypeError, ValueError:
        raise InputError(f"{name} must hold one number per row, not {weights!r:.80}.") from None
    if values.shape != (row_count,):
        raise InputError(f"{name} has shape {values.shape}, but the data have {row_count} rows.")
    if len(invalid := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))):
        raise InputError(
            f"{name} must be a finite number >= 0, but is {values[invalid[0]]} in row "
            f"{invalid[0]} (counting from 0)."
        )
    if not values.any():
        raise InputError(f"{name} is zero for every row. At least one weight must be positive.")
    return values


def name_feature_weights(weights: Any, names: Sequence[str], labels: Sequence[Any] = ()) -> Any:
    """Return `weights` as a dict by column name, or None for None.

    They are one per column, or a mapping whose keys are names, a DataFrame's column `labels`, or
    indices from 0.
    """
    if weights is None:
        return None
    if not hasattr(weights, "items"):
        if np.shape(weights) != (len(names),):
            raise InputError(
                "feature_weights must map columns to weights, or hold one weight for each of the "
                f"{len(names)} columns, not {weights!r:.80}."
            )
        return dict(zip(names, weights, strict=True))
    get_name = create_name_resolver(names, labels, "feature_weights")
    return {get_name(key): weight for key, weight in weights.items()}


def parse_feature_weights(entries: Iterable[str] | None) -> FeatureWeights | None:
    """Parse command-line entries such as "Recency=3,Age=0.5". A name may contain commas."""
    if not entries:
        return None
    weights, pending = {}, ""
    for part in ",".join(entries).split(","):
        name, separator, value = (pending := f"{pending},{part}" if pending else part).rpartition(
            "="
        )
        if separator:
            try:
                weights[name.strip()], pending = float(value), ""
            except ValueError:
                break
    if pending:
        raise InputError(f"--feature-weights takes COLUMN=NUMBER, such as Age=3, not {pending!r}.")
    return weights


def assign_feature_weights(table: Table, weights: Mapping[str, Any] | None) -> Table:
    """Return `table` with validated `weights`, whose keys are as in the reader's options."""
    if weights is None:
        return table
    column_names = [column.name for column in table.columns]
    header = table.reader_config.get("header") or get_source_names(table.columns)
    index, resolved = NameIndex(header), dict[str, float]()
    owners = {name: column.name for column in table.columns for name in column.sources}
    for key, weight in weights.items():
        is_joint_name = key in column_names and key not in owners
        name = key if is_joint_name else header[index.resolve_index(key, "feature_weights")]
        name = owners.get(name, name)
        is_number = isinstance(weight, Real) and not isinstance(weight, bool)
        if not (
            is_number and (weight == 0 or _MIN_FEATURE_WEIGHT <= weight <= _MAX_FEATURE_WEIGHT)
        ):
            raise InputError(
                f"feature_weights: the weight of {name!r} must be 0 or a number from "
                f"{_MIN_FEATURE_WEIGHT:g} to {_MAX_FEATURE_WEIGHT:g}, not {weight!r:.80}."
            )
        if name in column_names:
            if name not in header and resolved.get(name, weight) != weight:
                raise InputError(
                    f"feature_weights: {name!r} is one encoded column, but has the weights "
                    f"{resolved[name]:g} and {weight:g}."
                )
            resolved[name] = float(weight)
        elif weight:
            reason = table.excluded_columns.get(name, "the label")
            raise InputError(f"feature_weights: {name!r} is not a feature ({reason}).")
    if all(resolved.get(name) == 0 for name in column_names):
        raise InputError("feature_weights is zero for every column.")
    return replace(table, feature_weights=resolved)


def get_required_names(weights: Mapping[str, Any] | None) -> list[str]:
    """Return the keys of `weights` whose columns the reader must not exclude by a guess."""
    return [key for key, weight in (weights or {}).items() if np.any(weight != 0)]
