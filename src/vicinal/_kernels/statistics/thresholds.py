"""The thresholds that follow from a histogram: Otsu 1979, Yen et al. 1995 and Zack et al. 1977.

The bins, the types and the order of the sums are those that scikit-image uses. A criterion is
nearly flat at its best, so any other rounding would often choose a neighbouring bin.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, F32, F64, I32, I64, U64, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    fabs,
    loop,
    minimum,
    otherwise,
    repeating,
    select,
    sqrt,
    when,
)
from vicinal._ir.regions import Axes, Shape
from vicinal._kernels.blocks.rule import BlockRule, Images, Task, WholeImages, Worker
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import Slot
from vicinal._kernels.keys import from_key, key_type, to_key, top
from vicinal._kernels.numbers import decode, encode, float_accumulator, is_float, storage
from vicinal._kernels.parallel import Dense, Workers, array, divide, kernel, workspace
from vicinal._kernels.statistics.blocks import ReductionInBlocks, added
from vicinal._kernels.statistics.classes import Best, BestClasses, room_for
from vicinal._kernels.statistics.histogram import Bins, Histogram, corrected, count_pixels
from vicinal._kernels.statistics.totals import CountedPixels, Extremes, extremes_of, totals
from vicinal._records import frozen

Method: TypeAlias = Literal["otsu", "yen", "triangle", "multiotsu"]

_FLOAT_BINS = 256
_MOST_BINS = 1 << 20  # of integers, which have one for each value while they fit
_BIN_BYTES = 64  # for the counts that are merged, and for the sums that score them
_BINS_AT_ONCE = 1 << 21  # in all the images that are worked on together
_GPU_SHARES = 128  # of an image's bins, which are scored side by side


class _Range:
    """An image's bins within a kernel, which reach from its least pixel to its greatest."""

    def __init__(self, source: Type, image: Value) -> None:
        self._source, self._is_float = source, is_float(source)
        self._least, self._most = (
            array("extremes", key_type(source))[image * 2 + i] for i in (0, 1)
        )
        self._low, self._high = (
            decode(from_key(k, source), source) for k in (self._least, self._most)
        )
        self._span = select(self._least < self._most, self._most - self._least, 0)
        if self._is_float:
            self.count = constant(_FLOAT_BINS, I32)
            self._step = (self._high - self._low) / _FLOAT_BINS
            return
        shift = Variable("shift", constant(0, self._span.type))
        if source.itemsize > 2:
            with repeating(lambda: self._span >> shift.value >= _MOST_BINS):
                shift.value += 1
        self._shift = shift.value
        self.count = (self._span >> self._shift).cast(I32) + 1

    def _edge(self, bin: Value) -> Value:
        return select(
            bin < _FLOAT_BINS, bin.cast(self._low.type) * self._step + self._low, self._high
        )

    def bin(self, stored: Value) -> Value:
        if not self._is_float:
            return ((to_key(stored, self._source) - self._least) >> self._shift).cast(I32)
        x = decode(stored, self._source)
        return corrected((x - self._low) * (1.0 / self._step), x, self.count, self._edge)

    def centre(self, bin: Value) -> Value:
        """Return a bin's centre. For integers far from 0, it is only in proportion."""
        if self._is_float:
            return (self._edge(bin) + self._edge(bin + 1)) / 2.0
        low = self._low.cast(F64)
        return select((fabs(low) < 2.0**31) & self._shift.equals(0), low, 0.0) + bin.cast(F64)

    def threshold(self, bin: Value, result: Type) -> Value:
        """Return a bin's threshold, which parts any image that varies. No pixel gives NaN or 0."""
        if self._is_float:
            value = select(self._span.equals(0), self._low, self.centre(bin))
            return encode(value, result)
        last = ((bin.cast(self._span.type) + 1) << self._shift) - 1
        key = self._least + select(self._span.equals(0), 0, minimum(last, self._span - 1))
        return select(self._least > self._most, 0, from_key(key, self._source))


@frozen
class OverRange:
    """The bins from an image's least pixel to its greatest."""

    def __call__(self, source: Type, histogram: Value) -> Bins:
        bins = _Range(source, histogram)
        return Bins(
            bins.count, lambda stored: (bins.bin(stored), constant(True, BOOL)), is_float(source)
        )


