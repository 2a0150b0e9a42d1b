"""Geometric structures of a `DataView`, cached through `shared` and used by several components.

`neighbors` and `affinity` use all rows. Graph cuts, hierarchies, mixtures and the embedding use a
bounded `Sample`. The submodules load Numba, so import them lazily.
"""

SAMPLE_ROWS = 10_000
"""The maximum number of rows that the expensive steps use."""
