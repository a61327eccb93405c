"""Minima and maxima over disks and their kin on the GPU: diamonds, octagons, ellipses, crosses.

Such a footprint has one chord to a row, and they widen evenly from both ends to its middle. A
thread walks down a column, with every output that the window overlaps in a register. Along each
input row it widens one reduction, which passes through all the chords, and each goes to the two
outputs that have it. So the cost follows the footprint's sides, and no halo is held.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import (
    Pointer,
    Variable,
    assign,
    barrier,
    loop,
    minimum,
    named,
    parameter,
    share_registers,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.access import Target
from vicinal._kernels.gpu.tile import Tile
from vicinal._kernels.gpu.tiling import (
    Tiling,
    coarse,
    group_size,
    groups_at_once,
    local_cells,
    strip_height,
)
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div, round_up
from vicinal._kernels.numbers import register_type
from vicinal._kernels.pointwise.functions import Operation, accumulators, combine
from vicinal._kernels.reduction.recipes import Mask, Reduction
from vicinal._records import frozen

_THREADS = 128
_ROWS = 8  # that a thread takes at once
_STAGED_ROWS = 32
_SPARE_REGISTERS = 90  # beside a thread's outputs, so that staging spills nothing
_MOST_HELD = 208  # registers of outputs; with more, the reduction itself would spill
_HEIGHT_STEP = 8  # so that similar footprints share a kernel
_FLATTEST = 2  # width over height; tables serve long chords better


@frozen
class GpuDiskKernel:
    fusion: Fusion
    operation: Operation
    result: Type
    tiling: Tiling
    height: int  # of the footprint, with as many empty rows above it as below
    groups: int

    @property
    def name(self) -> str:
        return f"{self.operation}_of_disk_{self.fusion.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        share_registers(self.groups)
        tiling, strip, lag = self.tiling, parameter("strip", I32), parameter("lag", I32)
        tile = Tile(self.fusion, tiling, register_type(self.result), height=strip)
        count = named("count", minimum(strip, parameter("height", I32) - tile.top))
        x, columns = tile.left + tile.x, tiling.width + parameter("halo_x", I32)
        outputs = accumulators("output", self.height - 1 + tiling.rows, self.operation, self.result)
        for first in loop(0, count + lag, tiling.depth, name="first"):
            tile.moved(first).stage_columns(columns, tile.cells)
            barrier()
            for row in loop(0, minimum(count + lag - first, tiling.depth), tiling.rows, name="row"):
                self._take(named("pixels", tile.cells + (row * tiling.pitch + tile.x)), outputs)
                y = named("y", first + row - lag)
                target = Target(self.fusion, tile.plane, tile.top + y, self.result).moved(0, x)
                for i, output in enumerate(outputs[: tiling.rows]):
                    with when((y >= -i) & (y + i < count) & (x < parameter("width", I32))):
                        target.store_packed(0, [output.value])
                    target = target.moved(1)
                later = outputs[tiling.rows :] + accumulators(
                    "fresh", tiling.rows, self.operation, self.result
                )
                assign(outputs, [output.value for output in later])
            barrier()

    def _take(self, pixels: Pointer, outputs: list[Variable]) -> None:
        """Merge a few input rows into the outputs, of which the topmost are then complete."""
        merge, tiling = functools.partial(combine, self.operation), self.tiling
        chords = accumulators("chord", tiling.rows, self.operation, self.result)
        halo_x, channels = parameter("halo_x", I32), parameter("channels", I32)
        for level in range(ceil_div(self.height, 2)):
            start, stop = (parameter(f"edge{level + i}", I32) for i in (0, 1))
            for x in loop(start, stop, channels, name="x", is_short=True):
                left, right = pixels + (halo_x - x), pixels + x
                for y, chord in enumerate(chords):
                    ends = left[y * tiling.pitch], right[y * tiling.pitch]
                    chord.value = functools.reduce(merge, ends, chord.value)
            for y, chord in enumerate(chords):
                for row in sorted({level, self.height - 1 - level}):
                    outputs[y + row].value = merge(outputs[y + row].value, chord.value)


def _edges(mask: Mask) -> list[int] | None:
    """The column past each chord of the upper half, if the mask is of this kind."""
    height, width = mask.shape
    edges = (width + np.count_nonzero(mask, axis=1)[: ceil_div(height, 2)]) // 2
    right = np.arange(width) < np.r_[edges, edges[: height // 2][::-1]][:, None]
    is_disk = np.array_equal(mask, right & right[:, ::-1]) and (np.diff(edges) >= 0).all()
    return edges.tolist() if is_disk else None


class _DiskWalk(NamedTuple):
    """How work-groups walk down an image."""

    tiling: Tiling
    padding: int  # empty rows above the footprint, and below it
    lag: int  # the rows that are read before the first output
    strip: int  # the rows of each group
    groups: int  # at once, on a compute unit

    @classmethod
    def of(cls, reduction: Reduction, job: Job, limits: Limits) -> _DiskWalk | None:
        """Return a walk, if the footprint may be like a disk and the device has room for it."""
        footprint, cell = reduction.footprint, register_type(reduction.result)
        layers, height, width = footprint.shape
        if footprint.mask is None or layers > 1 or width > _FLATTEST * height:
            return None
        padding = ceil_div(round_up(height - 1, _HEIGHT_STEP) - (height - 1), 2)
        held, lag = (height + 2 * padding) * cell.itemsize // 4, height - 1 + padding
        groups = groups_at_once(_THREADS, held + _SPARE_REGISTERS)
        threads = min(_THREADS, group_size(limits))
        pitch = (threads + coarse(job.halo_x)) | 1
        depth = min(_STAGED_ROWS, local_cells(limits, cell) // pitch // _ROWS * _ROWS)
        if held > _MOST_HELD or not (depth and lag):
            return None
        columns = ceil_div(job.width, threads) * job.planes
        strip = strip_height(job.height, columns, groups * limits.cores, lag)
        return cls(Tiling(threads, 1, 1, _ROWS, pitch, depth), padding, lag, strip, groups)


def cost(reduction: Reduction, job: Job, limits: Limits) -> float:
    """Less than that of tables, unless the image is so small that groups mostly read halos."""
    walk = _DiskWalk.of(reduction, job, limits)
    return reduction.footprint.cost * (0.75 if walk and walk.strip >= walk.lag else 1.5)


def launches(reduction: Reduction, job: Job, limits: Limits) -> list[Launch] | None:
    operation, footprint, _, result = reduction
    if not (walk := _DiskWalk.of(reduction, job, limits)) or not (
        edges := _edges(footprint.cells[0])
    ):
        return None
    _, height, width = footprint.shape
    edges = [width // 2] * (walk.padding + 1) + edges
    arguments = job.arguments() | {"strip": walk.strip, "lag": walk.lag}
    arguments |= {f"edge{level}": edge * job.channels for level, edge in enumerate(edges)}
    padded = height + 2 * walk.padding
    kernel = GpuDiskKernel(job.fusion, operation, result, walk.tiling, padded, walk.groups)
    grid = ceil_div(job.width, kernel.threads), ceil_div(job.height, walk.strip), job.planes
    return [Launch(kernel, grid, arguments)]
