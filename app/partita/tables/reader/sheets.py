"""The sparse representation of a sheet, and its reader for the binary formats xls and xlsb."""

import datetime
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import python_calamine as calamine

from partita.tables.rows import ErrorValue
from partita_core.errors import InputError

UNSAVED_FORMULA = object()
"""The value of a formula cell whose result was never saved."""

type CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The zero-based (row, column) of the first and of the last cell."""


class SheetRow(NamedTuple):
    """A one-based row number, and the row's non-empty cells by zero-based column index."""

    number: int
    values: dict[int, Any]
    number_formats: dict[int, str]


def drop_midnight(value: Any) -> Any:
    """Return a datetime at 00:00 as a date, and any other value unchanged."""
    is_day = isinstance(value, datetime.datetime) and value.time() == datetime.time()
    return value.date() if is_day else value


class CalamineWorkbook:
    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        try:
            self._workbook = calamine.load_workbook(file)
        except calamine.CalamineError as error:
            raise InputError(
                f"The workbook is damaged or password-protected ({error}). Save it as xlsx or CSV."
            ) from None
        self.visibility = {
            sheet.name: sheet.visible == calamine.SheetVisibleEnum.Visible
            for sheet in self._workbook.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }

    def read_rows(self, name: str, merged_ranges: list[CellRange]) -> Iterator[SheetRow]:
        """Yield the non-empty rows of the sheet `name`, then extend `merged_ranges`."""
        sheet = self._workbook.get_sheet_by_name(name, load_merged_cells=True)
        first_column = (sheet.start or (0, 0))[1]
        rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        for number, row in enumerate(rows, 1):
            values = {
                column: ErrorValue(value.value) if isinstance(value, calamine.CellError) else value
                for column, value in enumerate(row, first_column)
                if value != ""
            }
            if values:
                yield SheetRow(number, values, {})
        merged_ranges += sheet.merged_cell_ranges
