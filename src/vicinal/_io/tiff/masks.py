"""The mask of a TIFF, as GDAL reads it: a page after the image, which overrules the no-data value.

It is written only if the no-data value does not say rightly which pixels are missing.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, U8
from vicinal._io.nodata import Sentinel
from vicinal._io.tiff import tiles
from vicinal._ir.regions import Box, Shape
from vicinal._runtime.raw import Raw, Spill

_SUBFILE_TYPE = 254


class Mask:
    """Notes the valid pixels that would read as missing. Without a no-data value, all would."""

    def __init__(
        self,
        path: Path,
        shape: Shape,
        bands: int | None,
        sentinel: Sentinel | None,
        *,
        has_alpha: bool,
    ) -> None:
        """`bands` is the axis of the samples: the first or the last."""
        self._has_alpha = has_alpha
        self._spill, self._shape, self._bands = Spill(path, shape, BOOL), shape, bands
        os.truncate(path, self._spill.raw.end)  # what is never written takes no room, and is false
        self._sentinel, self.is_needed = sentinel, sentinel is None

    def note(self, box: Box, pixels: NDArray[Any], valid: NDArray[np.bool_]) -> None:
        clashes = valid & self._sentinel.matches(pixels) if self._sentinel else valid
        if clashes.any():
            self._spill.write(box, clashes)
            self.is_needed = True

    def valid(self, image: Raw, box: Box) -> NDArray[np.bool_]:
        noted = tiles.part_of(self._spill.raw, box)
        return (
            noted | ~self._sentinel.matches(tiles.part_of(image, box)) if self._sentinel else noted
        )

    def _reader(self, image: Raw, bands: range | None) -> Callable[[Box], NDArray[np.bool_]]:
        """Return a function that reads the mask of a box of rows and columns."""
        lead = (range(1),) * (len(self._shape) - 2 - (bands is not None))
        if bands is None:
            return lambda box: self.valid(image, (*lead, *box))
        if self._bands == len(self._shape) - 1:
            return lambda box: self.valid(image, (*lead, *box, range(self._shape[-1])))[..., bands]
        return lambda box: np.moveaxis(self.valid(image, (*lead, bands, *box)), -3, -1)

    @property
    def _plane_axes(self) -> list[int]:
        return [axis for axis in range(len(self._shape)) if axis != self._bands][-2:]

    @property
    def _plane(self) -> Shape:
        return tuple(self._shape[axis] for axis in self._plane_axes)

    def _colours(self, image: Raw, memory: int) -> Iterator[tuple[Box, NDArray[np.bool_]]]:
        """Yield boxes of rows and columns, with the validity of each band that is no alpha."""
        count = self._shape[self._bands or 0]
        read, size = (
            self._reader(image, range(count - self._has_alpha)),
            count * image.dtype.itemsize,
        )
        for box in tiles.runs(self._plane, size, memory, is_interleaved=False):
            yield box, read(box)

    def is_shared(self, image: Raw, memory: int) -> bool:
        """Whether the same pixels are missing in every band."""
        parts = () if self._bands is None else self._colours(image, memory)
        return all((part == part[..., :1]).all() for _, part in parts)

    def is_said_by_alpha(self, image: Raw, memory: int) -> bool:
        """Whether GDAL would take just the missing pixels for such, by the last band alone."""
        if not self._has_alpha or self._sentinel or self._bands is None:
            return False
        for box, valid in self._colours(image, memory):
            spans = iter(box)
            whole = [
                next(spans) if a in self._plane_axes else range(n)[-1:]
                for a, n in enumerate(self._shape)
            ]
            alpha = tiles.part_of(image, tuple(whole)).reshape(*map(len, box), 1)
            if (valid != (alpha != 0)).any():
                return False
        return True

    def append(self, path: Path, image: Raw, memory: int) -> None:
        """Bits if the bands share it, and else a byte for each."""
        memory //= image.dtype.itemsize
        common: dict[str, Any] = {"append": "force", "compression": "deflate"}
        if self.is_shared(image, memory):
            read = self._reader(image, None if self._bands is None else range(1))
            memory //= 1 if self._bands is None else self._shape[self._bands]
            pixels = tiles.arguments(read, self._plane, BOOL, memory, is_interleaved=False)
            tifffile.imwrite(path, **pixels, **common, photometric="mask", subfiletype=4)
            return
        is_interleaved = self._bands == len(self._shape) - 1

        def as_bytes(box: Box) -> NDArray[Any]:
            return self.valid(image, box) * np.uint8(255)

        pixels = tiles.arguments(as_bytes, self._shape, U8, memory, is_interleaved=is_interleaved)
        layout = "contig" if is_interleaved else "separate"
        tifffile.imwrite(
            path, **pixels, **common, photometric="minisblack", planarconfig=layout, subfiletype=1
        )
        with tifffile.TiffFile(path, mode="r+") as file:  # tifffile would call only bits a mask
            file.pages[1].tags[_SUBFILE_TYPE].overwrite(4)  # type: ignore[union-attr]
