"""Measures the overhead of `partita.loss` and `partita.network` over plain PyTorch.

The reference has its tensors ready and no weight vector to unpack. For a population it is the
faster of vmap and a loop. Both are measured in CPU time on one thread, interleaved.
"""

import copy
import time
from functools import partial

import numpy as np
import torch
from torch import nn

import partita
from harness import make_scaled_blobs, print_header, print_row
from partita_numerics.threads import limit_library_threads
from partita_registry.registry import resolve

SHAPES = {"glass": (214, 9, 6), "segment": (2_310, 18, 7), "MAGIC": (19_020, 10, 2)}
POPULATION = 50
SECONDS_PER_CASE = 1.5  # Of CPU time.


@partita.loss(direction="min")
def soft_inertia(X, memberships):
    centers = memberships.T @ X / memberships.sum(dim=0)[:, None]
    return (memberships * torch.cdist(X, centers) ** 2).sum() / len(X)


@partita.network
def two_layers(n_features, n_clusters):
    hidden = [nn.Linear(n_features, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(32, n_clusters))


def generate_loss_cases(data, k, rng):
    component, X = (
        resolve(partita.Objective, soft_inertia),
        torch.tensor(data.X, dtype=torch.float32),
    )
    probabilities = rng.dirichlet(np.ones(k), (POPULATION, data.n_rows)).astype(np.float32)
    prepared, outputs = (
        component.prepare(data, k),
        partita.Output(probabilities.argmax(axis=2), probabilities),
    )
    tensors, leaf = torch.tensor(probabilities), torch.tensor(probabilities[0], requires_grad=True)
    compute_loss = partial(soft_inertia, X)

    def compute_gradient():
        value = compute_loss(leaf)
        return value.item(), torch.autograd.grad(value, leaf)

    yield "loss: gradient", partial(component.gradient, prepared, outputs[0]), compute_gradient
    yield (
        "loss: population",
        partial(component.score_batch, prepared, outputs),
        torch.no_grad(partial(torch.func.vmap(compute_loss), tensors)),
        torch.no_grad(lambda: [compute_loss(memberships) for memberships in tensors]),
    )


def generate_network_cases(data, k, rng):
    component = resolve(partita.Architecture, two_layers)
    network = partita.Network(
        data.n_features, k, component.fit_state(partita.ClusteringTask(data, k, rng, 1, len), None)
    )
    weights = component.initial_weights(network, data.X_normalized, POPULATION, rng)
    inputs = component.encode(network, data.X_normalized.astype(np.float32))
    output_gradient = rng.standard_normal((data.n_rows, k), np.float32)
    X, upstream = (
        torch.tensor(data.X_normalized, dtype=torch.float32),
        torch.tensor(output_gradient),
    )
    modules = [two_layers(data.n_features, k) for _ in range(POPULATION)]
    for module, vector in zip(modules, torch.tensor(weights), strict=True):
        nn.utils.vector_to_parameters(vector.clone(), module.parameters())
    stacked, template = torch.func.stack_module_state(modules)[0], copy.deepcopy(modules[0])
    mapped = torch.func.vmap(lambda parameters: torch.func.functional_call(template, parameters, X))

    def compute_adapter_gradient():
        return component.differentiate(network, weights[0], inputs, "memberships")[1](
            (), output_gradient
        )

    def compute_gradient():
        modules[0].zero_grad()
        memberships = modules[0](X).softmax(dim=1)
        memberships.backward(upstream)
        return memberships.max(dim=1).indices

    yield "network: gradient", compute_adapter_gradient, compute_gradient
    yield (
        "network: population",
        partial(component.forward_batch, network, weights, inputs, "labels"),
        torch.no_grad(lambda: mapped(stacked).max(dim=2).indices),
        torch.no_grad(lambda: [module(X).max(dim=1).indices for module in modules]),
    )


def measure_milliseconds(functions):
    """Return each function's median time. An untimed call precedes each, to warm the caches."""
    times, end = [], time.process_time() + SECONDS_PER_CASE
    while len(times) < 3 or time.process_time() < end:
        times.append([])
        for function in functions:
            function()
            start = time.process_time()
            function()
            times[-1].append(time.process_time() - start)
    return 1e3 * np.median(times, axis=0)


if __name__ == "__main__":
    # Once glibc has freed a block this large, it stops returning smaller ones to the system.
    # Page faults would otherwise hit either side at random.
    np.empty(30 * 2**20, np.uint8)
    print_header("Work", "Table of the shape of", "PyTorch, ms", "Partita, ms", "Ratio")
    with limit_library_threads():
        for cases in (generate_loss_cases, generate_network_cases):
            for name, (rows, columns, k) in SHAPES.items():
                data = partita.DataView(make_scaled_blobs(rows, columns, k)[0])
                for operation, *functions in cases(data, k, np.random.default_rng(0)):
                    adapter_time, *reference_times = measure_milliseconds(functions)
                    print_row(
                        operation,
                        name,
                        min(reference_times),
                        adapter_time,
                        f"{adapter_time / min(reference_times):.2f}",
                    )
