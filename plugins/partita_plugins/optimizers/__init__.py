"""The built-in optimizers."""

from partita_core.component import Component
from partita_plugins.optimizers.cmaes import Cmaes
from partita_plugins.optimizers.de import De
from partita_plugins.optimizers.deap_ga import Deap
from partita_plugins.optimizers.ega import Ega
from partita_plugins.optimizers.ga import Ga
from partita_plugins.optimizers.gd import Gd
from partita_plugins.optimizers.pso import Pso
from partita_plugins.optimizers.pymoo_algorithms import Nsga2, Pymoo

COMPONENTS: list[type[Component]] = [Gd, Ga, Ega, De, Pso, Cmaes, Deap, Pymoo, Nsga2]
