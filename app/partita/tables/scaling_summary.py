"""Text that tells the user how each column was scaled and imputed."""

import numpy as np

from partita_core.encoded_column import get_encoded_columns
from partita_core.errors import format_names
from partita_core.scaled_table import ScaledTable
from partita_core.scaler import Scaler

_MAX_LISTED_COLUMNS = 30


def describe_columns(scaled: ScaledTable) -> dict[str, str]:
    """Return, for each source column, its preprocessing steps or the reason for its exclusion."""
    steps: dict[str, list[str]] = {column.name: [] for column in scaled.table.columns}
    for transform, names in _list_transforms(scaled).items():
        for name in names:
            steps[name].append(transform)
    for name, count in scaled.missing_counts.items():
        steps[name].append(f"{count:,} missing")
    excluded = {
        name: f"left out: {reason}" for name, reason in scaled.table.excluded_columns.items()
    }
    return {name: "; ".join(column_steps) for name, column_steps in steps.items()} | excluded


def describe_scaling(scaled: ScaledTable) -> list[str]:
    """Return one sentence for each transform of the scaler, and one on missing values."""
    sentences = [
        f"{transform[0].upper()}{transform[1:]}: {format_names(names, _MAX_LISTED_COLUMNS)}."
        for transform, names in _list_transforms(scaled).items()
    ]
    if scaled.view.metric.name == "gower":
        sentences.append("Gower distances use the source columns, unscaled and without imputation.")
    sentences += describe_sample_weights(scaled)
    imputed_counts = {
        name: count
        for name, count in scaled.missing_counts.items()
        if name not in scaled.scaling.unused_columns
    }
    return sentences + describe_imputation(imputed_counts, scaled.scaling.scaler)


def describe_sample_weights(scaled: ScaledTable) -> list[str]:
    """Return a sentence on how the sample weights were applied, or an empty list without any."""
    if (weights := scaled.source.sample_weight) is None:
        return []
    counts = np.bincount(scaled.table.source_rows, minlength=len(weights))  # type: ignore[arg-type]
    action = "repeat" if np.array_equal(counts, weights) else "are approximated by resampling"
    return [f"The sample weights {action} the {len(weights):,} rows to {counts.sum():,}."]


def describe_imputation(missing_counts: dict[str, int], scaler: Scaler) -> list[str]:
    """Return a sentence on the imputed values of each column, or an empty list without any."""
    if not (total := sum(missing_counts.values())):
        return []
    counts = (f"{name} ({count:,})" for name, count in missing_counts.items())
    strategy = scaler.imputation_description if scaler.takes_missing else "with the median"
    subject = f"{total:,} missing cell{'s' * (total > 1)}"
    return [f"Filled {subject} {strategy}: {format_names(counts, _MAX_LISTED_COLUMNS)}."]


def _list_transforms(scaled: ScaledTable) -> dict[str, list[str]]:
    """Return the description of each applied transform, with the names of its columns."""
    weights = scaled.table.feature_weights or {}
    ignored = {*scaled.nearly_empty_columns, *(name for name in weights if not weights[name])}
    transforms: dict[str, list[str]] = {}
    for column in get_encoded_columns(scaled.table.columns):
        width = column.encoding.output_width
        description = (
            f"encoded by {column.encoder.to_spec()} as {width:,} feature{'s' * (width > 1)}"
        )
        description += " and compressed" * bool(column.reduction)
        transforms.setdefault(description, []).append(column.name)
    for transform, names in _describe_scaler(scaled).items():
        transforms[transform] = [name for name in names if name not in ignored]
    transforms.setdefault("not used, as nearly empty", []).extend(scaled.nearly_empty_columns)
    for name, weight in weights.items():
        description = f"weighted by {weight:g}" if weight else "not used, as its weight is 0"
        transforms.setdefault(description, []).append(name)
    return {transform: names for transform, names in transforms.items() if names}


def _describe_scaler(scaled: ScaledTable) -> dict[str, list[str]]:
    """Return the scaler's transforms. A sole wide column gets that of most of its used features."""
    scaler, state, columns = (
        scaled.scaling.scaler,
        scaled.scaling.state,
        scaled.scaler_table.columns,
    )
    transforms = scaler.describe_transforms(state, columns)
    if len(columns) == len(scaled.table.columns):
        return transforms
    unused = set(scaler.find_unused_columns(state, columns))
    most_common = max(transforms, key=lambda text: len(set(transforms[text]) - unused))
    return {most_common: [scaled.table.columns[0].name]}
