"""Random problems of the suite's two kinds: shapes with gaps between them, and touching Gaussians.

Clusters are numbered from 1, and 0 is noise.
"""

import numpy as np
from scipy.spatial import KDTree

MAX_ROWS = 5_000


def sample_shape(rng, row_count):
    positions, noise = (
        rng.random(row_count),
        rng.uniform(0.03, 0.12) * rng.normal(size=(row_count, 2)),
    )
    match rng.choice(["blob", "blob", "cigar", "arc", "ring", "line", "box", "wave", "disc"]):
        case "blob":
            return rng.normal(size=(row_count, 2)) * rng.uniform(0.15, 0.5)
        case "cigar":
            return rng.normal(size=(row_count, 2)) * rng.uniform([0.4, 0.06], [0.9, 0.25])
        case "arc":
            return rng.uniform(0.7, 2) * map_to_circle(positions * rng.uniform(2, 4.5)) + noise
        case "ring":
            return rng.uniform(0.7, 2) * map_to_circle(positions * 2 * np.pi) + noise
        case "line":
            return np.outer(positions - 0.5, [rng.uniform(2, 5), 0]) + noise
        case "box":
            return (rng.random((row_count, 2)) - 0.5) * rng.uniform(0.5, 2.5, 2)
        case "wave":
            return (
                np.column_stack([4 * positions - 2, np.sin(positions * rng.uniform(5, 12)) / 2])
                + noise
            )
    return (
        np.sqrt(positions)[:, None]
        * map_to_circle(rng.uniform(0, 2 * np.pi, row_count))
        * rng.uniform(0.4, 1.2)
    )


def map_to_circle(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


def sample_rotation(rng, column_count):
    return np.linalg.qr(rng.normal(size=(column_count, column_count)))[0]


def sample_sizes(rng, k, low, high):
    median_size, log_deviation = (
        np.exp(rng.uniform(np.log(low), np.log(high))),
        rng.choice([0, 0.4, 0.9]),
    )
    return np.maximum(median_size * np.exp(log_deviation * rng.normal(size=k)), 15).astype(int)


def measure_gap(first, second):
    return min(
        np.quantile(KDTree(a).query(b)[0], 0.02) for a, b in [(first, second), (second, first)]
    )


def generate_shapes(rng):
    """Return rows and labels, with each shape as near the origin as the others allow."""
    groups, min_gap = [], rng.choice([0.15, 0.3, 0.6])
    for row_count in sample_sizes(rng, rng.integers(2, 8), 50, 600):
        shape, radius = sample_shape(rng, row_count) @ sample_rotation(rng, 2), 0.0
        translated = shape
        while any(measure_gap(translated, second) < min_gap for second in groups):
            radius += 0.04
            translated = shape + radius * rng.normal(size=2)
        groups.append(translated)
    X = np.vstack(groups)
    noise_count = int(len(X) * rng.choice([0, 0, 0.01, 0.08]))
    return stack_and_shuffle(
        rng, rng.uniform(X.min(axis=0) - 0.5, X.max(axis=0) + 0.5, (noise_count, 2)), groups
    )


def generate_gaussians(rng):
    """Return rows and labels: isotropic, heteroscedastic, sheared or heavy-tailed Gaussians."""
    k, column_count = rng.choice([2, 3, 4, 6, 10, 20]), rng.choice([2, 2, 2, 3, 5, 12])
    min_distance, style = rng.uniform(2.8, 5.5), rng.choice(["round", "own", "sheared", "tails"])
    centers = np.zeros((1, column_count))
    while len(centers) < k:
        center = rng.choice(centers) + sample_rotation(rng, column_count)[0] * rng.choice(
            [-1, 1]
        ) * min_distance * rng.uniform(1, 1.4)
        if np.linalg.norm(centers - center, axis=1).min() >= min_distance:
            centers = np.vstack([centers, center])

    def sample_transform(strength):
        return np.exp(rng.normal(-0.2, strength, (column_count, 1))) * sample_rotation(
            rng, column_count
        )

    groups, shear = [], sample_transform(0.7) if style == "sheared" else np.eye(column_count)
    for center, row_count in zip(centers, sample_sizes(rng, k, 30, 400), strict=True):
        shape = row_count, column_count
        offsets = 0.7 * rng.standard_t(4, shape) if style == "tails" else rng.normal(size=shape)
        groups.append(
            (center + (offsets @ sample_transform(0.5) if style == "own" else offsets)) @ shear
        )
    return stack_and_shuffle(rng, np.empty((0, column_count)), groups)


def stack_and_shuffle(rng, noise, groups):
    X = np.vstack([noise, *groups])
    truth = np.repeat(np.arange(len(groups) + 1), [len(noise), *map(len, groups)])
    indices = rng.permutation(len(X))[:MAX_ROWS]
    return X[indices], truth[indices]
