"""The pixels of given ranks in whole images, by a radix selection: a digit of the key at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I32, I64, U16, U32, U64, Type
from vicinal._compiler.language import Value, Variable, constant, loop, minimum, parameter, select
from vicinal._ir.regions import Axes, Shape
from vicinal._kernels.blocks.rule import BlockRule, Images, Task, WholeImages, Worker
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.keys import from_key, key_type, to_key, top
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import Dense, Workers, array, fill, kernel, workspace
from vicinal._kernels.phase import Phase, Results
from vicinal._kernels.statistics.blocks import ReductionInBlocks
from vicinal._kernels.statistics.histogram import Bins, Histogram, count_pixels
from vicinal._kernels.statistics.totals import CountedPixels
from vicinal._records import frozen

LONGEST_ACROSS = 2**16 - 1

_DIGIT = 11  # bits


@frozen
class ByDigit:
    """The next digit of those keys whose higher digits are the ones found so far."""

    def __call__(self, source: Type, histogram: Value) -> Bins:
        found, bins = array("found", U64)[histogram], parameter("bins", I32)

        def of(stored: Value) -> tuple[Value, Value]:
            rest = (to_key(stored, source).cast(U64) ^ found) >> parameter("shift", U64)
            return rest.cast(I32), rest < bins.cast(U64)

        return Bins(bins, of, takes_vectors=True)


@kernel
def _choose_digit(workers: Workers, type: Type, is_apart: bool) -> None:
    """`below` counts the pixels that earlier digits have shown to be less.

    If it `is_apart`, what those digits gave lies in other arrays than its results.
    """
    found, below = (array(name, U64, writable=True) for name in ("found", "below"))
    earlier, before = (array(n, U64) for n in ("earlier", "passed")) if is_apart else (found, below)
    for item in workers.items():
        counts = array("counts", U64) + item * workers.size("stride")
        rank = array("ranks", I64)[item]
        running, passed = Variable("running", before[item]), Variable("passed", before[item])
        digit = Variable("digit", constant(0, U64))
        for bin in loop(0, workers.size("stride") - 1, name="bin"):
            running.value += counts[bin]
            is_passed = running.value <= rank.cast(U64)
            digit.value += is_passed.cast(U64)
            passed.value = select(is_passed, running.value, passed.value)
        below[item] = passed.value
        found[item] = key = earlier[item] | digit.value << parameter("shift", U64)
        array("target", storage(type), writable=True)[item] = from_key(
            key.cast(key_type(type)), type
        )


@frozen
class SelectRanks(Algorithm):
    """The pixels of `count` ranks, from the image, perhaps its validity, and the ranks."""

    title, cost = "pixels of given ranks", 3.0

    pixels: CountedPixels
    count: int

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return *(1 for _ in shape[1:]), self.count

    def digits(self, pixels: int) -> list[tuple[int, int]]:
        """The place and the bins of each. Small images would spend their time on many bins."""
        width = min(_DIGIT, max(pixels.bit_length() - 2, 2))
        stops = range(8 * self.result.itemsize, 0, -width)
        return [(max(stop - width, 0), 1 << min(stop, width)) for stop in stops]

    def commands(self, batch: Batch) -> list[Command]:
        return named("radix selection", *self._launches(batch))

    def _launches(self, batch: Batch) -> Iterator[Command]:
        items, digits = batch.count * self.count, self.digits(batch.pixels)
        room = items * digits[0][1]
        workers, counts = batch.workers(room), workspace("counts", U64, room)
        state = {name: workspace(name, U64, items) for name in ("found", "below")}
        yield from (fill(workers, slot, U64, items) for slot in state.values())
        for shift, bins in digits:
            yield from count_pixels(
                batch, self.pixels, ByDigit(), bins, counts, self.count, shift=shift, **state
            )
            yield _choose_digit(workers, self.result, False).over(
                items,
                bins,
                counts=counts,
                stride=bins,
                shift=shift,
                ranks=batch.inputs[-1],
                target=batch.target,
                **state,
            )

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _RanksInBlocks


@kernel
def _select_across(workers: Workers, pixels: CountedPixels, count: int, bits: int) -> None:
    """Each lane has an image of its own. A round counts its pixels below a few trial keys."""
    source, key = pixels.type, key_type(pixels.type)
    length, width = workers.size("pixels"), workers.size("row_length")
    counter = np.promote_types(key, U32 if workers.threads else U16)

    def each_key(outer: Value, x: Value, lanes: int) -> Iterator[tuple[Value, Value]]:
        for y in loop(0, length, name="y"):
            stored, counts = pixels.load((outer * length + y) * width + x, lanes)
            yield to_key(stored, source), counts

    for outer, x, lanes in workers.cells(2 * workers.lanes(counter)):
        for first in loop(workers.number(0), count, 2, name="pair"):
            places = [(outer * count + first + i) * width + x for i in range(2)]
            lower, upper = ((array("ranks", I64) + p).load(lanes).cast(counter) for p in places)
            found = Variable("found", constant(0, key, lanes))
            for done in loop(0, 8 * key.itemsize, bits, name="done"):
                shift = (8 * key.itemsize - bits - done).cast(key)
                trials = [found.value | constant(d, key) << shift for d in range(1, 1 << bits)]
                below = [Variable("below", constant(0, counter, lanes)) for _ in trials]
                for own, counts in each_key(outer, x, lanes):
                    for total, trial in zip(below, trials, strict=True):
                        total.value += (counts & (own < trial)).cast(counter)
                for total, trial in zip(below, trials, strict=True):
                    found.value = select(total.value <= lower, trial, found.value)
            # The next rank has the same key, or else the least of those above it.
            least, within = found.value, Variable("within", constant(0, counter, lanes))
            above = Variable("above", constant(top(source), key, lanes))
            for own, counts in each_key(outer, x, lanes):
                within.value += (counts & (own <= least)).cast(counter)
                above.value = select(counts & (own > least), minimum(own, above.value), above.value)
            keys = least, select(within.value > upper, least, above.value)
            for place, each in zip(places, keys, strict=True):
                array("target", storage(source), writable=True)[place] = from_key(each, source)


@frozen
class RanksAcross(Algorithm):
    """Pairs of neighbouring ranks over only its first few axes, as in a projection.

    The other axes are a batch within. Each image has at most `LONGEST_ACROSS` pixels.
    """

    title, cost = "pixels of given ranks", 6.0

    pixels: CountedPixels
    count: int
    reduced: int

    def reach(self, axes: Axes) -> Axes:
        return axes[: self.reduced]

    def lengths(self, shape: Shape) -> Shape:
        return *(1 for _ in shape[1 : self.reduced]), self.count, *shape[self.reduced :]

    def commands(self, batch: Batch) -> list[Command]:
        length, width = map(math.prod, (batch.shape[: self.reduced], batch.shape[self.reduced :]))
        workers = batch.workers(batch.count * width * self.count)
        arguments = self.pixels.arguments(batch) | {"pixels": length, "ranks": batch.inputs[-1]}
        select = _select_across(workers, self.pixels, self.count, 4 if workers.threads else 2)
        launch = select.over_rows(batch.count, width, 8 * length, **arguments, target=batch.target)
        return named("bisection in lanes", launch)

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _WholeLines


class _WholeLines(WholeImages):
    keeps_axes = prefers_whole_images = True

    def prepare(self) -> None:
        *self.inputs, self.extra = self.inputs


@frozen
class _ChooseDigit(Phase):
    """One round alone: from the ranks, the counts of the next digit, and what is known so far."""

    type: Type
    bins: int
    ndim = 1

    def results(self, shape: Shape) -> Results:
        return {"found": (U64, shape), "below": (U64, shape), "target": (self.type, shape)}

    def commands(self, batch: Batch, targets: Mapping[str, Dense]) -> Iterator[Command]:
        given = dict(zip(("ranks", "counts", "earlier", "passed"), batch.inputs, strict=True))
        choose = _choose_digit(batch.workers(batch.total * self.bins), self.type, True)
        yield choose.over(
            batch.total, self.bins, stride=self.bins, shift=batch.values[0], **given, **targets
        )


def _next_digit(worker: Worker, phase: Phase, shift: Any, *inputs: Any) -> list[NDArray[Any]]:
    return [*worker.phase(phase, *inputs, values=[shift]).values()]


class _RanksInBlocks(ReductionInBlocks[SelectRanks]):
    """Takes a pass for each digit of the keys."""

    prefers_whole_images = True

    def prepare(self) -> None:
        super().prepare()
        self.passes = len(self.algorithm.digits(math.prod(self.inputs[0].shape[-self.ndim :])))

    def bytes_of_image(self, pixels: int) -> int:
        return self.algorithm.count * (48 * self.algorithm.digits(pixels)[0][1] + 64)

    def run(self, task: Task, result: Images) -> None:
        driver, algorithm = task.driver, self.algorithm
        for group, box in self._groups(task):
            (ranks,) = self._extra(task, box)
            found = below = driver.call(np.zeros_like, ranks, U64)
            for place, bins in algorithm.digits(math.prod(task.partition.sides[-self.ndim :])):
                histogram = Histogram(I64, self.pixels, ByDigit(), bins, algorithm.count)
                counts = self._summed(
                    task, group, histogram, [shift := np.array(place, U64)], found
                )
                choose = driver.worker, _ChooseDigit(self.dtype, bins), shift
                chosen = driver.call(_next_digit, *choose, ranks, counts, found, below)
                found, below, pixels = driver.split(chosen, 3)
            result[box] = [pixels]
