"""Plugin files that use `lazy import`: their identities, and their transfer to workers."""

import sys
from pathlib import Path

import pytest

import partita
from support.processes import create_store, write_file

FILES = {
    "plugin.py": """
        import partita
        lazy import absent_library
        lazy import xml.dom.minidom
        lazy import xml.sax.saxutils
        lazy import user_module
        lazy import user_package.first
        lazy import user_package.second
        lazy from fractions import Fraction
        lazy from user_functions import get_offset

        def get_second():
            return user_package.second.VALUE

        @partita.index(direction="min")
        def lazy_sum(X, labels):
            total = user_module.get_scaled() + user_package.first.VALUE + get_second()
            total += len(xml.sax.saxutils.escape("<")) + xml.dom.minidom.Node.ELEMENT_NODE
            try:
                return absent_library.VALUE
            except ImportError:
                return float(total + get_offset() + Fraction(1, 2))
        """,
    "user_module.py": """
        lazy from user_constants import SCALE
        def get_scaled():
            return 2 * SCALE
        """,
    "user_constants.py": "SCALE = 5",
    "user_functions.py": "def get_offset():\n    return 100",
    "user_package/__init__.py": "",
    "user_package/first.py": "VALUE = 2000",
    "user_package/second.py": "VALUE = 30000",
}
EXPECTED_SCORE = 2 * 5 + 2000 + 30000 + 4 + 1 + 100 + 0.5


def unload_user_modules():
    for name in [name for name in sys.modules if name.startswith("user_")]:
        del sys.modules[name]


@pytest.fixture(autouse=True)
def user_files(monkeypatch):
    for name, text in FILES.items():
        write_file(f"source/{name}", text)
    monkeypatch.syspath_prepend(Path("source").absolute())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    unload_user_modules()


def build_study():
    keys = {"objectives": ["lazy_sum"], "optimizers": ["de"], "architectures": ["linear"]}
    keys |= {"seeds": 1, "budget": 20, "plugins": ["source/plugin.py"]}
    return partita.Study(name="s", datasets=["iris"], **keys)


def get_run_key():
    return build_study().plan.run_configs[0].key


@pytest.mark.parametrize(
    "file",
    ["user_constants.py", "user_functions.py", "user_package/first.py", "user_package/second.py"],
)
def test_editing_a_lazily_imported_module_changes_the_identity(file):
    before = get_run_key()
    assert get_run_key() == before  # The modules are now loaded.
    unload_user_modules()
    assert get_run_key() == before
    unload_user_modules()
    write_file(f"source/{file}", FILES[file] + "0")
    assert get_run_key() != before


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["local", "dask"])
def test_an_index_with_lazy_imports_runs_on_workers(pool, request):
    create_store()
    study = build_study()
    Path("source").rename("unavailable")
    scheduler = request.getfixturevalue("cluster").address if pool == "dask" else None
    table = study.run(scheduler=scheduler, quiet=True)
    assert table["error"].isna().all()
    assert table["score"].tolist() == [EXPECTED_SCORE]
