import gc
import os
import signal
import sys
from importlib.util import find_spec

import joblib
import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# A background job may ignore Ctrl-C and hang-ups, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
gc.set_threshold(100_000)  # Imports and Numba make a million objects, and none is garbage.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


pytest_plugins = ["support.cluster", "support.postgresql"]


class MissingTorchModule(pytest.File):
    """Replaces a module that imports PyTorch by one test that fails if it is selected."""

    def collect(self):
        item = pytest.Function.from_parent(self, name="test_import", callobj=import_torch)
        item.add_marker("cuda" if "cuda" in self.path.stem else "torch")
        yield item


def import_torch():
    pytest.fail(
        "PyTorch is not installed. Run: uv run --extra torch --extra clustpy pytest -m torch"
    )


def pytest_pycollect_makemodule(module_path, parent):
    if module_path.parent.name == "pytorch" and find_spec("torch") is None:
        return MissingTorchModule.from_parent(parent, path=module_path)
    return None


def pytest_xdist_auto_num_workers(config):
    """Use workers only for the whole suite, as each one imports and compiles for itself."""
    is_whole = config.args_source is not pytest.Config.ArgsSource.ARGS and not config.option.keyword
    return min(joblib.cpu_count(), 4) if is_whole else 0


@pytest.fixture(autouse=True)
def isolate_working_directory(tmp_path, monkeypatch):
    """No test writes into the checkout, or to a store that the developer has set up."""
    monkeypatch.chdir(tmp_path)
    for name in ("TRACKING_URI", "EXPERIMENT_NAME", "EXPERIMENT_ID"):
        monkeypatch.delenv(f"MLFLOW_{name}", raising=False)


@pytest.fixture(autouse=True)
def isolate_registry():
    """Remove the components that a test registers."""
    from partita_registry.registry import registry

    declared, files = dict(registry._declared), dict(registry._files)
    yield
    if (declared, files) != (registry._declared, registry._files):
        registry._declared, registry._files = declared, files
        registry._reported.clear()
        vars(registry).pop("_contents", None)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `partita` in this process, checks its exit status and returns its output."""
    from partita.cli import main

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["partita", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert exit_info.value.code == status, output.err
        return output

    return run


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    """Runs a test once in each browser."""
    from support.browsers import DRIVER_FACTORIES, Browser

    download_directory = tmp_path_factory.mktemp("downloads")
    with DRIVER_FACTORIES[request.param](download_directory) as driver:
        yield Browser(driver, download_directory)
