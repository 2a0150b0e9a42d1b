"""The `cyclic` encoder, for values that wrap around, such as hours, months and directions."""

import math
from typing import Any

import numpy as np
lazy import pyarrow as pa

from partita_core.component import option
from partita_core.encoder import DecodedFeature, Encoder, EncoderState
from partita_core.errors import InputError
from partita_numerics.arrays import Floats
lazy from partita_plugins.encoders.date_parser import parse_dates

_HOURS_PER_DAY = 24


class Cyclic(Encoder):
    """Places a number on a circle whose circumference is `period`, so that 23:00 is near 1:00."""

    period: float = option(..., "The length of a cycle, such as 24 hours.", low=1e-9, tune=False)

    def fit(self, values: Any) -> EncoderState:
        """Find the value at which the column's own numbering starts, for explanations."""
        numbers = self._to_numbers(values)
        is_one_based = (numbers == self.period).any() and not (numbers < 1).any()
        return {"start": np.array(-self.period / 2 if (numbers < 0).any() else float(is_one_based))}

    def transform(self, state: EncoderState, values: Any) -> Floats:
        radius = self.period / math.tau
        angles = self._to_numbers(values) % self.period / radius
        return np.column_stack([radius * np.sin(angles), radius * np.cos(angles)])

    def get_feature_names(self, state: EncoderState) -> list[str]:
        return ["sin", "cos"]

    def get_decoded_features(self, state: EncoderState) -> list[DecodedFeature]:
        return [DecodedFeature(cycle=(float(state["start"]), self.period))]

    def decode(self, state: EncoderState, features: Floats) -> Floats:
        angles = np.arctan2(features[:, :1], features[:, 1:])
        return np.asarray(np.round(angles * (self.period / math.tau), 9))

    def _to_numbers(self, values: Any) -> Floats:
        """Return numbers as they are, and times and timestamps as the local hour of the day."""
        if values.dtype != object:
            return np.asarray(values)
        if self.period != _HOURS_PER_DAY:
            raise InputError(f"It takes numbers, or times of day with period={_HOURS_PER_DAY}.")
        return parse_dates(pa.array(values, from_pandas=True)).get_day_fractions() * self.period
