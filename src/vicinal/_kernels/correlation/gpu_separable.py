"""Weights along the rows of a tile, and then down its columns, in one trip through memory.

The row pass works in place. Neighbouring threads take neighbouring rows, which an odd pitch puts
in different banks, and each slides along its own, so a pixel is loaded once for many taps.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import replace

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    barrier,
    loop,
    named,
    parameter,
    thread_id,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.correlation.taps import RegisterBlock, Segment, Taps, Weights
from vicinal._kernels.gpu.tile import Piece, Tile
from vicinal._kernels.gpu.tiling import WARP, Tiling, coarse, group_size, local_cells
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div, round_up
from vicinal._records import frozen

_THREADS_PER_ROW = 8
_MOST_STAGED = 3  # cells for each output; with more, two passes are faster


@frozen
class SeparableKernel:
    fusion: Fusion
    row_pass: Taps
    taps: Taps | None
    tiling: Tiling
    channels: int

    @property
    def name(self) -> str:
        return f"{'separable' if self.taps else 'weighted_row'}_{self.fusion.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        tile = Tile(self.fusion, self.tiling, self.row_pass.type)

        def of_flat(level: Value) -> Value:
            row = self.row_pass.of_flat(tile.plane, level)
            return self.taps.of_flat(tile.plane, row) if self.taps else row

        tile.emit(tile.weighed(self._correlate, of_flat), self.row_pass.type)

    def _correlate(self, tile: Tile) -> Iterable[list[Value]]:
        tiling = self.tiling
        rows = tiling.height + parameter("halo_y", I32)
        tile.stage(Piece(0, 0, 0, rows, tiling.width + parameter("halo_x", I32)), tile.cells)
        barrier()
        self._correlate_rows(tile, rows)
        corner = named("corner", tile.cells + (tile.y * tiling.rows * tiling.pitch + tile.x))

        def read(start: Segment | None, i: int) -> list[Value]:
            pixels = corner if start is None else named("pixels", corner + start.top * tiling.pitch)
            return [pixels[i * tiling.pitch + j * tiling.across] for j in range(tiling.columns)]

        if not self.taps:
            return (read(None, i) for i in range(tiling.rows))
        totals = RegisterBlock(
            self.taps, tile.plane, tiling.rows, [tile.x] * tiling.columns, lanes=1
        )
        totals.add(read)
        return totals.rows()

    def _correlate_rows(self, tile: Tile, rows: Value) -> None:
        tiling, channels = self.tiling, self.channels
        together, span = _row_shares(tiling, channels)
        block, channel = thread_id() // together // channels, thread_id() // together % channels
        x = block * (span * channels) + channel

        def read(line: Pointer, start: Segment, i: int) -> list[Value]:
            return [(line + start.top * channels)[i * channels]]

        for first in loop(0, rows, together, name="row"):
            y = first + thread_id() % together
            is_busy = (y < rows) & (x < tiling.width)
            line = named("line", tile.cells + (y * tiling.pitch + x))
            totals = RegisterBlock(self.row_pass, tile.plane, span, [x], lanes=1)
            with when(is_busy):
                totals.add(functools.partial(read, line))
            barrier()
            with when(is_busy):
                for i, (total,) in enumerate(totals.rows()):
                    line[i * channels] = total
        barrier()


def _row_shares(tiling: Tiling, channels: int) -> tuple[int, int]:
    """The rows that a group filters at once, and the outputs of each thread in one of them."""
    together = min(tiling.threads // _THREADS_PER_ROW, tiling.height)
    blocks = tiling.threads // together // channels
    return together, ceil_div(tiling.width, blocks * channels)


def tiling_for(window: tuple[int, ...], channels: int, type: Type, limits: Limits) -> Tiling | None:
    """A tile that holds the whole halo of a window of rows and columns, if there is room."""
    halo_y, halo_x, down = window[0] - 1, (window[1] - 1) * channels, group_size(limits) // WARP
    if channels > _THREADS_PER_ROW or down == 0:
        return None
    for columns, rows in ((2, 8), (2, 4)) if halo_y else ((8, 4), (4, 4), (4, 2), (4, 1)):
        shape = Tiling(WARP, down, columns, rows)
        block = _row_shares(shape, channels)[1] * channels
        pitch = (round_up(shape.width, block) + coarse(halo_x)) | 1
        depth = shape.height + coarse(halo_y)
        pays = not halo_y or pitch * depth <= _MOST_STAGED * shape.width * shape.height
        if pays and pitch * depth <= local_cells(limits, type):
            return replace(shape, pitch=pitch, depth=depth)
    return None


def launch(job: Job, tiling: Tiling, across: Weights, down: Weights | None) -> Launch:
    """Return the launch for two sets of weights, both of which are given as columns."""
    row_pass, taps = Taps.of_row_pass(across), Taps.of(down) if down else None
    arguments = job.arguments() | row_pass.arguments(across)
    if down and taps:
        arguments |= taps.arguments(down)
    kernel = SeparableKernel(job.fusion, row_pass, taps, tiling, job.channels)
    return Launch(kernel, tiling.grid(job), arguments)
