"""Reads a file for one block after another, and keeps what neighbouring blocks share."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._ir.nodes import Node
from vicinal._ir.regions import Box, Region, boxes, merge, overlap, shape_of, slices, volume
from vicinal._kernels.job import round_up
from vicinal._runtime.storage import RegionSource

# An array, and the region of an image that it holds, or None for all.
Part: TypeAlias = tuple[Any, Region | None]


def unread(source: Node) -> Part:
    """Return a stand-in for a source of which a block reads no pixel."""
    return np.broadcast_to(np.empty((), source.dtype), source.shape), None


def in_chunks(region: Region, pixels: RegionSource) -> Region:
    """Return the whole chunks that have to be read for a region."""
    return tuple(
        merge(range(s.start - s.start % side, min(round_up(s.stop, side), length)) for s in spans)
        for spans, side, length in zip(region, pixels.chunk_shape, pixels.shape, strict=True)
    )


class DoubleBuffer:
    """Two arrays that take turns, so that one is filled while the other is used."""

    def __init__(self) -> None:
        self._bytes = [np.empty(0, np.uint8)] * 2

    def next(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        size = math.prod(shape) * dtype.itemsize
        if len(self._bytes[0]) < size:
            del self._bytes[0]  # before its successor is made
            self._bytes.insert(0, np.empty(size, np.uint8))
        self._bytes.reverse()
        return np.ndarray(shape, dtype, self._bytes[1])


class Feed:
    """Reads one file for a series of blocks."""

    def __init__(self, pixels: RegionSource) -> None:
        self._pixels = pixels
        self._forget()

    def _forget(self) -> None:
        self._buffers = DoubleBuffer()
        self._last: tuple[NDArray[Any], Region] = np.empty(0), ((),) * len(self._pixels.shape)

    def fetch(self, region: Region | None) -> tuple[NDArray[Any], Region] | None:
        """Return an array with at least a region, and its region. The one before it stays valid."""
        if region is None:  # a stack of many files holds only those that it has got to
            self._forget()
            return None
        (last, held), region = self._last, in_chunks(region, self._pixels)
        if all(merge(spans + more) == spans for spans, more in zip(held, region, strict=True)):
            return self._last
        array = self._buffers.next(shape_of(region), self._pixels.dtype)
        missing = list(boxes(region))
        for known in boxes(held):
            for shared in filter(volume, (overlap(known, box) for box in missing)):
                array[slices(shared, region)] = last[slices(shared, held)]
            missing = [part for box in missing for part in _without(box, known)]
        for box in missing:
            self._pixels.read(box, array[slices(box, region)])
        self._last = array, region
        return self._last


def _without(box: Box, hole: Box) -> Iterator[Box]:
    if not volume(hole := overlap(box, hole)):
        yield box
        return
    for axis, (span, gap) in enumerate(zip(box, hole, strict=True)):
        for rest in filter(None, (range(span.start, gap.start), range(gap.stop, span.stop))):
            yield (*hole[:axis], rest, *box[axis + 1 :])
