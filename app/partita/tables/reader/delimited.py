"""CSV, TSV and whitespace-delimited text: infers the dialect and parses the file in chunks."""

import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from statistics import mode
from typing import IO

from partita.tables.cell_syntax import CellType, classify_cell
from partita.tables.reader.body import MAX_FOOTER_LINES, assemble_rows
from partita.tables.reader.configuration import NO_SEPARATOR, ReaderOptions
from partita.tables.reader.dialect import Dialect
from partita.tables.reader.layout import Layout, LayoutHints, Line, find_layout
from partita.tables.reader.text_lines import is_prose, is_text_column, read_text_lines
from partita.tables.rows import Block, RowStream
from partita.tables.units import split_quantity
from partita_core.errors import InputError

MAX_LINE_LENGTH = 4_000_000
CHUNK_CHARACTERS = 2**22

_SEPARATOR_DIRECTIVE = re.compile(r'"?sep=([ -!#-~\t])"?[,;\s]*', re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\s*(?:-?\d+(?:,\d+)?|NA)?\s*")
_LINE_BREAK = re.compile(r"\r\n?|\n")
_MAX_SAMPLE_LINE_LENGTH = 2_000


def iter_lines(file: IO[str]) -> Iterator[str]:
    while line := file.readline(MAX_LINE_LENGTH + 1):
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(f"A line is longer than the limit of {MAX_LINE_LENGTH:,} characters.")
        yield line


def read_delimited(file: IO[str], options: ReaderOptions, hints: LayoutHints) -> RowStream:
    first_line = next(iter_lines(file), "")
    directive = _SEPARATOR_DIRECTIVE.fullmatch(first_line)
    skip_count = options.skip or int(bool(directive))
    sample = list(islice(chain([first_line], iter_lines(file)), skip_count, skip_count + 100))
    declared_separator = options.separator or (directive and directive[1])
    newline = "\r\n" if first_line.endswith("\r\n") else "\n"
    if declared_separator == NO_SEPARATOR or (
        not declared_separator and is_text_column(sample, hints.expected_names)
    ):
        rows = read_text_lines(chain(sample, iter_lines(file)), options, hints.expected_names)
        rows.newline = newline
        return rows
    dialect = _infer_dialect(
        declared_separator or _infer_separator(sample, options.decimal), sample
    )
    parser = _ChunkParser(file, dialect)
    items = parser.iter_items(sample, skip_count + 1)
    lines = (item for item in items if isinstance(item, Line))
    layout = find_layout(lines, options, hints, [], merge_separators=dialect.merge_separators)
    parser.width = layout.width
    if (
        layout.width == 1
        and dialect.separator == ";"
        and not (declared_separator or options.decimal)
    ):
        layout.notes.append(
            "The file is read as one column with decimal commas. "
            'If it has two, pass --separator "," --skip 1.'
        )
    for line in layout.data:
        _check_quotes(line, layout, dialect.separator)
    items = (_check_quotes(item, layout, dialect.separator) for item in items)
    rows = assemble_rows(items, layout, options.footer, merge_separators=dialect.merge_separators)
    rows.separator, rows.has_separator_directive = dialect.separator, bool(directive)
    rows.float_columns, rows.newline = parser.float_columns, newline
    return rows


def _check_quotes(item: Line | Block, layout: Layout, separator: str) -> Line | Block:
    """Return `item`, unless two literal quotes, such as ditto marks, were parsed as a pair."""
    if isinstance(item, Block) or layout.width == 1:
        return item
    cells = item.cells
    is_misparsed = len(cells) < layout.width and separator in cells  # Two adjacent ditto marks.
    if multiline := [cell for cell in cells if "\n" in cell or "\r" in cell]:
        text = separator.join(c if c in multiline else c.replace(separator, "") for c in cells)
        rows = [line.split(separator) for line in _LINE_BREAK.split(text) if line.strip()]
        record_count = sum(
            len(row) == layout.width
            and all(
                classify_cell(row[j]) is not CellType.TEXT
                for j in layout.numeric_columns
                if j < len(row)
            )
            for row in rows
        )
        has_lone_quote = any(cell.lstrip(" ")[0] in f"{separator}\r\n" for cell in multiline)
        min_count = 2 if has_lone_quote else 3
        is_misparsed |= record_count >= min_count and 2 * record_count > len(rows)
    if is_misparsed:
        raise InputError(
            f"A quote on line {item.number} joins several cells or rows into one cell. If it is "
            'a ditto mark, replace it with the value. Write a cell with only a quote as """".'
        )
    return item


class _ChunkParser:
    """Yields `Line`s until `width` is set, and then a `Block` for each regular chunk."""

    def __init__(self, file: IO[str], dialect: Dialect) -> None:
        self.file, self.dialect, self.width = file, dialect, 0
        self.float_columns: set[int] = set()

    def iter_items(self, lookahead: list[str], line_number: int) -> Iterator[Line | Block]:
        """Yield the parsed rows, starting with the `lookahead` lines at `line_number`."""
        pending = ""
        for chunk, is_last in self._iter_chunks(lookahead):
            data = self.dialect.normalize(pending + chunk)
            if self.width and not is_last and (block := self._parse_block(data)):
                pending, line_number = "", line_number + block.n_rows
                yield block
            elif (quote := self.dialect.find_unclosed_quote(data)) is None:
                pending = ""
                for cells in self.dialect.parse_rows(data):
                    yield Line(line_number, cells)
                    line_number += 1 + len(_LINE_BREAK.findall(" ".join(cells)))
            elif is_last or len(pending) > MAX_LINE_LENGTH:
                quote_line = line_number + len(data[: quote + 1].splitlines()) - 1
                raise InputError(
                    f"A quote on line {quote_line} is never "
                    'closed. Remove it, or put the cell in quotes and write the quote twice ("").'
                )
            else:  # The quoted cell may end in the next chunk.
                pending += chunk

    def _parse_block(self, data: bytes) -> Block | None:
        if self.float_columns and (
            block := self.dialect.parse_block(data, self.width, self.float_columns)
        ):
            return block
        self.float_columns.clear()  # Float conversion is likely to fail in later chunks too.
        return self.dialect.parse_block(data, self.width)

    def _iter_chunks(self, lookahead: list[str]) -> Iterator[tuple[str, bool]]:
        """Yield (text, is_last) for chunks of whole lines, of geometrically increasing size.

        The last chunk contains all lines that can belong to the footer.
        """
        size, lines = 2**10, iter_lines(self.file)
        while True:
            # Each block costs a few calls per column, so wide tables need larger chunks.
            size = min(4 * size, CHUNK_CHARACTERS * max(1, self.width // 1_000))
            chunk = "".join([*lookahead, self.file.read(size), next(lines, "")])
            if len(lookahead := list(islice(lines, MAX_FOOTER_LINES))) < MAX_FOOTER_LINES:
                break
            yield chunk, False
        lookahead = io.StringIO(chunk, newline="").readlines() + lookahead
        if len(lookahead) > MAX_FOOTER_LINES:
            yield "".join(lookahead[:-MAX_FOOTER_LINES]), False
        yield "".join(lookahead[-MAX_FOOTER_LINES:]), True


def _infer_dialect(separator: str, sample: list[str]) -> Dialect:
    dialect = Dialect(separator, separator == " ", any(f'{separator} "' in line for line in sample))
    if separator != "\t":
        return dialect
    # Consecutive tabs delimit an empty cell, unless merging them gives all rows the same width.
    shapes = {
        (len(row), non_empty_count)
        for row in dialect.parse_rows(dialect.normalize("".join(sample)))
        if (non_empty_count := sum(bool(cell.strip()) for cell in row)) > 1
    }
    is_ragged = len(shapes) > 1 and len({non_empty_count for _, non_empty_count in shapes}) == 1
    return dialect._replace(merge_separators=is_ragged)


def _infer_separator(lines: list[str], decimal: str | None) -> str:
    """Return the separator that puts the most digits into numeric cells. " " means whitespace.

    General-purpose sniffers maximize the cell count, so they split "1,5;2,5" at its commas.
    """
    # Truncating a long text would remove its closing quote and the cells after it.
    long_lines = [line for line in lines if len(line) > _MAX_SAMPLE_LINE_LENGTH]
    has_long_texts = 2 * sum(map(is_prose, long_lines)) > len(long_lines) and any(
        separator in lines[0] for separator in "\t;|,"
    )
    max_length = None if has_long_texts else _MAX_SAMPLE_LINE_LENGTH
    lines = [line[:max_length].strip(" \r\n") for line in lines if line.strip(" \t\r\n,;|")]
    if not lines:
        return ","
    numbers, units = zip(*map(split_quantity, lines), strict=True)
    if _is_one_column_with_decimal_commas(list(numbers), decimal):
        return ";"
    has_one_unit = len(set(units) - {""}) == 1 and 2 * units.count("") < len(units)
    if has_one_unit and not set(lines[0]) & set("\t;|,"):
        return "\t"  # One column of quantities, which the space in "5 kg" would split.
    is_truncated = max_length and any(len(line) > max_length // 2 for line in lines)
    scores, digit_counts = {}, {}
    # Ties go to the first, as text contains commas and spaces.
    for separator in "\t;|," if has_long_texts else "\t;|, ":
        dialect = Dialect(separator, separator == " ", space_before_quotes=True)
        rows = dialect.parse_rows(dialect.normalize("\n".join(lines)))
        if (width := mode(len(row) for row in reversed(rows))) > 1:
            full_rows = [row for row in rows if len(row) == width]
            counts = [
                sum(map(_count_numeric_characters, row))
                for row in (rows if is_truncated else full_rows)
            ]
            digit_counts[separator] = digits = sum(counts)
            # Spaces also occur inside cells, as in "Sample 12", so their score is discounted.
            weight, has_header = 0.6 if separator == " " else 1, digits > 0 and not counts[0]
            scores[separator] = digits > 0, has_header, weight * digits, len(full_rows) / len(rows)
    consistent = [separator for separator, score in scores.items() if score[-1] == 1]
    if consistent and " " not in consistent:
        scores.pop(" ", None)  # It would split "5 mm" and "1 Main Street".
    best = max(scores, key=scores.__getitem__, default=",")
    for other in ";|,\t" if best in ", " else "":  # The apparent header may be a title.
        if digit_counts.get(other, 0) > digit_counts.get(best, 0):
            raise InputError(
                f"The cells may be separated by {best!r} or {other!r}. Pass --separator."
            )
    return best


def _count_numeric_characters(cell: str) -> int:
    text = split_quantity(cell)[0].strip()
    return len(text) * (
        not text.endswith(",") and " " not in text and classify_cell(text) is CellType.NUMBER
    )


def _is_one_column_with_decimal_commas(lines: list[str], decimal: str | None) -> bool:
    """Return whether `lines` are one column with decimal commas, not two integer columns."""
    first, *other_lines = lines
    if not all(map(_DECIMAL_COMMA.fullmatch, other_lines)) or not any(
        "," in line for line in other_lines
    ):
        return False
    return decimal == "," if decimal else not {",", ";"} & set(first)
