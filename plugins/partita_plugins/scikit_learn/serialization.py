"""Serializes a fitted transformer as JSON and numeric arrays.

Only the classes listed here are saved or constructed, because each is known to store summaries and
not rows. skops accepts any class, and its files are not reproducible: they hold memory addresses.
"""

import json
from collections import UserList
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from partita_core.errors import InputError
from partita_core.limits import MIN_ANONYMOUS_ROWS
from partita_core.matrices import is_sparse
from partita_core.scaler import ScalerState
from partita_plugins.scikit_learn.notation import (
    NUMPY_NAMES,
    get_estimator_class,
    get_numpy_name,
    reject_file_parameters,
)

_SUMMARY_CLASSES = {
    *("Pipeline", "FeatureUnion", "ColumnTransformer", "FunctionTransformer"),
    *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "PowerTransformer"),
    *("Normalizer", "Binarizer", "PolynomialFeatures", "TfidfTransformer"),
    *("CountVectorizer", "TfidfVectorizer", "HashingVectorizer"),
    *("SimpleImputer", "MissingIndicator", "VarianceThreshold", "FeatureAgglomeration"),
    *("PCA", "IncrementalPCA", "TruncatedSVD", "FastICA", "FactorAnalysis"),
    *("SparsePCA", "MiniBatchSparsePCA", "GaussianRandomProjection", "SparseRandomProjection"),
    *("RBFSampler", "SkewedChi2Sampler", "AdditiveChi2Sampler", "PolynomialCountSketch"),
}
# These store values or prototypes, which disclose the table unless they are much fewer than rows.
_SIZE_LIMITED_CLASSES: dict[str, tuple[str, Callable[[Any], int]]] = {
    "QuantileTransformer": ("quantiles", lambda fitted: fitted.n_quantiles_),
    "KBinsDiscretizer": ("bins", lambda fitted: max(fitted.n_bins_)),
    **dict.fromkeys(
        ["OneHotEncoder", "OrdinalEncoder"],
        (
            "numeric categories of a column",
            lambda fitted: max(map(_count_numeric_categories, fitted.categories_)),
        ),
    ),
    **dict.fromkeys(
        ["NMF", "MiniBatchNMF", "LatentDirichletAllocation"],
        ("components", lambda fitted: len(fitted.components_)),
    ),
}
_STRUCTURE_KEY = "structure"


def _count_numeric_categories(categories: Any) -> int:
    """Return the number of non-text categories. The callers check the others' frequency."""
    return sum(not isinstance(category, str) for category in categories)


def to_arrays(
    value: Any, n_rows: int, check_step: Callable[[Any], None] = lambda _: None
) -> ScalerState:
    """Return the arrays in `value`, plus its structure as JSON bytes.

    `n_rows` is the number of training rows, which limits how much a transformer may store.
    `check_step` is called with each estimator in `value`, and may reject it.
    """
    arrays: ScalerState = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return ["scalar", encode(np.array([value]))]
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return ["float", repr(value)]  # JSON has no NaN.
        if isinstance(value, list | UserList | range | tuple):
            return ["tuple" if isinstance(value, tuple) else "list", *map(encode, value)]
        if isinstance(value, dict):
            return ["dict", *map(encode, value.items())]
        if isinstance(value, slice):
            return ["slice", *map(encode, (value.start, value.stop, value.step))]
        if isinstance(value, np.dtype):
            return ["dtype", value.str]
        if isinstance(value, np.random.RandomState):
            return None  # Used only by `fit`.
        if is_sparse(value):
            matrix = value.tocsr()
            csr_arrays = matrix.data, matrix.indices, matrix.indptr
            return ["sparse", encode(csr_arrays), encode(matrix.shape)]
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            arrays[name := str(len(arrays))] = value
            # The last digits of a product depend on the memory layout.
            return ["array", name, "F" if value.flags.f_contiguous else "C"]
        if hasattr(type(value), "tolist") and np.ndim(value) == 1:
            return ["objects", *map(encode, value.tolist())]
        if function := get_numpy_name(value):
            return ["numpy", function]
        _require_summary(value, n_rows)
        check_step(value)
        attributes = {name: item for name, item in vars(value).items() if name != "_stop_words_id"}
        if "vocabulary_" in attributes:  # NumPy integers would each become an array.
            attributes["vocabulary_"] = {term: int(j) for term, j in value.vocabulary_.items()}
        return ["estimator", type(value).__name__, encode(attributes)]

    structure = json.dumps(encode(value)).encode()
    return {_STRUCTURE_KEY: np.frombuffer(structure, np.uint8), **arrays}


def _require_summary(fitted: Any, n_rows: int) -> None:
    name = type(fitted).__name__
    if name in _SIZE_LIMITED_CLASSES:
        entry_type, count_entries = _SIZE_LIMITED_CLASSES[name]
        is_fitted = hasattr(fitted, "n_features_in_")  # A ColumnTransformer also has unfitted ones.
        if is_fitted and count_entries(fitted) * MIN_ANONYMOUS_ROWS > n_rows:
            raise InputError(
                f"{name} keeps {count_entries(fitted):,} {entry_type}, from which the {n_rows:,} "
                f"training rows could be reconstructed. At most "
                f"{n_rows // MIN_ANONYMOUS_ROWS:,} can be saved."
            )
    elif name not in _SUMMARY_CLASSES:
        raise InputError(
            f"{name} keeps training rows, or is not on the list of classes that do not."
        )


def from_arrays(arrays: ScalerState) -> Any:
    """Return the value that `to_arrays` serialized as `arrays`."""

    def decode(node: Any) -> Any:
        match node:
            case None | int() | str():
                return node
            case ["float", text]:
                return float(text)
            case ["scalar", array]:
                return decode(array)[0]
            case ["list", *items]:
                return list(map(decode, items))
            case ["tuple", *items]:
                return tuple(map(decode, items))
            case ["dict", *pairs]:
                return dict(map(decode, pairs))
            case ["slice", *bounds]:
                return slice(*map(decode, bounds))
            case ["dtype", str(code)]:
                return np.dtype(code)
            case ["sparse", csr_arrays, shape]:
                matrix = csr_array(decode(csr_arrays), decode(shape))
                matrix.check_format(full_check=True)  # SciPy's products check no bounds.
                return matrix
            case ["array", name, order]:
                return np.asarray(arrays[name], order=order)
            case ["objects", *items]:
                return np.fromiter(map(decode, items), object, len(items))
            case ["numpy", name]:
                return NUMPY_NAMES[name]
            case ["estimator", name, attributes] if (
                name in _SUMMARY_CLASSES or name in _SIZE_LIMITED_CLASSES
            ):
                estimator = object.__new__(get_estimator_class(name))
                vars(estimator).update(decode(attributes))
                reject_file_parameters({"input": vars(estimator).get("input", "content")})
                return estimator
        raise ValueError(f"the scaler's state has the unsupported entry {node!r:.60}")

    return decode(json.loads(arrays[_STRUCTURE_KEY].tobytes()))
