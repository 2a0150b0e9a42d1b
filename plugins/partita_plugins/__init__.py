"""The built-in components, registered through the same hook as third-party plugins.

Component modules import their kernels and heavy libraries lazily.
"""

from pathlib import Path

from partita_core.component import Component
from partita_core.objective import Objective
from partita_plugins import (
    architectures,
    baselines,
    datasets,
    encoders,
    external_scores,
    objectives,
    optimizers,
    scalers,
)
from partita_plugins.default.auto_start import Auto
from partita_plugins.default.clarity import Clarity
from partita_registry.hooks import hookimpl


@hookimpl
def partita_kernel_list(objective: Objective) -> Path | None:
    """Return the list of the default method's kernels, if `objective` is the default."""
    is_default = isinstance(objective, Clarity)
    return Path(__file__).parent / "default" / "kernels.txt" if is_default else None


@hookimpl
def partita_parts() -> list[type[Component]]:
    packages = (
        objectives,
        optimizers,
        architectures,
        encoders,
        scalers,
        baselines,
        datasets,
        external_scores,
    )
    return [Clarity, Auto, *(component for package in packages for component in package.COMPONENTS)]
