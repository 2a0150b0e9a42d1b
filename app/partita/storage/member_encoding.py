"""Encodes the members of a model file: NPY arrays without pickle, and strict JSON."""

import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from partita.storage.encoder_storage import (
    ENCODER_PREFIX,
)

NUMERIC_KINDS = "biuf"


def serialize_array(name: str, array: NDArray[Any]) -> bytes:
    if (array := np.asarray(array, order="C")).dtype.kind not in _get_allowed_kinds(name):
        raise TypeError(f"an array has dtype {array.dtype.name}")
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, (1, 0), allow_pickle=False)
    return buffer.getvalue()


def deserialize_array(name: str, content: bytes) -> NDArray[Any]:
    """Parse NPY bytes. Unlike `numpy.load`, do not allocate the size that the header claims."""
    buffer = io.BytesIO(content)
    np.lib.format.read_magic(buffer)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(buffer)
    if dtype.kind not in _get_allowed_kinds(name) or fortran_order:
        raise ValueError("an array is not numeric and in C order")
    array = np.frombuffer(content, dtype, offset=buffer.tell()).reshape(shape)
    return array.astype(dtype.newbyteorder("="))


def to_json(value: Any) -> Any:
    """Convert `value` to JSON types. NaN and infinity become `{"$float": "nan"}` and so on."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(value)}
    if isinstance(value, dict | BaseModel):
        return {key: to_json(item) for key, item in dict(value).items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value


def from_json(fields: dict[str, Any]) -> Any:
    return float(fields["$float"]) if fields.keys() == {"$float"} else fields


def _get_allowed_kinds(name: str) -> str:
    """Return the dtype kinds that the array `name` may have. Only an encoder stores strings."""
    return NUMERIC_KINDS + "U" * name.startswith(ENCODER_PREFIX)
