"""Generators of tables whose clusters lie in a column that is no plain number or category.

Each returns a table and its true labels. The quick tests use one seed per generator, and
benchmarks/columns.py uses many.
"""

import numpy as np
import pandas as pd

from support.nuisances import make_blobs, make_labels

REQUESTED_ENCODERS = {"hour": "cyclic(period=24)", "time": "datetime"}
"""The encoders that are no default, by the name of their column."""

_UNITS = ["{:.1f} kg", "{:.1f}cm", "{:.2f} km/h", "{:.0f} kWh", "{:.1f} °C", "{:,.1f} m²"]
_CURRENCIES = ["R$ {:.2f}", "{:.2f} EUR", "Rp{:.0f}", "USD {:,.2f}", "{:.0f} zł", "CHF {:.2f}"]
_LOCATION_NAMES = [("latitude", "longitude"), ("lat", "lng"), ("PickupLat", "PickupLon")]
_DATE_FORMATS = [None, "%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M", "%b %d, %Y", "%Y-%m-%dT%H:%M+02:00"]


def get_encoders(table):
    return {name: spec for name, spec in REQUESTED_ENCODERS.items() if name in table} or None


def add_noise_columns(rng, columns, truth):
    """Return `columns` and up to three unrelated measurements as a table, and `truth`."""
    noise = {f"reading{j}": rng.normal(50, 5, len(truth)) for j in range(rng.integers(4))}
    return pd.DataFrame({**columns, **noise}), truth


def make_positions(rng, truth, min_gap=7):
    """Return unit-variance clusters on a line, and its length including one more gap."""
    ends = rng.uniform(min_gap, 2 * min_gap, truth.max() + 1).cumsum()
    return ends[truth] + rng.normal(size=len(truth)), ends[-1]


def make_formatted_blobs(rng, templates, spread):
    table, truth = make_blobs(rng)
    columns = {
        name: ((values + 8) * spread).map(rng.choice(templates).format)
        for name, values in table.items()
    }
    return add_noise_columns(rng, columns, truth)


def make_units(rng):
    return make_formatted_blobs(rng, _UNITS, 10)


def make_currencies(rng):
    return make_formatted_blobs(rng, _CURRENCIES, 300)


def make_hours(rng):
    """One cluster spans midnight."""
    truth = make_labels(rng, rng.integers(2, 5))
    positions, length = make_positions(rng, truth)
    return add_noise_columns(rng, {"hour": (positions * 24 / length % 24).round(2)}, truth)


def make_dates(rng):
    truth = make_labels(rng)
    days = make_positions(rng, truth)[0] * rng.uniform(3, 30)
    times = (pd.Timestamp("2021-03-01") + pd.to_timedelta(days, "D")).round("s")
    date_format = rng.choice(_DATE_FORMATS)
    return add_noise_columns(
        rng, {"time": times.strftime(date_format) if date_format else times}, truth
    )


def make_embeddings(rng):
    truth = make_labels(rng)
    width = rng.choice([16, 32, 64, 128, 384])
    centers = rng.normal(size=(truth.max() + 1, width)) * max(1, 8 / np.sqrt(width))
    vectors = (centers[truth] + rng.normal(size=(len(truth), width))).astype(np.float32)
    return add_noise_columns(rng, {"embedding": list(vectors)}, truth)


def make_tags(rng):
    """Each row has at least half of its cluster's tags."""
    truth, pool_size = make_labels(rng), rng.integers(4, 11)
    separator = rng.choice(["|", "|", ";", ", ", None])
    counts = rng.integers((pool_size + 1) // 2, pool_size, len(truth))
    cells = [
        [f"tag{label * pool_size + j}" for j in rng.permutation(pool_size)[:count]]
        for label, count in zip(truth, counts, strict=True)
    ]
    tags = list(map(separator.join, cells)) if separator else cells
    return add_noise_columns(rng, {"tags": tags}, truth)


def make_locations(rng, latitude, longitude, spread):
    """Return clusters with a deviation of `spread` degrees, the first at the given location."""
    table, truth = make_blobs(rng, columns=2)
    east, north = np.radians(spread * (table - table[truth == 0].mean())).to_numpy().T
    # The destination, given a distance and a bearing on the sphere.
    distance, bearing, origin = np.hypot(east, north), np.arctan2(east, north), np.radians(latitude)
    northward = np.sin(distance) * np.cos(bearing)
    latitudes = np.arcsin(np.sin(origin) * np.cos(distance) + np.cos(origin) * northward)
    offsets = np.arctan2(
        np.sin(distance) * np.sin(bearing),
        np.cos(origin) * np.cos(distance) - np.sin(origin) * northward,
    )
    degrees = np.degrees(latitudes), (longitude + np.degrees(offsets) + 180) % 360 - 180
    names = _LOCATION_NAMES[rng.integers(len(_LOCATION_NAMES))]
    return add_noise_columns(rng, dict(zip(names, np.round(degrees, 6), strict=True)), truth)


def make_antimeridian(rng):
    return make_locations(rng, rng.uniform(-60, 60), 180, rng.uniform(0.2, 1.5))


def make_pole(rng):
    return make_locations(rng, rng.choice([-89.5, 89.5]), 0, rng.uniform(0.3, 1))


def make_city(rng):
    return make_locations(rng, rng.uniform(-60, 60), rng.uniform(-170, 170), 0.003)


def make_globe(rng):
    return make_locations(rng, rng.uniform(-40, 40), 180, rng.uniform(3, 5))


GENERATORS = [
    *(make_currencies, make_hours, make_embeddings, make_dates, make_antimeridian, make_tags),
    *(make_units, make_pole, make_city, make_globe),
]
