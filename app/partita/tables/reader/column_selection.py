"""Resolves the reader's options that name columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from partita.tables.column_names import NameIndex
from partita.tables.reader.column_roles import ExclusionReason
from partita.tables.reader.configuration import ReaderOptions
from partita.tables.rows import RowStream
from partita_core.errors import InputError


@dataclass
class ColumnSelection:
    """The column indices that the options and the source's metadata determine."""

    label: int | None
    required: set[int]
    categorical: list[int]
    excluded: dict[int, str]
    weight: int | None
    known_labels: int | None
    texts: list[int] = field(default_factory=list)
    """The columns from which the clusters get keywords."""


def resolve_selection(
    rows: RowStream, options: ReaderOptions, weighted: Sequence[str]
) -> ColumnSelection:
    names = NameIndex(rows.names)
    label = None if options.label is None else names.resolve_index(options.label, "--label")
    selected = set(names.resolve_indices(options.columns, "--columns"))
    dropped = set(names.resolve_indices(options.drop, "--drop"))
    categorical = names.resolve_indices(options.categorical, "--categorical")
    if label is not None and label in (*selected, *categorical):
        rows.notes.append(f"{rows.names[label]!r} is the label column, so it is not a feature.")
        categorical = [j for j in categorical if j != label]
    if conflicts := dropped.intersection(categorical):
        raise InputError(f"{rows.names[min(conflicts)]!r} is in both --drop and --categorical.")
    weight = None
    if options.sample_weight is not None:
        weight = names.resolve_index(options.sample_weight, "--sample-weight")
        if weight in (label, *categorical, *rows.nominal_columns):
            raise InputError(f"--sample-weight: {rows.names[weight]!r} is not a numeric column.")
    known = None
    if options.known_labels is not None:
        known = names.resolve_index(options.known_labels, "--known-labels")
        if known == weight:
            raise InputError(f"{rows.names[known]!r} is in --known-labels and --sample-weight.")
    required = selected | set(names.resolve_indices(weighted, "feature_weights"))
    excluded: dict[int, str] = {}
    for j in set(range(len(rows.names))) - {label, weight, known, *categorical}:
        if j in dropped:
            excluded[j] = ExclusionReason.DROPPED
        elif selected and j not in selected:
            excluded[j] = ExclusionReason.NOT_SELECTED
        elif j in rows.index_columns and j not in required:
            excluded[j] = ExclusionReason.INDEX
        elif j in rows.date_columns and j not in required:
            excluded[j] = ExclusionReason.DATE
    return ColumnSelection(label, required, categorical, excluded, weight, known)


def create_selection_error(name: str, reason: object, options: ReaderOptions) -> InputError:
    option = "--columns" if options.columns else "feature_weights"
    return InputError(
        f"{option}: {name!r} cannot be a feature ({reason}). Remove it from the list."
    )
