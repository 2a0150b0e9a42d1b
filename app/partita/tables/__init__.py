"""Table input and output: `reader` turns a file into `rows`, which `labeled_output` writes."""

from partita.tables.labeled_output import check_table_output as check_table_output
from partita.tables.labeled_output import write_labeled as write_labeled
from partita.tables.sources import check_dataset_outputs as check_dataset_outputs
from partita.tables.sources import get_input_path as get_input_path
from partita.tables.sources import load_table as load_table
from partita.tables.sources import resolve_dataset as resolve_dataset
