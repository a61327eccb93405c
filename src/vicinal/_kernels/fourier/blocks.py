"""How an image is cut into blocks: the lengths of their transforms, and the radices of those."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal._kernels.job import ceil_div

CHUNK = 16  # neighbours along a row, whose real parts lie before their imaginary parts

_RADICES = 32, 30, 27, 25, 24, 20, 18, 16, 15, 12, 10, 9, 8, 6, 5, 4, 3, 2
_OTHER_PASSES = 4  # as long as so many stages: in, the product, and out
_UNCACHED = 1.5  # how much slower a pair of blocks is, for each time that it outgrows its room


@functools.lru_cache(maxsize=4096)
def radices(length: int, largest: int) -> tuple[int, ...]:
    """The fewest whose product is a length, and of those the most even."""
    ways = (
        (r, *radices(length // r, largest)) for r in _RADICES if r <= largest and length % r == 0
    )
    return min(ways, key=lambda way: (len(way), max(way)), default=())


def _smooth(least: int, enough: int) -> list[int]:
    """The numbers with no prime factor above 5, from `least` to a little past `enough`."""
    powers = ([p**n for n in range(math.ceil(math.log(2 * enough, p)) + 1)] for p in (2, 3, 5))
    return sorted(n for n in map(math.prod, itertools.product(*powers)) if least <= n < 2 * enough)


class FftBlocks(NamedTuple):
    """Each field but the last has layers, rows and columns."""

    outputs: tuple[int, ...]  # of one image
    window: tuple[int, ...]
    lengths: tuple[int, ...]  # of a transform
    largest_radix: int

    @classmethod
    def choose(
        cls,
        outputs: tuple[int, ...],
        window: tuple[int, ...],
        sharers: int,
        largest_radix: int,
        lanes: int,
        room: int,
    ) -> FftBlocks:
        """The least work, if so many images share a spectrum and `room` points stay in a cache.

        A block's chunks make whole vectors of `lanes`.
        """
        lengths, counts, stages = [], [], []
        for n, side, unit in zip(outputs, window, (1, 1, CHUNK), strict=True):
            enough = max(ceil_div(n + side - 1, unit), lanes if unit > 1 else 1)
            own = _smooth(ceil_div(side, unit), enough)
            lengths.append(np.multiply(own, unit))
            counts.append(-(-n // (lengths[-1] - side + 1)))
            stages.append([len(radices(each, largest_radix)) for each in own])
        points, blocks = (math.prod(np.ix_(*each)) for each in (lengths, counts))
        passes = 2 * sum(np.ix_(*stages)) + _OTHER_PASSES
        work = (np.ceil(blocks / 2) + 0.5 / sharers) * points * passes
        work *= np.maximum(points / room, 1) ** math.log2(_UNCACHED)
        best = np.unravel_index(
            np.where(points % (CHUNK * lanes), np.inf, work).argmin(), work.shape
        )
        return cls(
            outputs,
            window,
            tuple(int(a[i]) for a, i in zip(lengths, best, strict=True)),
            largest_radix,
        )

    @property
    def steps(self) -> Sequence[int]:
        """The outputs of a block."""
        triples = zip(self.lengths, self.window, self.outputs, strict=True)
        return [min(length - side + 1, n) for length, side, n in triples]

    @property
    def counts(self) -> Sequence[int]:
        return [*map(ceil_div, self.outputs, self.steps)]

    @property
    def pairs(self) -> int:
        """The pairs of blocks in one image."""
        return ceil_div(math.prod(self.counts), 2)

    @property
    def points(self) -> int:
        return math.prod(self.lengths)

    @property
    def rows(self) -> int:
        return self.lengths[0] * self.lengths[1]

    def arguments(self) -> dict[str, int]:
        fields = {"length": self.lengths, "side": self.window, "step": self.steps}
        fields |= {"count": self.counts, "outputs": self.outputs}
        each = {
            f"{a}_{name}": n
            for name, own in fields.items()
            for a, n in zip("zyx", own, strict=True)
        }
        return each | {"pairs": self.pairs}
