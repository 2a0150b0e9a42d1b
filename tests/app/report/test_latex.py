"""The exported LaTeX tables, compiled with pdflatex."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from partita.report import Report
from partita.report.report_table import ReportTable
from partita.tracking import open_study
from partita.tracking.store_uri import build_sqlite_uri
from support.reports import get_study_directory

SPECIAL_NAMES = [
    r"\input{/nothing} \end{tabular} $x^2_i$ 5% #1 & ~ ^^41 {",
    '[1pt] * -- !` "quoted" <a|b> \x00\x1b\t\nnext',
    "ρ ± Ω é e\u0301 ą ß Ł ð « € 日本語 кластер 🙂 \u202e \ufeff",
    "W" * 500,
    "x" * 90,
    "mlp(hidden=[128,128,128],activation='tanh')+" * 4,
    "word " * 2_000,
    "",
]


def assert_compiles_and_fits(tex, options=""):
    """Compile `tex` in the article class, whose lines are narrower than most journals'."""
    Path("table.tex").write_bytes(tex)
    Path("paper.tex").write_text(
        rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}"
        r"\begin{document}\input{table}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape"]
    result = subprocess.run([*command, "paper"], capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2_000:]
    log = Path("paper.log").read_text(errors="replace")
    assert not re.findall("Overfull.*|Missing character.*", log)


def test_names_are_escaped_and_deviations_follow_their_means():
    numbers = pd.DataFrame({"A_b": ["[x] \\input{y} 5% ~#", "ρ é 日"], "v": [0.5, -2e-5]})
    tex = ReportTable("t", "", numbers.assign(**{"v sd": [1e-17, np.nan]})).to_latex().decode()
    assert re.findall(r"\\raggedright (.*) \\tabularnewline", tex) == [
        r"A\_b & v",
        r"{[}x{]} \textbackslash{}input\{y\} 5\% \textasciitilde{}\# & 0.500 $\pm$ 0.000",
        r"$\rho$ \'{e} \textless{}U+65E5\textgreater{} & $-$2.0e-05",
    ]


def test_a_wide_and_long_table_is_split_and_loses_no_cell():
    numbers = pd.DataFrame(np.arange(1_000, 3_000).reshape(100, 20)).add_prefix("c")
    numbers.insert(0, "Method", [f"m{row}" for row in range(100)])
    actual = {}
    for tabular in ReportTable("t", "", numbers).to_latex().decode().split(r"\toprule")[1:]:
        lines = re.findall(r"\\raggedright (.*) \\tabularnewline", tabular)
        (_, *columns), *rows = (line.split(" & ") for line in lines)
        for name, *cells in rows:
            actual |= {
                (name, column): int(cell) for column, cell in zip(columns, cells, strict=True)
            }
    assert actual == numbers.set_index("Method").stack().to_dict()


@pytest.mark.slow
def test_every_exported_table_compiles_and_fits():
    Report(open_study(uri=build_sqlite_uri(get_study_directory() / "mlflow.db"))).export("out")
    tables = {path.stem: path.read_bytes() for path in Path("out").glob("*.tex")}
    assert set(tables) == {"overall", "leaderboard", "best-index", "index-agreement", "unfinished"}
    for tex in tables.values():
        assert_compiles_and_fits(tex)


@pytest.mark.slow
@pytest.mark.parametrize("options", ["10pt", "11pt", "12pt"])
@pytest.mark.parametrize("n_group_columns", [0, 1])
def test_special_characters_and_extreme_numbers_compile_and_fit(n_group_columns, options):
    rng, names = np.random.default_rng(0), np.resize(SPECIAL_NAMES, 70)
    table = pd.DataFrame({"Data set": names, "Better": names[::-1], "Worse": np.roll(names, 3)})
    for name in ["Score", "In objective", "Evaluations", "Mean ρ", "ARI", "Purity"]:
        table[name] = -rng.choice([9_999_999.9, 1e-300, np.inf, np.nan, 0.5], len(table))
        table[f"{name} sd"] = 8_888_888.8
    assert_compiles_and_fits(
        ReportTable("t", "", table.assign(Notes=names), n_group_columns).to_latex(), options
    )


@pytest.mark.slow
def test_all_european_characters_and_symbols_compile():
    characters = [chr(code) for code in [*range(0x500), *range(0x1E00, 0x2300)]]
    rows = ["".join(characters[start : start + 16]) for start in range(0, len(characters), 16)]
    assert_compiles_and_fits(ReportTable("t", "", pd.DataFrame({"Name": rows, "n": 1})).to_latex())
