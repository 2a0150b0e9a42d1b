"""Example columns for the contract checks of encoders."""

from collections.abc import Iterator
from typing import Any

import numpy as np
lazy import pyarrow as pa

from partita_core.encoded_column import Encoding
from partita_core.encoder import Encoder

_ROW_COUNT = 60
_WORDS = ["red apple", "green pear", "yellow lemon", "blue plum", "orange melon"]


def fit_to_example(encoder: Encoder) -> tuple[Encoding, Any]:
    """Return `encoder` fitted to the first example column that it accepts, and that column."""
    errors = []
    sources = tuple(f"x{j}" for j in range(encoder.source_count or 1))
    for values in _make_examples(encoder):
        if len(sources) > 1:
            values = np.column_stack([np.roll(values, j) for j in range(len(sources))])
        elif encoder.takes == "arrow":
            values = pa.chunked_array([pa.array(values, from_pandas=True)])
        try:
            return Encoding.fit(encoder, sources, encoder.takes, values)[0], values
        except Exception as error:  # An encoder for another type of column may fail in any way.
            errors.append(error)
    raise AssertionError(f"it accepts none of the example columns: {errors[0]}") from errors[0]


def _make_examples(encoder: Encoder) -> Iterator[Any]:
    """Yield columns of numbers, text, tags, dates and vectors. The last row is missing."""
    rows = range(_ROW_COUNT - 1)
    if encoder.takes != "text":
        yield np.append(np.arange(_ROW_COUNT - 1) * 7 % 24, np.nan)
    if encoder.takes == "numbers":
        return
    for texts in (
        [f"{_WORDS[i % 5]} and {_WORDS[i // 5 % 5]} in box {i}" for i in rows],
        [f"{_WORDS[i % 5]}|{_WORDS[i // 5 % 5]}" for i in rows],
        [f"2024-{i % 12 + 1:02}-{i % 28 + 1:02} {i % 24:02}:30:00" for i in rows],
        [f"[{i % 3}, {i / 10}, {i % 7}]" for i in rows],
    ):
        yield np.array([*texts, None], object)
