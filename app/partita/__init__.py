"""Partita: train a neural network to cluster rows, with any objective and optimizer.

The public names are imported lazily, so importing the package loads no other library.
"""

from partita.version import __version__ as __version__
lazy from partita.benchmark.result import BenchmarkResult as BenchmarkResult
lazy from partita.benchmark.runner import benchmark_index as benchmark_index
lazy from partita.estimator import NeuralClustering as NeuralClustering
lazy from partita.interpretation.profiles import profile_clusters as profile_clusters
lazy from partita.model_loader import load as load
lazy from partita.pytorch.decorators import loss as loss
lazy from partita.pytorch.decorators import network as network
lazy from partita.scoring.external_scores import compare_labels as compare_labels
lazy from partita.scoring.scores import score as score
lazy from partita.study.study import Study as Study
lazy from partita_core.architecture import Architecture as Architecture
lazy from partita_core.architecture import Network as Network
lazy from partita_core.baseline import Baseline as Baseline
lazy from partita_core.baseline import ClusteringTask as ClusteringTask
lazy from partita_core.component import Component as Component
lazy from partita_core.component import option as option
lazy from partita_core.data_view import DataView as DataView
lazy from partita_core.data_view import FeatureInfo as FeatureInfo
lazy from partita_core.dataset import Column as Column
lazy from partita_core.dataset import Dataset as Dataset
lazy from partita_core.dataset import Table as Table
lazy from partita_core.encoder import ColumnSample as ColumnSample
lazy from partita_core.encoder import DecodedFeature as DecodedFeature
lazy from partita_core.encoder import Encoder as Encoder
lazy from partita_core.errors import ClusteringWarning as ClusteringWarning
lazy from partita_core.errors import ColumnWarning as ColumnWarning
lazy from partita_core.errors import DriftWarning as DriftWarning
lazy from partita_core.errors import InputError as InputError
lazy from partita_core.errors import PluginWarning as PluginWarning
lazy from partita_core.evidence import Evidence as Evidence
lazy from partita_core.external_score import ExternalScore as ExternalScore
lazy from partita_core.multi_objective import MultiObjective as MultiObjective
lazy from partita_core.multi_objective import ObjectiveTerm as ObjectiveTerm
lazy from partita_core.objective import Gradient as Gradient
lazy from partita_core.objective import Objective as Objective
lazy from partita_core.objective import Output as Output
lazy from partita_core.optimizer import GradientSettings as GradientSettings
lazy from partita_core.optimizer import Optimizer as Optimizer
lazy from partita_core.optimizer import Search as Search
lazy from partita_core.optimizer import SearchSpace as SearchSpace
lazy from partita_core.scaler import Scaler as Scaler
lazy from partita_core.scorer import Scorer as Scorer
lazy from partita_numerics.contingency import Contingency as Contingency
lazy from partita_registry.checks import check as check
lazy from partita_registry.checks import contract_checks as contract_checks
lazy from partita_registry.clusters import Clusters as Clusters
lazy from partita_registry.function_encoder import encoder as encoder
lazy from partita_registry.function_score import external_score as external_score
lazy from partita_registry.hooks import hookimpl as hookimpl
lazy from partita_registry.pairs import Pairs as Pairs
lazy from partita_registry.registry import index as index
lazy from partita_registry.registry import register as register

# Importing `partita.version` binds the submodule's name, which is not public.
__all__ = [name for name in dir() if not name.startswith("_") and name != "version"]
