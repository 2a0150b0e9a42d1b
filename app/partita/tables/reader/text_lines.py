"""Detects and reads a file with one text a line: plain text, or a CSV file of one text column."""

import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import batched, chain
from statistics import fmean

import pyarrow as pa

from partita.tables.cell_syntax import CellType, classify_cell
from partita.tables.column_names import get_default_name, normalize_name
from partita.tables.reader.configuration import ReaderOptions
from partita.tables.reader.dialect import Dialect
from partita.tables.reader.layout import is_blank
from partita.tables.rows import Block, RowStream
from partita_core.terms import split_words

_BLOCK_ROWS = 10_000
_MAX_MULTILINE_CELL_LINES = 10_000
_MAX_SAMPLE_TEXT_LENGTH = 300
_MIN_REGULAR_FRACTION = 0.8  # Of a table's lines with equal width. Others are titles or short rows.
_MIN_VOCABULARY_SIZE = 12  # Columns that share fewer values hold answers on one scale.

_CELL_CONTENT = r'(?:[^"]++|"")*+'
_QUOTED_CELL = re.compile(f'"({_CELL_CONTENT})"')
_UNCLOSED_CONTENT = re.compile(_CELL_CONTENT)
_DELIMITER = re.compile(r"\t|\||[,;](?![\s\"')]|\d{3}\b|$)")  # Punctuation precedes a space.
_SENTENCE_END = re.compile(r"\w\w[.!?。]$")
_NAME = re.compile(
    r"[^\s.!?,:]+|(?:\w+ ){1,2}(?:text|title|name|body|description|comment|review|message|answer"
    r"|response|feedback|question|sentence|abstract|summary|note)s?",
    re.IGNORECASE,
)


def is_text_column(sample: list[str], expected_names: Collection[str]) -> bool:
    """Return whether the first lines of a file are texts, not rows of several cells."""
    texts = [text for cell in _iter_cells(sample) if (text := cell.strip())]
    if 2 * sum(map(is_prose, texts)) < max(len(texts), 1):
        return False
    rows = [re.split(r"[\s,;|]+", text[:_MAX_SAMPLE_TEXT_LENGTH]) for text in texts]
    if 10 * sum(map(_is_numeric, rows)) > len(rows):  # The prose is a preamble to a table.
        return False
    if any(_is_delimited(sample, separator) for separator in "\t;|,"):
        return False
    if len(expected_names) == 1:  # A model of one column may get too few lines to tell.
        keys = {normalize_name(word) for word in rows[0]}
        if len(rows[0]) == 1 or not keys.intersection(map(normalize_name, expected_names)):
            return True
    return not _is_whitespace_table(texts)


def read_text_lines(
    lines: Iterable[str], options: ReaderOptions, expected_names: Collection[str]
) -> RowStream:
    """Return `lines` as one column. No line is skipped as a title, a comment or a total."""
    cells = _iter_cells(lines)
    first, has_header = next(cells, ""), options.header
    notes = ["The file is read as one text a line. If it has several columns, pass --separator."]
    if has_header is None:
        is_expected = normalize_name(first) in map(normalize_name, expected_names)
        has_header = is_expected or (not expected_names and _is_name(first))
        role, flag = ("the header", "--no-header") if has_header else ("data", "--header")
        if not is_expected:
            notes.append(f"The first line, {first[:40]!r}, is read as {role}. If not, pass {flag}.")
    cells = _drop_last(cells if has_header else chain([first], cells), options.footer or 0)
    batches = batched(cells, _BLOCK_ROWS, strict=False)
    return RowStream(
        [first if has_header else get_default_name(0)],
        (Block([pa.array(batch, pa.string())]) for batch in batches),
        notes[bool(options.separator) :],
        has_header=has_header,
    )


def _iter_cells(lines: Iterable[str]) -> Iterator[str]:
    """Yield each non-blank line, unquoted if it is one CSV cell. Other quotes are literal.

    A quoted cell may span lines, unless an earlier line has shown that the file is not CSV.
    """
    lines, may_be_csv = iter(lines), True
    for first in lines:
        record = [first]
        if may_be_csv and first.startswith('"') and _UNCLOSED_CONTENT.fullmatch(first, 1):
            for line in lines:
                record.append(line)
                if not _UNCLOSED_CONTENT.fullmatch(line) or len(record) > _MAX_MULTILINE_CELL_LINES:
                    break
            if _QUOTED_CELL.fullmatch(joined := "".join(record).rstrip("\r\n")):
                record = [joined]
        for line in record:
            if quoted := _QUOTED_CELL.fullmatch(text := line.rstrip("\r\n")):
                yield quoted[1].replace('""', '"')
            elif not is_blank([text]):
                may_be_csv = may_be_csv and "," not in text and '"' not in text
                yield text


def _drop_last(cells: Iterable[str], count: int) -> Iterator[str]:
    pending: deque[str] = deque()
    for cell in cells:
        pending.append(cell)
        if len(pending) > count:
            yield pending.popleft()


def _is_numeric(words: Collection[str]) -> bool:
    return 2 * sum(classify_cell(word) is CellType.NUMBER for word in words) >= len(words)


def is_prose(text: str) -> bool:
    """Return whether `text` has several words, few of them numbers, and is no comment."""
    if text.startswith(("# ", "// ", "% ")):
        return False
    words = split_words(text := text[:_MAX_SAMPLE_TEXT_LENGTH])
    return len(words) > 1 + 4 * len(_DELIMITER.findall(text)) and not _is_numeric(words)


def _is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text.strip())) and (" " in text or len(split_words(text)) == 1)


def _select_regular_rows(rows: list[list[str]]) -> list[list[str]]:
    """Return the rows of the usual width, or [] if there is none above 1. One line may differ."""
    ((width, count),) = Counter(map(len, reversed(rows))).most_common(1)
    is_regular = width > 1 and count >= _MIN_REGULAR_FRACTION * (len(rows) - (count > 1))
    return [row for row in rows if is_regular and len(row) == width]


def _is_delimited(sample: list[str], separator: str) -> bool:
    """Return whether `separator` splits the lines regularly, and not as punctuation in clauses."""
    dialect = Dialect(separator, space_before_quotes=True)
    rows = [r for r in dialect.parse_rows(dialect.normalize("".join(sample))) if not is_blank(r)]
    if not (rows := _select_regular_rows(rows or [[]])):
        return False
    are_clauses = separator in ",;" and all(
        fmean(len(split_words(cell)) for cell in column) >= 2 for column in zip(*rows, strict=True)
    )
    is_spaced = all(cell.startswith(" ") or not cell.isascii() for r in rows for cell in r[1:])
    return not (are_clauses and is_spaced and len(split_words(rows[0][-1])) > 1)


def _is_whitespace_table(texts: list[str]) -> bool:
    """Return whether lines of words are rows of categories, which all have the same width."""
    if not (rows := _select_regular_rows([text.split() for text in texts])):
        return False
    if 2 * sum(bool(_SENTENCE_END.search(text)) for text in texts) > len(texts):
        return False
    columns = list(zip(*rows, strict=True))
    if any(map(_is_numeric, columns)):
        return True
    # A category belongs to one column, whereas a word occurs at any position.
    column_counts = Counter(word for column in columns for word in set(column))
    shared_count = sum(count > 1 for count in column_counts.values())
    has_shared_words = shared_count >= max(_MIN_VOCABULARY_SIZE, len(column_counts) / 10)
    return not (has_shared_words or _is_name(texts[0]))
