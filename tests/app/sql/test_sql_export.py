"""The exported statement is run in SQLite, DuckDB and PostgreSQL, and compared with the model."""

import re
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlglot
from scipy.sparse import csr_array
from sklearn.datasets import make_blobs, make_moons

import partita
from partita.sql import surrogates
from partita.sql.features import ClippedNumber
from partita.sql.sample import SourceColumn
from partita.sql.statement import StatementBuilder, parse_table_name
from partita.tables.reader.number_parser import MissingMarkers
from partita_numerics.softmax_regression import iter_pruned_regressions

pytestmark = pytest.mark.filterwarnings("ignore::partita.ColumnWarning")


@pytest.fixture(autouse=True)
def reduce_training_rows(monkeypatch):
    monkeypatch.setattr(surrogates, "_TRAINING_ROWS", 6_000)
    monkeypatch.setattr(surrogates, "_VALIDATION_ROWS", 2_000)


def fit_model(X, k=3, **settings):
    return partita.NeuralClustering(k, random_state=0, **settings).fit(X)


def fit_groups(X, groups):
    """Return a model whose clusters are `groups`."""
    settings = {"random_state": 0, "scale": "standard"}
    return partita.NeuralClustering(len(set(groups)), **settings).fit(X, known_labels=groups)


def make_customers(row_count, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(3, size=row_count)
    plans = np.where(rng.random(row_count) < 0.8, groups, rng.integers(3, size=row_count))
    frame = pd.DataFrame(
        {
            "customer_id": np.arange(row_count) + 1000,
            "age": rng.normal(30 + 12 * groups, 5).astype(int),
            "spend": rng.lognormal(4 + np.array([0, 2, 1])[groups], 0.4),
            "plan": np.array(["Basic", "Plus", "Pro"])[plans],
            "is_member": rng.random(row_count) < 0.1 + 0.4 * groups,
        }
    )
    frame.loc[rng.random(row_count) < 0.04, "spend"] = np.nan
    frame.loc[rng.random(row_count) < 0.04, "plan"] = None
    return frame


@cache
def fit_customers():
    return fit_model(X := make_customers(600, 0)), X


def test_new_rows_keep_their_columns_and_get_the_models_clusters(database):
    (model, X), new = fit_customers(), make_customers(400, 1).assign(note="not in X")
    database.create_table(new)
    result = database.run_query(model.export_sql(X, dialect=database.dialect))
    assert list(result) == [*new, "cluster"]
    assert result["customer_id"].tolist() == new["customer_id"].tolist()
    assert np.mean(result["cluster"] == model.predict(new)) >= 0.97


def test_null_nan_and_unseen_values_get_the_models_clusters(database):
    (model, X), new = fit_customers(), make_customers(200, 2)
    new["age"] = new["age"].astype("Int64").mask(new.index % 4 == 0)
    new["spend"] = new["spend"].mask(new.index % 4 == 1)
    new["plan"] = new["plan"].mask(new.index % 4 == 2, "Enterprise").mask(new.index % 4 == 3)
    assert np.mean(database.label_rows(model, X, new) == model.predict(new)) >= 0.9


def test_extreme_numbers_do_not_overflow(database):
    (model, X), new = fit_customers(), make_customers(4, 3)
    new["age"], new["spend"] = [2**63 - 1, -(2**63), 0, 1], [9e307, -9e307, np.inf, -np.inf]
    assert set(database.label_rows(model, X, new)) <= {0, 1, 2}


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-12), (1.7e12, 1), (0, 1e30)])
def test_numbers_of_any_magnitude(database, offset, scale):
    X, _ = make_blobs(300, 4, centers=3, cluster_std=3, random_state=1)
    X = pd.DataFrame(X * scale + offset, columns=list("abcd"))
    model = fit_model(X, scale="standard")
    assert np.mean(database.label_rows(model, X, X) == model.labels_) >= 0.97


