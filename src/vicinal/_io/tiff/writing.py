"""Writes uncompressed strips, whose places are known beforehand, so blocks come in any order."""

from __future__ import annotations

import itertools
import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from vicinal._io import access
from vicinal._io.access import Shape, as_grey
from vicinal._io.tiff import tags
from vicinal._ir.regions import Box
from vicinal._kernels.job import ceil_div
from vicinal._runtime.raw import Raw, check_room

_STRIP = 256 << 10  # bytes
_LARGEST_CLASSIC = 2**32 - 2**26  # bytes; leaves room for the tags


class Writer(access.Writer):
    keeps_display_hints = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.refuse_bfloat16("TIFF")
        if not all(self.shape):
            raise ValueError(f"TIFF cannot hold the empty shape {self.shape}: write .npy or .zarr")
        if self.is_named_ome and not re.search("YX.$", self.metadata.roles.replace("S", "")):
            self.metadata = self.metadata.with_roles("ZTC")
        roles, shape = self.metadata.roles, self.shape
        self._is_interleaved = bool(re.search("YX.$", roles)) and shape[-1] > 1
        self._is_planar = roles.endswith("SYX") and shape[-3] > 1
        self._roles = roles[:-1] + "S" if self._is_interleaved else roles
        self._samples = shape[-1] if self._is_interleaved else shape[-3] if self._is_planar else 1
        self._is_packed = (
            self.dtype == bool and self._samples == 1 and len(shape) > 1 and shape[-1] > 1
        )
        if self.is_named_ome and not tags.suits_ome(self._roles, self.dtype):
            warnings.warn(
                f"OME-TIFF cannot hold {self.dtype} with the axes {roles}, "
                f"so {self.path} is a plain TIFF",
                stacklevel=5,
            )

    def begin(self, draft: Path, block: Shape) -> None:
        dtype = np.dtype(np.uint8) if self.dtype == bool and not self._is_packed else self.dtype
        width = math.prod(self.shape[-1 - self._is_interleaved :])
        row = ceil_div(width, 8) if self._is_packed else width * dtype.itemsize
        size, rows = math.prod(self.shape) // width * row, max(_STRIP // row, 1)
        check_room(draft, size)
        options = tags.written(self.metadata, self._roles, dtype, self.is_ome)
        is_rgb = self.metadata.is_rgb and self._samples in (3, 4)
        is_negative = "min-is-white" in self.metadata.display_hints(self.dtype)
        grey = "miniswhite" if is_negative else "minisblack"
        options |= {
            "shape": self.shape,
            "dtype": dtype,
            "photometric": "rgb" if is_rgb else grey if len(self.shape) > 1 else None,
            "planarconfig": "contig"
            if self._is_interleaved
            else "separate"
            if self._is_planar
            else None,
            "rowsperstrip": rows,
            "bigtiff": size > _LARGEST_CLASSIC and "imagej" not in options,
        }
        if self._is_packed:
            self._begin_bits(draft, options, rows, row)
            return
        with warnings.catch_warnings():  # past 4 GB, ImageJ's own files list only their first page
            warnings.filterwarnings("ignore", ".*truncating ImageJ")
            extent: Any = tifffile.imwrite(draft, returnoffset=True, **options)
        self._raw = Raw(draft, extent[0], self.shape, dtype)

    def _begin_bits(self, draft: Path, options: dict[str, Any], rows: int, row: int) -> None:
        """tifffile lays these out only as it writes them, so they start as zeros."""
        height = self.shape[-2]
        heights = [min(rows, height - top) for top in range(0, height, rows)]
        pages = range(math.prod(self.shape[:-2]))
        tifffile.imwrite(draft, (bytes(n * row) for _ in pages for n in heights), **options)
        with tifffile.TiffFile(draft) as file:
            self._pages = [
                Raw(draft, p.dataoffsets[0], (height, row), np.dtype(np.uint8)) for p in file.pages
            ]

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        if not self._is_packed:
            self._raw.write(box, as_grey(pixels))
            return
        *outer, rows, columns = box
        part = rows, range(columns.start // 8, ceil_div(columns.stop, 8))
        planes = np.packbits(pixels, axis=-1).reshape(-1, *map(len, part))
        for index, plane in zip(itertools.product(*outer), planes, strict=True):
            self._pages[np.ravel_multi_index((0, *index), (1, *self.shape[:-2]))].write(part, plane)
