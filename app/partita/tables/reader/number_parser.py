"""Parses the cells of a column as numbers, block by block, and collects statistics on them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partita.tables.cell_syntax import (
    MISSING_CATEGORY_MARKERS,
    MISSING_NUMBER_MARKERS,
    PLAIN_NUMBER,
    normalize_category,
    parse_number,
)
from partita.tables.reader.typed_sources import get_value_type
from partita.tables.rows import Block
from partita.tables.units import is_multiplier, normalize_unit, split_quantities
from partita_core.errors import InputError
from partita_numerics.arrays import Floats, Ints
from partita_numerics.threads import map_in_threads

# A vectorized prefilter, so that names and times never reach the slow Python parser.
_MAY_BE_NUMBER = r"^[^\pL:/]*\pN[^\pL:/]*(?:e[+-]?\d+)?$|^[+-]?(?:true|false|inf|infinity)$"
# Numbers such as "1.234" and "-1,234", which have a different value under each decimal mark.
_AMBIGUOUS = r"^[^\pL\d.,]*[1-9]\d{0,2}[.,]\d{3}[^\pL\d.,]*$"
_NULL = pa.scalar(None, pa.string())


def is_numeric(cells: Any) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(get_value_type(cells.type)) for check in checks)


def cast_to_strings(cells: Any) -> Any:
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:  # Lists, or bytes that are not valid UTF-8.
        texts = [None if cell is None else str(cell) for cell in cells.to_pylist()]
        return pa.array(texts, pa.string())


def factorize_cells(cells: Any) -> tuple[Any, Ints]:
    """Return the distinct values as strings, and each cell's index among them."""
    if pa.types.is_dictionary(cells.type):  # Convert each category once, not once per row.
        cells = pa.chunked_array(cells).combine_chunks()
        codes = pc.dictionary_encode(cells.indices, null_encoding="encode")
        texts, indices = factorize_cells(cast_to_strings(cells.dictionary.take(codes.dictionary)))
        return texts, indices[np.asarray(codes.indices)]
    encoded = pc.dictionary_encode(cast_to_strings(cells), null_encoding="encode")
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    return encoded.dictionary, np.asarray(encoded.indices)


def parse_plain_numbers(cells: Any) -> Floats | None:
    """Return the values if every cell is a plain float literal, and otherwise None."""
    try:
        _cast_to_floats(cells[:128])  # A failing cast is slow, so try a prefix first.
        return _cast_to_floats(cells)
    except pa.ArrowInvalid:
        return None


def get_first_texts(block: Block, index: int, count: int) -> list[str]:
    """Return the cells stored as text among the first `count` of the column `index`."""
    if block.sheet_cells is not None:
        cells = block.sheet_cells[index][:count]
        return [cell for cell in cells if not isinstance(getattr(cell, "value", None), float)]
    return [cell for cell in block.columns[index][:count].to_pylist() if isinstance(cell, str)]


class MissingMarkers:
    """The default missing-value markers, combined with the user's."""

    def __init__(self, user_markers: Iterable[object] = ()) -> None:
        texts = [str(marker).strip() for marker in user_markers]
        texts += [
            item.strip() for text in texts if not parse_number(text) for item in text.split(",")
        ]
        self.texts = pa.array(sorted(MISSING_NUMBER_MARKERS | {text.lower() for text in texts}))
        self.numbers = [
            next(iter(values.values())) for values in map(parse_number, texts) if values
        ]
        self.user_categories = set(map(normalize_category, texts))
        self.categories = MISSING_CATEGORY_MARKERS | self.user_categories


