"""The built-in scalers."""

from partita_core.component import Component
from partita_plugins.scalers.auto import Auto
from partita_plugins.scalers.plain import NoScaling, Pca, Robust, Standard, Unit
from partita_plugins.scalers.sklearn_transformer import Transformer

COMPONENTS: list[type[Component]] = [Auto, Standard, NoScaling, Robust, Unit, Pca, Transformer]
