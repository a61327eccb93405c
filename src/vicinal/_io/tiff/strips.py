"""Uncompressed strips, whose places are known beforehand, so that blocks can come in any order."""

from __future__ import annotations

import itertools
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, U8, Type
from vicinal._ir.regions import Box, Shape
from vicinal._kernels.job import ceil_div
from vicinal._runtime.raw import Raw, check_room

_STRIP = 256 << 10  # bytes
LARGEST_CLASSIC = 2**32 - 2**26  # bytes; leaves room for the tags


class Strips:
    """A new TIFF. `raw` reads its pixels back, unless they are bool and so packed as bits."""

    def __init__(
        self,
        path: Path,
        shape: Shape,
        dtype: Type,
        width: int,
        options: dict[str, Any],
        *,
        has_mask: bool,
    ) -> None:
        """`width` counts the elements of a row. `options` are for `tifffile.imwrite`."""
        row = ceil_div(width, 8) if dtype == BOOL else width * dtype.itemsize
        size, rows = math.prod(shape) // width * row, max(_STRIP // row, 1)
        check_room(path, size)
        is_big = (
            size + has_mask * math.prod(shape) // 4 > LARGEST_CLASSIC and "imagej" not in options
        )
        options = options | {
            "shape": shape,
            "dtype": dtype,
            "rowsperstrip": rows,
            "bigtiff": is_big,
        }
        self.raw, self._pages = Raw(path, 0, shape, dtype), list[Raw]()
        if dtype == BOOL:  # tifffile lays bits out only as it writes them, so they start as zeros
            heights = [min(rows, shape[-2] - top) for top in range(0, shape[-2], rows)]
            pages = range(math.prod(shape[:-2]))
            tifffile.imwrite(path, (bytes(n * row) for _ in pages for n in heights), **options)
            with tifffile.TiffFile(path) as file:
                self._pages = [
                    Raw(path, p.dataoffsets[0], (shape[-2], row), U8) for p in file.pages
                ]
            return
        with warnings.catch_warnings():  # past 4 GB, ImageJ's own files list only their first page
            warnings.filterwarnings("ignore", ".*truncating ImageJ")
            extent: Any = tifffile.imwrite(path, returnoffset=True, **options)
        self.raw.offset = extent[0]

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        if not self._pages:
            self.raw.write(box, pixels)
            return
        *outer, rows, columns = box
        part = rows, range(columns.start // 8, ceil_div(columns.stop, 8))
        planes = np.packbits(pixels, axis=-1).reshape(-1, *map(len, part))
        for index, plane in zip(itertools.product(*outer), planes, strict=True):
            page = np.ravel_multi_index((0, *index), (1, *self.raw.shape[:-2]))
            self._pages[page].write(part, plane)
