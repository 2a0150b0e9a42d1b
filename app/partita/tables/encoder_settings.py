"""Validates the `encoders` setting, which maps columns to encoders."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from partita.tables.column_names import create_name_resolver, get_frame_header, make_unique_names
from partita_core.dataset import Column, Table
from partita_core.encoder import Encoder
from partita_core.errors import InputError
from partita_core.method import EncoderChoices
from partita_registry.registry import resolve
from partita_registry.specs import is_keyword


@dataclass(frozen=True)
class EncoderSettings:
    """The encoders that the reader applies instead of the defaults. None stands for no encoder."""

    explicit: Mapping[str, Encoder | None] = field(default_factory=dict)
    """By column reference, as in the reader's options. Commas separate several source columns."""
    inherited: Mapping[tuple[str, ...], Encoder | None] = field(default_factory=dict)
    """By source names. They apply only if the table has those columns, for no other purpose."""
    cache: dict[Any, Any] = field(default_factory=dict)
    """The fitted encoders and their outputs, which several reads of one table can share."""

    @property
    def has_encoders(self) -> bool:
        """Whether some column is named explicitly, or inherits an encoder."""
        return bool(self.explicit or any(self.inherited.values()))


def create_encoder_settings(
    choices: EncoderChoices, previous_columns: Sequence[Column] = ()
) -> EncoderSettings:
    """Return `choices`, and the encoders of an earlier model's columns. Raise if one cannot run."""
    for _, encoder in choices:
        if encoder:
            encoder.check_available()
    inherited = {column.sources: getattr(column, "encoder", None) for column in previous_columns}
    return EncoderSettings(dict(choices), inherited)


def resolve_data_encoders(encoders: Any, data: Any) -> EncoderChoices:
    """Return `encoders` by name for a DataFrame or matrix. Keys may be labels or indices from 0."""
    if not isinstance(encoders, Mapping):
        return resolve_encoders(encoders)
    if labels := list(getattr(data, "columns", [])):
        names = make_unique_names(get_frame_header(data)[0])
    else:
        names = Table(data).features
    get_name = create_name_resolver(names, labels, "encoders")
    keys = (key if isinstance(key, tuple) and key not in labels else (key,) for key in encoders)
    named = (tuple(map(get_name, key)) for key in keys)
    return resolve_encoders(dict(zip(named, encoders.values(), strict=True)))


def resolve_encoders(encoders: Any) -> EncoderChoices:
    """Return a mapping from columns to encoders or their specs as sorted, validated pairs."""
    if encoders is None:
        return ()
    if not isinstance(encoders, Mapping):
        raise InputError(
            f"encoders must map columns to encoders, such as {{'review': 'tfidf'}}, not "
            f"{encoders!r:.80}."
        )
    choices: dict[str, Encoder | None] = {}
    for key, value in encoders.items():
        reference = ",".join(map(str, key)) if isinstance(key, tuple) else str(key)
        try:
            is_off = value is None or is_keyword(value, "none")
            choices[reference] = None if is_off else resolve(Encoder, value)
        except InputError as error:
            raise InputError(f"encoders, column {reference!r}: {error}") from None
    return tuple(sorted(choices.items()))


def format_encoders(choices: EncoderChoices) -> dict[str, str]:
    """Return the spec for each column reference, which `resolve_encoders` accepts."""
    return {reference: encoder.to_spec() if encoder else "none" for reference, encoder in choices}


def describe_encoders(choices: EncoderChoices) -> str:
    """Return one line such as "hour=cyclic(period=24); review=tfidf", or "auto" for no choice."""
    return "; ".join(map("=".join, format_encoders(choices).items())) or "auto"


def parse_encoders(entries: Iterable[str] | None) -> dict[str, str]:
    """Parse command-line entries such as "hour=cyclic(period=24)"."""
    encoders = {}
    for entry in entries or ():
        # A column's name may contain "=", and so may the options of the spec.
        if not (match := re.fullmatch(r"(.+?)=\s*(\w+\s*(?:\(.*)?)", entry.strip(), re.DOTALL)):
            raise InputError(f"--encode takes COLUMN=SPEC, such as review=tfidf, not {entry!r}.")
        if (reference := match[1].strip()) in encoders:
            raise InputError(f"--encode names the column {reference!r} twice.")
        encoders[reference] = match[2]
    return encoders
