"""Weka's ARFF, dense or sparse.

SciPy's reader supports neither string attributes nor sparse rows, and discards the original text.
"""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from partita.tables.reader.body import assemble_rows
from partita.tables.reader.delimited import iter_lines
from partita.tables.reader.layout import Layout, Line
from partita.tables.rows import RowStream
from partita_core.errors import InputError
from partita_core.limits import MAX_COLUMNS, require_within

SIGNATURE = re.compile(r"(?:\s*+%.*+)*+\s*+@relation\b", re.IGNORECASE)

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"(?:^|,)\s*({_QUOTED}|[^,]*)")
_SPARSE_VALUE = re.compile(rf"(\d+)\s+({_QUOTED}|[^,]*)")
# A quote opens only at the start of a value. Outside quotes, % begins a comment.
_COMMENT = re.compile(rf"((?<![^\s,{{])(?:{_QUOTED}))|%.*")
_WEIGHT = re.compile(r"(?<=[\s,}])\{\s*([\d.]+(?:[eE][+-]?\d+)?)\s*\}$")


class _Attribute(NamedTuple):
    name: str
    is_numeric: bool
    default_value: str
    """The value of the attribute in a sparse row that omits it."""


def read_arff(file: IO[str]) -> RowStream:
    lines = _iter_statements(file)
    attributes: list[_Attribute] = []
    for line_number, line in lines:
        if line.lower().startswith("@data"):
            break
        if match := _ATTRIBUTE.match(line):
            attributes.append(_parse_attribute(_unquote(match[1]), match[2]))
            require_within(MAX_COLUMNS, len(attributes), "columns")
        elif not line.lower().startswith(("@relation", "@input", "@output")):
            raise InputError(f"Line {line_number} is neither an @attribute nor @data.")
    if not attributes:
        raise InputError("The ARFF file declares no attributes.")
    layout = Layout([attribute.name for attribute in attributes], len(attributes), [], [], [])
    rows = assemble_rows(_parse_rows(lines, attributes, layout.notes), layout, footer=0)
    rows.nominal_columns = {j for j, attribute in enumerate(attributes) if not attribute.is_numeric}
    rows.is_locale_independent = True
    return rows


def _iter_statements(file: IO[str]) -> Iterator[tuple[int, str]]:
    for line_number, line in enumerate(iter_lines(file), 1):
        if text := (_COMMENT.sub(r"\1", line) if "%" in line else line).strip():
            yield line_number, text


def _parse_rows(
    lines: Iterator[tuple[int, str]], attributes: list[_Attribute], notes: list[str]
) -> Iterator[Line]:
    weighted_row_count = 0
    for line_number, line in lines:
        if line.endswith("}") and (weight := _WEIGHT.search(line)):
            line = line[: weight.start()].rstrip().removesuffix(",")
            weighted_row_count += float(weight[1]) != 1
        yield Line(line_number, _parse_cells(line, attributes, line_number))
    if weighted_row_count:
        notes.append(f"Rows whose instance weight is ignored: {weighted_row_count:,}.")


def _parse_attribute(name: str, declared_type: str) -> _Attribute:
    if declared_type.startswith("{"):
        return _Attribute(name, False, _unquote(_VALUE.findall(declared_type.strip("{} "))[0]))
    if declared_type.lower().startswith("relational"):
        raise InputError(
            f"The attribute {name} has the unsupported type relational. Flatten it first."
        )
    return _Attribute(name, declared_type.lower().startswith(("numeric", "real", "integer")), "0")


def _parse_cells(line: str, attributes: list[_Attribute], line_number: int) -> list[str]:
    if line.startswith("{"):
        cells = [attribute.default_value for attribute in attributes]
        for index, value in _SPARSE_VALUE.findall(line[1:].rpartition("}")[0]):
            if int(index) >= len(cells):
                raise InputError(
                    f"Line {line_number} sets attribute {index}, which is not declared."
                )
            cells[int(index)] = _unquote(value)
        return cells
    cells = [_unquote(value) for value in _VALUE.findall(line)]
    if len(cells) == 1 < len(attributes):
        cells = [_unquote(value) for value in re.findall(rf"{_QUOTED}|\S+", line)]
    if len(cells) != len(attributes):
        raise InputError(
            f"Line {line_number} has {len(cells)} values for {len(attributes)} attributes."
        )
    return cells


def _unquote(value: str) -> str:
    value = value.strip()
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if re.fullmatch(_QUOTED, value) else value
