"""Opens a TIFF: finds its image, and where each strip or tile of it lies."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC

from vicinal._compiler.ir import BOOL, I16
from vicinal._io import gdal
from vicinal._io.access import (
    Contents,
    Differing,
    ReadAtOnce,
    Reinterpreted,
    RemoteRaw,
    Selection,
    StoredPixels,
    in_parcels,
)
from vicinal._io.axes import UNNAMED, lettered
from vicinal._io.metadata import Metadata
from vicinal._io.tiff import geo, imagej, ome, tags
from vicinal._io.tiff.codecs import blank, decoder, may_have_lerc_mask
from vicinal._io.tiff.series import images_in, masks_of, opened
from vicinal._io.urls import Location, Url, pieces
from vicinal._ir.regions import Box, Shape, cut_at, region_of, slices
from vicinal._runtime.raw import Raw
from vicinal._runtime.storage import RegionSource

_IMAGE_CODECS = tifffile.TIFF.IMAGE_COMPRESSIONS
_OTHER_COLOURS = {
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    **dict.fromkeys((PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB), "Lab"),
}
_GDAL_ROLES = "YX", "YXS", "SYX"
_SAMPLES = 4  # the last of a page's axes, after its planes, depth, rows and columns


def read_set(companion: Path, selection: Selection) -> Contents:
    """Open the image that OME's companion file describes, through one of its TIFFs."""
    first = companion.parent / PureWindowsPath(ome.first_file(companion.read_bytes())).name
    contents = read(first, selection)
    return contents._replace(others=(first, *contents.others))


def read(path: Location, selection: Selection) -> Contents:
    with opened(path) as file:
        images = images_in(file)
        chosen = selection.of_series(images)
        parts = chosen.at(selection)
        first, page, full = parts[0], parts[0].keyframe, chosen.parts[0].keyframe
        roles = UNNAMED * (len(parts) > 1) + first.axes.replace("I", UNNAMED)
        pixels = _stored(path, selection, parts)
        _check_colours(page)

        unread = [f"series {index}" for index, image in enumerate(images) if image is not chosen]
        unread += ["full resolution"] * (first is not chosen.parts[0])
        count = sum(not image.is_accessory for image in images)
        metadata = Metadata(lettered(roles), series=count, unread=tuple(unread))
        metadata = tags.read(file, full, metadata, pixels.shape, selection.series or 0)
        metadata = _on_ground(metadata, full, path, roles.index("S") if "S" in roles else None)
        if first is not chosen.parts[0]:
            factors = full.imagelength / page.imagelength, full.imagewidth / page.imagewidth
            metadata = metadata.reduced(dict(zip("YX", factors, strict=True)))
        if not file.is_imagej:  # its palette only shows measurements
            metadata = replace(metadata, palette=_palette(page))
        if imagej.is_signed(file.imagej_metadata, pixels.dtype):
            pixels = Reinterpreted(pixels, I16, imagej.SIGN)

        mask = _mask(file, path, selection, roles, pixels.shape)
        if roles in _GDAL_ROLES and metadata.marks.is_gdals and not mask:
            if isinstance(path, Url):
                raise ValueError("only GDAL can tell its missing pixels: download it first")
            mask = gdal.Raster.like(gdal.tiff_page(path, page.index), pixels, roles, is_mask=True)
        if (
            roles in _GDAL_ROLES
            and may_have_lerc_mask(page)
            and isinstance(path, Path)
            and gdal.is_installed()
        ):
            pixels = gdal.Raster.like(
                gdal.tiff_page(path, page.index), pixels, roles, is_mask=False
            )

        is_data = bool(file.is_imagej or metadata.is_on_ground or geo.is_geotiff(full))
        # tifffile calls a NumPy array of bool min-is-white, unless it is told otherwise.
        if pixels.dtype == BOOL and file.is_shaped and not is_data:
            metadata = replace(metadata, is_negative=False)
        is_inverted = metadata.is_negative and pixels.dtype.kind in "bu" and not is_data
        white = 2**page.bitspersample - 1 if is_inverted else None
        is_picture = not (is_data or file.ome_metadata)
        return Contents(pixels, metadata, mask, is_picture, white, _other_files(first, path))


def _other_files(series: Any, path: Location) -> tuple[Path, ...]:
    """Return the further files that an OME stack lies in."""
    if not series.is_multifile:
        return ()
    paths = {Path(page.parent.filehandle.path).resolve() for page in series if page}
    return tuple(sorted(paths - {path}))


def _on_ground(metadata: Metadata, page: Any, path: Location, samples: int | None) -> Metadata:
    """GDAL sees only the samples of one page. Channels that are pages keep their names."""
    described = geo.read(metadata, page, path, samples)
    if described.bands is metadata.bands:
        return described
    if not metadata.channel_names or described.channel_names:
        return described
    is_alike = len(described.bands) == len(metadata.bands)
    seen = described.bands if is_alike else described.bands[:1] * len(metadata.bands)
    bands = [
        replace(a, name=b.name, tint=b.tint) for a, b in zip(seen, metadata.bands, strict=True)
    ]
    return described.with_bands(bands, metadata.band_axis)


