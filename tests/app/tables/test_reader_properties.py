"""Seeded property tests of the reader and the spec parser."""

import csv
import io
import re
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from test_file_formats import FILE_VARIANTS

from partita import InputError
from partita.tables import resolve_dataset, write_labeled
from partita.tables.reader import delimited
from partita.tables.reader.dialect import Dialect
from partita_registry.specs import parse_spec
from support.tables import load_table, read_content, save_file

shared_directory = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**6), 10**6)
words = st.text(" ,;|\t\n\"'aé中1", max_size=6).map(lambda text: f"w{text}w")


@pytest.mark.slow
@settings(shared_directory, max_examples=150)
@given(
    rows=st.lists(st.tuples(words, numbers, numbers), min_size=2, max_size=8),
    separator=st.sampled_from(",;\t| "),
    mark=st.sampled_from(".,"),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.booleans(),
)
def test_delimited_table_round_trip(rows, separator, mark, newline, encoding, title):
    if separator == " ":  # There, tabs and line breaks are never part of a cell.
        rows = [(" ".join(word.split()), x, y) for word, x, y in rows]
    rows = [*rows, ("w", 0.5, 0.25)]
    cells = [["name", "x", "y"]]
    cells += [[word, *(repr(value).replace(".", mark) for value in rest)] for word, *rest in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows(cells)
    content = f"A title{newline}" * title + text.getvalue()
    dataset = resolve_dataset(save_file(content, encoding=encoding), columns="x,y")
    table = dataset.load()
    assert table.X.tolist() == [list(row[1:]) for row in rows]
    write_labeled(dataset, table, np.arange(len(rows)), "out.txt")
    with open("out.txt", encoding=encoding, newline="") as file:  # noqa: PTH123
        written = list(csv.reader(file, delimiter=separator))
    assert [row[:-1] for row in written] == cells
    assert [row[-1] for row in written] == ["cluster", *map(str, range(len(rows)))]


@pytest.mark.slow
@settings(shared_directory, max_examples=300)
@given(
    st.sampled_from(sorted(FILE_VARIANTS)),
    st.integers(0, 10**6),
    st.binary(max_size=4),
    st.integers(0, 9),
)
def test_corrupted_file_is_read_or_rejected(variant, offset, inserted, removed):
    content = (
        FILE_VARIANTS[variant].encode()
        if isinstance(FILE_VARIANTS[variant], str)
        else FILE_VARIANTS[variant]
    )
    offset %= len(content)
    try:
        table = read_content(content[:offset] + inserted + content[offset + removed :])
    except InputError as error:
        assert not isinstance(error.__cause__, LookupError | TypeError | AttributeError)
    else:
        assert table.X.size and not np.isinf(table.X).any()


@settings(shared_directory, max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    column_types=st.text("fic", min_size=2, max_size=5).filter(
        lambda column_types: set(column_types) != {"c"}
    ),
    separator=st.sampled_from(",;\t "),
    title=st.sampled_from(
        ["Survey", "Table 1: results", "2024", "Lab, run 3", "# A note", "Year 2024; end"]
    ),
    is_padded=st.booleans(),
    gap=st.sampled_from(["\n", "\n\n"]),
)
@example(seed=0, column_types="ii", separator=",", title="Survey", is_padded=False, gap="\n")
@example(
    seed=0, column_types="ii", separator=",", title="Year 2024; end", is_padded=False, gap="\n"
)
def test_headerless_table_below_a_title_keeps_its_rows_or_is_rejected(
    seed, column_types, separator, title, is_padded, gap
):
    rng = np.random.default_rng(seed)
    samplers = {
        "f": lambda: rng.normal(5, 3, 12).round(2),
        "i": lambda: rng.integers(100, size=12),
        "c": lambda: rng.permutation(["red", "blue"] * 6),
    }
    frame = pd.DataFrame({j: samplers[column_type]() for j, column_type in enumerate(column_types)})
    mark = "," if separator == ";" else "."
    body = frame.to_csv(sep=separator, decimal=mark, header=False, index=False)
    try:
        table = read_content(title + separator * (len(column_types) - 1) * is_padded + gap + body)
    except InputError as error:
        assert re.search("--skip|--separator|--no-header", str(error))
        return
    if (column_types, separator) == ("ii", ",") and not (is_padded or {",", ";"} & set(title)):
        # Byte for byte, that is also a named column with decimal commas.
        assert 'If it has two, pass --separator "," --skip 1.' in " ".join(table.notes)
    else:
        assert (
            table.X.tolist()
            == pd.get_dummies(frame)[get_feature_names(frame)].to_numpy(float).tolist()
        )


def get_feature_names(frame):
    is_text = {j: frame[j].dtype.kind not in "fi" for j in frame}
    return [name for j in frame for name in ([f"{j}_blue", f"{j}_red"] if is_text[j] else [j])]


def create_long_csv(seed, irregular_cells, irregular_lines=()):
    rng = np.random.default_rng(seed)
    lines = ["Title", "x,name,y,class"]
    for _ in range(700):
        x, y = (repr(float(v)) for v in rng.normal(size=2) * 10.0 ** rng.integers(-30, 14, 2))
        cells = [x, rng.choice(["a", '"b, c"', "é", ""]), y, str(rng.integers(3))]
        if rng.random() < 0.05:
            cells[0] = rng.choice(irregular_cells)
        lines.append(",".join(cells))
    for line in irregular_lines:
        lines.insert(rng.integers(220, len(lines)), line)
    return ["\n", "\r\n"][seed % 2].join(lines) + "\n" * (seed % 3)


def summarize_table(table):
    return (
        list(map(repr, table.X.tolist())),
        table.labels.tolist(),
        table.notes,
        table.excluded_columns,
        table.reader_config,
    )


def read_line_by_line(name, **options):
    with patch.object(Dialect, "parse_block", return_value=None):
        return summarize_table(load_table(name, **options))


IRREGULAR_LINES = ["", ",,,", '1.5,"two\nlines",2.5,0', "1.5,short", '1.5,5" wide,2.5,1', "# note"]


@pytest.mark.parametrize("seed", range(6))
def test_any_chunk_size_matches_reading_line_by_line(seed):
    name = save_file(
        create_long_csv(seed, ["", "n/a", " 1.5", "oops", '"1,234.5"'], IRREGULAR_LINES)
    )
    expected = read_line_by_line(name, label="class")
    assert len(expected[0]) == 703
    for size in (20, 300, 5_000):
        with patch.object(delimited, "CHUNK_CHARACTERS", size):
            assert summarize_table(load_table(name, label="class")) == expected


@pytest.mark.parametrize("seed", range(6))
def test_long_table_matches_pandas(seed):
    name = save_file(
        create_long_csv(seed, ["", "NA", "5.", "-.5", "1E5", "0", "0." + "0" * 25 + "12"])
    )
    options = {"label": "class", "categorical": "name"}
    table, frame = (
        load_table(name, **options),
        pd.read_csv(name, skiprows=1, dtype=str),
    )
    assert summarize_table(table) == read_line_by_line(name, **options)
    np.testing.assert_array_equal(table.X[:, [0, -1]], frame[["x", "y"]].map(float))


@pytest.mark.parametrize(
    "line",
    [
        *IRREGULAR_LINES,
        *(f"{cell},a,2.5,0" for cell in ("-", "1e", "1.5.2", "1" * 25, "1e-320", "NAN", "1 ")),
        "9007199254740993,a,2.5,0",
        '1.5,"a""b",2.5,0',
        "1.5,Total,2.5,0",
    ],
)
def test_one_irregular_line_matches_reading_line_by_line(line):
    name = save_file(
        create_long_csv(0, [""]) + f"\n{line}" + "\n1.5,a,2.5,0" * 200 * ("Total" not in line)
    )
    assert summarize_table(load_table(name, label="class")) == read_line_by_line(
        name, label="class"
    )


@pytest.mark.parametrize("shift", range(5))
def test_multiline_cell_is_not_split_at_an_arrow_block_boundary(shift):
    rows = "1," + "a" * shift + "\n" + "1,ab\n" * (2**20 // 5 - 3) + '1,"a\n2,b\n3,c\n4,d"\n1,ab\n'
    assert Dialect(",").parse_block(rows.encode(), 2) is None


@pytest.mark.parametrize("number_format", ["%r", "%.18e", "%.6f"])
def test_every_number_is_rounded_as_python_does(number_format):
    rng = np.random.default_rng(0)
    powers = rng.integers(-200, 10, 30_000) if number_format != "%.6f" else 3
    cells = [number_format % value for value in (rng.normal(size=30_000) * 10.0**powers).tolist()]
    assert read_content("\n".join(["x", *cells])).X[:, 0].tolist() == list(map(float, cells))


names = st.from_regex(r"p_[a-z0-9]{0,5}", fullmatch=True)
literals = st.recursive(st.none() | st.booleans() | numbers | st.text(), st.lists, max_leaves=6)


@given(names, st.dictionaries(names, literals, max_size=3))
def test_a_written_spec_is_parsed_back(name, options):
    spec = f"{name}({', '.join(f'{key}={value!r}' for key, value in options.items())})"
    assert parse_spec(spec) == (name, options)


@settings(max_examples=300)
@given(st.text("ab(){}[]=,'\"1-+*.: \n\0\\j") | st.text())
@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_any_text_is_parsed_as_a_spec_or_rejected(text):
    for spec in (text, f"part(option={text})"):
        with suppress(InputError):
            name, options = parse_spec(spec)
            assert name.isidentifier() and all(map(str.isidentifier, options))
