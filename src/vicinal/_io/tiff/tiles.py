"""Hands an image to tifffile tile by tile, whose threads compress them."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._devices.host import thread_count
from vicinal._io.pyramids import TILE
from vicinal._ir.regions import Box, Shape, whole
from vicinal._runtime.storage import RegionSource

_SHARE = 8  # of the memory, for a run of tiles: it is held as read, cut, predicted and coded
_LONGEST_RUN = 32 << 20  # bytes


def part_of(source: RegionSource, box: Box) -> NDArray[Any]:
    source.read(box, pixels := np.empty([*map(len, box)], source.dtype))
    return pixels


def runs(shape: Shape, size: int, memory: int, *, is_interleaved: bool) -> Iterator[Box]:
    """Runs of tiles in the order of a file, for elements of this size."""
    *outer, height, width = shape[: len(shape) - is_interleaved]
    samples = whole(shape[len(shape) - is_interleaved :])
    tile = TILE * TILE * size * math.prod(map(len, samples))
    length = TILE * max(min(memory // _SHARE, _LONGEST_RUN) // tile, 1)
    starts = itertools.product(*map(range, outer), range(0, height, TILE), range(0, width, length))
    for *page, top, left in starts:
        rows, columns = range(height)[top : top + TILE], range(width)[left : left + length]
        yield *(range(i, i + 1) for i in page), rows, columns, *samples


def arguments(
    read: Callable[[Box], NDArray[Any]],
    shape: Shape,
    dtype: Type,
    memory: int,
    *,
    is_interleaved: bool,
) -> dict[str, Any]:
    """Return the arguments of `TiffWriter.write` that give it the pixels."""
    samples = shape[-1:] if is_interleaved and shape[-1] > 1 else ()

    def tiles() -> Iterator[NDArray[Any]]:
        for box in runs(shape, dtype.itemsize, memory, is_interleaved=is_interleaved):
            run = read(box).reshape(*map(len, box[-2 - is_interleaved :][:2]), *samples)
            for left in range(0, run.shape[1], TILE):
                # tifffile would take a lone column for a sample, and predict along the wrong axis.
                part, tile = run[:, left : left + TILE], np.zeros((TILE, TILE, *samples), dtype)
                tile[: len(part), : part.shape[1]] = part
                yield tile

    return {
        "data": tiles(),
        "shape": shape,
        "dtype": dtype,
        "tile": (TILE, TILE),
        "maxworkers": thread_count() if threading.main_thread().is_alive() else 1,  # see `Executor`
        "buffersize": min(memory // _SHARE, _LONGEST_RUN),
    }
