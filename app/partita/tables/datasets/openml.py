"""Datasets from openml.org, which scikit-learn downloads and caches."""

from pathlib import Path
from typing import Any
lazy from http.client import HTTPException

lazy import pandas as pd
lazy from sklearn import datasets
lazy from sklearn.datasets._openml import _get_data_features

from partita.tables.class_labels import count_classes
from partita.tables.datasets.file import File
from partita_core.component import option
from partita_core.dataset import Dataset, Table
from partita_core.errors import InputError
from partita_core.limits import MAX_CLUSTERS, MAX_COLUMNS, require_within
lazy from partita.tables.reader.column_values import MAX_TABLE_CELLS
lazy from partita.tables.reader.training_input import read_table
lazy from partita.tables.reader.typed_sources import read_frame


class OpenML(Dataset):
    """A cached dataset from openml.org. A nominal target provides the reference labels."""

    rows_are_public = True

    id: int = option(..., "The number in openml.org/d/ID.", low=1)
    k: int | None = option(
        None, "The number of clusters. Default: the number of classes.", low=1, high=MAX_CLUSTERS
    )

    def load(self) -> Table:
        hint = f"Save the table from https://www.openml.org/d/{self.id} and pass its path."
        return download_table(self.id, self.k, hint)


def download_table(openml_id: int, k: int | None, hint: str) -> Table:
    """Return the dataset `openml_id`. `hint` is appended to the message of a download error."""
    cache_directory = str(Path(datasets.get_data_home(), "openml"))
    try:
        # No public function returns the feature list, so pyproject.toml bounds the version.
        features = _get_data_features(openml_id, cache_directory, n_retries=1)
        flagged_targets = [
            feature["name"] for feature in features if feature["is_target"] == "true"
        ]
        is_nominal = {feature["name"]: feature["data_type"] == "nominal" for feature in features}
        bunch = datasets.fetch_openml(
            data_id=openml_id,
            # scikit-learn rejects a target with missing values, and drops a sparse one's zeros.
            target_column=None,
            n_retries=1,
            # With dtype="category", pandas parses 1 and 01 as the same number.
            read_csv_kwargs={
                "dtype": {j: str for j, flag in enumerate(is_nominal.values()) if flag}
            },
        )
    except (OSError, HTTPException, ValueError) as error:
        reason = str(error).rstrip(".")
        raise InputError(
            f"Cannot download dataset {openml_id} from OpenML: {reason}. {hint}"
        ) from None
    except (KeyError, TypeError) as error:
        raise InputError(
            f"OpenML's response for dataset {openml_id} is malformed ({error!r}). Delete it from "
            f"the cache in {cache_directory} to retry. {hint}"
        ) from None
    frame = _densify_frame(bunch) if bunch.frame is None else bunch.data
    for name in frame.select_dtypes("str"):
        if is_nominal[name]:
            frame[name] = frame[name].str.replace(r"^'(.*)'$", r"\1", regex=True).astype("category")
    default_targets = (bunch.details.get("default_target_attribute") or "").split(",")
    targets = [name for name in flagged_targets or map(str.strip, default_targets) if name in frame]
    non_empty = frame.columns[frame.notna().any()]
    label = None
    if len(targets) == 1 and targets[0] in non_empty and frame[targets[0]].dtype.kind not in "fiu":
        label = targets[0]
    else:
        frame = frame.drop(columns=targets)
    nominal = [name for name in frame.select_dtypes("category") if name in non_empty]
    options = File(path="", label=label, categorical=tuple(n for n in nominal if n != label))
    table = read_table(read_frame(frame), options)
    table.k = k or (None if table.labels is None else count_classes(table.labels) or None)
    if label is None:
        table.excluded_columns |= dict.fromkeys(targets, "a target, but not one column of classes")
    return table


def _densify_frame(bunch: Any) -> Any:
    """Return a sparse dataset as a DataFrame, with category codes decoded."""
    n_rows, n_columns = bunch.data.shape
    require_within(MAX_COLUMNS, n_columns, "columns")
    require_within(MAX_TABLE_CELLS, n_rows * n_columns, "cells in a table")
    frame = pd.DataFrame(bunch.data.toarray(), columns=bunch.feature_names)
    for name, categories in bunch.categories.items():
        frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), categories)
    return frame
