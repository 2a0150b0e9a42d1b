"""Unit tests of domains, losses and successive halving, and end-to-end tunings on a real store."""

import os
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from pydantic import Field, model_validator

import partita
from partita.cli.tune_summary import plot_best_settings, print_tuning
from partita.fitting.single_run import make_method
from partita.tuning import tune
from partita.tuning.domains import Choice, Range, get_domains, sample_settings
from partita.tuning.problems import build_problems
from partita.tuning.successive_halving import compute_round_sizes, select_promoted
from partita.tuning.trials import compute_bounded_loss, compute_snapshots
from partita_core.evaluation import HistoryPoint
from partita_registry.registry import registry, resolve
from support.processes import create_store, list_mlflow_runs, read_lines, write_file
from support.processes import run_partita as command


class DeclaredOptimizer(partita.Optimizer):
    share: float = partita.option(0.5, "", low=0, high=1)
    rate: float = partita.option(0.1, "", low=0, tune=(1e-4, 1))
    count: int = Field(2, gt=0, lt=4)
    rule: Literal["a", "b"] = "a"
    greedy: bool = False
    limit: int | None = Field(None, ge=5, le=9)
    fixed: int = partita.option(3, "", low=0, high=9, tune=False)
    unbounded: float = Field(1.0, gt=0)
    text: str = ""

    @model_validator(mode="after")
    def check(self):
        if self.greedy and self.rule == "b":
            raise ValueError("b is never greedy")
        return self

    def begin(self, space):
        raise NotImplementedError


def test_domains_are_derived_from_option_declarations():
    assert get_domains(DeclaredOptimizer(share=0.2)) == {
        "rate": Range(1e-4, 1, is_integer=False),
        "count": Range(1, 3, is_integer=True),
        "rule": Choice(("a", "b")),
        "greedy": Choice((False, True)),
        "limit": Range(5, 9, is_integer=True),
    }


def test_settings_cover_their_domains_and_a_larger_count_only_appends():
    settings = sample_settings(DeclaredOptimizer(), 300, seed=0)
    assert settings[0] == DeclaredOptimizer()
    assert len({setting.to_spec() for setting in settings}) == 300
    assert sample_settings(DeclaredOptimizer(), 40, seed=0) == settings[:40]
    assert sample_settings(DeclaredOptimizer(), 40, seed=1)[1:] != settings[1:40]
    assert {s.count for s in settings} == {1, 2, 3}
    assert {(s.greedy, s.rule) for s in settings} == {(False, "a"), (False, "b"), (True, "a")}
    per_decade, _ = np.histogram(np.log10([s.rate for s in settings]), bins=4, range=(-4, 0))
    assert per_decade.min() > 65


def test_a_small_domain_has_no_duplicates_and_an_empty_one_is_rejected():
    fixed = {"share": 0.5, "rate": 0.1, "rule": "a", "greedy": False, "limit": None}
    assert sorted(s.count for s in sample_settings(DeclaredOptimizer(**fixed), 50, 0)) == [1, 2, 3]
    with pytest.raises(partita.InputError, match="no option left to tune"):
        sample_settings(DeclaredOptimizer(**fixed, count=1), 50, 0)


@pytest.mark.parametrize(
    "entry", registry.list_entries("optimizer"), ids=lambda e: e.component_class.name
)
def test_every_built_in_optimizer_is_tunable_and_its_specs_round_trip(entry):
    settings = sample_settings(entry.component_class(), 30, seed=0)
    assert len(settings) == 30
    assert all(dict(resolve(partita.Optimizer, s.to_spec())) == dict(s) for s in settings)


@pytest.mark.parametrize(
    ("score", "shortfall", "minimized", "maximized"),
    [(3, 0, 0.75, 0.25), (np.inf, 0, 1, 0), (-3, 0, -0.75, 1.75), (np.nan, 0, 1, 1), (3, 1, 1, 1)],
)
def test_scores_map_to_bounded_losses(score, shortfall, minimized, maximized):
    step = HistoryPoint(1, score, shortfall)
    assert (compute_bounded_loss(step, "min"), compute_bounded_loss(step, "max")) == (
        minimized,
        maximized,
    )


@pytest.mark.parametrize("objective", ["db", "silhouette"])
def test_a_better_score_of_either_sign_has_a_lower_loss(objective):
    method = make_method(objective, budget=10)
    scores = [-np.inf, -5_000, -4_999, -1, -0.01, 0, 0.01, 1, 5_000, np.inf]
    best_first = scores if method.objective.direction == "min" else scores[::-1]
    assert (
        np.diff([compute_snapshots([HistoryPoint(1, v, 0)], method)[-1] for v in best_first]) > 0
    ).all()