def test_nonconvex_clusters(database):
    X = pd.DataFrame(make_moons(600, noise=0.05, random_state=0)[0], columns=["a", "b"])
    model = fit_model(X[:400], 2, scale="none")
    assert np.mean(database.label_rows(model, X[:400], X[400:]) == model.predict(X[400:])) >= 0.99


def test_names_and_values_stay_text(database):
    texts = ["it's", "back\\slash'); DROP TABLE customers; --", 'École "*/ /*\nx']
    names = ["*/ a'b", "/* c\\", '"; --']
    groups = np.arange(120) % 3
    X = pd.DataFrame({'sé"lect */\n%s ?': np.array(texts)[groups], "x" * 63: groups // 2 + 0.5})
    model = fit_groups(X, np.array(names)[groups])
    schema = "main" if database.dialect != "postgres" else "public"
    database.create_table(X, f'{schema}."my ""order""; --.x"')
    statement = model.export_sql(
        X, table=f'{schema}."my ""order""; --.x"', dialect=database.dialect
    )
    assert database.run_query(statement)["cluster"].tolist() == model.labels_.tolist()


@pytest.mark.parametrize(
    ("training", "new"),
    [
        (["Gold", "Silver", "Été"], [" GOLD ", "silver", "ÉTÉ"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (pd.Categorical(["1", "01", "x"]), ["1.0", "01", "X"]),
        (pd.Categorical([1, 2, 30]), [1.0, 2.0, 30.0]),
        (pd.Categorical([True, False, None]), pd.array([True, False, None])),
        (["$1,200.50", "(35)", "$90,000"], ["$1,150", "(30.5)", "$91,000.25"]),
        (["5%", "50%", "95%"], ["4 %", "0.51", "96%"]),
        (["1.5", "20", "1e3"], [" 2", "n/a", "990"]),
    ],
    ids=["case", "genotypes", "codes", "integers", "booleans", "money", "percent", "text"],
)
def test_cells_are_read_as_the_reader_reads_them(database, training, new):
    X = pd.DataFrame({"value": pd.Series(training).repeat(20)})
    model, new = fit_groups(X, np.repeat(list("abc"), 20)), pd.DataFrame({"value": new})
    assert database.label_rows(model, X, new).tolist() == model.predict(new).tolist() == list("abc")


def test_rare_values_are_pooled_and_never_named(database):
    cities = ["Paris"] * 40 + [None, "N/A"] * 20 + [f"secret{i // 4}" for i in range(40)]
    X = pd.DataFrame({"city": cities})
    model = fit_groups(X, np.repeat(["known", "missing", "rare"], 40))
    new = pd.DataFrame({"city": ["paris", None, "", "NA", "Oslo"]})
    expected = ["known", "missing", "missing", "missing", "rare"]
    assert database.label_rows(model, X, new).tolist() == model.predict(new).tolist() == expected
    assert "secret" not in model.export_sql(X)


def test_a_category_with_few_rows_in_x_is_not_named():
    X = pd.DataFrame({"plan": np.repeat(["basic", "plus", "secret"], 30)})
    assert "secret" not in fit_model(X).export_sql(X[:64])


def test_no_constant_depends_on_an_extreme_row():
    model, X = fit_customers()
    X = X.assign(spend=X["spend"].mask(X.index < 4, 987_654_321))
    numbers = re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?![\w.])", model.export_sql(X))
    assert max(map(float, numbers)) < 1e5


def test_an_existing_cluster_column_is_renamed(database):
    model, X = fit_customers()
    X = X.assign(Cluster="old", x_age=0, parsed_age=0)
    database.create_table(X[:50])
    result = database.run_query(model.export_sql(X, dialect=database.dialect))
    assert list(result)[-4:] == ["previous_cluster", "x_age", "parsed_age", "cluster"]
    assert np.mean(result["cluster"] == model.labels_[:50]) >= 0.95


def test_wide_scores_many_clusters_and_ties(database):
    """The sums exceed SQLite's expression depth, and GREATEST its argument count of old."""
    width, k = 1_000, 130
    names, markers = [f"c{j}" for j in range(width)], MissingMarkers()
    sources = [SourceColumn(name, partita.Column(name), None, None, markers) for name in names]
    features = [ClippedNumber(j, 0, 9, 0) for j in range(width)]
    coefficients = np.zeros((width, k))
    coefficients[:, 7] = coefficients[0, 120] = coefficients[0, 121] = 1
    coefficients[0, 7] = -1
    scores = surrogates.LinearScores(np.arange(k), coefficients, np.zeros(k))
    builder = StatementBuilder(sources, features, range(k), database.dialect, names)
    query = builder.build_statement(scores, parse_table_name("customers"))
    rows = pd.DataFrame([[0] * width, [1] * width, [1] + [0] * (width - 1)], columns=names)
    database.create_table(rows)
    result = database.run_query(query.sql(database.dialect, identify=True))
    assert result["cluster"].tolist() == [0, 7, 120]


def test_clear_clusters_get_a_short_rule():
    X = pd.DataFrame({"age": np.r_[np.linspace(20, 30, 50), np.linspace(60, 70, 50)]})
    statement = fit_model(X, 2).export_sql(X)
    assert re.search(r'WHEN "x_age" (<=|>) [345]\d(\.\d+)? THEN [01] ELSE [01] END', statement)
    assert "agrees with the model on 100.0% of 25 rows that it was not fitted to" in statement


def test_the_order_of_rows_and_columns_does_not_matter():
    model, X = fit_customers()
    assert model.export_sql(X.sample(frac=1, random_state=1).iloc[:, ::-1]) == model.export_sql(X)


def test_low_agreement_is_stated_and_warned_about(monkeypatch):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2_000, 2)), columns=["a", "b"])
    model = fit_model(X[:200], 2)
    monkeypatch.setattr(type(model.model_), "predict", lambda _, X: (X[:, 0] * 1e6 % 2 > 1) * 1)
    with pytest.warns(partita.ClusteringWarning, match="approximates the model poorly"):
        statement = model.export_sql(X)
    assert 40 < float(re.search(r"on ([\d.]+)% of 500 rows", statement)[1]) < 60


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_arrays_and_other_architectures(convert):
    X, _ = make_blobs(200, 3, centers=3, random_state=2)
    model = fit_model(convert(X), objective="db", architecture="mlp", budget=50)
    with closing(sqlite3.connect(":memory:")) as connection:
        pd.DataFrame(X, columns=["x0", "x1", "x2"]).to_sql("customers", connection)
        result = pd.read_sql(model.export_sql(convert(X)), connection)
    assert np.mean(result["cluster"] == model.labels_) >= 0.98


