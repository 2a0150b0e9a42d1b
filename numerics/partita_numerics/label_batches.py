"""Renumbers and hashes labels, in which cluster numbers can be unused or permuted."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from partita_numerics.arrays import Floats, Ints, as_read_only
from partita_numerics.jit import kernel
from partita_numerics.kernels import count_cluster_sizes
from partita_numerics.layouts import as_kernel_labels


class LabelBatch(NamedTuple):
    """The candidates of a batch that have the same number of clusters."""

    indices: Ints | slice
    labels: Ints
    """Shape (n_candidates, n_rows): consecutive labels from 0, in their original order."""
    sizes: Ints
    """Shape (n_candidates, n_clusters), all positive."""


def evaluate_by_cluster_count(
    formula: Callable[[LabelBatch], Floats], labels: Ints, k: int
) -> Floats:
    """Return `formula`'s value for each candidate, with one call per non-empty cluster count.

    A candidate with one cluster gets NaN, because no index is defined for it.
    """
    labels = as_kernel_labels(labels)
    sizes = count_cluster_sizes(labels, k)
    if k > 1 and np.count_nonzero(sizes) == sizes.size:
        return formula(LabelBatch(slice(None), labels, sizes))
    values = np.full(len(labels), np.nan)
    for indices, compact, compact_sizes in _group_by_cluster_count(labels, sizes):
        values[indices] = formula(LabelBatch(indices, as_read_only(compact), compact_sizes))
    return values


@kernel
def _group_by_cluster_count(labels: Ints, sizes: Ints) -> list[tuple[Ints, Ints, Ints]]:
    (candidate_count, n), k, groups = labels.shape, sizes.shape[1], []
    counts, histogram = np.zeros(candidate_count, np.int64), np.zeros(k + 1, np.int64)
    for candidate in range(candidate_count):
        for size in sizes[candidate]:
            counts[candidate] += size > 0
        histogram[counts[candidate]] += 1
    mapping = np.empty(k, np.int32)
    for count in range(2, k + 1):
        if not histogram[count]:
            continue
        indices, compact = (
            np.empty(histogram[count], np.int64),
            np.empty((histogram[count], n), np.int32),
        )
        compact_sizes, slot = np.empty((histogram[count], count), np.int64), 0
        for candidate in range(candidate_count):
            if counts[candidate] != count:
                continue
            next_label, source, target = 0, labels[candidate], compact[slot]
            for cluster in range(k):
                if sizes[candidate, cluster]:
                    mapping[cluster], compact_sizes[slot, next_label] = (
                        next_label,
                        sizes[candidate, cluster],
                    )
                    next_label += 1
            if count == k:  # A plain copy is vectorized.
                for i in range(n):
                    target[i] = source[i]
            else:
                for i in range(n):
                    target[i] = mapping[np.uint32(source[i])]
            indices[slot] = candidate
            slot += 1
        groups.append((indices, compact, compact_sizes))
    return groups


def compact_labels(labels: Ints, k: int) -> tuple[Ints, Ints]:
    """Return the cluster numbers that occur in `labels`, and the labels as indices into them."""
    is_used = np.bincount(labels, minlength=k) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[labels]


def hash_partitions(labels: Ints, k: int) -> list[bytes | None]:
    """Return a digest per candidate that ignores the numbering, or None for a single cluster."""
    canonical = np.empty(labels.shape, np.min_scalar_type(k))
    counts = _number_by_first_row(as_kernel_labels(labels), k, canonical).tolist()
    return [
        hashlib.sha256(row).digest() if count > 1 else None
        for row, count in zip(canonical, counts, strict=True)
    ]


@kernel
def _number_by_first_row(labels: Ints, k: int, canonical: Ints) -> Ints:
    """Write labels in order of first occurrence to `canonical`, and return the cluster counts."""
    counts, mapping = np.zeros(len(labels), np.int64), np.empty(k, np.int64)
    for candidate in range(len(labels)):
        mapping.fill(-1)
        source, target = labels[candidate], canonical[candidate]
        for i in range(len(source)):
            cluster = np.uint32(source[i])
            if mapping[cluster] < 0:
                mapping[cluster] = counts[candidate]
                counts[candidate] += 1
            target[i] = mapping[cluster]
    return counts
