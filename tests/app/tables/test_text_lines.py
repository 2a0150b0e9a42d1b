"""A file of sentences is one column, and a table of words or numbers keeps its columns."""

import numpy as np
import pandas as pd
import pytest

from partita.tables.datasets.file import File
from partita.tables.reader.file_formats import open_rows
from support.tables import save_file

SENTENCES = [
    "My printer jams on every 3rd page",
    "Well, the parcel came late, and it was wet.",
    '"Great value," she said; I disagree',
    'The 27" monitor flickers',
    "# of refunds is too high",
    "ok",
    "Order 1,250 arrived in 2 days | thanks",
    '"Never again',
    "Where can I change my password?",
    "Note: the lid does not close",
]


def read_columns(content, expected_names=(), **options):
    path = content if content.endswith(".csv") else save_file(content, "texts.txt")
    rows = open_rows(File(path=path, **options), expected_names)
    blocks = list(rows.blocks)
    return {
        name: [cell for block in blocks for cell in block.columns[j].to_pylist()]
        for j, name in enumerate(rows.names)
    }


@pytest.mark.parametrize("header", [None, "text", "Review Text"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_line_is_one_text(header, newline):
    lines = [header] * bool(header) + SENTENCES * 30
    assert read_columns(newline.join(lines)) == {header or "column_1": SENTENCES * 30}


@pytest.mark.parametrize("header", [True, False])
def test_csv_cells_are_unquoted(header):
    texts = [*SENTENCES, 'Two lines,\n\nand a "quote"', "", "Total"] * 1_000
    pd.DataFrame({"review": texts}).to_csv("texts.csv", index=False, header=header)
    assert read_columns("texts.csv") == {"review" if header else "column_1": texts}


def make_word_lists(template):
    words = np.random.default_rng(0).choice([f"word{letter}" for letter in "abcdefghijklmnop"], 240)
    return [template.format(*row) for row in words.reshape(-1, 4)]


@pytest.mark.parametrize("header", [[], ["text"]])
@pytest.mark.parametrize(
    "texts",
    [
        make_word_lists("{} {} {} {}"),
        make_word_lists("{} {}, {} {}"),
        make_word_lists("Order 17 {} is {}."),
        ["今天的股票市场大幅上涨", "球队赢得了比赛, 球迷很高兴", "这家餐厅的菜很好吃"],
    ],
    ids=["equal lengths", "one comma each", "template", "Chinese"],
)
def test_regular_sentences_are_not_columns(texts, header):
    assert list(read_columns("\n".join(header + texts)).values()) == [texts]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("color size shape\nred big round\nblue small flat\nred small flat\n", 3),
        ("a b c d\n" + "yes no yes no\nno no yes yes\nno yes no no\n" * 9, 4),
        ("name sex town age\nAnn f Rome 31\nBob m Oslo 45\nCy m Bern 52\n", 4),
        ("Counts from the survey\nof all our shops\nin the last year\n\nx y\n1 2\n3 4\n", 2),
        ("# A long comment about it\n" * 40 + "x y\n1 2\n3 4\n5 7\n", 2),
        ("id,text\n" + "1,The parcel came late and was wet\n" * 9, 2),
        ("id, text\n" + "1, The parcel came late and was wet\n" * 9, 2),
        ("Good value for money\tThe parcel came late, and was wet\n" * 9, 2),
        ("title,text\n" + 'Late,"It came late.\nIt was wet too.\nI want a refund."\n' * 9, 2),
        ("text,mood\n" + f'"{"It came 3 days late, and wet. " * 90}",bad\n' * 9, 2),
    ],
    ids=range(10),
)
def test_tables_keep_their_columns(content, expected):
    assert len(read_columns(content)) == expected


def test_a_model_of_one_column_reads_a_single_sentence():
    assert read_columns("the printer jams", ["text"]) == {"column_1": ["the printer jams"]}
    assert read_columns("what was said\nit jams\n", ["What was said"]) == {
        "what was said": ["it jams"]
    }


def test_options_override_the_detection():
    content = "Title\nred big\nblue small\nred small\nend"
    assert read_columns(content, separator="none", skip=1, header=True, footer=1) == {
        "red big": ["blue small", "red small"]
    }
    assert len(read_columns("\n".join(make_word_lists("{} {} {}")), separator="space")) == 3
