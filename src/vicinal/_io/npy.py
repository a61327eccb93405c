"""NumPy's own format. Pickled objects are refused."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._io import writer
from vicinal._io.access import Contents, Selection, StoredPixels
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Box, Shape, cut_at, region_of, slices
from vicinal._runtime.raw import Raw, check_room

_TURNED_PIECE = {0: 4096, 1: 256}  # pixels along the first axes


def read(path: Path, selection: Selection) -> Contents:
    mapped: Any = np.lib.format.open_memmap(selection.only(path), mode="r")  # checks the header
    shape, offset = mapped.shape, mapped.offset
    if mapped.flags.c_contiguous:
        return Contents(Raw(path, offset, shape, mapped.dtype), Metadata.unnamed(shape))
    return Contents(_Turned(Raw(path, offset, shape[::-1], mapped.dtype)), Metadata.unnamed(shape))


class _Turned(StoredPixels):
    """The pixels of an NPY file in Fortran's order."""

    def __init__(self, stored: Raw) -> None:
        self._stored, self.dtype = stored, stored.dtype
        self.shape, self.chunk_shape = stored.shape[::-1], stored.chunk_shape[::-1]
        self._piece = {
            a: max(_TURNED_PIECE.get(a, 1), side) for a, side in enumerate(self.chunk_shape)
        }

    @property
    def memory(self) -> int:
        return (
            math.prod(min(self._piece[a], n) for a, n in enumerate(self.shape))
            * self.dtype.itemsize
        )

    def read(self, box: Box, into: NDArray[Any]) -> None:
        for part in cut_at(box, self._piece):
            piece = np.empty([len(span) for span in reversed(part)], self.dtype)
            self._stored.read(part[::-1], piece)
            into[slices(part, region_of(box))] = piece.T


class NpyWriter(writer.Writer):
    format = "NPY"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.refuse_bfloat16()
        if self.metadata.has_missing and self.dtype.kind == "f":  # only NaN needs no header
            self.metadata = replace(self.metadata, nodata=math.nan)

    def begin(self, draft: Path, block: Shape) -> None:
        check_room(draft, math.prod(self.shape) * self.dtype.itemsize)
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        with draft.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            self._raw = Raw(draft, file.tell(), self.shape, self.dtype)
        os.truncate(draft, self._raw.end)

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        self._raw.write(box, pixels)
