"""Histograms. Each task or work-group counts in memory of its own, and then adds that to all."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from vicinal._compiler.ir import BOOL, I32, U32, U64, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    bits_of,
    buffer,
    clamp,
    constant,
    local,
    loop,
    minimum,
    otherwise,
    parameter,
    repeating,
    scratch,
    select,
    when,
)
from vicinal._kernels.blocks.rule import BlockRule, Images, Task
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import Launch, Slot, ceil_div
from vicinal._kernels.keys import to_key
from vicinal._kernels.numbers import decode, encode
from vicinal._kernels.parallel import Dense, Workers, array, divide, kernel
from vicinal._kernels.statistics.blocks import ReductionInBlocks
from vicinal._kernels.statistics.totals import CountedPixels
from vicinal._records import frozen

_CPU_PRIVATE, _GPU_PRIVATE = 1 << 16, 1 << 12  # counters
_COPIES = 8  # of few bins on a CPU, so that equal pixels in a row do not wait for each other
_COPY = 272  # counters: those for a byte, and a cache line to stagger the copies
_UNROLLED, _LANES = 8, 16
_GPU_GROUPS_PER_CORE = 8
_LARGEST_PIECE = 1 << 30  # a private counter has 32 bits


class Bins(NamedTuple):
    """The bins of one histogram, within a kernel."""

    used: Value  # how many, as an int32
    of: Callable[[Value], tuple[Value, Value]]  # a stored pixel's bin, and whether it has one
    takes_vectors: bool = False  # and gains from that


class Binning(Protocol):
    def __call__(self, source: Type, histogram: Value) -> Bins: ...

    def __hash__(self) -> int: ...


@frozen
class ByValue:
    """A bin for each key of a narrow integer."""

    def __call__(self, source: Type, histogram: Value) -> Bins:
        return Bins(
            parameter("bins", I32), lambda x: (to_key(x, source).cast(I32), constant(True, BOOL))
        )


def corrected(guess: Value, x: Value, count: Value, edge: Callable[[Value], Value]) -> Value:
    """The bin whose edges hold a value, from a float that is within one of it."""
    bin = clamp(encode(guess, I32, truncate=True), 0, count - 1)
    return clamp(bin - (x < edge(bin)).cast(I32) + (x >= edge(bin + 1)).cast(I32), 0, count - 1)


@frozen
class ByEdges:
    """NumPy's bins, whose last one includes its upper edge."""

    type: Type  # of the edges
    is_uniform: bool

    def __call__(self, source: Type, histogram: Value) -> Bins:
        edges, count = buffer("edges", self.type), parameter("bins", I32)
        first, last = edges[0], edges[count]
        scale = count.cast(self.type) / (last - first) if self.is_uniform else first

        def of(stored: Value) -> tuple[Value, Value]:
            x = decode(stored, source).cast(self.type)
            is_inside = (x >= first) & (x <= last)
            if self.is_uniform:
                return corrected((x - first) * scale, x, count, edges.__getitem__), is_inside
            low, high = Variable("low", constant(0, I32)), Variable("high", count)
            with repeating(lambda: high.value - low.value > 1):
                is_above = x >= edges[middle := (low.value + high.value) >> 1]
                low.value = select(is_above, middle, low.value)
                high.value = select(is_above, high.value, middle)
            return low.value, is_inside

        return Bins(count, of, self.is_uniform)


def _private(workers: Workers) -> int:
    return _GPU_PRIVATE // (1 + (workers.threads < 256)) if workers.threads else _CPU_PRIVATE


@kernel
def _clear_bins(workers: Workers, source: Type, binning: Binning) -> None:
    for item in workers.groups():
        histogram, piece = divide(item, pieces := workers.size("pieces"))
        counts = array("counts", U64, writable=True) + histogram * workers.size("stride")
        threads, used = workers.threads or 1, workers.number(binning(source, histogram).used)
        for bin in loop(piece * threads + workers.thread, used, pieces * threads, name="bin"):
            counts[bin] = constant(0, U64)


