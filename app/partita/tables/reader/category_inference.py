"""Decides whether a column with text is categorical."""

from collections.abc import Iterator
from typing import Any

from partita.tables.reader import column_roles
from partita.tables.reader.categories import (
    INFREQUENT,
    Categories,
    count_distinct_values,
    is_genotype,
    read_categories,
)
from partita.tables.reader.column_roles import ExclusionReason
from partita.tables.reader.number_parser import (
    MissingMarkers,
    NumberParser,
)
from partita_core.errors import InputError
from partita_core.limits import MIN_ANONYMOUS_ROWS, require_within

MAX_CATEGORIES = 1_000
MAX_DISTINCT_VALUES = 10 * column_roles.MAX_INFERRED_CATEGORIES
"""The limit before variants in spacing and letter case are merged."""


def infer_categories(
    name: str, cells: Any, parser: NumberParser | None, markers: MissingMarkers, is_required: bool
) -> Categories | ExclusionReason | None:
    """Return the column's categories, its exclusion reason, or None to treat it as numeric.

    `parser` is None if the source or the user declares the column as categorical.
    """
    if parser and (cells is None or not parser.text_count):
        return None
    is_text = parser is None or parser.text_count > parser.number_count
    if not (is_required and is_text) and count_distinct_values(cells) > MAX_DISTINCT_VALUES:
        return None if parser else ExclusionReason.TEXT
    categories = read_categories(cells, markers)
    if parser and not is_text and not column_roles.is_ordinal_scale(parser, categories):
        return None
    if variants := categories.find_symbol_variants():
        is_ambiguous = len(categories.group_spellings()) > 1 and not is_genotype(variants[0])
        if is_ambiguous and not (
            is_required or column_roles.diagnose_categorical(name, categories)
        ):
            raise InputError(
                f"In the column {name!r}, {variants[0]!r} and {variants[1]!r} differ only in "
                "letter case. If they are one category, use one spelling. To keep them distinct, "
                "pass --categorical, or use a categorical dtype."
            )
        categories = categories._replace(is_case_sensitive=True)
    if is_required:
        require_within(MAX_CATEGORIES, len(categories.names), f"categories in the column {name!r}")
        if not categories.names:
            raise InputError(f"--categorical: the column {name!r} is empty.")
        return categories
    reason = column_roles.diagnose_categorical(name, categories)
    return None if parser and reason is ExclusionReason.TEXT else reason or categories


def describe_categories(name: str, categories: Categories, known: list[str]) -> Iterator[str]:
    if infrequent_count := categories.count_unknown(known).total():
        treatment = INFREQUENT if INFREQUENT in known else "missing"
        yield (
            f"Values of {name!r} with fewer than {MIN_ANONYMOUS_ROWS} rows "
            f"count as {treatment}: {infrequent_count:,} of {len(categories.codes):,} rows."
        )
    if missing_count := int((categories.codes < 0).sum()):
        yield f"Rows in which {name!r} is missing get no category: {missing_count:,}."
