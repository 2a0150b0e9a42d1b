"""Reads the cells of OpenDocument spreadsheets.

calamine reports no merged cells for ods, and rejects a file with one distant cell on any sheet.
"""

import datetime
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from openpyxl.utils.datetime import from_ISO8601

from partita.tables.reader.sheets import CellRange, SheetRow, drop_midnight
from partita.tables.rows import ErrorValue
from partita_core.errors import InputError
from partita_core.limits import MAX_COLUMNS, require_within

CONTENT_PATH = "content.xml"

_MAX_CELLS = 100_000_000
_MAX_SPACES = 32_767
_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"


class OdsWorkbook:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise InputError("The workbook is password-protected. Save it as xlsx or CSV.")
        self.visibility: dict[str, bool] = {}
        self._sheets: dict[str, tuple[list[SheetRow], list[CellRange]]] = {}
        hidden_styles = set()
        rows: list[SheetRow] = []
        ranges: list[CellRange] = []
        top = cell_count = 0
        with archive.open(CONTENT_PATH) as stream:
            for _, element in ElementTree.iterparse(stream):
                if element.tag == f"{_TABLE}table-row":
                    indices = range(top, top := top + _get_count(element, "rows-repeated"))
                    values, spans = _read_row(element)
                    cell_count += len(values) * len(indices)
                    require_within(_MAX_CELLS, cell_count, "cells in a workbook")
                    for i in indices if values else ():
                        rows.append(SheetRow(i + 1, values, {}))
                        ranges += [((i, j), (i + down, j + right)) for j, down, right in spans]
                    element.clear()
                elif element.tag == f"{_TABLE}table":
                    name = element.get(f"{_TABLE}name", "")
                    self.visibility[name] = element.get(f"{_TABLE}style-name") not in hidden_styles
                    self._sheets[name] = rows, ranges
                    rows, ranges, top = [], [], 0
                elif element.tag == f"{_STYLE}style" and any(
                    properties.get(f"{_TABLE}display") == "false" for properties in element
                ):
                    hidden_styles.add(element.get(f"{_STYLE}name"))

    def read_rows(self, name: str, merged_ranges: list[CellRange]) -> Iterator[SheetRow]:
        """Yield the non-empty rows of the sheet `name`, then extend `merged_ranges`."""
        yield from self._sheets[name][0]
        merged_ranges += self._sheets[name][1]


def _get_count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(f"{_TABLE}number-{attribute}", 1))


def _read_row(row: ElementTree.Element) -> tuple[dict[int, Any], list[tuple[int, int, int]]]:
    """Return the values by column, and (column, extra rows, extra columns) per merged cell."""
    values: dict[int, Any] = {}
    spans = []
    left = 0
    for cell in row:
        columns = range(left, left := left + _get_count(cell, "columns-repeated"))
        if (value := _read_value(cell)) != "":
            require_within(MAX_COLUMNS, len(values) + len(columns), "columns")
            values |= dict.fromkeys(columns, value)
            height, width = _get_count(cell, "rows-spanned"), _get_count(cell, "columns-spanned")
            if height * width > 1:
                spans += [(column, height - 1, width - 1) for column in columns]
    return values, spans


def _read_value(cell: ElementTree.Element) -> Any:
    value_type = cell.get(f"{_OFFICE}value-type")
    is_error = cell.get(f"{_CALC}value-type") == "error"
    with suppress(KeyError, ValueError):  # The displayed text remains.
        match None if is_error else value_type:
            case "float" | "percentage" | "currency":
                return float(cell.attrib[f"{_OFFICE}value"])
            case "boolean":
                return cell.attrib[f"{_OFFICE}boolean-value"].lower() in ("true", "1")
            case "date":
                return drop_midnight(from_ISO8601(cell.attrib[f"{_OFFICE}date-value"]))
            case "time":
                duration = from_ISO8601(cell.attrib[f"{_OFFICE}time-value"])
                return duration if duration.days else (datetime.datetime.min + duration).time()
            case "string":
                return cell.attrib[f"{_OFFICE}string-value"]
    text = "\n".join(map(_read_text, cell.findall(f"{_TEXT}p")))
    return ErrorValue(text) if is_error else text


def _read_text(element: ElementTree.Element) -> str:
    if element.tag == f"{_TEXT}s":
        space_count = int(element.get(f"{_TEXT}c", 1))
        require_within(_MAX_SPACES, space_count, "consecutive spaces in a cell")
        return " " * space_count
    if whitespace := {f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}.get(element.tag):
        return whitespace
    return (element.text or "") + "".join(
        _read_text(child) + (child.tail or "") for child in element
    )
