"""`partita predict`: label new rows with a stored model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from partita.cli.options import ModelSource, PluginFiles, SchedulerAddress, TrustCode, load_plugins
from partita.cli.table_options import CONSTRAINT_OPTIONS, DataSource, add_reader_options
from partita.terminal.console import print_message
lazy from partita.model_sources import load_model
lazy from partita.prediction.labeler import Labeler
lazy from partita.prediction.table_prediction import is_directory_output, label_dataset
lazy from partita.tables import check_dataset_outputs, get_input_path, resolve_dataset
lazy from partita.tables.file_listing import check_outputs_outside
lazy from partita.tables.labeled_output import check_table_output


@add_reader_options(exclude=["categorical", "sample_weight", *CONSTRAINT_OPTIONS])
def predict_labels(
    reader_options: dict[str, Any],
    model_source: ModelSource,
    source: DataSource,
    out: Annotated[
        str,
        typer.Option(
            metavar="PATH", help="The output: a file, DIRECTORY/ or - for standard output."
        ),
    ] = "-",
    details: Annotated[
        bool,
        typer.Option(
            "--details", help="Add each row's confidence and anomaly score (strangeness)."
        ),
    ] = False,
    scheduler: SchedulerAddress = None,
    plugin: PluginFiles = None,
    trust_code: TrustCode = False,
) -> None:
    """Label a table's rows with a stored model.

    Columns are matched by name. --columns, --drop and --label apply only if there is no header.
    """
    load_plugins(plugin)
    dataset = resolve_dataset(source, **reader_options)
    if is_directory_output(out):
        check_outputs_outside(
            get_input_path(dataset), Path(out, "part.csv"), Path(out, "part.parquet")
        )
    else:
        check_dataset_outputs(dataset, out, inputs=[model_source, *(plugin or [])])
        check_table_output(out)
    model = load_model(model_source, trust_code=trust_code)
    labeler = Labeler(model, details)
    print_message(*label_dataset(dataset, labeler, out, scheduler))
    if labeler.drift and (warning := labeler.drift.get_warning()):
        print_message(f"Warning: {warning}")
    sizes = labeler.sizes
    texts = (f"{size}" + f" (cluster {key})" * bool(model.unit_ids) for key, size in sizes.items())
    print_message(f"Labeled {sizes.total():,} rows. Cluster sizes: {', '.join(texts)}.")
