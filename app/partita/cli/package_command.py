"""`partita package`: make a self-contained MLflow model."""

import shlex
from typing import Annotated

import typer

from partita.cli.options import ModelSource, PluginFiles, TrustCode, load_plugins
from partita.terminal.console import print_message
lazy from partita.deployment.package import package_model
lazy from partita.model_sources import get_run_id, load_model


def package_stored_model(
    model_source: ModelSource,
    out: Annotated[
        str | None, typer.Option(metavar="DIRECTORY", help="The directory to create.")
    ] = None,
    register: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Add a version of NAME to MLflow's model registry."),
    ] = None,
    plugin: PluginFiles = None,
    trust_code: TrustCode = False,
) -> None:
    """Package a model with Partita and its plugins, so that MLflow can serve it anywhere.

    The package's URI is printed to standard output.
    """
    load_plugins(plugin)
    model = load_model(model_source, trust_code=trust_code)
    uri = package_model(model, out, register, get_run_id(model_source))
    print(uri)
    print_message(f"To serve it: mlflow models serve --model-uri {shlex.quote(uri)}")
