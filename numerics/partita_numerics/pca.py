"""Principal component analysis of dense and sparse rows."""

from typing import Any

import numpy as np
from scipy.linalg import eigh
lazy from sklearn.utils.extmath import randomized_svd

from partita_numerics.arrays import Floats

_MAX_EXACT_SIZE = 400  # With at most this many columns or rows, an exact solution is fastest.
_OVERSAMPLES = 20
_POWER_ITERATIONS = 2


def compute_principal_axes(centered: Floats, max_count: int) -> Floats:
    """Return at most `max_count` axes, shape (n_features, n_axes), by descending variance."""
    row_count, feature_count = centered.shape
    if feature_count <= _MAX_EXACT_SIZE:
        eigenvectors = eigh(centered.T @ centered, check_finite=False, driver="evd")[1]
        return np.array(eigenvectors[:, ::-1][:, :max_count])
    rows = centered.astype(np.float32)
    if row_count > _MAX_EXACT_SIZE:
        return _compute_singular_vectors(rows, max_count)[:, :max_count].astype(np.float64)
    basis = _compute_row_basis(rows)
    axes: Floats = basis @ compute_principal_axes((rows @ basis).astype(np.float64), max_count)
    return axes


def compute_sparse_principal_axes(rows: Any, means: Floats, max_count: int) -> Floats:
    """Return the principal axes of `rows - means` without forming that dense matrix.

    The rows are centered after projection onto their leading singular vectors.
    """
    basis = _compute_singular_vectors(rows.astype(np.float32), max_count)
    axes: Floats = basis @ compute_principal_axes(rows @ basis - means @ basis, max_count)
    return axes


def _compute_singular_vectors(rows: Any, count: int) -> Floats:
    """Return about `count` + `_OVERSAMPLES` leading right singular vectors, as columns."""
    _, singular_values, vectors = randomized_svd(
        rows,
        min(count + _OVERSAMPLES, *rows.shape),
        n_oversamples=0,
        n_iter=_POWER_ITERATIONS,
        power_iteration_normalizer="LU",
        random_state=0,
    )
    return np.asarray(vectors[singular_values >= 1e-6 * singular_values[0]].T)


def _compute_row_basis(rows: Floats) -> Floats:
    """Return an orthonormal basis of the row space, from the Gram matrix: faster than QR."""
    columns = rows.T.astype(np.float64)
    squares, vectors = eigh(columns.T @ columns, check_finite=False, driver="evd")
    kept = squares >= 1e-12 * squares.max()
    return np.asarray(columns @ (vectors[:, kept] / np.sqrt(squares[kept] + 1e-300)), np.float32)
