"""Anomaly scores and drift detection."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles

import partita
from support.paths import FIXTURES


def make_customers(rows, seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(0, 2, rows)
    return pd.DataFrame(
        {
            "age": np.round(30 + 25 * group + rng.normal(0, 5, rows)),
            "spend": rng.lognormal(4 + 2 * group, 0.6),
            "plan": np.where(rng.random(rows) < 0.2 + 0.6 * group, "gold", "basic"),
            "visits": rng.poisson(0.3, rows),
            "unrelated": rng.normal(size=rows),
        }
    )


@pytest.fixture(scope="module")
def model():
    return partita.NeuralClustering(2, random_state=0).fit(make_customers(1_500, 0))


def get_drift_warning(model, frame):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(frame, details=True)
    return "".join(
        str(warning.message) for warning in caught if warning.category is partita.DriftWarning
    )


def test_about_one_percent_of_new_rows_are_anomalous(model):
    assert 0.003 < np.mean(model.score_samples(make_customers(5_000, 1)) < -1) < 0.03


@pytest.mark.parametrize(
    "values", [{"age": 500, "spend": -1e9}, {"age": 500}, {"unrelated": 40}, {"spend": 1e300}]
)
def test_an_outlying_value_is_flagged_even_if_the_scaler_ignores_it(model, values):
    rows = make_customers(200, 1)
    assert model.score_samples(rows[:1].assign(**values))[0] < 2 * model.score_samples(rows).min()


def test_a_row_between_clusters_is_anomalous_although_each_value_is_in_range():
    X = make_circles(600, factor=0.7, noise=0.02, random_state=0)[0]
    assert partita.NeuralClustering(2, random_state=0).fit(X).score_samples([[0, 0]])[0] < -2


def test_details_of_a_loaded_model_match_the_other_prediction_methods(model):
    rows = make_customers(50, 2).set_axis(range(100, 150))
    model.save("model.partita")
    details = partita.load("model.partita").predict(rows, details=True)
    assert details.index.equals(rows.index)
    assert np.array_equal(details.cluster, model.predict(rows))
    assert np.allclose(details.confidence, model.predict_proba(rows).max(axis=1))
    assert np.allclose(details.strangeness, -model.score_samples(rows))


@pytest.mark.parametrize("rows", [1, 5, 30, 300, 50_000])
def test_rows_from_the_same_source_have_not_drifted(model, rows):
    assert [get_drift_warning(model, make_customers(rows, seed)) for seed in range(1, 6)] == [
        ""
    ] * 5


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"spend": lambda frame: frame.spend * 100}, "in spend (higher)"),
        ({"age": lambda frame: frame.age - 12}, "in age (lower)"),
        (
            {"age": lambda frame: frame.age.where(frame.index % 2 == 0)},
            "in age (more often missing)",
        ),
        ({"plan": "gold"}, "in plan (different proportions)"),
        ({"plan": "platinum"}, "in plan (more often missing or new)"),
        ({"unrelated": lambda frame: frame.unrelated * 4}, "in unrelated (different spread)"),
    ],
)
def test_drift_names_the_column_and_the_change(model, change, finding):
    warning = get_drift_warning(model, make_customers(400, 1).assign(**change))
    assert f"data: {finding}." in warning.replace(";", ".")


def test_no_stored_center_equals_a_row():
    X = np.vstack([np.random.default_rng(0).normal(size=(60, 3)), *[[40, 40, 40]] * 9])
    fitted = partita.NeuralClustering(2, scale="none", random_state=0).fit(X).model_
    differences = fitted.reference["centres"][:, None] - fitted.centering(X)
    assert np.abs(differences).max(axis=2).min() > 1e-3


def test_the_command_writes_details_in_the_input_format_and_reports_drift(model, command):
    model.save("model.partita")
    rows = make_customers(300, 1).assign(confidence="high")
    rows.to_csv("same.csv", sep=";", decimal=",", index=False)
    notes = command("predict", "model.partita", "same.csv", "--details", "--out", "out.csv").err
    assert "drifted" not in notes and "'confidence_2'" in notes
    written, expected = (
        pd.read_csv("out.csv", sep=";", decimal=","),
        model.predict(rows, details=True),
    )
    assert np.allclose(written[["cluster", "confidence_2", "strangeness"]], expected, atol=6e-4)
    make_customers(40_000, 1).assign(spend=lambda frame: frame.spend * 100).to_csv(
        "cents.csv", index=False
    )
    result = command("predict", "model.partita", "cents.csv")
    assert "drifted from the training data: in spend (higher)" in result.err
    assert result.out.partition("\n")[0].endswith("unrelated,cluster")


def test_a_model_without_a_reference_predicts_but_rejects_details(command):
    version_1_path = FIXTURES / "version_1_mlp.partita"
    Path("new.csv").write_text("age,income,plan\n30,2.5,basic\n")
    assert "Labeled 1 rows" in command("predict", version_1_path, "new.csv").err
    assert (
        "Fit it again" in command("predict", version_1_path, "new.csv", "--details", status=2).err
    )