class _Counters:
    """A group's own counters. If `copies` is 0, there may be more bins than those."""

    def __init__(self, workers: Workers, bins: Bins, shared: Pointer, copies: int) -> None:
        self._workers, self._bins, self._shared, self._copies = workers, bins, shared, copies
        room = _private(workers)
        own = local("counters", U32, room) if workers.threads else scratch(U32)
        self._each = _COPY if copies > 1 else room
        self._own = [own + copy * self._each for copy in range(max(copies, 1))]
        self._held = workers.number(minimum(bins.used, self._each))

    def _bins_of_thread(self) -> Iterator[Value]:
        return loop(self._workers.thread, self._held, self._workers.threads or 1, name="bin")

    def clear(self) -> None:
        for bin in self._bins_of_thread():
            for own in self._own:
                own[bin] = constant(0, U32)
        self._workers.barrier()

    def count(self, stored: Value, is_valid: Value, turn: int = 0) -> None:
        bin, has_bin = self._bins.of(stored)
        counter = self._own[turn % len(self._own)] + self._workers.number(bin.bitcast(U32))
        with when(is_valid & has_bin):
            with when(constant(True, BOOL) if self._copies else bin < self._each):
                if self._workers.threads:
                    counter.atomic("add", 1)
                else:
                    counter.store(counter.load() + 1)
            with otherwise():
                (self._shared + bin).atomic("add", 1)

    def count_vector(self, stored: Value, is_valid: Value) -> None:
        """A CPU finds the bins in a vector, and then counts them one by one."""
        bins, has_bin = self._bins.of(stored)
        counted, found = bits_of(is_valid & has_bin).cast(U32), scratch(I32, 4 * _CPU_PRIVATE)
        with when(counted.differs(0)):
            found.store(select(is_valid & has_bin, bins, 0))
            for lane in range(stored.lanes):
                counter = self._own[lane % len(self._own)] + found[lane]
                counter.store(counter.load() + (counted >> lane & 1))

    def share(self) -> None:
        self._workers.barrier()
        for bin in self._bins_of_thread():
            total = functools.reduce(operator.add, (own[bin] for own in self._own))
            with when(total > 0):
                (self._shared + bin).atomic("add", total.cast(U64))


@kernel
def _count_pixels(
    workers: Workers, source: Type, pixels: CountedPixels, binning: Binning, copies: int
) -> None:
    threads, size = workers.threads or 1, workers.size
    for item in workers.groups():
        histogram, piece = divide(item, size("pieces"))
        shared = array("counts", U64, writable=True) + histogram * size("stride")
        counters = _Counters(workers, bins := binning(source, histogram), shared, copies)
        in_vectors = bins.takes_vectors and copies and not workers.threads
        step = _LANES if in_vectors else threads * _UNROLLED
        first = divide(histogram, size("per_image"))[0] * size("pixels") + piece * size("piece")
        count = minimum(size("piece"), size("pixels") - piece * size("piece"))
        rest = first + count - divide(count, step)[1]
        counters.clear()
        for x in loop(first + workers.thread, rest, step, name="x"):
            if in_vectors:
                counters.count_vector(*pixels.load(x, _LANES))
            else:
                loaded = [pixels.load(x + turn * threads) for turn in range(_UNROLLED)]
                for turn, (stored, is_valid) in enumerate(loaded):
                    counters.count(stored, is_valid, turn)
        for x in loop(rest + workers.thread, first + count, threads, name="x"):
            counters.count(*pixels.load(x))
        counters.share()


def count_pixels(
    batch: Batch,
    pixels: CountedPixels,
    binning: Binning,
    bins: int,
    counts: Dense | Slot,
    per_image: int = 1,
    **more: Any,
) -> Iterator[Launch]:
    """Make so many histograms of each image, each with room for `bins` counts of uint64."""
    histograms = batch.count * per_image
    workers = batch.workers(max(histograms * bins, 2 * batch.total))
    room, least = _private(workers), max(min(bins, _private(workers)) * 4, workers.least_task // 2)
    wanted = ceil_div(workers.cores * (_GPU_GROUPS_PER_CORE if workers.threads else 2), histograms)
    piece = min(max(ceil_div(batch.pixels, wanted), least), _LARGEST_PIECE)
    pieces = ceil_div(batch.pixels, piece)
    arguments = {"counts": counts, "stride": bins, "bins": bins, "pieces": pieces, **more}
    yield _clear_bins(workers, pixels.type, binning).by_groups(
        histograms * pieces, bins, **arguments
    )
    copies = _COPIES if bins <= _COPY and not workers.threads else int(bins <= room)
    arguments |= pixels.arguments(batch) | {"piece": piece, "per_image": per_image}
    kernel = _count_pixels(workers, pixels.type, pixels, binning, copies)
    yield kernel.by_groups(
        histograms * pieces, min(piece, batch.pixels), 4 * (room + _LANES), **arguments
    )


@frozen
class Histogram(Algorithm):
    """Histograms, from the image, perhaps its validity, and perhaps an array for the binning.

    Any edges, or a digit's place, are a parameter. An image may have `each` histograms in a row.
    """

    title, cost = "histogram", 0.8

    pixels: CountedPixels
    binning: Binning
    bins: int
    each: int = 1

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return *(1 for _ in shape[1:]), self.each * self.bins

    def commands(self, batch: Batch) -> list[Command]:
        own = dict.fromkeys(("edges", "shift"), next(iter(batch.values), None))
        own |= dict.fromkeys(("extremes", "found"), batch.inputs[-1])
        launches = count_pixels(
            batch, self.pixels, self.binning, self.bins, batch.target, self.each, **own
        )
        return named("private counts", *launches)

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _HistogramInBlocks


class _HistogramInBlocks(ReductionInBlocks[Histogram]):
    passes = 1

    def bytes_of_image(self, pixels: int) -> int:
        return 3 * self.dtype.itemsize * self.node.shape[-1]

    def run(self, task: Task, result: Images) -> None:
        for group, box in self._groups(task):
            extra = self._extra(task, box)
            result[box] = [self._summed(task, group, self.algorithm, self.values, *extra)]
