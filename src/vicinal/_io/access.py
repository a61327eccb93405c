"""What every format offers: pixels that are read by region, and a writer that takes regions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._devices.host import thread_count
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Box, cut_at, region_of, slices
from vicinal._runtime.storage import RegionSink, RegionSource
from vicinal._runtime.storage import Shape as Shape

LARGEST_CHUNK = 1 << 30  # bytes; a header can claim any size

_PARCEL = 256 << 10  # bytes; less is not worth a thread's while
_MOST_THREADS = 8
_COPIES = 3  # of a parcel that a codec holds: coded, decoded, and rearranged

_Item = TypeVar("_Item")


class NoSuchImageError(ValueError):
    """A file is sound, but lacks the series or the level that was asked for."""


class Selection(NamedTuple):
    """Which of a file's images to read, and at which resolution."""

    series: int | None = None  # None is the first, with a warning if there are more
    level: int = 0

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


class Pixels(RegionSource):
    """A file's image, whose chunks threads decode."""

    @property
    def memory(self) -> int:
        """The bytes that reading takes, besides `into`."""
        return parcel_memory(self.shape, self.chunk_shape, self.dtype)


@dataclass(frozen=True)
class Whole(Pixels):
    """An image that comes all at once."""

    shape: Shape
    dtype: Type
    make: Callable[[], NDArray[Any]]

    @property
    def chunk_shape(self) -> Shape:  # type: ignore[override]
        return self.shape

    def read(self, box: Box, into: NDArray[Any]) -> None:
        into[...] = self.make().reshape(self.shape)


class Writer(RegionSink):
    """Making one raises if its format cannot hold the image, and touches nothing."""

    is_shared = False  # several processes can write at once
    keeps_display_hints = False
    overwrite = False

    def __init__(self, path: Path, shape: Shape, dtype: Type, metadata: Metadata) -> None:
        self.path, self.shape, self.dtype, self.metadata = path, shape, dtype, metadata

    def begin(self, draft: Path, block: Shape) -> None:
        """Blocks start at multiples of `block`, whose rows are whole or a multiple of 8 long."""

    def finish(self) -> None:
        pass

    def announce(self) -> None:
        """Update what else describes the file, now that it is in place."""

    @property
    def is_named_ome(self) -> bool:
        return self.path.stem.lower().endswith(".ome")

    @property
    def is_ome(self) -> bool:
        return self.metadata.dialect == "ome" or self.is_named_ome

    def refuse_bfloat16(self, format: str) -> None:
        if self.dtype.name == "bfloat16":
            raise ValueError(f"{format} cannot hold bfloat16: pass --dtype float32, or use astype")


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
    with ThreadPoolExecutor(min(thread_count(), _MOST_THREADS)) as pool:
        list(pool.map(lambda part: work(part, pixels[slices(part, region)]), parts))
