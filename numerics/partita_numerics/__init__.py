"""Numerical routines on arrays: SIMD, JIT compilation, threads, neighbors, k-means, mixtures."""