@dataclass
class NumberParser:
    """The parser of one column. Missing and text cells become NaN, and are counted separately."""

    name: str
    index: int
    markers: MissingMarkers
    mark: str | None
    """The decimal mark that applies to ambiguous cells."""
    is_mark_inferred: bool = False
    """Whether `mark` comes from outside the column's own cells."""
    is_point_ambiguous: bool = False
    """Whether "1.234" is an error if `mark` is None, as "1,234" always is."""
    row_count: int = 0
    number_count: int = 0
    text_count: int = 0
    first_text_cell: tuple[int, str] = (0, "")
    """The one-based row number and the content of the first text cell."""
    ambiguous_cell: tuple[str, float] | None = None
    """The first cell whose value depends on `mark`, and that value."""
    conflicting_cell: str | None = None
    """The first cell that contradicts `mark`."""
    first_infinity: tuple[int, float] | None = None
    """The one-based row number and the value of the first infinite cell."""
    find_ambiguous: Callable[[int], str | None] | None = None
    """Search the whole file for an ambiguous cell, given a column index. None with --decimal."""
    unit: str | None = None
    """The unit of the cells. None until most cells of a block have one; "" to accept none."""
    unit_count: int = 0
    """The number of cells with a unit."""
    other_unit: str | None = None
    """The first unit that contradicts `unit`. It makes every cell count as text."""

    def parse_block(self, block: Block) -> Floats:
        """Return the values of the column in `block`, shape (n_rows,), and update the counts."""
        cells, markers = block.columns[self.index], np.array(self.markers.numbers)
        if block.sheet_cells is not None:  # The decimal mark applies only to text cells.
            cell_values = (getattr(cell, "value", None) for cell in block.sheet_cells[self.index])
            stored_numbers = np.array(
                [x if isinstance(x, int | float) else None for x in cell_values], float
            )
            texts = pc.if_else(np.isnan(stored_numbers), cells, _NULL)
            if self.mark is None:
                for cell in texts.filter(is_ambiguous(texts))[:1].to_pylist():
                    self.parse_cell(cell)
            values = self._parse_texts(texts, int(np.count_nonzero(~np.isnan(stored_numbers))))
            values = np.where(np.isnan(stored_numbers), values, stored_numbers)
        else:
            values = _cast_to_floats(cells) if is_numeric(cells) else self._parse_texts(cells)
        if len(markers):
            markers = markers.astype(np.float32) if cells.type == pa.float32() else markers
            values = np.where(np.isin(values, markers), np.nan, values)
        if not self.first_infinity and len(infinite_rows := np.flatnonzero(np.isinf(values))):
            row = int(infinite_rows[0])
            self.first_infinity = self.row_count + row + 1, values[row]
        self.row_count += len(values)
        self.number_count += len(values) - int(np.count_nonzero(np.isnan(values)))
        if self.unit and self.number_count > self.unit_count and is_multiplier(self.unit):
            self.other_unit = self.other_unit or ""
        if self.other_unit is not None:
            self.text_count, self.number_count = self.text_count + self.number_count, 0
        return values

    def _parse_texts(self, cells: Any, stored_count: int = 0) -> Floats:
        """Parse plain numbers with Arrow, and each distinct localized number once in Python.

        `stored_count` cells are null because a workbook stores them as numbers.
        """
        cells = cast_to_strings(cells)
        if self.mark != "," and (values := parse_plain_numbers(cells)) is not None:
            return values
        if (
            not self.text_count
            and (values := parse_plain_numbers(self._normalize_cells(cells))) is not None
        ):
            return values
        distinct_texts, inverse = factorize_cells(cells)
        distinct_texts = self._remove_markers(distinct_texts)
        numbers = self._remove_units(distinct_texts, np.bincount(inverse), stored_count)
        normalized = self._normalize_cells(numbers)
        is_plain = np.asarray(
            pc.fill_null(pc.match_substring_regex(normalized, PLAIN_NUMBER), True)
        )
        distinct_values = np.array(_cast_to_floats(pc.if_else(is_plain, normalized, _NULL)))
        may_be_number = pc.match_substring_regex(numbers, _MAY_BE_NUMBER, ignore_case=True)
        is_localized = ~is_plain & np.asarray(pc.fill_null(may_be_number, False))
        distinct_values[is_localized] = list(
            map(self.parse_cell, numbers.filter(is_localized).to_pylist())
        )
        text_rows = np.flatnonzero((~is_plain & np.isnan(distinct_values))[inverse])
        if len(text_rows) and not self.text_count:
            row = int(text_rows[0])
            self.first_text_cell = self.row_count + row + 1, distinct_texts[inverse[row]].as_py()
        self.text_count += len(text_rows)
        return np.asarray(distinct_values[inverse])

    def _remove_markers(self, cells: Any) -> Any:
        """Return `cells` trimmed, with missing-value markers as nulls."""
        cells = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.is_in(pc.ascii_lower(cells), self.markers.texts), _NULL, cells)

    def _remove_units(self, texts: Any, row_counts: Ints, stored_count: int) -> Any:
        """Return the distinct `texts` without their units, if the column has a unit."""
        if self.unit == "":
            return texts
        numbers, units = split_quantities(texts)
        has_unit = np.asarray(pc.not_equal(units, ""))
        unit_count = int(row_counts[has_unit].sum())
        other_count = row_counts[~has_unit & np.asarray(texts.is_valid())].sum()
        if not self.unit and unit_count <= other_count + stored_count + self.number_count:
            return texts
        self.unit_count += unit_count
        for unit in units.filter(has_unit).unique().to_pylist():
            self.unit = self.unit or unit
            if normalize_unit(unit) != normalize_unit(self.unit):
                self.other_unit = self.other_unit or unit
                break
        return numbers

    def _normalize_cells(self, cells: Any) -> Any:
        """Return `cells` with missing-value markers as nulls, and decimal commas as points."""
        cells = self._remove_markers(cells)
        if self.mark != ",":
            return cells
        # A letter replaces each point, so that such a cell is not parsed as a plain number.
        return pc.replace_substring(pc.replace_substring(cells, ".", "p"), ",", ".")

    def parse_cell(self, cell: str) -> float | None:
        values, mark = parse_number(cell), self.mark or "."
        if len(set(values.values())) == 2:
            self.ambiguous_cell = self.ambiguous_cell or (cell, values[mark])
        elif values and mark not in values:
            self.conflicting_cell = self.conflicting_cell or cell
        return values.get(mark, next(iter(values.values()), None))

    def check_values(self) -> None:
        """Raise an `InputError` if the column has an unresolved ambiguous cell or infinity.

        In prediction, another unit than that of training is an error too.
        """
        if self.other_unit is not None:
            actual = repr(self.other_unit) if self.other_unit else "no unit"
            raise InputError(
                f"The model requires the unit {self.unit!r} in the column {self.name!r}, which has "
                f"numbers with {actual}. Convert them to {self.unit!r}."
            )
        hint = 'Pass --decimal "," or --decimal ".".'
        cell = self.ambiguous_cell[0] if self.ambiguous_cell else None
        if cell and not self.mark and (self.is_point_ambiguous or "," in cell):
            raise InputError(
                f"In the column {self.name!r}, {cell!r} has an ambiguous decimal mark. {hint}"
            )
        # Arrow parses "1.234" without reporting it, so a contradiction needs a second pass.
        conflict = self.conflicting_cell
        if conflict and self.find_ambiguous and (cell := self.find_ambiguous(self.index)):
            raise InputError(
                f"In the column {self.name!r}, {cell!r} has an ambiguous decimal mark: "
                f"{conflict!r} contradicts the mark {self.mark or '.'!r} of the first rows. {hint}"
            )
        if self.first_infinity:
            row, value = self.first_infinity
            raise InputError(
                f"The column {self.name!r} contains infinity, first in row {row:,}. "
                f"Pass --na={value} to treat it as missing."
            )

    def format_notes(self) -> Iterable[str]:
        """Yield the log messages for a column that is a feature."""
        # Spreadsheets omit a currency sign routinely, so only its absence is not logged.
        bare_count = self.number_count - self.unit_count
        if self.unit and bare_count > 0 and any(map(str.isalpha, self.unit)):
            yield (
                f"Numbers without a unit in the column {self.name!r} are read as {self.unit!r}: "
                f"{bare_count:,} of {self.row_count:,} rows."
            )
        if self.text_count:
            row, text = self.first_text_cell
            yield (
                f"The numeric column {self.name!r} contains text in {self.text_count:,} of "
                f"{self.row_count:,} rows, first {text[:40]!r} in row {row:,}. These cells count "
                "as missing: correct them, or pass --na or --drop."
            )
        if self.ambiguous_cell and self.is_mark_inferred:
            yield (
                f"In the column {self.name!r}, {self.ambiguous_cell[0]!r} is read as "
                f"{self.ambiguous_cell[1]:g}. If that is wrong, pass --decimal."
            )
        if self.conflicting_cell:
            yield (
                f"The column {self.name!r} is read with {self.mark or '.'!r} as its decimal mark, "
                f"except in cells such as {self.conflicting_cell!r}. Check them, or pass --decimal."
            )


def is_ambiguous(cells: Any) -> Any:
    """Return whether each cell is a number whose value depends on the decimal mark."""
    return pc.match_substring_regex(cells, _AMBIGUOUS)


def read_numbers(block: Block, parsers: list[NumberParser]) -> Floats:
    """Return the values of `block`, shape (n_rows, n_parsers)."""
    values = map_in_threads(lambda parser: parser.parse_block(block), parsers)
    return np.reshape(values, (len(parsers), block.n_rows)).T


def _cast_to_floats(cells: Any) -> Floats:
    return np.asarray(pc.cast(cells, pa.float64(), safe=False))
