"""Correlation on the GPU: register blocks over a tile in local memory, with its halo.

Small windows are unrolled, with their weights as parameters. For the rest, the window is a list
of segments. If its halo does not fit, it is staged a few columns at a time.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import Value, barrier, buffer, constant, loop, named, parameter
from vicinal._devices import Limits
from vicinal._kernels.gpu import unrolled
from vicinal._kernels.gpu.tile import Tile
from vicinal._kernels.gpu.tiling import WARP, Tiling, fit, group_size, local_cells
from vicinal._kernels.job import Job, Launch, Ports
from vicinal._kernels.taps import RegisterBlock, Taps, multiply_add

_LARGEST_UNROLLED = 49


@dataclass(frozen=True)
class _WeightedSum:
    type: Type
    offsets: tuple[tuple[int, int], ...]

    def __call__(self, image: unrolled.Image, channels: int) -> unrolled.Image:
        def total(y: int, x: int) -> Value:
            result = constant(0, self.type)
            for index, (dy, dx) in enumerate(self.offsets):
                weight = parameter(f"weight{index}", self.type)
                result = multiply_add(result, weight, image(y + dy, x + dx * channels))
            return result

        return total


@dataclass(frozen=True)
class CorrelateKernel:
    ports: Ports
    taps: Taps
    tiling: Tiling
    in_step: bool  # a thread's columns are all in one channel

    @property
    def name(self) -> str:
        return f"correlate{'_per_channel' * self.taps.per_channel}_{self.ports.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        tiling, channels = self.tiling, parameter("channels", I32)
        tile = Tile(self.ports, tiling, self.taps.type)
        step = 0 if self.in_step else tiling.across
        columns = [tile.left + tile.x + i * step for i in range(tiling.columns)]
        totals = RegisterBlock(self.taps, tiling.rows, columns, lanes=1)
        corner = named("corner", tile.cells + (tile.y * tiling.rows * tiling.pitch + tile.x))

        def read(top: Value, column: Value, i: int) -> list[Value]:
            pixels = named("pixels", corner + (top * tiling.pitch + column * channels))
            return [pixels[i * tiling.pitch + j * tiling.across] for j in range(tiling.columns)]

        for piece in loop(0, parameter("piece_count", I32), name="piece"):
            fields = buffer("pieces", I32) + piece * 6
            top, left, height, width, first, stop = (fields[i] for i in range(6))
            tile.stage(tile.top + top, tile.left + left, height, width)
            barrier()
            totals.add(first, stop, read)
            barrier()
        for row, values in enumerate(totals.rows()):
            tile.emit(tile.y * tiling.rows + row, values, self.taps.type)


def correlate(job: Job, weights: NDArray[Any], limits: Limits) -> list[Launch]:
    height, width, period = weights.shape
    window, type = (height, width), weights.dtype
    tiling = unrolled.tiling_for(window, job.channels, type, limits)
    if (
        tiling
        and period == 1
        and 0 < np.count_nonzero(weights) <= height * width <= _LARGEST_UNROLLED
    ):
        offsets = tuple((y, x) for x, y in np.argwhere(weights[..., 0].T).tolist())
        values = {f"weight{i}": weights[y, x, 0] for i, (y, x) in enumerate(offsets)}
        stencils = None, _WeightedSum(type, offsets)
        return [unrolled.launch("correlate", job, tiling, window, type, stencils, values)]

    def overhead(tiling: Tiling) -> float:
        """Loads of pixels and of weights, in units of staging a cell."""
        return math.prod(window) * (1 / tiling.rows + 1 / (tiling.rows * tiling.columns)) / 4

    taps, threads = Taps.of(weights), group_size(limits)
    across = min(WARP, threads)
    shapes = [
        Tiling(across, threads // across, columns, rows)
        for columns in (1, 2, 4)[: 16 // type.itemsize]
        for rows in (1, 2, 4, 8)
    ]
    tiling = fit(
        shapes, window, job.channels, local_cells(limits, type), overhead, (max(taps.lengths), 1)
    )
    segments = taps.segments(weights)
    pieces = _cut(segments, tiling, job.channels)
    arguments = job.arguments() | taps.arguments(weights, segments, lanes=1)
    arguments |= {"pieces": pieces, "piece_count": len(pieces)}
    kernel = CorrelateKernel(job.ports, taps, tiling, in_step=across % period == 0)
    return [Launch(kernel, tiling.grid(job), arguments)]


def _cut(segments: NDArray[np.int64], tiling: Tiling, channels: int) -> NDArray[np.int32]:
    """Group consecutive segments that fit the halo, and make each relative to its group."""
    rows, columns = tiling.room(channels)
    pieces, first = [], 0
    while first < len(segments):
        tops, lefts, lengths = segments[first : first + rows * columns].T
        highest, lowest = np.minimum.accumulate(tops), np.maximum.accumulate(tops + lengths)
        count = np.count_nonzero((lowest - highest <= rows) & (lefts - lefts[0] < columns))
        top, left = highest[count - 1], lefts[0]
        height = tiling.height + lowest[count - 1] - top - 1
        width = tiling.width + (lefts[count - 1] - left) * channels
        pieces.append([top, left * channels, height, width, first, first + count])
        segments[first : first + count, :2] -= top, left
        first += int(count)
    return np.array(pieces, np.int32)
