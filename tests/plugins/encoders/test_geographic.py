"""The `geographic` encoder."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics.pairwise import haversine_distances

from partita import InputError
from partita.tables.frames import to_table
from partita_plugins.encoders.geographic import Geographic

RNG = np.random.default_rng(0)
CITY = RNG.uniform([59.85, 10.65], [59.95, 10.85], (200, 2))
REGIONS = {
    "city": CITY,
    "antimeridian": (RNG.uniform([-20, 175], [-15, 185], (200, 2)) + 180) % 360 - 180,
    "pole": RNG.uniform([86, -180], [90, 180], (200, 2)),
}
GLOBE = RNG.uniform([-80, -180], [80, 180], (200, 2))


def encode(locations):
    return Geographic().transform(Geographic().fit(locations), locations)


def compute_angles(locations):
    return squareform(haversine_distances(np.radians(locations)), checks=False)


@pytest.mark.parametrize("region", REGIONS)
def test_a_region_keeps_its_great_circle_distances(region):
    features = encode(REGIONS[region])
    assert features.shape == (200, 2)
    np.testing.assert_allclose(pdist(features), 6_371 * compute_angles(REGIONS[region]), rtol=2e-3)


def test_the_globe_keeps_its_chords():
    np.testing.assert_allclose(pdist(encode(GLOBE)), 2 * 6_371 * np.sin(compute_angles(GLOBE) / 2))


@pytest.mark.parametrize(
    "locations", [*REGIONS.values(), GLOBE, np.r_[CITY, CITY, [[-33, 151]] * 5]]
)
def test_decode_inverts_the_encoding(locations):
    decoded = Geographic().decode(Geographic().fit(locations), encode(locations))
    np.testing.assert_allclose(decoded, locations, atol=1e-5)


def test_wrong_locations_do_not_flatten_a_city():
    features = encode(np.r_[CITY, [[-59.9, 10.7], [0, 0], [-999, -999], [59.9, np.nan]]])
    assert np.isnan(features[-3:]).all()
    radii = np.linalg.norm(features, axis=1)
    assert radii[200] == pytest.approx(radii[:200].max(), rel=0.1)


def test_swapped_columns_are_an_error():
    with pytest.raises(InputError, match="latitude from -90 to 90 in the first column"):
        Geographic().fit(REGIONS["antimeridian"][:, ::-1])


@pytest.mark.parametrize(
    "names",
    ["latitude,longitude", "LAT,LONG", "Lat (deg),Lng (deg)", "gpslat,gpslon", "lat_1,lon_1"],
)
def test_a_pair_is_found_in_either_order(names):
    frame = pd.DataFrame(CITY, columns=names.split(","))
    for columns in frame.columns, frame.columns[::-1]:
        assert [column.name for column in to_table(frame[columns]).columns] == [names]


@pytest.mark.parametrize(
    ("names", "factor"),
    [("pickup_lat,dropoff_lon", 1), ("lat_accel,long_accel", 1), ("x,y", 1), ("lat,lon", 1e4)],
)
def test_other_columns_stay_numbers(names, factor):
    assert to_table(pd.DataFrame(CITY * factor, columns=names.split(","))).features == names.split(
        ","
    )
