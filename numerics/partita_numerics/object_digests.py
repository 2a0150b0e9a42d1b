"""Content digests of Python objects, which are equal in every process.

A pickle cannot serve as one: its bytes depend on memory addresses, on the iteration order of sets
and on which equal strings are the same object.
"""

import copyreg
import hashlib
import inspect
import sys
from collections.abc import ItemsView, Iterator, KeysView, ValuesView
from functools import cached_property, partial
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

type Definition = ModuleType | FunctionType | type

_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes, range, type(...))


class ObjectHasher:
    """Hashes an object graph recursively. Digests are memoized, so objects must not change.

    A function is hashed by its bytecode, defaults and closure, and a class or module by its name.
    A subclass may override `iter_definition` to cover more of them.
    """

    def __init__(self) -> None:
        # Holding each object prevents the reuse of its id.
        self._digests: dict[int, tuple[Any, bytes]] = {}

    def compute_digest(self, value: Any) -> bytes:
        """Return the SHA-256 digest of `value`. Raises if its state cannot be pickled."""
        if type(value) in _SCALAR_TYPES:
            return hashlib.sha256(repr(value).encode()).digest()
        if id(value) not in self._digests:
            self._digests[id(value)] = value, b"cycle"
            digest = hashlib.sha256()
            for child in self.iter_children(value):
                digest.update(self.compute_digest(child))
            self._digests[id(value)] = value, digest.digest()
        return self._digests[id(value)][1]

    def iter_children(self, value: Any) -> Iterator[Any]:
        """Yield the objects that determine the digest of `value`."""
        if type(value) in (list, tuple):
            yield from (type(value).__name__, *value)
        elif isinstance(value, MappingProxyType):
            yield dict(value)
        elif isinstance(value, KeysView | ValuesView | ItemsView):
            yield list(value)
        elif type(value) is dict:
            yield from ("dict", *value.keys(), *value.values())
        elif isinstance(value, set | frozenset):
            yield from ("set", *sorted(map(self.compute_digest, value)))
        elif isinstance(value, np.ndarray):
            yield from _iter_array_state(value)
        elif isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
            yield from _iter_tensor_state(value)
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_consts, value.co_names, value.co_exceptiontable)
            yield value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
        elif isinstance(value, ModuleType | FunctionType | type):
            yield from self.iter_definition(value)
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, classmethod):
            yield value.__func__
        elif isinstance(value, cached_property):
            yield value.func
        elif isinstance(value, partial):
            yield from (value.func, value.args, value.keywords)
        elif is_wrapper(value):
            yield value.__wrapped__
        else:
            yield from self.iter_state(value)

    def iter_definition(self, definition: Definition) -> Iterator[Any]:
        """Yield the objects that identify a module, function or class."""
        if isinstance(definition, FunctionType):
            yield from (definition.__code__, definition.__defaults__, definition.__kwdefaults__)
            yield get_closure_values(definition)
        else:
            yield definition.__name__

    def iter_state(self, value: Any) -> Iterator[Any]:
        """Yield the object's type and the state that pickle would store."""
        yield type(value)
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        for item in (reduced,) if isinstance(reduced, str) else reduced:
            yield list(item) if isinstance(item, Iterator) else item


def is_wrapper(value: Any) -> bool:
    """Return whether `value` wraps a function, as a cached, compiled or static function does."""
    return callable(value) and hasattr(value, "__wrapped__") and not inspect.ismethod(value)


def get_closure_values(function: FunctionType) -> list[Any]:
    """Return the values of the function's free variables, with None for unassigned ones."""
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:
            values.append(None)
    return values


def _iter_array_state(array: np.ndarray) -> Iterator[Any]:
    yield from (str(array.dtype), array.shape)
    yield array.tolist() if array.dtype.hasobject else hashlib.sha256(array.tobytes()).digest()
    if isinstance(array, np.ma.MaskedArray):
        yield np.ma.getmaskarray(array)


def _iter_tensor_state(tensor: Any) -> Iterator[Any]:
    """Yield a PyTorch tensor's values, since its pickle contains its memory address."""
    torch = sys.modules["torch"]
    yield from (str(tensor.dtype), tensor.requires_grad)
    if not torch.nn.parameter.is_lazy(tensor):
        values = tensor.detach().to_dense().cpu()
        yield from (tuple(values.shape), values.contiguous().view(-1).view(torch.uint8).numpy())
