import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support.browsers import PHONE
from support.processes import create_store
from support.topics import TOPIC_WORDS, make_topic_table

TABLE, TOPICS = make_topic_table()
MARKUP = "<img src=x onerror=alert(1)> [red]\x1b[2J"
FIT = ("fit", "texts.parquet", "-k", 4, "--resamples", 0)


@pytest.fixture(autouse=True)
def write_table(isolate_working_directory):
    TABLE.assign(text=MARKUP + "\n" + TABLE["text"]).to_parquet("texts.parquet")


@pytest.mark.parametrize("options", [[], ["--explain"], ["--columns", "embedding"]])
def test_the_terminal_shows_each_level_and_escapes_the_texts(command, options):
    fine, coarse = command(*FIT, "--no-track", *options).out.split("Coarser level: 2 topics")

    assert all(word in fine for words in TOPIC_WORDS for word in words)
    assert r"[red]\x1b[2J" in fine
    assert r"[red]\x1b[2J" in coarse
    assert "\x1b" not in fine + coarse


def test_a_text_beside_other_columns_keeps_their_distinguishing_features(command):
    TABLE[["text"]].assign(price=TOPICS + np.linspace(0, 0.5, 160)).to_csv("texts.csv", index=False)
    output = command("fit", "texts.csv", "--columns", "text,price", "-k", 4, "--no-track").out
    assert "Keywords" in output
    assert "high price" in output


def test_json_has_the_topics_and_the_keywords_of_alternatives(command):
    options = "--json", "--alternatives", 2, "--alternative-k", 2
    summary = json.loads(command(*FIT, "--no-track", *options).out)

    fine, coarse = summary["topic_levels"]
    assert (fine["level"], coarse["level"]) == (4, 2)
    assert sorted(sorted(t["keywords"][:5]) for t in fine["topics"]) == sorted(
        map(sorted, TOPIC_WORDS)
    )
    assert all(text.startswith(MARKUP) for text in coarse["topics"][0]["representative_texts"])
    assert sorted(summary["alternatives"][1]["keywords"]) == sorted(
        topic["keywords"] for topic in coarse["topics"]
    )


def test_a_dropped_text_gives_no_keywords(command):
    assert "apple" not in command(*FIT, "--no-track", "--json", "--drop", "text").out


def test_a_tracked_run_stores_no_text_and_no_rare_term(command):
    create_store()
    TABLE.assign(
        text=[f"{text} secret{i // 4}" for i, text in enumerate(TABLE["text"])]
    ).to_parquet("texts.parquet")
    assert "secret" in command(*FIT, "--explain").out
    Path("texts.parquet").unlink()

    paths = [path for path in Path().rglob("*") if path.is_file()]
    contents = [path.read_bytes() for path in paths]
    for path in filter(zipfile.is_zipfile, paths):
        with zipfile.ZipFile(path) as archive:
            contents += map(archive.read, archive.namelist())
    assert any(b'"cherry"' in content for content in contents)
    assert not any(b"secret1" in content for content in contents)


@pytest.mark.browser
def test_the_report_shows_the_texts_as_text(command, browser):
    command(*FIT, "--no-track", "--report", "fit.html")
    browser.open(Path("fit.html").absolute().as_uri(), PHONE)

    texts = browser.read_texts(".texts q")
    assert len(texts) == 3 * (4 + 2)
    assert all("<img src=x onerror=alert(1)>" in text for text in texts)
    assert not browser.find_all("img[src=x]")
    assert browser.find_all(".card td", "violin")
    assert browser.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
