"""Streams the cells of xlsx workbooks, in Transitional or Strict Open XML.

openpyxl rejects Strict files and unusual styles. calamine allocates a sheet's whole bounding box,
and exposes neither number formats nor formulas. Elements are matched by local name, because the
two variants of the format differ in their namespaces.
"""

import posixpath
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any
from xml.etree import ElementTree

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.cell import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601
from openpyxl.utils.escape import unescape

from partita.tables.reader.sheets import UNSAVED_FORMULA, CellRange, SheetRow, drop_midnight
from partita.tables.rows import ErrorValue

WORKBOOK_PATH = "xl/workbook.xml"


class XlsxWorkbook:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        targets: dict[str, dict[str, str]] = {}
        for link in self._parse_member("xl/_rels/workbook.xml.rels"):
            path = posixpath.normpath(posixpath.join("/xl", link.attrib["Target"])).lstrip("/")
            targets.setdefault(posixpath.basename(link.attrib["Type"]), {})[link.attrib["Id"]] = (
                path
            )
        workbook = self._parse_member(WORKBOOK_PATH)
        self.visibility: dict[str, bool] = {}
        self._sheet_paths: dict[str, str] = {}
        for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
            link_id = next(value for key, value in sheet.items() if key.endswith("}id"))
            if link_id in targets.get("worksheet", {}):
                name = _unescape_text(sheet.attrib["name"])
                self.visibility[name] = sheet.get("state", "visible") == "visible"
                self._sheet_paths[name] = targets["worksheet"][link_id]
        flags = {element.get("date1904") for element in workbook.iterfind("{*}workbookPr")}
        self._epoch = MAC_EPOCH if flags & {"1", "true"} else WINDOWS_EPOCH
        self._strings = [
            _join_text_runs(item)
            for path in targets.get("sharedStrings", {}).values()
            if path.lower() in self._members
            for item in self._parse_member(path).iterfind("{*}si")
        ]
        self._formats: dict[str, str | None] = {}
        for path in targets.get("styles", {}).values():
            if path.lower() in self._members:
                self._formats = _read_number_formats(self._parse_member(path))

    def read_rows(self, name: str, merged_ranges: list[CellRange]) -> Iterator[SheetRow]:
        """Yield the non-empty rows of the sheet `name`, then extend `merged_ranges`."""
        number = 0
        with self._archive.open(self._members[self._sheet_paths[name].lower()]) as stream:
            for _, element in ElementTree.iterparse(stream):
                if element.tag.endswith("}mergeCell"):
                    left, top, right, bottom = range_boundaries(element.attrib["ref"])
                    merged_ranges.append(((top - 1, left - 1), (bottom - 1, right - 1)))
                elif element.tag.endswith("}row"):
                    number = int(element.get("r", number + 1))
                    if (row := self._read_row(element, number)).values:
                        yield row
                    element.clear()

    def _parse_member(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(self._members[path.lower()]))

    def _read_row(self, element: ElementTree.Element, number: int) -> SheetRow:
        row, column = SheetRow(number, {}, {}), -1
        namespace = element.tag.removesuffix("row")
        for cell in element.findall(f"{namespace}c"):
            letters = cell.get("r", "").rstrip("0123456789")
            column = column_index_from_string(letters) - 1 if letters else column + 1
            number_format = self._formats.get(cell.get("s", "0"))
            if (value := self._read_value(cell, namespace, number_format)) not in (None, ""):
                row.values[column] = value
                if number_format:
                    row.number_formats[column] = number_format
        return row

    def _read_value(
        self, cell: ElementTree.Element, namespace: str, number_format: str | None
    ) -> Any:
        cell_type, text = cell.get("t", "n"), cell.findtext(f"{namespace}v")
        if cell_type == "inlineStr":
            return "".join(map(_join_text_runs, cell.findall(f"{namespace}is")))
        if not text:
            is_saved = cell_type == "str" and text == ""
            return None if is_saved or cell.find(f"{namespace}f") is None else UNSAVED_FORMULA
        match cell_type:
            case "s":
                return self._strings[int(text)]
            case "b":
                return text in ("1", "true")
            case "e":
                return ErrorValue(text)
            case "d":
                return drop_midnight(from_ISO8601(text))
            case "str":
                return _unescape_text(text)
        value: Any = text
        with suppress(ValueError, OverflowError):  # Not a number, or outside the range of dates.
            value = float(text)
            if number_format and (kind := _classify_format(number_format)):
                value = drop_midnight(from_excel(value, self._epoch, kind == "duration"))
        return value


def _read_number_formats(styles: ElementTree.Element) -> dict[str, str | None]:
    """Return the format code for each style index, with None for "General"."""
    codes = {str(format_id): code for format_id, code in BUILTIN_FORMATS.items()}
    for element in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[element.get("numFmtId", "")] = element.get("formatCode", "General")
    cell_styles = styles.iterfind("{*}cellXfs/{*}xf")
    used_codes = (codes.get(style.get("numFmtId", "0")) for style in cell_styles)
    return {str(i): None if code == "General" else code for i, code in enumerate(used_codes)}


@cache
def _classify_format(number_format: str) -> str | None:
    if not is_date_format(number_format):
        return None
    return "duration" if is_timedelta_format(number_format) else "date"


def _join_text_runs(item: ElementTree.Element) -> str:
    """Return the text of a plain or rich string, without its phonetic annotations."""
    runs = [*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t")]
    return _unescape_text("".join(run.text or "" for run in runs))


def _unescape_text(text: str) -> str:
    """Decode `_xHHHH_` sequences, which are UTF-16 code units."""
    if "_x" not in text:
        return text
    return str(unescape(text)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
