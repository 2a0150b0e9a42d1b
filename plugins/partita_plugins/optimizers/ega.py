"""The eclectic genetic algorithm, on fixed-point genomes."""

import numpy as np

from partita_core.component import option
from partita_core.optimizer import Search, SearchSpace
from partita_numerics.arrays import Floats, Ints
from partita_plugins.optimizers.generations import GenerationalSearch
from partita_plugins.optimizers.population import PopulationOptimizer


class Ega(PopulationOptimizer):
    """Eclectic GA on bit strings: pairs the best with the worst, and keeps the better half."""

    integer_bits: int = option(3, "Bits before the binary point.", low=0, high=6, tune=(0, 3))
    fraction_bits: int = option(5, "Bits after the binary point.", low=1, high=25, tune=(3, 10))
    crossover: float = option(0.655, "Annular crossover probability.", low=0, high=1)
    flips: float = option(1.63, "Bits flipped per child: L · Pm.", low=0, high=10_000, tune=(1, 40))

    def begin(self, space: SearchSpace) -> Search:
        weights = space.draw(self.population)
        # Pretrained weights may exceed the representable range; random ones are clipped.
        range_factor = (
            max(1, np.abs(weights[0]).max() / 2**self.integer_bits) if space.is_warm_start else 1
        )
        coding = _FixedPointCoding(self, range_factor / 2**self.fraction_bits, space.rng)
        return GenerationalSearch(
            coding.encode(weights), len(weights), coding.recombine, coding.mutate, coding.decode
        )


class _FixedPointCoding:
    """Encodes a weight as one integer: a sign bit, the integer bits, then the fraction bits."""

    def __init__(self, options: Ega, step: float, rng: np.random.Generator) -> None:
        self.options, self.step, self.rng = options, np.float32(step), rng
        self.bits = 1 + options.integer_bits + options.fraction_bits
        self.max_magnitude = 2 ** (self.bits - 1) - 1
        self.dtype = np.min_scalar_type(2**self.bits - 1)

    def encode(self, weights: Floats) -> Ints:
        steps = np.rint(np.abs(weights, dtype=np.float64) / self.step).clip(max=self.max_magnitude)
        genomes: Ints = (steps + (weights < 0) * (self.max_magnitude + 1)).astype(self.dtype)
        return genomes

    def decode(self, genomes: Ints) -> Floats:
        signed_step = (genomes > self.max_magnitude) * (-2 * self.step) + self.step
        weights: Floats = (genomes & self.max_magnitude).astype(np.float32) * signed_step
        return weights

    def recombine(self, ranked: Ints) -> Ints:
        """Return offspring in which ranks i and N - i + 1 exchange half of the circular genome."""
        pair_count, length = len(ranked) // 2, ranked.shape[1] * self.bits
        start = self.rng.integers(length, size=pair_count)
        stop = (start + length // 2) % length
        swapped = self._build_suffix_masks(start, ranked.shape[1])
        swapped ^= self._build_suffix_masks(stop, ranked.shape[1])
        swapped[stop < start] ^= 2**self.bits - 1
        swapped[self.rng.random(pair_count) >= self.options.crossover] = 0
        offspring = ranked.copy()
        better, worse = offspring[:pair_count], offspring[: -pair_count - 1 : -1]
        swapped &= better ^ worse
        better ^= swapped
        worse ^= swapped
        return offspring

    def _build_suffix_masks(self, positions: Ints, gene_count: int) -> Ints:
        """Return, for each bit position, a genome with that bit and all later bits set."""
        gene, bit = np.divmod(positions, self.bits)
        masks: Ints = (np.arange(gene_count) > gene[:, None]) * self.dtype.type(2**self.bits - 1)
        masks[np.arange(len(gene)), gene] = 2 ** (self.bits - bit) - 1
        return masks

    def mutate(self, offspring: Ints) -> Ints:
        flip_count = int(len(offspring) * self.options.flips)
        positions = self.rng.integers(offspring.size * self.bits, size=flip_count)
        gene, bit = np.divmod(positions, self.bits)
        np.bitwise_xor.at(offspring.reshape(-1), gene, (1 << bit).astype(self.dtype))
        return offspring
