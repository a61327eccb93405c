"""Which pixels of an input a node reads. Regions, tiles, blocks and chunks all follow from this."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from typing import NamedTuple

from vicinal._ir.regions import Axes, Region, Shape, Window, merge, whole
from vicinal._ir.tracing import interval


class Pick(NamedTuple):
    """An index into one axis: start + step·(i // hold), for i along the result's `axis`."""

    axis: int | None
    start: int = 0
    step: int = 1
    hold: int = 1

    @property
    def scale(self) -> float:
        """The pixels that it passes for each of the result's."""
        return abs(self.step) / self.hold

    def at(self, index: int) -> int:
        return self.start + self.step * (index // self.hold)

    def reads(self, span: range) -> range:
        ends = self.at(span.start), self.at(span.stop - 1)
        return interval(min(ends), max(ends) + 1)


@functools.cache
def in_place(ndim: int) -> tuple[Pick, ...]:
    """Return the picks that leave every pixel where it is."""
    return tuple(map(Pick, range(ndim)))


class Access(ABC):
    """A map from the parts of a node to the parts of one input."""

    picks: tuple[Pick, ...]  # how each axis of the input moves with the node's axes

    @abstractmethod
    def needs(self, region: Region, shape: Shape) -> Region | None:
        """Return what a region of the node reads of an input of this shape, if anything."""

    @property
    def overlaps(self) -> dict[int, int | None]:
        """The pixels that two tiles both read, by the node's axes. None means not to cut there."""
        return {}


class Picked(Access):
    """One pixel, at a place that each axis gives by its own pick."""

    def __init__(self, picks: tuple[Pick, ...], uncut: Axes = ()) -> None:
        self.picks, self._uncut = picks, uncut

    def needs(self, region: Region, shape: Shape) -> Region:
        if self.picks is in_place(len(region)):
            return region
        spans = ((range(1),) if pick.axis is None else region[pick.axis] for pick in self.picks)
        return tuple(merge(map(p.reads, own)) for p, own in zip(self.picks, spans, strict=True))

    @property
    def overlaps(self) -> dict[int, int | None]:
        return dict.fromkeys(self._uncut)


class Placed(Access):
    """One pixel of an input that fills only a part of the node, from `start` along one axis."""

    def __init__(self, ndim: int, axis: int, start: int) -> None:
        self._axis, self._start = axis, start
        self.picks = tuple(Pick(each, -start * (each == axis)) for each in range(ndim))

    def needs(self, region: Region, shape: Shape) -> Region | None:
        axis, start = self._axis, self._start
        spans = merge(
            interval(max(span.start - start, 0), min(span.stop - start, shape[axis]))
            for span in region[axis]
        )
        return (*region[:axis], spans, *region[axis + 1 :]) if spans else None


class Whole(Picked):
    """All pixels along some axes of the input, and along any that no axis of the node picks."""

    def __init__(self, picks: tuple[Pick, ...], axes: Axes = (), uncut: Axes = ()) -> None:
        super().__init__(picks, uncut)
        self._axes = axes

    def needs(self, region: Region, shape: Shape) -> Region:
        return tuple(
            (span,) if pick.axis is None or axis in self._axes else region[pick.axis]
            for axis, (pick, span) in enumerate(zip(self.picks, whole(shape), strict=True))
        )


class Windowed(Access):
    """A window about the pixel's own place, whose border rule stands in for what lies outside."""

    def __init__(self, ndim: int, window: Window) -> None:
        self.picks, self._window = in_place(ndim), window

    def needs(self, region: Region, shape: Shape) -> Region:
        needed = list(region)
        for axis in self._window.axes:
            parts = (self._window.needs(axis, span, shape[axis]) for span in region[axis])
            needed[axis] = merge(span for part in parts for span in part)
        return tuple(needed)

    @property
    def overlaps(self) -> dict[int, int | None]:
        return {axis: sum(halo) for axis, halo in self._window.halo.items()}


class Running(Windowed):
    """All earlier pixels along the window's axes, back to a multiple of any period."""

    def __init__(self, ndim: int, window: Window, period: int | None) -> None:
        super().__init__(ndim, window)
        self._period = period

    def from_start(self, span: range) -> range:
        return interval(span.start - span.start % self._period if self._period else 0, span.stop)

    def needs(self, region: Region, shape: Shape) -> Region:
        summed = list(region)
        for axis in self._window.axes:
            summed[axis] = merge(map(self.from_start, region[axis]))
        return super().needs(tuple(summed), shape)

    @property
    def overlaps(self) -> dict[int, int | None]:
        return dict.fromkeys(self._window.axes, self._period)
