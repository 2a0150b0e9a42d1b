"""Converts estimators to and from text such as `make_pipeline(PCA(2), Birch(threshold=0.3))`.

The text is parsed, never evaluated. It can name only the estimators in `_MODULES` and the values in
`NUMPY_NAMES`.
"""

import ast
import json
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline

from partita_core.descriptions import Description, describe_object
from partita_core.errors import InputError, format_suggestion
from partita_registry.function_component import get_signature

# Most common first: a module is imported only if the earlier ones lack the name.
_MODULES = [
    "pipeline",
    "preprocessing",
    "decomposition",
    "cluster",
    "mixture",
    "impute",
    "compose",
    "feature_selection",
    "random_projection",
    "kernel_approximation",
    "manifold",
    "neighbors",
    "feature_extraction.text",
    "neural_network",
    "ensemble",
]
_EXPERIMENTAL = {"IterativeImputer"}  # Importable only after an opt-in import.
_NUMPY_FUNCTIONS = ["mean", "median", "max", "min", "sum", "float32", "float64", "int32", "int64"]
NUMPY_NAMES: dict[str, Any] = {
    **{name: getattr(np, name) for name in ["inf", "nan", *_NUMPY_FUNCTIONS]},
    **{name: value for name, value in vars(np).items() if isinstance(value, np.ufunc)},
}
_FILE_PARAMETER_DEFAULTS = {"memory": None, "input": "content"}
"""With any other value, an estimator reads files: a cache of pickles, or paths in the data."""


def _iter_public_estimators() -> Iterator[tuple[str, Any]]:
    for path in _MODULES:
        module = import_module(f"sklearn.{path}")
        for name, member in vars(module).items():
            is_estimator = isinstance(member, type) and issubclass(member, BaseEstimator)
            is_public = not name.startswith("_") and name not in _EXPERIMENTAL
            if is_estimator and is_public and member.__module__.startswith(module.__name__):
                yield name, member


@cache
def get_estimator_class(name: str) -> Any:
    for public_name, member in _iter_public_estimators():
        if public_name == name:
            return member
    names = (public_name for public_name, _ in _iter_public_estimators())
    suggestion = format_suggestion(name, names) or " Pass other estimators as objects."
    raise InputError(f"{name} is not a scikit-learn clusterer or transformer.{suggestion}")


def is_public_estimator(estimator_class: type) -> bool:
    """Return whether a spec can name `estimator_class`."""
    is_sklearn = estimator_class.__module__.startswith("sklearn.")
    return is_sklearn and any(member is estimator_class for _, member in _iter_public_estimators())


def get_numpy_name(value: Any) -> str | None:
    name = getattr(value, "__name__", "")
    return name if name in NUMPY_NAMES and NUMPY_NAMES[name] is value else None


