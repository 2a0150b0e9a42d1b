"""The search over settings, and the evaluation of the best one on held-out problems."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd

from partita.fitting.defaults import TUNED_INDICES
from partita.fitting.single_run import make_method
from partita.study.identity import IdentityHasher
from partita.study.runner import JobRunner
from partita.study.study_file import MAX_STUDY_RUNS
from partita.tables import resolve_dataset
from partita.tracking.record_builder import get_component_params
from partita.tracking.schema import RunStatus
from partita.tracking.store import StoredRun, TrackedExperiment, translate_store_errors
from partita.tuning.domains import get_domains, sample_settings
from partita.tuning.fingerprints import compute_fingerprint
from partita.tuning.problems import TuningProblem, build_problems, varies_with_seed
from partita.tuning.successive_halving import compute_round_sizes, select_promoted
from partita.tuning.trials import SNAPSHOT_COUNT, Losses, TrialJob, read_losses
from partita_core.dataset import Dataset
from partita_core.errors import InputError
from partita_core.limits import require_within
from partita_core.method import MethodConfig, require_count
from partita_core.optimizer import Optimizer
from partita_registry.registry import resolve

# Each `seed` selects two blocks of problem seeds: one for tuning, and one for confirmation.
_SEED_BLOCK_SIZE = 10_000


class SettingResult(NamedTuple):
    """A setting's spec, its losses and its tracked run."""

    spec: str
    losses: Losses
    run: StoredRun


class Confirmation(NamedTuple):
    """The losses of the winner and of the untuned setting on held-out problems."""

    title: str
    winner: Losses
    untuned: Losses


@dataclass(frozen=True)
class TuningResult:
    """The result of `tune`.

    Attributes
    ----------
    ranking : list of SettingResult
        The settings that did not fail, best first: by the round reached, then by loss.
    untuned : str
        The spec of the optimizer as it was passed.
    confirmations : list of Confirmation
        For each set of held-out problems, the losses of the winner and of the untuned setting.
    failed : list of str
        The specs of the settings that raised, timed out or crashed.
    solved_count : int
        The number of (setting, problem) pairs that the search evaluated.
    budget : int
        The number of evaluations per run.
    experiment : TrackedExperiment
        The MLflow experiment, with one run per setting.
    """

    ranking: list[SettingResult]
    untuned: str
    confirmations: list[Confirmation]
    failed: list[str]
    solved_count: int
    budget: int
    experiment: TrackedExperiment

    @property
    def winner(self) -> str:
        """The spec of the best setting."""
        return self.ranking[0].spec

    @property
    def table(self) -> pd.DataFrame:
        """The ranking, with the columns ``setting``, ``loss``, ``problems`` and ``run_id``."""
        rows = [(s.spec, s.losses.mean, len(s.losses.problems), s.run.id) for s in self.ranking]
        return pd.DataFrame(rows, columns=["setting", "loss", "problems", "run_id"])


