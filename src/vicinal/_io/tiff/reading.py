"""Opens a TIFF: finds its image, and where each strip or tile of it lies."""

from __future__ import annotations

import logging
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC

from vicinal._io.access import Pixels, Shape, Whole, in_parcels
from vicinal._io.metadata import UNNAMED, Metadata, lettered
from vicinal._io.tiff import tags
from vicinal._ir.regions import Box, cut_at, region_of, slices
from vicinal._runtime.raw import Raw
from vicinal._runtime.storage import RegionSource

_JPEG = {COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG}
_SAMPLES = 4  # the last of a page's axes, after its planes, depth, rows and columns


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """tifffile logs a stack that is cut short, and returns the pages before the cut."""
    errors: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return False

    tifffile.logger().addFilter(note)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(note)
    if errors:
        raise ValueError(f"it is damaged or cut short ({errors[0]})")


def read(path: Path) -> tuple[RegionSource, Metadata]:
    with _refusing_damage(), tifffile.TiffFile(path) as file:
        parts = _parts(file)
        first, page = parts[0], parts[0].keyframe
        pixels, roles = _stored(path, parts), first.axes.replace("I", UNNAMED)
        roles = UNNAMED * (len(parts) > 1) + roles
        # ImageJ keeps the colours that it shows measurements in as a palette.
        if page.photometric == PHOTOMETRIC.PALETTE and not file.is_imagej:
            colours = page.colormap
            colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
            pixels, roles = _Mapped(pixels, colours.T), roles + "S"
        elif page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "bu":
            pixels = _Inverted(pixels, 2**page.bitspersample - 1)
        elif page.photometric == PHOTOMETRIC.SEPARATED:
            raise ValueError("its colours are CMYK: convert them to RGB first")
        return pixels, tags.read(file, page, lettered(roles))


def _parts(file: tifffile.TiffFile) -> list[Any]:
    """Pages that were appended one by one each count as a series."""
    if not (file.flags - {"geotiff", "gdal"}) <= {"shaped", "uniform"}:
        return file.series[:1]
    parts = [s for s in file.series if not (s.keyframe.is_reduced or s.keyframe.is_mask)]
    if len({(each.shape, each.dtype) for each in parts}) > 1:
        raise ValueError(f"it holds {len(parts)} images that differ in shape or type")
    return parts or file.series[:1]


def _stored(path: Path, parts: Sequence[Any]) -> RegionSource:
    first, page = parts[0], parts[0].keyframe
    shape = (len(parts),) * (len(parts) > 1) + first.shape
    if len(parts) == 1 and first.dataoffset is not None and page.parent is first.parent:
        raw = Raw(path, first.dataoffset, shape, first.dtype.newbyteorder(first.parent.byteorder))
        if raw.end > path.stat().st_size:
            raise ValueError("it is cut short")
        return raw
    pages = [_Page.of(each) for part in parts for each in part]
    if (axes := _page_axes(shape, page.shaped)) is None:
        return Whole(shape, first.dtype, partial(_load_reshaped, path))
    if len(pages) * math.prod(page.shaped) != math.prod(shape):
        raise ValueError("it is cut short: some of its pages are missing")
    return _Segments(path, shape, first.dtype, pages, axes)


def _load_reshaped(path: Path) -> NDArray[Any]:
    with tifffile.TiffFile(path) as file:
        return np.stack([part.asarray() for part in _parts(file)])


def _page_axes(shape: Shape, page: Shape) -> dict[int, int] | None:
    """The image's axis for each long one of a page, unless its pages were reshaped."""
    ours, its = ([axis for axis, n in enumerate(s) if n != 1][::-1] for s in (shape, page))
    axes = dict(zip(its, ours, strict=False))
    matches = len(axes) == len(its) and all(page[own] == shape[axis] for own, axis in axes.items())
    return axes if matches else None


def _segment_shape(page: Any) -> Shape:
    samples = page.shaped[_SAMPLES]
    if page.is_tiled:
        return 1, page.tiledepth, page.tilelength, page.tilewidth, samples
    return 1, 1, min(page.rowsperstrip, page.imagelength), page.imagewidth, samples


