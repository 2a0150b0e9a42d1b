"""Times complete fits of a PyTorch loss and network on the CPU and on a GPU. Requires CUDA."""

import warnings

import torch

import partita
from harness import make_scaled_blobs, measure_seconds, print_header, print_row
from torch_adapters import soft_inertia, two_layers

BUDGETS = {"gd(draws=1)": 200, "de": 1_000}


def fit_model(X, k, optimizer, device):
    partita.NeuralClustering(
        k,
        objective=f"{soft_inertia.__name__}(device={device!r})",
        architecture=f"{two_layers.__name__}(device={device!r})",
        optimizer=optimizer,
        start="random",
        budget=BUDGETS[optimizer],
        patience=None,
        random_state=0,
    ).fit(X)


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    warnings.simplefilter("ignore", partita.ClusteringWarning)
    for optimizer in BUDGETS:  # The first fits import, compile and start CUDA.
        fit_model(make_scaled_blobs(200, 10, 5)[0], 5, optimizer, "cuda")
    print_header("Table", "Optimizer", "CPU, s", "GPU, s", "Speedup")
    for rows, columns, k in [(200, 10, 5), (5_000, 32, 10), (50_000, 128, 10)]:
        X = make_scaled_blobs(rows, columns, k)[0]
        for optimizer in BUDGETS:
            cpu, gpu = (
                measure_seconds(fit_model, X, k, optimizer, device) for device in ("cpu", "cuda")
            )
            print_row(f"{rows:,} × {columns}, k {k}", optimizer, cpu, gpu, f"{cpu / gpu:.1f}")
