"""Helpers that save and load small tables, for the tests of tables and models."""

from pathlib import Path

import openpyxl

from partita.tables import resolve_dataset
from partita_core.scaled_table import ScaledTable
from partita_plugins.scalers import NoScaling

FAST_FIT_ARGUMENTS = ["-k", "2", "--no-track", "--budget", "1", "--start", "kmeans"]
FAST_FIT_ARGUMENTS += ["--objective", "entropy", "--architecture", "mlp"]


def save_file(content, name="table.csv", encoding="utf-8"):
    Path(name).write_bytes(content.encode(encoding) if isinstance(content, str) else content)
    return name


def save_workbook(name="table.xlsx", **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(name)
    return name


def load_table(name, **options):
    return resolve_dataset(str(name), **options).load()


def read_content(content, **options):
    return load_table(save_file(content), **options)


def impute_missing(table):
    """Return the features of `table`, with missing values replaced by the column median."""
    return ScaledTable(table, NoScaling()).view.X


def join_notes(table):
    return "\n".join(table.notes)