def _mask(
    file: tifffile.TiffFile, path: Location, selection: Selection, roles: str, shape: Shape
) -> RegionSource | None:
    """GDAL's, from a page of the file or from a sidecar. It has one band, or one for each."""
    own = selection._replace(is_mask=True)
    if parts := _parts(file, own):
        stored = _stored(path, own, parts)
    elif sidecars := geo.beside(path, ".msk"):
        stored = read(sidecars[0], Selection(level=selection.level)).pixels
    else:
        return None
    mask = Differing(stored, 0, gains_axis=roles.endswith("S") and stored.shape == shape[:-1])
    pairs = zip(mask.shape[::-1], shape[::-1], strict=False)
    if len(mask.shape) > len(shape) or any(own not in (1, n) for own, n in pairs):
        raise ValueError(f"its mask has the shape {stored.shape}, but its pixels have {shape}")
    return mask


def _palette(page: Any) -> bytes | None:
    """Return red, green, blue and alpha for each index."""
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    colours = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
    return bytes(np.insert(colours.astype(np.uint8).T, 3, 255, axis=1).tobytes())


def _check_colours(page: Any) -> None:
    """Refuse what is neither grey nor RGB once it is decoded."""
    is_decoded_to_rgb = page.compression in _IMAGE_CODECS and page.shaped[_SAMPLES] > 1
    if page.photometric == PHOTOMETRIC.YCBCR and is_decoded_to_rgb:
        return
    if space := _OTHER_COLOURS.get(page.photometric):
        raise ValueError(f"its colours are {space}: convert them to RGB first")


def _stored(path: Location, selection: Selection, parts: Sequence[Any]) -> RegionSource:
    first, page = parts[0], parts[0].keyframe
    shape = (len(parts),) * (len(parts) > 1) + first.shape
    if len(parts) == 1 and first.dataoffset is not None and page.parent is first.parent:
        stored = first.dtype.newbyteorder(first.parent.byteorder)
        if first.dataoffset + math.prod(shape) * stored.itemsize > first.parent.filehandle.size:
            raise ValueError("it is cut short")
        if isinstance(path, Url):
            return RemoteRaw(path, first.dataoffset, shape, stored)
        return Raw(path, first.dataoffset, shape, stored)
    pages = [_Page.of(each, path) for part in parts for each in part]
    if (axes := _page_axes(shape, page.shaped)) is None:
        return ReadAtOnce(shape, first.dtype, partial(_load_reshaped, path, selection))
    if len(pages) * math.prod(page.shaped) != math.prod(shape):
        raise ValueError("it is cut short: some of its pages are missing")
    return _Segments((path, selection), shape, first.dtype, pages, axes)


def _parts(file: tifffile.TiffFile, selection: Selection) -> Sequence[Any]:
    parts = selection.of_series(images_in(file)).at(selection)
    return masks_of(file, parts) if selection.is_mask else parts


def _load_reshaped(path: Location, selection: Selection) -> NDArray[Any]:
    with opened(path) as file:
        return np.stack([part.asarray(maxworkers=1) for part in _parts(file, selection)])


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
    path: Location  # an OME stack may lie in several files
    segment: Shape
    counts: Shape  # of segments, along each axis
    offsets: Sequence[int]
    lengths: Sequence[int]
    decode: Callable[..., Any]
    blank: Any  # in a segment that was left out

    @classmethod
    def of(cls, page: Any, path: Location) -> _Page:
        if page is None:
            raise ValueError("some of its pages are missing, or lie in files that are")
        key, handle = page.keyframe, page.parent.filehandle
        segment, offsets, lengths = _segment_shape(key), page.dataoffsets, page.databytecounts
        counts = tuple(-(-n // side) for n, side in zip(key.shaped, segment, strict=True))
        if min(len(offsets), len(lengths)) < math.prod(counts):
            raise ValueError(f"it claims the shape {key.shape}, but lists too few strips or tiles")
        if max(map(operator.add, offsets, lengths)) > handle.size:
            raise ValueError("it is cut short")
        own = path if isinstance(path, Url) else Path(handle.path)
        return cls(own, segment, counts, offsets, lengths, decoder(page), blank(key))

    def read(self, box: Box, into: NDArray[Any]) -> None:
        """Read a box along a page's five axes."""
        wanted = []
        for part in cut_at(box, dict(enumerate(self.segment))):
            place, within = zip(*map(divmod, (s.start for s in part), self.segment), strict=True)
            index, target = (
                int(np.ravel_multi_index(place, self.counts)),
                into[slices(part, region_of(box))],
            )
            if self.offsets[index] and self.lengths[index]:
                wanted.append((index, target, map(slice, within, np.add(within, target.shape))))
            else:
                target[...] = self.blank
        spans = [(int(self.offsets[index]), int(self.lengths[index])) for index, *_ in wanted]
        for (index, target, inside), data in zip(wanted, pieces(self.path, spans), strict=True):
            target[...] = self.decode(data, index)[None][*inside]


class _Segments(StoredPixels):
    def __init__(
        self,
        place: tuple[Location, Selection],
        shape: Shape,
        dtype: Any,
        pages: list[_Page],
        axes: dict[int, int],
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._place, self._pages, self._axes = place, pages, axes
        sides = {axis: max(page.segment[own] for page in pages) for own, axis in axes.items()}
        self.chunk_shape = tuple(sides.get(axis, 1) for axis in range(len(shape)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self._place  # decoders do not pickle

    def read(self, box: Box, into: NDArray[Any]) -> None:
        is_remote = isinstance(self._place[0], Url)
        in_parcels(self._read, box, into, self.shape, self.chunk_shape, is_remote=is_remote)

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


def _reopen(path: Location, selection: Selection) -> RegionSource:
    with opened(path) as file:
        return _stored(path, selection, _parts(file, selection))
