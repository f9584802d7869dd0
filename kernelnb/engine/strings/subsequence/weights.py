"""The weights of subsequences, scaled so that no algorithm overflows or underflows.

Algorithms compute *scores*: the kernel without the factor decay^n of each side, for the shortest
length n, and times a `seed` per side. Without that factor, a contiguous n-gram weighs 1 at any
decay, so norms cannot underflow. The seed is a power of 2, and is 1 unless scores would overflow.
"""

import bisect
import math
from typing import NamedTuple

import numpy as np

from kernelnb.engine.strings.subsequence.costs import ROWS_PER_PASS

# A side's features add up to at most 2^_SIDE_BITS, and its seed is at least the inverse of that.
_SIDE_BITS, _ALL_BITS = 440, 1000


class Weights(NamedTuple):
    """`lengths` are distinct and ascending."""

    lengths: tuple[int, ...]
    decay: float

    def split(self, length: int) -> tuple["Weights", "Weights"]:
        """The lengths up to this one, and those beyond it. Each part has its own shortest."""
        cut = bisect.bisect_right(self.lengths, length)
        return Weights(self.lengths[:cut], self.decay), Weights(self.lengths[cut:], self.decay)

    def _mass_bits(self, string_length: int) -> float:
        """log2 of a bound on the sum of a string's features of any one length, gaps alone paid."""
        top = self.lengths[-1]
        choices = math.log2(math.comb(string_length, min(top, string_length // 2)))
        if self.decay == 1:
            return choices
        return min(choices, math.log2(string_length + 1) - (top - 1) * math.log2(1 - self.decay))

    def seed(self, string_length: int) -> float:
        """The seed of a side whose longest string has this length."""
        excess = max(0, math.ceil(self._mass_bits(string_length)) - _SIDE_BITS)
        if excess > _SIDE_BITS:
            raise ValueError(
                f"At length {self.lengths[-1]} and decay {self.decay:g}, the subsequences of a "
                f"string of {string_length:,} symbols weigh over 1e{2 * _SIDE_BITS * 0.301:.0f}, "
                "which is more than can be rescaled. Lower the length or the decay."
            )
        return 2.0**-excess

    def growth_bits(self, string_length: int) -> float:
        """The room that scores leave for the negative powers of decay in the SIMD recursion."""
        powers = -(self.lengths[-1] + ROWS_PER_PASS) * math.log2(self.decay)
        return _ALL_BITS - 2 * min(self._mass_bits(string_length), _SIDE_BITS) - powers

    def of_features(self, seed: float) -> np.ndarray:
        """The factor on one side's features of each length from 1 on; 0 if it is not wanted."""
        factors, lengths = np.zeros(self.lengths[-1]), np.array(self.lengths)
        factors[lengths - 1] = seed * self.decay ** (lengths - lengths[0])
        return factors

    def entries(self, seed: float, stray_decay: bool = False) -> np.ndarray:
        """The weight of a common subsequence by the level it enters at: the longest at level 0.

        `seed` is the product of both sides'. With `stray_decay`, the weights make up for one
        factor of decay at each step from level to level.
        """
        entries, lengths = np.zeros(self.lengths[-1]), np.array(self.lengths)
        exponents = 2 * (lengths - lengths[0]) - stray_decay * (lengths - 1)
        entries[lengths[-1] - lengths] = seed * self.decay**exponents
        return entries
