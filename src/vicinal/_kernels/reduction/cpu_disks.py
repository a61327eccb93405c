"""Minima and maxima over a disk, or any footprint whose chords nest, on the CPU.

Each input row widens one reduction from its shortest chord to its longest, and hands every chord to
the outputs that have it. So it reads as many pixels as the footprint is wide, and needs no tables.
Outputs wait in scratch memory until they are complete, and a few input rows update them at once.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import Pointer, Value, constant, loop, parameter, scratch, when
from vicinal._devices import Limits
from vicinal._kernels.cpu.strip import SPILL_BYTES, Strip, row_pitch
from vicinal._kernels.cpu.tasks import StripTasks, is_streamed
from vicinal._kernels.cpu.vectors import reader
from vicinal._kernels.job import Fusion, Job, Launch
from vicinal._kernels.pointwise.functions import Operation, combine, identity
from vicinal._kernels.reduction.recipes import Mask, Reduction
from vicinal._records import frozen

_ROWS = 4
_LONGEST_SIDE = 128


class _Chord(NamedTuple):
    columns: tuple[int, ...]  # that it has beyond the last chord
    rows: tuple[int, ...]  # of the footprint, which have it


@frozen
class CpuDiskKernel:
    fusion: Fusion
    operation: Operation
    type: Type
    chords: tuple[_Chord, ...]
    height: int
    lanes: int
    streaming: bool
    threads = 1

    @property
    def name(self) -> str:
        return f"disk_{self.operation}_{self.fusion.label}"

    def write(self) -> None:
        strip = Strip(self.fusion, self.type, self.lanes, streaming=self.streaming)
        halo_y = self.height - 1
        lines, pitch = scratch(self.type, SPILL_BYTES), parameter("pitch", I64)
        waiting = lines + _ROWS * pitch + parameter("before", I64)
        for top in loop(0, strip.height + halo_y, _ROWS, name="top"):
            for i in loop(constant(0, I64), _ROWS):
                strip.stage(top + i, lines + i * pitch, strip.width + parameter("halo_x", I64))
            rows = [top + (i - halo_y) for i in range(_ROWS)]
            targets = [strip.target(row, self.type) for row in rows]
            for x in strip.blocks(rows[0], targets, self.lanes):
                # The outputs of a column lie side by side, so their places need no ring. They
                # creep forwards, into the room of those that the next column has completed.
                outputs = waiting + top * self.lanes + x * (halo_y + _ROWS)
                done = self._hand_out(
                    [reader(lines + i * pitch + x, self.lanes) for i in range(_ROWS)], outputs
                )
                for row, target, vector in zip(rows, targets, done, strict=True):
                    with when((row >= 0) & (row < strip.height)):
                        strip.emit(target, x, [vector])
        strip.finish()

    def _hand_out(self, lines: Sequence[Callable[[int], Value]], outputs: Pointer) -> list[Value]:
        """Update the outputs that these input rows reach. It gives those that are now complete."""
        lanes, halo_y = self.lanes, self.height - 1
        reduce = functools.partial(combine, self.operation)
        empty = constant(identity(self.operation, self.type), self.type, lanes)
        due = Counter(i + halo_y - y for c in self.chords for y in c.rows for i in range(_ROWS))
        totals, widened = dict[int, Value](), [empty] * _ROWS

        def total(output: int) -> Value:
            if output in totals:
                return totals[output]
            return (outputs + output * lanes).load(lanes) if output < halo_y else empty

        for chord in self.chords:
            for i, line in enumerate(lines):
                for column in chord.columns:
                    widened[i] = reduce(widened[i], line(column))
                for output in (i + halo_y - y for y in chord.rows):
                    totals[output] = reduce(total(output), widened[i])
                    due[output] -= 1
                    if not due[output] and output >= _ROWS:
                        outputs[output * lanes] = totals[output]
        for output in range(max(halo_y, _ROWS), halo_y + _ROWS):
            if output not in totals:
                outputs[output * lanes] = empty
        return [*map(total, range(_ROWS))]


def _chords(mask: Mask, channels: int) -> tuple[_Chord, ...] | None:
    """Return a mask's chords from the shortest on, if each holds the last. They may have gaps."""
    chords, last = [], np.zeros_like(mask[0])
    for cells in sorted(np.unique(mask[mask.any(axis=1)], axis=0), key=np.count_nonzero):
        if (last & ~cells).any():
            return None
        columns, rows = np.flatnonzero(cells & ~last), np.flatnonzero((mask == cells).all(axis=1))
        chords.append(_Chord(tuple((columns * channels).tolist()), tuple(rows.tolist())))
        last = cells
    return tuple(chords)


def cost(reduction: Reduction, job: Job, limits: Limits) -> float:
    _, height, width = reduction.footprint.shape
    return (width + height / 2) / 3 if job.is_worth_unrolling else math.inf


def launches(reduction: Reduction, job: Job, limits: Limits) -> list[Launch] | None:
    operation, footprint, _, type = reduction
    layers, height, width = footprint.shape
    if footprint.mask is None or layers > 1 or max(height, width) > _LONGEST_SIDE:
        return None
    if job.fusion.is_paired or not (chords := _chords(footprint.mask[0], job.channels)):
        return None
    lanes, held = limits.vector_bytes // type.itemsize, height - 1 + _ROWS
    streaming = is_streamed(job, limits, lanes, held, _ROWS)
    strips = StripTasks.choose(
        job, limits, type, lanes, held + _ROWS, height + width, halos=2, streaming=streaming
    )
    pitch = row_pitch(strips.room + job.halo_x + 2 * lanes, type)
    waiting = (strips.room + strips.overhang + lanes) * held + (strips.height + held) * lanes
    size = SPILL_BYTES + (_ROWS * pitch + waiting) * type.itemsize
    kernel = CpuDiskKernel(job.fusion, operation, type, chords, height, lanes, streaming)
    arguments = strips.arguments() | {"pitch": pitch, "before": strips.overhang * held}
    return [Launch(kernel, strips.grid, arguments, size)]
