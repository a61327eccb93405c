"""The pixel of a given rank in a window that is too large for a network. Floats come as keys.

Selection by bits costs n comparisons for each bit of the type. A sliding histogram (Huang, Yang
and Tang 1979) costs two updates for each run of the footprint, but does not vectorise.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I32, U16, U32, Type
from vicinal._compiler.language import (
    Index,
    Pointer,
    Value,
    Variable,
    bits_of,
    constant,
    count_ones,
    loop,
    maximum,
    minimum,
    parameter,
    repeating,
    select,
    shuffle,
    when,
)
from vicinal._kernels.numbers import bounds, integer
from vicinal._kernels.reduction.recipes import Footprint, Mask
from vicinal._records import frozen


class RankSelection(NamedTuple):
    rank: int
    type: Type
    has_nan: bool  # the type's largest value stands for it, and wins wherever it appears
    varies: bool = False  # each output has a rank of its own, up to `rank`, in the first operand
    in_pairs: bool = False  # each word holds two pixels


def or_nan(found: Value, largest: Value, type: Type) -> Value:
    return select(largest.equals(bounds(type)[1]), largest, found)


def count_type(cells: int) -> Type:
    return U16 if cells < 2**16 else U32


def by_bits(
    window: Callable[[], Iterator[list[Value]]],
    first: list[Value],
    type: Type,
    count: Type,
    has_nan: bool,
    ranks: Sequence[Value] = (),
) -> list[Value]:
    """Bisects the range of `type`. `window()` loops over the taps, and `first` is any of them."""
    held, lanes = first[0].type, first[0].lanes
    unsigned = integer("u", held.itemsize)
    ranks = [rank.cast(count) for rank in ranks] or [parameter("rank", count)] * len(first)
    found = [Variable("found", constant(bounds(type)[0], held, lanes)) for _ in first]
    for done in loop(0, 8 * type.itemsize, name="bit"):
        step = constant(1, unsigned) << (8 * type.itemsize - 1 - done).cast(unsigned)
        guesses = [(each.value.bitcast(unsigned) + step).bitcast(held) for each in found]
        counts = [Variable("below", constant(0, count, lanes)) for _ in first]
        for pixels in window():
            for below, pixel, guess in zip(counts, pixels, guesses, strict=True):
                below.value = select(pixel < guess, below.value + 1, below.value)
        for each, below, guess, rank in zip(found, counts, guesses, ranks, strict=True):
            each.value = select(below.value <= rank, guess, each.value)
    if not has_nan:
        return [each.value for each in found]
    largest = [Variable("largest", pixel) for pixel in first]
    for pixels in window():
        for most, pixel in zip(largest, pixels, strict=True):
            most.value = maximum(most.value, pixel)
    return [or_nan(a.value, b.value, type) for a, b in zip(found, largest, strict=True)]


@frozen(eq=False)
class Slide:
    """The way in which a window has fewer runs, and the cells that a step along it changes."""

    is_down: bool
    cells: NDArray[np.intp]  # layer, row and column: the window, then what enters, then what leaves
    size: int
    runs: int

    @classmethod
    def of(cls, mask: Mask) -> Slide:
        """What enters and leaves is counted from the corner of the window after the step."""
        down, across = (np.diff(mask.view(np.int8), 1, axis, 0, 0) for axis in (1, 2))
        is_down = bool(np.count_nonzero(down) < np.count_nonzero(across))
        edges, step = (down, (0, 1, 0)) if is_down else (across, (0, 0, 1))
        window, entering, leaving = map(np.argwhere, (mask, edges < 0, edges > 0))
        cells = np.concatenate([window, entering - step, leaving - step])
        return cls(is_down, cells, len(window), len(entering))

    def arguments(self) -> dict[str, int]:
        return {"size": self.size, "runs": self.runs}


class Ranking(NamedTuple):
    """The work of one kernel, whose footprint has layers, rows and columns."""

    footprint: Footprint
    slide: Slide
    selection: RankSelection


def to_unsigned(pixel: Value) -> Value:
    """An unsigned integer of the same order."""
    bits = pixel.bitcast(integer("u", pixel.type.itemsize))
    return bits ^ -bounds(pixel.type)[0] if pixel.type.kind == "i" else bits


def from_unsigned(bits: Value, type: Type) -> Value:
    return (bits ^ -bounds(type)[0] if type.kind == "i" else bits).bitcast(type)


@frozen
class WindowBins:
    """A histogram of one digit. Blocks of bins are counted too, so that a search can skip them."""

    key: Type  # unsigned
    digit: int  # bits
    block: int  # bits
    count: Type
    has_nan: bool
    batch: int = 1  # pixels read at once, to overlap their latency
    is_dense: bool = False  # a CPU's keys, which are numbers from 0 up and only the one digit

    @property
    def blocks(self) -> int:
        return 1 << (self.digit - self.block)

    @property
    def size(self) -> int:
        return self.blocks + (1 << self.digit if self.block else 0)

    def used(self, keys: Value) -> list[tuple[int, Value]]:
        """The first counter and their number, of each kind that so many keys have."""
        blocks = (keys >> self.block) + bool(self.block)
        return [(0, blocks), (self.blocks, blocks << self.block)][: 1 + bool(self.block)]


def _running_sums(vector: Value) -> Value:
    lanes, zeros = vector.lanes, constant(0, vector.type, vector.lanes)
    for power in range(lanes.bit_length() - 1):
        vector += shuffle(zeros, vector, range(lanes - 2**power, 2 * lanes - 2**power))
    return vector


class WindowHistogram:
    """A histogram of the digit at `shift`, among a window's keys that begin with `prefix`."""

    def __init__(
        self,
        bins: WindowBins,
        counter: Callable[[Value], Pointer],
        read: Callable[[Value, Sequence[Value]], list[Value]],
        prefix: Value,
        shift: Value,
        nan: Value | None = None,
    ) -> None:
        """The counters start at zero. `read(step, cells)` gives keys, by index into a `Slide`.

        `nan` is the key that stands for that, if it is not the largest of its type.
        """
        self._nan = bounds(bins.key)[1] if nan is None else nan.cast(bins.key)
        self._bins, self._counter, self._read = bins, counter, read
        self._prefix, self._shift = prefix, shift
        self._size, self._runs = parameter("size", I32), parameter("runs", I32)
        # The block of the last result, and the keys before it.
        self._block = Variable("block", constant(0 if bins.is_dense else bins.blocks // 2, I32))
        self._below = Variable("below", constant(0, I32))
        self._nans = Variable("nans", constant(0, I32))

    def slide(self, first: Value, stop: Value, stride: Index) -> Iterator[Value]:
        """A loop over steps, at each of which the histogram is that of the window."""
        middle = self._size + self._runs
        self._count(first, 0, self._size, 1)
        for step in loop(first, stop, stride, name="step"):
            with when(step > first):
                self._count(step, middle, middle + self._runs, -1)
                self._count(step, self._size, middle, 1)
            yield step

    def empty(self, step: Value) -> None:
        """Take the last step's keys out, which is quicker than clearing many bins."""
        self._count(step, 0, self._size, -1)

    def _key(self, digit: Value) -> Value:
        return self._prefix | (digit.cast(self._bins.key) << self._shift)

    def _count(self, step: Value, first: Index, stop: Value, sign: int) -> None:
        bins, threshold = self._bins, self._key(self._block.value << self._bins.block)
        for start in loop(first, stop, bins.batch, name="cell"):
            cells = [start, *(minimum(start + i, stop - 1) for i in range(1, bins.batch))]
            for i, key in enumerate(self._read(step, cells)):
                amount = (start + i < stop).cast(I32) * sign if i else constant(sign, I32)
                self._below.value = self._below.value + (key < threshold).cast(I32) * amount
                if bins.has_nan:
                    is_nan = key.equals(self._nan)
                    self._nans.value = self._nans.value + is_nan.cast(I32) * amount
                if bins.is_dense or bins.digit == 8 * bins.key.itemsize:
                    self._add(key.cast(I32), amount)
                else:
                    digit = (key ^ self._prefix) >> self._shift
                    with when(digit < 2**bins.digit):
                        self._add(digit.cast(I32), amount)

    def _add(self, digit: Value, amount: Value) -> None:
        bins = self._bins
        for index in (digit >> bins.block, digit + bins.blocks)[: 1 + bool(bins.block)]:
            counter = self._counter(index)
            counter.store(counter.load() + amount.cast(bins.count))

    def _held(self, index: Value) -> Value:
        return self._counter(index).load().cast(I32)

    def search(self, rank: Value | None = None) -> Value:
        """The prefix, with the digit of the key that has the rank."""
        bins, block, below = self._bins, self._block, self._below
        rank = parameter("rank", I32) if rank is None else rank.cast(I32)
        rank = select(self._nans.value > 0, self._size - 1, rank) if bins.has_nan else rank
        # The bounds on the block matter only if the caller changes the image while it is read.
        with repeating(lambda: (below.value > rank) & (block.value > 0)):
            block.value = block.value - 1
            below.value = below.value - self._held(block.value)
        held = Variable("held", self._held(block.value))
        with repeating(
            lambda: (below.value + held.value <= rank) & (block.value < bins.blocks - 1)
        ):
            below.value, block.value = below.value + held.value, block.value + 1
            held.value = self._held(block.value)
        digit, total = block.value << bins.block, below.value
        if bins.is_dense:
            sums = _running_sums(self._counter(digit + bins.blocks).load(2**bins.block))
            passed = count_ones(bits_of(sums <= (rank - total).cast(bins.count)))
            return self._key(digit + passed.cast(I32))
        for index in [digit + (bins.blocks + i) for i in range(2**bins.block - 1)]:
            total = total + self._held(index)
            digit = digit + (total <= rank).cast(I32)
        return self._key(digit)