def parse_estimator(text: str) -> Any:
    try:
        return _parse_node(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError, RecursionError, MemoryError:
        raise InputError(
            f"estimator={text!r:.80} must be a Python expression such as Birch(threshold=0.3)."
        ) from None
    except TypeError as error:
        raise InputError(str(error)) from None


def _parse_node(node: ast.expr) -> Any:
    match node:
        case ast.Name(("inf" | "nan") as name):
            return NUMPY_NAMES[name]
        case ast.Attribute(ast.Name("np"), name) if name in NUMPY_NAMES:
            return NUMPY_NAMES[name]
        case ast.Name(name):
            return _construct_object(name, [], {})
        case ast.Call(ast.Name(name), arguments, keywords) if all(item.arg for item in keywords):
            keyword_values = {str(keyword.arg): _parse_node(keyword.value) for keyword in keywords}
            return _construct_object(name, list(map(_parse_node, arguments)), keyword_values)
        case ast.List(items):
            return list(map(_parse_node, items))
        case ast.Tuple(items):
            return tuple(map(_parse_node, items))
        case ast.Dict(keys, values) if all(keys):
            parsed_keys = map(_parse_node, filter(None, keys))
            return dict(zip(parsed_keys, map(_parse_node, values), strict=True))
        case ast.UnaryOp(ast.USub(), operand):
            return -_parse_node(operand)
        case ast.Constant(value):
            return value
    raise InputError(f"{ast.unparse(node)} is not a literal, an estimator or a NumPy function.")


def _construct_object(name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    if name == "slice":
        return slice(*arguments)
    constructor = make_pipeline if name == "make_pipeline" else get_estimator_class(name)
    estimator = constructor(*arguments, **keywords)
    reject_file_parameters(estimator.get_params(deep=False))
    return estimator


def reject_file_parameters(parameters: dict[str, Any]) -> None:
    for key, value in parameters.items():
        name = key.rpartition("__")[2]
        if name in _FILE_PARAMETER_DEFAULTS and value != _FILE_PARAMETER_DEFAULTS[name]:
            raise InputError(f"A spec cannot set {name}, which reads files. Pass an object.")


def get_changed_parameters(estimator: Any) -> dict[str, Any]:
    """Return the non-default parameters, except `memory`, which does not affect results."""
    declared = get_signature(type(estimator).__init__).parameters
    changed = {}
    for name, parameter in estimator.get_params(deep=False).items():
        value = parameter.item() if isinstance(parameter, np.generic) else parameter
        is_default = name in declared and _equals_default(value, declared[name].default)
        if name != "memory" and not is_default:
            changed[name] = value
    return changed


def _equals_default(value: Any, default: Any) -> bool:
    """Compare by repr, so that 1 differs from 1.0 and NaN equals NaN."""
    is_literal = isinstance(default, int | float | str | tuple)
    return value is default or (is_literal and repr(value) == repr(default))


def format_estimator(estimator: Any, parameters: dict[str, Any]) -> str:
    """Return text that `parse_estimator` accepts or, if there is none, a `Description`."""
    estimator_class = type(estimator)
    has_only_steps = estimator_class is Pipeline and list(parameters) == ["steps"]
    if has_only_steps and _has_automatic_names(estimator):
        return _join_into("make_pipeline({})", [_format_value(step) for _, step in estimator.steps])
    items = [_join_into(name + "={}", [_format_value(value)]) for name, value in parameters.items()]
    text = _join_into(estimator_class.__name__ + "({})", items)
    return text if is_public_estimator(estimator_class) else describe_object(estimator, text)


def _has_automatic_names(pipeline: Any) -> bool:
    names, steps = zip(*pipeline.steps, strict=True)
    return names == tuple(make_pipeline(*steps).named_steps)


def _format_value(value: Any) -> str:
    # A 2-D array, such as initial k-means centers, may hold rows, so it is only described.
    if hasattr(type(value), "tolist") and np.ndim(value) < 2:
        value = value.tolist()
    if isinstance(value, str):
        # Double quotes need no escapes inside a spec. JSON's escapes are Python's too.
        return json.dumps(value, ensure_ascii=False)
    if value is None or type(value) in (bool, int, float):
        return repr(value)
    if isinstance(value, list | range):
        return _join_into("[{}]", list(map(_format_value, value)))
    if isinstance(value, tuple):
        return _join_into("({},)" if len(value) == 1 else "({})", list(map(_format_value, value)))
    if isinstance(value, slice):
        bounds = value.start, value.stop, value.step
        return _join_into("slice({})", list(map(_format_value, bounds)))
    if isinstance(value, dict):
        pairs = [
            _join_into("{}", [_format_value(key), _format_value(item)], ": ")
            for key, item in value.items()
        ]
        return _join_into("{{{}}}", pairs)
    if hasattr(value, "get_params") and not isinstance(value, type):
        return format_estimator(value, get_changed_parameters(value))
    return f"np.{name}" if (name := get_numpy_name(value)) else describe_object(value)


def _join_into(template: str, items: list[str], separator: str = ", ") -> str:
    """Join `items` into `template`. The result is a `Description` if any item is one."""
    text = template.format(separator.join(items))
    return Description(text) if any(isinstance(item, Description) for item in items) else text
