"""SQL expressions that read a column's cells as the table reader does."""

import re
from collections import Counter

import numpy as np
from sqlglot import exp

from partita.sql.sample import SourceColumn
from partita.tables.cell_syntax import PLAIN_NUMBER
from partita.tables.reader.number_parser import cast_to_strings
from partita_core.limits import MIN_ANONYMOUS_ROWS

_LARGEST_NUMBER = 1e308
_TRY_CAST_DIALECTS = {"athena", "bigquery", "databricks", "duckdb", "fabric", "trino", "tsql"}
# What replaces these parts of a number. Any other frequent part, such as a unit, is removed.
_REPLACEMENTS = {"true": "1", "false": "0", "%": "e-2", "(": "-", ")": "", "−": "-", "–": "-"}
_REPLACEMENTS |= dict.fromkeys(" ,'$€£¥₹\xa0\u202f", "")
_NUMBER_PART = re.compile(r"[(), ]|[^\d.(), +-]+(?!(?<=\de)[+-]?\d)")
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}


def make_literal(value: float | str, dialect: str = "") -> exp.Expr:
    if not isinstance(value, str):
        return exp.Literal.number(f"{value:z.15g}")
    needs_prefix = dialect in ("tsql", "fabric") and not value.isascii()
    return exp.National(this=value) if needs_prefix else exp.Literal.string(value)


def parse_cells(source: SourceColumn, cell: exp.Expr, dialect: str) -> exp.Expr:
    """Return `cell` as a double or NULL or, for a categorical column, as normalized text."""
    if source.column.categories is not None:
        return _convert_to_text(cell, dialect, lowercase=not _is_case_sensitive(source))
    if source.decimal_mark:
        cell = _remove_formatting(source, _convert_to_text(cell, dialect), dialect)
    number: exp.Expr = exp.cast(cell, "double")
    if source.decimal_mark and dialect in _TRY_CAST_DIALECTS:
        number = exp.TryCast(**number.args)
    if dialect == "sqlite":  # Any column may hold text, which sorts last unless it is a number.
        is_number: exp.Expr = cell < exp.cast(make_literal(_LARGEST_NUMBER), "double")
    elif source.decimal_mark and dialect not in _TRY_CAST_DIALECTS:
        is_number = exp.RegexpLike(this=cell, expression=make_literal(PLAIN_NUMBER))
    else:  # False for NaN, whether it sorts last or is unordered.
        is_number = exp.Abs(this=number.copy()) < make_literal(_LARGEST_NUMBER)
    number = exp.case().when(is_number, number)
    for marker in filter(np.isfinite, source.markers.numbers):
        number = exp.Nullif(this=number, expression=make_literal(marker))
    return number


def match_category(source: SourceColumn, code: int, text: exp.Expr, dialect: str) -> exp.Expr:
    """Return the condition that `text`, from `parse_cells`, is the category with index `code`."""
    if code in source.spellings:
        spellings = source.spellings[code]
    else:  # The pool of infrequent values takes any value that is neither known nor missing.
        spellings = [spelling for group in source.spellings.values() for spelling in group]
        spellings += source.markers.categories
    keys = {key for spelling in spellings for key in _list_keys(spelling, source)}
    is_listed = text.isin(*(make_literal(key, dialect) for key in sorted(keys)))
    return is_listed if code in source.spellings else exp.not_(is_listed)


def _convert_to_text(cell: exp.Expr, dialect: str, *, lowercase: bool = True) -> exp.Expr:
    text = exp.Trim(this=exp.cast(cell, "varchar(4000)" if dialect == "oracle" else "text"))
    return exp.Lower(this=text) if lowercase else text


def _is_case_sensitive(source: SourceColumn) -> bool:
    categories = source.column.categories or []
    return len(set(map(str.casefold, categories))) < len(categories)


def _list_keys(spelling: str, source: SourceColumn) -> set[str]:
    """Return the texts to which `parse_cells` may convert `spelling` in any database."""
    text = spelling.strip(" ").partition("\0")[0]
    keys = {text}
    if not _is_case_sensitive(source):  # In some databases, LOWER changes only ASCII letters.
        variants = (text, text.lower(), text.upper(), text.capitalize())
        keys = {variant.encode().lower().decode() for variant in variants}
    if (digit := _BOOLEAN_DIGITS.get(text)) and digit not in (source.column.categories or []):
        keys.add(digit)
    return keys | ({f"{text}.0"} if re.fullmatch(r"0|-?[1-9][0-9]*", text) else set())


def _remove_formatting(source: SourceColumn, text: exp.Expr, dialect: str) -> exp.Expr:
    """Return `text` without the units, separators and signs that the sampled numbers have."""

    def replace_text(text: exp.Expr, old: str, new: str) -> exp.Expr:
        old_text = make_literal(old, dialect)
        return exp.Replace(this=text.copy(), expression=old_text, replacement=make_literal(new))

    if source.decimal_mark == ",":  # A numeric type is converted to text with a decimal point.
        converted = replace_text(replace_text(text, ".", ""), ",", ".")
        text = exp.case().when(text.like(make_literal("%,%")), converted).else_(text)
    cells = cast_to_strings(source.cells.filter(~np.isnan(source.values))).to_pylist()
    counts = Counter(part for cell in cells for part in set(_NUMBER_PART.findall(cell.lower())))
    if counts.keys() & _BOOLEAN_DIGITS:
        counts.update(list(_BOOLEAN_DIGITS))
    elif counts:  # New numbers may be large enough for a thousands separator.
        counts.update([",", " "])
    for part in sorted(counts, key=lambda part: (-len(part), part)):
        if part in _REPLACEMENTS or counts[part] >= MIN_ANONYMOUS_ROWS:
            text = replace_text(text, part, _REPLACEMENTS.get(part, ""))
    return text