def tune(
    optimizer: Any,
    *,
    objectives: Sequence[Any] = TUNED_INDICES,
    architecture: Any = "mlp",
    metric: Any = "euclidean",
    encoders: Any = None,
    data: Sequence[Any] = ("generated",),
    k: int | None = None,
    settings: int = 100,
    problems: int = 16,
    budget: int = 5_000,
    halving: bool = False,
    fresh: int = 32,
    confirm_on: Sequence[Any] = (),
    seed: int = 0,
    name: str | None = None,
    **runner_options: Any,
) -> TuningResult:
    """Search for the optimizer's best option values, and track each setting as an MLflow run.

    Parameters
    ----------
    optimizer : str or Optimizer
        The optimizer to tune. Options that it sets explicitly stay fixed.
    objectives : sequence, default=("sd", "db", "dunn")
        The objectives over which losses are averaged.
    architecture : str or Architecture, default="mlp"
        The network that is trained.
    metric : str or callable, default="euclidean"
        The distance between rows, which each of `objectives` must support.
    encoders : dict, optional
        An encoder by column name, which every dataset must have.
    data : sequence, default=("generated",)
        Dataset specs or file paths, which the problems cycle through.
    k : int, optional
        The number of clusters for datasets that declare none.
    settings : int, default=100
        The number of settings, including the untuned one.
    problems : int, default=16
        The number of problems on which settings are compared.
    budget : int, default=5000
        The number of evaluations per run.
    halving : bool, default=False
        Whether to eliminate settings by successive halving.
    fresh : int, default=32
        The number of held-out problems for the confirmation. 0 skips it.
    confirm_on : sequence, default=()
        Further datasets for the confirmation, each with `fresh` seeds.
    seed : int, default=0
        Seeds the sampling of settings and problems.
    name : str, optional
        The MLflow experiment. The default is ``tune-`` followed by the optimizer's name.
    **runner_options
        ``jobs``, ``scheduler``, ``time_limit`` and ``quiet``, as for a study.

    Returns
    -------
    TuningResult
        The ranking, the winner and its confirmations.

    Examples
    --------
    >>> from partita.tuning import tune
    >>> result = tune(
    ...     "de", objectives=["db"], data=["iris"], settings=3, problems=1, budget=100,
    ...     fresh=0, jobs=1, quiet=True,
    ... )
    >>> result.table.shape
    (3, 4)
    """
    counts = {
        "settings": (settings, 2),
        "problems": (problems, 1),
        "budget": (budget, SNAPSHOT_COUNT),
    }
    for parameter, (count, minimum) in (counts | {"fresh": (fresh, 0), "seed": (seed, 0)}).items():
        require_count(parameter, count, minimum)
    require_count("k", k, 2, None)
    require_within(MAX_STUDY_RUNS, settings, "settings")
    require_within(_SEED_BLOCK_SIZE, max(problems, fresh), "problems")
    if not (objectives and data):
        raise InputError("Tuning needs at least one entry in objectives and one in data.")
    untuned = resolve(Optimizer, optimizer)
    methods = [
        make_method(
            o,
            untuned,
            architecture,
            "random",
            budget,
            None,
            search="pure",
            metric=metric,
            encoders=encoders,
        )
        for o in objectives
    ]
    build = partial(build_problems, k=k, encoders=methods[0].encoders)
    sampled = sample_settings(untuned, settings, seed)
    datasets, first_seed = list(map(_resolve_data, data)), 2 * _SEED_BLOCK_SIZE * seed
    tuning_problems = build(datasets, seeds=range(first_seed, first_seed + problems))
    held_out_seeds = range(first_seed + _SEED_BLOCK_SIZE, first_seed + _SEED_BLOCK_SIZE + fresh)
    held_out_title = "fresh problems" if all(map(varies_with_seed, datasets)) else "fresh seeds"
    held_out = {held_out_title: build(datasets, seeds=held_out_seeds)}
    for dataset in map(_resolve_data, confirm_on):
        held_out[dataset.to_spec()] = build([dataset], seeds=held_out_seeds)
    for problem in chain(tuning_problems, *held_out.values()):
        methods[0].check(problem.data.reporting_table.view, problem.k)

    with JobRunner(f"tune-{untuned.name}" if name is None else name, **runner_options) as runner:
        for option, domain in get_domains(untuned).items():
            runner.log_message(f"{option}: {domain}")
        round_sizes = compute_round_sizes(problems, halving=halving)
        search = _SettingSearch(runner, sampled, methods, tuning_problems, round_sizes)
        runner.mark_current(set(search.keys))
        results = search.rank_settings()
        confirmations = [
            confirmation
            for title, problem_set in held_out.items()
            if problem_set
            and (confirmation := search.confirm_winner(next(iter(results)), title, problem_set))
        ]
        failed = [sampled[index].to_spec() for index in sorted(search.failed)]
        ranking = list(results.values())
        solved_count = sum(len(result.losses.problems) for result in ranking)
        return TuningResult(
            ranking,
            untuned.to_spec(),
            confirmations,
            failed,
            solved_count,
            budget,
            runner.experiment,
        )


def _resolve_data(source: Any) -> Dataset:
    return resolve_dataset(source) if isinstance(source, str) else resolve(Dataset, source)


