"""Console output escapes control characters, and characters that the encoding lacks."""

import os
import subprocess
import sys

import pytest

from support.tables import FAST_FIT_ARGUMENTS, save_file

TITLE_SEQUENCE = "\x1b]0;title\x07"
ROWS = "".join(
    f"{i % 2 * 9 + i / 100},{TITLE_SEQUENCE}{'ab'[i % 2]},{i % 3},same\n" for i in range(20)
)
TABLE = f"рост{TITLE_SEQUENCE},kind,\x9b2Jb,note{TITLE_SEQUENCE}\n{ROWS}"


def run_with_cp1252(*arguments):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-m", "partita", *arguments]
    return subprocess.run(command, env=environment, capture_output=True)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["plugins"], b"The paper's \\u03bb"),
        (["fit", "table.csv", *FAST_FIT_ARGUMENTS], b"\\u0440\\u043e"),
    ],
)
@pytest.mark.slow
def test_unencodable_characters_are_escaped(arguments, expected):
    save_file(TABLE)
    result = run_with_cp1252(*arguments)
    assert result.returncode == 0, result.stderr
    assert expected in result.stdout


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["fit", "table.csv", *FAST_FIT_ARGUMENTS], 0),
        (["fit", "table.csv", *FAST_FIT_ARGUMENTS, "--label", "absent"], 2),
        (["fit", "table.csv", f"--{TITLE_SEQUENCE}"], 2),
        (["score", "table.csv", "--label", "kind", "--index", "db"], 0),
    ],
)
def test_ansi_sequences_are_escaped(command, arguments, status):
    save_file(TABLE)
    text = "".join(command(*arguments, status=status))
    assert "\\x1b]0;title\\x07" in text
    assert not set(text) & set("\x1b\x07\x9b")


def test_rows_are_verbatim_in_a_pipe_and_escaped_on_a_terminal(command, monkeypatch):
    arguments = ["fit", save_file(TABLE), *FAST_FIT_ARGUMENTS, "--out", "-"]
    assert command(*arguments).out.startswith(f"рост{TITLE_SEQUENCE},")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert command(*arguments).out.startswith("рост\\x1b]0;title\\x07,")


def test_a_file_on_standard_output_is_utf8_in_any_encoding():
    code = "from partita.terminal.streams import print_file; print_file('\\u0440')"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == "р".encode()
