"""Builds the SELECT statement of a surrogate as a SQLGlot expression tree.

Nested subqueries parse the cells, compute the features and, for linear scores, add them up.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched

import numpy as np
from sqlglot import Dialect, Dialects, exp

from partita.sql.cell_expressions import make_literal, match_category, parse_cells
from partita.sql.features import Feature, Indicator
from partita.sql.sample import SourceColumn
from partita.sql.surrogates import LinearScores, RuleList, Surrogate
from partita_core.errors import InputError, format_suggestion
from partita_core.model import ClusterId

_DIALECTS = sorted({dialect.value for dialect in Dialects} - {"", "dax", "prql", "solr", "tableau"})
# These drop the intermediate columns with `* EXCEPT`. The others get a correlated subquery.
_EXCEPT_DIALECTS = {"bigquery", "clickhouse", "databricks", "duckdb", "redshift", "snowflake"}
_GROUP_SIZE = 100  # SQLite limits the depth of an expression and the number of arguments.
_MAX_ALIAS_BYTES = 50  # PostgreSQL truncates a name at 63.

type Layer = dict[str, exp.Expr]
"""The columns that a subquery computes, by alias."""


def check_dialect(dialect: str) -> None:
    if dialect not in _DIALECTS:
        raise InputError(
            f"dialect={dialect!r} is unknown.{format_suggestion(str(dialect), _DIALECTS)} "
            f"Choose from: {', '.join(_DIALECTS)}."
        )


def parse_table_name(name: str) -> exp.Table:
    """Return the table "table", "schema.table" or "catalog.schema.table", with each part quoted."""
    parts = (
        next(csv.reader([name], delimiter="."))
        if isinstance(name, str) and name.isprintable()
        else []
    )
    if not 1 <= len(parts) <= 3 or not all(parts):
        raise InputError(
            f"table={name!r} must be TABLE, SCHEMA.TABLE or CATALOG.SCHEMA.TABLE. "
            "Put a part that contains a dot in double quotes."
        )
    table, schema, catalog = [*reversed(parts), None, None][:3]
    return exp.table_(str(table), schema, catalog, quoted=True)


@dataclass
class StatementBuilder:
    """Builds one statement."""

    sources: list[SourceColumn]
    features: list[Feature]
    cluster_ids: Sequence[ClusterId]
    dialect: str
    header: list[str]
    """The names of all columns of the table, which no alias may repeat."""
    _aliases: set[str] = field(default_factory=set)

    def build_statement(self, surrogate: Surrogate, table: exp.Table) -> exp.Select:
        """Return the statement that selects all columns of `table`, and `cluster`."""
        layers: dict[str, Layer] = {"parsed": {}, "features": {}}
        parsed, columns = {}, {}
        for j in sorted({self.features[index].column for index in surrogate.feature_indices}):
            source = self.sources[j]
            value = parse_cells(source, exp.column(source.name, "source"), self.dialect)
            parsed[j] = self._add_column(layers["parsed"], f"parsed_{source.column.name}", value)
        for index in surrogate.feature_indices:
            feature = self.features[index]
            suffix, value = self._build_feature(feature, parsed[feature.column])
            name = f"x_{self.sources[feature.column].column.name}{suffix}"
            columns[index] = self._add_column(layers["features"], name, value)
        if isinstance(surrogate, RuleList):
            cluster = self._build_rules(surrogate, columns)
        else:
            cluster = self._build_scores(surrogate, columns, layers.setdefault("scores", {}))
        return self._nest_layers(
            layers if columns else {}, cluster, exp.alias_(table, "source", table=True)
        )

    def _add_column(self, layer: Layer, name: str, value: exp.Expr) -> exp.Column:
        """Add `value` to `layer` under a unique alias made from `name`, and return its column."""
        slug = re.sub(r"[\W_]+", "_", name.lower()).strip("_").encode()[:_MAX_ALIAS_BYTES]
        alias = base = slug.decode(errors="ignore")
        self._aliases = self._aliases or set(map(str.lower, self.header))
        suffix = 1
        while alias in self._aliases:
            alias = f"{base}_{(suffix := suffix + 1)}"
        self._aliases.add(alias)
        layer[alias] = value
        return exp.column(alias)

    def _build_feature(self, feature: Feature, value: exp.Expr) -> tuple[str, exp.Expr]:
        """Return a suffix for the feature's alias, and its expression, which is never NULL."""
        source = self.sources[feature.column]
        if not isinstance(feature, Indicator):
            filled = exp.Coalesce(this=value.copy(), expressions=[make_literal(feature.fill)])
            raised = self._build_extremum(exp.Greatest, [filled, make_literal(feature.low)])
            suffix = f"_from_{feature.low:g}".replace("-", "minus_") if feature.is_knot else ""
            return suffix, self._build_extremum(exp.Least, [raised, make_literal(feature.high)])
        is_match: exp.Expr
        if feature.code is None:
            name, is_match = "missing", value.is_(exp.null())
        else:
            name = (source.column.categories or [])[feature.code]
            is_match = match_category(source, feature.code, value, self.dialect)
        return f"_is_{name}", _build_case([(is_match, make_literal(1))], make_literal(0))

    def _build_rules(self, rule_list: RuleList, columns: dict[int, exp.Column]) -> exp.Expr:
        branches = []
        for label, intervals in rule_list.rules:
            conditions: list[exp.Expr] = []
            for index, (low, high) in sorted(intervals.items()):
                if isinstance(self.features[index], Indicator):
                    conditions.append(columns[index].eq(int(low >= 0)))
                    continue
                conditions += [columns[index] > make_literal(low)] if low > -np.inf else []
                conditions += [columns[index] <= make_literal(high)] if high < np.inf else []
            branches.append((exp.and_(*conditions), self._get_id(label)))
        return _build_case(branches, self._get_id(rule_list.default))

    def _build_scores(
        self, scores: LinearScores, columns: dict[int, exp.Column], layer: Layer
    ) -> exp.Expr:
        """Add the scores to `layer`, and return the ID of the first cluster with the highest."""
        branches: list[tuple[exp.Expr, exp.Expr]] = []
        for label, coefficients, intercept in zip(
            scores.labels, scores.coefficients.T, scores.intercepts, strict=True
        ):
            terms = [(coefficients[j], column) for j, column in columns.items() if coefficients[j]]
            name = f"cluster_{self.cluster_ids[label]}_score"
            score = self._add_column(layer, name, self._build_sum(intercept, terms))
            branches.append((score, self._get_id(label)))
        case = _build_case(branches[:-1], branches[-1][1])
        case.set("this", self._build_extremum(exp.Greatest, [score for score, _ in branches]))
        return case

    def _build_sum(self, intercept: float, terms: list[tuple[float, exp.Column]]) -> exp.Expr:
        """Return the sum with one term on each line. SQLGlot would print it as a single line."""
        lines = [make_literal(intercept).sql(self.dialect)]
        for count, (coefficient, column) in enumerate(terms, 1):
            product = (make_literal(abs(coefficient)) * column).sql(self.dialect, identify=True)
            lines.append(f"{'-' if coefficient < 0 else '+'} {product}")
            if count % _GROUP_SIZE == 0:
                lines.append(") + (0")
        return exp.paren(exp.var("\n".join(lines)))

    def _build_extremum(self, function: type[exp.Func], values: Sequence[exp.Expr]) -> exp.Expr:
        """Return GREATEST or LEAST of non-null `values`, in the dialect's own handling of NULL."""
        if len(values) > _GROUP_SIZE:
            groups = batched(values, _GROUP_SIZE, strict=False)
            values = [self._build_extremum(function, group) for group in groups]
        first, *others = (value.copy() for value in values)
        ignore_nulls = bool(Dialect.get_or_raise(self.dialect).LEAST_GREATEST_IGNORES_NULLS)
        return (
            function(this=first, expressions=others, ignore_nulls=ignore_nulls) if others else first
        )

    def _get_id(self, label: int) -> exp.Expr:
        return make_literal(self.cluster_ids[label], self.dialect)

    def _nest_layers(
        self, layers: dict[str, Layer], cluster: exp.Expr, table: exp.Expr
    ) -> exp.Select:
        """Return the outer query. An existing column `cluster` becomes `previous_cluster`."""
        is_correlated = self.dialect not in _EXCEPT_DIALECTS
        inner: exp.Expr | None = None if is_correlated else table
        for name, layer in layers.items():
            query = exp.select(*([] if is_correlated else [exp.Star()]))
            query = query.select(*(value.as_(alias) for alias, value in layer.items()), copy=False)
            query = query.from_(inner, copy=False) if inner else query
            if self.dialect == "postgres":  # Otherwise the planner repeats each expression.
                query = query.offset(0, copy=False)
            inner = query.subquery(name, copy=False)
        aliases = [exp.column(alias) for layer in layers.values() for alias in layer]
        kept: list[exp.Expr] = [exp.Star(except_=[] if is_correlated else aliases)]
        if "cluster" in map(str.lower, self.header):
            renamed: Layer = {}
            kept = [exp.column(name) for name in self.header]
            for j, name in enumerate(self.header):
                if name.lower() == "cluster":
                    kept[j] = kept[j].as_(
                        self._add_column(renamed, "previous_cluster", kept[j]).name
                    )
        if is_correlated and inner:
            cluster = exp.select(cluster, copy=False).from_(inner, copy=False).subquery(copy=False)
        query = exp.select(*kept, cluster.as_("cluster", copy=False), copy=False)
        return query.from_(table if is_correlated or not inner else inner, copy=False)


def _build_case(branches: Sequence[tuple[exp.Expr, exp.Expr]], default: exp.Expr) -> exp.Expr:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(ifs=ifs, default=default) if ifs else default
