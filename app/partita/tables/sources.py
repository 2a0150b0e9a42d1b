"""Resolves the DATA argument of a command to a dataset."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from partita.storage.outputs import STANDARD_STREAM, AnyPath, check_outputs
from partita.tables.datasets.file import File
from partita.tables.datasets.suite import Suite, is_suite
from partita.tables.encoder_settings import EncoderSettings
from partita.tables.file_listing import check_outputs_outside
from partita.tables.frames import apply_encoders
from partita.tables.labeled_output import check_h5ad_output
from partita.tables.sampling.loading import SamplingPolicy
from partita.tables.weights import assign_feature_weights, get_required_names
from partita_core.dataset import Dataset, Table
from partita_core.errors import InputError
from partita_registry.registry import registry, resolve

_SPEC = re.compile(r"\s*(\w+)\s*(\(.*\))?\s*", re.DOTALL)


def resolve_dataset(source: str, **reader_options: Any) -> Dataset:
    """Return the dataset for a path, "-" or a spec. Options that are None or [] are ignored."""
    options = {name: value for name, value in reader_options.items() if value not in (None, [])}
    spec = _SPEC.fullmatch(source)
    # A directory named "iris" must not shadow the built-in dataset.
    is_file = os.path.exists(source) and not os.path.isdir(source)  # noqa: PTH110, PTH112
    if not is_file and is_suite(source):
        source = Suite(path=source).to_spec()
    elif source == STANDARD_STREAM or is_file or not spec or is_table_directory(source):
        return cast(Dataset, registry.build("dataset", "file", {**options, "path": source}))
    elif not registry.find("dataset", spec[1]):
        try:
            resolve(Dataset, spec[1])
        except InputError as error:
            raise InputError(f"There is no file {source}. {error}") from None
    dataset = resolve(Dataset, source)
    if unsupported := [name for name in options if name not in type(dataset).model_fields]:
        flag = unsupported[0].replace("_", "-")
        raise InputError(f"--{flag} applies to files, not to the dataset {dataset.name}.")
    if not options:
        return dataset
    return cast(Dataset, registry.copy_with_options(dataset, options))


def is_table_directory(source: str, parent: Path = Path()) -> bool:
    """Return whether `source` is a directory, and not the name of a dataset."""
    return (parent / source).is_dir() and not registry.find("dataset", source)


def load_table(
    dataset: Dataset,
    feature_weights: Mapping[str, Any] | None,
    encoders: EncoderSettings | None = None,
    sampling: SamplingPolicy | None = None,
) -> Table:
    """Load `dataset` with `feature_weights`, whose keys are names or indices from 1.

    With `sampling`, the result for a large file is a `SampledTable`.
    """
    required = get_required_names(feature_weights)
    table = (
        dataset.load(required, encoders, sampling)
        if type(dataset) is File
        else apply_encoders(dataset.load(), encoders)
    )
    return assign_feature_weights(table, feature_weights)


def check_dataset_outputs(
    dataset: Dataset, *outputs: AnyPath | None, inputs: Iterable[AnyPath] = ()
) -> None:
    """Call `check_outputs`, with the files of `dataset` among the `inputs`."""
    path = get_input_path(dataset)
    check_outputs(*outputs, inputs=[path, *inputs])
    check_outputs_outside(path, *outputs)
    for output in outputs:
        check_h5ad_output(path, output)


def get_input_path(dataset: Dataset) -> str | None:
    """Return the path that `dataset` reads, or None, for the `inputs` of `check_outputs`."""
    path = (
        dataset.list_sets()[0].path
        if isinstance(dataset, Suite)
        else getattr(dataset, "path", None)
    )
    return "/dev/stdin" if path == STANDARD_STREAM else path