class _SettingSearch:
    """Evaluates settings in rounds. A setting is identified by its index, and 0 is untuned."""

    def __init__(
        self,
        runner: JobRunner,
        settings: list[Optimizer],
        methods: list[MethodConfig],
        problems: list[TuningProblem],
        round_sizes: list[int],
    ) -> None:
        self._runner, self._settings = runner, settings
        self._problems, self._round_sizes = problems, round_sizes
        self._methods = [
            tuple(replace(method, optimizer=setting) for method in methods) for setting in settings
        ]
        self._hasher = hasher = IdentityHasher()
        shared_key = hasher.compute_key(
            hasher.get_module_digest(TrialJob.__module__),
            compute_fingerprint(runner, methods, problems[0]),
            self._hash_problems(problems),
            round_sizes,
        )
        self.keys = [hasher.compute_key(shared_key, setting) for setting in self._methods]
        self.failed: set[int] = set()

    def rank_settings(self) -> dict[int, SettingResult]:
        """Return the results of the settings that did not fail, by index and best first."""
        latest_losses: dict[int, Losses] = {}
        candidates = list(range(len(self._settings)))
        for start, stop in zip([0, *self._round_sizes], self._round_sizes, strict=False):
            title, stage = f"Settings on problems {start + 1} to {stop}", f"loss_on_{stop}"
            losses = self._evaluate_settings(
                title, candidates, self._problems[start:stop], stage, "loss", latest_losses
            )
            if not losses:
                raise InputError("Every setting failed. The messages above give the errors.")
            latest_losses |= losses
            candidates = select_promoted(sorted(losses, key=lambda index: losses[index].sort_key))
        stored = self._runner.stored_runs
        ranked = sorted(
            sorted(latest_losses.keys() - self.failed),
            key=lambda index: (-len(latest_losses[index].problems), latest_losses[index].sort_key),
        )
        return {
            index: SettingResult(
                self._settings[index].to_spec(), latest_losses[index], stored[self.keys[index]]
            )
            for index in ranked
        }

    def confirm_winner(
        self, winner: int, title: str, problems: list[TuningProblem]
    ) -> Confirmation | None:
        """Evaluate the winner and the untuned setting on `problems`, unless they are the same."""
        if winner == 0 or 0 in self.failed:
            return None
        stage = f"fresh_{self._hash_problems(problems)[:8]}"
        metric = "fresh_loss" if title.startswith("fresh ") else f"{stage}_loss"
        losses = self._evaluate_settings(
            f"Confirming on {title}", [winner, 0], problems, stage, metric, {}
        )
        return Confirmation(title, losses[winner], losses[0]) if len(losses) == 2 else None

    def _hash_problems(self, problems: list[TuningProblem]) -> str:
        return self._hasher.compute_key(
            [(data.reporting_table.digest, k, seed) for data, k, seed in problems]
        )

    def _evaluate_settings(
        self,
        title: str,
        indices: list[int],
        problems: list[TuningProblem],
        stage: str,
        metric: str,
        previous_losses: dict[int, Losses],
    ) -> dict[int, Losses]:
        """Return the losses of the settings that succeed. Stored losses are not recomputed."""
        stored, trials = self._runner.stored_runs, []
        for index in indices:
            run = stored.get(key := self.keys[index])
            run_id = run.id if run and run.status == RunStatus.FINISHED else None
            if not (run and run_id and stage in run.metrics):
                methods, previous = self._methods[index], previous_losses.get(index)
                params = _build_params(methods, len(self._problems))
                key = f"{key} {stage}" if run_id else key
                trials.append(
                    TrialJob(key, params, methods, tuple(problems), stage, metric, previous, run_id)
                )
        stored, experiment = self._runner.run(trials, title), self._runner.experiment
        with translate_store_errors(experiment.uri):
            stored_losses = {
                index: losses
                for index in indices
                if (run := stored.get(self.keys[index]))
                and (losses := read_losses(experiment, run.id, stage))
            }
        self.failed |= set(indices) - stored_losses.keys()
        return stored_losses


def _build_params(methods: Sequence[MethodConfig], problem_count: int) -> dict[str, Any]:
    return get_component_params("optimizer", methods[0].optimizer) | {
        "objectives": ", ".join(method.objective.to_spec() for method in methods),
        "architecture": methods[0].architecture.to_spec(),
        "metric": methods[0].metric.name,
        "budget": methods[0].budget,
        "problems": problem_count,
    }
