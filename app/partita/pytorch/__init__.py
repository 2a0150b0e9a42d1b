"""Adapters for PyTorch losses and networks. Only `decorators` is importable without PyTorch."""
