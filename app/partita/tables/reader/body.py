"""Batches the data lines into blocks, removing blank lines, subtotals and the footer."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partita.tables.cell_syntax import CellType, classify_cell, is_censored
from partita.tables.column_names import get_default_name
from partita.tables.reader.layout import Layout, Line, is_blank
from partita.tables.reader.subtotals import drop_labeled_subtotals
from partita.tables.reader.unlabeled_subtotals import drop_unlabeled_subtotals
from partita.tables.rows import Block, RowStream, SheetCell
from partita.tables.units import split_quantity
from partita_core.errors import InputError, format_names

MAX_FOOTER_LINES = 100

_BLOCK_CELLS = 200_000
_TOTAL = re.compile(
    r"((grand )?totals?|sum|summe|gesamt(summe)?|totaal|totale|итого|合计|合計)\s*:?", re.IGNORECASE
)
_FOOTNOTE = re.compile(r"```|#+(?:$| )|\*|(?:sources?|notes?)\s*:", re.IGNORECASE)


def assemble_rows(
    remaining: Iterable[Line | Block],
    layout: Layout,
    footer: int | None,
    *,
    merge_separators: bool = False,
) -> RowStream:
    """Return a stream of `layout.data` followed by `remaining`.

    The last `MAX_FOOTER_LINES` rows of `remaining` must be `Line`s, not `Block`s.
    """
    blocks = _drop_footer(chain(layout.data, remaining), layout, footer, merge_separators)
    if footer != 0:
        blocks = drop_labeled_subtotals(_drop_repeated_headers(blocks, layout), layout)
        blocks = drop_unlabeled_subtotals(blocks, layout)
    header = layout.header or list(map(get_default_name, range(layout.width)))
    non_empty = (block for block in blocks if block.n_rows)
    rows = RowStream(header, non_empty, layout.notes, has_header=layout.header is not None)
    if texts := layout.placeholder_candidates:
        rows.placeholder_candidates = dict.fromkeys(layout.numeric_columns, texts)
    return rows


def _drop_repeated_headers(blocks: Iterator[Block], layout: Layout) -> Iterator[Block]:
    """Remove rows that equal the header, as in concatenated files and paginated reports.

    This applies only if the numeric columns have text names, so that such a row cannot be data.
    """
    header, repeat_count = layout.header or [], 0
    name_types = {classify_cell(header[j]) for j in layout.numeric_columns if j < len(header)}
    for block in blocks:
        is_text = all(cells.type == pa.string() for cells in block.columns)
        is_header = np.full(
            block.n_rows, is_text and name_types - {CellType.EMPTY} == {CellType.TEXT}
        )
        for name, cells in zip(header, block.columns, strict=False):
            if is_header.any():  # Each concatenated file may begin with a byte-order mark.
                is_header &= np.asarray(pc.is_in(cells, pa.array([str(name), f"\ufeff{name}"])))
        repeat_count += int(is_header.sum())
        yield block.drop_rows(is_header) if is_header.any() else block
    if repeat_count:
        layout.notes.append(f"Rows skipped because they repeat the header: {repeat_count:,}.")


def _drop_footer(
    items: Iterable[Line | Block], layout: Layout, footer: int | None, merge_separators: bool
) -> Iterator[Block]:
    irregular_lines: dict[str, tuple[int, int]] = {}
    """The count and the first line number for each type of irregular line."""

    def create_blocks(lines: list[Line]) -> Iterator[Block]:
        if rows := [
            cells
            for line in lines
            if (cells := _fit_to_width(line, layout.width, merge_separators, irregular_lines))
        ]:
            columns = list(zip(*rows, strict=True))
            is_from_sheet = any(isinstance(cell, SheetCell) for cell in rows[0])
            arrays = [pa.array(column, pa.string()) for column in columns]
            yield Block(arrays, columns if is_from_sheet else None)

    rows_per_block = max(_BLOCK_CELLS // layout.width, 200)
    pending: list[Line] = []
    for item in items:
        if isinstance(item, Block):
            yield from create_blocks(pending)
            pending = []
            yield item
        elif not is_blank(item.cells):
            pending.append(item)
            if len(pending) == rows_per_block + MAX_FOOTER_LINES:
                yield from create_blocks(pending[:rows_per_block])
                del pending[:rows_per_block]
    end = max(len(pending) - (footer or 0), 0)
    while footer is None and end > 1 and _is_footer(pending[end - 1], pending[end - 2], layout):
        end -= 1
    yield from create_blocks(pending[:end])
    layout.notes += [
        f"{description}: {count:,}, the first on line {line_number}."
        for description, (count, line_number) in irregular_lines.items()
    ]
    if footer is None and (footer_lines := pending[end:]):
        line_numbers = format_names(line.number for line in footer_lines)
        layout.notes.append(
            f"Skipped as totals or footnotes: line {line_numbers} "
            f"({_get_first_text(footer_lines[0])[:40]!r}). If that is data, pass --footer 0."
        )


def _fit_to_width(
    line: Line, width: int, merge_separators: bool, irregular_lines: dict[str, tuple[int, int]]
) -> list[str]:
    """Return the cells of `line`, padded or trimmed to `width`, or [] for a comment line."""
    cells = line.cells
    if len(cells) == width:
        return cells
    if re.match("#+(?:$| )", cells[0]):
        description, cells = "Comments skipped between the rows", []
    elif len(cells) < width and not merge_separators:
        description = f"Rows with fewer than {width} cells, padded with missing values"
        cells = cells + [""] * (width - len(cells))
    elif len(cells) > width and is_blank(cells[width:]):
        return cells[:width]
    else:
        hint = (
            "Mark missing cells with NA"
            if len(cells) < width
            else "Quote text that contains the separator"
        )
        raise InputError(
            f"Line {line.number} has {len(cells)} cells, but the table has {width} columns. "
            f"{hint}, or check --separator, --skip and --footer."
        )
    count, first_line_number = irregular_lines.get(description, (0, line.number))
    irregular_lines[description] = count + 1, first_line_number
    return cells


def _get_first_text(line: Line) -> str:
    return next((cell.strip() for cell in line.cells if cell.strip()), "")


def _is_footer(line: Line, previous_line: Line, layout: Layout) -> bool:
    text = _get_first_text(line)
    if _TOTAL.fullmatch(text):  # A label that also occurs in data rows is a category.
        other_lines = (
            other for other in [*layout.data, previous_line] if other.number != line.number
        )
        return all(_get_first_text(other) != text for other in other_lines)
    non_empty = [index for index, cell in enumerate(line.cells) if cell.strip()]
    if _FOOTNOTE.match(text):
        return len(non_empty) == 1 or len(line.cells) != layout.width
    if any(
        classify_cell(split_quantity(cell)[0]) in (CellType.NUMBER, CellType.MISSING)
        or is_censored(cell)
        for cell in line.cells
    ):
        return False
    if len(line.cells) != layout.width:
        return bool(layout.numeric_columns)
    if len(non_empty) != 1 or layout.width == 1:
        return False
    return line.number > previous_line.number + 1 or non_empty[0] in layout.numeric_columns