def test_cyclic_and_geographic_columns(database):
    rng, groups = np.random.default_rng(0), np.arange(600) % 3
    X = pd.DataFrame(
        {
            "hour": rng.normal(8 * groups, 1.5) % 24,
            "latitude": rng.normal(20 * groups, 5),
            "longitude": rng.normal(120 * groups, 10) % 360 - 180,
        }
    )
    model = fit_model(X[:400], encoders={"hour": "cyclic(period=24)"})
    assert [column.encoder.name for column in model.model_.scaling.columns] == [
        "cyclic",
        "geographic",
    ]
    assert np.mean(database.label_rows(model, X[:400], X[400:]) == model.predict(X[400:])) >= 0.98


@pytest.mark.parametrize(
    ("encoder", "cells"),
    [
        ("tfidf", ["late parcel delivery", "wrong invoice amount"]),
        ("multilabel", ["a|b", "c|d"]),
        ("vector", [[0.5, 1], [9, 9.5]]),
        ("datetime", ["2020-01-01", "2024-06-01"]),
    ],
)
def test_a_column_that_sql_cannot_encode_is_named(encoder, cells):
    X = pd.DataFrame({"spend": np.arange(40) % 2 + np.linspace(0, 0.1, 40), "note": cells * 20})
    model = fit_model(X, 2, encoders={"note": encoder})
    with pytest.raises(partita.InputError, match=f"cannot encode the column 'note'.* {encoder}"):
        model.export_sql(X)


