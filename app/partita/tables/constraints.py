"""Validates known labels and pairs, and attaches them to a table."""

import hashlib
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import fdtrc

from partita.tables.constraint_graph import build_constraints
from partita_core.dataset import Table, get_column_indices
from partita_core.errors import InputError
from partita_core.limits import MAX_CLUSTERS, require_within
from partita_core.matrices import is_sparse
from partita_core.model import ClusterId
from partita_numerics.arrays import Ints
from partita_numerics.constraints import Constraints

_MAX_NUMERIC_ID = 2**31 - 2
_SIGNIFICANCE = 0.05


def attach_constraints(
    table: Table, known_labels: Any = None, must_link: Any = None, cannot_link: Any = None
) -> Table:
    """Return `table` with validated known labels and pairs, and the `constraints` they imply."""
    row_count = table.X.shape[0]
    known = _check_known_labels(known_labels, row_count)
    must, cannot = (
        _check_pairs(must_link, row_count, "must_link"),
        _check_pairs(cannot_link, row_count, "cannot_link"),
    )
    table = replace(table, known_labels=known, must_link=must, cannot_link=cannot)
    classes, class_ids = encode_known_labels(table)
    require_within(MAX_CLUSTERS, len(class_ids), "classes in known_labels")
    if not (class_ids or len(must) or len(cannot)):
        return table
    constraints = build_constraints(table, classes, class_ids)
    selected = dict.fromkeys([*table.selected_columns, *_find_related_columns(table, constraints)])
    return replace(table, constraints=constraints, selected_columns=list(selected))


def encode_known_labels(table: Table) -> tuple[Ints, list[ClusterId]]:
    """Return each row's class, -1 if it is unknown, and the sorted names of the classes."""
    if table.known_labels is None:
        return np.full(table.X.shape[0], -1), []
    classes, names = pd.factorize(table.known_labels, sort=True)
    return classes, names.tolist()


def get_constraint_params(table: Table) -> dict[str, str]:
    """Return the count and a digest of each kind of constraint, as MLflow parameters."""
    classes, class_ids = encode_known_labels(table)
    rows = np.flatnonzero(classes >= 0)
    values = {
        "known_labels": [(int(row), class_ids[classes[row]]) for row in rows],
        "must_link": np.asarray(table.must_link).tolist(),
        "cannot_link": np.asarray(table.cannot_link).tolist(),
    }
    return {
        kind: f"{len(items)}, sha256:{hashlib.sha256(repr(items).encode()).hexdigest()[:16]}"
        for kind, items in values.items()
        if items
    }


def _find_related_columns(table: Table, constraints: Constraints) -> list[str]:
    """Return the columns whose ranks differ between groups by an F-test, so none is dropped."""
    groups, sizes = constraints.row_groups, np.bincount(constraints.row_groups)
    between_freedom, within_freedom = len(sizes) - 1, len(groups) - len(sizes)
    if is_sparse(table.X) or not (between_freedom and within_freedom):
        return []
    ranks = pd.DataFrame(table.X[constraints.rows]).rank().to_numpy()
    ranks = np.nan_to_num(ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2)
    between = (constraints.sum_by_group(ranks) ** 2 / sizes[:, None]).sum(axis=0)
    within = ((ranks**2).sum(axis=0) - between).clip(1e-9)
    ratios = (between / between_freedom) / (within / within_freedom)
    is_related = fdtrc(between_freedom, within_freedom, ratios) < _SIGNIFICANCE / len(ratios)
    return [table.columns[j].name for j in get_column_indices(table.columns)[is_related]]


def _check_known_labels(labels: Any, row_count: int) -> NDArray[Any] | None:
    """Return an object array of names, which are all int or all str, and None where unknown."""
    if labels is None:
        return None
    values = np.asarray(labels, object)
    values = values[:, 0] if values.shape == (row_count, 1) else values
    if values.shape != (row_count,):
        raise InputError(
            f"known_labels has shape {values.shape}, but the data have {row_count} rows. It needs "
            "one value per row, with None or NaN where the label is unknown."
        )
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:
        raise InputError("known_labels must hold numbers or text.") from None
    names = [_normalize_name(value) for value in distinct]
    if codes.min() >= 0 and None not in names:  # scikit-learn marks unlabeled rows with -1.
        names = [None if str(name) == "-1" else name for name in names]
    present = [name for name in names if name is not None]
    if not all(isinstance(name, int) and 0 <= name <= _MAX_NUMERIC_ID for name in present):
        names = [None if name is None else str(name) for name in names]
    return np.array([*names, None], object)[codes] if present else None


def _normalize_name(value: Any) -> ClusterId | None:
    if isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0:
        return int(value)  # type: ignore[call-overload, no-any-return]
    return str(value) if str(value).strip() else None


def _check_pairs(pairs: Any, row_count: int, name: str) -> Ints:
    """Return the distinct pairs, shape (n_pairs, 2), each with the lower index first."""
    try:
        values = np.asarray(list(pairs) if isinstance(pairs, set | zip) else pairs)
        if pairs is None or not values.size:
            return np.empty((0, 2), np.int64)
        is_valid = (
            values.shape[1:] == (2,) and values.dtype.kind in "iufO" and not (values % 1).any()
        )
    except TypeError, ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(
            f"{name} must hold pairs of row indices, such as [(0, 5), (2, 7)], not {pairs!r:.80}."
        )
    if len(invalid := values[(values < 0) | (values >= row_count)]):
        raise InputError(
            f"{name} names row {int(invalid[0])}, but the rows are 0 to {row_count - 1}."
        )
    return np.unique(np.sort(values.astype(np.int64), axis=1), axis=0)
