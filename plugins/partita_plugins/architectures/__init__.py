"""The built-in architectures."""

from partita_core.component import Component
from partita_plugins.architectures.perceptrons import Linear, Mlp, SigmoidMlp
from partita_plugins.architectures.rbf import Rbf

COMPONENTS: list[type[Component]] = [Mlp, SigmoidMlp, Linear, Rbf]
