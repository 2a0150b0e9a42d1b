"""Finds the columns of a fitted model among those of new rows."""

from collections import Counter

from partita.tables.cell_syntax import CellType, classify_cell, normalize_text
from partita.tables.column_names import NameIndex
from partita.tables.reader.configuration import ReaderConfig, ReaderOptions
from partita.tables.reader.number_parser import get_first_texts
from partita.tables.rows import RowStream
from partita_core.errors import InputError, format_names


def match_columns(
    rows: RowStream,
    expected_names: list[str],
    optional: set[str],
    config: ReaderConfig,
    options: ReaderOptions,
) -> dict[str, int]:
    """Return the index of each expected column: by name if possible, otherwise by position."""
    names = NameIndex(rows.names)
    matches = {name: j for name in expected_names if (j := names.find_index(name)) is not None}
    missing = [name for name in expected_names if name not in matches and name not in optional]
    if rows.has_header and not missing:
        # An absent optional column must not match a column that has another one's exact name.
        exact = {j for name, j in matches.items() if name == rows.names[j]}
        matches = {
            name: j
            for name, j in matches.items()
            if name not in optional or name == rows.names[j] or j not in exact
        }
        name_counts = Counter(map(normalize_text, rows.header))
        match_counts = Counter(matches.values())
        for expected_name, j in matches.items():
            if expected_name in optional:
                continue
            name = normalize_text(rows.header[j])
            if name and name_counts[name] > 1 and f"{name}_2" not in config.header:
                raise InputError(
                    f"The table has {name_counts[name]} columns called {name!r}. Rename one."
                )
            if match_counts[j] > 1 and expected_name != rows.names[j]:
                raise InputError(
                    f"The model requires the column {expected_name!r}, which the table lacks."
                )
        return matches
    if rows.has_header and config.has_header:
        raise InputError(
            f"The model requires the column{'s' * (len(missing) > 1)} "
            f"{format_names(map(repr, missing))}, but the table has only: "
            f"{format_names(rows.names, 30)}."
        )
    indices = _match_by_position(rows, expected_names, optional, config, options)
    if (rows.has_header or config.has_header) and len(rows.names) > 1:
        pairs = (f"{rows.names[j]} as {name}" for name, j in indices.items())
        rows.notes.append(f"Columns are matched by position: {format_names(pairs)}.")
    return indices


def _match_by_position(
    rows: RowStream,
    expected_names: list[str],
    optional: set[str],
    config: ReaderConfig,
    options: ReaderOptions,
) -> dict[str, int]:
    names, expected_count = NameIndex(rows.names), len(expected_names)
    label = [] if options.label is None else [names.resolve_index(options.label, "--label")]
    excluded = {*label, *names.resolve_indices(options.drop, "--drop")}
    candidates = names.resolve_indices(options.columns, "--columns") or range(len(rows.names))
    candidates = [j for j in candidates if j not in excluded]
    if len(candidates) == expected_count:
        return dict(zip(expected_names, candidates, strict=True))
    if len(candidates) == len(rows.names) == len(config.header):
        training_indices = {name: index for index, name in enumerate(config.header)}
        return {name: training_indices[name] for name in expected_names}
    cell_types = {
        j: Counter(map(classify_cell, get_first_texts(rows.first_block, j, 200)))
        for j in candidates
    }
    numeric = [
        j
        for j, n in cell_types.items()
        if j not in rows.nominal_columns and n[CellType.TEXT] <= n[CellType.NUMBER]
    ]
    if len(numeric) == expected_count == len(config.header):
        return dict(zip(expected_names, numeric, strict=True))
    required = [name for name in expected_names if name not in optional]
    if len(candidates) == len(required):
        return dict(zip(required, candidates, strict=True))
    raise InputError(
        f"The model takes {len(required)} columns ({format_names(required)}), "
        f"and the table has {len(candidates)} that cannot be matched by name. Add a header "
        "with those names, or select the columns in order with --columns or --drop."
    )
