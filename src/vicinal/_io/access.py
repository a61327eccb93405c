"""What every format offers: pixels that are read by region, and a writer that takes regions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, Type
from vicinal._devices.host import Executor, thread_count
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Box, Shape, cut_at, region_of, slices
from vicinal._records import frozen
from vicinal._runtime.storage import RegionSource

LARGEST_CHUNK = 1 << 30  # bytes; a header can claim any size

_PARCEL = 256 << 10  # bytes; less is not worth a thread's while
_MOST_THREADS = 8
_COPIES = 3  # of a parcel that a codec holds: coded, decoded, and rearranged

_Item = TypeVar("_Item")


class NoSuchImageError(ValueError):
    """A file is sound, but lacks the series or the level that was asked for."""


class Selection(NamedTuple):
    """Which of a file's images to read, and at which resolution."""

    series: int | None = None  # None is the only one
    level: int = 0
    is_mask: bool = False  # not the image, but its mask

    def of_series(self, items: Sequence[_Item]) -> _Item:
        return _item(items, self.series or 0, "series")

    def of_levels(self, items: Sequence[_Item]) -> _Item:
        return _item(items, self.level, "level")

    def only(self, item: _Item) -> _Item:
        """In a file of one image at one resolution."""
        return self.of_levels([self.of_series([item])])


def _item(items: Sequence[_Item], index: int, name: str) -> _Item:
    if not -len(items) <= index < len(items):
        has = f"0 to {len(items) - 1}" if len(items) > 1 else "only 0"
        raise NoSuchImageError(f"has no {name} {index}: it has {has}")
    return items[index]


class StoredPixels(RegionSource):
    """A file's image, whose chunks threads decode."""

    @property
    def memory(self) -> int:
        """The bytes that reading takes, besides `into`."""
        return parcel_memory(self.shape, self.chunk_shape, self.dtype)


@frozen
class ReadAtOnce(StoredPixels):
    """An image that comes all at once."""

    shape: Shape
    dtype: Type
    make: Callable[[], NDArray[Any]]

    @property
    def chunk_shape(self) -> Shape:  # type: ignore[override]
        return self.shape

    def read(self, box: Box, into: NDArray[Any]) -> None:
        into[...] = self.make().reshape(self.shape)


class Contents(NamedTuple):
    """What a format's reader gives: the pixels as they are stored, and what the file says."""

    pixels: RegionSource
    metadata: Metadata
    mask: RegionSource | None = None  # bool, and true where valid; it broadcasts over the pixels
    is_picture: bool = False  # a palette gives its colours, and does not merely show its values
    white: int | None = None  # the greatest value of a picture in which 0 is the brightest
    others: tuple[Path, ...] = ()  # further files that hold some of its pixels


class Differing(StoredPixels):
    """Where an image differs from a value. It may gain a last axis of length 1."""

    dtype = BOOL

    def __init__(self, image: RegionSource, value: float, *, gains_axis: bool) -> None:
        self._image, self._value, last = image, value, (1,) * gains_axis
        self.shape, self.chunk_shape = image.shape + last, image.chunk_shape + last

    @property
    def memory(self) -> int:
        return super().memory * self._image.dtype.itemsize + self._image.memory

    def read(self, box: Box, into: NDArray[Any]) -> None:
        in_parcels(self._read, box, into, self.shape, self.chunk_shape)

    def _read(self, box: Box, into: NDArray[Any]) -> None:
        count = len(self._image.shape)
        self._image.read(box[:count], stored := np.empty(into.shape[:count], self._image.dtype))
        np.not_equal(stored.reshape(into.shape), self._value, out=into)


class Reinterpreted(StoredPixels):
    """An image of integers whose bits are taken for another type, with some of them flipped."""

    def __init__(self, stored: RegionSource, dtype: Type, flipped: int = 0) -> None:
        self.shape, self.dtype, self.chunk_shape = stored.shape, dtype, stored.chunk_shape
        self._stored, self._flipped = stored, stored.dtype.type(flipped)

    def read(self, box: Box, into: NDArray[Any]) -> None:
        self._stored.read(box, bits := into.view(self._stored.dtype))
        if self._flipped:
            bits ^= self._flipped


class Coloured(StoredPixels):
    """Indices through a palette, which has a grey or a row of samples for each."""

    def __init__(self, indices: RegionSource, colours: NDArray[np.uint8]) -> None:
        self.shape = indices.shape + colours.shape[1:]
        self.chunk_shape = indices.chunk_shape + colours.shape[1:]
        self.dtype, self._indices, self._colours = colours.dtype, indices, colours.copy()

    @property
    def memory(self) -> int:
        return 2 * super().memory

    def read(self, box: Box, into: NDArray[Any]) -> None:
        in_parcels(self._read, box, into, self.shape, self.chunk_shape)

    def _read(self, box: Box, into: NDArray[Any]) -> None:
        count = len(self._indices.shape)
        self._indices.read(
            box[:count], indices := np.empty(into.shape[:count], self._indices.dtype)
        )
        self._colours.take(indices, axis=0, out=into, mode="clip")


def as_grey(pixels: NDArray[Any]) -> NDArray[Any]:
    """For formats that have no bool."""
    return pixels * np.uint8(255) if pixels.dtype == bool else pixels


def _parcel(shape: Sequence[int], chunk_shape: Sequence[int], dtype: Type) -> list[int]:
    """Small chunks go to a thread several at a time."""
    sides = [max(min(side, length), 1) for side, length in zip(chunk_shape, shape, strict=True)]
    for axis in reversed(range(len(sides))):
        times = max(_PARCEL // (math.prod(sides) * dtype.itemsize), 1)
        sides[axis] = max(min(sides[axis] * times, shape[axis]), 1)
    return sides


def parcel_memory(shape: Shape, chunk_shape: Shape, dtype: Type) -> int:
    size, total = (math.prod(sides) * dtype.itemsize for sides in (chunk_shape, shape))
    return _COPIES * max(min(max(size, _PARCEL) * min(thread_count(), _MOST_THREADS), total), size)


def in_parcels(
    work: Callable[[Box, NDArray[Any]], None],
    box: Box,
    pixels: NDArray[Any],
    shape: Shape,
    chunk_shape: Shape,
) -> None:
    """Share a box out between threads, each part with its pixels. Codecs release the GIL."""
    parts = cut_at(box, dict(enumerate(_parcel(shape, chunk_shape, pixels.dtype))))
    region = region_of(box)
    with Executor(min(thread_count(), _MOST_THREADS)) as pool:
        list(pool.map(lambda part: work(part, pixels[slices(part, region)]), parts))
