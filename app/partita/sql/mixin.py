"""The estimator's method `export_sql`."""

import warnings
from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted
lazy import pandas as pd

from partita.tables.datasets.file import File
from partita.tables.frames import encode_anndata, to_frame
from partita.tables.reader.annotated_data import is_anndata
from partita_core.errors import ClusteringWarning
from partita_core.matrices import is_sparse, to_dense
from partita_numerics.row_sampling import sample_row_indices
lazy from partita.sql.export import export_statement
lazy from partita.sql.sample import MAX_SAMPLE_ROWS, get_source_columns
lazy from partita.tables.reader.typed_sources import read_frame


class SqlExportMixin:
    """`export_sql` of `NeuralClustering`."""

    def export_sql(
        self: Any, X: ArrayLike, *, table: str = "customers", dialect: str = "sqlite"
    ) -> str:
        """Return one SELECT statement that approximates `predict` in a database.

        The statement is fitted to the model's labels near three quarters of the rows of X. Its
        first comment states its agreement with the model on the others. If that is below 90%, or
        below 50% in a cluster, or if it omits a cluster, `ClusteringWarning` is emitted.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            At least 20 unscaled rows, with the column names and types of the database table.
        table : str, default="customers"
            The table to select from. It may be qualified, as in ``"sales.customers"``.
        dialect : str, default="sqlite"
            A dialect of SQLGlot, such as "postgres", "duckdb", "bigquery" or "snowflake".

        Returns
        -------
        str
            The statement. Its result has the table's columns and ``cluster``.

        Raises
        ------
        InputError
            If the model reads a column that SQL cannot encode, such as free text.

        Examples
        --------
        >>> import sqlite3
        >>> import pandas as pd
        >>> import partita
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris(as_frame=True).data
        >>> model = partita.NeuralClustering(3, random_state=0).fit(X)
        >>> database = sqlite3.connect(":memory:")
        >>> X.to_sql("flowers", database, index=False)
        150
        >>> result = pd.read_sql(model.export_sql(X, table="flowers"), database)
        >>> bool((result["cluster"] == model.labels_).mean() > 0.95)
        True
        >>> database.close()
        """
        check_is_fitted(self, "model_")
        get_source_columns(self.model_)  # Rejects a wide matrix before it is made dense.
        if (frame := to_frame(X)) is None:
            is_named = is_anndata(X)
            matrix = (
                encode_anndata(X, self.model_) if is_named else self._validate_array(X, reset=False)
            )
            if is_sparse(matrix):
                matrix = to_dense(matrix[sample_row_indices(matrix.shape[0], MAX_SAMPLE_ROWS)])
            frame = pd.DataFrame(
                matrix, columns=self.model_.features if is_named else None, copy=False
            )
        export = export_statement(self.model_, read_frame(frame), File(path=""), table, dialect)
        if export.warning:
            warnings.warn(export.warning, ClusteringWarning, stacklevel=2)
        return export.statement
