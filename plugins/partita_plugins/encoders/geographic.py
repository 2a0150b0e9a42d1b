"""The `geographic` encoder, for a latitude and a longitude in degrees."""

import re
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from partita_core.encoder import ColumnSample, DecodedFeature, Encoder, EncoderState, ValueType
from partita_core.errors import InputError
from partita_numerics.arrays import Floats

_EARTH_RADIUS_KM = 6_371.0
_LATITUDE = re.compile(r"latitud(?:ine|e)?|breite(?:ngrad)?|lat|широта|纬度|緯度")
_LONGITUDE = re.compile(r"longitud(?:ine|e)?|l(?:ä|ae)nge(?:ngrad)?|long?|lng|долгота|经度|経度")
# The errors of a position, and a vehicle's lateral and longitudinal motion.
_NOT_A_POSITION = re.compile(r"acc(?:el|ur|\b|_)|delta|diff|err|force|speed|std|veloc")
_INLIER_QUANTILE = 0.98
_MIN_GROUP_ROWS = 5
_MAX_PLANAR_ANGLE = np.radians(30)  # The projection stretches distances by at most 5% within it.


class Geographic(Encoder):
    """Turns a latitude and a longitude into coordinates in kilometers, with no seam at 180°.

    A region gets an azimuthal equidistant projection about its center: east and north. Locations
    all over the globe get three Cartesian coordinates, whose distances are chords.
    """

    takes: ClassVar[ValueType] = "numbers"
    source_count: ClassVar[int | None] = 2

    @classmethod
    def find_columns(cls, samples: list[ColumnSample]) -> list[tuple[str, ...]]:
        longitudes = _index_by_stem(samples, _LONGITUDE)
        return [
            (latitude.name, longitude.name)
            for stem, latitude in _index_by_stem(samples, _LATITUDE).items()
            if (longitude := longitudes.get(stem))
            and _are_locations(np.c_[latitude.numbers, longitude.numbers])
        ]

    def fit(self, values: Floats) -> EncoderState:
        if not _are_locations(values):
            raise InputError(
                "Most rows must have a latitude from -90 to 90 in the first column, and a "
                "longitude from -180 to 360 in the second."
            )
        locations = values[_is_location(values)]
        vectors, longitudes = _to_unit_vectors(locations), locations[:, 1]
        angles = _compute_angles(vectors, _to_frame(np.median(vectors, axis=0)))
        inlier_angle = np.quantile(angles, _INLIER_QUANTILE)
        state = {"min_longitude": np.array(0 if (longitudes > 180).any() else -180)}
        if inlier_angle > _MAX_PLANAR_ANGLE:
            return state
        linear_limit = 2 * inlier_angle if inlier_angle > 1e-9 else np.pi
        # As in a numeric column, a few far rows are errors, which must not form a cluster.
        has_errors = 0 < np.count_nonzero(angles > linear_limit) < _MIN_GROUP_ROWS
        return state | {
            "frame": _to_frame(vectors[angles <= inlier_angle].mean(axis=0)),
            "linear_limit": np.array(linear_limit),
            "max_angle": np.array(angles[angles <= linear_limit].max() if has_errors else np.pi),
        }

    def transform(self, state: EncoderState, values: Floats) -> Floats:
        vectors = _to_unit_vectors(np.where(_is_location(values)[:, None], values, np.nan))
        if "frame" not in state:
            return vectors * _EARTH_RADIUS_KM
        angles, limit = _compute_angles(vectors, state["frame"]), float(state["linear_limit"])
        angles = np.minimum(angles, state["max_angle"])
        # Distances saturate far outside the region, so that no outlier determines the scale.
        angles = np.where(angles > limit, limit * (2 - limit / np.maximum(angles, limit)), angles)
        east, north = np.einsum("ij,kj->ki", vectors, state["frame"][:2])
        bearings = np.arctan2(east, north)
        distances = angles * _EARTH_RADIUS_KM
        return np.column_stack([distances * np.sin(bearings), distances * np.cos(bearings)])

    def get_feature_names(self, state: EncoderState) -> list[str]:
        return ["east", "north"] if "frame" in state else ["x", "y", "z"]

    def get_decoded_features(self, state: EncoderState) -> list[DecodedFeature]:
        return [DecodedFeature(0), DecodedFeature(1, cycle=(float(state["min_longitude"]), 360))]

    def decode(self, state: EncoderState, features: Floats) -> Floats:
        if "frame" in state:
            angles, limit = np.hypot(*features.T) / _EARTH_RADIUS_KM, float(state["linear_limit"])
            angles = np.where(angles > limit, limit / (2 - angles / limit), angles)
            bearings, radii = np.arctan2(*features.T), np.sin(angles)
            local = np.c_[radii * np.sin(bearings), radii * np.cos(bearings), np.cos(angles)]
            features = local @ state["frame"]
        return np.round(_to_degrees(features).T, 7)


def _index_by_stem(samples: list[ColumnSample], word: re.Pattern[str]) -> dict[str, ColumnSample]:
    """Return the numeric columns whose name has `word`, keyed by the rest of the name."""
    return {
        stem: sample
        for sample in samples
        if sample.numbers is not None
        and (stem := word.sub("*", name := sample.name.casefold())) != name
        and not _NOT_A_POSITION.search(stem)
    }


def _is_location(values: Floats) -> NDArray[np.bool_]:
    """Return a mask of the valid rows. Receivers and geocoders write (0, 0) for no location."""
    latitudes, longitudes = values.T
    is_valid = (np.abs(latitudes) <= 90) & (longitudes >= -180) & (longitudes <= 360)
    return np.asarray(is_valid & values.any(axis=1))


def _are_locations(values: Floats) -> bool:
    """Return whether most of the complete rows are valid."""
    is_complete = ~np.isnan(values).any(axis=1) & values.any(axis=1)
    return bool(2 * _is_location(values).sum() > is_complete.sum())


def _to_unit_vectors(degrees: Floats) -> Floats:
    latitudes, longitudes = np.radians(degrees.T)
    radii = np.cos(latitudes)
    return np.column_stack(
        [radii * np.cos(longitudes), radii * np.sin(longitudes), np.sin(latitudes)]
    )


def _to_degrees(vectors: Floats) -> Floats:
    """Return the latitudes and the longitudes of `vectors`, along the first axis."""
    x, y, z = vectors.T
    return np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])


def _to_frame(direction: Floats) -> Floats:
    """Return the unit vectors east, north and up at `direction`, as rows. A pole has them too."""
    latitude, longitude = _to_degrees(direction)
    return _to_unit_vectors(
        np.array([[0, longitude + 90], [latitude + 90, longitude], [latitude, longitude]])
    )


def _compute_angles(vectors: Floats, frame: Floats) -> Any:
    """Return the angles from the center of `frame`. An arccosine would lose small ones."""
    east, north, up = np.einsum("ij,kj->ki", vectors, frame)
    return np.arctan2(np.hypot(east, north), up)
