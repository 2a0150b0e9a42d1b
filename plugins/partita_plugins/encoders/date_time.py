"""The `datetime` encoder, which places dates and times on one time axis."""

from typing import Any, ClassVar, Literal

import numpy as np
lazy import pyarrow as pa

from partita_core.component import option
from partita_core.encoder import ColumnSample, DecodedFeature, Encoder, EncoderState, ValueType
from partita_core.errors import InputError
from partita_numerics.arrays import Floats
lazy from partita_plugins.encoders.date_parser import ORDERS, parse_dates

_PROBED_CELLS = 200


class Datetime(Encoder):
    """Turns dates and times into days since 1970, in the time zone of the training rows."""

    takes: ClassVar[ValueType] = "arrow"

    order: Literal["dmy", "mdy", "ymd"] | None = option(
        None, "The order of day, month and year in dates such as 01/02/24.", tune=False
    )

    @classmethod
    def find_columns(cls, samples: list[ColumnSample]) -> list[tuple[str, ...]]:
        return [(s.name,) for s in samples if s.is_requested and _holds_dates(s)]

    def fit(self, values: Any) -> EncoderState:
        dates = parse_dates(values)
        orders = [self.order] if self.order else dates.find_orders()
        if np.isnan(dates.days).all():
            raise InputError("The column has no dates.")
        if "ymd" in orders and len(orders) > 1:
            # 31/01/24 is also 24 January 2031, but days read as years would span decades.
            spans = np.fmax.reduce(dates.days, axis=1) - np.fmin.reduce(dates.days, axis=1)
            if spans[-1] > spans[ORDERS.index(orders[0])]:
                orders.remove("ymd")
        offsets = dates.offsets[dates.indices]
        offsets = offsets[np.isfinite(offsets)]
        offset = np.quantile(offsets, 0.5, method="lower") if len(offsets) else np.nan
        return {"orders": np.array(orders), "utc_offset": np.round(np.array(offset) * 1440) / 1440}

    def transform(self, state: EncoderState, values: Any) -> Floats:
        dates = parse_dates(values)
        # If either side has no time zone, the local time counts.
        shifts = np.nan_to_num(state["utc_offset"] - dates.offsets[dates.indices])
        return np.asarray(dates.get_days(state["orders"].tolist()) + shifts)[:, None]

    def get_feature_names(self, state: EncoderState) -> list[str]:
        return ["days"]

    def get_decoded_features(self, state: EncoderState) -> list[DecodedFeature]:
        return [DecodedFeature(is_date=True)]


def _holds_dates(sample: ColumnSample) -> bool:
    """Return whether most of the first distinct cells are dates or times.

    Numbers count only as YYYYMMDD, which jumps between months. Others are a time axis already.
    """
    cells = sample.cells
    if sample.numbers is not None:
        numbers = sample.numbers[~np.isnan(sample.numbers)]
        if not len(numbers) or not 19000101 <= numbers.min() <= numbers.max() <= 20991231:
            return False
        return not np.isnan(parse_dates(pa.array(numbers)).days).any()
    if not len(cells := cells.drop_null()[:_PROBED_CELLS]):
        return False
    try:
        return bool(np.isnan(parse_dates(cells).days).all(axis=0).mean() < 0.5)
    except InputError:
        return False