class _Criterion:
    """One method's scores of one image's histogram, within a kernel."""

    def __init__(self, workers: Workers, source: Type, method: Method, image: Value) -> None:
        self.bins, self._method, self._workers = _Range(source, image), method, workers
        self._first, self._image = image * workers.size("stride"), image
        self._counts = array("counts", U64) + self._first
        moment = float_accumulator(source, F32) if is_float(source) else F64
        self._types = (F32, moment) if method == "otsu" else (F32, F32)

    def _sums(self, is_backward: bool) -> list[Pointer]:
        """Two running sums, from one end or from the other."""
        names = ("backward_a", "backward_b") if is_backward else ("forward_a", "forward_b")
        return [
            array(n, t, writable=True) + self._first
            for n, t in zip(names, self._types, strict=True)
        ]

    def accumulate(self, is_backward: bool) -> None:
        count, total = self.bins.count, Variable("total", constant(0, U64))
        if self._method == "yen":
            for bin in loop(0, count, name="bin"):
                total.value += self._counts[bin]
        running = [Variable("running", constant(0, type)) for type in self._types]
        for step in loop(0, count, name="bin"):
            weight = self._counts[bin := count - 1 - step if is_backward else step].cast(F32)
            if self._method == "otsu":
                terms = weight, weight.cast(self._types[1]) * self.bins.centre(bin)
            else:
                terms = (share := weight / total.value.cast(F32)), share * share
            for each, term, sums in zip(running, terms, self._sums(is_backward), strict=True):
                each.value = sums[bin] = each.value + term

    def find_peak(self) -> None:
        best = Best(U64)
        for bin in loop(0, self.bins.count, name="bin"):
            best.consider(self._counts[bin], bin)
        array("peaks", I32, writable=True)[self._image] = best.index.value

    def _slope(self) -> tuple[Value, Value]:
        """The length of the peak's longer side, and whether that is the upper one."""
        peak = array("peaks", I32)[self._image]
        is_upper = peak < self.bins.count - 1 - peak
        return select(is_upper, self.bins.count - 1 - peak, peak), is_upper

    @property
    def choices(self) -> Value:
        return self._slope()[0] if self._method == "triangle" else self.bins.count - 1

    def bin_of(self, choice: Value) -> Value:
        if self._method != "triangle":
            return choice
        return select(self._slope()[1], self.bins.count - 1 - choice, choice)

    @property
    def score_type(self) -> Type:
        return F64 if self._method == "triangle" else self._types[1]

    def score(self, choice: Value) -> Value:
        if self._method == "triangle":
            width = self.choices.cast(F64)
            height = self._counts[self.bin_of(self.choices)].cast(F64)
            norm = sqrt(height * height + width * width)
            return height / norm * choice.cast(F64) - width / norm * self._counts[
                self.bin_of(choice)
            ].cast(F64)
        (below, low), (above, high) = (
            [sums[choice + is_backward] for sums in self._sums(is_backward)]
            for is_backward in (False, True)
        )
        if self._method == "yen":
            return 1.0 / (low * high) * ((below * (1.0 - below)) * (below * (1.0 - below)))
        apart = low / below.cast(low.type) - high / above.cast(low.type)
        return (below * above).cast(low.type) * (apart * apart)


@kernel
def _accumulate_bins(workers: Workers, source: Type, method: Method) -> None:
    """Each image has two groups, one for each direction, in which one thread works."""
    for item in workers.groups():
        with when(workers.thread.equals(0)):
            criterion = _Criterion(workers, source, method, item >> 1)
            with when((item & 1).equals(0)):
                criterion.find_peak() if method == "triangle" else criterion.accumulate(False)
            with otherwise():
                if method != "triangle":
                    criterion.accumulate(True)


@kernel
def _score_bins(workers: Workers, source: Type, method: Method, shares: int) -> None:
    for item in workers.items():
        image, share = divide(item, shares)
        criterion = _Criterion(workers, source, method, image)
        best, length = Best(criterion.score_type), (criterion.choices + (shares - 1)) // shares
        first = share.cast(I32) * length
        for choice in loop(first, minimum(first + length, criterion.choices), name="choice"):
            best.consider(criterion.score(choice), choice)
        array("scores", criterion.score_type, writable=True)[item] = best.score.value
        array("choices", I32, writable=True)[item] = best.index.value


@kernel
def _choose_bin(workers: Workers, source: Type, method: Method, shares: int, result: Type) -> None:
    for image in workers.items():
        criterion = _Criterion(workers, source, method, image)
        best = Best(criterion.score_type)
        for item in loop(image * shares, (image + 1) * shares, name="share"):
            best.consider(array("scores", criterion.score_type)[item], array("choices", I32)[item])
        value = criterion.bins.threshold(criterion.bin_of(best.index.value), result)
        array("target", storage(result), writable=True)[image] = value


@kernel
def _part_classes(workers: Workers, source: Type, classes: int, result: Type) -> None:
    for image in workers.items():
        bins = _Range(source, image)
        for index, bin in enumerate(BestClasses(workers, image, bins.count, classes).last_bins()):
            value = bins.threshold(bin, result)
            array("target", storage(result), writable=True)[image * (classes - 1) + index] = value


def most_bins(source: Type, span: int | None = None) -> int:
    """Return the most bins for any image of a type, or for keys that differ by at most `span`."""
    if is_float(source):
        return _FLOAT_BINS
    return min(top(source) + 1 if span is None else 1 << span.bit_length(), _MOST_BINS)


