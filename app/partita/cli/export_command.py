"""`partita export`: write a stored model as a SQL statement."""

from typing import Annotated, Any

import typer
lazy import pandas as pd

from partita.cli.options import ModelSource, PluginFiles, TrustCode, load_plugins
from partita.cli.table_options import CONSTRAINT_OPTIONS, DataSource, add_reader_options
from partita.storage.outputs import STANDARD_STREAM, write_atomically
from partita.terminal.console import print_message
from partita.terminal.streams import print_file
lazy from partita.model_sources import load_model
lazy from partita.sql.export import export_statement
lazy from partita.sql.sample import get_source_columns
lazy from partita.tables import check_dataset_outputs, resolve_dataset
lazy from partita.tables.datasets.file import File
lazy from partita.tables.reader.partitioned import open_table
lazy from partita.tables.reader.typed_sources import read_frame
lazy from partita_core.dataset import decode_columns


@add_reader_options(exclude=["categorical", "sample_weight", *CONSTRAINT_OPTIONS])
def export_model(
    reader_options: dict[str, Any],
    model_source: ModelSource,
    source: DataSource,
    table: Annotated[
        str, typer.Option(metavar="NAME", help="The table to select from, or SCHEMA.TABLE.")
    ] = "customers",
    dialect: Annotated[
        str,
        typer.Option(metavar="NAME", help="sqlite, postgres, duckdb, bigquery, snowflake, ..."),
    ] = "sqlite",
    out: Annotated[
        str, typer.Option(metavar="FILE", help="The output file; - is standard output.")
    ] = STANDARD_STREAM,
    plugin: PluginFiles = None,
    trust_code: TrustCode = False,
) -> None:
    """Write a SQL statement that approximates a stored model.

    The statement is fitted on three quarters of DATA, and compared with the model on the rest.
    """
    load_plugins(plugin)
    dataset = resolve_dataset(source, **reader_options)
    check_dataset_outputs(dataset, out, inputs=[model_source, *(plugin or [])])
    model = load_model(model_source, trust_code=trust_code)
    names = [column.name for column in get_source_columns(model)]
    if isinstance(dataset, File):
        rows, options = open_table(dataset, names), dataset
    else:
        loaded = dataset.load()
        frame = pd.DataFrame(decode_columns(loaded.X, loaded.columns))
        rows, options = read_frame(frame), File(path="")
    export = export_statement(model, rows, options, table, dialect)
    if out == STANDARD_STREAM:
        print_file(f"{export.statement}\n")
    else:
        with write_atomically(out) as path:
            path.write_text(f"{export.statement}\n", encoding="utf-8")
    summary = f"Warning: {export.warning}" if export.warning else f"Wrote the SQL. {export.summary}"
    print_message(*rows.notes, summary)
