"""Writes LaTeX tables that fit the page and need only the booktabs package.

pandas' Styler writes each tabular. This module adds what it lacks: escaping for pdflatex's fonts,
line breaking, and the splitting of wide or long tables into several tabulars, which repeat the
key columns. Widths are upper estimates in em.
"""

import math
import re
import string
import unicodedata
from collections.abc import Collection, Iterator
from functools import partial
from itertools import takewhile

import pandas as pd

_LINE_WIDTH = 38.5  # Of the article class at \footnotesize, for 10, 11 or 12 pt.
_COLUMN_GAP = 1
_MIN_TEXT_WIDTH = 10
_MAX_LINES = 42  # Per tabular
_MAX_CELL_LENGTH = 200
_CHARACTER_WIDTHS = {
    **dict.fromkeys(string.ascii_letters + "+=±-", 0.84),
    **dict.fromkeys("abcdeghknopquvxyz", 0.56),
    **dict.fromkeys(string.digits + "_", 0.51),
    **dict.fromkeys(" ()Ifjrst", 0.4),
    **dict.fromkeys(".,:;'[]il", 0.29),
    **dict.fromkeys("MW", 1.05),
}


def _get_greek_name(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return name.lower() if letter.islower() else name.capitalize()


_SYMBOLS = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    **{symbol: f"{{{symbol}}}" for symbol in "[]*`"},  # Avoids optional arguments and ligatures.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "·": r"$\cdot$",
    "…": r"\dots{}",
    "–": "--",
    "—": "---",
    "’": "'",
    **{letter: f"{{{letter}}}" for letter in "ßæÆœŒøØłŁı"},
    **{letter: f"$\\{_get_greek_name(letter)}$" for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"},
}
_COMBINING_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING_MARKS, "`'^~=u.\"rHvc", strict=True))


def render_latex_table(title: str, cells: pd.DataFrame, numeric_columns: Collection[str]) -> str:
    """Return LaTeX for `cells`, a table of strings. `numeric_columns` are right-aligned."""
    cells = cells.map(_normalize_text)
    natural_widths = {
        name: max(map(_estimate_width, [name, *cells[name]])) + _COLUMN_GAP for name in cells
    }
    text_columns = [name for name in cells if name not in numeric_columns]
    min_widths = natural_widths | {
        name: min(natural_widths[name], _MIN_TEXT_WIDTH) for name in text_columns
    }
    key_columns = list(takewhile(lambda name: name in text_columns, cells))
    lines = [r"\begingroup\footnotesize\setlength{\tabcolsep}{0.5em}\setlength{\parindent}{0pt}"]
    lines.append(r"\raggedright")
    if title:
        heading = _escape_text(_normalize_text(title), _LINE_WIDTH / 2)
        lines.append(rf"\textbf{{{heading}}}\par\nopagebreak")
    for names in _split_columns(min_widths, key_columns):
        widths = _allocate_widths({name: natural_widths[name] for name in names}, text_columns)
        for rows in _split_rows(cells[names], widths):
            lines.append(_render_tabular(rows, widths, text_columns) + r"\par\medskip")
    return "\n".join([*lines, r"\endgroup", ""])


def _split_columns(widths: dict[str, float], key_columns: list[str]) -> list[list[str]]:
    """Return groups of columns that fit `_LINE_WIDTH`, each starting with `key_columns`."""
    groups = [list(key_columns)]
    for name in list(widths)[len(key_columns) :]:
        total_width = sum(widths[column] for column in [*groups[-1], name])
        if total_width > _LINE_WIDTH and groups[-1] != key_columns:
            groups.append(list(key_columns))
        groups[-1].append(name)
    return groups


def _allocate_widths(natural_widths: dict[str, float], text_columns: list[str]) -> dict[str, float]:
    """Divide the width left by numeric columns among `text_columns`, up to their natural widths."""
    widths = {name: width for name, width in natural_widths.items() if name not in text_columns}
    for name in sorted(natural_widths.keys() - widths, key=lambda key: (natural_widths[key], key)):
        equal_width = (_LINE_WIDTH - sum(widths.values())) / (len(natural_widths) - len(widths))
        widths[name] = min(natural_widths[name], equal_width)
    return {name: widths[name] - _COLUMN_GAP for name in natural_widths}


def _split_rows(cells: pd.DataFrame, widths: dict[str, float]) -> Iterator[pd.DataFrame]:
    """Yield consecutive row ranges of `cells` with at most `_MAX_LINES` wrapped lines each."""
    start = n_lines = 0
    for index, row in enumerate(cells.to_numpy()):
        line_fractions = (
            _estimate_width(cell) / width for cell, width in zip(row, widths.values(), strict=True)
        )
        # Wrapping between words may leave half of a line empty.
        height = max(math.ceil(2 * fraction) - 1 for fraction in line_fractions) if any(row) else 1
        if n_lines and n_lines + height > _MAX_LINES:
            yield cells.iloc[start:index]
            start, n_lines = index, 0
        n_lines += max(height, 1)
    yield cells.iloc[start:]


def _render_tabular(cells: pd.DataFrame, widths: dict[str, float], text_columns: list[str]) -> str:
    def format_cell(column: str, text: str) -> str:
        if column in text_columns:
            return r"\raggedright " + _escape_text(text, widths[column])
        return re.sub("^-", "$-$", _escape_text(text, math.inf))

    styler = cells.style.hide().format({name: partial(format_cell, name) for name in cells})
    styler.format_index(lambda name: format_cell(name, name), axis="columns")
    formats = (f"p{{{widths[name]:.1f}em}}" if name in text_columns else "r" for name in cells)
    tabular: str = styler.to_latex(column_format="".join(formats), hrules=True)
    return tabular.replace("\\\\\n", "\\tabularnewline\n")  # \raggedright redefines \\.


def _normalize_text(text: str) -> str:
    """Collapse whitespace, truncate, and write unsupported characters as, say, <U+65E5>."""
    composed = " ".join(unicodedata.normalize("NFC", text).split())
    supported = "".join(
        character if _encode_character(character) else f"<U+{ord(character):04X}>"
        for character in composed
    )
    return supported if len(supported) <= _MAX_CELL_LENGTH else supported[:_MAX_CELL_LENGTH] + "…"


def _encode_character(character: str) -> str | None:
    """Return the LaTeX source of `character`, or None if the standard fonts lack it."""
    if character in _SYMBOLS or " " <= character <= "~":
        return _SYMBOLS.get(character, character)
    decomposed = unicodedata.normalize("NFD", character)
    if decomposed[0] in string.ascii_letters and decomposed[1:] in _ACCENTS:
        return f"\\{_ACCENTS[decomposed[1:]]}{{{decomposed[0]}}}"
    return None


def _escape_text(text: str, width: float) -> str:
    """Escape `text`. A word wider than `width` may break after punctuation, or else anywhere."""

    def escape_word(word: str) -> str:
        if _estimate_width(word) <= width + 1e-9 or len(word) == 1:
            source = "".join(_encode_character(character) or "" for character in word)
            return re.sub("-(?=-)", "-{}", source)
        segments = re.findall(r".*?[(,=_/>]|.+", word)
        return r"\allowbreak{}".join(map(escape_word, segments if len(segments) > 1 else word))

    return " ".join(map(escape_word, text.split()))


def _estimate_width(text: str) -> float:
    return sum(_CHARACTER_WIDTHS.get(character, 1.05) for character in text)
