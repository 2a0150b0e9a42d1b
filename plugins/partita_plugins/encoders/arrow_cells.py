"""Type tests and conversions for the Arrow arrays that encoders take."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partita_core.errors import InputError
from partita_numerics.arrays import Ints


def is_list_type(data_type: Any) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_string_type(data_type: Any) -> bool:
    return data_type in (pa.string(), pa.large_string(), pa.string_view())


def to_texts(cells: Any) -> Any:
    """Return `cells` as one array of strings without surrounding whitespace."""
    try:
        return pc.utf8_trim_whitespace(pa.chunked_array(cells).cast(pa.string())).combine_chunks()
    except pa.ArrowException:
        raise InputError(f"Values of the type {cells.type} cannot be read as text.") from None


def factorize_texts(cells: Any) -> tuple[Any, Ints]:
    """Return the distinct strings of `cells`, null included, and each cell's index among them."""
    encoded = to_texts(cells).dictionary_encode("encode")
    return encoded.dictionary, np.asarray(encoded.indices)
