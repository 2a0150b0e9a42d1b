"""The schema that the files of one table share. An error names two files that contradict it."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from partita.tables.cell_syntax import CellType, classify_cell
from partita.tables.column_names import NameIndex
from partita.tables.reader.configuration import ReaderOptions
from partita.tables.reader.file_formats import open_rows
from partita.tables.reader.number_parser import MissingMarkers, get_first_texts
from partita.tables.reader.typed_sources import get_value_type, promote_types
from partita.tables.rows import RowStream
from partita_core.errors import InputError, format_names

_INSPECTED_CELLS = 40
_MAX_CODES = 12  # So few distinct numbers can be categories, as in 0, 1, 2 and "3 or more".
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # pandas omits it if it is a range.
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)


class FileSchema(NamedTuple):
    """What the beginning of one file shows. Its partition keys are its last columns."""

    options: ReaderOptions
    metadata: RowStream
    """The file's stream, without blocks."""
    types: dict[str, pa.DataType]
    contents: dict[str, str]
    """For a text file: "numbers" or "text", for each column whose first cells have only those."""


def inspect_file(options: ReaderOptions, expected_names: Collection[str]) -> FileSchema:
    """Read the first block of the file `options.path`."""
    rows = open_rows(options, expected_names)
    if rows.matrix:
        raise InputError(
            f"{options.path} is an .h5ad file, which cannot be part of a directory or a pattern, "
            "or be labeled with --scheduler or into a directory. Pass one such file at a time."
        )
    block, contents = next(rows.blocks), {}
    rows.blocks.close()  # type: ignore[attr-defined]
    markers = MissingMarkers(options.na).user_categories
    for j, name in enumerate([] if rows.is_locale_independent else rows.names):
        cells = set(get_first_texts(block, j, _INSPECTED_CELLS)) - markers
        cell_types = set(map(classify_cell, cells)) - {CellType.EMPTY, CellType.MISSING}
        if cell_types == {CellType.TEXT} and len(cells) > 1:  # One text can be a placeholder.
            contents[name] = "text"
        elif cell_types == {CellType.NUMBER} and len(cells) > _MAX_CODES:
            contents[name] = "numbers"
    types = {name: cells.type for name, cells in zip(rows.names, block.columns, strict=True)}
    return FileSchema(options, replace(rows, blocks=iter(()), reopen=None), types, contents)


def unify_schemas(
    files: list[FileSchema],
    partitions: list[dict[str, str | None]],
    expected_names: Collection[str],
) -> pa.Schema:
    """Return the first file's columns and its partition keys, with types that fit every file."""
    first = files[0]
    expected = _list_columns(first, partitions[0])
    for file, partition in zip(files, partitions, strict=True):
        if file.metadata.is_locale_independent != first.metadata.is_locale_independent:
            raise _create_error(first, file, "one has typed columns, and the other text")
        actual = _list_columns(file, partition)
        extras = {"first": expected - actual, "second": actual - expected}
        differences = [
            f"only the {ordinal} has {format_names(map(repr, sorted(names)))}"
            for ordinal, names in extras.items()
            if names
        ]
        if differences:
            raise _create_error(first, file, ", and ".join(differences))
    _check_contents(files, expected_names)
    fields = []
    for name in first.types | partitions[0]:
        if sources := [file for file in files if name in file.types]:
            fields.append((name, _unify_types(name, sources)))
        else:
            values = {partition[name] for partition in partitions}
            is_integer = all(value is None or _INTEGER.fullmatch(value) for value in values)
            is_typed = is_integer and first.metadata.is_locale_independent
            fields.append((name, pa.int64() if is_typed else pa.string()))
    return pa.schema(fields)


def _list_columns(file: FileSchema, partition: dict[str, str | None]) -> set[str]:
    return {name for name in [*file.types, *partition] if not _UNNAMED_INDEX.fullmatch(name)}


def _check_contents(files: list[FileSchema], expected_names: Collection[str]) -> None:
    """Raise InputError if a possible feature has numbers in one text file, and text in another."""
    options, names = files[0].options, files[0].metadata.names
    others = [*options.drop, *options.categorical, *filter(None, [options.label])]
    selected, index = expected_names or options.columns, NameIndex(names)
    for j, name in enumerate(names):
        examples = {file.contents[name]: file for file in files[::-1] if name in file.contents}
        is_relevant = len(examples) > 1 and not any(_refers_to(index, item, j) for item in others)
        if is_relevant and (not selected or any(_refers_to(index, item, j) for item in selected)):
            detail = f"the column {name!r} has numbers in the first, and text in the second"
            advice = " Correct it, or pass --drop, --na or --categorical."
            raise _create_error(examples["numbers"], examples["text"], detail, advice)


def _refers_to(names: NameIndex, reference: str | int, index: int) -> bool:
    try:
        return index in names.resolve_indices([reference], "")
    except InputError:  # It may be a partition key. Otherwise, the reader reports it.
        return False


def _unify_types(name: str, files: list[FileSchema]) -> pa.DataType:
    """Return the narrowest type for the values of the column `name` in all `files`."""
    if len({file.types[name] for file in files}) == 1:
        return files[0].types[name]
    files = [file for file in files if _has_values(file, name)] or files[:1]
    common_type = get_value_type(files[0].types[name])
    for file in files:
        try:
            common_type = promote_types(common_type, get_value_type(file.types[name]))
        except pa.ArrowException:
            types = f"{files[0].types[name]} in the first, and {file.types[name]} in the second"
            raise _create_error(files[0], file, f"the column {name!r} is {types}") from None
    if any(pa.types.is_dictionary(file.types[name]) for file in files):
        return pa.dictionary(pa.int32(), common_type)
    return common_type


def _has_values(file: FileSchema, name: str) -> bool:
    index = file.metadata.names.index(name)
    columns = (block.columns[index] for block in open_rows(file.options).blocks)
    return any(not cells.is_null(nan_is_null=True).to_numpy(False).all() for cells in columns)


def _create_error(
    first: FileSchema, second: FileSchema, detail: str, advice: str = ""
) -> InputError:
    paths = f"{first.options.path} and {second.options.path}"
    return InputError(f"{paths} have different schemas: {detail}.{advice}")
