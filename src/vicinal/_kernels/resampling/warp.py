"""A warp's kernels. They go by tiles of the output, whose input then stays in the cache.

A CPU's lanes are pixels of a row, and a pixel's channels share their position. Where those are
many, the lanes are channels instead.
"""

from __future__ import annotations

import operator

from vicinal._compiler.ir import I32
from vicinal._compiler.language import (
    Value,
    constant,
    group_id,
    loop,
    minimum,
    parameter,
    task_id,
    thread_id,
    when,
)
from vicinal._kernels.parallel import divide, vectors
from vicinal._kernels.resampling.plane import WarpedPlane, WarpShape
from vicinal._kernels.resampling.staged_row import LONGEST_ROW, StagedRow
from vicinal._records import frozen

_CPU_TILE = 64, LONGEST_ROW  # rows and pixels
_WARP_TILE = 2, 16  # of a GPU's warp, whose reads lie near each other however it is turned
_GPU_ROWS = 4  # of a thread


@frozen
class WarpKernel:
    shape: WarpShape
    lanes: int
    group: int  # a GPU's threads
    is_flat: bool  # it has too few rows for a GPU's tile, as a list of points has

    @property
    def name(self) -> str:
        return f"warp_{len(self.shape.axes)}d_{self.shape.fusion.label}"

    @property
    def threads(self) -> int:
        return self.group or 1

    @property
    def rows(self) -> int:
        """The rows of a GPU's thread."""
        taps = self.shape.sampler.interpolant.side ** len(self.shape.axes) * max(
            self.shape.channels, 1
        )
        return 1 if self.is_flat else max(min(_GPU_ROWS, 16 // taps), 1)

    @property
    def tile(self) -> tuple[int, int]:
        """A tile's rows, and its pixels or, where a GPU's threads take channels, its elements."""
        if not self.group:
            return _CPU_TILE
        across = self.group if self.is_flat else min(self.group, 2 * _WARP_TILE[1])
        return self.group // across * self.rows, across

    def write(self) -> None:
        task = group_id(0) if self.group else task_id().cast(I32)
        rest, strip = divide(task, parameter("strips", I32))
        plane, band = divide(rest, parameter("bands", I32))
        pixels, (top, left) = (
            WarpedPlane(self.shape, plane),
            map(operator.mul, (band, strip), self.tile),
        )
        (self._on_gpu if self.group else self._on_cpu)(pixels, top, left)

    def _on_cpu(self, pixels: WarpedPlane, top: Value, left: Value) -> None:
        right = minimum(left + self.tile[1], parameter("columns", I32))
        for y in loop(top, minimum(top + self.tile[0], parameter("height", I32)), name="y"):
            if not self.shape.channels:
                for x in loop(left, right, name="x"):
                    for channel, lanes in vectors(
                        constant(0, I32), parameter("channels", I32), self.lanes
                    ):
                        pixels.store_rows([y], x, 1, channel, lanes)
            elif self.lanes == 1:
                for x in loop(left, right, name="x"):
                    pixels.store_rows([y], x)
            elif self.shape.axes.endswith("x"):
                StagedRow(pixels, self.lanes).run(y, left, right)
            else:  # the last vector overlaps the one before
                for x in loop(left, right, self.lanes, name="x"):
                    pixels.store_rows(
                        [y], minimum(x, parameter("columns", I32) - self.lanes), self.lanes
                    )

    def _on_gpu(self, pixels: WarpedPlane, top: Value, left: Value) -> None:
        (rows, across), (tall, wide) = self.tile, _WARP_TILE
        y, x = divide(thread_id(), across)
        if self.group >= tall * across:
            pair, place = divide(thread_id(), tall * across)
            half, place = divide(place, tall * wide)
            y, x = pair * tall + place // wide, half * wide + place % wide
        last = parameter("height", I32) - 1
        with when((left + x < parameter("columns", I32)) & (top + y <= last)):
            ys = [top + y + i for i in range(0, rows, rows // self.rows)]
            if self.shape.channels:
                pixels.store_rows(ys, left + x)
            else:
                pixel, channel = divide(left + x, parameter("channels", I32))
                pixels.store_rows(ys, pixel, 1, channel)
