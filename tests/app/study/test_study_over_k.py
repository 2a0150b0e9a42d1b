"""Values of `sd` are comparable across all k of a study."""

import pytest
from sklearn.datasets import load_iris

import partita
from support.processes import create_store


@pytest.mark.slow
def test_all_k_share_the_alpha_of_the_largest():
    def run_and_check(k_values):
        study = partita.Study(
            name="over k",
            datasets=["iris"],
            objectives=["sd"],
            starts=["kmeans"],
            baselines=["kmeans"],
            k=k_values,
            seeds=[0],
            budget=20,
        )
        table, spec = study.run(jobs=1, quiet=True), f"sd(largest_k={max(k_values)})"
        (column,) = (index.column for index in study.plan.indices if index.objective.name == "sd")
        for _, run in table.iterrows():
            labels = study.stored.labels(run["run_id"])
            expected = partita.score(spec, load_iris().data, labels, scale="standard")
            assert run[column] == pytest.approx(expected)
            if run["objective"] == "sd":
                assert run["score"] == pytest.approx(expected)
                assert (spec in run["command"]) == (run["k"] < max(k_values))
        assert (table["objective"] == "sd").sum() == len(k_values)
        return set(table.loc[table["objective"] != "sd", "run_id"])

    create_store()
    # With a larger k, runs that do not depend on alpha are scored again but not repeated.
    assert run_and_check([2, 3]) < run_and_check([2, 3, 5])
