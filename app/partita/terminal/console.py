"""Console output: results go to standard output, log messages and progress to standard error."""

import json
import math
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from partita.terminal.streams import escape_control_characters, unwrap_stream


def make_console(*, stderr: bool = False) -> Console:
    """Return a Rich console that interprets no markup and does not wrap piped output."""

    class EscapingConsole(Console):
        def render_str(self, text: str, **options: Any) -> Text:
            # The stream escapes too, but only after Rich has measured the column widths.
            encoded = escape_control_characters(text).encode(self.encoding, "backslashreplace")
            return super().render_str(encoded.decode(self.encoding), **options)

    stream = unwrap_stream(sys.stderr if stderr else sys.stdout)
    width = None if stream.isatty() else 1_000
    return EscapingConsole(file=stream, width=width, markup=False, emoji=False, highlight=False)


def print_message(*lines: str) -> None:
    """Print each line to standard error, with control characters escaped."""
    for line in lines:
        print(escape_control_characters(line), file=sys.stderr)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], *, text_columns: int = 1
) -> None:
    """Print a table. The first `text_columns` columns are left-aligned, the rest right-aligned."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        is_text = index < text_columns
        justify: Any = "left" if is_text else "right"
        table.add_column(title, justify=justify, overflow="fold", no_wrap=not is_text)
    for row in rows:
        table.add_row(*(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row))
    make_console().print(table)


def print_json(result: dict[str, Any]) -> None:
    """Print `result` as standard JSON: NaN becomes null, and infinity "inf" or "-inf"."""

    def replace_non_finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: replace_non_finite(item) for key, item in value.items()}
        if isinstance(value, list):
            return [replace_non_finite(item) for item in value]
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        return value

    print(json.dumps(replace_non_finite(result)))


def install_warning_printer() -> None:
    """Make Python print only the message of a warning, without its source location."""

    def print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        print_message(f"Warning: {message}")

    warnings.showwarning = print_warning