@pytest.mark.parametrize("failed", [HistoryPoint(1, -1, 4), HistoryPoint(1, np.nan, 0)])
def test_a_failure_has_a_higher_loss_than_a_negative_score(failed):
    method = make_method("silhouette", budget=10)
    assert (
        compute_snapshots([failed], method)[-1]
        > compute_snapshots([HistoryPoint(1, -5_000, 0)], method)[-1]
    )


def test_snapshots_use_only_earlier_steps():
    history = [
        HistoryPoint(1, 1, 4),
        HistoryPoint(20, 3, 0),
        HistoryPoint(51, 1, 0),
        HistoryPoint(100, 0, 0),
    ]
    losses = compute_snapshots(history, make_method("db", budget=100))
    assert losses.tolist() == [1, *[0.75] * 4, *[0.5] * 4, 0]


@pytest.mark.parametrize(("settings", "problems"), [(100, 16), (300, 32)])
def test_halving_costs_at_most_a_fifth(settings, problems):
    candidates, cost, start = list(range(settings))[::-1], 0, 0
    for stop in compute_round_sizes(problems, halving=True):
        finalists, cost, start = candidates, cost + len(candidates) * (stop - start), stop
        candidates = select_promoted(candidates)
    assert start == problems and cost <= settings * problems / 5
    assert {0, *range(settings - 5, settings)} <= set(finalists)


def test_problems_cycle_through_datasets_and_seed_only_unseeded_ones():
    specs = ["generated", "iris", "generated(seed=3)"]
    problems = build_problems(
        [resolve(partita.Dataset, spec) for spec in specs], None, range(10, 16)
    )
    names = [problem.data.name for problem in problems]
    assert names == ["generated(seed=10)", *specs[1:], "generated(seed=13)", *specs[1:]]
    assert [problem.seed for problem in problems] == list(range(10, 16))


def write_plugin():
    """Write a hill climber whose default step is far too small, and whose largest steps raise."""
    return write_file(
        "climber.py",
        f"""
        import numpy as np
        import partita

        class Climber(partita.Optimizer):
            step: float = partita.option(1e-6, "", low=1e-6, high=100)

            def begin(self, space):
                with open({str(Path("calls.txt").resolve())!r}, "a") as calls:
                    calls.write(f"{{self.step}}\\n")
                if self.step > 10:
                    raise RuntimeError("too far")
                return Climb(self.step, space)

        class Climb:
            def __init__(self, step, space):
                self.step, self.rng, self.best, self.loss = step, space.rng, space.draw(1), np.inf

            def ask(self):
                self.asked = self.best + self.step * self.rng.normal(size=(20, self.best.size))
                return self.asked

            def tell(self, losses, gradients):
                if losses.min() < self.loss:
                    self.best, self.loss = self.asked[losses.argmin()], losses.min()
        """,
    )


SMALL_OPTIONS = {
    "objectives": ["db"],
    "architecture": "linear",
    "data": ["generated(k=4)"],
    "budget": 200,
}


def compute_expected_loss(optimizer, seed):
    """Return the loss from one fit of the estimator and the documented formula."""
    X = resolve(partita.Dataset, f"generated(k=4, seed={seed})").load().X
    settings = {"architecture": "linear", "start": "random", "budget": 200, "patience": None}
    model = partita.NeuralClustering(
        4, objective="db", optimizer=optimizer, random_state=seed, **settings
    ).fit(X)
    return model.score_ / (1 + model.score_) if model.history_[-1].shortfall == 0 else 1


