"""PyTorch losses and networks on a GPU, compared with the CPU."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale
from torch import nn

import partita
from partita_registry.registry import resolve

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("ignore::partita.ClusteringWarning")]

X = load_iris().data


def inertia(X, memberships, noise: float = 0.0):
    X = X + noise * torch.randn_like(X) if noise else X
    centers = memberships.T @ X / memberships.sum(dim=0)[:, None]
    return (memberships * ((X[:, None] - centers) ** 2).sum(dim=2)).sum(dim=1).mean()


def normed(n_features, n_clusters):
    layers = [nn.Linear(n_features, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, n_clusters)]
    return nn.Sequential(*layers)


@pytest.fixture(autouse=True)
def register_components(isolate_registry):
    partita.loss(direction="min", minibatch=True)(inertia)
    partita.network(normed)


def fit_model(objective="inertia(device='cuda')", architecture="normed(device='cuda')", **settings):
    defaults = {"start": "random", "budget": 300, "random_state": 0}
    components = {"objective": objective, "architecture": architecture}
    return partita.NeuralClustering(3, **components | defaults | settings).fit(X)


@pytest.mark.parametrize("optimizer", ["gd", "gd(batch_size=50)", "de", "ga"])
@pytest.mark.parametrize(
    "components",
    [{}, {"architecture": "mlp"}, {"objective": "db"}, {"objective": "max_entropy"}],
    ids=str,
)
def test_training_uses_the_gpu_and_is_reproducible(components, optimizer):
    allocations = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    model = fit_model(optimizer=optimizer, **components)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > allocations + 10
    assert np.array_equal(model.predict(X), model.labels_)
    assert model.score_ != model.start_score_
    assert np.array_equal(
        fit_model(optimizer=optimizer, **components).model_.weights, model.model_.weights
    )


def test_outputs_and_gradients_match_the_cpu():
    model, data = fit_model(budget=20).model_, partita.DataView(scale(X))
    weights = np.random.default_rng(0).normal(size=(5, len(model.weights))).astype(np.float32)
    results = []
    for device in ("cpu", "cuda"):
        network = resolve(partita.Architecture, f"normed(device={device!r})")
        loss = resolve(partita.Objective, f"inertia(device={device!r})")
        inputs = network.encode(model.network, data.X_normalized.astype(np.float32))
        prepared = loss.prepare(data, 3)
        outputs = network.forward_batch(model.network, weights, inputs, "memberships")
        output, backward = network.differentiate(model.network, weights[0], inputs, "layers")
        gradient = backward(output.hidden, loss.gradient(prepared, output).memberships)
        results.append([outputs.labels, loss.score_batch(prepared, outputs), gradient])
    for on_cpu, on_gpu in zip(*results, strict=True):
        assert on_gpu == pytest.approx(on_cpu, rel=1e-3, abs=1e-3)


def test_the_generators_are_restored():
    before = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = (
        fit_model("inertia(device='cuda', noise=0.1)", optimizer="de") for _ in range(2)
    )
    assert np.array_equal(first.model_.weights, second.model_.weights)
    assert all(
        map(torch.equal, before, (torch.get_rng_state(), torch.cuda.get_rng_state()), strict=True)
    )


def test_a_saved_model_predicts_without_the_gpu():
    model = fit_model()
    model.save("model.partita")
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
    assert np.array_equal(partita.load("model.partita").predict(X), model.labels_)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == allocations
