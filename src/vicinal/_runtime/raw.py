"""An array that lies in a file as it would in memory.

It is read and written in runs, not mapped: mapped pages count as the process's own memory, and a
file that shrinks or a disk that fills would kill the process.
"""

from __future__ import annotations

import errno
import itertools
import math
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._devices.host import native
from vicinal._ir.regions import Box, Shape
from vicinal._runtime.storage import RegionSink, RegionSource

_SHORTEST_RUN = 4096  # bytes; the system reads no less


@dataclass
class Raw(RegionSource):
    path: Path
    offset: int
    shape: Shape
    stored: Type

    def __post_init__(self) -> None:
        self.dtype, size = native(self.stored), self.stored.itemsize
        runs = (math.prod(self.shape[axis:]) * size for axis in range(len(self.shape)))
        self.chunk_shape = tuple(
            max(n, 1) if run <= _SHORTEST_RUN else 1
            for n, run in zip(self.shape, runs, strict=True)
        )

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.stored.itemsize

    @property
    def memory(self) -> int:
        return 0

    def _runs(self, box: Box, pixels: NDArray[Any]) -> Iterator[tuple[int, memoryview]]:
        """The bytes of each run of the box, with their place in the file."""
        partial = [axis for axis, span in enumerate(box) if len(span) < self.shape[axis]]
        last = max(partial, default=0)
        strides = [math.prod(self.shape[a + 1 :]) * pixels.itemsize for a in range(len(box))]
        corner = self.offset + sum(span.start * s for span, s in zip(box, strides, strict=True))
        for index in itertools.product(*map(range, pixels.shape[:last])):
            yield corner + sum(map(int.__mul__, index, strides)), pixels[index].data.cast("B")

    def read(self, box: Box, into: NDArray[Any]) -> None:
        with self.path.open("rb") as file:
            for place, run in self._runs(box, into):
                file.seek(place)
                if file.readinto(run) < len(run):
                    raise ValueError("it is cut short")
        if not self.stored.isnative:
            into.byteswap(inplace=True)

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        with self.path.open("r+b") as file:
            for place, run in self._runs(box, np.ascontiguousarray(pixels)):
                file.seek(place)
                file.write(run)


class Spill(RegionSink):
    """A new temporary file, whose pixels `raw` reads back."""

    def __init__(self, path: Path, shape: Shape, dtype: Type) -> None:
        path.touch()
        self.raw, self.dtype = Raw(path, 0, shape, dtype), dtype

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        self.raw.write(box, pixels)


def check_room(path: Path, size: int) -> None:
    """Better now than after hours of work."""
    if size > (free := shutil.disk_usage(path.parent).free):
        cause = f"{os.strerror(errno.ENOSPC)}: it takes {size:,} bytes, and {free:,} are free"
        raise OSError(errno.ENOSPC, cause)
