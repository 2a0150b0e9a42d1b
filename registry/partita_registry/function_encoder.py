"""Makes an encoder of a function."""

from collections.abc import Callable
from typing import Any, get_args

from partita_core.encoder import Encoder, EncoderState, ValueType
from partita_core.errors import InputError
from partita_registry.function_component import Function, FunctionComponent, get_signature
from partita_registry.registry import make_component_decorator


class FunctionEncoder(FunctionComponent, Encoder):
    """A custom encoder."""

    def transform(self, state: EncoderState, values: Any) -> Any:
        return self.call(values)


def encoder[FunctionT: Function](
    *, takes: ValueType = "auto", source_count: int | None = 1, name: str | None = None
) -> Callable[[FunctionT], FunctionT]:
    """Make an encoder of a function, usable as the function or by its name.

    The function stays callable. It takes a column's values, and returns a row of numbers for each.
    Further parameters become options. An encoder that learns from the training rows is a subclass
    of `Encoder` instead.

    Parameters
    ----------
    takes : {"auto", "numbers", "text", "arrow"}, default="auto"
        The type of the values, as in `Encoder.takes`.
    source_count : int or None, default=1
        The number of source columns, or None for any.
    name : str, optional
        The name in specs. By default, the function's name.

    Returns
    -------
    callable
        A decorator that registers the function and returns it.

    Examples
    --------
    >>> import partita
    >>> @partita.encoder(takes="text")
    ... def bases(values, alphabet: str = "ACGT"):
    ...     return [[(text or "").count(letter) for letter in alphabet] for text in values]
    >>> partita.check("bases(alphabet='ACGU')")
    """
    if takes not in get_args(ValueType):
        raise InputError(f"takes must be one of {', '.join(get_args(ValueType))}, not {takes!r}.")

    def decorate(function: FunctionT) -> FunctionT:
        if not get_signature(function).parameters:
            raise InputError("An encoder's first parameter must be the column's values.")
        return make_component_decorator(
            FunctionEncoder, 1, name, takes=takes, source_count=source_count
        )(function)

    return decorate