@pytest.mark.filterwarnings("ignore::partita.ClusteringWarning")
@pytest.mark.slow
def test_a_plugin_is_tuned_confirmed_tracked_and_resumed(capsys):
    create_store()
    registry.load_file(write_plugin())
    arguments = {
        "settings": 16,
        "problems": 4,
        "fresh": 8,
        "halving": True,
        "jobs": 1,
        **SMALL_OPTIONS,
    }
    result, calls = tune("climber", **arguments), read_lines("calls.txt")
    assert 0.01 < resolve(partita.Optimizer, result.winner).step <= 10
    assert result.failed and all(resolve(partita.Optimizer, s).step > 10 for s in result.failed)
    assert len(calls) == result.solved_count + len(result.failed) + 2 * 8
    assert result.solved_count < 16 * 4 * 0.6

    runs = {run.info.run_name: run for run in list_mlflow_runs("tune-climber")}
    assert len(list_mlflow_runs("tune-climber")) == len(runs) == 16
    best = runs[result.winner]
    assert result.experiment.client.list_artifacts(best.info.run_id) == []
    assert {runs[spec].info.status for spec in result.failed} == {"FAILED"}

    resumed = tune("climber", **arguments)
    assert len(read_lines("calls.txt")) == len(calls) + len(result.failed)
    assert resumed.table.equals(result.table)

    expected = np.mean([compute_expected_loss(result.winner, seed) for seed in range(4)])
    assert best.data.metrics["loss"] == pytest.approx(expected)
    (confirmation,) = result.confirmations
    assert confirmation.untuned.problems[0] == pytest.approx(
        compute_expected_loss("climber", 10_000)
    )
    print_tuning(result)
    printed = capsys.readouterr().out.splitlines()
    assert printed[-1] == result.winner
    assert any(line.split()[:3] == ["fresh", "problems", "better"] for line in printed)
    curves = plot_best_settings(result).figure.axes[0].lines
    assert list(curves[0].get_xdata()) == list(range(20, 201, 20))
    assert curves[0].get_ydata()[-1] == pytest.approx(expected)


@pytest.mark.slow
def test_a_negated_index_has_the_same_ranking():
    @partita.index(direction="min")
    def spread(X, labels):
        return sum(X[labels == c].var(axis=0).sum() for c in set(labels))

    @partita.index(direction="max")
    def negated(X, labels):
        return -sum(X[labels == c].var(axis=0).sum() for c in set(labels))

    create_store()
    options = {
        **SMALL_OPTIONS,
        "data": ["iris"],
        "settings": 5,
        "problems": 1,
        "fresh": 0,
        "jobs": 1,
    }
    table, negated_table = (
        tune("de", **options | {"objectives": [o]}).table for o in (spread, negated)
    )
    assert table["loss"].nunique() > 1
    assert negated_table["setting"].tolist() == table["setting"].tolist()
    assert negated_table["loss"].tolist() == pytest.approx((1 + table["loss"]).tolist())


@pytest.mark.slow
def test_a_tuning_is_repeated_only_if_a_file_that_its_index_reads_changes():
    @partita.index(direction="min")
    def weighted(X, labels):
        return float(Path("factor.txt").read_text()) * X[labels == labels[0]].std()

    @partita.index(direction="min")
    def per_process(X, labels):
        return os.getpid()

    def get_run_ids(factor):
        write_file("factor.txt", factor)
        options = SMALL_OPTIONS | {"objectives": [weighted, per_process], "data": ["iris"]}
        return set(tune("de", settings=2, problems=1, fresh=0, jobs=1, **options).table["run_id"])

    create_store()
    run_ids = get_run_ids("1")
    assert get_run_ids("1") == run_ids
    assert not get_run_ids("2") & run_ids


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"settings": 1}, "settings must be"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"budget": 9}, "budget must be"),
        ({"objectives": ["dbb"]}, "Did you mean db"),
        ({"confirm_on": ["missing.csv"]}, "missing.csv"),
        ({"data": ["rows.csv"]}, "Set k"),
        ({"data": ["rows.csv"], "k": 5}, "5 distinct rows"),
    ],
)
def test_invalid_arguments_are_rejected_before_anything_is_stored(arguments, message):
    write_file("rows.csv", "a,b\n1.5,2.5\n3.5,0.5\n0.25,7.5\n")
    with pytest.raises(partita.InputError, match=message):
        tune("de", **arguments)
    assert not Path("mlflow.db").exists()


@pytest.mark.slow
def test_the_command_output_is_independent_of_the_job_count():
    options = ["--settings", 8, "--problems", 2, "--budget", 200, "--fresh", 2]
    arguments = ["tune", "de(population=10)", "--paper", *options, "--confirm-on", "iris"]
    one = command(*arguments, "--jobs", 1)
    two = command(*arguments, "--jobs", 2, "--name", "other", "--plot", "five.svg")
    assert (one.returncode, two.returncode) == (0, 0), one.stderr + two.stderr
    assert one.stdout == two.stdout
    assert one.stdout.splitlines()[-1].startswith("de(population=10")
    assert Path("tune-de.png").read_bytes().startswith(b"\x89PNG")
    assert "(untuned)" in Path("five.svg").read_text()
