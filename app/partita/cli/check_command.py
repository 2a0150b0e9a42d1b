"""`partita check`: runs the contract checks on a component."""

from typing import Annotated

import typer

from partita.cli.options import PluginFiles, load_plugins
from partita.terminal.console import print_table
from partita_core.errors import InputError
lazy from partita_registry.checks import contract_checks


def check_component(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A component's name or spec.")],
    plugin: PluginFiles = None,
) -> None:
    """Run the contract checks on a component. Exits with 1 if any fails."""
    load_plugins(plugin)
    results = []
    for check in contract_checks(name):
        try:
            check()
        except Exception as error:
            is_expected = isinstance(error, AssertionError | InputError)
            results.append(("FAILED", check.title, f"{error}" if is_expected else f"{error!r}"))
        else:
            results.append(("passed", check.title, ""))
    print_table(["Result", "Check", "Reason"], results, text_columns=3)
    if any(result[0] == "FAILED" for result in results):
        raise typer.Exit(1)
