"""What every format offers: pixels that are read by region, and a writer that takes regions."""

from __future__ import annotations

import gzip
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, Type
from vicinal._devices.host import Executor, native, thread_count
from vicinal._io import urls
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Box, Shape, cut_at, region_of, slices
from vicinal._records import frozen
from vicinal._runtime.raw import Raw
from vicinal._runtime.storage import RegionSource

LARGEST_CHUNK = 1 << 30  # bytes; a header can claim any size

_PARCEL = 256 << 10  # bytes; less is not worth a thread's while
_LONG_PARCEL = 1 << 20  # for a library whose every call is slow
_MOST_THREADS = 8  # unless a box is so large that the memory of more is small beside its own
_PARCELS_PER_THREAD = 16
_SHORT_RUN = 256  # elements, which are too few for a row of their own
_COPIES = 3  # of a parcel that a codec holds: coded, decoded, and rearranged

_Item = TypeVar("_Item")


class NoSuchImageError(ValueError):
    """A file is sound, but lacks the series or the level that was asked for."""


class Selection(NamedTuple):
    """Which of a file's images to read, and at which resolution."""

    series: int | None = None  # None is the only one
    level: int = 0
    is_mask: bool = False  # not the image, but its mask
    member: str = ""  # the name of an array within the file

    def of_series(self, items: Sequence[_Item]) -> _Item:
        return _item(items, self.series or 0, "series")

    def of_levels(self, items: Sequence[_Item]) -> _Item:
        return _item(items, self.level, "level")

    def only(self, item: _Item) -> _Item:
        """Return the item of a file that has one image at one resolution."""
        return self.of_levels([self.of_series([item])])

    def of_members(self, shapes: Mapping[str, Shape]) -> str:
        """Return the name of the array that is asked for, or else of the only image."""
        images = [name for name, shape in shapes.items() if len(shape) > 1] or [*shapes]
        if self.member in shapes or (len(images) == 1 and not self.member):
            return self.only(self.member or images[0])
        listed = ", ".join(images[:20]) + ", …" * (len(images) > 20) or "nothing"
        problem = "is no array of its file, which holds" if self.member else "holds"
        raise NoSuchImageError(f"{problem} {listed}: end the path in one, after a slash")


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


class Gzipped(StoredPixels):
    """Pixels in C order within a gzip file, which can only be read from its start."""

    memory = 3 * _PARCEL

    def __init__(self, path: Path, offset: int, shape: Shape, stored: Type) -> None:
        self._path, self._offset, self._stored = path, offset, stored
        self.shape = self.chunk_shape = tuple(map(int, shape))
        self.dtype = native(stored)

    def read(self, box: Box, into: NDArray[Any]) -> None:
        with gzip.open(self._path) as file:
            file.seek(self._offset)
            run = into.data.cast("B")
            count = sum(file.readinto(run[at : at + _PARCEL]) for at in range(0, len(run), _PARCEL))
            if count < len(run):
                raise ValueError("it is cut short")
            file.read(1)  # which reaches the checksum
        if not self._stored.isnative:
            into.byteswap(inplace=True)


class Sliced(StoredPixels):
    """An array of another library, which reads what a slice of it holds."""

    def __init__(self, array: Any, chunks: Shape | None = None) -> None:
        self._array, self.shape, self.dtype = (
            array,
            tuple(array.shape),
            native(np.dtype(array.dtype)),
        )
        rows = (*(1 for _ in self.shape[1:]), *self.shape[-1:])
        self.chunk_shape = tuple(max(int(side), 1) for side in chunks or rows)

    def read(self, box: Box, into: NDArray[Any]) -> None:
        in_parcels(self._read, box, into, self.shape, self.chunk_shape, _LONG_PARCEL)

    @property
    def memory(self) -> int:
        return parcel_memory(self.shape, self.chunk_shape, self.dtype, _LONG_PARCEL)

    def _read(self, box: Box, into: NDArray[Any]) -> None:
        into[...] = self._array[slices(box)]


class RemoteRaw(StoredPixels):
    """Uncompressed pixels in C order behind a URL. Each request is for whole rows."""

    def __init__(self, url: urls.Url, offset: int, shape: Shape, stored: Type) -> None:
        self._url, self._offset, self._stored = url, offset, stored
        self.shape, self.dtype = shape, native(stored)
        long = (axis for axis in range(len(shape)) if math.prod(shape[axis:]) > _SHORT_RUN)
        self._outer = max(long, default=0)  # the axes before a row
        self.chunk_shape = (1,) * self._outer + tuple(max(n, 1) for n in shape[self._outer :])

    def read(self, box: Box, into: NDArray[Any]) -> None:
        in_parcels(self._read, box, into, self.shape, self.chunk_shape, is_remote=True)

    def _read(self, box: Box, into: NDArray[Any]) -> None:
        size = math.prod(self.chunk_shape) * self._stored.itemsize
        outer = self.shape[: self._outer]
        rows = np.ravel_multi_index((*np.ix_(*box[: self._outer]), 0), (*outer, 1))
        spans = [(self._offset + size * row, size) for row in np.ravel(rows).tolist()]
        into[...] = np.frombuffer(b"".join(urls.pieces(self._url, spans)), self._stored).reshape(
            into.shape
        )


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


def raw(path: Path, offset: int, shape: Shape, stored: Type) -> Raw:
    """Return uncompressed pixels in C order, which the file must hold in full."""
    if (pixels := Raw(path, offset, tuple(map(int, shape)), stored)).end > path.stat().st_size:
        raise ValueError("it is cut short")
    return pixels


def as_grey(pixels: NDArray[Any]) -> NDArray[Any]:
    """Return a mask as 0 and 255, for formats that have no bool."""
    return pixels * np.uint8(255) if pixels.dtype == bool else pixels


def _parcel(shape: Sequence[int], chunk_shape: Sequence[int], dtype: Type, size: int) -> list[int]:
    """Small chunks go to a thread several at a time."""
    sides = [max(min(side, length), 1) for side, length in zip(chunk_shape, shape, strict=True)]
    for axis in reversed(range(len(sides))):
        times = max(size // (math.prod(sides) * dtype.itemsize), 1)
        sides[axis] = max(min(sides[axis] * times, shape[axis]), 1)
    return sides


def parcel_memory(shape: Shape, chunk_shape: Shape, dtype: Type, parcel: int = _PARCEL) -> int:
    size, total = (math.prod(sides) * dtype.itemsize for sides in (chunk_shape, shape))
    return _COPIES * max(min(max(size, parcel) * min(thread_count(), _MOST_THREADS), total), size)


def in_parcels(
    work: Callable[[Box, NDArray[Any]], None],
    box: Box,
    pixels: NDArray[Any],
    shape: Shape,
    chunk_shape: Shape,
    parcel: int = _PARCEL,
    *,
    is_remote: bool = False,
) -> None:
    """Share a box out between threads, each part with its pixels. Codecs release the GIL."""
    parcel = max(parcel, pixels.nbytes // (2 * _PARCELS_PER_THREAD * thread_count()))
    parts = cut_at(box, dict(enumerate(_parcel(shape, chunk_shape, pixels.dtype, parcel))))
    if len(parts) == 1:
        work(box, pixels)
        return
    region, most = region_of(box), max(_MOST_THREADS, len(parts) // _PARCELS_PER_THREAD)
    with Executor(urls.THREADS if is_remote else min(thread_count(), most)) as pool:
        list(pool.map(lambda part: work(part, pixels[slices(part, region)]), parts))
