"""Correlation on the CPU: a block of rows by vectors in registers, over a ring of input rows.

A separable filter filters each row as it enters the ring.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I64
from vicinal._compiler.language import (
    Index,
    Pointer,
    Value,
    constant,
    loop,
    otherwise,
    parameter,
    scratch,
    when,
)
from vicinal._devices import Limits
from vicinal._devices.host import CACHE_LINE
from vicinal._ir.tracing import decide
from vicinal._kernels.access import together
from vicinal._kernels.correlation import fixed_point
from vicinal._kernels.correlation.cpu_gaps import Gaps
from vicinal._kernels.correlation.taps import RegisterBlock, Segment, Sweeps, Taps
from vicinal._kernels.cpu.ring import Ring, ring_arguments
from vicinal._kernels.cpu.strip import SPILL_BYTES, Strip, load_block, row_pitch
from vicinal._kernels.cpu.tasks import StripTasks, is_streamed
from vicinal._kernels.cpu.vectors import is_one_step, shifted
from vicinal._kernels.job import Fusion, Job, Launch, Positions
from vicinal._kernels.method import Method
from vicinal._records import frozen

_Shortcut: TypeAlias = tuple[Value, Value] | None  # whether there is a gap, and else the sum

_ROW_VECTORS = 8  # enough totals to hide the latency of a multiply-add
_MOST_STREAMED_TAPS = 9  # with so few, a stream gains nothing from sharing loads between rows


@frozen
class CpuCorrelateKernel:
    fusion: Fusion
    row_pass: Taps | None
    taps: Taps
    lanes: int
    rows: int  # of a register block
    vectors: int
    in_step: bool  # every vector starts on the same channel
    streaming: bool
    shift: int  # the lanes between two taps of the row pass, if a shuffle can move that far
    threads = 1

    @property
    def name(self) -> str:
        title = "separable" if self.row_pass else f"weighted_{self.taps.arithmetic.operation}"
        return f"{title}_{self.fusion.label}"

    def write(self) -> None:
        type, lanes = self.taps.type, self.lanes
        strip = Strip(self.fusion, type, lanes, streaming=self.streaming)
        ring = Ring(scratch(type, parameter("ring_at", I64)))

        # A paired kernel has a second ring, right after the first, for the pixels' validity.
        shifts: list[Index] = [0, *[parameter("ring_cells", I64)] * self.fusion.is_paired]
        block, gaps = _ROW_VECTORS * lanes, None
        if self.fusion.is_paired and not self.taps.per_channel:
            gaps, one = Gaps(strip.width, block, lanes), constant(1, type, lanes)
            full_row = self.row_pass.of_flat(strip.plane, one) if self.row_pass else one
            full_window = self.taps.of_flat(strip.plane, full_row)

        def stage(layer: Value, row: Value, into: Pointer) -> None:
            end = strip.width + parameter("halo_x", I64)
            for part, shift in enumerate(shifts):
                line = scratch(type, SPILL_BYTES) if self.row_pass else into + shift
                strip.stage(row, line, end, layer, part)
                # The last block overhangs, and stale bits could be slow subnormals.
                for x in loop(end, end + block, lanes):
                    line[x] = constant(part, type, lanes)
                if self.row_pass:
                    for x in loop(0, strip.width, block, name="x"):
                        shortcut = (gaps.note(row, line, x), full_row) if gaps and part else None
                        self._correlate_row(self.row_pass, strip, line, into + shift, x, shortcut)
                elif gaps and part:
                    for x in loop(0, strip.width, block, name="x"):
                        gaps.note(row, line, x)

        for top in loop(0, strip.height, self.rows, name="top"):
            ring.advance(top, stage)
            targets = [strip.target(top + i, type) for i in range(self.rows)]
            for x in strip.blocks(top, targets, size := self.vectors * lanes):
                shortcuts = None, (gaps.reach(top, x, size), full_window) if gaps else None
                parts = zip(shifts, shortcuts, strict=False)
                blocks = [self._correlate(strip, ring, x, *part) for part in parts]
                for i, vectors in enumerate(together(block.rows() for block in blocks)):
                    with when(top + i < strip.height):
                        strip.emit(targets[i], x, vectors)
        strip.finish()

    def _correlate(
        self, strip: Strip, ring: Ring, x: Value, shift: Index, shortcut: _Shortcut
    ) -> RegisterBlock:
        def read(start: Segment, i: int) -> list[Value]:
            column = x + shift + start.column * parameter("channels", I64)
            return load_block(
                ring.row(start.layer, start.top, i) + column, self.vectors, self.lanes
            )

        place = strip.left + x + CACHE_LINE * parameter("period", I64)  # x may be negative
        columns = [place + v * (0 if self.in_step else self.lanes) for v in range(self.vectors)]
        totals = RegisterBlock(self.taps, strip.plane, self.rows, columns, self.lanes)
        _add(totals, read, shortcut)
        return totals

    def _correlate_row(
        self, taps: Taps, strip: Strip, line: Pointer, into: Pointer, x: Value, shortcut: _Shortcut
    ) -> None:
        totals = RegisterBlock(taps, strip.plane, 1, [x] * _ROW_VECTORS, self.lanes)
        _add(totals, self._row_reader(line + x), shortcut)
        for v, vector in enumerate(next(totals.rows())):
            (into + x)[v * self.lanes] = vector

    def _row_reader(self, line: Pointer) -> Callable[[Segment, int], list[Value]]:
        """Loads and shuffles are done by different units, so the taps take turns at them."""
        channels, loaded = parameter("channels", I64), list[Value]()

        def read(start: Segment, i: int) -> list[Value]:
            if self.shift and i % 2:
                return [shifted(loaded, v * self.lanes + self.shift) for v in range(_ROW_VECTORS)]
            first = line + start.top * channels + i * (self.shift or channels)
            loaded[:] = load_block(first, _ROW_VECTORS + 1, self.lanes)
            return loaded[:-1]

        return read


def _add(
    totals: RegisterBlock, read: Callable[[Segment, int], list[Value]], shortcut: _Shortcut
) -> None:
    if shortcut is None:
        totals.add(read)
        return
    with when(shortcut[0]):
        totals.add(read)
    with otherwise():
        totals.become(shortcut[1])


def _block_shape(limits: Limits, in_step: bool) -> tuple[int, int]:
    """Return the rows and the vectors of a register block.

    Registers hold the totals, a vector of pixels, and a weight for each row; where channels are out
    of step, a weight for each total.
    """
    if not in_step:
        return 4, limits.vector_registers // 16
    return 4 if limits.vector_registers > 16 else 3, 4


def _in_register_blocks(sweeps: Sweeps, job: Job, limits: Limits) -> list[Launch]:
    across, weights = sweeps
    taps, row_pass = Taps.of(weights), Taps.of_row_pass(across) if across else None
    layers, height, _ = weights.used.shape
    type = taps.type
    lanes = limits.vector_bytes // type.itemsize
    in_step = lanes % weights.period == 0
    rows, vectors = _block_shape(limits, in_step)
    is_short, is_one_row = weights.used.size <= _MOST_STREAMED_TAPS, job.height == 1 and in_step
    if is_one_row or (is_short and is_streamed(job, limits, lanes, layers * height)):
        rows, vectors = 1, _ROW_VECTORS
    streaming = is_streamed(job, limits, lanes, layers * height, rows)
    can_shift = across and job.channels <= 4 and is_one_step(job.channels, lanes, type.itemsize)
    shape = lanes, rows, vectors, in_step, streaming, job.channels if can_shift else 0
    kernel = CpuCorrelateKernel(job.fusion, row_pass, taps, *shape)

    block, depth, parts = vectors * lanes, height + rows - 1, len(job.fusion.parts)
    strips = StripTasks.choose(
        job,
        limits,
        type,
        block,
        parts * layers * depth,
        parts * sweeps.cost,
        halos=0 if across else 4,
        streaming=streaming,
    )
    line = row_pitch(strips.room + job.halo_x + (_ROW_VECTORS + 2) * lanes, type)
    pitch = row_pitch(strips.room + _ROW_VECTORS * lanes, type) if across else line
    ring_at = SPILL_BYTES + line * type.itemsize
    arguments = strips.arguments() | taps.arguments(weights, lanes=lanes)
    arguments |= ring_arguments(layers, depth, pitch)
    arguments |= {"ring_at": ring_at, "ring_cells": layers * depth * pitch}
    if across and row_pass:
        arguments |= row_pass.arguments(across)
    arguments["gaps_at"] = gaps_at = ring_at + parts * layers * depth * pitch * type.itemsize
    size = gaps_at + I64.itemsize * (line // (_ROW_VECTORS * lanes) + 1)
    return [Launch(kernel, strips.grid, arguments, size)]


def _in_fixed_point(sweeps: Sweeps, job: Job, limits: Limits) -> list[Launch] | None:
    narrowed = fixed_point.narrowed(sweeps, job)
    return narrowed and _in_register_blocks(*narrowed, limits)


def _is_one_row(start: int, margins: NDArray[np.int64]) -> bool:
    """Whether every margin leads to the one position that lies where it seems to."""
    positions = np.delete(np.arange(len(margins) + 1), start)
    return bool((positions + margins == start).all())


def _on_one_row(sweeps: Sweeps, job: Job, limits: Limits) -> list[Launch] | None:
    """Return launches for an image of one row, where every tap down has the same pixel."""
    (across, weights), rows = sweeps, job.rows
    is_column = not across and weights.used.size == job.window[1] > 1 and weights.table is None
    if not (is_column and job.height == rows.stop - rows.start == 1):
        return None
    if not decide(_is_one_row, rows.start, rows.margins):
        return None
    source, *inputs = (
        each._replace(offset=each.offset + rows.start * each.pitch)
        for each in (job.source, *job.inputs)
    )
    window = 1, 1, weights.used.size
    job = replace(
        job, source=source, inputs=tuple(inputs), rows=Positions.plain(1), channels=0, window=window
    )
    return _in_register_blocks(Sweeps(None, weights.reshape(window)), job, limits)


METHODS = [
    Method("one row", _on_one_row, lambda sweeps, *_: 0.75 * sweeps.cost),
    Method("fixed point", _in_fixed_point, lambda sweeps, *_: sweeps.cost / 2),
    Method("register blocks", _in_register_blocks, lambda sweeps, *_: sweeps.cost),
]
