"""One generation of differential evolution (Storn and Price, 1997)."""

import numpy as np

from partita_numerics.arrays import Floats, Ints
from partita_numerics.jit import kernel


@kernel
def select_survivors(members: Floats, losses: Floats, trials: Floats, trial_losses: Floats) -> None:
    """Replace each member by its trial unless that is worse. Ties let it drift across plateaus."""
    for i in range(len(members)):
        if trial_losses[i] <= losses[i]:
            losses[i] = trial_losses[i]
            for j in range(members.shape[1]):
                members[i, j] = trials[i, j]


@kernel
def generate_trials(
    members: Floats,
    permutation: Ints,
    best_index: int,
    f: float,
    samples: Ints,
    threshold: int,
    trials: Floats,
) -> None:
    """Write `trials`, taking a weight from the donor if its sample is below `threshold`.

    A target's three partners follow it cyclically in `permutation`, so all four are distinct. The
    first is the donor's base unless `best_index >= 0`. The weight with the smallest sample always
    comes from the donor.
    """
    (count, size), scale = members.shape, np.float32(f)
    for position in range(count):
        i = permutation[position]
        base = members[permutation[(position + 1) % count] if best_index < 0 else best_index]
        first = members[permutation[(position + 2) % count]]
        second = members[permutation[(position + 3) % count]]
        target, trial, row_samples = members[i], trials[i], samples[i]
        min_sample = row_samples[0]
        for j in range(size):
            min_sample = min(min_sample, row_samples[j])
        cutoff = np.int32(max(threshold, min_sample + 1))
        for j in range(size):
            donor, current = base[j] + scale * (first[j] - second[j]), target[j]
            trial[j] = donor if np.int32(row_samples[j]) < cutoff else current
