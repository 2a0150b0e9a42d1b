"""The validation of study files, and the run identities that they produce. No study is run."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import partita
from partita.fitting import defaults
from partita.fitting.single_run import make_method
from partita.study.identity import compute_identity
from partita.study.module_origins import compute_module_digest
from partita.tracking.record_builder import format_method_name
from support.paths import ROOT
from support.processes import write_file

TABLE = "a,b,kind\n" + "".join(f"{i % 7},{i * i % 11},{'xy'[i % 2]}\n" for i in range(30))


def load_run_configs(text, name="study.toml"):
    return partita.Study.from_file(write_file(name, text)).plan.run_configs


def get_run_keys(text):
    return {config.key for config in load_run_configs(text)}


def test_the_grid_is_the_product_of_its_axes_plus_baselines_and_includes():
    configs = load_run_configs("""
        datasets = ["iris", { name = "generated", k = 4, sweep = { seed = [0, 1] } }]
        objectives = ["db", "sd"]
        optimizers = ["gd", "de(population=40)"]
        architectures = [{ name = "mlp", sweep = { hidden = [[4], [8, 2]] } }]
        starts = ["random", "kmeans"]
        baselines = ["kmeans"]
        include = [{}, { objective = "dunn", budget = 7, patience = 3 }]
        k = [2, 3]
        seeds = [5, 9]
        budget = 300
    """)
    assert len({config.key for config in configs}) == len(configs) == 3 * 2 * 2 * (16 + 1 + 2)
    params = [config.get_params() for config in configs]
    assert {p["seed"] for p in params} == {5, 9}
    assert {p.get("dataset.seed") for p in params} == {None, 0, 1}
    assert {(p.get("budget"), p.get("patience")) for p in params} == {
        *((300, None), (7, 3), (None, None))
    }
    methods = {p["method"] for p in params}
    assert "sd + de(population=40) + mlp(hidden=[8, 2]) from kmeans" in methods
    assert format_method_name(make_method()) in methods
    assert f"{format_method_name(make_method('dunn'))}, budget=7, patience=3" in methods


def test_paths_are_relative_to_the_study_file_and_each_dataset_has_its_own_k():
    write_file("project/data/rows.csv", TABLE)
    configs = load_run_configs(
        """
        datasets = [
            { path = "data/rows.csv", label = "kind", k = 4 },
            { path = "data/rows.csv", title = "narrow", columns = ["a"], k = [2, 3] },
            { name = "wine", k = 5 },
            "iris",
        ]
        seeds = 1
        """,
        "project/mine.toml",
    )
    assert [
        (config.data.name, config.k, len(config.data.table.features)) for config in configs
    ] == [*(("rows", 4, 2), ("narrow", 2, 1), ("narrow", 3, 1), ("wine", 5, 13), ("iris", 3, 4))]
    assert partita.Study.from_file("project/mine.toml").name == "mine"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('optimisers = ["gd"]', "no key 'optimisers'. Did you mean optimizers"),
        ('objectives = ["db", "dun"]', "Unknown objective 'dun'"),
        ('optimizers = ["de(populaton=4)"]', "no option 'populaton'"),
        ('optimizers = [{ name = "de", sweep = { population = [20, -1] } }]', "population=-1"),
        ('optimizers = [{ name = "de", sweep = { population = 20 } }]', "list of values"),
        ("optimizers = [{ population = 20 }]", "needs a name"),
        ('include = [{ objectives = "db" }]', "include has no key 'objectives'"),
        ('include = ["db"]', "must be a table"),
        ('include = [{ title = "a" }, { title = "a", objective = "db" }]', "different methods"),
        ('scores = ["max_entropy"]', "needs a network's layers"),
        ('plugins = ["absent.py"]', "no plugin file"),
        ("objectives = []", "nothing to run"),
        ("seeds = 0", "seeds = 0"),
        ("seeds = [-1]", "seeds"),
        ("seeds = true", "seeds"),
        ("seeds = 1_000_000_000_000", "limit"),
        ("seeds = 60_000\nk = [2, 3]", "120,000 runs in a study"),
        ("budget = 0", "budget must be an integer"),
        ("time_limit = -1", "time_limit"),
        ('scale = "minmax"', "Unknown scaler 'minmax'"),
        ("k = 500", "Dataset iris: n_clusters=500"),
        ("k = 0", "n_clusters"),
        ("k = 2.5", "Dataset iris: n_clusters must be an integer"),
        ('k = "many"', "a range such as"),
        ('k = "8..2"', "smaller end first"),
        ('k = "200..300"', "Dataset iris: n_clusters=200"),
        ("k = [[2, 3]]", "write a range to choose k from as text"),
        ("choose_by = []", "choose_by"),
        ('choose_by = "chh"', "choose_by: Unknown objective 'chh'"),
        ('include = [{ choose_by = "max_entropy" }]', "cannot choose k"),
        ("min_cluster_size = 100", "times n_clusters=.* exceeds"),
        ('name = ""', "name"),
        ("budget = ", "not valid TOML.*line 2"),
    ],
)
def test_invalid_settings_are_rejected_before_anything_is_written(line, message):
    with pytest.raises(partita.InputError, match=message):
        load_run_configs(f'datasets = ["iris"]\n{line}\n')
    assert [path.name for path in Path().iterdir()] == ["study.toml"]


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ('["iris", "absent.csv"]', "absent.csv"),
        ('["iris", "iris"]', "Two datasets are called"),
        ('["rows.csv"]', "Dataset rows: it declares no number of clusters"),
        ('[{ path = "rows.csv", lable = "kind" }]', "no option 'lable'"),
        ('[{ label = "kind" }]', "needs a path or a name"),
        ('["-"]', "give a file"),
        ("[]", "datasets"),
    ],
)
def test_an_invalid_dataset_is_named_in_the_error(datasets, message):
    write_file("rows.csv", TABLE)
    with pytest.raises(partita.InputError, match=message):
        load_run_configs(f"datasets = {datasets}")


def test_extending_a_study_or_using_equivalent_specs_preserves_identities():
    small = get_run_keys('datasets = ["iris"]\nobjectives = ["db"]\nbaselines = ["gmm"]\nseeds = 2')
    large = get_run_keys(f"""
        name = "renamed"
        datasets = ["wine", "iris"]
        objectives = ["sd", "db()"]
        optimizers = ["de", {{ name = "{defaults.OPTIMIZER}" }}]
        baselines = ["kmeans", "gmm"]
        scores = ["wcnn"]
        seeds = 3
        time_limit = 100
    """)
    assert len(small) == 4
    assert small < large


@pytest.mark.parametrize(
    "change",
    [
        *("budget = 99", "patience = 5", 'scale = "none"', "min_cluster_size = 2", "max_rows = 99"),
        *(
            'optimizers = ["gd(learning_rate=0.123)"]',
            'starts = ["kmeans"]',
            "k = 2",
            "seeds = [5]",
        ),
    ],
)
def test_every_setting_is_part_of_the_identity(change):
    assert not get_run_keys('datasets = ["iris"]') & get_run_keys(f'datasets = ["iris"]\n{change}')


@pytest.mark.parametrize("edit", [("3,9,y", "3,8,y"), ("3,9,y", "3,9,x")])
def test_editing_a_value_or_a_class_changes_the_identity(edit):
    study = 'datasets = [{ path = "rows.csv", label = "kind", k = 2 }]'
    write_file("rows.csv", TABLE)
    before = get_run_keys(study)
    write_file("rows.csv", TABLE.replace("\n", "\r\n"))
    assert get_run_keys(study) == before
    write_file("rows.csv", TABLE.replace(*edit, 1))
    assert not get_run_keys(study) & before


INDEX = """
import functools, dataclasses
import numpy as np
import partita
import shapes
from shapes import Weights

