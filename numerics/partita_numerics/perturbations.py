"""Gaussian perturbations of weight vectors, for initialization and gradient estimation."""

from collections.abc import Callable

import numpy as np

from partita_numerics.arrays import Floats


def perturb_weights(centers: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return `count` samples around the rows of `centers`, which are used in rotation.

    Each sample's standard deviation is log-uniform between 0.01 and 0.5 times the root mean square
    of the first center.
    """
    magnitude = np.sqrt(np.mean(centers[0] ** 2))
    deviations = magnitude * np.exp(rng.uniform(np.log(0.01), np.log(0.5), (count, 1)))
    noise = rng.standard_normal((count, centers.shape[1]))
    samples: Floats = centers[np.arange(count) % len(centers)] + deviations * noise
    return samples


def estimate_gradients(
    evaluate: Callable[[Floats], Floats],
    weights: Floats,
    pair_count: int,
    sigma: float,
    rng: np.random.Generator,
) -> tuple[Floats, Floats] | None:
    """Return the losses of `weights`, shape (count, size), and their estimated gradients.

    The antithetic perturbations are weighted by rank, so the scale of the loss has no effect.
    The result is None if `evaluate` returns fewer losses than it received vectors.
    """
    count, size = weights.shape
    noise = rng.standard_normal((count, pair_count, size), np.float32)
    offsets = np.concatenate([np.zeros_like(noise[:, :1]), noise, -noise], axis=1)
    losses = evaluate((weights.astype(np.float32)[:, None] + sigma * offsets).reshape(-1, size))
    if len(losses) != count * (2 * pair_count + 1):
        return None
    losses = losses.reshape(count, -1)
    ranks = np.sign(losses[:, 1:, None] - losses[:, None, 1:]).mean(axis=2)
    differences = (ranks[:, :pair_count] - ranks[:, pair_count:]).astype(np.float32)
    return losses[:, 0], (differences[:, None] @ noise)[:, 0] / (2 * pair_count * sigma)
