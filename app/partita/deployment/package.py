"""Writes a self-contained MLflow model. docs/deployment.md describes its files."""

import json
import platform
import shutil
import tempfile
from pathlib import Path

from partita.deployment.distributions import DistributionIndex, format_pin
from partita.deployment.load_check import check_package
from partita.deployment.plugin_bundle import PluginBundle
from partita.storage import model_package
from partita.storage.model_file import serialize_model
from partita.storage.outputs import AnyPath, write_directory_atomically
from partita.tracking.mlflow_settings import silence_mlflow
from partita.tracking.mlmodel import format_mlmodel, get_signature_columns, has_named_clusters
from partita.tracking.model_registry import register_package
from partita_core.errors import InputError
from partita_core.model import FittedModel
from partita_core.model_components import list_components

# The server, and the libraries that only some input imports, so that the load check misses them.
_BASE_REQUIREMENTS = {"mlflow", "numpy", "pandas", "pyarrow", "scipy"}


def package_model(
    model: FittedModel, path: AnyPath | None, name: str | None, run_id: str | None = None
) -> str:
    """Write the package to `path`, register it as `name`, or both. Return its URI.

    `run_id` is the tracked run that a registered version links to.
    """
    if path is None and name is None:
        raise InputError(
            "Pass a directory for the package (path, --out), a name in MLflow's model registry "
            "(register, --register), or both."
        )
    with tempfile.TemporaryDirectory() as temporary_directory:
        target = Path(temporary_directory, "model") if path is None else Path(path)
        with write_directory_atomically(target) as directory:
            _write_package(model, directory)
            return str(target) if name is None else register_package(directory, name, run_id)


def _write_package(model: FittedModel, directory: Path) -> None:
    (directory / model_package.MODEL_FILE).write_bytes(serialize_model(model))
    distributions = DistributionIndex()
    plugins_directory = directory / model_package.PLUGINS_DIRECTORY
    plugins = PluginBundle(plugins_directory, distributions)
    plugins.add_components(list_components(model))
    for column, files_directory in model_package.iter_encoder_directories(model, plugins_directory):
        column.encoder.write_files(column.state, files_directory)
    used = {name for module in check_package(directory) for name in distributions.get_names(module)}
    for cache_directory in list(directory.rglob("__pycache__")):
        shutil.rmtree(cache_directory)
    distributions.copy_distribution("partita", directory / model_package.CODE_DIRECTORY)
    names = _BASE_REQUIREMENTS | plugins.requirements | (used & distributions.partita_dependencies)
    _write_environment(directory, list(map(format_pin, sorted(names))))
    with silence_mlflow():
        mlmodel = format_mlmodel(
            get_signature_columns(model),
            has_named_clusters(model),
            code=model_package.CODE_DIRECTORY,
            conda_env="conda.yaml",
            python_env="python_env.yaml",
        )
    (directory / "MLmodel").write_text(mlmodel, encoding="utf-8")


def _write_environment(directory: Path, requirements: list[str]) -> None:
    """Write the files from which MLflow builds an environment. JSON is valid YAML."""
    python_version = platform.python_version()
    environments = {
        "python_env.yaml": {"python": python_version, "dependencies": ["-r requirements.txt"]},
        "conda.yaml": {
            "name": "mlflow-env",
            "channels": ["conda-forge"],
            "dependencies": [f"python={python_version}", "pip", {"pip": requirements}],
        },
    }
    for name, environment in environments.items():
        (directory / name).write_text(json.dumps(environment, indent=2) + "\n")
    (directory / "requirements.txt").write_text("\n".join([*requirements, ""]))
