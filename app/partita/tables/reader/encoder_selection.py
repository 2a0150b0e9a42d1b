"""Selects the encoder of each column: the user's choice, or else a default."""

from collections.abc import Mapping
from typing import cast

from partita.tables.column_names import NameIndex
from partita.tables.encoder_settings import EncoderSettings
from partita.tables.reader.column_roles import ExclusionReason
from partita.tables.reader.column_selection import ColumnSelection
from partita_core.encoder import ColumnSample, Encoder
from partita_core.errors import InputError
from partita_registry.registry import registry, resolve

type EncoderAssignment = dict[tuple[int, ...], Encoder]
"""Each encoder by the indices of its source columns."""


def resolve_encoded_columns(
    names: list[str], settings: EncoderSettings, selection: ColumnSelection
) -> tuple[dict[tuple[int, ...], Encoder | None], set[tuple[int, ...]]]:
    """Return the encoders of `settings` by source indices, and the keys of the explicit ones."""
    index, resolved = NameIndex(names), dict[tuple[int, ...], Encoder | None]()
    reserved: dict[int | None, str] = {
        selection.label: "the label",
        selection.weight: "the sample weight",
        selection.known_labels: "the known labels",
    }
    reserved |= dict.fromkeys(selection.categorical, "in --categorical")
    reserved |= dict.fromkeys(_get_excluded(selection, ExclusionReason.DROPPED), "in --drop")
    for reference, encoder in settings.explicit.items():
        sources = tuple(index.resolve_indices([reference], "encoders"))
        for j in sources:
            if encoder and j in reserved:
                raise InputError(f"encoders: the column {names[j]!r} is {reserved[j]}.")
            reserved[j] = "named twice"
        if encoder:
            _check_source_count(encoder, reference, len(sources))
        resolved[sources] = encoder
    explicit = set(resolved)
    unavailable = {None, *reserved, *_get_excluded(selection, ExclusionReason.NOT_SELECTED)}
    for source_names, encoder in settings.inherited.items():
        if unavailable.isdisjoint(indices := tuple(map(index.find_index, source_names))):
            resolved[cast(tuple[int, ...], indices)] = encoder
    return resolved, explicit


def _get_excluded(selection: ColumnSelection, reason: ExclusionReason) -> list[int]:
    return [j for j in selection.excluded if selection.excluded[j] is reason]


def _check_source_count(encoder: Encoder, reference: str, count: int) -> None:
    expected = 1 if encoder.takes == "arrow" else encoder.source_count
    if expected not in (None, count):
        raise InputError(
            f"encoders: {encoder.to_spec()} takes {expected} column{'s' * (expected != 1)}, but "
            f"{reference!r} names {count}. Several columns are separated by commas."
        )


def find_default_encoders(samples: Mapping[int, ColumnSample]) -> EncoderAssignment:
    """Return the encoders that are the default for some of `samples`, by column index."""
    remaining, assignment = {sample.name: j for j, sample in samples.items()}, {}
    for entry in registry.list_entries("encoder"):
        encoder_class = cast(type[Encoder], entry.component_class)
        for names in encoder_class.find_columns([samples[j] for j in remaining.values()]):
            if remaining.keys() >= set(names):
                assignment[tuple(map(remaining.pop, names))] = resolve(Encoder, encoder_class)
    return assignment
