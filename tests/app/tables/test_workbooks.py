"""Valid workbooks are read, and xlsx output preserves every cell."""

import datetime
import decimal
import shutil
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import python_calamine as calamine
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P, S, Span
from openpyxl.utils.datetime import MAC_EPOCH

from partita import InputError
from partita.tables import resolve_dataset, write_labeled
from support.tables import join_notes, load_table, save_file, save_workbook

VALUES = [[1.5, 3], [2.5, 9], [7.25, 4], [8, 1], [3, 6]]
ROWS = [["a", "b"], *VALUES]


def replace_in_members(name, replacements):
    with zipfile.ZipFile(name) as source, zipfile.ZipFile("edited.xlsx", "w") as target:
        members = {member: source.read(member).decode() for member in source.namelist()}
        for old, new in replacements.items():
            assert any(old in xml for xml in members.values())
            members = {member: xml.replace(old, new) for member, xml in members.items()}
        for member, xml in members.items():
            target.writestr(member, xml)
    return "edited.xlsx"


def write_xlsx(name, **options):
    """Return the output's rows as an independent reader sees them, without `cluster`."""
    dataset = resolve_dataset(name, **options)
    table = dataset.load()
    write_labeled(dataset, table, np.zeros(len(table.X), int), "out.xlsx")
    sheet = calamine.load_workbook("out.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    return [row[:-1] for row in sheet.to_python(preserve_errors=True)[1:]]


@pytest.mark.parametrize(
    "replacements",
    [
        {
            "schemas.openxmlformats.org/spreadsheetml/2006": "purl.oclc.org/ooxml/spreadsheetml",
            "schemas.openxmlformats.org/officeDocument/2006": "purl.oclc.org/ooxml/officeDocument",
        },
        {'patternType="gray125"': 'patternType="unknown"'},
        {' r="A2"': "", ' r="B2"': "", '<row r="3"': "<row"},
    ],
    ids=["strict", "unknown style", "implicit references"],
)
def test_xlsx_variants(replacements):
    table = load_table(replace_in_members(save_workbook(Data=ROWS), replacements))
    assert (table.features, table.X.tolist()) == (["a", "b"], VALUES)


@pytest.mark.parametrize("sheet", ["Data", "Notes"])
@pytest.mark.parametrize("reference", ["XFD1048576", "XFD3", "A900000", "CZ900000"])
def test_isolated_cell_is_skipped(sheet, reference):
    workbook = openpyxl.load_workbook(save_workbook(Notes=[["Read me"]], Data=ROWS))
    workbook[sheet][reference] = 7
    workbook.save("table.xlsx")
    table = load_table("table.xlsx")
    assert (table.features, table.X.tolist()) == (["a", "b"], VALUES)
    assert (reference in join_notes(table)) == (sheet == "Data")


def test_late_text_numbers_with_conflicting_marks_raise():
    rows = [["a", "b"], *([i, i % 7] for i in range(2_100)), ["5.005", 1], ["7,5", 2]]
    with pytest.raises(InputError, match=r"'5\.005' has an ambiguous decimal mark"):
        load_table(save_workbook(Data=rows))


def save_ods(*rows):
    document, table = OpenDocumentSpreadsheet(), Table(name="Data")
    document.spreadsheet.addElement(table)
    for repeat_count, *cells in rows:
        table.addElement(row := TableRow(numberrowsrepeated=repeat_count))
        for cell in cells:
            row.addElement(cell)
    document.save("table.ods")
    return "table.ods"


def create_ods_cell(value, **attributes):
    return TableCell(valuetype="float", value=value, **attributes)


def test_merged_ods_cells():
    cell, covered = create_ods_cell, CoveredTableCell
    name = save_ods(
        (3, TableCell()),
        (2, cell(0.5, numbercolumnsrepeated=2), cell(9.5)),
        (1, cell(1.5, numberrowsspanned=2), cell(3, numbercolumnsspanned=2), covered()),
        (1, covered(), cell(4), cell(8)),
    )
    assert load_table(name).X.tolist() == [[0.5, 0.5, 9.5]] * 2 + [[1.5, 3, 3], [1.5, 4, 8]]


def test_isolated_ods_cell_is_skipped():
    rows = [(1, *map(create_ods_cell, row)) for row in VALUES]
    distant_row = (1, TableCell(numbercolumnsrepeated=1_000), create_ods_cell(1))
    assert load_table(save_ods(*rows, (900_000, TableCell()), distant_row)).X.tolist() == VALUES


def test_ods_cell_types_agree_with_calamine():
    paragraph, text_cell = P(text="a"), TableCell(valuetype="string")
    for element in (S(c=2), Span(text="b")):
        paragraph.addElement(element)
    for element in (paragraph, P(text="c")):
        text_cell.addElement(element)
    cells = [
        text_cell,
        TableCell(valuetype="boolean", booleanvalue="true"),
        TableCell(valuetype="percentage", value=0.25),
        TableCell(valuetype="date", datevalue="2020-01-31"),
        TableCell(valuetype="date", datevalue="2020-01-31T08:30:00"),
        TableCell(valuetype="time", timevalue="PT08H30M00S"),
    ]
    name = save_ods(*((1, cell, create_ods_cell(i + 0.5)) for i, cell in enumerate(cells)))
    expected = calamine.load_workbook(name).get_sheet_by_index(0, load_merged_cells=False)
    assert write_xlsx(name, header=False, skip=0) == expected.to_python()


def test_xlsx_output_preserves_text():
    texts = ["12E3", "1.10", "-12345678901234567", "#N/A", "_x0041_", "_x005F_x0041_", "a\uffffb"]
    texts += ["a\r\nb", " a ", "1e-400", "0.12345678901234567890123", "007", "\x01"]
    frame = pd.DataFrame({"code": texts, "x": np.arange(len(texts)) + 0.5})
    assert [row[0] for row in write_xlsx(save_file(frame.to_csv(index=False)))] == texts
    assert [row[0] for row in write_xlsx(shutil.copy("out.xlsx", "copy.xlsx"))] == texts


def test_xlsx_output_preserves_numbers():
    content = "x,version\n7.30,3.1\n0.30000000000000004,3.10\n1e-05,3.1\nNA,3.10\n"
    assert write_xlsx(save_file(content)) == [
        [7.3, 3.1],
        [0.1 + 0.2, "3.10"],
        [1e-5, 3.1],
        ["NA", "3.10"],
    ]
    assert openpyxl.load_workbook("out.xlsx").active["A2"].number_format == "0.00"


def test_xlsx_output_preserves_typed_values():
    days = [datetime.date(1850, 3, 1), datetime.date(2020, 1, 31)]
    amounts = [decimal.Decimal("12345678901234567.89"), decimal.Decimal("1.25")]
    columns = {"day": days, "amount": amounts, "code": ["12", "5"], "x": [1.5, -(2.0**70)]}
    pd.DataFrame(columns).to_parquet("in.parquet")
    assert write_xlsx("in.parquet") == [
        ["1850-03-01", "12345678901234567.89", "12", 1.5],
        [days[1], 1.25, "5", -(2.0**70)],
    ]


def test_xlsx_round_trip_preserves_cell_types():
    values = [datetime.datetime(2020, 1, 31, 8, 30), datetime.time(8, 30), True]
    values += [datetime.timedelta(hours=30), datetime.date(2021, 5, 6)]
    rows = [["value", "x"], *([value, i + 0.5] for i, value in enumerate([*values, "#N/A"]))]
    workbook = openpyxl.load_workbook(save_workbook(Data=rows))
    workbook.epoch = MAC_EPOCH
    workbook.save("table.xlsx")
    *actual, error = (row[0] for row in write_xlsx("table.xlsx"))
    assert actual == values and isinstance(error, calamine.CellError)


def test_unknown_error_value_is_written_as_text():
    name = save_workbook(Data=[["note", "x"], ["#N/A", 1.5], ["fine", 2.5], ["good", 4]])
    assert write_xlsx(replace_in_members(name, {"#N/A": "=1+1"}))[0] == ["=1+1", 1.5]
