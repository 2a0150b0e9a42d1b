"""The problems on which settings are compared."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from partita.fitting import defaults
from partita.study.shared_table import SharedTable
from partita.tables.encoder_settings import create_encoder_settings
from partita.tables.sources import load_table
from partita_core.dataset import Dataset
from partita_core.errors import InputError
from partita_core.method import EncoderChoices
from partita_core.scaler import Scaler
from partita_registry.registry import resolve


class TuningProblem(NamedTuple):
    """A dataset with the k and the seed at which every setting is evaluated on it."""

    data: SharedTable
    k: int
    seed: int


def varies_with_seed(dataset: Dataset) -> bool:
    """Return whether the dataset has a `seed` option that is unset, as `generated` does."""
    return "seed" in type(dataset).model_fields and "seed" not in dataset.model_fields_set


def build_problems(
    datasets: Sequence[Dataset], k: int | None, seeds: Iterable[int], encoders: EncoderChoices = ()
) -> list[TuningProblem]:
    """Return one problem per seed, cycling through `datasets`. The seed also generates the rows."""

    @cache
    def load_shared_table(dataset_index: int, seed: int | None) -> SharedTable:
        dataset = datasets[dataset_index]
        if seed is not None:
            dataset = dataset.model_copy(update={"seed": seed})
        table = load_table(dataset, None, create_encoder_settings(encoders))
        return SharedTable(dataset.to_spec(), table, resolve(Scaler, defaults.SCALE))

    problems = []
    for problem_index, problem_seed in enumerate(seeds):
        dataset_index = problem_index % len(datasets)
        data = load_shared_table(
            dataset_index, problem_seed if varies_with_seed(datasets[dataset_index]) else None
        )
        if not (n_clusters := data.table.k or k):
            raise InputError(f"{data.name} declares no number of clusters. Set k.")
        problems.append(TuningProblem(data, n_clusters, problem_seed))
    return problems