class _Page(NamedTuple):
    path: Path  # an OME stack may lie in several files
    segment: Shape
    counts: Shape  # of segments, along each axis
    offsets: Sequence[int]
    lengths: Sequence[int]
    decode: Callable[..., Any]
    blank: Any  # in a segment that was left out

    @classmethod
    def of(cls, page: Any) -> _Page:
        if page is None:
            raise ValueError("some of its pages are missing, or lie in files that are")
        key, handle = page.keyframe, page.parent.filehandle
        segment, offsets, lengths = _segment_shape(key), page.dataoffsets, page.databytecounts
        counts = tuple(-(-n // side) for n, side in zip(key.shaped, segment, strict=True))
        if min(len(offsets), len(lengths)) < math.prod(counts):
            raise ValueError(f"it claims the shape {key.shape}, but lists too few strips or tiles")
        if max(map(operator.add, offsets, lengths)) > handle.size:
            raise ValueError("it is cut short")
        decode = key.decode
        if key.compression in _JPEG:
            decode = partial(decode, jpegtables=page.jpegtables, jpegheader=key.jpegheader)
        return cls(Path(handle.path), segment, counts, offsets, lengths, decode, key.nodata)

    def read(self, box: Box, into: NDArray[Any]) -> None:
        """Along a page's five axes."""
        with self.path.open("rb") as file:
            for part in cut_at(box, dict(enumerate(self.segment))):
                place, within = zip(
                    *map(divmod, (s.start for s in part), self.segment), strict=True
                )
                index = int(np.ravel_multi_index(place, self.counts))
                target = into[slices(part, region_of(box))]
                if not (self.offsets[index] and self.lengths[index]):
                    target[...] = self.blank
                    continue
                file.seek(self.offsets[index])
                segment = self.decode(file.read(self.lengths[index]), index)[0][None]
                target[...] = segment[
                    tuple(slice(s, s + n) for s, n in zip(within, target.shape, strict=True))
                ]


class _Segments(Pixels):
    def __init__(
        self, path: Path, shape: Shape, dtype: Any, pages: list[_Page], axes: dict[int, int]
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self._path = path
        self._pages = pages
        self._axes = axes
        sides = {axis: max(page.segment[own] for page in pages) for own, axis in axes.items()}
        self.chunk_shape = tuple(sides.get(axis, 1) for axis in range(len(shape)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._path,)  # decoders do not pickle

    def read(self, box: Box, into: NDArray[Any]) -> None:
        in_parcels(self._read, box, into, self.shape, self.chunk_shape)

    def _read(self, box: Box, into: NDArray[Any]) -> None:
        outer = [axis for axis in range(len(box)) if axis not in self._axes.values()]
        own = [self._axes.get(axis) for axis in range(_SAMPLES + 1)]
        part = tuple(range(1) if axis is None else box[axis] for axis in own)
        expanded = tuple(None if axis is None else slice(None) for axis in own)
        stack: Any = np.moveaxis(into, outer, range(len(outer)))
        for index in np.ndindex(stack.shape[: len(outer)]):
            number = 0
            for i, axis in zip(index, outer, strict=True):
                number = number * self.shape[axis] + box[axis][i]
            self._pages[number].read(part, stack[*index, ...][expanded])


def _reopen(path: Path) -> RegionSource:
    with tifffile.TiffFile(path) as file:
        return _stored(path, _parts(file))


class _Inverted(Pixels):
    def __init__(self, stored: RegionSource, white: int) -> None:
        self.shape, self.dtype, self.chunk_shape = stored.shape, stored.dtype, stored.chunk_shape
        self._stored, self._white = stored, stored.dtype.type(white)

    def read(self, box: Box, into: NDArray[Any]) -> None:
        self._stored.read(box, into)
        into ^= self._white


class _Mapped(Pixels):
    """Through a palette."""

    def __init__(self, indices: RegionSource, colours: NDArray[np.uint8]) -> None:
        self.shape, self.chunk_shape = (*indices.shape, 3), (*indices.chunk_shape, 3)
        self.dtype, self._indices, self._colours = colours.dtype, indices, colours

    @property
    def memory(self) -> int:
        return 2 * super().memory

    def read(self, box: Box, into: NDArray[Any]) -> None:
        in_parcels(self._read, box, into, self.shape, self.chunk_shape)

    def _read(self, box: Box, into: NDArray[Any]) -> None:
        indices = np.empty(into.shape[:-1], self._indices.dtype)
        self._indices.read(box[:-1], indices)
        self._colours.take(indices, axis=0, out=into, mode="clip")