class _ThresholdChoice:
    """The memory and the launches that go from histograms to thresholds."""

    def __init__(self, of: Threshold, batch: Batch, count: int, bins: int) -> None:
        self._of, self._workers, self._bins = of, batch.workers(2 * of.classes * count * bins), bins
        self._shares = _GPU_SHARES if self._workers.threads else 1
        sizes = dict.fromkeys(("forward_a", "forward_b", "backward_a", "backward_b"), bins)
        sizes |= {"peaks": 1, "scores": self._shares, "choices": self._shares}
        if of.method == "multiotsu":
            sizes = {name: words * bins for name, words in room_for(of.classes).items()}
        self._arrays = {name: workspace(name, U64, count * size) for name, size in sizes.items()}

    def launches(self, part: Batch, **histograms: Dense | Slot) -> list[Command]:
        of, workers, shares, bins = self._of, self._workers, self._shares, self._bins
        arguments = {**self._arrays, **histograms, "stride": bins, "target": part.target}
        source = of.pixels.type
        if of.method == "multiotsu":
            parting = _part_classes(workers, source, of.classes, of.result)
            return named(of.method, parting.over(part.count, 64 * bins, **arguments))
        return named(
            of.method,
            _accumulate_bins(workers, source, of.method).by_groups(
                2 * part.count, bins, **arguments
            ),
            _score_bins(workers, source, of.method, shares).over(
                part.count * shares, bins, **arguments
            ),
            _choose_bin(workers, source, of.method, shares, of.result).over(
                part.count, **arguments
            ),
        )


@frozen
class Threshold(Algorithm):
    """A threshold from a histogram of the image, which its validity may follow."""

    title, cost = "threshold", 1.0

    pixels: CountedPixels
    method: Method
    classes: int = 2

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return *(1 for _ in shape[1:]), self.classes - 1

    def commands(self, batch: Batch) -> Iterator[Command]:
        bins = most_bins(source := self.pixels.type)
        count = min(batch.count, max(_BINS_AT_ONCE // (bins * (self.classes - 1) ** 2), 1))
        counts = workspace("counts", U64, count * bins)
        extremes = workspace("extremes", U64, count * 2)
        choice = _ThresholdChoice(self, batch, count, bins)
        for first in range(0, batch.count, count):
            part = batch.part(first, count, self.classes - 1)
            yield from named("pieces", *totals(part, Extremes.of(source), self.pixels, extremes))
            yield from named(
                "private counts",
                *count_pixels(part, self.pixels, OverRange(), bins, counts, extremes=extremes),
            )
            yield from choice.launches(part, counts=counts, extremes=extremes)

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _ThresholdInBlocks


@frozen
class ThresholdOfCounts(Algorithm):
    """The last phase of a threshold alone. Its inputs are the histograms and the extremes."""

    title, cost = "threshold", 10.0

    threshold: Threshold

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.threshold.lengths(shape)

    def commands(self, batch: Batch) -> list[Command]:
        counts, extremes = batch.inputs
        choice = _ThresholdChoice(self.threshold, batch, batch.count, batch.pixels)
        return choice.launches(batch, counts=counts, extremes=extremes)

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages


def _count_over_range(
    worker: Worker, pixels: CountedPixels, classes: int, axes: Axes, *inputs: NDArray[Any]
) -> NDArray[Any]:
    least, most = np.moveaxis(inputs[-1], -1, 0)
    bins = most_bins(pixels.type, int((np.maximum(most, least) - least).max()))
    worker.check_rows(bins * least.size, _BIN_BYTES * (classes - 1), "bins")
    return worker.run(Histogram(I64, pixels, OverRange(), bins), axes, *inputs)


class _ThresholdInBlocks(ReductionInBlocks[Threshold]):
    """One pass finds the range of the bins, and another fills them."""

    has_tables = True

    def bytes_of_image(self, pixels: int) -> int:
        return 0

    def memory(self, sides: Shape) -> int:
        """One image's bins are a table, whose size is not known yet."""
        others = math.prod(sides[: -self.ndim]) - 1
        return others * most_bins(self.pixels.type) * _BIN_BYTES * (self.algorithm.classes - 1)

    def run(self, task: Task, result: Images) -> None:
        driver, threshold = task.driver, self.algorithm
        count = functools.partial(
            _count_over_range, driver.worker, self.pixels, threshold.classes, self.axes
        )
        choice = ThresholdOfCounts(self.dtype, threshold)
        for group, box in self._groups(task):
            counts = self._reduced(
                task,
                group,
                added,
                count,
                extremes := self._totals(task, group, extremes_of(self.pixels)),
            )
            result[box] = [driver.call(driver.worker.run, choice, self.axes, counts, extremes)]
