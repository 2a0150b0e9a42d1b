"""The datasets of a benchmark: the factorial design, the bundled real sets, or the user's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple

from partita.study.dataset_entries import load_datasets
from partita.study.shared_table import SharedTable
from partita.study.study_file import StudySettings
from partita.tables.class_labels import count_classes, encode_classes
from partita.tables.datasets.suite import Suite
from partita_core.dataset import Dataset, Table
from partita_core.errors import InputError
from partita_core.scaler import Scaler
from partita_numerics.row_sampling import sample_row_indices
from partita_registry.registry import resolve

BUNDLED_NAMES = ("iris", "wine", "breast_cancer", "digits")
GENERATED_ROWS, MAX_BUNDLED_ROWS, MAX_USER_ROWS = 240, 300, 2_000


class BenchmarkDataset(NamedTuple):
    """A labeled table with its k, after sampling."""

    data: SharedTable
    k: int
    source: Dataset | None
    """None for an in-memory table."""
    source_row_count: int
    factors: dict[str, str]
    """The level of each factor by which results are broken down."""


def iter_design(replicates: int) -> Iterator[dict[str, Any]]:
    """Yield the options of `factorial` for 36 datasets per replicate.

    A replicate is an orthogonal array of strength 2: any two factors have all combinations of
    their levels equally often. Six consecutive replicates are the full factorial.
    """
    for replicate, a, b, c, d in product(range(replicates), range(3), range(3), range(2), range(2)):
        yield {
            "clusters": (2, 4, 8)[a],
            "dimensions": (2, 4, 8)[b],
            "overlap": (0.0001, 0.02)[c],
            "density": (1, 4)[d],
            "noise": (0, 0.1)[(c + d + replicate) % 2],
            "shape": ("spherical", "elongated", "curved")[(a + b + 2 * c + d + replicate) % 3],
        }


def load_benchmark_datasets(
    suite: str | PathLike[str] | None,
    entries: Sequence[Any],
    replicates: int | None,
    rows: int | None,
    scaler: Scaler | None,
) -> tuple[list[BenchmarkDataset], dict[str, str]]:
    """Return the datasets, and the error message of each set of `suite` that cannot be used.

    Without `scaler`, the design and the suite keep their geometry, and others are standardized.
    """
    unscaled, standard = (scaler or resolve(Scaler, name) for name in ("none", "standard"))
    is_default, datasets, errors = suite is None and not entries, [], {}
    for seed, options in enumerate(iter_design(replicates or int(is_default))):
        title = f"k{options['clusters']}-d{options['dimensions']}-{options['shape']}-{seed}"
        sizes = {"rows": rows or GENERATED_ROWS, "seed": seed}
        entry = {"name": "factorial", "title": title, **options, **sizes}
        factors = {"source": "generated"} | {name: str(level) for name, level in options.items()}
        datasets.append(
            _load_entries([entry], unscaled, sizes["rows"])[0]._replace(factors=factors)
        )
    has_design = bool(datasets)

    def add_datasets(source_name: str, loaded: list[BenchmarkDataset]) -> None:
        for dataset in loaded:  # Mixing measured and designed levels would unbalance the design.
            factors = {"source": source_name} | ({} if has_design else dataset.factors)
            datasets.append(dataset._replace(factors=factors))

    if is_default:
        add_datasets("real", _load_entries(BUNDLED_NAMES, standard, rows or MAX_BUNDLED_ROWS))
    if entries:
        add_datasets("given", _load_entries(entries, standard, rows or MAX_USER_ROWS))
    for member in [] if suite is None else Suite(path=fspath(suite)).list_sets():
        try:
            loaded = _load_entries([member], unscaled, rows or MAX_USER_ROWS)
            add_datasets(member.title.partition("/")[0], loaded)
        except InputError as error:
            errors[member.title] = str(error)
    if not datasets:
        raise InputError(f"No set of the suite can be used. {next(iter(errors.values()))}")
    names = [dataset.data.name for dataset in datasets]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two datasets are called {repeated[0]!r}. Remove one.")
    return datasets, errors


def _load_entries(entries: Sequence[Any], scaler: Scaler, max_rows: int) -> list[BenchmarkDataset]:
    """Load a study's `datasets` entries, and sample each to at most `max_rows` rows."""
    # k is that of the true classes, so an entry need not declare one.
    settings = StudySettings(name="benchmark", datasets=list(entries), k=["auto"])
    datasets = []
    for data, _, source in load_datasets(settings, scaler, Path.cwd()):
        if data.table.labels is None:
            raise InputError(
                f"Dataset {data.name} has no true classes, which the benchmark needs. Name their "
                "column, as in \"file(path='data.csv', label='class')\"."
            )
        table = _sample_table(data.table.repeat_rows(), max_rows)
        classes = encode_classes(table.labels)  # type: ignore[arg-type]
        if not 2 <= (k := count_classes(classes)) <= len(classes) // 2:
            raise InputError(
                f"Dataset {data.name} has {k:,} classes in {len(classes):,} rows. The benchmark "
                "needs at least two classes, and twice as many rows as classes."
            )
        width = len(table.features)
        factors = {
            "clusters": "2" if k == 2 else "3 to 5" if k <= 5 else "6 or more",
            "dimensions": "1 to 3" if width <= 3 else "4 or more",
            "noise": "yes" if classes.min() < 0 else "no",
        }
        sampled = SharedTable(data.name, table, scaler)
        datasets.append(BenchmarkDataset(sampled, k, source, data.table.X.shape[0], factors))
    return datasets


def _sample_table(table: Table, max_rows: int) -> Table:
    rows = sample_row_indices(table.X.shape[0], max_rows)
    labels, *alternatives = (
        encode_classes(labels)[rows]  # type: ignore[arg-type]
        for labels in (table.labels, *table.alternative_labels)
    )
    return replace(table.take(rows), labels=labels, alternative_labels=alternatives)
