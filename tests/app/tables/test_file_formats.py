"""One small table in many file formats, dialects and layouts."""

import datetime
import gzip
import io
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt

from partita import InputError
from partita.tables.reader import delimited
from support.tables import (
    FAST_FIT_ARGUMENTS,
    impute_missing,
    join_notes,
    load_table,
    read_content,
    save_file,
    save_workbook,
)

CLEAN_CSV = "name,height,weight\nZoë,1.75,1234.5\nJosé,-1.625,980.25\nAnn,1.8,2000\nBo,1.5,12000\n"
VALUES = [[1.75, 1234.5], [-1.625, 980.25], [1.8, 2000], [1.5, 12000]]
HEADER, BODY = CLEAN_CSV.split("\n", 1)
GERMAN_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")
FRAME = pd.read_csv(io.StringIO(CLEAN_CSV))
ROWS = [list(FRAME.columns), *FRAME.to_numpy().tolist()]

FILE_VARIANTS = {
    "clean": CLEAN_CSV,
    "windows": CLEAN_CSV.replace("\n", "\r\n"),
    "old mac": CLEAN_CSV.replace("\n", "\r"),
    "doubled returns": CLEAN_CSV.replace("\n", "\r\r\n"),
    "no last newline": CLEAN_CSV.rstrip(),
    "blank lines": "\n" + CLEAN_CSV.replace("\n", "\n  \n") + ",,\n,,\n",
    "semicolons": CLEAN_CSV.replace(",", ";"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "doubled tabs": CLEAN_CSV.replace(",", "\t").replace("Ann\t", "Ann\t\t"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "aligned": FRAME.to_string(index=False),
    "tabs and spaces": CLEAN_CSV.replace(",", " \t "),
    "spaces after commas": CLEAN_CSV.replace(",", ", "),
    "space before quotes": CLEAN_CSV.replace(",", ", ").replace("1.8", '"1.8"'),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "line break in a cell": CLEAN_CSV.replace("Ann", '"Ann,\nB ""C"""'),
    "inch mark": CLEAN_CSV.replace("Ann", 'Ann 5"'),
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "trailing separators in the data": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "separator line": "sep=;\n" + GERMAN_CSV,
    "decimal commas": GERMAN_CSV,
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands points": GERMAN_CSV.replace("1234", "1.234").replace("12000", "12.000"),
    "thousands commas": CLEAN_CSV.replace("1234.5", '"1,234.5"').replace("12000", '"12,000"'),
    "thousands spaces": GERMAN_CSV.replace("1234", "1\u202f234").replace("12000", "12\xa0000"),
    "brackets": CLEAN_CSV.replace("-1.625", "(1.625)"),
    "trailing minus": CLEAN_CSV.replace("-1.625", "1.625-"),
    "typographic": CLEAN_CSV.replace("-1.625", "−１．６２５"),
    "currency and percent": CLEAN_CSV.replace("980.25", "$980.25").replace("1.75", "175%"),
    "title": "Survey of 2024, final\n\n" + CLEAN_CSV,
    "padded title": "Survey,,\nYear,2024,\n,,\n" + CLEAN_CSV,
    "comments": "# Exported: 2025-01-02\n# Source: a, b, c\n"
    + CLEAN_CSV.replace("Bo", "# late\nBo"),
    "group names": "Who,Body,\n" + CLEAN_CSV,
    "units": f"{HEADER}\n,m,kg\n{BODY}",
    "a unit in every column": f"{HEADER}\ntext,m,kg\n{BODY}",
    "spaces and decimal commas": GERMAN_CSV.replace(";", " "),
    "addresses": "name;height;weight\n"
    + "".join(f"1 Main St, 2, 3, {row}\n" for row in GERMAN_CSV.splitlines()[1:]),
    "dashes as units": f"{HEADER}\n,-,-\n{BODY}",
    "total": CLEAN_CSV + "Total,3.425,16214.75\n\nSource: survey\n",
    "code fence": f"```csv\n{CLEAN_CSV}```\n",
    "row names without a name": CLEAN_CSV.removeprefix("name,"),
    "numpy header": "# " + CLEAN_CSV.replace(",", " "),
    **{
        encoding: CLEAN_CSV.encode(encoding)
        for encoding in ("utf-8-sig", "latin-1", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
    "gzip": gzip.compress(GERMAN_CSV.encode("utf-16")),
    "arff": "% A note\n@RELATION r\n@attribute name string\n@attribute 'height' real\n"
    "@attribute weight integer [0, 9]\n@data\n" + BODY.replace("Ann", "'A, n\\'n'"),
    "parquet": FRAME.to_parquet(),
}


def assert_expected_table(table):
    assert table.features == ["height", "weight"]
    assert table.X.tolist() == VALUES


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_all_file_variants_give_the_same_table(variant):
    assert_expected_table(read_content(FILE_VARIANTS[variant]))


@pytest.mark.parametrize("variant", ["clean", "gzip", "parquet"])
def test_standard_input(variant, monkeypatch):
    content = FILE_VARIANTS[variant].encode() if variant == "clean" else FILE_VARIANTS[variant]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert_expected_table(load_table("-"))


@pytest.mark.parametrize(
    ("variant", "expected_note"),
    [
        ("title", "line 1 ('Survey of 2024"),
        ("units", "line 2 ('m kg')"),
        ("total", "line 6, 8 ('Total'). If that is data, pass --footer 0"),
        ("latin-1", "--encoding"),
        ("clean", "Excluded columns: name (text)"),
    ],
)
def test_skipped_lines_and_inferred_settings_are_logged(variant, expected_note):
    assert expected_note in join_notes(read_content(FILE_VARIANTS[variant]))


def test_plain_ascii_is_utf_8_without_a_note():
    assert not read_content("island,mass\n" + "Biscoe,3750\nDream,3800\nTorgersen,3250\n" * 9).notes


def test_non_ascii_character_in_the_last_row_determines_the_encoding():
    table = read_content(
        ("a,b\n" + "1.5,x\n2.5,y\n" * 30_000 + "3.5,é\n").encode("cp1252"), label="b"
    )
    assert table.labels[-1] == "é"


def test_options_override_inference():
    assert len(read_content(CLEAN_CSV + "Total,1,2\nSource: survey\n", footer=1).X) == 5
    assert len(read_content(CLEAN_CSV + "Total,1,2\n", footer=0).X) == 5
    assert_expected_table(read_content("a,b,c\nx,1,2\n" + CLEAN_CSV, skip=2))
    assert_expected_table(read_content(CLEAN_CSV.replace(",", ":"), separator=":"))
    assert (
        read_content("рост,вес\n1.5,2\n2.5,7\n".encode("cp1251"), encoding="cp1251").features[0]
        == "рост"
    )
    assert read_content("7,9\n1.5,2\n2.5,7\n", header=True).features == ["7", "9"]
    assert len(read_content(CLEAN_CSV, header=False).X) == 5


@pytest.mark.parametrize(
    ("content", "features", "first_row"),
    [
        ("5,2.5\n7,1.5\n", ["column_1", "column_2"], [5, 2.5]),
        ("5,2.5\n\n7,1.5\n6,3\n9,1\n", ["column_1", "column_2"], [5, 2.5]),
        ("Seeds\t\n5\t2.5\n7\t\t1.5\n \t\n", ["column_1", "column_2"], [5, 2.5]),
        ("1,2,3\n4,5,6\n9,7,7\n", ["column_1", "column_2", "column_3"], [1, 2, 3]),
        ("1,5;2,5\n3,5;4\n", ["column_1", "column_2"], [1.5, 2.5]),
        ("a,5,2.5\nb,7,1.5\n", ["column_2", "column_3"], [5, 2.5]),
        ("0,1\n0.5,2.5\n0.7,1.5\n", ["0", "1"], [0.5, 2.5]),
        (",0,1\n0,5,2\n1,7,1\n2,6,6\n", ["0", "1"], [5, 2]),
        ("land,2019,2020\na,5,2\nb,7,1\n", ["2019", "2020"], [5, 2]),
        ("Na,Mg,None\n5,2,1\n7,1,9\n", ["Na", "Mg", "None"], [5, 2, 1]),
        ("x,x,\n5,2,1\n7,1,9\n", ["x", "x_2", "column_3"], [5, 2, 1]),
        ("#,a\n1,2.5\n2,1.5\n3,9\n", ["a"], [2.5]),
        ('"a b" "c"\n"1" 5 2\n"2" 7 1\n"3" 9 9\n', ["a b", "c"], [5, 2]),
        ("Width, cm;Height, cm\n1,5;2,5\n3,5;4,5\n", ["Width, cm", "Height, cm"], [1.5, 2.5]),
        ("Report, 2024\n\na,b\n5,2\n7,1\n", ["a", "b"], [5, 2]),
        ("My report\na b\n5 2\n7 1\n", ["a", "b"], [5, 2]),
        ("name,value\nSample 12,5\nSample 14,7\n", ["value"], [5]),
        ("Annual income\n5\n7\n", ["Annual income"], [5]),
        ("height\n1,75\n1,8\n2\n", ["height"], [1.75]),
        ("height\n1,75\n1,8\n1,6\n", ["height"], [1.75]),
        ("a,b\n-,-\n5,2\n7,1\n", ["a", "b"], [5, 2]),
        ("a,b\nNA,NA\n5,2\n7,1\n", ["a", "b"], [6, 1.5]),
        ("a\tb\tc\n5\t\t1\n7\t2\t3\n9\t4\t8\n", ["a", "b", "c"], [5, 3, 1]),
        ("n,a,b\nx,,\ny,5,2\nz,7,1\n", ["a", "b"], [6, 1.5]),
        ("a,b\nTRUE,5\nfalse,7\n", ["a", "b"], [1, 5]),
    ],
)
def test_headers(content, features, first_row):
    table = read_content(content)
    assert (table.features, impute_missing(table)[0].tolist()) == (features, first_row)


@pytest.mark.parametrize(
    "content",
    [
        "Survey,\n,\n5,2.5\n7,1.5\n",
        "Survey\nx,5\ny,7\nx,6\n",
        "# Survey\n27 x\n65 y\n64 x\n",
        "Survey\n" + "x,u\ny,v\nx,u\nx,u\ny,v\n" * 3,
    ],
)
def test_title_is_not_read_as_a_header(content):
    actual, expected = read_content(content), read_content(content.partition("\n")[2])
    assert (actual.features, actual.X.tolist()) == (expected.features, expected.X.tolist())
    assert not actual.reader_config["has_header"] and "Skipped as titles" in join_notes(actual)


def test_ambiguous_point_is_logged_and_resolved_by_the_decimal_option():
    content = "a|b\n1.234|5\n980|7\n"
    assert "'1.234' is read as 1.234. If that is wrong, pass --decimal" in join_notes(
        read_content(content)
    )
    assert read_content(content, decimal=",").X[0, 0] == 1234


def test_short_rows_are_counted():
    table = read_content(CLEAN_CSV + "Cy,1.7\n")
    assert impute_missing(table)[-1].tolist() == [1.7, 1617.25]
    assert "fewer than 3 cells" in join_notes(table) and "line 6" in join_notes(table)


def test_unlabeled_total_row_requires_the_footer_option():
    rows = "a,b,c\n" + "1.5,2,x\n2.5,3,y\n" * 3 + ",5,x\n"
    with pytest.raises(InputError, match=r"sum of the others\. Pass --footer 1"):
        read_content(rows + "12,20,\n")
    assert [len(read_content(rows + "12,20,\n", footer=n).X) for n in (0, 1)] == [8, 7]
    assert "--footer 1" in join_notes(read_content(rows + f"2,{20 / 7},\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        ("a;b\n1,234;5\n2,345;7\n", "'1,234' has an ambiguous decimal mark. Pass --decimal"),
        ("a;b\n1.234;5\n980;7\n", "'1.234' has an ambiguous decimal mark"),
        ("a,b\n5 mm,x\n7 cm,y\n", "mixed units: mm and cm"),
        ("5,x,2,8\n7,3,1,4\n6,4,2,2\n", "--header or --no-header"),
        ("2024,,\n5,2,1\n7,1,9\n6,4,2\n", "title or the first row of data. Pass --skip 1 if"),
        ("Table 1\n\nx 5\ny 7\nx 6\ny 2\n", "title or the first row of data"),
        ("Report\n2024\n5.5\n7\n", "title or the first row of data. Pass --skip 2 if"),
        ("Lab, run 3\nx;71;2,49\ny;96;5,09\n", "separated by ',' or ';'. Pass --separator"),
        ("Lab, run\n5,2,1,8\n7,1,9,3\n", "If it is a title, pass --skip 1 --no-header"),
        (CLEAN_CSV + "Smith, Jo,1.5,2\n", "Line 6 has 4 cells"),
        ("a b c\n1 2 3\n4 6\n7 8 9\n", "Line 3 has 2 cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "2 names, but the rows have 4"),
        (CLEAN_CSV.replace("José", '"José'), "quote on line 3"),
        (CLEAN_CSV.replace("José", '"José').replace("Bo", '"Bo'), "quote on line 3"),
        (CLEAN_CSV.replace("1.8", "-inf"), "'height' contains infinity, first in row 3"),
        ("a,b\nx,y\nu,v\n", r"No column can be a feature: a \(text\)"),
        ('[{"a": 1, "b": 2}]', "JSON"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "format is not supported"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "Save it as xlsx"),
        (b"PK\x03\x04" + bytes(99), "damaged"),
        (FILE_VARIANTS["gzip"][:-12], "damaged"),
        (FILE_VARIANTS["parquet"][:-12], "damaged"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_error_messages_name_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


def test_missing_files_and_bad_options():
    for source, options, message in [
        ("nothing.csv", {}, "no file nothing.csv"),
        ("irs", {}, "no file irs.*Did you mean iris"),
        ("*.tsv", {}, "no file"),
        ("iris", {"label": "x"}, "--label applies to files"),
        (save_file(CLEAN_CSV), {"encoding": "klingon"}, "encoding"),
        (save_file(CLEAN_CSV), {"encoding": "ascii"}, "--encoding"),
        (save_file(CLEAN_CSV), {"separator": "::"}, "one character"),
    ]:
        with pytest.raises(InputError, match=message):
            load_table(source, **options)


def test_workbooks():
    assert_expected_table(load_table(save_workbook(Data=ROWS)))
    shifted = [["Survey"], [], *([None, *row] for row in ROWS), [None, "Total", 1, 2]]
    name = save_workbook(Notes=[["Read me"], ["Version", 2]], Data=shifted, Old=[["a"], [5], [7]])
    assert_expected_table(load_table(name))
    assert "Read the sheet 'Data'" in join_notes(load_table(name))
    assert load_table(name, sheet="old").features == ["a"]
    with pytest.raises(InputError, match="Choose from: Notes, Data, Old"):
        load_table(name, sheet="New")


def save_xls(rows, merged=()):
    workbook = xlwt.Workbook()
    workbook.add_sheet("Notes").write(0, 0, "Read me")
    sheet = workbook.add_sheet("Data")
    for i, row in enumerate(rows):
        for j, value in enumerate(row):
            if value is not None:
                sheet.write(i, j, value)
    for span in merged:
        sheet.merge(*span)
    workbook.save("table.xls")
    return "table.xls"


def save_ods(rows):
    with pd.ExcelWriter("table.ods") as workbook:
        for name, cells in {"Notes": [["Read me"]], "Data": rows}.items():
            pd.DataFrame(map(pd.Series, cells)).to_excel(
                workbook, sheet_name=name, header=False, index=False
            )
    return "table.ods"


@pytest.mark.parametrize("save_function", [save_xls, save_ods])
def test_xls_and_ods_are_read_like_xlsx(save_function, command):
    name = save_function([["Survey"], [], *([None, *row] for row in ROWS), [None, "Total", 1, 2]])
    assert_expected_table(load_table(name))
    assert "Read the sheet 'Data'" in join_notes(load_table(name))
    command("fit", name, *FAST_FIT_ARGUMENTS, "--out", "out.xlsx")
    assert pd.read_excel("out.xlsx")[list(FRAME)].equals(FRAME)


def test_merged_cells_in_xls():
    name = save_xls([["a", "b"], [1.5, 3], [None, 4], [2.5, 9]], merged=[(1, 2, 0, 0)])
    assert load_table(name).X.tolist() == [[1.5, 3], [1.5, 4], [2.5, 9]]


def test_a_gzipped_array_or_workbook():
    np.save("array.npy", VALUES)
    for name in ("array.npy", save_workbook(Data=ROWS)):
        assert read_content(gzip.compress(Path(name).read_bytes())).X.tolist() == VALUES


def test_a_workbooks_numbers_ignore_the_decimal_mark_of_its_text():
    day = datetime.datetime(2020, 1, 31)
    rows = [["a", "when"], [1.234, day], ["2,5", day], ["1.234", day], ["#DIV/0!", day]]
    table = load_table(save_workbook(Data=rows))
    assert impute_missing(table)[:, 0].tolist() == [1.234, 2.5, 1234, 2.5]
    assert table.excluded_columns == {"when": "date"}


def test_sparse_arff_and_nominal_numbers():
    head = "@relation r\n@attribute a numeric\n@attribute b real\n@attribute c {7, 8}\n@data\n"
    content = head + "{0 1.5, 2 8}\n{1 ?}\n{1 4}\n"
    assert read_content(content + "{2 8}\n{2 7}\n" * 4).features == ["a", "b", "c=7", "c=8"]
    table = read_content(content, label="c")
    assert (impute_missing(table).tolist(), table.labels.tolist()) == (
        [[1.5, 0], [0, 2], [0, 4]],
        [8, 7, 7],
    )


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2", "i1", "u8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_arrays(dtype, order):
    array = np.array([[5, 0], [0, 2.5], [7, 9]], dtype, order=order)
    np.save("array.npy", array)
    assert np.array_equal(load_table("array.npy").X, array.astype(float))


def test_arrays_of_other_shapes():
    np.save("records.npy", np.array([(5, 2.5), (7, 1.5)], [("a", "i4"), ("b", "f8")]))
    assert load_table("records.npy").features == ["a", "b"]
    np.save("column.npy", np.array([5.0, 7.0]))
    assert load_table("column.npy").X.shape == (2, 1)
    for array in (np.zeros((2, 2, 2)), np.array([{}, {}]), np.ones((2, 2), complex)):
        np.save("other.npy", array)
        with pytest.raises(InputError, match="1-D or 2-D array of real numbers"):
            load_table("other.npy")


def test_arff_comments_and_instance_weights():
    head = "@relation r % one\n@attribute a real % two\n@attribute c {'5%', x} % three\n@data %\n"
    rows = "1.5, x % it's a note, {1}\n2.5,'5%', {2}\n4 x {0.5} % spaced\n{0 7}, {3}\n{1 x} {1}\n"
    table = read_content(head + rows, label="c")
    assert table.X[:, 0].tolist() == [1.5, 2.5, 4, 7, 0]
    assert table.labels.tolist() == ["x", "5%", "x", "5%", "x"]
    assert "instance weight is ignored: 3" in join_notes(table)


def test_merged_cell_value_fills_its_range():
    rows = [
        ["Survey"],
        ["site", "depth", "Catch", None],
        [None, None, "day", "night"],
        ["north", 12.5, 3, 8],
        [None, None, 4, None],
        ["south", 40, 9, 1],
        [],
        [None, 70, 6, None],
        ["Source: the harbour"],
    ]
    workbook = openpyxl.load_workbook(save_workbook(Data=rows))
    for cells in [
        "A1:D1",
        "A2:A3",
        "B2:B3",
        "C2:D2",
        "A4:A5",
        "B4:B5",
        "C5:D5",
        "A6:A8",
        "D6:D7",
        "A9:D9",
    ]:
        workbook.active.merge_cells(cells)
    workbook.save("table.xlsx")
    table = load_table("table.xlsx", label="site")
    assert table.features == ["depth", "day", "night"]
    assert table.labels.tolist() == ["north", "north", "south", "south"]
    expected = [[12.5, 3, 8], [12.5, 4, 4], [40, 9, 1], [70, 6, np.nan]]
    np.testing.assert_array_equal(table.X, expected)


def test_formulas_without_a_cached_value_are_logged():
    name = save_workbook(
        Data=[["a", "b", "c"], [5, "=A2*2", 1], [7, "=A3*2", "=1+1"], [8, "=1", 4]]
    )
    table = load_table(name)
    assert table.excluded_columns["b"].startswith("formulas without a saved value")
    assert "from B2, C3 on. Open the workbook in a spreadsheet and save it" in join_notes(table)
    with pytest.raises(InputError, match="only formulas without a saved value"):
        load_table(save_workbook("all.xlsx", Data=[["a", "b"], ["=1", "=2"]]))
    # As a spreadsheet saves it: with numbers, and with empty text as one result.
    with zipfile.ZipFile(name) as old, zipfile.ZipFile("saved.xlsx", "w") as new:
        for member in old.namelist():
            xml = old.read(member).replace(b'<c r="C3"', b'<c r="C3" t="str"')
            new.writestr(member, re.sub(rb"(\*2|>1)</f><v ?(/>|></v>)", rb"\1</f><v>3</v>", xml))
    assert load_table("saved.xlsx").excluded_columns == {"b": "constant"}
    assert "ormulas" not in join_notes(load_table("saved.xlsx"))


SALES = [
    ["region", "year", "units", "price"],
    *(["North", 2020, 10, 1.5], ["North", 2021, 20, 2.25], ["North Total", None, 30, 3.75]),
    *(["South", 2020, 7, 4.5], ["Total South", None, 7, 4.5]),
    ["Mainland total", None, 37, 8.25],
    *(["Isles", 2021, 1, 0.5], ["Isles", 2020, 2, 1.25], ["Isles Total", None, 3, 1.75]),
    ["Grand Total", None, 40, 10],
]


@pytest.mark.parametrize("variant", ["csv", "decimal commas", "xlsx"])
def test_subtotal_rows_are_skipped(variant, command):
    text = "".join(",".join(str(cell or "") for cell in row) + "\n" for row in SALES)
    text = text.replace(",", ";").replace(".", ",") if variant == "decimal commas" else text
    name = save_workbook(Data=SALES) if variant == "xlsx" else save_file(text)
    table = load_table(name)
    assert table.X[:, table.features.index("units")].tolist() == [10, 20, 7, 1, 2]
    assert "skipped as subtotals: 4, the first 'North Total'" in join_notes(table)
    assert len(load_table(name, footer=0).X) == 10
    command("fit", name, *FAST_FIT_ARGUMENTS, "--out", "out.csv")
    assert len(load_table("out.csv", footer=0).X) == 5


def test_subtotals_in_a_large_file(monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 2**11)
    group = "".join(f"shop,{i % 7},1.5\n" for i in range(350)) + "Total shops,1050,525\n"
    table = read_content("who,a,b\n" + group * 3 + "stall,2,2.5\n", drop="who")
    assert (len(table.X), table.X.max()) == (1_051, 6)


def test_category_named_total_is_kept():
    rng = np.random.default_rng(0)
    categories = rng.choice(["Total knee", "Partial knee", "Total"], 300)
    frame = pd.DataFrame({"surgery": categories, "pain": rng.integers(1, 4, 300)})
    assert len(read_content(frame.to_csv(index=False)).X) == 300


def read_column(cells):
    rows = [(cell, i + 0.5) for i, cell in enumerate(cells * 5)]
    return read_content(pd.DataFrame(rows, columns=["c", "x"]).to_csv(index=False))


@pytest.mark.parametrize("marker", ["#DIV/0!", "#REF!", "<NA>", "\\N", "Null", "n.a."])
def test_missing_value_marker_is_not_a_category(marker):
    assert read_column(["Mg", "Na", "None", marker]).features == ["c=Mg", "c=Na", "c=None", "x"]


@pytest.mark.parametrize(
    "date_format", ["%b %Y", "%d-%b", "%b-%y", "%m/%Y", "%A, %d %B %Y", "%b %d %Y", "%Y年%m月%d日"]
)
def test_repeated_dates_are_not_categories(date_format):
    dates = [datetime.date(2021, month, 5).strftime(date_format) for month in (1, 5, 9)]
    assert read_column(dates).excluded_columns == {"c": "date"}


@pytest.mark.parametrize("cells", [["May", "June"], ["Mark 2", "Mark 3"], ["Group 10", "Group 11"]])
def test_categories_that_resemble_dates(cells):
    assert not read_column(cells).excluded_columns


def test_quantities_read_as_numbers_are_logged():
    assert "Read as numbers with a unit" in join_notes(read_column(["5 kg", "7 kg", "12 kg"]))
    assert "Remove the unit" not in join_notes(read_column(["1st", "2nd", "3rd"]))


def test_a_table_of_categories_may_lack_a_header():
    rows = "red,Yes\nblue,No\nred,No\nblue,Yes\n" * 3
    table = read_content(rows)
    assert (len(table.X), table.features[0]) == (12, "column_1=blue")
    assert "No header was found" in join_notes(table)
    assert read_content("colour,member\n" + rows).features[0] == "colour=blue"


def test_repeated_header_of_concatenated_files_is_skipped():
    table = read_content(CLEAN_CSV + "\ufeff" + CLEAN_CSV)
    assert table.X[:, -2:].tolist() == VALUES * 2
    assert "repeat the header: 1" in join_notes(table)
