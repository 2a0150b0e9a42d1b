"""The on-disk kernel cache, which also guards the use of Numba's private cache API."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

FILES = {
    "__init__": "",
    "constants": "FACTOR = 2\n",
    "unrelated": "OTHER = 1\n",
    "helpers": (
        "from partita_numerics.jit import inlined\n"
        "from sample.constants import FACTOR\n"
        "@inlined\n"
        "def scaled(x):\n"
        "    return FACTOR * x\n"
    ),
    "kernels": (
        "from partita_numerics.jit import kernel\n"
        "from sample import helpers\n"
        "@kernel\n"
        "def value(x):\n"
        "    return helpers.scaled(x) + 1\n"
    ),
}
CALL = "from sample.kernels import value; print(value({}), len(value.stats.cache_hits))"


@pytest.fixture(autouse=True)
def create_package(monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    Path("sample").mkdir()
    for name, source in FILES.items():
        Path(f"sample/{name}.py").write_text(source)


def run_python(code, **variables):
    command = [sys.executable, "-B", "-c", code]
    return subprocess.check_output(command, text=True, env=os.environ | variables).strip()


def test_source_change_invalidates_only_dependent_kernels():
    assert run_python(CALL.format(10)) == "21 0"
    Path("sample/unrelated.py").write_text("OTHER = 2\n")
    Path("sample/__init__.py").write_text("from sample import unrelated\n")
    assert run_python(CALL.format(10)) == "21 1"
    Path("sample/constants.py").write_text("FACTOR = 3\n")
    assert run_python(CALL.format(10)) == "31 0"
    assert len(list(Path("sample/__pycache__").iterdir())) == 1


def test_source_change_after_import_does_not_cache_stale_code():
    upgrade = "import sample.helpers; open('sample/constants.py', 'w').write('FACTOR = 3'); "
    assert run_python(upgrade + CALL.format(10)) == "21 0"
    assert run_python(CALL.format(10)) == "31 0"


RACE = f"""
import os, subprocess, sys

def run_competing_process(event, arguments):
    if event == "os.rename" and not os.path.exists("raced"):
        open("raced", "w").close()
        subprocess.run([sys.executable, "-B", "-c", {CALL.format(0.25)!r}], check=True)

sys.addaudithook(run_competing_process)
{CALL.format(10)}
"""


def test_concurrent_saves_keep_both_signatures():
    assert run_python(RACE).splitlines() == ["1.5 0", "21 0"]
    assert run_python(CALL.format("0.25), value(10")) == "1.5 21 2"


def test_is_cache_missing_tracks_each_signature():
    check = (
        "from numba import types; from sample.kernels import value; "
        "from partita_numerics.kernel_cache import is_cache_missing; "
        "print([is_cache_missing(value, (dtype,)) for dtype in (types.int64, types.float64)])"
    )
    assert run_python(check) == "[True, True]"
    run_python(CALL.format(10))
    assert run_python(check) == "[False, True]"


def test_corrupt_cache_file_is_recompiled():
    run_python(CALL.format(10))
    (cache_file,) = Path("sample/__pycache__").iterdir()
    cache_file.write_bytes(cache_file.read_bytes()[:-200])
    assert run_python(CALL.format(10)) == "21 0"


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is Linux's")
def test_read_only_install_falls_back_to_user_cache_or_none():
    Path("sample/__pycache__").touch()  # Unlike a permission, this also stops root.
    home = str(Path("cache").resolve())
    assert [run_python(CALL.format(10), XDG_CACHE_HOME=home) for _ in range(2)] == ["21 0", "21 1"]
    assert run_python(CALL.format(10), XDG_CACHE_HOME=os.devnull) == "21 0"


def test_disabled_jit_error_names_the_variable():
    command = [sys.executable, "-m", "partita", "fit", "iris", "-k", "3", "--no-track"]
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr.startswith("Error: NUMBA_DISABLE_JIT is set")
