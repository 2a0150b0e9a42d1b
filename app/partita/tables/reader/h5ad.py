"""Reads and writes .h5ad files. The stream's columns are `obs`, and its features the matrix."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
lazy import anndata
lazy import h5py
lazy from scipy.sparse import vstack

from partita.tables.column_names import NameIndex, make_unique_names
from partita.tables.encoder_settings import EncoderSettings
from partita.tables.reader.annotated_data import build_matrix_table, get_matrix, get_variable_names
from partita.tables.reader.categories import read_labels
from partita.tables.reader.column_roles import ExclusionReason
from partita.tables.reader.column_selection import resolve_selection
from partita.tables.reader.configuration import ReaderOptions
from partita.tables.reader.number_parser import MissingMarkers
from partita.tables.reader.typed_sources import read_frame
from partita.tables.rows import Block, MatrixSource, RowStream
from partita.tables.weights import check_sample_weight
from partita_core.dataset import Table
from partita_core.errors import InputError, require_extra
from partita_core.matrices import is_sparse

_BLOCK_CELLS = 25_000_000
_MIN_BLOCK_ROWS = 2_000


def read_h5ad(path: str | Path, files: ExitStack) -> RowStream:
    """Return the stream of `obs`, after its index, with the rows of the matrix as each `X`."""
    require_extra("anndata", "AnnData", "An .h5ad file")
    adata = anndata.read_h5ad(path, backed="r")
    files.callback(adata.file.close)
    X, obs = get_matrix(adata), adata.obs
    if getattr(X, "format", None) == "csc":  # Its rows cannot be read in blocks.
        X = X.to_memory().tocsr()
    rows = read_frame(obs.reset_index(names=obs.index.name or "obs_names", allow_duplicates=True))
    (whole,), size = rows.blocks, max(_BLOCK_CELLS // max(adata.n_vars, 1), _MIN_BLOCK_ROWS)

    def iter_blocks() -> Iterator[Block]:
        for start in range(0, adata.n_obs, size):
            batch = slice(start, min(start + size, adata.n_obs))
            yield Block([cells[batch] for cells in whole.columns], X=X[batch])

    rows.blocks, rows.index_columns = iter_blocks(), {0}
    rows.matrix = MatrixSource(get_variable_names(adata), Path(path))
    return rows


def read_matrix_table(
    rows: RowStream,
    variable_names: list[str],
    options: ReaderOptions,
    encoders: EncoderSettings | None,
) -> Table:
    """Consume `rows`. --columns and --drop name variables, and the other options `obs` columns."""
    if options.categorical:
        raise InputError("--categorical does not apply to .h5ad, whose features are numbers.")
    selection = resolve_selection(rows, options.model_copy(update={"columns": (), "drop": ()}), ())
    blocks, markers = list(rows.blocks), MissingMarkers(options.na)
    matrices: list[Any] = [block.X for block in blocks]
    X = vstack(matrices, format="csr") if is_sparse(matrices[0]) else np.concatenate(matrices)
    names, obs = make_unique_names(variable_names), Block.concatenate(blocks).columns
    del blocks, matrices
    if options.columns or options.drop:
        index = NameIndex(names, "variable")
        chosen = index.resolve_indices(options.columns, "--columns") or range(len(names))
        kept = sorted({*chosen} - {*index.resolve_indices(options.drop, "--drop")})
        X, names = X[:, kept], [names[j] for j in kept]
    table = build_matrix_table(X, names, encoders)
    table.k, table.notes = options.k, rows.notes
    table.selected_columns = names if options.columns else []
    table.excluded_columns = {rows.names[0]: str(ExclusionReason.INDEX)}
    if selection.label is not None:
        table.labels = read_labels(obs[selection.label], markers, "--label")
    if selection.known_labels is not None:
        table.known_labels = read_labels(obs[selection.known_labels], markers, "--known-labels")
    if (j := selection.weight) is not None:
        name = f"The sample weight {rows.names[j]!r}"
        table.sample_weight = check_sample_weight(np.asarray(obs[j]), X.shape[0], name)
    return table


def write_h5ad(rows: RowStream, path: Path, added_names: Sequence[str]) -> None:
    """Copy the source file of `rows` to `path`, and add their last columns to its `obs`."""
    if rows.matrix is None:
        raise InputError("The output is .h5ad, but the input is not an AnnData file.")
    start = -len(added_names)
    tables = [pa.table(list(block.columns[start:]), names=added_names) for block in rows.blocks]
    added = pa.concat_tables(tables).to_pandas()
    shutil.copyfile(rows.matrix.path, path)
    with h5py.File(path, "r+") as file:
        obs = anndata.io.read_elem(file["obs"])
        for j, (name, values) in enumerate(added.items()):
            # Scanpy groups and colors by categorical columns. The first one is the cluster.
            obs[name] = values.to_numpy() if j else values.astype("category").array
        anndata.io.write_elem(file, "obs", obs)
