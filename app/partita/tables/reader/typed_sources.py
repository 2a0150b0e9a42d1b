"""Readers for sources with typed columns: Parquet files, NumPy arrays and DataFrames."""

from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from partita.tables.column_names import get_default_name, get_frame_header
from partita.tables.rows import Block, RowStream
from partita_core.errors import InputError
from partita_core.limits import MAX_COLUMNS, require_within

_BLOCK_CELLS = 500_000
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def read_parquet(file: IO[bytes], row_groups: range | None = None) -> RowStream:
    # Without buffering, a whole row group is read at once.
    source = pq.ParquetFile(file, pre_buffer=False, buffer_size=2**16)
    schema = source.schema_arrow
    batches = source.iter_batches(_compute_block_size(len(schema)), row_groups)
    # Only the pandas metadata identifies the index and the categoricals with numeric values.
    metadata = schema.pandas_metadata or {}
    index_names = metadata.get("index_columns", [])
    categorical = {
        column.get("field_name")
        for column in metadata.get("columns", [])
        if column["pandas_type"] == "categorical" and not column["metadata"]["ordered"]
    }
    return RowStream(
        schema.names,
        (Block(batch.columns) for batch in batches if batch.num_rows),
        nominal_columns={
            j for j, field in enumerate(schema) if _is_nominal(field) or field.name in categorical
        },
        date_columns={j for j, field in enumerate(schema) if _is_date(field)},
        index_columns={j for j, name in enumerate(schema.names) if name in index_names},
        is_locale_independent=True,
        declared_row_count=source.metadata.num_rows,
        row_group_sizes=[
            source.metadata.row_group(i).num_rows for i in range(source.num_row_groups)
        ],
    )


def read_npy(path: str | Path) -> RowStream:
    hint = "Expected a 1-D or 2-D array of real numbers. Object arrays are never unpickled."
    try:
        array = np.load(path, mmap_mode="r")
    except ValueError as error:
        raise InputError(f"The array is damaged or holds objects ({error}). {hint}") from None
    shape, fields = array.shape, array.dtype.names
    kinds = {array.dtype[name].kind for name in fields} if fields else {array.dtype.kind}
    if not kinds <= set("biufUSM") or not 1 <= array.ndim <= (1 if fields else 2):
        raise InputError(f"The array has shape {shape} and type {array.dtype}. {hint}")
    width = len(fields) if fields else (*shape, 1)[1]
    block_size = _compute_block_size(width)

    def read_block(start: int) -> Block:
        batch = np.load(path, mmap_mode="r")[
            start : start + block_size
        ]  # Remapping frees old pages.
        columns = [batch[name] for name in fields] if fields else batch.reshape(-1, width).T
        return Block(list(map(_convert_array, columns)))

    names, blocks = (
        list(fields or map(get_default_name, range(width))),
        map(read_block, range(0, shape[0], block_size)),
    )
    return RowStream(
        names,
        blocks,
        has_header=bool(fields),
        is_locale_independent=True,
        declared_row_count=shape[0],
    )


def read_frame(frame: Any) -> RowStream:
    """Return `frame` as a stream of one block, whose Arrow types preserve its dtypes."""
    header, has_header = get_frame_header(frame)
    _check_width(len(header))
    columns = [_convert_series(series) for _, series in frame.items()]
    fields = [pa.field("", column.type) for column in columns]
    return RowStream(
        header,
        iter([Block(columns)]),
        has_header=has_header,
        nominal_columns={j for j, field in enumerate(fields) if _is_nominal(field)},
        date_columns={j for j, field in enumerate(fields) if _is_date(field)},
        is_locale_independent=True,
        reopen=partial(read_frame, frame),
    )


def find_durations(block: Block) -> list[int]:
    """Return the indices of the columns with a duration type."""
    return [
        j
        for j, cells in enumerate(block.columns)
        if pa.types.is_duration(get_value_type(cells.type))
    ]


def convert_durations(block: Block) -> Block:
    """Return `block` with each duration column as float seconds."""
    columns = list(block.columns)
    for j in find_durations(block):
        duration_type = get_value_type(columns[j].type)
        ticks = columns[j].cast(duration_type).cast(pa.int64()).cast(pa.float64(), safe=False)
        columns[j] = pc.divide(ticks, _TICKS_PER_SECOND[duration_type.unit])
    return block._replace(columns=columns)


def promote_types(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Return a type that holds the values of both types, or raise `pa.ArrowException`."""
    schemas = [pa.schema({"": data_type}) for data_type in (first, second)]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def get_value_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type of the values of a dictionary type, and any other type unchanged."""
    return data_type.value_type if pa.types.is_dictionary(data_type) else data_type


def _is_nominal(field: pa.Field) -> bool:
    """Return whether the type is categorical. Ordered numbers are numeric: they have distances."""
    if not pa.types.is_dictionary(field.type):
        return False
    values = field.type.value_type
    is_number = pa.types.is_integer(values) or pa.types.is_floating(values)
    return not (field.type.ordered and is_number)


def _is_date(field: pa.Field) -> bool:
    """Return whether the type is a date, a time or a pandas Period."""
    values = get_value_type(field.type)
    # Until pandas has registered its extension types, only the field's metadata names them.
    stored_name = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if getattr(values, "extension_name", stored_name) == "pandas.period":
        return True
    return bool(pa.types.is_temporal(values) and not pa.types.is_duration(values))


def _check_width(width: int) -> None:
    require_within(MAX_COLUMNS, width, "columns")
    if not width:
        raise InputError("The table has no columns.")


def _compute_block_size(width: int) -> int:
    _check_width(width)
    return max(_BLOCK_CELLS // width, 500)


def _convert_array(column: Any) -> pa.Array:
    if column.dtype.kind == "f" and column.dtype.itemsize not in (4, 8):
        return pa.array(column.astype(np.float64))
    if column.dtype.kind == "S":
        return pa.array(column.astype(str))
    return pa.array(np.array(column, column.dtype.newbyteorder("=")))


def _convert_series(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException, TypeError, OverflowError:
        if series.dtype.kind in "biuf":  # Sparse, big-endian or extended precision.
            return pa.array(series.to_numpy(np.float64), from_pandas=True)
        # The column mixes numbers and text.
        texts = pa.array(series.astype("string"), from_pandas=True)
        return texts.dictionary_encode() if series.dtype == "category" else texts