def test_several_scores_cover_a_cluster_of_two_regions():
    """The classes are opposite quadrants of rotated axes, which no additive score separates."""
    X = np.random.default_rng(0).normal(size=(3_000, 6))
    labels = (X[:, :3].sum(axis=1) * X[:, 3:].sum(axis=1) > 0).astype(int)
    classes, coefficients, intercepts = next(iter_pruned_regressions(X, labels, 3))
    assert np.mean(classes[(X @ coefficients + intercepts).argmax(axis=1)] == labels) > 0.98


def test_pruning_keeps_the_informative_features():
    X = np.random.default_rng(0).normal(size=(2_000, 10))
    fits = iter_pruned_regressions(X, (X[:, 3] > 2 * X[:, 7]).astype(int), 1)
    assert [3, 7] in [np.flatnonzero(weights.any(axis=1)).tolist() for _, weights, _ in fits]


def test_a_small_cluster_is_kept_or_its_omission_is_reported(database):
    X, groups = make_blobs([4_000, 4_000, 16], centers=[[0, 0], [20, 0], [10, 30]], random_state=0)
    X = pd.DataFrame(X, columns=["a", "b"])
    model = fit_groups(X, np.array(["left", "right", "vip"])[groups])
    assert set(database.label_rows(model, X, X[groups == 2])) == {"vip"}
    with pytest.warns(partita.ClusteringWarning, match="assigns no row to these clusters: 'vip'"):
        model.export_sql(X[groups < 2])


def test_one_cluster_is_a_constant(database):
    X = make_customers(40, 0)
    assert database.label_rows(fit_model(X, 1), X, X).tolist() == [0] * 40


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "redshift", "mysql", "tsql", "spark"])
def test_other_dialects_parse_as_one_select(dialect, caplog):
    model, X = fit_customers()
    (query,) = sqlglot.parse(model.export_sql(X, table="a.b.c", dialect=dialect), dialect)
    assert query.named_selects == ["*", "cluster"]
    assert not caplog.records  # SQLGlot logs what a dialect does not support.


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda X: X, {"dialect": "postgresql"}, "Did you mean postgres?"),
        (lambda X: X, {"table": "a..b"}, "must be TABLE, SCHEMA.TABLE"),
        (lambda X: X[:0], {}, "at least 20 rows, not 0"),
        (lambda X: X[:10], {}, "at least 20 rows, not 10"),
        (lambda X: X.drop(columns="age"), {}, "requires the column 'age'"),
        (lambda X: X.assign(age="old"), {}, "requires numbers in the column 'age'"),
        (lambda X: X.assign(age=pd.to_timedelta(X["age"])), {}, "cannot encode the column 'age'"),
    ],
)
def test_invalid_input(change, options, message):
    model, X = fit_customers()
    with pytest.raises(partita.InputError, match=re.escape(message)):
        model.export_sql(change(X), **options)


def test_the_command_reads_a_localized_file_with_a_missing_marker(command, database):
    X = make_customers(300, 0).fillna({"spend": -200})
    X.to_csv("data.csv", sep=";", decimal=",", index=False)
    command("fit", "data.csv", "-k", 3, "--na", -200, "--no-track", "--save", "model.partita")
    arguments = ["export", "model.partita", "data.csv", "--dialect", database.dialect]
    output = command(*arguments)
    assert re.search(r"agrees with the model on [\d.]+% of 75 rows", output.err)
    command(*arguments, "--out", "model.sql")
    assert Path("model.sql").read_text() == output.out
    expected = partita.load("model.partita").predict(X)
    for rows in (X, pd.read_csv("data.csv", sep=";", dtype=str)):
        database.create_table(rows)
        assert np.mean(database.run_query(output.out)["cluster"] == expected) >= 0.97