POWER = 2
NAMES = {"left", "right", "middle"}
UNUSED = 1
GRID = np.arange(4)

@functools.cache
def offset():
    return 0.5

def make(factor):
    return lambda value: value * factor

scaled = make(3.0)

def spread(rows, floor=1e-9):
    return scaled(rows.std() ** POWER) + floor + offset() + len(NAMES) + GRID.sum()

@partita.index(direction="min")
def widest(X, labels, margin=1):
    import lazily
    return max(spread(X[labels == c]) for c in set(labels)) * shapes.bulk() * Weights().first

class Tight(partita.Objective):
    direction = "min"
    def score(self, prepared, output):
        return self._twice(POWER)
    def _twice(self, value):
        return 2 * value
"""
SHAPES = "SIZE = 7\ndef bulk():\n    return SIZE\nclass Weights:\n    first = 11\n"


def get_index_run_keys(monkeypatch, edit=("", ""), objective="widest"):
    files = {"index.py": INDEX, "shapes.py": SHAPES, "lazily.py": "LATE = 13\n"}
    assert any(edit[0] in text for text in files.values())
    for name, text in files.items():
        write_file(name, text.replace(*edit))
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    try:
        return get_run_keys(
            f'datasets = ["iris"]\nobjectives = ["{objective}"]\nplugins = ["index.py"]'
        )
    finally:
        del sys.modules["shapes"]


@pytest.mark.parametrize(
    "edit",
    [
        *(("max(spread", "min(spread"), ("POWER = 2", "POWER = 3"), ('"left"', '"top"')),
        *(("arange(4)", "arange(5)"), ("0.5", "0.6"), ("make(3.0)", "make(4.0)"), ("1e-9", "1e-8")),
        *(("rows.std()", "rows.var()"), ('(direction="min")', '(direction="max")')),
        *(("margin=1", "margin=2"), ("SIZE = 7", "SIZE = 8"), ("first = 11", "first = 12")),
        ("LATE = 13", "LATE = 140"),
        *(('"min")', '"min", compile=True)'), ("(X, labels, margin", "(X, memberships, margin")),
    ],
)
def test_editing_anything_that_an_index_uses_changes_the_identity(monkeypatch, edit):
    assert not get_index_run_keys(monkeypatch) & get_index_run_keys(monkeypatch, edit)


@pytest.mark.parametrize("edit", [("2 * value", "3 * value"), ("POWER = 2", "POWER = 3")])
def test_editing_a_component_class_changes_the_identity(monkeypatch, edit):
    before = get_index_run_keys(monkeypatch, objective="tight")
    assert before == get_index_run_keys(monkeypatch, objective="tight")
    assert not before & get_index_run_keys(monkeypatch, edit, "tight")


@pytest.mark.parametrize(
    "edit", [("UNUSED = 1", "UNUSED = 2"), ("\ndef spread", "\n#\ndef spread")]
)
def test_comments_and_unused_code_do_not_change_the_identity(monkeypatch, edit):
    assert get_index_run_keys(monkeypatch) == get_index_run_keys(monkeypatch, edit)


@pytest.mark.slow
def test_the_identity_is_independent_of_the_hash_seed(monkeypatch):
    expected = get_index_run_keys(monkeypatch)
    code = "import partita\nstudy = partita.Study.from_file('study.toml')\n"
    code += "for config in study.plan.run_configs: print(config.key)"
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert set(output.split()) == expected


def test_a_module_digest_covers_exactly_its_transitive_imports(monkeypatch):

    write_file("package/__init__.py", "")
    write_file("package/component.py", "def score():\n    from . import kernels\n")
    write_file("package/other.py", "A = 1\n")
    write_file("package/kernels.py", "A = 1\n")
    monkeypatch.syspath_prepend(Path.cwd())
    before = compute_module_digest("package.component")
    write_file("package/other.py", "A = 22\n")
    assert compute_module_digest("package.component") == before
    write_file("package/kernels.py", "A = 22\n")
    assert compute_module_digest("package.component") != before


def test_in_memory_tables_are_validated():
    with pytest.raises(partita.InputError, match=r"Dataset data: .*infinity"):
        partita.Study(name="s", datasets=[partita.Table(np.full((9, 2), np.inf), k=2)])


def test_the_quickstart_has_the_five_objectives_and_three_optimizers():
    study = partita.Study.from_file(ROOT / "examples" / "quickstart.toml")
    pairs = {
        (config.method.objective.name, config.method.optimizer.name)
        for config in study.plan.run_configs
        if not config.baseline
    }
    objectives = "entropy", "neighbour_entropy", "sd", "db", "dunn"
    assert pairs == {(o, p) for o in objectives for p in ("gd", "deap", "de")}


@pytest.mark.parametrize(
    "source",
    [
        "class C:\n @classmethod\n def weight(cls): return %d",
        "import types\nC = types.MappingProxyType({'a': %d})",
        "C = {'a': %d}.values()",
        "import numpy\nC = numpy.ma.masked_equal([1, 2], %d)",
        "class Times:\n def __init__(self, f, n): self.__wrapped__, self.n = f, n\n"
        " def __call__(self): return self.n\nC = Times(abs, %d)",
    ],
)
def test_editing_a_wrapped_value_or_a_view_changes_the_identity(source):
    def compute_index_identity(number):
        script = {"__name__": "__main__"}
        exec(source % number + "\ndef index(X, labels): return C", script)
        return compute_identity(script["index"])

    assert compute_index_identity(1) == compute_index_identity(1) != compute_index_identity(2)
