"""Deduplication and lookup of column names."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any

from partita.tables.cell_syntax import normalize_text
from partita_core.errors import InputError, format_names, format_suggestion


def get_default_name(index: int) -> str:
    return f"column_{index + 1}"


def get_frame_header(frame: Any) -> tuple[list[str], bool]:
    """Return the column names, and whether they differ from pandas' default labels 0, 1, …"""
    labels = list(frame.columns)
    if labels == list(range(len(labels))):
        return list(map(get_default_name, range(len(labels)))), False
    return list(map(str, labels)), True


def make_unique_names(header: Sequence[str]) -> list[str]:
    """Return normalized, unique names: "column_3" for an empty one, "x_2" for a second "x"."""
    base_names = [
        normalize_text(cell) or get_default_name(index) for index, cell in enumerate(header)
    ]
    reserved, counts = set(base_names), dict.fromkeys(base_names, 0)
    names = []
    for name in base_names:
        counts[name] += 1
        while counts[name] > 1 and f"{name}_{counts[name]}" in reserved:
            counts[name] += 1
        names.append(name if counts[name] == 1 else f"{name}_{counts[name]}")
        reserved.add(names[-1])
    return names


def normalize_name(name: str) -> str:
    """Return a lookup key that ignores case, word separators and a formula-escaping apostrophe."""
    text = normalize_text(unicodedata.normalize("NFKC", name)).casefold().removeprefix("'")
    words = re.sub(r"(?<=\w)[ _-](?=\w)", " ", text)
    return re.sub(r"(?<=[^\W\d]) (?=[^\W\d])", "", words)


def create_name_resolver(
    names: Sequence[str], labels: Sequence[Any], option: str
) -> Callable[[Any], str]:
    """Return a function from a name, one of a DataFrame's `labels` or an index from 0 to a name."""
    names_by_label = dict(zip(labels, names, strict=False))

    def get_name(key: Any) -> str:
        if key in names_by_label or not isinstance(key, Integral):
            return names_by_label.get(key, str(key))
        if not -len(names) <= int(key) < len(names):
            raise InputError(f"{option}: the index {key} is not from 0 to {len(names) - 1}.")
        return names[int(key)]

    return get_name


class NameIndex:
    """Looks up names by exact match or, if that is unambiguous, by `normalize_name`."""

    def __init__(self, names: Sequence[str], noun: str = "column") -> None:
        self._names, self._noun = names, noun
        self._exact = {name: index for index, name in enumerate(names)}
        self._normalized: dict[str, int | None] = {}
        for index, key in enumerate(map(normalize_name, names)):
            self._normalized[key] = None if key in self._normalized else index

    def find_index(self, name: str) -> int | None:
        return self._exact.get(name, self._normalized.get(normalize_name(name)))

    def resolve_index(self, reference: str | int, option: str) -> int:
        """Return the zero-based index for a name, or for an index from 1 (-1 is the last)."""
        if isinstance(reference, str) and (index := self.find_index(reference)) is not None:
            return index
        count, text = len(self._names), str(reference)
        if re.fullmatch(r"\s*-?\d{1,9}\s*", text):
            if 1 <= abs(number := int(text)) <= count:
                return number - 1 if number > 0 else count + number
            if (index := self.find_index(text)) is not None:
                return index
            raise InputError(
                f"{option} {text}: the index must be from 1 to {count}, or from -1 for the last."
            )
        raise InputError(
            f"{option}: there is no {self._noun} {reference!r}."
            + format_suggestion(text, self._names, repr)
            + f" Choose from: {format_names(self._names, 30)}."
        )

    def resolve_indices(self, references: Iterable[str | int], option: str) -> list[int]:
        """Return distinct indices. An entry that is not itself a name is split at commas."""
        indices: list[int] = []
        for entry in references:
            is_list = isinstance(entry, str) and self.find_index(entry) is None
            items = str(entry).strip(", ").split(",") if is_list else [entry]
            indices.extend(self.resolve_index(item, option) for item in items)
        return list(dict.fromkeys(indices))
