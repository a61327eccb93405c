"""Long separable weights on large images, in one trip through a GPU's memory.

A work-group walks down a strip of the image, a few rows at a time. It weighs them along their
length in local memory. Each thread then adds its columns of them to every output that the window
overlaps, and those wait in its registers. So no halo of rows is held, or weighed twice.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    assign,
    barrier,
    local,
    loop,
    minimum,
    named,
    parameter,
    share_registers,
    thread_id,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.access import together
from vicinal._kernels.correlation.taps import Sweeps
from vicinal._kernels.correlation.unrolled_taps import (
    LONGEST_UNPADDED,
    UnrolledTaps,
    padded,
    padded_length,
    spare_taps,
)
from vicinal._kernels.gpu.tile import Tile
from vicinal._kernels.gpu.tiling import (
    Tiling,
    group_size,
    groups_at_once,
    local_cells,
    packed_pitch,
    strip_height,
)
from vicinal._kernels.gpu.unrolled import reader
from vicinal._kernels.job import PACK, Fusion, Job, Launch, ceil_div, round_up
from vicinal._kernels.method import Method
from vicinal._kernels.stencil import Legalizer
from vicinal._records import frozen

_THREADS = 128
_SPAN = 16  # neighbouring outputs of a thread, along a row
_STAGED_ROWS = _SPAN  # so that a span for each thread covers them
_ROWS = 8  # that a thread takes at once; a padded line's lag is a multiple
_SPARE_REGISTERS = 48  # beside a thread's totals
_MOST_GROUPS = 4
_SHORTEST_STRIP = 1.5  # in lags; a shorter one is mostly the rows above its first output
_MOST_WEIGHT_BYTES = 600  # OpenCL promises a kernel only 1 KB of arguments


@frozen
class StripKernel:
    fusion: Fusion
    tiling: Tiling  # its rows are those that a thread takes at once
    across: UnrolledTaps
    down: UnrolledTaps
    window: tuple[int, ...]  # its rows and columns
    channels: int
    groups: int
    is_layered: bool

    @property
    def name(self) -> str:
        return f"strips_{'x'.join(map(str, self.window))}_{self.fusion.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        share_registers(self.groups)
        tiling, type, lag = self.tiling, self.down.arithmetic.type, self.window[0] - 1
        strip, pitch = parameter("strip", I32), packed_pitch(tiling.width)
        tile = Tile(self.fusion, tiling, type, is_layered=self.is_layered, height=strip)
        count = named("count", minimum(strip, parameter("height", I32) - tile.top) + lag)
        parts = range(len(self.fusion.parts))
        weighed = [local(f"weighed{part}", type, tiling.depth * pitch) for part in parts]
        start = self.down.arithmetic.start()
        waiting = [[Variable("total", start) for _ in range(lag)] for _ in parts]
        spare = 2 * tiling.rows * self.fusion.is_paired  # too few groups run to hide a load's wait
        for first in loop(0, count, tiling.depth, name="first"):
            for part, into in zip(tile.moved(first).parts(), weighed, strict=True):
                part.stage_columns(tiling.width + (self.window[1] - 1) * self.channels, tile.cells)
                barrier()
                self._weigh_rows(tile.cells, into)
            barrier()
            stop = minimum(count - first, tiling.depth)
            for row in loop(0, stop, tiling.rows, name="row", is_short=True):
                own = row * pitch + tile.x
                done = [
                    self._take(cells + own, totals)
                    for cells, totals in zip(weighed, waiting, strict=True)
                ]
                with when(first + row >= lag):
                    tile.moved(first + row - lag).emit(together(done), type, spare_registers=spare)

    def _weigh_rows(self, cells: Pointer, into: Pointer) -> None:
        """Neighbouring threads take neighbouring rows, whose packs are in other banks."""
        tiling, add = self.tiling, self.across.adder()
        places = (x * self.channels for _, x, _ in self.across.passes[0])
        terms = sorted((x + i, i, tap) for tap, x in enumerate(places) for i in range(_SPAN))
        y, x = thread_id() % tiling.depth, thread_id() // tiling.depth * _SPAN
        pixel = reader(named("line", cells + (y * tiling.pitch + x)), 0, 0, PACK)
        totals = [self.across.arithmetic.start()] * _SPAN
        for place, i, tap in terms:  # pixel by pixel, so that few are held
            totals[i] = add(totals[i], tap, pixel(0, place))
        for i in range(0, _SPAN, PACK):
            (into + (y * packed_pitch(tiling.width) + x) + i).store_packed(totals[i : i + PACK])

    def _take(self, cells: Pointer, waiting: list[Variable]) -> list[list[Value]]:
        """Add a few rows to the totals of each column, and give the rows that are then complete."""
        rows, add, lag = self.tiling.rows, self.down.adder(), len(waiting)
        totals = [total.value for total in waiting] + [self.down.arithmetic.start()] * rows
        for y in range(rows):
            pixel = cells[y * packed_pitch(self.tiling.width)]
            for tap, (_, _, dy) in reversed([*enumerate(self.down.passes[0])]):
                totals[y + lag - dy] = add(totals[y + lag - dy], tap, pixel)
        assign(waiting, totals[rows:])
        return [[total] for total in totals[:rows]]


class _StripWalk(NamedTuple):
    """How work-groups walk down an image."""

    tiling: Tiling
    groups: int  # at once, on a compute unit
    strip: int  # the rows of each group
    pays: bool

    @classmethod
    def of(
        cls,
        window: Sequence[int],
        channels: int,
        type: Type,
        shape: Sequence[int],
        limits: Limits,
        parts: int,
    ) -> _StripWalk | None:
        """Return a walk, if the lines are long enough to be padded and the device has room.

        `shape` is that of a job: its planes, rows and elements.
        """
        rows, columns = map(padded_length, window)
        pitch = packed_pitch(_THREADS + (columns - 1) * channels)
        if (
            min(window) <= LONGEST_UNPADDED
            or group_size(limits) < _THREADS
            or (rows + columns) * type.itemsize > _MOST_WEIGHT_BYTES
            or _STAGED_ROWS * (pitch + parts * packed_pitch(_THREADS)) > local_cells(limits, type)
        ):
            return None
        (planes, height, width), lag = shape, rows - 1
        registers = lag * parts * type.itemsize // 4 + _SPARE_REGISTERS
        groups = min(groups_at_once(_THREADS, registers), _MOST_GROUPS)
        across = ceil_div(width, _THREADS) * planes
        strip = round_up(strip_height(height, across, groups * limits.cores, lag), _STAGED_ROWS)
        # Strips are cut to fill a device once, so it has to hold as many groups as they count on.
        is_large = strip >= int(_SHORTEST_STRIP * lag) and 2 * width >= _THREADS
        pays = limits.caps_registers and is_large
        return cls(Tiling(_THREADS, 1, 1, _ROWS, pitch, _STAGED_ROWS), groups, strip, pays)

    @classmethod
    def of_job(cls, each: Sequence[Sweeps], job: Job, limits: Limits) -> _StripWalk | None:
        across, down = each[0]
        if len(each) > 1 or not across or down.table is not None:
            return None
        shape, parts = (job.planes, job.height, job.width), len(job.fusion.parts)
        return cls.of(job.window[1:], job.channels, down.values.dtype, shape, limits, parts)


def suits(
    window: Sequence[int], channels: int, type: Type, shape: Sequence[int], planner: Legalizer
) -> bool:
    """Whether this beats two passes, or is asked for. It then takes even a job that is paired."""
    tuning, limits = planner.tuning, planner.limits
    alone, paired = (
        _StripWalk.of(window, channels, type, shape, limits, parts) for parts in (1, 2)
    )
    if not (alone and paired) or tuning.is_general:
        return False
    return alone.pays or METHOD.name in tuning.methods


def _cost(each: Sequence[Sweeps], job: Job, limits: Limits) -> float:
    """A little more than that of a tile with its taps unrolled, which short lines have."""
    walk = _StripWalk.of_job(each, job, limits)
    return each[0].cost + 1.5 if walk and walk.pays else math.inf


def _launches(each: Sequence[Sweeps], job: Job, limits: Limits) -> list[Launch] | None:
    across, down = each[0]
    if not (across and (walk := _StripWalk.of_job(each, job, limits))):
        return None
    job = job.widened(spare_taps(down)[1], spare_taps(across)[1])
    across, down = padded(across), padded(down)
    window = down.used.size, across.used.size
    row_taps, arguments = UnrolledTaps.of([across.reshape((1, 1, window[1]))], "across")
    taps, weights = UnrolledTaps.of([down], "weight")
    own = row_taps, taps, window, job.channels, walk.groups, job.is_layered
    grid = ceil_div(job.width, _THREADS), ceil_div(job.height, walk.strip), job.planes
    arguments |= weights | job.arguments() | {"strip": walk.strip}
    return [Launch(StripKernel(job.fusion, walk.tiling, *own), grid, arguments)]


METHOD = Method("strips", _launches, _cost, is_general=False)
