"""The papers' study files are valid, and give every method the same number of trials."""

import runpy
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import partita
from partita_registry.registry import registry
from support.paths import ROOT

STUDY_DIRECTORY = ROOT / "examples" / "papers"


@pytest.fixture(autouse=True)
def write_fake_tables(tmp_path, monkeypatch):
    monkeypatch.setenv("PARTITA_UCI", str(tmp_path))
    for entry in registry.list_entries("dataset"):
        if shape := getattr(entry.component_class, "shape", None):
            frame = pd.DataFrame(np.random.default_rng(0).random((40, shape[1]))).add_prefix("x")
            frame.assign(label=["a", "b"] * 20).to_csv(
                tmp_path / f"{entry.component_class.name.replace('_', '-')}.csv", index=False
            )


def plan_runs(name):
    return partita.Study.from_file(STUDY_DIRECTORY / f"{name}.toml").plan.run_configs


@pytest.mark.slow
def test_the_docs_count_the_runs_of_all_studies():
    total = sum(len(plan_runs(file.stem)) for file in STUDY_DIRECTORY.glob("*.toml"))
    assert f"That is {total:,} runs" in (STUDY_DIRECTORY.parents[1] / "docs/papers.md").read_text(
        "utf-8"
    )


@pytest.mark.parametrize("name", ["purity_settings", "purity_seeds"])
def test_each_family_has_24_trials(name):
    families = runpy.run_path(STUDY_DIRECTORY / "tables.py")["FAMILIES"]
    kinds = ((c.data.name, c.title.partition("(")[0].split()[0]) for c in plan_runs(name))
    assert set(Counter((data, families[kind]) for data, kind in kinds).values()) == {24}
