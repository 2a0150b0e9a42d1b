"""Lists the components whose code a fitted model needs to predict."""

from collections.abc import Iterator
from typing import Any

from partita_core.component import Component
from partita_core.encoded_column import get_encoded_columns
from partita_core.model import FittedModel


def list_components(model: FittedModel) -> list[Component]:
    """Return the architecture, the scalers, the encoders, and the components in their options."""
    columns = get_encoded_columns(model.scaling.columns)
    components = [model.architecture, model.scaling.scaler, *(c.encoder for c in columns)]
    components += [column.reduction.scaler for column in columns if column.reduction]
    return list(_iter_components(components))


def _iter_components(value: Any) -> Iterator[Component]:
    if isinstance(value, Component):
        yield value
        value = dict(value)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_components(item)
