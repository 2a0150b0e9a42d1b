"""Exports a model as SQL, and measures the statement by running it on held-out rows."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sqlglot import exp

from partita.sql.features import Feature, list_features
from partita.sql.sample import SourceColumn, predict_values, sample_columns
from partita.sql.statement import StatementBuilder, check_dialect, parse_table_name
from partita.sql.surrogates import RuleList, Surrogate, fit_surrogate
from partita.tables.reader.configuration import ReaderOptions
from partita.tables.reader.number_parser import cast_to_strings, is_numeric
from partita.tables.rows import RowStream
from partita_core.errors import format_names
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_core.model import FittedModel
from partita_numerics.arrays import Ints
from partita_numerics.threads import limit_library_threads

_HOLDOUT_FRACTION = 0.25
_MIN_AGREEMENT, _MIN_CLUSTER_AGREEMENT = 0.9, 0.5


class SqlExport(NamedTuple):
    statement: str
    summary: str
    """The sentences on the agreement with the model, which the statement's comment also has."""
    warning: str | None


def export_statement(
    model: FittedModel, rows: RowStream, options: ReaderOptions, table: str, dialect: str
) -> SqlExport:
    """Return the statement that imitates `model` on rows such as `rows`."""
    check_dialect(dialect)
    table_name = parse_table_name(table)
    sources, labels = sample_columns(rows, model, options)
    values = np.column_stack([source.values for source in sources])
    holdout_count = round(len(values) * _HOLDOUT_FRACTION)
    expected = labels[:holdout_count]
    features = list_features(sources, values := values[holdout_count:])
    with limit_library_threads(for_training=False):
        surrogate = fit_surrogate(partial(predict_values, model, sources), values, features)
    ids = model.cluster_ids.tolist()
    actual = _run_in_sqlite(surrogate, sources, features, len(ids), holdout_count)
    summary, is_low = _describe_agreement(actual == expected, expected, ids)
    if omitted := [repr(ids[label]) for label in range(len(ids)) if label not in surrogate.labels]:
        summary.append(f"It assigns no row to these clusters: {format_names(omitted)}.")
    builder = StatementBuilder(sources, features, ids, dialect, rows.header)
    query = builder.build_statement(surrogate, table_name)
    method = "the rule that it matches" if isinstance(surrogate, RuleList) else "its highest score"
    comment = f"An approximation of a Partita model: each row gets the cluster of {method}."
    query.add_comments(["\n   ".join([comment, *summary])])
    advice = "Where the exact clusters matter, use the model's own predictions."
    warning = " ".join(["The SQL approximates the model poorly.", *summary, advice])
    is_low |= bool(omitted)
    return SqlExport(_render_query(query, dialect), " ".join(summary), warning if is_low else None)


def _render_query(query: exp.Select, dialect: str) -> str:
    return query.sql(dialect, copy=False, pretty=True, identify=True, max_text_width=130)


def _run_in_sqlite(
    surrogate: Surrogate,
    sources: list[SourceColumn],
    features: list[Feature],
    label_count: int,
    row_count: int,
) -> Ints:
    """Return the statement's labels for the unparsed cells of the first `row_count` rows."""
    names = [f"c{j}" for j in range(len(sources))]
    renamed = [replace(source, name=name) for source, name in zip(sources, names, strict=True)]
    builder = StatementBuilder(renamed, features, range(label_count), "sqlite", names)
    query = _render_query(builder.build_statement(surrogate, exp.table_("sample")), "sqlite")
    columns = [_list_cells(source, row_count) for source in sources]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE sample ({', '.join(names)})")
        placeholders = ", ".join("?" * len(names))
        database.executemany(
            f"INSERT INTO sample VALUES ({placeholders})", zip(*columns, strict=True)
        )
        return np.array([row[-1] for row in database.execute(query)])


def _list_cells(source: SourceColumn, row_count: int) -> Any:
    cells = source.cells[:row_count]
    if source.column.categories is None and is_numeric(cells):
        return cells.cast(pa.float64(), safe=False).to_pylist()
    return cast_to_strings(cells).to_pylist()


def _describe_agreement(is_equal: Any, labels: Ints, ids: list[Any]) -> tuple[list[str], bool]:
    """Return a sentence on all rows and one on the worst cluster, and whether either is low."""
    sentences = [
        f"It agrees with the model on {_format_fraction(is_equal.mean())} of "
        f"{len(labels):,} rows that it was not fitted to."
    ]
    sizes = np.bincount(labels)
    agreements = np.where(
        sizes < MIN_ANONYMOUS_ROWS, 1, np.bincount(labels, is_equal) / sizes.clip(1)
    )
    if agreements[worst := agreements.argmin()] < 1:
        sentences.append(
            f"The lowest agreement is in cluster {ids[worst]!r}: "
            f"{_format_fraction(agreements[worst])} of {sizes[worst]:,} rows."
        )
    return sentences, is_equal.mean() < _MIN_AGREEMENT or agreements[worst] < _MIN_CLUSTER_AGREEMENT


def _format_fraction(fraction: float) -> str:
    """Format `fraction` as a percentage, without rounding up to 100%."""
    return f"{fraction if fraction == 1 else min(fraction, 0.999):.1%}"
