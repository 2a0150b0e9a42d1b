"""The table reader. docs/tables.md specifies its rules.

    file_formats      detects the format and returns a `RowStream`, through `delimited`,
                      `workbook`, `arff`, `json_lines`, `h5ad` or `typed_sources`
    partitioned       joins the files of a directory or a pattern, checked by `common_schema`
    layout            detects titles, the header and the first data row
    body              batches the data rows, and removes the footer and subtotals
    number_parser     parses numeric columns; `categories` encodes categorical ones
    decimal_marks     infers each column's decimal mark, and creates its parser
    column_selection  resolves the options that name columns; `column_values` reads them
    column_encoding   fits the encoders that `encoder_selection` assigns, to `encoder_input`
    training_input    infers each other column's role, by `column_roles` and `category_inference`
    prediction_input  encodes the columns of a fitted model, which `column_matching` finds
    numeric_frames    the fast path of the last two for a DataFrame of numbers
    annotated_data    the same two for an AnnData object or the matrix of `h5ad`

Every heuristic decision is logged in `notes`. Ambiguous input raises an `InputError` that names
the option that resolves it.
"""
