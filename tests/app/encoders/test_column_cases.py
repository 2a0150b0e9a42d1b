"""Whole fits on tables with units, tags, locations, dates and hours, and their explanations."""

import numpy as np
import pandas as pd
import pytest

import partita
from support import column_cases
from support.nuisances import is_recovered

RNG = np.random.default_rng(0)
TRUTH = np.repeat([0, 1, 2], 60)


def fit_table(table, k=3):
    encoders = column_cases.get_encoders(table)
    return partita.NeuralClustering(k, encoders=encoders, random_state=0).fit(table)


def explain_first_group(columns):
    table = pd.DataFrame(columns)
    model = fit_table(table)
    assert is_recovered(TRUTH, model.labels_)
    explanation = model.explain(table, resamples=0)
    cluster = explanation.clusters[model.labels_[0]]
    return cluster, explanation.format_medians()[cluster.cluster]


def spread_groups(centers, half_width):
    return np.take(centers, TRUTH) + np.tile(np.linspace(-half_width, half_width, 60), 3)


@pytest.mark.parametrize("generator", column_cases.GENERATORS)
def test_clusters_are_found_and_predicted_by_the_saved_model(generator):
    table, truth = generator(np.random.default_rng(3))
    model = fit_table(table, "auto")
    assert is_recovered(truth, model.labels_)
    model.save("model.npz")
    assert partita.load("model.npz").predict(table[:50]).tolist() == model.labels_[:50].tolist()


def test_an_hour_range_spans_midnight():
    cluster, medians = explain_first_group({"hour": spread_groups([0.5, 8, 16], 2) % 24})
    assert str(cluster.traits[0]) == "hour mostly 22.8 to 2.2"
    assert str(cluster.rule) == "(hour > 20 or hour <= 4)"
    assert (cluster.rule.precision, cluster.rule.recall, medians["hour"]) == (1, 1, "0.5")


def test_a_location_spans_the_antimeridian():
    longitudes = (spread_groups([180.5, 166, 195], 2) + 180) % 360 - 180
    cluster, medians = explain_first_group({"lat": RNG.uniform(-18, -16, 180), "lon": longitudes})
    assert str(cluster.traits[0]) == "lon mostly 178.8 to -177.8"
    assert str(cluster.rule) == "(lon > 170 or lon <= -170)"
    assert float(medians["lon"]) == pytest.approx(-179.5, abs=0.5)


def test_a_date_range_despite_a_placeholder_date():
    days = spread_groups([14, 104, 194], 10).round()
    days[-1] = -45_000
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    cluster, medians = explain_first_group({"time": dates.strftime("%d/%m/%Y")})
    assert str(cluster.traits[0]) == "time mostly 2024-01-07 to 2024-01-23"
    assert str(cluster.rule) == "time <= 2024-02-01"
    assert medians["time"] == "2024-01-15"


@pytest.mark.parametrize("pool_size", [3, 50])  # The second is compressed beside another column.
def test_tags_are_named(pool_size):
    genres = np.take(["rock", "jazz", "folk"], TRUTH)
    tags = [
        "|".join([genre, *(f"{genre}{j}" for j in RNG.integers(pool_size, size=8))])
        for genre in genres
    ]
    cluster, _ = explain_first_group({"tags": tags, "minutes": RNG.normal(90, 9, 180)})
    assert str(cluster.traits[0]) == "tags=rock (100% vs 0%)"
    assert str(cluster.rule) == "tags includes rock"


def test_prediction_reports_missing_unknown_and_invalid_cells():
    tags = np.take(["a|b", "c|d", "e|f"], TRUTH)
    latitudes, longitudes = spread_groups([10, 20, 30], 1), RNG.normal(5, 0.5, 180)
    table = pd.DataFrame({"tags": tags, "lat": latitudes, "lon": longitudes})
    model = fit_table(table)
    new = table[::60].assign(tags=["new", None, "e|new"], lat=[10, 20, 999])
    with pytest.warns(partita.ColumnWarning, match=r"tags \(2\), lat,lon \(1\)"):
        assert model.predict(new).tolist() == model.labels_[::60].tolist()
