"""Parts of an image, and the border rule that says which part a window reads."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._ir.tracing import extent, interval
from vicinal._records import frozen

Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[int, ...]  # ascending
Offset: TypeAlias = tuple[int, int, int]  # in planes, rows and columns
Box: TypeAlias = tuple[range, ...]
Spans: TypeAlias = tuple[range, ...]  # ascending, and apart: `wrap` reads the far edge too
Region: TypeAlias = tuple[Spans, ...]  # the pixels in any span of every axis
Border: TypeAlias = Literal["reflect", "mirror", "nearest", "wrap", "constant"]


def whole(shape: Sequence[int]) -> Box:
    return tuple(interval(0, length) for length in shape)


def sides(box: Box) -> tuple[int, ...]:
    return tuple(map(extent, box))


def volume(box: Box) -> int:
    return math.prod(map(extent, box))


def region_of(box: Box) -> Region:
    return tuple((span,) for span in box)


def boxes(region: Region) -> Iterator[Box]:
    return itertools.product(*region)


def shape_of(region: Region) -> tuple[int, ...]:
    """Return the shape of an array in which each axis's spans follow each other."""
    return tuple(sum(map(extent, spans)) for spans in region)


def place(spans: Spans, index: int) -> int:
    """Where an index of the image lies along an axis of such an array."""
    before = 0
    for span in spans[:-1]:
        if index <= span.stop:
            return before + index - span.start
        before += extent(span)
    return before + index - spans[-1].start


def slices(box: Box, region: Region | None = None) -> tuple[slice, ...]:
    """Where a box lies in an array that holds a region, or else the whole image."""
    starts = [span.start for span in box]
    if region is not None:
        starts = [place(spans, start) for spans, start in zip(region, starts, strict=True)]
    return tuple(slice(start, start + len(span)) for start, span in zip(starts, box, strict=True))


def overlap(a: Box, b: Box) -> Box:
    return tuple(
        interval(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True)
    )


def cut_at(box: Box, steps: Mapping[int, int]) -> list[Box]:
    """The parts of a box between the multiples of a step along some of its axes."""

    def cut(span: range, step: int) -> Spans:
        first = span.start - span.start % step
        starts = (first + i * step for i in range(-((first - span.stop) // step) if span else 0))
        return tuple(interval(max(s, span.start), min(s + step, span.stop)) for s in starts)

    return list(boxes(tuple(cut(s, steps[i]) if i in steps else (s,) for i, s in enumerate(box))))


def merge(spans: Iterable[range]) -> Spans:
    merged: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = interval(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return tuple(merged)


def union(a: Region, b: Region) -> Region:
    return tuple(merge(spans + others) for spans, others in zip(a, b, strict=True))


def extend(border: Border, indices: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """The pixel that stands at each index, however far outside. `constant` gives the nearest."""
    if border == "wrap":
        return indices % length
    if border in ("nearest", "constant") or length == 1:
        return indices.clip(0, length - 1)
    repeats_edge = border == "reflect"
    period = 2 * length if repeats_edge else 2 * length - 2
    phases = indices % period
    return np.minimum(phases, period - repeats_edge - phases)


def neighbours(ndim: int, connectivity: int) -> list[Offset]:
    """The steps that differ along up to `connectivity` axes, in C order."""
    steps = [(-1, 0, 1) if axis >= 3 - ndim else (0,) for axis in range(3)]
    return [
        (z, y, x)
        for z, y, x in itertools.product(*steps)
        if 0 < abs(z) + abs(y) + abs(x) <= connectivity
    ]


@frozen
class Window:
    """A sliding window: along each axis, output p reads `shape` pixels from p + offset on."""

    axes: tuple[int, ...]  # ascending
    shape: tuple[int, ...]
    offsets: tuple[int, ...]
    border: Border

    def along(self, axes: Iterable[int]) -> Window:
        """Return the window on only some of its axes."""
        kept = [self.axes.index(axis) for axis in axes]
        fields = (self.axes, self.shape, self.offsets)
        axes, shape, offsets = (tuple(field[i] for i in kept) for field in fields)
        return Window(axes, shape, offsets, self.border)

    def reflected(self) -> Window:
        offsets = tuple(1 - n - offset for n, offset in zip(self.shape, self.offsets, strict=True))
        return Window(self.axes, self.shape, offsets, self.border)

    @property
    def halo(self) -> dict[int, tuple[int, int]]:
        """The pixels that an output reads before and after its own, by axis."""
        spans = zip(self.axes, self.shape, self.offsets, strict=True)
        return {axis: (-offset, side + offset - 1) for axis, side, offset in spans}

    def reads(self, axis: int, outputs: range, length: int) -> tuple[range, range, range]:
        """The indices that `outputs` read: those before the image, inside it, and after it."""
        before, after = self.halo[axis]
        start, stop = outputs.start - before, outputs.stop + after
        first, last = (min(max(edge, start), stop) for edge in (0, length))
        return interval(start, first), interval(first, last), interval(last, stop)

    def needs(self, axis: int, outputs: range, length: int) -> Iterator[range]:
        before, inside, after = self.reads(axis, outputs, length)
        yield inside
        for margin in filter(None, (before, after)):
            first, steps = self.stand_ins(margin, length)
            yield interval(first, first + int(steps.max()) + 1)

    def stand_ins(self, margin: range, length: int) -> tuple[int, NDArray[np.int64]]:
        """The pixels that stand for a margin past the edge: the first, and how far on each lies.

        Those distances are the same for every image that is longer than the margin is deep.
        """
        is_before = margin.start < 0
        start, stop = (
            int(end if is_before else end - length) for end in (margin.start, margin.stop)
        )
        enough = max(-start, stop) + 1
        shortened = enough if length >= enough else int(length)
        first, steps = _stand_ins(self.border, start, stop, shortened)
        is_at_end = is_before == (self.border == "wrap")
        return first + (length - shortened) * is_at_end, steps


@functools.lru_cache(maxsize=256)
def _stand_ins(border: Border, start: int, stop: int, length: int) -> tuple[int, NDArray[np.int64]]:
    pixels = extend(border, np.arange(start, stop) + length * (start >= 0), length)
    return int(pixels.min()), pixels - pixels.min()
